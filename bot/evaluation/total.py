"""The one budget of a whole evaluation."""

import threading
from enum import Enum, auto

from bot.agent import Attempt


class Reservation(Enum):
    MADE = auto()
    MUST_WAIT = auto()  # it may fit once other calls have settled
    NEVER_FITS = auto()


class TotalBudget:
    """The dollars that all cases share, with what earlier runs of them spent."""

    def __init__(self, usd: float, spent: float) -> None:
        self.usd = usd
        self.spent = spent
        self.ran_out = False
        self._reserved: list[float] = []
        self._lock = threading.Lock()

    def reserve(self, usd: float) -> Reservation:
        with self._lock:
            if self.spent + usd > self.usd:
                self.ran_out = True
                return Reservation.NEVER_FITS
            if self.spent + sum(self._reserved) + usd > self.usd:
                return Reservation.MUST_WAIT
            self._reserved.append(usd)
            return Reservation.MADE

    def settle(self, attempt: Attempt) -> None:
        """Replaces a call's reservation with what the call really cost."""
        with self._lock:
            self._reserved.remove(attempt.reserved_usd)
            self.spent += attempt.cost_usd
