"""Runs parts side by side under one budget. With too little money, some are finished and the rest never start."""

import contextvars
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial

from bot.agent import Event, Outcome, Replying, Result, ToolResult, TurnUsage
from bot.review.fates import Report
from bot.review.findings.finding import Finding
from bot.review.planning.costs import expected_usd, headroom_usd
from bot.review.planning.parts import LARGEST_HUNK, Part
from bot.review.reviewer import Reviewer
from bot.review.state import Step

PARTS_AT_ONCE = 6
CACHE_WAIT_SECONDS = 30
POLL_SECONDS = 0.2
TOO_LONG = "one of its lines is too long to show; add the file to `ignore` if it needs no review"


@dataclass(frozen=True)
class PartResult:
    part: Part
    outcome: Outcome
    reason: str = ""
    turns: int = 0
    closing_text: str = ""
    upheld: list[Finding] = field(default_factory=list)  # Findings without a verdict are here too.
    refuted: list[Finding] = field(default_factory=list)
    pre_existing: list[Finding] = field(default_factory=list)
    guide: list[Step] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)  # All that its finder reported, whatever became of it.


# Reviews one part, and passes each event of its finder's conversation to the given function.
ReviewPart = Callable[[Part, Callable[[Event], None]], PartResult]


def run_parts(
    reviewer: Reviewer, parts: Sequence[Part], kept_back_usd: float, review_part: ReviewPart
) -> list[PartResult]:
    """A result for every part, in their order. The finders leave `kept_back_usd` of the budget unspent."""
    return _Schedule(reviewer, parts, kept_back_usd, review_part).run()


class _Schedule:
    """Starts the parts in order, each once there is a thread and money for it."""

    def __init__(
        self, reviewer: Reviewer, parts: Sequence[Part], kept_back_usd: float, review_part: ReviewPart
    ) -> None:
        self._reviewer = reviewer
        self._parts = parts
        self._kept_back_usd = kept_back_usd
        self._review_part = review_part
        self._right_of_way = _RightOfWay(reviewer, parts, kept_back_usd)
        self._opening_is_cached = threading.Event()
        self._has_started_one = False
        self._running: dict[Future[PartResult], Part] = {}
        self._results: dict[str, PartResult] = {}

    def run(self) -> list[PartResult]:
        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            for part in self._parts:
                self._wait_for_room(part)
                refusal = self._refusal(part)
                # A part that began before a crash always goes on, since its stored turns are paid for.
                if refusal and not self._reviewer.journal.past(part.name):
                    self._results[part.name] = refusal
                else:
                    self._start(part, pool)
            while self._running:
                self._collect_results(timeout=None)
        return [self._results[part.name] for part in self._parts]

    def _wait_for_room(self, part: Part) -> None:
        if self._has_started_one:
            # All parts open with the same text. Once the model replies to the first, the others read it from the cache.
            self._opening_is_cached.wait(CACHE_WAIT_SECONDS)
            self._collect_results(timeout=0)
        while self._running and (len(self._running) >= PARTS_AT_ONCE or not self._can_afford(part)):
            self._collect_results(timeout=None)

    def _collect_results(self, timeout: float | None) -> None:
        for future in wait(self._running, timeout, FIRST_COMPLETED).done:
            part = self._running.pop(future)
            self._results[part.name] = future.result()

    def _can_afford(self, part: Part) -> bool:
        """Whether the money is likely to finish this part as well as those that are running."""
        price = self._reviewer.model.price
        sizes = [each.size for each in (part, *self._running.values())]
        expected = sum(expected_usd(size, price) for size in sizes)
        headroom = max(headroom_usd(size, price) for size in sizes)
        return expected + headroom <= self._reviewer.budget.tightest(self._kept_back_usd).left

    def _refusal(self, part: Part) -> PartResult | None:
        """The result of a part that should not start."""
        if part.size > LARGEST_HUNK:
            return PartResult(part, Outcome.TRUNCATED, TOO_LONG)
        interruption = self._reviewer.control.interruption()
        if interruption:
            return PartResult(part, interruption)
        for earlier in self._results.values():
            if earlier.outcome.is_fault:
                return PartResult(part, earlier.outcome, earlier.reason)
        # The first part always tries, since what it finds before a limit is better than nothing.
        if self._has_started_one and not self._can_afford(part):
            return PartResult(part, Outcome.BUDGET, self._reviewer.budget.tightest(self._kept_back_usd).name)
        return None

    def _start(self, part: Part, pool: ThreadPoolExecutor) -> None:
        self._right_of_way.enter(part)
        future = pool.submit(contextvars.copy_context().run, self._work_on, part)
        self._running[future] = part
        self._has_started_one = True

    def _work_on(self, part: Part) -> PartResult:
        """Runs in the part's own thread, as does `_on_event`."""
        try:
            return self._review_part(part, partial(self._on_event, part))
        finally:
            self._right_of_way.leave(part)
            self._opening_is_cached.set()  # If it never got a reply, the others need wait no longer.

    def _on_event(self, part: Part, event: Event) -> None:
        if isinstance(event, Replying):
            self._opening_is_cached.set()
        elif isinstance(event, TurnUsage):
            self._right_of_way.charge(part, event.cost_usd)
        elif isinstance(event, ToolResult):  # The part's next call is about to go out.
            self._right_of_way.give_way(part)
        elif isinstance(event, Result):
            self._right_of_way.leave(part)


class _RightOfWay:
    """When parts turn out dearer than planned, later ones wait, so that the money finishes the earlier ones."""

    def __init__(self, reviewer: Reviewer, parts: Sequence[Part], kept_back_usd: float) -> None:
        self._reviewer = reviewer
        self._parts = parts
        self._kept_back_usd = kept_back_usd
        self._spent: dict[str, float] = {}  # By the name of each part whose finder is at work.

    def enter(self, part: Part) -> None:
        self._spent[part.name] = 0

    def charge(self, part: Part, usd: float) -> None:
        self._spent[part.name] += usd

    def leave(self, part: Part) -> None:
        self._spent.pop(part.name, None)

    def give_way(self, part: Part) -> None:
        while self._must_wait(part) and not self._reviewer.control.interruption():
            time.sleep(POLL_SECONDS)

    def _must_wait(self, part: Part) -> bool:
        spent = self._spent.copy()  # Other threads change it.
        ahead = [earlier for earlier in self._parts[: self._parts.index(part)] if earlier.name in spent]
        if not ahead:
            return False
        still_needed = sum(self._still_needed_usd(earlier, spent[earlier.name]) for earlier in ahead)
        headroom = max(headroom_usd(each.size, self._reviewer.model.price) for each in (part, *ahead))
        return still_needed + headroom > self._reviewer.budget.tightest(self._kept_back_usd).left

    def _still_needed_usd(self, part: Part, spent_usd: float) -> float:
        """The rest of its estimate. But however much it has spent, it is taken to be at most half done."""
        return max(expected_usd(part.size, self._reviewer.model.price) - spent_usd, spent_usd)
