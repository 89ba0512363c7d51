"""Finds each case's commits, in a local repository or in a clone in the data folder, and checks its labels."""

import re
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bot.code.diff import digest
from bot.code.git import Git, GitSource
from bot.code.source import Side, SourceError, lines_of, text_of
from bot.evaluation.cases import Case, Defect
from bot.review.context import Context

_URL = re.compile(r"(https?|ssh|git|file)://[^-].*|\w[\w.-]*@\w[\w.-]*:.+")
_SHA = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}", re.IGNORECASE)


@dataclass(frozen=True)
class Subject:
    """A case that is ready for review."""

    line: int  # in the cases file
    case: Case
    git: Git
    # The merge base. Rules are read from it too, because the base that the case names may have moved past the head.
    base: str
    head: str

    @property
    def key(self) -> str:
        """Names the saved results. It leaves the labels out, so that mending one costs no new review."""
        return f"{self.base}..{self.head}"

    def source(self) -> GitSource:
        return GitSource(self.git, self.base, self.head)

    def context(self) -> Context:
        """The commit messages stand in for a pull request's title and description."""
        options = ["--no-show-signature", "--format=%B", "--max-count=20"]
        messages = self.git("log", *options, f"{self.base}..{self.head}", "--")
        title, _, description = messages.partition("\n")
        return Context(title, description)


class Repositories:
    """The repositories that the cases name. Each is opened or cloned once."""

    def __init__(self, *, cases_folder: Path, clones: Path, ca_bundle: Path | None, say: Callable[[str], None]) -> None:
        self._cases_folder = cases_folder
        self._clones = clones
        self._say = say
        self._environment = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_NO_REPLACE_OBJECTS": "1"}
        if ca_bundle:
            self._environment["GIT_SSL_CAINFO"] = str(ca_bundle)
        self._opened: dict[str, Git] = {}
        self._failures: dict[str, SourceError] = {}  # They are kept, so that a dead host is waited for only once.

    def prepare(self, line: int, case: Case) -> Subject:
        """Raises `SourceError`, which says what is wrong with the case."""
        git = self._open(case.repo)
        named_base = _find_commit(git, case, "base")
        head = _find_commit(git, case, "head")
        base = git("merge-base", named_base, head, check=False)
        if not base:
            raise SourceError("base and head share no history; in a shallow clone, run git fetch --unshallow")
        if base == head:
            raise SourceError("base already holds head: name a commit from before the change")
        subject = Subject(line=line, case=case, git=git, base=base, head=head)
        with closing(subject.source()) as source:
            if not source.compare().files:
                raise SourceError("no file differs between base and head")
            for defect in case.defects:
                _check_label(defect, source, head if defect.side == "head" else base)
        return subject

    def _open(self, repo: str) -> Git:
        if repo in self._failures:
            raise self._failures[repo]
        if repo not in self._opened:
            try:
                folder = self._clone(repo) if _URL.fullmatch(repo) else self._local_git_folder(repo)
                self._opened[repo] = Git(folder, GIT_DIR=str(folder), **self._environment)
            except SourceError as error:
                self._failures[repo] = error
                raise
        return self._opened[repo]

    def _local_git_folder(self, repo: str) -> Path:
        try:
            folder = self._cases_folder / Path(repo).expanduser()
            is_folder = folder.is_dir()
        except (OSError, RuntimeError):
            is_folder = False
        if not is_folder:
            raise SourceError(f"repo {repo!r} is neither a git URL nor a folder, seen from the cases file")
        git = Git(folder)
        return Path(git("rev-parse", "--absolute-git-dir"))

    def _clone(self, url: str) -> Path:
        folder = self._clones / f"{digest(url)}.git"
        if folder.exists():
            return folder
        self._say(f"Cloning {url}")
        # The clone gets its name only once it is whole, so that half a clone is never used.
        with tempfile.TemporaryDirectory(dir=self._clones) as scratch:
            git = Git(Path(scratch), **self._environment)
            git("clone", "--bare", "--quiet", "--", url, "clone")
            if not folder.exists():  # Another evaluation may have been quicker.
                Path(scratch, "clone").rename(folder)
        return folder


def _find_commit(git: Git, case: Case, side: Side) -> str:
    """The id of the commit that the case names as its base or head. A clone is brought up to date if it lacks it."""
    name = case.head if side == "head" else case.base
    if _URL.fullmatch(case.repo) and not git.commit(name):
        _fetch(git, name)
    commit = git.commit(name)
    if not commit or not _SHA.fullmatch(commit):
        raise SourceError(f"{side} {name!r} is not a commit of this repository")
    return commit


def _fetch(git: Git, name: str) -> None:
    git("fetch", "--quiet", "--tags", "origin", "+refs/heads/*:refs/heads/*")
    if _SHA.fullmatch(name) and not git.commit(name):  # The head of a squashed pull request is on no branch.
        git("fetch", "--quiet", "origin", f"{name}:refs/cases/{name}", check=False)


def _check_label(defect: Defect, source: GitSource, commit: str) -> None:
    """A label that points nowhere could never be found, and would be counted against the model."""
    blob = source.tree(commit).blob_of(defect.path)
    if not blob:
        raise SourceError(f"there is no file {defect.path!r} at the {defect.side}")
    line_count = len(lines_of(text_of(source.blob(blob))))
    if defect.last_line > line_count:
        raise SourceError(f"{defect.path} has {line_count} lines at the {defect.side}, so no line {defect.last_line}")
