"""Runs git, and reads a repository's objects as a review's source."""

import os
import subprocess
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from bot.code.source import Comparison, Entry, FileStatus, SourceError, Touched, Tree, text_of

_STATUS_BY_LETTER: dict[str, FileStatus] = {"A": "added", "D": "removed", "R": "renamed"}
# Inside a git hook, these variables would point every command at the hook's repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


class GitFailed(SourceError):
    def __init__(self, command: str, said: str) -> None:
        super().__init__(f"git {command} failed: {said}")
        self.said = said


class Git:
    """Runs git commands in one folder."""

    def __init__(self, folder: Path, **environment: str) -> None:
        self.folder = folder
        inherited = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
        self.environment = inherited | {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"} | environment

    def __call__(self, *arguments: str, check: bool = True) -> str:
        """The command's output. Raises `SourceError`. Without `check`, a failure gives no output."""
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
        if done.returncode == 0:
            return text_of(done.stdout).removesuffix("\n")
        if check:
            raise GitFailed(arguments[0], text_of(done.stderr).strip()[:300])
        return ""

    def commit(self, name: str) -> str | None:
        """The id of the commit that a branch, a tag or another name stands for."""
        return self("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}", check=False) or None


class GitSource:
    """`base` and `head` are commits or trees. With `whole`, those files are reviewed as if they were new."""

    def __init__(self, git: Git, base: str, head: str, whole: Sequence[str] = ()) -> None:
        self.head = head
        self._git = git
        self._base = base
        self._whole = whole
        self._cached_tree = cache(self._tree)
        self._cached_comparison = cache(self._compare)
        self._lock = threading.Lock()
        # One process reads all blobs. It has a session of its own, so that it outlives Ctrl-C
        # and the last findings can still be recorded.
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
        # Each file is a status and a path. A rename has a second path, the new one.
        fields = iter(_fields(listing))
        files = []
        for letters in fields:
            status = _STATUS_BY_LETTER.get(letters[0], "modified")
            old_path = next(fields)
            path = next(fields) if status == "renamed" else old_path
            files.append(Touched(path, status, old_path))
        return Comparison(self._base, files)

    def tree(self, commit: str) -> Tree:
        return self._cached_tree(commit)

    def _tree(self, commit: str) -> Tree:
        entries = {}
        for row in _fields(self._git("ls-tree", "-r", "-l", "-z", "--full-tree", commit)):
            facts, _, path = row.partition("\t")
            mode, _kind, blob, size = facts.split()
            entries[path] = Entry(blob, mode, int(size) if size.isdigit() else 0)
        return Tree(entries)

    def blob(self, sha: str) -> bytes:
        requests = self._objects.stdin
        answers = self._objects.stdout
        assert requests and answers
        with self._lock:
            requests.write(f"{sha}\n".encode())
            requests.flush()
            header = answers.readline().split()
            if len(header) != 3:
                raise SourceError("git does not have this file's content")
            _sha, _kind, size = header
            content = answers.read(int(size))
            answers.read(1)  # Git ends each answer with a line feed.
            return content

    def preload(self, commit: str) -> None:
        """Every object is at hand already."""

    def holds(self, sha: str) -> bool:
        return True


def _fields(output: str) -> list[str]:
    """With `-z`, git ends each field with a NUL."""
    return output.split("\0")[:-1]
