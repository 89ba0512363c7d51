"""All that a review knows of where code comes from. Everything is read at pinned commits."""

from dataclasses import dataclass
from typing import Literal, Protocol

MAX_FILE_BYTES = 5_000_000
WORTH_PRELOADING = 25  # files; fewer are fetched one by one
SYMLINK, SUBMODULE = "120000", "160000"
NO_OBJECT = "0" * 40

Side = Literal["head", "base"]


class SourceError(Exception):
    """Something could not be read. Its text may be posted, so it names no host or local path."""

    def __init__(self, message: str, *, is_transient: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.is_transient = is_transient
        self.retry_after = retry_after


@dataclass(frozen=True, slots=True)
class Entry:
    blob: str
    mode: str = "100644"
    size: int = 0


@dataclass(frozen=True)
class Tree:
    entries: dict[str, Entry]
    truncated: bool = False

    def blob_of(self, path: str) -> str | None:
        entry = self.entries.get(path)
        return entry.blob if entry else None


@dataclass(frozen=True, slots=True)
class Touched:
    path: str
    status: Literal["added", "removed", "modified", "renamed"]
    old_path: str
    blob: str | None = None  # at the head, for a file that a truncated tree lacks
    patch: str | None = None  # the host's own; without one, the file is diffed from its blobs


@dataclass(frozen=True)
class Comparison:
    base: str  # the merge base
    files: list[Touched]
    unlisted: int = 0  # changed files that could not even be named


class Source(Protocol):
    """Safe to use from several threads. Each method may raise `SourceError`."""

    head: str

    def compare(self) -> Comparison: ...

    def tree(self, commit: str) -> Tree: ...

    def blob(self, sha: str) -> bytes: ...

    def preload(self, commit: str) -> None:
        """Many of this commit's files are about to be read: get them in bulk, as far as that is possible."""

    def holds(self, sha: str) -> bool:
        """Whether reading this blob is free."""


def text_of(content: bytes) -> str:
    return content.decode(errors="replace")


def lines_of(text: str) -> list[str]:
    """Lines as git counts them: `str.splitlines` would also split at a form feed or U+2028."""
    return text.removesuffix("\n").split("\n") if text else []
