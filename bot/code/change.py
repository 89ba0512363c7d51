"""The change under review: its files, their hunks, and the code around them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from unidiff.errors import UnidiffParseError

from bot.code.diff import Hunk, changed_line_endings, diff_blobs, in_pieces, parse_patch
from bot.code.skipping import SkipReason, SkipRules, is_binary
from bot.code.source import (
    MAX_FILE_MB,
    Comparison,
    Entry,
    FileStatus,
    Side,
    Source,
    SourceError,
    Touched,
    Tree,
    lines_of,
    text_of,
)
from bot.code.versions import Versions, preload
from bot.concurrency import parallel_map


class HostHunk(NamedTuple):
    """The lines of one hunk in the host's own diff. Only these can take an inline comment."""

    old_lines: range
    new_lines: range


@dataclass(frozen=True, slots=True)
class ChangedFile:
    path: str
    status: FileStatus
    old_path: str
    note: str = ""  # What the hunks do not show, such as a rename, a new mode or a symbolic link.
    hunks: list[Hunk] = field(default_factory=list)
    host_hunks: list[HostHunk] = field(default_factory=list)
    skipped: SkipReason | None = None  # Why it needs no review.
    unreadable: str | None = None  # Why it cannot have one.

    @property
    def description(self) -> str:
        if self.status == "renamed":
            return self.note  # The note already says "renamed from ...".
        return _joined(self.status, self.note)


@dataclass(frozen=True)
class Change:
    source: Source
    base: str
    trees: dict[Side, Tree]
    skip_rules: SkipRules
    files: dict[str, ChangedFile] = field(default_factory=dict)
    unlisted: int = 0  # How many changed files the source could not even name.

    @property
    def head(self) -> str:
        return self.source.head

    @property
    def reviewable(self) -> list[ChangedFile]:
        return [file for file in self.files.values() if not file.skipped]

    @property
    def renames(self) -> dict[str, str]:
        """The new path of each renamed file, by its old path."""
        return {file.old_path: file.path for file in self.files.values() if file.status == "renamed"}

    def entry(self, path: str, side: Side = "head") -> Entry | None:
        """A renamed file goes by its new path on both sides."""
        if side == "base" and path in self.files:
            path = self.files[path].old_path
        return self.trees[side].entries.get(path)

    def blob_of(self, path: str) -> str | None:
        return self.trees["head"].blob_of(path)

    def lines(self, blob: str) -> list[str]:
        return lines_of(text_of(self.source.blob(blob)))

    def is_binary(self, path: str, content: bytes) -> bool:
        """A file whose diff is under review is text, whatever was put into it."""
        if not is_binary(path, content):
            return False
        has_diff = path in self.files and any(hunk.body for hunk in self.files[path].hunks)
        return not has_diff

    def is_skipped(self, path: str) -> bool:
        """Whether this file needs no review. A file outside the change is judged by its name."""
        if path in self.files:
            return self.files[path].skipped is not None
        return self.skip_rules.by_name(path) is not None

    def anchor(self, path: str, side: Side, first: int, last: int) -> tuple[int, int] | None:
        """The first and last of these lines that can take an inline comment. They must lie in one host's hunk."""
        if path not in self.files:
            return None
        longest = range(0)
        for hunk in self.files[path].host_hunks:
            allowed = hunk.new_lines if side == "head" else hunk.old_lines
            shared = range(max(first, allowed.start), min(last + 1, allowed.stop))
            if len(shared) > len(longest):
                longest = shared
        return (longest[0], longest[-1]) if longest else None

    def since(self, commit: str, paths: Iterable[str]) -> dict[str, list[Hunk]]:
        """What happened to these files between an earlier head and this one, by their paths at this head."""
        differing = self._differing_since(commit, paths)
        preload(self.source, differing.values(), old_commit=commit, new_commit=self.head)
        diffs = parallel_map(lambda path: self._diff_since(path, differing[path]), differing)
        return {path: hunks for path, hunks in zip(differing, diffs, strict=True) if hunks}

    def pushed_since(self, commit: str, more_paths: Iterable[str]) -> dict[str, list[Hunk]]:
        """As `since`, for these paths and all of the change's files. If that commit is gone, the change's own diff."""
        paths = {file.path for file in self.reviewable} | set(more_paths)
        try:
            return self.since(commit, paths)
        except SourceError:
            return {file.path: _as_taken_back(file.hunks) for file in self.reviewable}

    def _differing_since(self, commit: str, paths: Iterable[str]) -> dict[str, Versions]:
        then = self.source.tree(commit).entries
        now = self.trees["head"].entries
        new_paths = self.renames
        old_paths = {new: old for old, new in new_paths.items()}
        paths_now = {path if path in now else new_paths.get(path, path) for path in paths}
        differing = {}
        for path in sorted(paths_now):
            path_then = path if path in then else old_paths.get(path, path)
            versions = Versions(then.get(path_then), now.get(path))
            if versions.differ:
                differing[path] = versions
        return differing

    def _diff_since(self, path: str, versions: Versions) -> list[Hunk]:
        if versions.is_too_large or any(entry.is_submodule for entry in versions.entries):
            return []
        old, new = versions.read(self.source)
        if is_binary(path, old) or is_binary(path, new):
            return []
        return _as_taken_back(diff_blobs(path, old, new))


