"""Local work as something to review. The working tree is frozen first, without touching the repository."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from bot.code.git import Git, GitSource
from bot.code.source import SourceError
from bot.review.context import Context
from bot.review.pipeline import Assignment
from bot.usage import UsageProblem

USUAL_BASES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


@contextmanager
def local_work(base: str | None, head: str | None, paths: Sequence[str], trace: Path | None) -> Iterator[Assignment]:
    """With `head`, that commit stands in the working tree's place."""
    try:
        root = Path(Git(Path.cwd())("rev-parse", "--show-toplevel"))
    except SourceError as error:
        raise UsageProblem(
            f"run this inside a git checkout, or name a pull request as owner/repo#12 ({error})"
        ) from None
    with tempfile.TemporaryDirectory(prefix="checkrein-") as scratch:
        git = _with_scratch_objects(Git(root), Path(scratch))
        commit = git.commit(head) if head else None
        if head and not commit:
            raise UsageProblem(f"--head: git knows no branch or commit named {head!r}")
        snapshot, nothing = commit or _working_tree(git, [*map(os.path.abspath, paths)], trace), git("mktree")
        tip = _base_tip(git, base, required=not paths) or nothing
        if paths:
            start, context = nothing, Context("Whole files, with no change: every line is shown as added.")
        else:
            start = _merge_base(git, tip, commit or "HEAD") if tip != nothing else nothing
            messages = git("log", "--format=%B", "--max-count=20", f"{tip}..{commit or 'HEAD'}", check=False)
            context = Context("" if commit else git("branch", "--show-current"), messages)
        with closing(GitSource(git, start, snapshot, _files(git, snapshot, paths))) as source:
            yield Assignment(source, tip, context)


def _with_scratch_objects(git: Git, scratch: Path) -> Git:
    """Staging into another index and object store makes git apply its own rules for what is ignored or a link."""
    index, objects = (git.folder / git("rev-parse", "--git-path", name) for name in ("index", "objects"))
    (scratch / "objects" / "info").mkdir(parents=True)
    (scratch / "objects" / "info" / "alternates").write_bytes(os.fsencode(objects.resolve()) + b"\n")
    if index.exists():
        shutil.copy2(index, scratch / "index")
    return Git(git.folder, GIT_INDEX_FILE=str(scratch / "index"), GIT_OBJECT_DIRECTORY=str(scratch / "objects"))


def _working_tree(git: Git, named: Sequence[str], trace: Path | None) -> str:
    add = ("-c", "core.safecrlf=false", "add", "--all", "--ignore-errors")
    try:
        git(*add)
    except SourceError as error:
        if named:  # only these must be up to date
            git(*add, "--", *named, check=False)
        listing = git("ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", *named, check=False)
        left_out = listing.split("\0")[:-1]
        if not (left_out or named) or not all(path.endswith("/") for path in left_out):  # `/`: a nested repository
            cause = str(error).partition(": ")[2]
            raise UsageProblem(f"git cannot read all uncommitted work, so none was reviewed: {cause}") from None
    if trace:  # an earlier run's
        git("update-index", "--force-remove", "--", str(trace.resolve()), check=False)
    return git("write-tree")


def _base_tip(git: Git, base: str | None, required: bool) -> str | None:
    names = (base, f"origin/{base}") if base else USUAL_BASES
    if tip := next(filter(None, map(git.commit, names)), None):
        return tip
    if base:
        raise UsageProblem(f"--base: git knows no branch or commit named {base!r}")
    if required and git.commit("HEAD"):
        raise UsageProblem("there is no main or master branch to compare with: name one with --base")
    return git.commit("HEAD")


def _merge_base(git: Git, tip: str, head: str) -> str:
    if not (start := git("merge-base", tip, head, check=False)):
        raise UsageProblem("--base shares no history with this branch; in a shallow clone, run git fetch --unshallow")
    return start


def _files(git: Git, snapshot: str, paths: Sequence[str]) -> list[str]:
    files = []
    for typed in paths:
        absolute = Path(os.path.abspath(typed))
        absolute = absolute.parent.resolve() / absolute.name  # a link is reviewed as a link, never followed
        if not absolute.is_relative_to(git.folder):
            raise UsageProblem(f"{typed} is outside this checkout")
        listing = git("ls-tree", "-r", "-z", "--name-only", snapshot, "--", str(absolute.relative_to(git.folder)))
        if not listing:
            raise UsageProblem(
                f"{typed} is ignored by git, in a submodule, or empty"
                if os.path.exists(absolute)
                else f"there is no file {typed}"
            )
        files += listing.split("\0")[:-1]
    return sorted(set(files))
