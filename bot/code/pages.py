"""The text that is searched: all files at a change's head as they are shown, joined into pages of a few megabytes."""

import contextlib
import itertools
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from bot.code import notebook
from bot.code.change import Change
from bot.code.scratch_file import Extent, ScratchFile
from bot.code.shown import shown_text

PAGE_BYTES = 4_000_000
MOST_FILES_IN_PAGE = 5_000
MOST_STORED_BYTES = 2_000_000_000


@dataclass(frozen=True)
class Page:
    paths: Sequence[str]
    starts: Sequence[int]  # Where each file starts in the text, and last where the text ends.
    text: bytes | memoryview  # A line feed follows each file.


def searchable_text(change: Change, path: str, content: bytes) -> bytes:
    """A file as it is shown, without NULs and carriage returns. Nothing is found in a binary file."""
    if content.isascii() and b"\0" not in content and b"\r" not in content and not notebook.is_notebook(path):
        return content  # Most files are shown as they are stored.
    if change.is_binary(path, content):
        return b""
    return shown_text(path, content).encode().replace(b"\0", b"").replace(b"\r\n", b"\n")


class Pages:
    """Pages go by their numbers. Different pages can be stored, and any can be read, in several threads at once.

    A page is made once and stored in a temporary file. Where there is no room, it is made anew for each search.
    """

    def __init__(self, change: Change, paths: Iterable[str], file: ScratchFile) -> None:
        """The source must hold these files."""
        self._change = change
        self._entries = change.trees["head"].entries
        self.paths = self._grouped(paths)  # by page
        self.untried = set(range(len(self.paths)))  # The pages that `store` has not been tried for.
        self._stored: dict[int, tuple[Page, Extent]] = {}  # Each page without its text, and where that is.
        self._file = file

    def _grouped(self, paths: Iterable[str]) -> list[list[str]]:
        groups: list[list[str]] = []
        room = 0
        for path in sorted(paths):
            size = self._entries[path].size
            if not groups or size > room or len(groups[-1]) == MOST_FILES_IN_PAGE:
                groups.append([])
                room = PAGE_BYTES
            groups[-1].append(path)
            room -= size
        return groups

    def store(self, number: int) -> None:
        self.untried.discard(number)
        if self._file.size > MOST_STORED_BYTES:
            return
        page = self._make(number)
        if len(page.paths) < len(self.paths[number]):
            return  # Some files could not be read. Unstored, the page is made anew, and so they are tried again.
        with contextlib.suppress(OSError):
            self._stored[number] = (replace(page, text=b""), self._file.append(page.text))

    def read(self, number: int) -> Page:
        """It lacks the files that could not be read."""
        if number in self._stored:
            page, extent = self._stored[number]
            with contextlib.suppress(OSError):
                return replace(page, text=self._file.view(extent))
        return self._make(number)

    def _make(self, number: int) -> Page:
        blobs = {path: self._entries[path].blob for path in self.paths[number]}
        contents = self._change.source.blobs(list(blobs.values()))
        paths = [path for path, blob in blobs.items() if blob in contents]
        texts = [searchable_text(self._change, path, contents[blobs[path]]) for path in paths]
        starts = array("q", itertools.accumulate((len(text) + 1 for text in texts), initial=0))
        return Page(paths, starts, b"\n".join([*texts, b""]))
