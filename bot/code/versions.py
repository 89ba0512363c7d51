"""One file at two commits."""

from collections.abc import Iterable
from dataclasses import dataclass

from bot.code.source import WORTH_PRELOADING, Entry, Source


@dataclass(frozen=True, slots=True)
class Versions:
    """A side is None where its commit does not have the file."""

    old: Entry | None
    new: Entry | None

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in (self.old, self.new) if entry]

    @property
    def differ(self) -> bool:
        """Whether the content differs. A new mode alone does not count."""
        old_blob = self.old.blob if self.old else None
        new_blob = self.new.blob if self.new else None
        return old_blob != new_blob

    def read(self, source: Source) -> tuple[bytes, bytes]:
        """The old and the new content. A missing side and a submodule are empty."""
        return _content(source, self.old), _content(source, self.new)


def preload(source: Source, files: Iterable[Versions], *, old_commit: str, new_commit: str) -> None:
    """These files are about to be diffed. Fetches each commit in bulk if many of its versions are not at hand."""
    differing = [versions for versions in files if versions.differ]
    _preload_commit(source, old_commit, [versions.old for versions in differing if versions.old])
    _preload_commit(source, new_commit, [versions.new for versions in differing if versions.new])


def _preload_commit(source: Source, commit: str, entries: Iterable[Entry]) -> None:
    lacking = [entry for entry in entries if not source.holds(entry.blob)]
    if len(lacking) > WORTH_PRELOADING:
        source.preload(commit)


def _content(source: Source, entry: Entry | None) -> bytes:
    if entry is None or entry.is_submodule:
        return b""
    return source.blob(entry.blob)
