"""The change under review: its files, their hunks, and the code around them."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from unidiff.errors import UnidiffParseError

from bot.code.diff import Hunk, diff_blobs, in_pieces, parse_patch
from bot.code.skipping import SkipRules, is_binary
from bot.code.source import (
    MAX_FILE_BYTES,
    SUBMODULE,
    SYMLINK,
    WORTH_PRELOADING,
    Comparison,
    Entry,
    Side,
    Source,
    SourceError,
    Touched,
    Tree,
    lines_of,
    text_of,
)
from bot.concurrency import parallel_map


@dataclass(slots=True)
class ChangedFile:
    path: str
    status: str
    old_path: str
    note: str = ""  # what the hunks do not show: a rename, a new mode, a symbolic link
    hunks: list[Hunk] = field(default_factory=list)
    anchors: list[tuple[range, range]] = field(default_factory=list)  # old and new lines of the host's own hunks
    skipped: str | None = None  # why it needs no review
    unreadable: str | None = None  # why it cannot have one

    @property
    def description(self) -> str:
        return ", ".join(filter(None, (self.status.replace("renamed", ""), self.note)))


@dataclass
class Change:
    source: Source
    base: str
    trees: dict[Side, Tree]
    skip_rules: SkipRules
    files: dict[str, ChangedFile] = field(default_factory=dict)
    unlisted: int = 0

    @property
    def head(self) -> str:
        return self.source.head

    @property
    def reviewable(self) -> list[ChangedFile]:
        return [file for file in self.files.values() if not file.skipped]

    @property
    def renames(self) -> dict[str, str]:
        return {file.old_path: file.path for file in self.files.values() if file.status == "renamed"}

    def entry(self, path: str, side: Side = "head") -> Entry | None:
        """A renamed file goes by its new path on both sides."""
        file = self.files.get(path)
        return self.trees[side].entries.get(file.old_path if file and side == "base" else path)

    def blob_of(self, path: str) -> str | None:
        return self.trees["head"].blob_of(path)

    def lines(self, blob: str) -> list[str]:
        return lines_of(text_of(self.source.blob(blob)))

    def is_binary(self, path: str, content: bytes) -> bool:
        """A file whose diff is under review is text, whatever was put into it."""
        return is_binary(path, content) and not (path in self.files and any(h.body for h in self.files[path].hunks))

    def anchor(self, path: str, side: Side, first: int, last: int) -> tuple[int, int] | None:
        """Those of these lines on which the host would take an inline comment: they must lie in one of its hunks."""
        spans = [new if side == "head" else old for old, new in self.files[path].anchors] if path in self.files else []
        shared = max((range(max(first, s.start), min(last + 1, s.stop)) for s in spans), key=len, default=None)
        return (shared[0], shared[-1]) if shared else None

    def since(self, commit: str, paths: Iterable[str]) -> dict[str, list[Hunk]]:
        """What happened to these files between an earlier head and this one, by their paths at this head."""
        then, now, renames = self.source.tree(commit).entries, self.trees["head"].entries, self.renames
        came_from = {new: old for old, new in renames.items()}
        versions = {
            path: (then.get(path) or then.get(came_from.get(path, "")), now.get(path))
            for path in sorted({path if path in now else renames.get(path, path) for path in paths})
        }
        differing = {path: (old, new) for path, (old, new) in versions.items() if _blob(old) != _blob(new)}
        _preload(self.source, (commit, self.head), list(differing.values()))

        def diff(path: str) -> list[Hunk]:
            if any(entry and (entry.size > MAX_FILE_BYTES or entry.mode == SUBMODULE) for entry in differing[path]):
                return []
            old, new = (self.source.blob(entry.blob) if entry else b"" for entry in differing[path])
            hunks = [] if is_binary(path, old) or is_binary(path, new) else diff_blobs(path, old, new)
            return [replace(hunk, taken_back=True) for hunk in hunks]

        return {path: hunks for path, hunks in zip(differing, parallel_map(diff, differing), strict=True) if hunks}

    def pushed_since(self, commit: str, more_paths: Iterable[str]) -> dict[str, list[Hunk]]:
        """The same for all of the change's files. Without that commit, the change's own diff is the nearest thing."""
        try:
            return self.since(commit, {*more_paths, *(file.path for file in self.reviewable)})
        except SourceError:
            return {file.path: [replace(hunk, taken_back=True) for hunk in file.hunks] for file in self.reviewable}


def read_change(source: Source, comparison: Comparison, skip_rules: SkipRules) -> Change:
    head, base = parallel_map(source.tree, (source.head, comparison.base))
    if head.truncated:
        lacking = {file.path: Entry(file.blob) for file in comparison.files if file.blob}
        head = Tree(lacking | head.entries, truncated=True)
    change = Change(source, comparison.base, {"head": head, "base": base}, skip_rules, unlisted=comparison.unlisted)
    change.files = {touched.path: _describe(change, touched) for touched in comparison.files}
    patchless = []
    for touched in comparison.files:
        file = change.files[touched.path]
        if not file.skipped and not _take_patch(change, file, touched.patch):
            patchless.append(file)
    _preload(source, (change.base, change.head), [_versions(change, file) for file in patchless])
    parallel_map(lambda file: _take_blobs(change, file), patchless)
    return change


def _blob(entry: Entry | None) -> str | None:
    return entry.blob if entry else None


def _preload(source: Source, commits: tuple[str, str], pairs: Sequence[tuple[Entry | None, Entry | None]]) -> None:
    differing = [pair for pair in pairs if _blob(pair[0]) != _blob(pair[1])]
    for index, commit in enumerate(commits):
        if sum(not source.holds(entry.blob) for pair in differing if (entry := pair[index])) > WORTH_PRELOADING:
            source.preload(commit)


def _versions(change: Change, file: ChangedFile) -> tuple[Entry | None, Entry | None]:
    old = None if file.status == "added" else change.trees["base"].entries.get(file.old_path)
    return old, change.trees["head"].entries.get(file.path)


def _describe(change: Change, touched: Touched) -> ChangedFile:
    file = ChangedFile(touched.path, touched.status, touched.old_path)
    old, new = _versions(change, file)
    notes = [f"renamed from {file.old_path}"] * (file.status == "renamed")
    if old and new and old.mode != new.mode:
        notes.append(f"mode {old.mode} to {new.mode}")
    if new and new.mode == SYMLINK:
        notes.append("symbolic link")
    file.note = ", ".join(notes)
    if {entry.mode for entry in (old, new) if entry} == {SUBMODULE}:
        file.skipped = "submodule"
    elif change.skip_rules.by_name(file.old_path):  # moving code into a skipped folder does not hide it
        file.skipped = change.skip_rules.by_name(file.path)
    if file.skipped == "binary" and touched.patch:  # it is text, whatever its name
        file.skipped = None
    return file


def _take_patch(change: Change, file: ChangedFile, patch: str | None) -> bool:
    with contextlib.suppress(UnidiffParseError):  # a cut patch is as good as none
        if patch:
            hunks = parse_patch(file.path, patch)
            file.anchors = [(hunk.old_lines, hunk.new_lines) for hunk in hunks]
            _take_hunks(change, file, hunks)
            return True
    return False


def _take_blobs(change: Change, file: ChangedFile) -> None:
    old, new = _versions(change, file)
    if (not old and file.status != "added") or (not new and file.status != "removed"):
        file.unreadable = "the repository's tree is too large to find it in"
    elif _blob(old) == _blob(new):
        _take_hunks(change, file, [])
    elif any(entry and entry.size > MAX_FILE_BYTES for entry in (old, new)):
        file.unreadable = (
            f"it is larger than {MAX_FILE_BYTES // 1_000_000} MB; add it to `ignore` if it needs no review"
        )
    else:
        try:
            before, after = (change.source.blob(e.blob) if e and e.mode != SUBMODULE else b"" for e in (old, new))
        except SourceError as error:
            if error.is_transient:
                raise
            file.unreadable = str(error)
            return
        if is_binary(file.path, after if new else before) and (not before or is_binary(file.old_path, before)):
            file.skipped = "binary"
        else:
            _take_hunks(change, file, diff_blobs(file.path, before, after))


def _take_hunks(change: Change, file: ChangedFile, hunks: list[Hunk]) -> None:
    file.skipped = change.skip_rules.by_content(file.path, hunks, is_new=file.status == "added")
    if not file.skipped:
        file.note = ", ".join(filter(None, (file.note, _new_line_ends(hunks))))
        # A rename or a new mode can break things too, so it is reviewed like a hunk.
        bare = [Hunk(file.path, 1, 1, "", file.description)] if file.note or not hunks else []
        file.hunks = in_pieces([*bare, *hunks])


def _new_line_ends(hunks: Sequence[Hunk]) -> str:
    """The model is shown no carriage return, and would see the same line removed and added."""
    lines = [line for hunk in hunks if "\r" in hunk.body for line in hunk.lines]
    old, new = ({line.text for line in lines if line.tag != other} for other in "+-")
    for before, after, note in ((old, new, "LF to CRLF"), (new, old, "CRLF to LF")):
        if not any(text.endswith("\r") for text in before) and any(f"{text}\r" in after for text in before):
            return f"line endings changed from {note}"
    return ""
