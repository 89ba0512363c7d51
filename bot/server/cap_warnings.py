"""How much of each daily and monthly cap is spent. The log, the metrics and the pages all warn by this."""

import logging
from dataclasses import dataclass

import sqlalchemy as sa

from bot.server.caps import SETTLED_USD, SharedCap, shared_caps
from bot.server.database import Database
from bot.server.tables import calls, cap_warnings, repos
from bot.settings import Settings

WARNING_SHARE = 0.8
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CapUse:
    cap: SharedCap
    spent: float
    repo_id: int = 0  # 0 for a cap on all repositories together
    repo: str = ""

    @property
    def share(self) -> float:
        return self.spent / self.cap.limit

    @property
    def is_high(self) -> bool:
        return round(self.share, 9) >= WARNING_SHARE  # A sum of floats can fall short by a hair.

    @property
    def warning(self) -> str:
        whose = f"{self.repo}'s" if self.repo else "the"
        amounts = f"${self.spent:,.2f} of ${self.cap.limit:,.2f}"
        return f"{self.share:.0%} of {whose} {self.cap.period} cap is spent: {amounts} (`{self.cap.name}`)"


def cap_uses(database: Database, settings: Settings) -> list[CapUse]:
    """Each cap that is set. The one for a repository is there for each that has made a call today."""
    uses = []
    for cap in shared_caps(settings):
        spending = sa.select(SETTLED_USD).where(calls.c.day >= str(cap.since))
        if not cap.is_per_repo:
            uses.append(CapUse(cap=cap, spent=database.read_value(spending)))
            continue
        names = {row.id: row.name for row in database.read(sa.select(repos.c.id, repos.c.name))}
        for row in database.read(spending.add_columns(calls.c.repo_id).group_by(calls.c.repo_id)):
            repo = names.get(row.repo_id, "a repository")
            uses.append(CapUse(cap=cap, spent=row.usd, repo_id=row.repo_id, repo=repo))
    return uses


def warn_of_high_caps(database: Database, settings: Settings) -> None:
    """Logs each warning once in its cap's day or month, however many servers there are and however often they start."""
    insert = database.insert(cap_warnings).on_conflict_do_nothing().returning(cap_warnings.c.cap)
    for use in cap_uses(database, settings):
        if not use.is_high:
            continue
        with database.write() as connection:
            is_new = connection.scalar(
                insert, {"cap": use.cap.name, "repo_id": use.repo_id, "since": str(use.cap.since)}
            )
        if is_new:
            log.warning("%s", use.warning)
