"""What one job decided and posted, read from its checkpoints."""

import json
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic import ValidationError

from bot.pulls.checkpoints import FINISHED, POSTED, STARTED, Posted
from bot.pulls.handled import Post
from bot.pulls.pull import Comment
from bot.review.findings.finding import Finding, worst_first
from bot.review.journal import Checkpoint, Value
from bot.review.planning.plan import PARTS, StoredPart
from bot.review.state import State
from bot.server.database import Database
from bot.server.pages.listing import COLUMNS
from bot.server.tables import calls, checkpoints, jobs

SIBLINGS_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class JobRecord:
    plan: list[StoredPart] | None
    result: State | None
    known_before: set[int]  # the numbers of the findings that earlier reviews posted
    posts: list[Post]
    reason: str
    command: Comment | None

    @property
    def findings(self) -> list[Finding]:
        """This review's own come first."""
        ranked = worst_first(self.result.findings if self.result else [])
        return sorted(ranked, key=lambda finding: finding.number in self.known_before)


def find_job(database: Database, job_id: int) -> sa.Row[Any] | None:
    """`progress` changes whenever the job's page would, short of its state."""
    steps = sa.select(sa.func.count() + sa.func.count(calls.c.finished_at)).where(calls.c.job_id == job_id)
    decisions = sa.select(sa.func.count()).where(checkpoints.c.job_id == job_id)
    progress = (steps.scalar_subquery() + decisions.scalar_subquery()).label("progress")
    query = sa.select(*COLUMNS, jobs.c.request.is_(None).label("trace_deleted"), progress).where(jobs.c.id == job_id)
    return next(iter(database.read(query)), None)


def reviews_of_same_pull(database: Database, job: sa.Row[Any]) -> list[sa.Row[Any]]:
    same_pull = sa.select(*COLUMNS).where(jobs.c.repo_id == job.repo_id, jobs.c.number == job.number)
    others = same_pull.where(jobs.c.id != job.id, jobs.c.status.is_not(None) | (jobs.c.cost_usd > 0))
    return database.read(others.order_by(jobs.c.id.desc()).limit(SIBLINGS_SHOWN)) if job.number else []


def checkpoints_of(database: Database, job_id: int) -> dict[str, Any]:
    rows = database.read(checkpoints.select().where(checkpoints.c.job_id == job_id))
    return {row.key: json.loads(row.value) for row in rows}


def record_of(database: Database, job_id: int) -> JobRecord:
    kept = checkpoints_of(database, job_id)
    started = _read(STARTED, kept)
    finished = _read(FINISHED, kept)
    posted = _read(POSTED, kept) or Posted(posts=[])
    earlier_findings = started.state.findings if started else []
    request = database.read(sa.select(jobs.c.request).where(jobs.c.id == job_id))[0].request
    command = json.loads(request or "{}").get("comment")
    return JobRecord(
        plan=_read(PARTS, kept),
        result=finished.state if finished else None,
        known_before={finding.number for finding in earlier_findings if finding.announced},
        posts=posted.posts,
        reason=posted.reason,
        command=Comment.model_validate(command) if command else None,
    )


def _read(checkpoint: Checkpoint[Value], kept: dict[str, Any]) -> Value | None:
    try:
        return checkpoint.parse(kept.get(checkpoint.key))
    except ValidationError:  # a later release wrote it; the conversations can still be shown
        return None
