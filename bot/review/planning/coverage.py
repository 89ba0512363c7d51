"""Fingerprints decide what a run reviews: the hunks that have none, and what a push took back."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from bot.code.change import Change
from bot.code.diff import Hunk, added_lines, digest, in_pieces
from bot.code.source import SourceError
from bot.review.findings.finding import Place
from bot.review.state import Coverage

# new: what is unreviewed. again: the same or, if nothing is, everything. full: everything, as if for the first time.
Mode = Literal["new", "again", "full"]
MOST_OF_IT = 0.8  # of the change's diff; a run that sees less would write a summary of the push


@dataclass
class Scope:
    hunks: list[Hunk]  # what this run is to review
    reviewed: set[str]  # fingerprints of this head's hunks that earlier runs finished
    everything: bool  # no hunk of the change is left out of this run
    fresh_eyes: bool  # nits are welcome anywhere
    outdates_summary: bool = False
    new_lines: dict[str, set[int]] = field(default_factory=dict)  # by file, since the last reviewed head
    taken_back_since: dict[str, str] = field(default_factory=dict)
    finished_before: set[str] = field(default_factory=set)  # files that were wholly reviewed at that head

    def welcomes_nit_at(self, place: Place) -> bool:
        """No `low` finding on lines that are unchanged since a run finished reviewing them."""
        quoted = range(place.line, place.end_line + 1)
        if self.fresh_eyes or (place.side == "head" and self.new_lines.get(place.path, set()).intersection(quoted)):
            return True
        if place.side == "head" and place.path in self.finished_before:
            return False
        spans = (
            hunk.new_lines if place.side == "head" else hunk.old_lines
            for hunk in self.hunks
            if hunk.path == place.path and hunk.fingerprint not in self.reviewed and not hunk.taken_back
        )
        return any(place.line < span.stop and span.start <= place.end_line for span in spans)


def scope_of(change: Change, coverage: Coverage, mode: Mode) -> Scope:
    current = _fingerprints(change)
    whole = _whole_files(coverage, current)
    reviewed = {mark for path, marks in current.items() for mark in marks if path in whole}
    reviewed |= {mark for path, marks in coverage.hunks.items() for mark in set(marks) & set(current.get(path, []))}
    all_hunks = [hunk for file in change.reviewable for hunk in file.hunks]
    if coverage.head != change.head:  # a push can put a twin before a reviewed hunk, and so take over its rank
        unseen = {(hunk.path, hunk.body) for hunk in all_hunks if hunk.fingerprint not in reviewed}
        reviewed -= {hunk.fingerprint for hunk in all_hunks if (hunk.path, hunk.body) in unseen}
    settled = reviewed - set(coverage.again) if coverage.head == change.head else reviewed
    scope = Scope([hunk for hunk in all_hunks if hunk.fingerprint not in settled], reviewed, False, mode == "full")
    scope.fresh_eyes |= coverage.head is None
    try:
        _add_what_was_taken_back(scope, change, coverage, whole)
    except SourceError as error:
        if error.is_transient:
            raise
        # The earlier head is gone, so each file that may differ from it is reviewed whole.
        scope.hunks = [hunk for hunk in all_hunks if hunk.path not in whole or hunk.path in coverage.taken_back]
        scope.reviewed -= {hunk.fingerprint for hunk in scope.hunks}
    if mode == "full" or (mode == "again" and not scope.hunks):
        scope.hunks = all_hunks + [hunk for hunk in scope.hunks if hunk.taken_back]
    own = [hunk for hunk in scope.hunks if not hunk.taken_back]
    scope.everything = len(own) == len(all_hunks)
    scope.outdates_summary = scope.everything or (
        sum(hunk.size for hunk in own) >= MOST_OF_IT * sum(hunk.size for hunk in all_hunks)
    )
    return scope


def _add_what_was_taken_back(scope: Scope, change: Change, coverage: Coverage, whole: set[str]) -> None:
    since = dict(coverage.taken_back)
    if coverage.head and coverage.base and coverage.head != change.head:
        then, its_base = change.source.tree(coverage.head), change.source.tree(coverage.base)
        changed_then = {*coverage.hunks, *(path for path, _ in then.entries.items() ^ its_base.entries.items())}
        since = dict.fromkeys(changed_then - whole, coverage.head) | since
        seen_then = {then.blob_of(path) for path in changed_then}
        for file in change.reviewable:  # in a file that only now joins the change, every added line is new
            if changed_then.isdisjoint((file.path, file.old_path)) and change.blob_of(file.path) not in seen_then:
                scope.new_lines[file.path] = added_lines(file.hunks)
    files, renames = change.files, change.renames
    moved = {change.blob_of(path) for path, file in files.items() if file.status == "added"}
    shown = defaultdict(list)
    for hunk in scope.hunks:
        shown[hunk.path].append(hunk)
    for commit in sorted(set(since.values())):
        then = change.source.tree(commit)
        paths = [
            path
            for path, earlier in since.items()
            if earlier == commit
            and not (files[path].skipped if path in files else change.skip_rules.by_name(path))
            and (change.entry(path) or path in renames or then.blob_of(path) not in moved)
        ]
        for path, hunks in change.since(commit, paths).items():
            scope.new_lines[path] = added_lines(hunks)
            if (path in coverage.hunks or path in coverage.digests) and path not in coverage.unfinished:
                scope.finished_before.add(path)
            lost_nothing = path in coverage.hunks and scope.reviewed.issuperset(coverage.hunks[path])
            if path in coverage.taken_back or not lost_nothing:
                pieces = in_pieces(_not_shown_by(shown[path], hunks))
                scope.hunks += [piece for piece in pieces if piece.fingerprint not in coverage.taken_back_done]
                scope.taken_back_since[path] = commit


def _not_shown_by(shown: Sequence[Hunk], hunks: Iterable[Hunk]) -> Iterable[Hunk]:
    """The hunks, less what the diff against the base already shows, so that no line is sent twice."""
    kept = {number for hunk in shown for number in hunk.new_lines}
    removed = {line.text for hunk in shown for line in hunk.lines if line.tag == "-"}
    for hunk in hunks:
        lines = list(hunk.lines)
        lost = [line for line in lines if line.tag == "-" and line.text not in removed]
        if any(line.tag == "+" and line.new not in kept for line in lines) or (
            lost and kept.isdisjoint(hunk.new_lines)
        ):
            yield hunk
        elif lost:
            runs = [[lost[0]]]
            for line in lost[1:]:
                runs += [[]] * (line.old != runs[-1][-1].old + 1)
                runs[-1].append(line)
            for run in runs:
                body = "".join(f"-{line.text}\n" for line in run)
                yield replace(
                    hunk,
                    old_start=run[0].old,
                    new_start=run[0].new,
                    body=body,
                    heading=f"stood above line {run[0].new}",
                )


def after_run(before: Coverage, change: Change, scope: Scope, finished: set[str]) -> Coverage:
    """The coverage once the hunks in `finished` are reviewed too. The planner adds its limits to it."""
    done, after = scope.reviewed | finished, Coverage(head=change.head, base=change.base)
    after.again = sorted(({hunk.fingerprint for hunk in scope.hunks} & scope.reviewed) - finished)
    for path, marks in _fingerprints(change).items():
        if kept := [mark for mark in marks if mark in done]:
            after.hunks[path] = kept
            after.unfinished += [path] * (len(kept) < len(marks))
    for hunk in scope.hunks:
        if hunk.taken_back and hunk.fingerprint not in finished:
            after.taken_back[hunk.path] = scope.taken_back_since[hunk.path]
    if after.taken_back:
        pieces = {hunk.fingerprint for hunk in scope.hunks if hunk.taken_back and hunk.path in after.taken_back}
        after.taken_back_done = sorted({*before.taken_back_done, *(pieces & finished)})
    for file in change.reviewable:
        if file.unreadable and (
            earlier := before.taken_back.get(file.path) or (file.path in before.hunks and before.head)
        ):
            after.taken_back[file.path] = earlier
    return after


def one_digest_a_file(coverage: Coverage) -> Coverage:
    unfinished = {path: marks for path, marks in coverage.hunks.items() if path in coverage.unfinished}
    finished = {path: digest(*marks) for path, marks in coverage.hunks.items() if path not in unfinished}
    return coverage.replace(hunks=unfinished, digests=coverage.digests | finished)


def one_digest_a_folder(coverage: Coverage) -> Coverage:
    files = {path: mark for path, mark in coverage.digests.items() if not path.endswith("/")}
    folders = {path: mark for path, mark in coverage.digests.items() if path.endswith("/")}
    return coverage.replace(digests=folders | _by_folder(files), part_limits={}, again=[])


def _fingerprints(change: Change) -> dict[str, list[str]]:
    return {file.path: [hunk.fingerprint for hunk in file.hunks] for file in change.reviewable if file.hunks}


def _whole_files(coverage: Coverage, current: Mapping[str, list[str]]) -> set[str]:
    """The files whose hunks are exactly those that were reviewed."""
    files = {path: digest(*marks) for path, marks in current.items()}
    folders = {folder for folder, mark in _by_folder(files).items() if coverage.digests.get(folder) == mark}
    return {
        path
        for path, marks in current.items()
        if coverage.hunks.get(path) == marks or coverage.digests.get(path) == files[path] or _folder(path) in folders
    }


def _folder(path: str) -> str:
    return f"{posixpath.dirname(path)}/"


def _by_folder(files: Mapping[str, str]) -> dict[str, str]:
    folders = defaultdict(list)
    for path in sorted(files):
        folders[_folder(path)].append(files[path])
    return {folder: digest(*marks) for folder, marks in folders.items()}
