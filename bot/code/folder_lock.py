"""A lock on a folder that holds between threads and between processes, and that a kill releases."""

import fcntl
import os
from pathlib import Path


class FolderLock:
    def __init__(self, folder: Path, mode: int) -> None:
        """`mode` is that of `flock`. Raises `OSError`, also if the lock is taken and `mode` says not to wait."""
        self.folder = folder
        self.descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self.descriptor, mode)
        except OSError:
            os.close(self.descriptor)
            raise

    def close(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)  # A process that another thread is starting may share it.
        os.close(self.descriptor)
