"""The daily and monthly caps, which all of a server's jobs share."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from bot.review.caps import DAILY_CAP, MONTHLY_CAP, REPO_DAILY_CAP
from bot.server.tables import calls
from bot.settings import Settings

# Built once, since they run at every step of every review.
_SPENT = sa.func.coalesce(sa.func.sum(calls.c.cost_usd), 0)
_RESERVED = sa.func.coalesce(sa.func.sum(sa.case((calls.c.cost_usd.is_(None), calls.c.reserved_usd))), 0)
_SUMS = sa.select(_SPENT, _RESERVED).where(calls.c.day >= sa.bindparam("since"))
_REPO_SUMS = _SUMS.where(calls.c.repo_id == sa.bindparam("repo"))


@dataclass(frozen=True)
class SharedCap:
    name: str  # of its setting
    limit: float
    sums: sa.Executable  # gives the dollars that are spent, and those that calls in flight have reserved
    parameters: dict[str, Any]


def shared_caps(settings: Settings, repo_id: int) -> list[SharedCap]:
    """Those that apply to this repository today. Days and months are UTC's."""
    today = datetime.now(UTC).date()
    caps = [SharedCap(DAILY_CAP, settings.max_daily_budget_usd, _SUMS, {"since": str(today)})]
    if limit := settings.max_repo_daily_budget_usd:
        parameters = {"since": str(today), "repo": repo_id}
        caps.append(SharedCap(REPO_DAILY_CAP, limit, _REPO_SUMS, parameters))
    if limit := settings.max_monthly_budget_usd:
        caps.append(SharedCap(MONTHLY_CAP, limit, _SUMS, {"since": str(today.replace(day=1))}))
    return caps