def read_change(source: Source, comparison: Comparison, skip_rules: SkipRules) -> Change:
    """Reads each changed file's hunks: from the host's patch where there is one, and else from its two versions."""
    head, base = parallel_map(source.tree, (source.head, comparison.base))
    if head.truncated:
        changed = {file.path: Entry(file.blob) for file in comparison.files if file.blob}
        head = Tree(changed | head.entries, truncated=True)
    change = Change(
        source=source,
        base=comparison.base,
        trees={"head": head, "base": base},
        skip_rules=skip_rules,
        unlisted=comparison.unlisted,
    )

    files = {}
    without_patch = []
    for touched in comparison.files:
        file = _described(change, touched)
        if not file.skipped:
            hunks = _hunks_of_patch(touched)
            if hunks is None:
                without_patch.append(file)
            else:
                host_hunks = [HostHunk(hunk.old_lines, hunk.new_lines) for hunk in hunks]
                file = _with_hunks(change, replace(file, host_hunks=host_hunks), hunks)
        files[file.path] = file

    to_diff = [_versions(change, file) for file in without_patch]
    preload(source, to_diff, old_commit=change.base, new_commit=change.head)
    for file in parallel_map(lambda file: _diffed(change, file), without_patch):
        files[file.path] = file
    return replace(change, files=files)


def _versions(change: Change, file: ChangedFile | Touched) -> Versions:
    old = None if file.status == "added" else change.trees["base"].entries.get(file.old_path)
    return Versions(old, change.trees["head"].entries.get(file.path))


def _described(change: Change, touched: Touched) -> ChangedFile:
    """All that is known of a file before its content is read."""
    versions = _versions(change, touched)
    notes = []
    if touched.status == "renamed":
        notes.append(f"renamed from {touched.old_path}")
    if versions.old and versions.new and versions.old.mode != versions.new.mode:
        notes.append(f"mode {versions.old.mode} to {versions.new.mode}")
    if versions.new and versions.new.is_symlink:
        notes.append("symbolic link")
    return ChangedFile(
        path=touched.path,
        status=touched.status,
        old_path=touched.old_path,
        note=_joined(*notes),
        skipped=_skipped_unread(change.skip_rules, touched, versions),
    )


def _skipped_unread(rules: SkipRules, touched: Touched, versions: Versions) -> SkipReason | None:
    if versions.entries and all(entry.is_submodule for entry in versions.entries):
        return SkipReason.SUBMODULE
    if not rules.by_name(touched.old_path):
        return None  # Moving code into a skipped folder does not hide it.
    reason = rules.by_name(touched.path)
    if reason is SkipReason.BINARY and touched.patch:
        return None  # A file with a patch is text, whatever its name.
    return reason


def _hunks_of_patch(touched: Touched) -> list[Hunk] | None:
    """None if the host gave no patch, or cut it off."""
    if not touched.patch:
        return None
    try:
        return parse_patch(touched.path, touched.patch)
    except UnidiffParseError:
        return None


def _diffed(change: Change, file: ChangedFile) -> ChangedFile:
    """The file with the hunks between its two versions, or with the reason why it has none."""
    versions = _versions(change, file)
    lacks_old = versions.old is None and file.status != "added"
    lacks_new = versions.new is None and file.status != "removed"
    if lacks_old or lacks_new:
        return replace(file, unreadable="the repository's tree is too large to find it in")
    if not versions.differ:
        return _with_hunks(change, file, [])
    if versions.is_too_large:
        return replace(file, unreadable=f"it is larger than {MAX_FILE_MB} MB; add it to `ignore` if it needs no review")
    try:
        old, new = versions.read(change.source)
    except SourceError as error:
        if error.is_transient:
            raise
        return replace(file, unreadable=str(error))
    # Putting a NUL into a text file does not hide the edit.
    was_text = bool(old) and not is_binary(file.old_path, old)
    if not was_text and is_binary(file.path, new if versions.new else old):
        return replace(file, skipped=SkipReason.BINARY)
    return _with_hunks(change, file, diff_blobs(file.path, old, new))


def _with_hunks(change: Change, file: ChangedFile, hunks: list[Hunk]) -> ChangedFile:
    """The file with these hunks, unless they show that it needs no review."""
    skipped = change.skip_rules.by_content(file.path, hunks, is_new=file.status == "added")
    if skipped:
        return replace(file, skipped=skipped)
    file = replace(file, note=_joined(file.note, changed_line_endings(hunks)))
    if file.note or not hunks:
        # A rename or a new mode can break things too, so it is reviewed as a hunk without lines.
        without_lines = Hunk(file.path, old_start=1, new_start=1, body="", heading=file.description)
        hunks = [without_lines, *hunks]
    return replace(file, hunks=in_pieces(hunks))


def _as_taken_back(hunks: Iterable[Hunk]) -> list[Hunk]:
    return [replace(hunk, taken_back=True) for hunk in hunks]


def _joined(*notes: str) -> str:
    return ", ".join(note for note in notes if note)
