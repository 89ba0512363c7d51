"""The hard dollar limit: reserve a call's worst case, send, settle."""

import threading
from collections.abc import Callable

from bot.agent.ledger import Attempt, Cap, Ledger
from bot.agent.prices import Price

MIN_MAX_TOKENS = 8_000  # With fewer, thinking would leave no room for the answer.
POLL_SECONDS = 0.1


class Budget:
    """Dollars shared by any number of conversations, in any threads."""

    def __init__(self, usd: float, name: str = "the budget", ledger: Ledger | None = None) -> None:
        self.usd = usd
        self.name = name
        self.ledger = ledger or Ledger()
        self.spent = self.ledger.spent()
        self._reservations: list[float] = []
        self._changed = threading.Condition()

    def caps(self, kept_back: float = 0) -> list[Cap]:
        """This budget, less what is kept back for others, and the caps that it shares through the ledger."""
        own = Cap(self.name, limit=self.usd - kept_back, spent=self.spent, reserved=sum(self._reservations))
        return [own, *self.ledger.caps()]

    def tightest(self, kept_back: float = 0) -> Cap:
        return min(self.caps(kept_back), key=lambda cap: cap.left)

    def reserve(  # noqa: PLR0917 - the signature is released
        self, attempt: Attempt, price: Price, prompt_tokens: int, kept_back: float, give_up: Callable[[], object]
    ) -> bool:
        """Lowers the attempt's `max_tokens` to fit the money left and reserves its worst case.

        While other calls have reserved the money, it waits for them. It returns False if too little money is left,
        or if `give_up` says so during the wait.
        """
        wanted_tokens = attempt.max_tokens
        with self._changed:
            while True:
                caps = self.caps(kept_back)
                usd_left = min(cap.left for cap in caps)
                attempt.max_tokens = int(min(wanted_tokens, _affordable_output(usd_left, price, prompt_tokens)))
                if attempt.max_tokens < MIN_MAX_TOKENS:
                    return False
                attempt.reserved_usd = price.worst_case(prompt_tokens, attempt.max_tokens)
                fits_now = all(attempt.reserved_usd <= cap.unreserved for cap in caps)
                if fits_now and self.ledger.open(attempt):
                    self._reservations.append(attempt.reserved_usd)
                    return True
                self._changed.wait(POLL_SECONDS)  # Another process cannot wake this thread when it settles.
                if give_up():
                    return False

    def settle(self, attempt: Attempt) -> None:
        """Replaces the attempt's reservation with its cost."""
        with self._changed:
            self._reservations.remove(attempt.reserved_usd)
            self.spent += attempt.cost_usd
            self._changed.notify_all()
            self.ledger.close(attempt)


def _affordable_output(usd: float, price: Price, prompt_tokens: int) -> float:
    """How many output tokens the money buys after the prompt, less one so that rounding cannot pass the limit."""
    prompt_usd = price.worst_case(prompt_tokens, 0)
    token_usd = price.worst_case(prompt_tokens, 1) - prompt_usd
    return (usd - prompt_usd) / token_usd - 1
