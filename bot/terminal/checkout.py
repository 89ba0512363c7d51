"""Local work as something to review. The working tree is frozen first, without touching the repository."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.code.git import Git, GitFailed, GitSource
from bot.code.source import SourceError
from bot.review.assignment import Assignment
from bot.review.context import Context
from bot.usage import UsageProblem

USUAL_BASES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
MOST_MESSAGES = 20  # of the branch's commits, which stand in for a description


@dataclass(frozen=True, kw_only=True)
class LocalWork:
    """What the user named."""

    base: str | None
    head: str | None  # a commit that stands in the working tree's place
    paths: Sequence[str]  # to be reviewed whole
    trace: Path | None  # our own output, which is no part of the work


@contextmanager
def open_checkout(work: LocalWork) -> Iterator[Assignment]:
    """Raises `UsageProblem` or `SourceError`."""
    with tempfile.TemporaryDirectory(prefix="checkrein-") as scratch:
        git = _with_scratch_objects(Git(_root()), Path(scratch))
        commit = _named_head(git, work.head)
        frozen = commit or _freeze_working_tree(git, work)
        empty_tree = git("mktree")
        tip = _base_tip(git, work)
        if work.paths:
            source = GitSource(git, empty_tree, frozen, _files(git, frozen, work.paths))
            context = Context("Whole files, with no change: every line is shown as added.")
        else:
            start = _merge_base(git, tip, commit or "HEAD") if tip else empty_tree
            source = GitSource(git, start, frozen)
            context = _context(git, tip or empty_tree, commit)
        with closing(source):
            yield Assignment(source, tip or empty_tree, context)


def _root() -> Path:
    try:
        return Path(Git(Path.cwd())("rev-parse", "--show-toplevel"))
    except SourceError as error:
        raise UsageProblem(
            f"run this inside a git checkout, or name a pull request as owner/repo#12 ({error})"
        ) from None


def _with_scratch_objects(git: Git, scratch: Path) -> Git:
    """Staging into another index and object store makes git apply its own rules for what is ignored or a link."""
    index = git.folder / git("rev-parse", "--git-path", "index")
    objects = git.folder / git("rev-parse", "--git-path", "objects")
    (scratch / "objects" / "info").mkdir(parents=True)
    (scratch / "objects" / "info" / "alternates").write_bytes(os.fsencode(objects.resolve()) + b"\n")
    if index.exists():
        shutil.copy2(index, scratch / "index")
    return Git(git.folder, GIT_INDEX_FILE=str(scratch / "index"), GIT_OBJECT_DIRECTORY=str(scratch / "objects"))


def _named_head(git: Git, name: str | None) -> str | None:
    commit = git.commit(name) if name else None
    if name and not commit:
        raise UsageProblem(f"--head: git knows no branch or commit named {name!r}")
    return commit


def _freeze_working_tree(git: Git, work: LocalWork) -> str:
    """Returns the id of a tree that holds the files as they are now."""
    add = ("-c", "core.safecrlf=false", "add", "--all", "--ignore-errors")
    named = [os.path.abspath(path) for path in work.paths]
    try:
        git(*add)
    except GitFailed as error:
        if named:  # only these must be up to date
            git(*add, "--", *named, check=False)
        if not _is_failure_harmless(git, named):
            raise UsageProblem(f"git cannot read all uncommitted work, so none was reviewed: {error.said}") from None
    if work.trace:  # an earlier run may have left it
        git("update-index", "--force-remove", "--", str(work.trace.resolve()), check=False)
    return git("write-tree")


def _is_failure_harmless(git: Git, named: Sequence[str]) -> bool:
    """It is if all that git left out are nested repositories, or files that were not named."""
    listing = git("ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", *named, check=False)
    left_out = listing.split("\0")[:-1]
    if not left_out:
        return bool(named)
    return all(path.endswith("/") for path in left_out)


def _base_tip(git: Git, work: LocalWork) -> str | None:
    """None in a repository with no commit."""
    names = (work.base, f"origin/{work.base}") if work.base else USUAL_BASES
    for name in names:
        if tip := git.commit(name):
            return tip
    if work.base:
        raise UsageProblem(f"--base: git knows no branch or commit named {work.base!r}")
    head = git.commit("HEAD")
    if head and not work.paths:
        raise UsageProblem("there is no main or master branch to compare with: name one with --base")
    return head


def _merge_base(git: Git, tip: str, head: str) -> str:
    start = git("merge-base", tip, head, check=False)
    if not start:
        raise UsageProblem("--base shares no history with this branch; in a shallow clone, run git fetch --unshallow")
    return start


def _context(git: Git, tip: str, commit: str | None) -> Context:
    messages = git("log", "--format=%B", f"--max-count={MOST_MESSAGES}", f"{tip}..{commit or 'HEAD'}", check=False)
    branch = "" if commit else git("branch", "--show-current")
    return Context(title=branch, description=messages)


def _files(git: Git, tree: str, paths: Sequence[str]) -> list[str]:
    """The files that these typed paths name, from the repository's root."""
    files = set()
    for typed in paths:
        absolute = Path(os.path.abspath(typed))
        absolute = absolute.parent.resolve() / absolute.name  # a link is reviewed as a link, never followed
        if not absolute.is_relative_to(git.folder):
            raise UsageProblem(f"{typed} is outside this checkout")
        listing = git("ls-tree", "-r", "-z", "--name-only", tree, "--", str(absolute.relative_to(git.folder)))
        if not listing and os.path.exists(absolute):
            raise UsageProblem(f"{typed} is ignored by git, in a submodule, or empty")
        if not listing:
            raise UsageProblem(f"there is no file {typed}")
        files.update(listing.split("\0")[:-1])
    return sorted(files)
