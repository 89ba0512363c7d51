"""Ctrl-C, or a runner's cancellation, ends a review early but still gives its result."""

import signal
import threading
from types import FrameType


def abandon_on_signal() -> threading.Event:
    """An event that the first SIGINT or SIGTERM sets. A second signal of the same kind ends the process."""
    abandon = threading.Event()

    def on_signal(number: int, _frame: FrameType | None) -> None:
        abandon.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return abandon
