"""Turns what the conversations came to into the pull request's next state."""

from collections.abc import Sequence

from bot.agent import Outcome
from bot.code.change import Change
from bot.masking import one_line
from bot.review.findings.finding import Finding, worst_first
from bot.review.planning.coverage import TOO_MUCH_AT_ONCE
from bot.review.planning.schedule import PartResult
from bot.review.planning.scope import Scope
from bot.review.reviewer import Reviewer
from bot.review.state import MAX_SUMMARY, Gap, Refuted, Run, State, Status


def add_findings(state: State, found: Sequence[Finding], change: Change) -> None:
    """Gives each new finding its id. A repeat is dropped, and one that matches a fixed finding reopens it."""
    for new in worst_first(found):
        if any(new.repeats(known) for known in state.findings):
            continue
        place = new.place
        if fixed := next((f for f in state.findings if f.status == "fixed" and f.place.overlaps(place)), None):
            fixed.reopen()
            fixed.severity, fixed.risk, fixed.detail, fixed.place = new.severity, new.risk, new.detail, place
            fixed.verified, fixed.upheld_at = new.verified, change.head
            continue
        state.last_number += 1
        new.number, new.upheld_at = state.last_number, change.head
        new.anchor = change.anchor(place.path, place.side, place.line, place.end_line)
        new.one_click = new.one_click and new.anchor == (place.line, place.end_line)
        state.findings.append(new)


def record_summary(state: State, results: Sequence[PartResult], reviewer: Reviewer) -> None:
    if results and results[0].closing_text:
        state.summary = one_line(reviewer.mask(results[0].closing_text), MAX_SUMMARY)


def describe_run(change: Change, results: Sequence[PartResult], refuted: Sequence[Finding], reviewer: Reviewer) -> Run:
    gaps = {file.path: file.unreadable for file in change.reviewable if file.unreadable}
    for result in filter(lambda result: result.outcome != Outcome.DONE, results):
        reason, hunks = reviewer.explain(result.outcome, result.reason), result.part.hunks
        if len(hunks) == 1 and result.outcome in TOO_MUCH_AT_ONCE and result.turns:
            reason = f"the hunk at line {hunks[0].new_start} could not be finished even alone: {reason}"
        gaps = dict.fromkeys(result.part.paths, reason) | gaps
    skipped = [Gap(path=file.path, reason=file.skipped) for file in change.files.values() if file.skipped]
    notes = [f"{change.unlisted} more changed files could not be listed. Split the change."] * bool(change.unlisted)
    if change.trees["head"].truncated:
        notes.append("The repository is too large to list whole, so searches for callers missed part of it.")
    return Run(
        status=_status(results, has_gaps=bool(gaps or change.unlisted)),
        head=change.head,
        files=len({file.path for file in change.reviewable} | set(gaps)) + change.unlisted,
        files_reviewed=sum(file.path not in gaps for file in change.reviewable),
        turns=sum(result.turns for result in reviewer.results),
        cost_usd=reviewer.budget.spent,
        budget_usd=reviewer.budget.usd,
        unreviewed=[Gap(path=path, reason=reason) for path, reason in sorted(gaps.items())],
        skipped=skipped,
        files_skipped=len(skipped),
        refuted=[
            Refuted(path=f.place.path, line=f.place.line, severity=f.severity, risk=f.risk, evidence=f.evidence)
            for f in worst_first(refuted)
        ],
        notes=notes,
    )


def carry_dropped(state: State, run: Run, scope: Scope) -> None:
    """Open findings that once did not fit keep the review partial, until all of the change is reviewed again."""
    if scope.everything and run.status == "complete":
        state.dropped = False
    elif state.dropped:
        run.status = "partial" if run.status == "complete" else run.status
        run.notes.append(
            "An earlier run had more findings than this comment can hold. `/review full` finds them again."
        )


def _status(results: Sequence[PartResult], has_gaps: bool) -> Status:
    outcomes = {result.outcome for result in results}
    if not has_gaps:
        return "complete"
    if Outcome.STOPPED in outcomes:
        return "stopped"
    came_to_nothing = Outcome.DONE not in outcomes and not any(result.upheld for result in results)
    return "failed" if came_to_nothing and any(outcome.is_fault for outcome in outcomes) else "partial"
