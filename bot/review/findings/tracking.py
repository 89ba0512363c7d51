"""A finding follows its code when lines move or its file is renamed."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from bot.code.change import Change
from bot.code.diff import Hunk, added_lines, diff_blobs
from bot.code.skipping import is_code
from bot.code.source import MAX_FILE_BYTES, SourceError, Tree
from bot.concurrency import parallel_map
from bot.review.findings.finding import Finding, Place, code_digest, squeezed

MOST_COPIES = 20  # in one file
_NAME = re.compile(r"[A-Za-z_]\w{3,}")
_DEFINITION = re.compile(r"\b(?:def|func|function|fn|fun|sub|class|struct|interface)\s+(?:\([^)]{0,80}\)\s*)?(\w{3,})")
_KEYWORDS = frozenset(
    """async await break case catch class const continue default elif else except export false False from func
    function import None null private public raise return self static string this throw true True void while
    with""".split()
)


def follow(findings: Sequence[Finding], change: Change) -> None:
    """Moves each finding's place to this head."""
    places = parallel_map(lambda finding: _followed(finding.place, change), findings)
    for finding, place in zip(findings, places, strict=True):
        finding.place = place


def _followed(place: Place, change: Change) -> Place:
    commit = change.head if place.side == "head" else change.base
    length = place.end_line - place.line + 1
    origin = place.old_path or place.path
    path = origin if place.side == "head" and change.entry(origin) else change.renames.get(origin, origin)
    old_path = origin if place.side == "base" and path != origin else None
    entry = change.entry(path, place.side)

    def at(path: str, blob: str, first: int, last: int, edited: bool) -> Place:
        moved = {"path": path, "old_path": old_path, "blob": blob, "commit": commit, "line": first, "end_line": last}
        return place.model_copy(update=moved | {"edited": edited, "gone": False})

    if entry and entry.blob == place.blob:
        return at(path, entry.blob, place.line, place.end_line, place.edited)
    span = None
    if entry and entry.size <= MAX_FILE_BYTES:
        lines = change.lines(entry.blob)
        span, added = _mapped(place, change, entry.blob)
        if span and code_digest(lines[span[0] - 1 : span[1]]) == place.code:
            return at(path, entry.blob, *span, edited=False)
        # Only added lines can be its new home: a twin that stood there before is another finding's code.
        homes = [first for first in added if code_digest(lines[first - 1 : first - 1 + length]) == place.code]
        if homes:
            first = min(homes, key=lambda first: abs(first - place.line))
            return at(path, entry.blob, first, first + length - 1, edited=False)
    # Lines that took its place are more likely its edit, unless the code around it has moved along.
    if place.side == "head" and (home := _in_another_file(place, change, least_alike=2 if span else 0)):
        return at(home[0], change.trees["head"].entries[home[0]].blob, home[1], home[1] + length - 1, edited=False)
    if entry and span:
        return at(path, entry.blob, *span, edited=True)
    return place.model_copy(update={"gone": True})


def _mapped(place: Place, change: Change, blob: str) -> tuple[tuple[int, int] | None, Sequence[int]]:
    """Where the place's lines, or those that replaced them, stand in `blob`; and the lines that are new in it."""
    try:
        hunks = diff_blobs(place.path, change.source.blob(place.blob), change.source.blob(blob))
    except SourceError as error:
        if error.is_transient:
            raise
        count = len(change.lines(blob))  # the old version is gone, so any line may be the one
        return ((place.line, place.end_line) if place.end_line <= count else None), range(1, count + 1)
    lines = [line for hunk in hunks for line in hunk.lines]
    added = added_lines(hunks)
    removed = {line.old: line.new for line in lines if line.tag == "-"}
    landed = []
    for old in range(place.line, min(place.end_line, place.line + 1000) + 1):
        if old not in removed:
            passed = [hunk for hunk in hunks if hunk.old_lines.stop <= old]
            shift = passed[-1].new_lines.stop - passed[-1].old_lines.stop if passed else 0
            landed.append(next((line.new for line in lines if line.tag == " " and line.old == old), old + shift))
        elif (new := removed[old]) in added:
            # The nth removed line of a block was replaced by its nth added line, or else by its last.
            for _ in range(sum(start == new and other < old for other, start in removed.items())):
                new += new + 1 in added
            landed.append(new)
    return ((min(landed), max(landed)) if landed else None), sorted(added)


def _in_another_file(place: Place, change: Change, least_alike: int) -> tuple[str, int] | None:
    """Of the copies that are new since the place's commit, the one whose neighbours are most like its own."""
    length, homes = place.end_line - place.line + 1, []
    try:
        before, neighbours = change.source.tree(place.commit), _around(change.lines(place.blob), place.line, length)
    except SourceError as error:
        if error.is_transient:
            raise
        before, neighbours = Tree({}), set()
    for file in change.reviewable:
        blob, earlier = change.blob_of(file.path), before.blob_of(file.path)
        if not blob or file.path == place.path or blob == earlier:
            continue
        if blob == place.blob:
            return file.path, place.line
        lines = [line for hunk in file.hunks for line in hunk.lines if line.tag != "-"]
        copies = {
            line.new
            for index, line in enumerate(lines)
            if line.tag == "+" and code_digest([each.text for each in lines[index : index + length]]) == place.code
        }
        if copies and earlier:
            copies &= added_lines(diff_blobs(file.path, change.source.blob(earlier), change.source.blob(blob)))
        for first in sorted(copies, key=lambda first: abs(first - place.line))[:MOST_COPIES]:
            homes.append((len(neighbours & _around(change.lines(blob), first, length)), file.path, first))
    best = max(homes, key=lambda home: home[0], default=None)
    return best[1:] if best and best[0] >= least_alike else None


def _around(lines: Sequence[str], first: int, length: int) -> set[str]:
    last = first - 1 + length
    return {squeezed(line) for line in (*lines[max(0, first - 4) : first - 1], *lines[last : last + 3])} - {""}


def could_affect(finding: Finding, change: Change, pushed: Mapping[str, Sequence[Hunk]]) -> bool:
    """Whether the pushed hunks touch the finding's file, or mention it or the names that it is about."""
    place = finding.place
    if not pushed or place.gone or place.path in pushed:
        return bool(pushed)
    lines = change.lines(place.blob)
    enclosing = _DEFINITION.findall("\n".join(lines[max(0, place.line - 200) : place.end_line]))[-2:]
    quoted = _NAME.findall(" ".join(lines[place.line - 1 : place.end_line]))
    names = {PurePosixPath(place.path).stem, *enclosing, *quoted} - _KEYWORDS
    said = f"{finding.risk} {finding.detail}"
    for path, hunks in pushed.items():
        if PurePosixPath(path).name in said:
            return True
        mentioned = {
            PurePosixPath(path).stem,
            *(name for h in hunks for name in _NAME.findall(f"{h.heading} {h.body}")),
        }
        if not path.endswith((".md", ".rst")) and names & mentioned:
            return True
        if is_code(path) and PurePosixPath(path).stem in _NAME.findall("\n".join(lines[:100])):  # it imports that file
            return True
    return False


def fix_was_reverted(finding: Finding, change: Change) -> bool:
    """The flagged code stands as it did, and the line that fixed it no longer does."""
    if not finding.fix or finding.place.gone or finding.place.edited or finding.fix.commit == change.head:
        return False
    entry = change.entry(change.renames.get(finding.fix.path, finding.fix.path))
    lines = change.lines(entry.blob) if entry and entry.size <= MAX_FILE_BYTES else []
    return sum(code_digest([line]) == finding.fix.code for line in lines) != finding.fix.times
