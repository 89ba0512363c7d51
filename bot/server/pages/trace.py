"""A job's conversations turn by turn, for its page and as a download. The stored text is unmasked; this is not."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from bot.masking import Masker
from bot.server.database import Database
from bot.server.pages.record import checkpoints_of
from bot.server.tables import calls

Json = dict[str, Any]
MOST_CALLS_SHOWN = 60  # a job with more shows one conversation at a time
LONGEST_TEXT = 20_000  # characters
EXPORT_BATCH = 20
_AMOUNTS = [column for column in calls.c if column.name not in ("sent", "reply")]


@dataclass
class Step:
    """One block of a reply."""

    kind: str  # thinking, text or tool
    text: str  # a tool's name
    arguments: dict[str, str] = field(default_factory=dict)
    id: str = ""
    result: str | None = None  # a conversation's last results are never sent, and so not stored
    failed: bool = False


@dataclass
class Turn:
    call: sa.Row[Any]
    number: int  # the attempts at one turn share it
    notice: str = ""
    steps: list[Step] = field(default_factory=list)

    @property
    def prompt_tokens(self) -> int:
        return int(self.call.input_tokens + self.call.cache_write_tokens + self.call.cache_read_tokens)


@dataclass
class Conversation:
    name: str
    turns: list[Turn] = field(default_factory=list)
    is_shown: bool = False
    system: str = ""
    task: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)

    @property
    def cost_usd(self) -> float:
        return sum(turn.call.cost_usd or 0 for turn in self.turns)

    @property
    def replies(self) -> int:
        return sum(bool(turn.call.stop_reason) for turn in self.turns)


def conversations_of(database: Database, mask: Masker, job_id: int, chosen: str | None = None) -> list[Conversation]:
    mine, by_name = calls.c.job_id == job_id, dict[str, Conversation]()
    rows = database.read(sa.select(*_AMOUNTS).where(mine).order_by(calls.c.id))
    for call in rows:
        conversation = by_name.setdefault(call.conversation, Conversation(call.conversation))
        conversation.turns.append(Turn(call, conversation.replies + 1))
    shown = list(by_name) if len(rows) <= MOST_CALLS_SHOWN else [chosen if chosen in by_name else rows[0].conversation]
    query = sa.select(calls.c.id, calls.c.sent, calls.c.reply).where(mine, calls.c.conversation.in_(shown))
    texts = {row.id: (_masked(row.sent, mask), _masked(row.reply, mask)) for row in database.read(query)}
    for name in shown:
        _fill(by_name[name], texts)
    return list(by_name.values())


def _masked(stored: str | None, mask: Masker) -> Json:
    """Before any cut, which could leave half a key that no pattern knows."""
    return dict(mask.within(json.loads(stored))) if stored else {}


def _fill(conversation: Conversation, texts: dict[int, tuple[Json, Json]]) -> None:
    conversation.is_shown, tool_calls = True, dict[str, Step]()
    for turn in conversation.turns:
        sent, reply = texts[turn.call.id]
        if opening := sent.get("opening"):
            conversation.system = _cut("\n".join(block["text"] for block in opening["system"]))
            conversation.task = [_cut(block["text"]) for block in opening["messages"][0]["content"]]
            conversation.tools = [tool["name"] for tool in opening["tools"]]
        for result in sent.get("results", []):
            if step := tool_calls.get(result["id"]):
                step.result, step.failed = _cut(result["text"]), result["is_error"]
        turn.notice = sent.get("notice", "")
        turn.steps = [step for step in map(_step, reply.get("content", [])) if step.text.strip()]
        tool_calls |= {step.id: step for step in turn.steps if step.id}


def _step(block: Json) -> Step:
    if block["type"] == "tool_use":
        given = block["input"] if isinstance(block["input"], dict) else {"input": block["input"]}
        arguments = {
            name: _cut(value if isinstance(value, str) else json.dumps(value)) for name, value in given.items()
        }
        return Step("tool", block["name"], arguments, block["id"])
    if block["type"] == "text":
        return Step("text", _cut(block["text"]))
    return Step("thinking", _cut(block.get("thinking", f"[{block['type']}]")))


def _cut(text: str) -> str:
    more = len(text) - LONGEST_TEXT
    return f"{text[:LONGEST_TEXT]}\n[{more:,} more characters are in the downloaded trace]" if more > 0 else text


def export(database: Database, mask: Masker, job: sa.Row[Any]) -> Iterator[str]:
    """JSON Lines: the job, its checkpoints, then each model call. Read in batches, since a trace can be large."""

    def line(kind: str, fields: Json) -> str:
        return json.dumps({"type": kind} | mask.within(fields)) + "\n"

    internal = ("key", "workflow", "owner", "progress")
    yield line("job", {name: value for name, value in job._asdict().items() if name not in internal})
    for key, value in checkpoints_of(database, job.id).items():
        yield line("checkpoint", {"key": key, "value": value})
    batch, last = calls.select().where(calls.c.job_id == job.id).order_by(calls.c.id).limit(EXPORT_BATCH), 0
    while rows := database.read(batch.where(calls.c.id > last)):
        for row in rows:
            texts = {"sent": json.loads(row.sent or "null"), "reply": json.loads(row.reply or "null")}
            yield line("call", row._asdict() | texts)
        last = rows[-1].id
