"""How much of each daily and monthly cap is spent. The log, the metrics and the pages all warn by this."""

import logging
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

import sqlalchemy as sa

from bot.review.caps import DAILY_CAP, MONTHLY_CAP, REPO_DAILY_CAP
from bot.server.database import Database
from bot.server.tables import calls, cap_warnings, repos
from bot.settings import Settings

WARNING_SHARE = 0.8
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CapUse:
    name: str  # of its setting
    period: str  # "daily" or "monthly"
    since: date
    limit: float
    spent: float
    repo_id: int = 0  # 0 for a cap on all repositories together
    repo: str = ""

    @property
    def share(self) -> float:
        return self.spent / self.limit

    @property
    def is_high(self) -> bool:
        return round(self.share, 9) >= WARNING_SHARE  # A sum of floats can fall short by a hair.

    @property
    def warning(self) -> str:
        whose = f"{self.repo}'s" if self.repo else "the"
        amounts = f"${self.spent:,.2f} of ${self.limit:,.2f}"
        return f"{self.share:.0%} of {whose} {self.period} cap is spent: {amounts} (`{self.name}`)"


def today() -> date:
    return datetime.now(UTC).date()


def cap_uses(database: Database, settings: Settings) -> list[CapUse]:
    """Each cap that is set. The one for a repository is there for each that has made a call today."""
    day = today()
    usd = sa.func.coalesce(sa.func.sum(calls.c.cost_usd), 0).label("usd")
    by_repo = database.read(sa.select(calls.c.repo_id, usd).where(calls.c.day == str(day)).group_by(calls.c.repo_id))
    spent = sum(row.usd for row in by_repo)
    uses = [CapUse(name=DAILY_CAP, period="daily", since=day, limit=settings.max_daily_budget_usd, spent=spent)]
    if limit := settings.max_monthly_budget_usd:
        first = day.replace(day=1)
        spent = database.read_value(sa.select(usd).where(calls.c.day >= str(first)))
        uses.append(CapUse(name=MONTHLY_CAP, period="monthly", since=first, limit=limit, spent=spent))
    if limit := settings.max_repo_daily_budget_usd:
        names = {row.id: row.name for row in database.read(sa.select(repos.c.id, repos.c.name))}
        unused = CapUse(name=REPO_DAILY_CAP, period="daily", since=day, limit=limit, spent=0)
        for row in by_repo:
            uses.append(
                replace(unused, spent=row.usd, repo_id=row.repo_id, repo=names.get(row.repo_id, "a repository"))
            )
    return uses


def warn_of_high_caps(database: Database, settings: Settings) -> None:
    """Logs each warning once in its cap's day or month, however many servers there are and however often they start."""
    insert = database.insert(cap_warnings).on_conflict_do_nothing().returning(cap_warnings.c.cap)
    for use in cap_uses(database, settings):
        if not use.is_high:
            continue
        with database.write() as connection:
            is_new = connection.scalar(insert, {"cap": use.name, "repo_id": use.repo_id, "since": str(use.since)})
        if is_new:
            log.warning("%s", use.warning)
