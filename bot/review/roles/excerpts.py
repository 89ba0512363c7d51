"""The code that the verifier is shown around each finding, with the change's added and removed lines marked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from bot.agent import ToolError
from bot.code.diff import Line, as_ranges, numbered
from bot.code.source import Side
from bot.review.findings.finding import Place
from bot.review.tools.grounding import Shown
from bot.review.tools.reading import LONGEST_LINE, Reader

LINES_AROUND = 10
LONGEST_EXCERPT = 60  # lines


def excerpts_of(
    places: Iterable[Place], reader: Reader, shown: Shown, *, with_removed_lines: bool
) -> dict[tuple[str, Side], str]:
    """By file and side. It leaves out the lines that are in `shown`, and adds its own to that."""
    excerpts = {}
    for (path, side), wanted in _lines_around(places).items():
        try:
            lines = reader.open(path, side).lines
        except ToolError:
            continue
        ranges = as_ranges(number for number in wanted - shown.of(path, side) if number <= len(lines))
        if not ranges:
            continue
        file = reader.change.files.get(path)
        diff = [line for hunk in (file.hunks if file else []) for line in hunk.lines]
        if side == "head" and not with_removed_lines:
            diff = [line for line in diff if line.tag != "-"]
        tagged = _at_head if side == "head" else _at_base
        blocks = [tagged(lines, range(first, last + 1), diff) for first, last in ranges]
        shown.add(path, side, ranges)
        shown.add(path, "base", as_ranges(line.old for block in blocks for line in block if line.tag == "-"))
        excerpts[path, side] = "\n@@\n".join("\n".join(map(_cut, block)) for block in blocks)
    return excerpts


def _lines_around(places: Iterable[Place]) -> dict[tuple[str, Side], set[int]]:
    wanted: defaultdict[tuple[str, Side], set[int]] = defaultdict(set)
    for place in places:
        if not place.gone:
            first = max(1, place.line - LINES_AROUND)
            last = min(place.end_line + LINES_AROUND, place.line + LONGEST_EXCERPT)
            wanted[place.path, place.side].update(range(first, last + 1))
    return wanted


def _at_base(lines: Sequence[str], numbers: range, diff: Sequence[Line]) -> list[Line]:
    removed = {line.old for line in diff if line.tag == "-"}
    return [Line("-" if number in removed else " ", number, number, lines[number - 1]) for number in numbers]


def _at_head(lines: Sequence[str], numbers: range, diff: Sequence[Line]) -> list[Line]:
    """The removed lines stand between the others, where they were."""
    added = {line.new for line in diff if line.tag == "+"}
    removed = [line for line in diff if line.tag == "-" and line.new in numbers][:LONGEST_EXCERPT]
    present = [Line("+" if number in added else " ", number, number, lines[number - 1]) for number in numbers]
    return sorted(removed + present, key=lambda line: line.new)


def _cut(line: Line) -> str:
    if len(line.text) <= LONGEST_LINE:
        return numbered(line)
    return numbered(line._replace(text=line.text[:LONGEST_LINE])) + "[Cut. search shows any part.]"
