"""The loop. The stop reason drives it; the limits are its safety belt."""

import math
import random
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from bot.agent import events
from bot.agent.budget import MIN_MAX_TOKENS, Budget
from bot.agent.events import Event, Result, ToolCall, ToolResult
from bot.agent.faults import ModelFault
from bot.agent.history import History, opening
from bot.agent.ledger import Attempt
from bot.agent.model import Model, Reply
from bot.agent.outcome import Outcome
from bot.agent.tools import Tool, refusal, run_calls

FIRST_MAX_TOKENS = 16_000
LARGEST_MAX_TOKENS = 64_000
FIRST_RETRY_WAIT, LONGEST_RETRY_WAIT = 1, 60  # seconds
TOOL_SECONDS = 300
WRAP_UP = "You are about to reach a limit. Stop investigating: record what you have found so far, then finish."


@dataclass
class Control:
    """The caller's hold on running conversations."""

    should_stop: Callable[[], object] = lambda: False  # asked between steps
    deny: Callable[[ToolCall], str | None] = lambda call: None  # a reason denies the call
    deadline: float = math.inf  # on the clock of time.monotonic
    abandon: threading.Event = field(default_factory=threading.Event)  # stops at once, forfeiting a call in flight

    def interruption(self) -> Outcome | None:
        if self.abandon.is_set() or self.should_stop():
            return Outcome.STOPPED
        return Outcome.TIME if time.monotonic() >= self.deadline else None


@dataclass(frozen=True)
class Agent:
    model: Model
    budget: Budget
    system: str = ""
    tools: Sequence[Tool | Callable[..., object]] = ()
    max_turns: int = 30
    kept_back_usd: float = 0  # of the budget, for other conversations
    retries: int = 3
    call_seconds: float = 900

    def run(
        self,
        task: str | Sequence[str],
        control: Control | None = None,
        *,
        name: str = "main",
        is_finished: Callable[[], bool] = lambda: False,
    ) -> Iterator[Event]:
        """Holds one conversation. If the budget's ledger has one of this name, it goes on from there.

        A task in pieces shares a cached prefix with others that differ only in the last piece.
        `is_finished` ends it after a round of tools, which saves the call for a closing text.
        """
        pieces = [task] if isinstance(task, str) else list(task)
        pieces[-1] += f"\n\nYou have {self.max_turns} turns. One turn can hold several tool calls."
        return _Conversation(self, control or Control(), name, is_finished).run(pieces)


