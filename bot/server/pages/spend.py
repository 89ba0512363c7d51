"""What was spent, by day and by repository. Each figure comes from an index or from a running sum."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import sqlalchemy as sa

from bot.server.database import Database
from bot.server.tables import calls, repos

CHART_DAYS = 30
_settled = sa.func.coalesce(sa.func.sum(calls.c.cost_usd), 0).label("usd")


@dataclass(frozen=True)
class RepoSpend:
    id: int
    name: str
    usd: float
    today_usd: float


@dataclass(frozen=True)
class Spend:
    days: dict[date, float]  # the chart's, oldest first
    month_usd: float
    reserved_usd: float  # for today's calls in flight

    @property
    def today_usd(self) -> float:
        return self.days[max(self.days)]

    @property
    def chart_top(self) -> float:
        """The least round amount that no day exceeds, and whose half is round too."""
        highest = max(0.02, *self.days.values())
        unit = 10.0 ** math.floor(math.log10(highest))
        return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= highest)


def today() -> date:
    return datetime.now(UTC).date()


def spend_of(database: Database, repo_id: int | None = None) -> Spend:
    last = today()
    days = [last - timedelta(days=back) for back in reversed(range(CHART_DAYS))]
    month = [last.replace(day=day) for day in range(1, last.day + 1)]
    # Named one by one, the days let the index skip to one repository's calls.
    in_period = calls.c.day.in_(sorted({str(day) for day in days + month}))
    in_repo = sa.true() if repo_id is None else calls.c.repo_id == repo_id
    sums = sa.select(calls.c.day, _settled).where(in_period, in_repo).group_by(calls.c.day)
    by_day = {row.day: row.usd for row in database.read(sums)}
    in_flight = [calls.c.day == str(last), calls.c.cost_usd.is_(None), in_repo]
    reserved = database.read(sa.select(sa.func.sum(calls.c.reserved_usd)).where(*in_flight))[0][0]
    return Spend(
        {day: by_day.get(str(day), 0) for day in days}, sum(by_day.get(str(day), 0) for day in month), reserved or 0
    )


def repos_by_spend(database: Database) -> list[RepoSpend]:
    todays = sa.select(calls.c.repo_id, _settled).where(calls.c.day == str(today())).group_by(calls.c.repo_id)
    today_usd = {row.repo_id: row.usd for row in database.read(todays)}
    rows = database.read(repos.select().order_by(repos.c.cost_usd.desc(), repos.c.name))
    return [RepoSpend(row.id, row.name, row.cost_usd, today_usd.get(row.id, 0)) for row in rows]
