"""A quote counts only if it stands in the file, in lines that this conversation was shown."""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from bot.code.diff import Hunk, as_ranges
from bot.code.source import Side
from bot.review.findings.finding import squeezed

_GUTTER = re.compile(r"^[-+ ]?\d+\|", re.MULTILINE)
SHORTEST_FRAGMENT = 4  # characters; a shorter part of a line stands anywhere, and so proves nothing


def seen(path: str, side: Side, numbers: Iterable[int]) -> list[Any]:
    """How a tool's note names the lines that it showed."""
    return [path, side, as_ranges(numbers)]


class Shown:
    def __init__(self) -> None:
        self._lines: defaultdict[tuple[str, str], set[int]] = defaultdict(set)

    def add(self, path: str, side: Side, ranges: Iterable[Sequence[int]]) -> None:
        for first, last in ranges:
            self._lines[path, side].update(range(first, last + 1))

    def add_hunks(self, hunks: Iterable[Hunk]) -> None:
        for hunk in hunks:
            self._lines[hunk.path, "head"].update(hunk.new_lines)
            if not hunk.taken_back:
                self._lines[hunk.path, "base"].update(hunk.old_lines)

    def of(self, path: str, side: Side) -> set[int]:
        return self._lines.get((path, side), set())


def matches(quote: str, lines: Mapping[int, str]) -> Iterator[tuple[int, int]]:
    """The first and last line of each place where the quote stands in consecutive `lines`. White space is forgiven."""
    numbers = sorted(number for number in lines if squeezed(lines[number]))
    texts = [squeezed(lines[number]) for number in numbers]
    starts = list(itertools.accumulate((len(text) + 1 for text in texts), initial=0))
    haystack = "\n".join(texts)
    for form in dict.fromkeys((quote, _GUTTER.sub("", quote))):
        needle = "\n".join(filter(None, map(squeezed, form.split("\n"))))
        position = haystack.find(needle) if needle else -1
        while position >= 0:
            index, end = (bisect.bisect(starts, offset) - 1 for offset in (position, position + len(needle) - 1))
            is_telling = len(needle) >= SHORTEST_FRAGMENT or needle == texts[index]
            if is_telling and all(number in lines for number in range(numbers[index], numbers[end])):
                yield numbers[index], numbers[end]
            position = haystack.find(needle, starts[index + 1])


def locate(quote: str, lines: Sequence[str], shown: Iterable[int], near: int) -> tuple[int, int] | None:
    """Where the quote stands in the shown lines of a file, nearest to the line that the model named."""
    found = matches(quote, {number: lines[number - 1] for number in shown if number <= len(lines)})
    return min(found, key=lambda span: (not span[0] <= near <= span[1], abs(span[0] - near)), default=None)