class _Conversation:
    def __init__(self, agent: Agent, control: Control, name: str, is_finished: Callable[[], bool]) -> None:
        self.agent, self.control, self.name, self.is_finished = agent, control, name, is_finished
        tools = [tool if isinstance(tool, Tool) else Tool.of(tool) for tool in agent.tools]
        self.tools = {tool.name: tool for tool in tools}
        self.history = History()
        self.unsent: dict[str, Any] = {}  # in the history, and not yet in the ledger
        self.unanswered: list[ToolCall] = []
        self.max_tokens = FIRST_MAX_TOKENS
        self.turns = self.faults = self.discarded = 0
        self.cost = 0.0
        self.closing_text = ""
        self.interruption: Outcome | None = None
        self.wrapping_up: tuple[Outcome, str] | None = None
        self.ending: tuple[Outcome, str] | None = None

    def run(self, task: Sequence[str]) -> Iterator[Event]:
        yield from self._replay()
        if not self.history.prompt:
            self._add(opening=opening(self.agent.system, list(self.tools.values()), task))
        while not self.ending:
            results = yield from self._answer_tools()
            if results and self.is_finished():
                self.ending = Outcome.DONE, ""
            elif limit := self._limit_reached():
                self.ending = limit
            else:
                self._add(results=[asdict(result) for result in results])
                yield from self._call_model()
        yield Result(self.ending[0], self.closing_text, self.ending[1], self.turns, self.cost)

    def _replay(self) -> Iterator[Event]:
        for attempt in self.agent.budget.ledger.past(self.name):
            self.history.add(attempt.sent)
            if "results" in attempt.sent:
                self.unanswered = []
                yield from (ToolResult(**result) for result in attempt.sent["results"])
            if limit := attempt.sent.get("limit"):
                self.wrapping_up = Outcome(limit[0]), limit[1]
            self.cost += attempt.cost_usd
            if attempt.reply:
                yield from self._take(attempt, attempt.reply)

    def _add(self, **sent: Any) -> None:
        sent = {key: value for key, value in sent.items() if value}
        self.history.add(sent)
        self.unsent |= sent

    def _limit_reached(self) -> tuple[Outcome, str] | None:
        self.interruption = self.interruption or self.control.interruption()
        if self.interruption:
            return self.interruption, ""
        return (Outcome.MAX_TURNS, "") if self.turns >= self.agent.max_turns else None

    def _answer_tools(self) -> Generator[ToolResult, None, list[ToolResult]]:
        calls, self.unanswered = self.unanswered, []
        last = bool(calls and self._limit_reached())
        if last:  # nobody will read the answers
            calls = [call for call in calls if call.name in self.tools and self.tools[call.name].records]
        answers = {call.id: refusal(call, reason) for call in calls if (reason := self.control.deny(call))}
        allowed = [call for call in calls if call.id not in answers]
        seconds = min(TOOL_SECONDS, max(30, self.control.deadline - time.monotonic()))
        abandon = threading.Event() if last else self.control.abandon
        answers |= {result.id: result for result in run_calls(self.tools, allowed, seconds, abandon)}
        results = [answers[call.id] for call in calls]
        yield from results
        return results

    def _call_model(self) -> Iterator[Event]:
        agent, budget = self.agent, self.agent.budget
        prompt_tokens = self._bound_prompt_and_warn()
        attempt = Attempt(self.name, self.unsent, self.max_tokens)
        if not budget.reserve(attempt, agent.model.price, prompt_tokens, agent.kept_back_usd, self._limit_reached):
            self.ending = self._limit_reached() or (Outcome.BUDGET, budget.tightest(agent.kept_back_usd).name)
            return
        self.unsent, fault = {}, None
        try:
            yield events.ModelCall(self.turns + 1, attempt.max_tokens, attempt.reserved_usd)
            attempt.cost_usd = attempt.reserved_usd  # until its fate is known
            seconds = min(agent.call_seconds, self.control.deadline - time.monotonic())
            prompt = self.history.prompt
            attempt.reply = yield from agent.model.call(prompt, attempt.max_tokens, seconds, self.control.abandon)
            attempt.cost_usd = agent.model.price.cost(attempt.reply.usage)
        except ModelFault as error:
            fault, attempt.fault = error, str(error)
            attempt.cost_usd = attempt.reserved_usd if error.maybe_billed else 0
        finally:
            self.cost += attempt.cost_usd
            budget.settle(attempt)
        if attempt.reply:
            yield from self._take(attempt, attempt.reply)
        elif fault:
            yield from self._recover(fault)

    def _bound_prompt_and_warn(self) -> int:
        """A bound on the prompt's tokens. Near a limit, it first appends the one notice to wrap up."""
        agent, price, tokens = self.agent, self.agent.model.price, self.history.token_ceiling
        cap = agent.budget.tightest(agent.kept_back_usd)
        # Counting costs a request, so it is only done when the loose bound could matter.
        if cap.left - cap.reserved < 2 * price.worst_case(tokens, self.max_tokens):
            counted = agent.model.count(self.history.prompt)
            tokens = min(tokens, int(counted * 1.05) + 200) if counted else tokens
        if "results" in self.unsent and not self.wrapping_up:
            if agent.max_turns - self.turns <= 2:
                self.wrapping_up = Outcome.MAX_TURNS, ""
            elif cap.left <= 2 * price.worst_case(tokens, MIN_MAX_TOKENS):
                self.wrapping_up = Outcome.BUDGET, cap.name
            if self.wrapping_up:
                self._add(notice=WRAP_UP, limit=self.wrapping_up)
                tokens += len(WRAP_UP)
        return tokens

    def _take(self, attempt: Attempt, reply: Reply) -> Iterator[Event]:
        """Acts on the stop reason. A reply that is not whole stays out of the history, and runs no tool."""
        self.turns, self.faults = self.turns + 1, 0
        stop, blocks = reply.stop_reason, reply.content
        calls = [ToolCall(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        texts = [block["text"] for block in blocks if block["type"] == "text"]
        yield events.TurnUsage(self.turns, stop, reply.usage, attempt.cost_usd, self.agent.budget.spent)
        yield from (events.Thinking(block["thinking"]) for block in blocks if block.get("thinking"))
        if stop in ("end_turn", "stop_sequence"):
            yield from map(events.Text, texts)
            self.closing_text = "\n".join(texts).strip()
            self.ending = self.wrapping_up or (Outcome.DONE, "")
        elif (stop == "tool_use" and calls) or (stop in ("pause_turn", "compaction") and blocks and not calls):
            yield from map(events.Text, texts)
            yield from calls
            self.history.add_reply(reply)
            self.unanswered, self.discarded = calls, 0
        elif stop == "max_tokens" and attempt.max_tokens < self.max_tokens:
            self.ending = Outcome.BUDGET, self.agent.budget.tightest(self.agent.kept_back_usd).name
        elif stop == "max_tokens" and self.max_tokens < LARGEST_MAX_TOKENS:
            self.max_tokens *= 2
        elif stop in ("max_tokens", "model_context_window_exceeded"):
            self.ending = Outcome.TRUNCATED, "the model ran out of room for its reply"
        elif stop == "refusal":
            self.ending = Outcome.REFUSED, "the model declined to go on"
        elif stop in ("schema_enforcement_failed", "tool_use", "pause_turn") and not self.discarded:
            self.discarded = 1  # resend once
        else:
            self.ending = Outcome.FAILED, f"the model stopped unexpectedly ({stop[:40]})"

    def _recover(self, fault: ModelFault) -> Iterator[Event]:
        self.faults += 1
        wait = max(fault.retry_after or 0, FIRST_RETRY_WAIT * 2 ** (self.faults - 1) * random.uniform(0.5, 1))
        if interruption := self.control.interruption():
            self.ending = interruption, ""
        elif not fault.passing:
            self.ending = fault.outcome, str(fault)
        elif self.faults > self.agent.retries or wait > LONGEST_RETRY_WAIT:
            self.ending = Outcome.UNAVAILABLE, str(fault)
        else:
            yield events.Retry(str(fault), wait)
            until = time.monotonic() + wait
            while (remaining := until - time.monotonic()) > 0 and not self.control.interruption():
                time.sleep(min(remaining, 0.5))
