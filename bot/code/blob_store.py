"""Where a source keeps the files that it has fetched."""

import logging
import os
import tempfile
import threading
from typing import IO, NamedTuple

from bot.code.source import SourceError

MOST_BYTES_IN_MEMORY = 50_000_000
log = logging.getLogger(__name__)


class _Extent(NamedTuple):
    offset: int
    size: int


class BlobStore:
    """Keeps blobs in one temporary file, so that memory does not grow with the repository.

    If the disk is full, they stay in memory. A file that could not be read back would cost the findings in it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._end = 0  # where the next blob goes
        self._on_disk: dict[str, _Extent] = {}
        self._in_memory: dict[str, bytes] = {}
        self._bytes_in_memory = 0

    def __contains__(self, sha: str) -> bool:
        return sha in self._on_disk or sha in self._in_memory

    @property
    def is_full(self) -> bool:
        """Whether to stop adding blobs that nobody has asked for yet."""
        return self._bytes_in_memory > MOST_BYTES_IN_MEMORY

    def add(self, sha: str, content: bytes) -> None:
        with self._lock:
            if sha in self:
                return
            try:
                self._on_disk[sha] = self._write(content)
            except OSError as error:
                if not self._in_memory:
                    log.warning("code is kept in memory, since no temporary file can be written: %s", error.strerror)
                self._in_memory[sha] = content
                self._bytes_in_memory += len(content)

    def _write(self, content: bytes) -> _Extent:
        if not self._file:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
        written = 0
        while written < len(content):  # A disk that is nearly full takes only a part, and refuses the next write.
            written += os.pwrite(self._file.fileno(), content[written:], self._end + written)
        extent = _Extent(self._end, written)
        self._end += written
        return extent

    def read(self, sha: str) -> bytes:
        if sha in self._in_memory:
            return self._in_memory[sha]
        extent = self._on_disk[sha]
        assert self._file
        try:
            return os.pread(self._file.fileno(), extent.size, extent.offset)
        except OSError as error:
            raise SourceError(f"a temporary file could not be read: {error.strerror}", is_transient=True) from None

    def close(self) -> None:
        if self._file:
            self._file.close()
