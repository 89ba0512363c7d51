"""Runs git, and reads a repository's objects as a review's source."""

import os
import subprocess
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from bot.code.source import Comparison, Entry, SourceError, Touched, Tree, text_of

_STATUS: dict[str, Literal["added", "removed", "renamed"]] = {"A": "added", "D": "removed", "R": "renamed"}


class Git:
    def __init__(self, folder: Path, **environment: str) -> None:
        self.folder = folder
        # A hook's own GIT_DIR and GIT_INDEX_FILE would point every command at the hook's repository.
        inherited = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")}
        self.environment = inherited | {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"} | environment

    def __call__(self, *arguments: str, check: bool = True) -> str:
        """Raises `SourceError`. Without `check`, a failure gives no output."""
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError as error:
            raise SourceError(f"git could not be run: {error.strerror}") from None
        if done.returncode and check:
            raise SourceError(f"git {arguments[0]} failed: {text_of(done.stderr).strip()[:300]}")
        return "" if done.returncode else text_of(done.stdout).removesuffix("\n")

    def commit(self, name: str) -> str | None:
        return self("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}", check=False) or None


class GitSource:
    """`base` and `head` are commits or trees. With `whole`, those files are reviewed as if they were new."""

    def __init__(self, git: Git, base: str, head: str, whole: Sequence[str] = ()) -> None:
        self.head = head
        self._git, self._base, self._whole = git, base, whole
        self._lock = threading.Lock()
        self._cached_tree, self._cached_comparison = cache(self._tree), cache(self._compare)
        # In a session of its own, so that it outlives Ctrl-C and the last findings can still be recorded.
        self._objects = subprocess.Popen(
            ["git", "cat-file", "--batch"],
            cwd=git.folder,
            env=git.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def close(self) -> None:
        self._objects.communicate()

    def compare(self) -> Comparison:
        return self._cached_comparison()

    def _compare(self) -> Comparison:
        if self._whole:
            return Comparison(self._base, [Touched(path, "added", path) for path in self._whole])
        listing = self._git("diff-tree", "-r", "-M", "-z", "--name-status", self._base, self.head)
        fields, files = iter(listing.split("\0")[:-1]), []
        for letter in fields:
            old_path = next(fields)
            files.append(
                Touched(next(fields) if letter[0] == "R" else old_path, _STATUS.get(letter[0], "modified"), old_path)
            )
        return Comparison(self._base, files)

    def tree(self, commit: str) -> Tree:
        return self._cached_tree(commit)

    def _tree(self, commit: str) -> Tree:
        entries = {}
        for row in self._git("ls-tree", "-r", "-l", "-z", "--full-tree", commit).split("\0")[:-1]:
            facts, _, path = row.partition("\t")
            mode, _, blob, size = facts.split()
            entries[path] = Entry(blob, mode, int(size) if size.isdigit() else 0)
        return Tree(entries)

    def blob(self, sha: str) -> bytes:
        requests, answers = self._objects.stdin, self._objects.stdout
        assert requests and answers
        with self._lock:
            requests.write(f"{sha}\n".encode())
            requests.flush()
            header = answers.readline().split()
            if len(header) != 3:
                raise SourceError("git does not have this file's content")
            return answers.read(int(header[2]) + 1)[:-1]

    def preload(self, commit: str) -> None:
        """Every object is at hand already."""

    def holds(self, sha: str) -> bool:
        return True
