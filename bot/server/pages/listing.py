"""Lists of jobs: the queue, and the reviews page by page."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

import sqlalchemy as sa
from pydantic import BaseModel, Field

from bot.review.state import Status
from bot.server.database import Database
from bot.server.tables import jobs

PAGE_SIZE = 20
QUEUE_SHOWN = 8
LARGEST_ID = 2**63 - 1
Id = Annotated[int, Field(ge=0, le=LARGEST_ID)]
StatusFilter = Literal["reviewing", Status, "other"]
STATUS_FILTERS: tuple[str, ...] = get_args(StatusFilter)
# A request holds a comment's whole text, which no list shows.
COLUMNS = [column for column in jobs.c if column.name != "request"]


class Selection(BaseModel):
    """The overview's query string. Pages are cut at an id, so the last is as quick as the first."""

    repo: Id | None = None
    status: StatusFilter | None = None
    before: Id | None = None
    after: Id | None = None


@dataclass(frozen=True)
class Page:
    jobs: list[sa.Row[Any]]
    has_newer: bool
    has_older: bool


@dataclass(frozen=True)
class Queue:
    running: int
    waiting: int
    first: list[sa.Row[Any]]


def page_of(database: Database, selection: Selection) -> Page:
    chosen = sa.select(*COLUMNS).where(_has_status(selection.status))
    if selection.repo is not None:
        chosen = chosen.where(jobs.c.repo_id == selection.repo)

    def older(than: int, most: int) -> list[sa.Row[Any]]:
        return database.read(chosen.where(jobs.c.id < than).order_by(jobs.c.id.desc()).limit(most))

    def newer(than: int, most: int) -> list[sa.Row[Any]]:
        return database.read(chosen.where(jobs.c.id > than).order_by(jobs.c.id).limit(most))[::-1]

    rows = [] if selection.after is None else newer(selection.after, PAGE_SIZE)
    if len(rows) < PAGE_SIZE:  # going back never ends on a short page
        rows = older(selection.before or LARGEST_ID, PAGE_SIZE)
    return Page(rows, bool(rows and newer(rows[0].id, 1)), bool(rows and older(rows[-1].id, 1)))


def _has_status(status: str | None) -> sa.ColumnElement[bool]:
    if status is None:  # a question or a reply is no review, but it costs money too
        return sa.func.coalesce(jobs.c.status, sa.case((jobs.c.cost_usd > 0, "paid"))).is_not(None)
    return jobs.c.status.is_(None) if status == "other" else jobs.c.status == status


def queue_depths(database: Database) -> dict[str, int]:
    depths = sa.select(jobs.c.state, sa.func.count().label("depth")).where(jobs.c.finished_at.is_(None))
    rows = database.read(depths.group_by(jobs.c.state))
    return {"waiting": 0, "parked": 0, "running": 0} | {row.state: row.depth for row in rows}


def queue_of(database: Database) -> Queue:
    depths, unfinished = queue_depths(database), sa.select(*COLUMNS).where(jobs.c.finished_at.is_(None))
    first = database.read(unfinished.order_by(jobs.c.state != "running", jobs.c.due_at).limit(QUEUE_SHOWN))
    return Queue(depths["running"], depths["waiting"] + depths["parked"], first)
