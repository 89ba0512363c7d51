"""Searches every file at a change's head. A pattern is not trusted, so it runs on RE2 and never on `re`."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import re2

from bot.code.change import Change
from bot.code.diff import visible
from bot.code.globs import Globs
from bot.code.shown import shown_text
from bot.code.source import MAX_FILE_BYTES, SourceError, lines_of, text_of
from bot.concurrency import parallel_map

LONGEST_MATCH = 240  # Of a line with more bytes, only the stretch around the match is kept.
MOST_EXTRA_FETCHES = 50  # So many unchanged files are fetched one by one, if the bulk download lacks them.


class PatternError(Exception):
    """The pattern is not valid. The text is RE2's own."""


@dataclass(frozen=True, slots=True)
class Match:
    line: int
    text: str
    is_cut_before: bool
    is_cut_after: bool


@dataclass(frozen=True)
class SearchResult:
    matching: list[str]  # Paths in order, with files that a review would skip at the end.
    files_searched: int
    not_searched: list[str]  # These files are too large, or could not be fetched.


class Pattern:
    """A regular expression that matches within one line."""

    def __init__(self, expression: str) -> None:
        """Raises `PatternError`."""
        options = re2.Options()
        options.never_nl = True
        options.log_errors = False
        try:
            self._compiled = re2.compile(b"(?m)" + expression.encode(), options)
        except re2.error as error:
            problem = error.args[0]
            raise PatternError(text_of(problem) if isinstance(problem, bytes) else str(error)) from None

    def occurs_in(self, content: bytes) -> bool:
        return self._compiled.search(content) is not None

    def matches_in(self, content: bytes) -> Iterator[Match]:
        """One match for each matching line."""
        position = 0  # Where the next line to be searched starts.
        number = 1  # That line's number.
        while position < len(content):
            found = self._compiled.search(content, position)
            if not found:
                return
            offset = found.start()
            if offset == len(content) and content.endswith(b"\n"):
                return  # There is no line after the last line feed.
            line_start = content.rfind(b"\n", 0, offset) + 1
            line_end = content.find(b"\n", offset)
            if line_end == -1:
                line_end = len(content)
            number += content.count(b"\n", position, line_start)
            yield _match(number, content[line_start:line_end], column=offset - line_start)
            position = line_end + 1
            number += 1


def _match(number: int, line: bytes, column: int) -> Match:
    start = 0
    if len(line) > LONGEST_MATCH:
        start = max(0, column - LONGEST_MATCH // 2)
    end = start + LONGEST_MATCH
    return Match(number, visible(text_of(line[start:end])), is_cut_before=start > 0, is_cut_after=end < len(line))


class CodeSearch:
    """The first search fetches the repository, and later ones reuse it. For one thread at a time."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self._entries = change.trees["head"].entries
        self._searchable: set[str] | None = None

    def find_files(self, pattern: Pattern, within: Globs | None) -> SearchResult:
        files = [path for path, entry in self._entries.items() if not entry.is_submodule]
        if self._searchable is None:
            self._searchable = self._fetch(files)
        wanted = [path for path in files if within is None or path in within]
        matching = []
        for path in sorted(self._searchable.intersection(wanted)):
            try:
                if pattern.occurs_in(self._content(path)):
                    matching.append(path)
            except SourceError:
                self._searchable.remove(path)
        matching.sort(key=lambda path: self._change.skip_rules.by_name(path) is not None)
        not_searched = [path for path in wanted if path not in self._searchable]
        return SearchResult(matching, files_searched=len(wanted) - len(not_searched), not_searched=not_searched)

    def find_lines(self, pattern: Pattern, path: str) -> Iterator[Match]:
        return pattern.matches_in(self._content(path))

    def lines(self, path: str) -> list[str]:
        return lines_of(text_of(self._content(path)))

    def _content(self, path: str) -> bytes:
        """A file as it is shown, without NULs and carriage returns. Nothing is found in a binary file."""
        content = self._change.source.blob(self._entries[path].blob)
        if self._change.is_binary(path, content):
            return b""
        return shown_text(path, content).encode().replace(b"\0", b"").replace(b"\r\n", b"\n")

    def _fetch(self, paths: list[str]) -> set[str]:
        """Fetches these files, and names those that are then at hand."""
        change = self._change
        change.source.preload(change.head)
        small = [path for path in paths if self._entries[path].size <= MAX_FILE_BYTES]
        lacking = [path for path in small if not self._is_at_hand(path) and not change.is_skipped(path)]
        changed = [path for path in lacking if path in change.files]
        # Whoever makes a partial clone does not want the rest of the repository downloaded.
        not_downloaded = change.trees["head"].not_downloaded
        unchanged = [path for path in lacking if path not in change.files and path not in not_downloaded]
        parallel_map(self._try_to_fetch, changed + unchanged[:MOST_EXTRA_FETCHES])
        return {path for path in small if self._is_at_hand(path)}

    def _is_at_hand(self, path: str) -> bool:
        return self._change.source.holds(self._entries[path].blob)

    def _try_to_fetch(self, path: str) -> None:
        with contextlib.suppress(SourceError):
            self._change.source.blob(self._entries[path].blob)
