"""A pull request's code, from GitHub. Files are fetched by blob id from the base repository, a fork's too."""

import base64
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeVar

from bot.code.source import Comparison, Entry, SourceError, Touched, Tree
from bot.concurrency import parallel_map
from bot.github.api import Api, GitHubError, Json
from bot.github.archive import MAX_ARCHIVE_BYTES, blobs_in_archive
from bot.github.pull import Pull

COMPARE_LISTS, PULL_LISTS = 300, 3000  # the most files that each endpoint names
MOST_SUBTREES = 60  # requests to complete a truncated tree
Value = TypeVar("Value")


class GitHubSource:
    def __init__(self, api: Api, pull: Pull, base: str, head: str) -> None:
        self.head = head
        self._api, self._pull, self._base = api, pull, base
        self._lock = threading.Lock()
        self._pending: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._answers: dict[str, Any] = {}
        self._spool: IO[bytes] | None = None  # blobs wait on disk, so that memory does not grow with the repository
        self._spooled: dict[str, tuple[int, int]] = {}

    def close(self) -> None:
        if self._spool:
            self._spool.close()

    def compare(self) -> Comparison:
        return self._once("compare", self._compare)

    def tree(self, commit: str) -> Tree:
        return self._once(f"tree {commit}", lambda: self._tree(commit))

    def holds(self, sha: str) -> bool:
        return sha in self._spooled

    def blob(self, sha: str) -> bytes:
        if sha not in self._spooled:
            with self._alone(sha):
                if sha not in self._spooled:
                    self._keep(sha, base64.b64decode(self._get(f"git/blobs/{sha}")["content"]))
        offset, size = self._spooled[sha]
        assert self._spool
        return os.pread(self._spool.fileno(), size, offset)

    def preload(self, commit: str) -> None:
        self._once(f"archive {commit}", lambda: self._preload(commit))

    @contextmanager
    def _alone(self, key: str) -> Iterator[None]:
        with self._lock:
            lock = self._pending[key]
        with lock:
            yield

    def _once(self, key: str, fetch: Callable[[], Value]) -> Value:
        with self._alone(key):
            if key not in self._answers:
                try:
                    self._answers[key] = fetch()
                except SourceError as error:  # it has had its retries
                    self._answers[key] = error
        if isinstance(self._answers[key], SourceError):
            raise self._answers[key]
        answer: Value = self._answers[key]
        return answer

    def _get(self, path: str, **parameters: Any) -> Any:
        try:
            return self._api.get(f"/repos/{self._pull.repo}/{path}", **parameters)
        except GitHubError as error:
            raise SourceError(str(error), is_transient=error.is_transient, retry_after=error.retry_after) from error

    def _keep(self, sha: str, content: bytes) -> None:
        with self._lock:
            self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
            offset = self._spool.tell()
            self._spool.write(content)
            self._spool.flush()
            self._spooled[sha] = offset, len(content)

    def _preload(self, commit: str) -> None:
        tree = self.tree(commit)
        wanted = {entry.blob for entry in tree.entries.values()} - self._spooled.keys()
        # The tree says how large an honest archive is; headers, folders and line endings add to it.
        honest = sum(2 * entry.size + 8192 for entry in tree.entries.values()) + 2**20
        limit, members = (MAX_ARCHIVE_BYTES, 10**6) if tree.truncated else (honest, 20 * len(tree.entries) + 100)
        for sha, content in (
            blobs_in_archive(self._api, self._pull.repo, commit, wanted, limit, members) if wanted else ()
        ):
            if sha not in self._spooled:
                self._keep(sha, content)

    def _tree(self, commit: str) -> Tree:
        entries: dict[str, Entry] = {}
        waiting, requests_left = [("", commit)], MOST_SUBTREES
        while waiting and requests_left > 0:
            folder, sha = waiting.pop(0)
            listing = self._get(f"git/trees/{sha}", recursive=1)
            entries |= _entries(folder, listing)
            requests_left -= 1
            if listing["truncated"]:
                listing = self._get(f"git/trees/{sha}")
                entries |= _entries(folder, listing)
                waiting += [
                    (f"{folder}{item['path']}/", item["sha"]) for item in listing["tree"] if item["type"] == "tree"
                ]
                if listing["truncated"]:
                    return Tree(entries, truncated=True)
        return Tree(entries, truncated=bool(waiting))

    def _compare(self) -> Comparison:
        compared = self._get(f"compare/{self._base}...{self.head}", per_page=1)
        base, files = compared["merge_base_commit"]["sha"], [_touched(item) for item in compared.get("files", [])]
        del compared
        return Comparison(base, files) if len(files) < COMPARE_LISTS else self._long_comparison(base, files)

    def _long_comparison(self, base: str, files: list[Touched]) -> Comparison:
        """The PR's own list takes no commit and ends at 3,000 files, so the two trees correct and complete it."""

        def page(number: int) -> list[Touched]:
            try:
                return [*map(_touched, self._get(f"pulls/{self._pull.number}/files", per_page=100, page=number))]
            except SourceError as error:  # GitHub refuses a diff that takes it too long
                if error.is_transient:
                    raise
                return []

        pages = parallel_map(page, range(1, -(-min(self._pull.changed_files, PULL_LISTS) // 100) + 1))
        old, new = parallel_map(self.tree, (base, self.head))
        listed = {file.path: file for file in files}
        for file in (file for each in pages for file in each):
            if new.blob_of(file.path) == file.blob or (new.truncated and file.path not in new.entries):
                listed.setdefault(file.path, file)
        if old.truncated or new.truncated:
            return Comparison(base, list(listed.values()), max(0, self._pull.changed_files - len(listed)))
        named = {*listed, *(file.old_path for file in listed.values())}
        for path in sorted({path for path, _ in old.entries.items() ^ new.entries.items()} - named):
            if path not in old.entries or path not in new.entries:
                listed[path] = Touched(path, "added" if path in new.entries else "removed", path)
            else:
                listed[path] = Touched(path, "modified", path)
        return Comparison(base, list(listed.values()))


def _entries(folder: str, listing: Json) -> dict[str, Entry]:
    files = (item for item in listing["tree"] if item["type"] != "tree")
    return {folder + item["path"]: Entry(item["sha"], item["mode"], item.get("size", 0)) for item in files}


def _touched(item: Json) -> Touched:
    path, status = item["filename"], item["status"]
    if status == "renamed":
        return Touched(path, "renamed", item["previous_filename"], item["sha"], item.get("patch"))
    if status == "removed":
        return Touched(path, "removed", path, None, item.get("patch"))
    if status in ("added", "copied"):  # a copy's patch is against its original, and would hide the rest of it
        return Touched(path, "added", path, item["sha"], item.get("patch") if status == "added" else None)
    return Touched(path, "modified", path, item["sha"], item.get("patch") if status == "modified" else None)
