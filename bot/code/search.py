"""Searches every file at a change's head, on several cores and in bounded memory."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from bot.code.change import Change
from bot.code.globs import Globs
from bot.code.pages import Pages, searchable_text
from bot.code.pattern import Match, Pattern
from bot.code.scratch_file import ScratchFile
from bot.code.source import MAX_FILE_BYTES, SourceError, lines_of, text_of
from bot.concurrency import map_on_cores, parallel_map

MOST_EXTRA_FETCHES = 50  # So many unchanged files are fetched one by one, if the bulk download lacks them.
MOST_SECONDS = 120  # for making the pages, and again for going through them. What is left then is not searched.


@dataclass(frozen=True)
class SearchResult:
    matching: list[str]  # Paths in order, with files that a review would skip at the end.
    files_searched: int
    not_searched: list[str]  # These files are too large, could not be fetched, or were not reached in time.


class CodeSearch:
    """The first search fetches the repository, and later ones reuse it. Searches in several threads run together."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self._entries = change.trees["head"].entries
        self._lock = threading.Lock()
        self._pages: Pages | None = None
        self._unavailable: list[str] = []  # The files that are in no page.
        self._file = ScratchFile()

    def close(self) -> None:
        """Deletes the pages, which can take gigabytes."""
        self._file.close()

    def find_files(self, pattern: Pattern, within: Globs | None) -> SearchResult:
        pages = self._fetched_pages()
        wanted = [_within(paths, within) for paths in pages.paths]  # by page
        numbers = [number for number, paths in enumerate(wanted) if paths]
        self._store(pages, numbers)
        deadline = time.monotonic() + MOST_SECONDS

        def search_page(number: int) -> SearchResult:
            if time.monotonic() > deadline:
                return SearchResult([], files_searched=0, not_searched=wanted[number])
            page = pages.read(number)
            matching = {page.paths[index] for index in pattern.files_in(page.text, page.starts)}
            unread = sorted(set(wanted[number]).difference(page.paths))
            return SearchResult(
                matching=sorted(matching.intersection(wanted[number])),
                files_searched=len(wanted[number]) - len(unread),
                not_searched=unread,
            )

        results = map_on_cores(search_page, numbers)
        matching = [path for result in results for path in result.matching]
        unread = [path for result in results for path in result.not_searched]
        return SearchResult(
            matching=sorted(matching, key=lambda path: self._change.skip_rules.by_name(path) is not None),
            files_searched=sum(result.files_searched for result in results),
            not_searched=sorted(_within(self._unavailable, within) + unread),
        )

    def find_lines(self, pattern: Pattern, path: str) -> Iterator[Match]:
        return pattern.matches_in(self._content(path))

    def lines(self, path: str) -> list[str]:
        return lines_of(text_of(self._content(path)))

    def _content(self, path: str) -> bytes:
        return searchable_text(self._change, path, self._change.source.blob(self._entries[path].blob))

    def _store(self, pages: Pages, numbers: list[int]) -> None:
        """The other searches wait meanwhile, since most of them need the same pages."""
        with self._lock:
            deadline = time.monotonic() + MOST_SECONDS

            def store(number: int) -> None:
                if time.monotonic() < deadline:
                    pages.store(number)

            map_on_cores(store, [number for number in numbers if number in pages.untried])

    def _fetched_pages(self) -> Pages:
        with self._lock:
            if not self._pages:
                files = [path for path, entry in self._entries.items() if not entry.is_submodule]
                at_hand = self._fetch(files)
                self._unavailable = [path for path in files if path not in at_hand]
                self._pages = Pages(self._change, at_hand, self._file)
            return self._pages

    def _fetch(self, paths: list[str]) -> set[str]:
        """Fetches these files, and names those that are then at hand."""
        change = self._change
        small = [path for path in paths if self._entries[path].size <= MAX_FILE_BYTES]
        at_hand = self._preload(small)
        if len(at_hand) < len(small):
            at_hand = self._preload(small)  # Another thread may just have found the cache of code damaged.
        # Only these are worth a request each.
        lacking = [path for path in small if path not in at_hand and not change.is_skipped(path)]
        changed = [path for path in lacking if path in change.files]
        # Whoever makes a partial clone does not want the rest of the repository downloaded.
        not_downloaded = change.trees["head"].not_downloaded
        unchanged = [path for path in lacking if path not in change.files and path not in not_downloaded]
        parallel_map(self._try_to_fetch, changed + unchanged[:MOST_EXTRA_FETCHES])
        # What the cache loses from now on is downloaded when its page is made.
        return at_hand | {path for path in small if path not in at_hand and self._is_at_hand(path)}

    def _preload(self, paths: list[str]) -> set[str]:
        """Gets the head in bulk, and names those of these files that are then at hand."""
        self._change.source.preload(self._change.head)
        return set(filter(self._is_at_hand, paths))

    def _is_at_hand(self, path: str) -> bool:
        return self._change.source.holds(self._entries[path].blob)

    def _try_to_fetch(self, path: str) -> None:
        with contextlib.suppress(SourceError):
            self._change.source.blob(self._entries[path].blob)


def _within(paths: list[str], globs: Globs | None) -> list[str]:
    return paths if globs is None else [path for path in paths if path in globs]
