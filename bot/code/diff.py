"""Hunks: parsed from a patch, cut to size, fingerprinted, and shown with line numbers."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from unidiff.patch import PatchSet

from bot.code.source import lines_of, text_of

LONGEST_HUNK = 200  # lines
LARGEST_PIECE = 20_000  # characters, unless one line is longer
CUT_RADIUS = 50


class Line(NamedTuple):
    tag: str  # "+", "-" or " "
    old: int  # an added line has the number of the next old one, and a removed line that of the next new one
    new: int
    text: str


@dataclass(frozen=True, slots=True)
class Hunk:
    path: str
    old_start: int
    new_start: int
    body: str  # tagged lines, each ending in a line feed; empty for a rename, a new mode or an empty file
    heading: str = ""
    fingerprint: str = ""
    taken_back: bool = False  # its old side is an earlier head, not the base

    @property
    def lines(self) -> Iterator[Line]:
        old, new = self.old_start, self.new_start
        for tagged in lines_of(self.body):
            yield Line(tagged[0], old, new, tagged[1:])
            old, new = old + (tagged[0] != "+"), new + (tagged[0] != "-")

    def count(self, tag: str) -> int:
        return self.body.count(f"\n{tag}") + self.body.startswith(tag)

    @property
    def old_lines(self) -> range:
        return range(self.old_start, self.old_start + self.count(" ") + self.count("-"))

    @property
    def new_lines(self) -> range:
        return range(self.new_start, self.new_start + self.count(" ") + self.count("+"))

    @property
    def size(self) -> int:
        """About the bytes that showing it takes."""
        return len(self.body.encode()) + 4 * self.body.count("\n") + len(self.path) + 20


def parse_patch(path: str, patch: str) -> list[Hunk]:
    """The hunks of a patch that starts at `@@`. Raises `unidiff.UnidiffParseError`."""
    patch = patch.encode(errors="replace").decode().removesuffix("\n")
    return [
        Hunk(
            path,
            hunk.source_start + (not hunk.source_length),  # an empty side names the line before it
            hunk.target_start + (not hunk.target_length),
            "".join(line.line_type + line.value for line in hunk if line.line_type in ("+", "-", " ")),
            hunk.section_header.strip(),
        )
        for file in PatchSet(f"--- a/f\n+++ b/f\n{patch}\n")
        for hunk in file
    ]


def diff_blobs(path: str, old: bytes, new: bytes) -> list[Hunk]:
    """Git's own hunks for two versions of a file."""
    from pygit2 import Patch  # slow to import, and GitHub supplies most patches
    from pygit2.enums import DiffOption

    patch = text_of(Patch.create_from(old, new, flag=DiffOption.INDENT_HEURISTIC | DiffOption.FORCE_TEXT).data)
    _, found, hunks = patch.partition("\n@@ ")
    return parse_patch(path, f"@@ {hunks}") if found else []


def in_pieces(hunks: Iterable[Hunk]) -> list[Hunk]:
    """One file's hunks, cut to size. A fingerprint covers path, lines and rank among twins, but no line number."""
    ranks: Counter[str] = Counter()
    pieces = []
    for piece in (piece for hunk in hunks for piece in _cut(hunk)):
        content = piece.body or piece.heading
        ranks[content] += 1
        pieces.append(
            replace(piece, fingerprint=digest(piece.path, content, str(ranks[content]), "-" * piece.taken_back))
        )
    return pieces


def digest(*parts: str) -> str:
    """64 bits: too many for an author to make new code collide with a reviewed hunk."""
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


def _cut(hunk: Hunk) -> Iterator[Hunk]:
    """Cuts before each line whose hash is the least of its neighbours', so that an edit moves no distant cut."""
    if hunk.body.count("\n") <= LONGEST_HUNK and len(hunk.body) <= LARGEST_PIECE:
        yield hunk
        return
    lines = list(hunk.lines)
    hashes = [zlib.crc32(line.text.encode()) for line in lines]
    starts, size = [0], 0
    for index, line in enumerate(lines):
        inside = CUT_RADIUS <= index < len(lines) - CUT_RADIUS // 2
        is_least = (
            inside
            and hashes[index] < min(hashes[index - CUT_RADIUS : index])
            and hashes[index] <= min(hashes[index : index + CUT_RADIUS])
        )
        is_full = index - starts[-1] >= 2 * LONGEST_HUNK or size + len(line.text) > LARGEST_PIECE
        if index and (is_least or is_full):
            starts.append(index)
            size = 0
        size += len(line.text)
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        body = "".join(f"{line.tag}{line.text}\n" for line in lines[start:end])
        heading = "" if start else hunk.heading
        yield replace(hunk, old_start=lines[start].old, new_start=lines[start].new, body=body, heading=heading)


def added_lines(hunks: Iterable[Hunk]) -> set[int]:
    return {line.new for hunk in hunks for line in hunk.lines if line.tag == "+"}


def numbered(line: Line) -> str:
    return f"{line.tag}{line.old if line.tag == '-' else line.new}|{visible(line.text)}"


def visible(text: str) -> str:
    """A line as the model sees it. Without its NULs, UTF-16 source is readable."""
    return text.replace("\0", "").removesuffix("\r")


def show(hunks: Sequence[Hunk]) -> str:
    """One file's hunks, with `@@` wherever lines are left out."""
    shown, position = [], (1, 1)
    for hunk in filter(lambda hunk: hunk.body, hunks):
        if (hunk.old_start, hunk.new_start) != position:
            shown.append(f"@@ {hunk.heading}".rstrip())
        shown += map(numbered, hunk.lines)
        position = hunk.old_lines.stop, hunk.new_lines.stop
    return "\n".join(shown)


def as_ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for number in sorted(set(numbers)):
        first = ranges.pop()[0] if ranges and ranges[-1][1] == number - 1 else number
        ranges.append((first, number))
    return ranges
