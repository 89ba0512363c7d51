"""Ctrl-C, or a runner's cancellation, ends a review early but still gives its result."""

import signal
import threading
from typing import Any


def abandon_on_signal() -> threading.Event:
    """Set by the first SIGINT or SIGTERM. A second one of the same kind ends the process."""
    abandon = threading.Event()

    def on_signal(number: int, _: Any) -> None:
        abandon.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return abandon
