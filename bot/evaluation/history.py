"""The main branch's recent changes: which they are, how fast they come, and what became of their lines."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bot.code.git import Git
from bot.code.main_branch import main_branch_names
from bot.code.source import SourceError
from bot.evaluation.blame import blame
from bot.evaluation.commits import ShallowClone, base_of
from bot.evaluation.subject import Location, Selected, Subject

PACE_DAYS = 90
DAYS_A_MONTH = 30
_DAY = 24 * 60 * 60  # seconds


class _Commit(NamedTuple):
    id: str
    tree: str
    time: int


@dataclass(frozen=True)
class Month:
    """What a month of changes would cost, and the figures that this rests on."""

    cost_usd: float
    changes: float
    usd_per_change: float
    counted_changes: int
    counted_days: float


class History:
    """The main branch by first parent, so that a merged pull request is one change."""

    def __init__(self, git: Git) -> None:
        """Raises `SourceError`."""
        self.git = git
        self.branch, self._tip = _main_branch(git)
        log = git("log", "--first-parent", "--no-show-signature", "--format=%H %T %ct", self._tip, "--")
        rows = [row.split(" ") for row in log.splitlines()]
        commits = [_Commit(id_, tree, int(time or 0)) for id_, tree, time in rows]
        pairs = list(itertools.pairwise(commits))
        self._next = {parent.id: child.id for child, parent in pairs}
        self._oldest = commits[-1]
        self._changes = [child for child, parent in pairs if child.tree != parent.tree]  # newest first

    def last(self, count: int) -> Selected:
        """The newest changes, and a note if there are too few. Raises `SourceError` if there is none."""
        subjects = []
        why_no_more = f"{self.branch} has no more"
        for commit in [*self._changes, self._oldest][:count]:
            try:
                base = base_of(self.git, commit.id)
            except ShallowClone as error:
                why_no_more = str(error)
                break
            if base != commit.tree:  # A first commit may be empty.
                subjects.append(Subject(git=self.git, repo=".", base=base, head=commit.id))
        if not subjects:
            raise SourceError(f"there is no change to review: {why_no_more}")
        notes = []
        if len(subjects) < count:
            notes.append(f"Only {len(subjects)} of the {count} changes can be reviewed: {why_no_more}.")
        return Selected(subjects, notes)

    def month(self, costs: list[float]) -> Month | None:
        """The mean of these changes' costs, at the pace of the days up to the newest change."""
        if not costs or not self._changes:
            return None
        end = max(change.time for change in self._changes)
        start = end - PACE_DAYS * _DAY
        recent = [change for change in self._changes if change.time > start]
        days = max(1, (end - max(start, self._oldest.time)) / _DAY)
        changes = len(recent) / days * DAYS_A_MONTH
        usd_per_change = sum(costs) / len(costs)
        return Month(
            cost_usd=round(changes * usd_per_change, 2),
            changes=round(changes, 1),
            usd_per_change=round(usd_per_change, 4),
            counted_changes=len(recent),
            counted_days=round(days, 1),
        )

    def changed_by(self, head: str, places: Sequence[Location]) -> str | None:
        """The first change after `head` that rewrote or removed one of these lines. Raises `SourceError`."""
        if head == self._tip:
            return None
        last_seen: set[str] = set()
        for place in places:
            if place.side == "base":  # These lines were gone already.
                continue
            lines = range(place.start_line, place.end_line + 1)
            # In reverse, blame names the last commit that still had each line.
            options = ["--reverse", "--first-parent"]
            answers = blame(self.git, f"{head}..{self._tip}", place.path, lines, options=options)
            last_seen.update(answer.commit for answer in answers.values())
        return next((child for parent, child in reversed(self._next.items()) if parent in last_seen), None)


def _main_branch(git: Git) -> tuple[str, str]:
    """Its name and its tip. The local copy counts only if it has all that origin's has."""
    for name in main_branch_names(git):
        local = git.commit(f"refs/heads/{name}")
        remote = git.commit(f"refs/remotes/origin/{name}")
        if local and (not remote or git("merge-base", local, remote, check=False) == remote):
            return name, local
        if remote:
            return f"origin/{name}", remote
    tip = git.commit("HEAD")
    if not tip:
        raise SourceError("this repository has no commit")
    return git("branch", "--show-current") or "HEAD", tip
