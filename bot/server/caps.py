"""The daily and monthly caps, which all of a server's jobs share."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import sqlalchemy as sa

from bot.review.caps import DAILY_CAP, MONTHLY_CAP, REPO_DAILY_CAP
from bot.server.tables import calls
from bot.settings import Settings

SETTLED_USD = sa.func.coalesce(sa.func.sum(calls.c.cost_usd), 0).label("usd")  # the cost of the calls that have ended

# Built once, since they run at every step of every review.
_RESERVED = sa.func.coalesce(sa.func.sum(sa.case((calls.c.cost_usd.is_(None), calls.c.reserved_usd))), 0)
_SUMS = sa.select(SETTLED_USD, _RESERVED.label("reserved")).where(calls.c.day >= sa.bindparam("since"))
_REPO_SUMS = _SUMS.where(calls.c.repo_id == sa.bindparam("repo"))


@dataclass(frozen=True, kw_only=True)
class SharedCap:
    name: str  # of its setting
    period: str  # "daily" or "monthly"
    since: date
    limit: float
    is_per_repo: bool = False

    @property
    def sums(self) -> sa.Executable:
        """Gives the dollars that are spent, and those that calls in flight have reserved."""
        return _REPO_SUMS if self.is_per_repo else _SUMS

    def parameters(self, repo_id: int) -> dict[str, Any]:
        """For `sums`, in a job of this repository."""
        return {"since": str(self.since), "repo": repo_id}


def today() -> date:
    """Days and months are UTC's."""
    return datetime.now(UTC).date()


def shared_caps(settings: Settings) -> list[SharedCap]:
    """Each that is set, as it applies today."""
    day = today()
    caps = [SharedCap(name=DAILY_CAP, period="daily", since=day, limit=settings.max_daily_budget_usd)]
    if limit := settings.max_repo_daily_budget_usd:
        caps.append(SharedCap(name=REPO_DAILY_CAP, period="daily", since=day, limit=limit, is_per_repo=True))
    if limit := settings.max_monthly_budget_usd:
        caps.append(SharedCap(name=MONTHLY_CAP, period="monthly", since=day.replace(day=1), limit=limit))
    return caps
