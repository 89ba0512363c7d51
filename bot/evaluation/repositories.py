"""Finds each case's commits, in a local repository or in a clone in the data folder, and checks its labels."""

import re
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bot.code.diff import digest
from bot.code.git import Git, GitSource
from bot.code.source import SourceError, lines_of, text_of
from bot.evaluation.cases import Case, Defect
from bot.review.context import Context

_URL = re.compile(r"(https?|ssh|git|file)://[^-].*|\w[\w.-]*@\w[\w.-]*:.+")
_SHA = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}", re.IGNORECASE)


@dataclass(frozen=True)
class Subject:
    """A case that is ready for review."""

    line: int
    case: Case
    git: Git
    base: str  # the merge base. Rules come from it too: the base that the case names may have moved past the head
    head: str

    @property
    def key(self) -> str:
        """Without the labels, so that mending one costs nothing."""
        return f"{self.base}..{self.head}"

    def source(self) -> GitSource:
        return GitSource(self.git, self.base, self.head)

    def context(self) -> Context:
        messages = self.git("log", "--no-show-signature", "--format=%B", "--max-count=20", self.key, "--")
        title, _, description = messages.partition("\n")
        return Context(title, description)


class Repositories:
    def __init__(self, beside: Path, clones: Path, ca_bundle: Path | None, say: Callable[[str], None]) -> None:
        self._beside, self._clones, self._say = beside, clones, say
        self._environment = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_NO_REPLACE_OBJECTS": "1"}
        self._environment |= {"GIT_SSL_CAINFO": str(ca_bundle)} if ca_bundle else {}
        self._opened: dict[str, Git | SourceError] = {}

    def prepare(self, line: int, case: Case) -> Subject:
        """Raises `SourceError`, which says what is wrong with the case."""
        git = self._open(case.repo)
        named_base, head = (self._commit(git, case, field) for field in ("base", "head"))
        if not (base := git("merge-base", named_base, head, check=False)):
            raise SourceError("base and head share no history; in a shallow clone, run git fetch --unshallow")
        if base == head:
            raise SourceError("base already holds head: name a commit from before the change")
        subject = Subject(line, case, git, base, head)
        with closing(subject.source()) as source:
            if not source.compare().files:
                raise SourceError("no file differs between base and head")
            for defect in case.defects:
                _check_label(defect, source, head if defect.side == "head" else base)
        return subject

    def _open(self, repo: str) -> Git:
        if repo not in self._opened:
            try:
                folder = self._clone(repo) if _URL.fullmatch(repo) else self._local(repo)
                self._opened[repo] = Git(folder, GIT_DIR=str(folder), **self._environment)
            except SourceError as error:  # kept, so that a dead host is waited for once
                self._opened[repo] = error
        if isinstance(opened := self._opened[repo], SourceError):
            raise opened
        return opened

    def _local(self, repo: str) -> Path:
        try:
            folder = self._beside / Path(repo).expanduser()
            is_folder = folder.is_dir()
        except (OSError, RuntimeError):
            is_folder = False
        if not is_folder:
            raise SourceError(f"repo {repo!r} is neither a git URL nor a folder, seen from the cases file")
        return Path(Git(folder)("rev-parse", "--absolute-git-dir"))

    def _clone(self, url: str) -> Path:
        folder = self._clones / f"{digest(url)}.git"
        if not folder.exists():
            self._say(f"Cloning {url}")
            with tempfile.TemporaryDirectory(dir=self._clones) as scratch:  # so that half a clone is never used
                Git(Path(scratch), **self._environment)("clone", "--bare", "--quiet", "--", url, "clone")
                if not folder.exists():  # another evaluation may have been quicker
                    Path(scratch, "clone").rename(folder)
        return folder

    def _commit(self, git: Git, case: Case, field: str) -> str:
        name = getattr(case, field)
        if _URL.fullmatch(case.repo) and not git.commit(name):
            git("fetch", "--quiet", "--tags", "origin", "+refs/heads/*:refs/heads/*")
            if _SHA.fullmatch(name) and not git.commit(name):  # a squashed pull request's head is on no branch
                git("fetch", "--quiet", "origin", f"{name}:refs/cases/{name}", check=False)
        if not (commit := git.commit(name)) or not _SHA.fullmatch(commit):
            raise SourceError(f"{field} {name!r} is not a commit of this repository")
        return commit


def _check_label(defect: Defect, source: GitSource, commit: str) -> None:
    """A label that points nowhere could never be found, and would be counted against the model."""
    if not (blob := source.tree(commit).blob_of(defect.path)):
        raise SourceError(f"there is no file {defect.path!r} at the {defect.side}")
    if defect.last_line > (count := len(lines_of(text_of(source.blob(blob))))):
        raise SourceError(f"{defect.path} has {count} lines at the {defect.side}, so no line {defect.last_line}")
