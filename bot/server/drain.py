"""How a worker's jobs come to rest before it ends, so that a deploy wastes no call and repeats no write."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

WRITE_SECONDS = 35  # by then, our client has given up on a request, and GitHub has long cut it off


class Draining(BaseException):
    """Ends a job at a point from which it can go on. No handler may take it for a failure of the review."""


class Drain:
    """Once it has begun, each job stops before its next model call. One that is posting goes on to its end."""

    def __init__(self) -> None:
        self.has_begun = False
        self._changed = threading.Condition()
        self._last_write: dict[int, float | None] = {}  # when each running job began one, by the job's id

    @contextmanager
    def running(self, job_id: int) -> Iterator[None]:
        with self._changed:
            self._last_write[job_id] = None
        try:
            yield
        finally:
            with self._changed:
                self._last_write.pop(job_id, None)
                self._changed.notify_all()

    def note_write(self, job_id: int) -> None:
        with self._changed:
            if job_id in self._last_write:
                self._last_write[job_id] = time.monotonic()

    def wait(self, seconds: float) -> float:
        """Waits for the jobs to stop. Returns for how long a write of one that did not may still land."""
        with self._changed:
            self.has_begun = True
            self._changed.wait_for(lambda: not self._last_write, seconds)
            ends = [began + WRITE_SECONDS for began in self._last_write.values() if began is not None]
        return max([0, *(end - time.monotonic() for end in ends)])
