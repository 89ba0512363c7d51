"""The record of model calls. One that outlives the process makes conversations resumable and caps shared."""

from dataclasses import dataclass, field
from typing import Any

from bot.agent.model import Reply


@dataclass(frozen=True)
class Cap:
    name: str
    limit: float
    spent: float  # settled calls, and attempts of unknown fate at their whole reservation
    reserved: float = 0  # calls in flight

    @property
    def left(self) -> float:
        return self.limit - self.spent


@dataclass
class Attempt:
    """One request to the model: opened at reserve, completed at settle."""

    conversation: str
    # What the conversation gained since the attempt before: the `opening`, or tool `results` and a `notice`.
    sent: dict[str, Any] = field(default_factory=dict)
    max_tokens: int = 0
    reserved_usd: float = 0
    cost_usd: float = 0
    reply: Reply | None = None
    fault: str | None = None
    id: int | None = None  # the ledger's own


class Ledger:
    """Keeps nothing and adds no cap. Subclass it to store attempts."""

    def spent(self) -> float:
        """What earlier processes charged to this same budget."""
        return 0

    def past(self, conversation: str) -> list[Attempt]:
        """The attempts that earlier processes made in this conversation, oldest first."""
        return []

    def caps(self) -> list[Cap]:
        """The caps that this budget shares with others."""
        return []

    def open(self, attempt: Attempt) -> bool:
        """Records the attempt, unless its reservation no longer fits every cap. Must be atomic."""
        return True

    def close(self, attempt: Attempt) -> None:
        """Records the attempt's cost, and its reply or fault."""
