"""How a conversation can end."""

from enum import StrEnum


class Outcome(StrEnum):
    DONE = "done"
    MAX_TURNS = "max_turns"
    BUDGET = "budget"
    TIME = "time"
    STOPPED = "stopped"
    REFUSED = "refused"
    TRUNCATED = "truncated"  # the context window, or the longest reply, was too small
    UNAVAILABLE = "unavailable"  # a passing fault outlasted the retries
    FAILED = "failed"

    @property
    def is_fault(self) -> bool:
        return self in (Outcome.FAILED, Outcome.UNAVAILABLE)
