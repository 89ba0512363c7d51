"""A temporary file, so that memory does not grow with the repository. It has no name, so even a kill leaves nothing."""

import errno
import mmap
import os
import tempfile
import threading
from typing import IO, NamedTuple

from bot.code.disk_space import is_nearly_full
from bot.code.source import SourceError


class Extent(NamedTuple):
    offset: int
    size: int


class ScratchFile:
    """Safe to use from several threads, even once it is closed: a search that took too long can outlive its review."""

    def __init__(self) -> None:
        self.size = 0
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None  # It is made by the first `append`.
        self._is_closed = False

    def append(self, content: bytes | memoryview) -> Extent:
        """Raises `OSError`."""
        with self._lock:
            if is_nearly_full(tempfile.gettempdir()):
                raise OSError(errno.ENOSPC, "the disk is nearly full")
            if not self._file and not self._is_closed:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
            written = 0
            while written < len(content):  # A disk that is nearly full takes only a part, and refuses the next write.
                written += os.pwrite(self._descriptor(), content[written:], self.size + written)
            extent = Extent(self.size, written)
            self.size += written
            return extent

    def read(self, extent: Extent) -> bytes:
        """Raises `SourceError`."""
        try:
            return os.pread(self._descriptor(), extent.size, extent.offset)
        except OSError as error:
            raise SourceError(f"a temporary file could not be read: {error.strerror}", is_transient=True) from None

    def view(self, extent: Extent) -> memoryview:
        """As `read`, but without a copy, which is quicker for megabytes. It must not be empty. Raises `OSError`."""
        skew = extent.offset % mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(self._descriptor(), skew + extent.size, offset=extent.offset - skew, access=mmap.ACCESS_READ)
        return memoryview(mapped)[skew:]

    def _descriptor(self) -> int:
        file = self._file
        if not file:
            raise OSError(errno.EBADF, "it is closed")
        return file.fileno()

    def close(self) -> None:
        with self._lock:
            file = self._file
            self._file = None
            self._is_closed = True
        if file:
            file.close()
