"""The hard dollar limit: reserve a call's worst case, send, settle."""

import threading
from collections.abc import Callable

from bot.agent.ledger import Attempt, Cap, Ledger
from bot.agent.prices import Price

MIN_MAX_TOKENS = 8_000  # below this, thinking would eat the answer


class Budget:
    """Dollars shared by any number of conversations, in any threads."""

    def __init__(self, usd: float, name: str = "the budget", ledger: Ledger | None = None) -> None:
        self.usd = usd
        self.name = name
        self.ledger = ledger or Ledger()
        self.spent = self.ledger.spent()
        self._open: list[float] = []
        self._changed = threading.Condition()

    def caps(self, kept_back: float = 0) -> list[Cap]:
        return [Cap(self.name, self.usd - kept_back, self.spent, sum(self._open)), *self.ledger.caps()]

    def tightest(self, kept_back: float = 0) -> Cap:
        return min(self.caps(kept_back), key=lambda cap: cap.left)

    def reserve(
        self, attempt: Attempt, price: Price, prompt_tokens: int, kept_back: float, give_up: Callable[[], object]
    ) -> bool:
        """Lowers the attempt's `max_tokens` to fit the money left and reserves its worst case.

        Others' open reservations only make it wait. False if the money is too little, or on `give_up`.
        """
        wanted = attempt.max_tokens
        prompt_usd = price.worst_case(prompt_tokens, 0)
        token_usd = price.worst_case(prompt_tokens, 1) - prompt_usd
        with self._changed:
            while True:
                caps = self.caps(kept_back)
                affordable = (min(cap.left for cap in caps) - prompt_usd) / token_usd - 1
                attempt.max_tokens = int(min(wanted, affordable))
                if attempt.max_tokens < MIN_MAX_TOKENS:
                    return False
                attempt.reserved_usd = price.worst_case(prompt_tokens, attempt.max_tokens)
                fits_now = all(attempt.reserved_usd <= cap.left - cap.reserved for cap in caps)
                if fits_now and self.ledger.open(attempt):
                    self._open.append(attempt.reserved_usd)
                    return True
                self._changed.wait(0.1)  # a settlement in another process sends no signal
                if give_up():
                    return False

    def settle(self, attempt: Attempt) -> None:
        with self._changed:
            self._open.remove(attempt.reserved_usd)
            self.spent += attempt.cost_usd
            self._changed.notify_all()
            self.ledger.close(attempt)
