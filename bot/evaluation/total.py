"""The one budget of a whole evaluation."""

import threading

from bot.agent import Attempt


class TotalBudget:
    """The dollars that all cases share, with what earlier runs of them spent."""

    def __init__(self, usd: float, spent: float) -> None:
        self.usd = usd
        self.spent = spent
        self.ran_out = False
        self._reserved: list[float] = []
        self._lock = threading.Lock()

    def reserve(self, usd: float) -> bool | None:
        """True if reserved, None if it may fit once others have settled, False if it never will."""
        with self._lock:
            if self.spent + usd > self.usd:
                self.ran_out = True
                return False
            if self.spent + sum(self._reserved) + usd > self.usd:
                return None
            self._reserved.append(usd)
            return True

    def settle(self, attempt: Attempt) -> None:
        """Replaces a call's reservation with what the call really cost."""
        with self._lock:
            self._reserved.remove(attempt.reserved_usd)
            self.spent += attempt.cost_usd
