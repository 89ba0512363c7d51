"""One job's ledger and checkpoints in the database, and the caps that all jobs share."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from bot.agent import Attempt, Cap, Usage
from bot.agent.model import Reply
from bot.pulls.runtime import News
from bot.review.reviewer import Journal
from bot.server.database import Database
from bot.server.jobs import Job
from bot.server.tables import calls, checkpoints, jobs, repos
from bot.settings import Settings

LEDGER_LOCK = 2
_OUTAGES = (sa.exc.OperationalError, sa.exc.InternalError, sa.exc.TimeoutError)
LOST = "the server stopped while this call was in flight, so its whole reservation counts as spent"

# Built once: these run at every step of every review.
_later = jobs.alias("later")
_NEWS = (
    sa.select(
        jobs.c.owner,
        sa.func.max(sa.case((_later.c.stops, 1), else_=0)),
        sa.func.max(sa.case((_later.c.kind.in_(["pushed", "closed"]), _later.c.id), else_=0)),
    )
    .outerjoin(
        _later, (_later.c.repo_id == jobs.c.repo_id) & (_later.c.number == jobs.c.number) & (_later.c.id > jobs.c.id)
    )
    .where(jobs.c.id == sa.bindparam("job"))
    .group_by(jobs.c.owner)
)
_OWNER = sa.select(jobs.c.owner).where(jobs.c.id == sa.bindparam("job"))
_SUMS = sa.select(
    sa.func.coalesce(sa.func.sum(calls.c.cost_usd), 0),
    sa.func.coalesce(sa.func.sum(sa.case((calls.c.cost_usd.is_(None), calls.c.reserved_usd))), 0),
).where(calls.c.day >= sa.bindparam("since"))
_REPO_SUMS = _SUMS.where(calls.c.repo_id == sa.bindparam("repo"))
_TOTALS = ("cost_usd", "input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens")
_SETTLE = calls.update().where(calls.c.id == sa.bindparam("call"), calls.c.cost_usd.is_(None))
_ADD_TO_JOB = (
    jobs.update()
    .where(jobs.c.id == sa.bindparam("job"))
    .values(cost_usd=jobs.c.cost_usd + sa.bindparam("usd"), turns=jobs.c.turns + sa.bindparam("replies"))
)
_ADD_TO_REPO = (
    repos.update()
    .where(repos.c.id == sa.bindparam("repo"))
    .values({name: repos.c[name] + sa.bindparam(f"more_{name}") for name in _TOTALS})
)


class JobInterrupted(BaseException):
    """This worker lost the job or the database. No handler may take it for a failure of the review, and post that."""


class StoredJournal(Journal):
    def __init__(self, database: Database, settings: Settings, job: Job) -> None:
        self._database, self._settings, self._job = database, settings, job
        self._kept: dict[str, Any] = {}
        self._past: list[sa.Row[Any]] = []
        if job.repeats:
            self._recover()

    def _recover(self) -> None:
        mine = calls.c.job_id == self._job.id
        with self._write() as connection:
            for call in connection.execute(calls.select().where(mine, calls.c.cost_usd.is_(None))).all():
                self._settle(connection, Attempt("", id=call.id, cost_usd=call.reserved_usd, fault=LOST))
            self._past = list(connection.execute(calls.select().where(mine).order_by(calls.c.id)))
            kept = connection.execute(checkpoints.select().where(checkpoints.c.job_id == self._job.id))
            self._kept = {row.key: json.loads(row.value) for row in kept}

    @contextmanager
    def _write(self, lock: int | None = None) -> Iterator[sa.Connection]:
        try:
            with self._database.write(lock) as connection:
                if connection.scalar(_OWNER.with_for_update(), {"job": self._job.id}) != self._job.owner:
                    raise JobInterrupted("another worker has taken the job over")
                yield connection
        except _OUTAGES as error:
            raise JobInterrupted("the database is not available") from error

    def _read(self, query: sa.Executable, **values: Any) -> tuple[Any, ...]:
        try:
            return tuple(self._database.read(query, **values)[0])
        except _OUTAGES as error:
            raise JobInterrupted("the database is not available") from error

    def news(self) -> News:
        """Raises `JobInterrupted` if the lease is lost, so it is also asked before each write to GitHub."""
        owner, stop, last_move = self._read(_NEWS, job=self._job.id)
        if owner != self._job.owner:
            raise JobInterrupted("another worker has taken the job over")
        return News(bool(stop), last_move)

    def recall(self, key: str) -> Any:
        return self._kept.get(key)

    def keep(self, key: str, value: Any) -> None:
        request, text = self._job.request, json.dumps(value)
        insert = self._database.insert(checkpoints).values(job_id=self._job.id, key=key, value=text)
        with self._write() as connection:
            connection.execute(
                insert.on_conflict_do_update(index_elements=checkpoints.primary_key, set_={"value": text})
            )
            if key == "start":
                connection.execute(jobs.update().where(jobs.c.id == self._job.id).values(status="reviewing"))
            elif key == "begun":
                connection.execute(jobs.update().where(jobs.c.id == self._job.id).values(head=value["head"]))
                repo = self._database.insert(repos).values(id=request.repo_id, name=request.repo)
                connection.execute(repo.on_conflict_do_update(index_elements=["id"], set_={"name": request.repo}))
        self._kept[key] = json.loads(text)

    def spent(self) -> float:
        return float(sum(call.cost_usd for call in self._past))

    def spent_on_pull(self) -> float:
        request = self._job.request
        others = (jobs.c.repo_id == request.repo_id) & (jobs.c.number == request.number) & (jobs.c.id != self._job.id)
        return float(self._read(sa.select(sa.func.sum(jobs.c.cost_usd)).where(others))[0] or 0)

    def past(self, conversation: str) -> list[Attempt]:
        return [
            Attempt(
                conversation,
                json.loads(c.sent),
                c.max_tokens,
                c.reserved_usd,
                c.cost_usd,
                _reply(c.reply),
                c.fault,
                c.id,
            )
            for c in self._past
            if c.conversation == conversation
        ]

    def caps(self) -> list[Cap]:
        return [Cap(name, limit, *self._read(query, **values)) for name, limit, query, values in self._shared_caps()]

    def _shared_caps(self) -> Iterator[tuple[str, float, sa.Executable, dict[str, Any]]]:
        settings, today = self._settings, datetime.now(UTC).date()
        yield "CHECKREIN_MAX_DAILY_BUDGET_USD", settings.max_daily_budget_usd, _SUMS, {"since": str(today)}
        if limit := settings.max_repo_daily_budget_usd:
            values = {"since": str(today), "repo": self._job.request.repo_id}
            yield "CHECKREIN_MAX_REPO_DAILY_BUDGET_USD", limit, _REPO_SUMS, values
        if limit := settings.max_monthly_budget_usd:
            yield "CHECKREIN_MAX_MONTHLY_BUDGET_USD", limit, _SUMS, {"since": str(today.replace(day=1))}

    def open(self, attempt: Attempt) -> bool:
        row = {
            "job_id": self._job.id,
            "repo_id": self._job.request.repo_id,
            "day": str(datetime.now(UTC).date()),
            "conversation": attempt.conversation,
            "model": self._settings.model,
            "started_at": time.time(),
            "max_tokens": attempt.max_tokens,
            "reserved_usd": attempt.reserved_usd,
            "sent": json.dumps(attempt.sent),  # in ASCII, so a NUL or a lone surrogate is stored safely
        }
        with self._write(LEDGER_LOCK) as connection:
            for _, limit, query, values in self._shared_caps():
                if sum(connection.execute(query, values).one()) + attempt.reserved_usd > limit:
                    return False
            attempt.id = connection.scalar(calls.insert().returning(calls.c.id), row)
        return True

    def close(self, attempt: Attempt) -> None:
        """Waits out a short outage of the database: the reply in hand is paid for."""
        deadline = time.monotonic() + self._settings.lease_seconds
        while True:
            try:
                return self._close(attempt)
            except JobInterrupted as interruption:
                if not interruption.__cause__ or time.monotonic() > deadline:
                    raise
                time.sleep(0.5)

    def _close(self, attempt: Attempt) -> None:
        with self._write() as connection:
            self._settle(connection, attempt)
            if attempt.reply and self._job.crashes:  # progress: whatever crashed was not this job's doing
                connection.execute(jobs.update().where(jobs.c.id == self._job.id).values(crashes=0))

    def _settle(self, connection: sa.Connection, attempt: Attempt) -> None:
        reply, usage = attempt.reply, attempt.reply.usage if attempt.reply else Usage()
        amounts = (attempt.cost_usd, usage.input, usage.output, usage.write_5m + usage.write_1h, usage.read)
        totals = dict(zip(_TOTALS, amounts, strict=True))
        ending = {"finished_at": time.time(), "fault": attempt.fault, "stop_reason": reply and reply.stop_reason}
        call = {"call": attempt.id, "reply": reply and json.dumps(asdict(reply))}
        if not connection.execute(_SETTLE, call | totals | ending).rowcount:
            return  # an earlier try was stored after all
        connection.execute(_ADD_TO_JOB, {"job": self._job.id, "usd": attempt.cost_usd, "replies": int(bool(reply))})
        connection.execute(
            _ADD_TO_REPO, {"repo": self._job.request.repo_id} | {f"more_{k}": v for k, v in totals.items()}
        )


def _reply(stored: str | None) -> Reply | None:
    fields = json.loads(stored) if stored else None
    return fields and Reply(fields["content"], fields["stop_reason"], Usage(**fields["usage"]))
