"""A pattern that the model searches for. It is not trusted, so it runs on RE2 and never on `re`."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import re2

from bot.code.diff import visible
from bot.code.source import text_of

LONGEST_MATCH = 240  # Of a line with more bytes, only the stretch around the match is kept.
# With these, a pattern can tell where a file starts or ends: \A, \z, any byte, and switching off the flag m.
_SEES_PAST_A_LINE = re2.compile(r"\\[AzC]|\(\?[a-zA-Z]*-[a-zA-Z]*m")


class PatternError(Exception):
    """The pattern is not valid. The text is RE2's own."""


@dataclass(frozen=True, slots=True)
class Match:
    line: int
    text: str
    is_cut_before: bool
    is_cut_after: bool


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
        self._sees_past_a_line = _SEES_PAST_A_LINE.search(expression) is not None

    def files_in(self, text: bytes | memoryview, starts: Sequence[int]) -> Iterator[int]:
        """The indexes of the files in which a line matches. One pass over many is much quicker than a pass over each.

        In the text, a line feed follows each file. `starts` says where each file starts, and last where the text ends.
        """
        view = memoryview(text)
        file_count = len(starts) - 1

        def content_of(index: int) -> memoryview:
            return view[starts[index] : starts[index + 1] - 1]

        if self._sees_past_a_line:
            yield from (index for index in range(file_count) if self._find(content_of(index), 0) is not None)
            return
        position = 0
        while (offset := self._find(view, position)) is not None:
            index = bisect.bisect_right(starts, offset) - 1
            if _is_in_a_line(offset - starts[index], content_of(index)):
                yield index
            position = starts[index + 1]

    def matches_in(self, content: bytes) -> Iterator[Match]:
        """One match for each matching line."""
        position = 0  # Where the next line to be searched starts.
        number = 1  # That line's number.
        while (offset := self._find(content, position)) is not None:
            line_start = content.rfind(b"\n", 0, offset) + 1
            line_end = content.find(b"\n", offset)
            if line_end == -1:
                line_end = len(content)
            number += content.count(b"\n", position, line_start)
            yield _match(number, content[line_start:line_end], column=offset - line_start)
            position = line_end + 1
            number += 1

    def _find(self, content: bytes | memoryview, position: int) -> int | None:
        """Where the first match from this position on starts."""
        if position >= len(content):
            return None
        found = self._compiled.search(content, position)
        if not found or not _is_in_a_line(found.start(), content):
            return None
        offset: int = found.start()
        return offset


def _is_in_a_line(offset: int, content: bytes | memoryview) -> bool:
    """A pattern such as `^$` also matches after the last line feed and in an empty file, where there is no line."""
    return offset < len(content) or content[-1:] not in (b"", b"\n")


def _match(number: int, line: bytes, column: int) -> Match:
    start = 0
    if len(line) > LONGEST_MATCH:
        start = max(0, column - LONGEST_MATCH // 2)
    end = start + LONGEST_MATCH
    return Match(number, visible(text_of(line[start:end])), is_cut_before=start > 0, is_cut_after=end < len(line))
