"""A finding's life. This is the only code that changes a finding's status.

    a report ---- repeats a known finding, or is refuted ----> dropped
       |
       | the verifier upholds it, or gives no verdict
       v
    held back --- a newer push rewrites its lines -----------> dropped
       |
       | it is posted
       v
    +------+ --- the verifier accepts a push as its fix -----> fixed
    |      | <-- the fix is reverted, or it is reported again -'
    | open | --- a tick, a resolved thread, /review dismiss -> dismissed
    |      | <-- the thread that closed it is unresolved ------'
    +------+ --- the verifier agrees with an objection ------> withdrawn
       ^
       '-------- someone unticks a fixed, dismissed or withdrawn finding

Each function returns a new finding or state. Who may close a finding is decided in `pulls/permissions.py`.
"""

from collections.abc import Sequence

from bot.code.change import Change
from bot.review.findings.finding import (
    MAX_REASON,
    THREAD_RESOLVED,
    Finding,
    FindingStatus,
    Means,
    Verdict,
    code_digest,
    worst_first,
)
from bot.review.state import State

# From a report to an open finding


def repeats(report: Finding, known: Finding) -> bool:
    """A report on a known finding's lines is no news, unless it is more severe or that finding was fixed."""
    return known.status != "fixed" and report.place.overlaps(known.place) and known.is_at_least(report.severity)


def after_first_verdict(report: Finding, verdict: Verdict | None) -> Finding:
    if not verdict:
        return report.replace(verified=False, evidence="")
    return report.replace(verified=True, evidence=verdict.evidence)


def admit(state: State, reports: Sequence[Finding], change: Change) -> State:
    """Takes in the reports that the verifier let stand. Each is dropped, reopens a fixed finding, or gets a new id."""
    for report in worst_first(reports):
        if any(repeats(report, known) for known in state.findings):
            continue
        fixed = [known for known in state.findings if known.status == "fixed" and known.place.overlaps(report.place)]
        if fixed:
            state = state.with_finding(_reported_again(fixed[0], report, change.head))
        else:
            new = _numbered(report, state.last_number + 1, change)
            state = state.replace(findings=[*state.findings, new], last_number=new.number)
    return state


def _reported_again(fixed: Finding, report: Finding, head: str) -> Finding:
    return _reopened(fixed).replace(
        severity=report.severity,
        risk=report.risk,
        detail=report.detail,
        place=report.place,
        verified=report.verified,
        upheld_at=head,
    )


def _numbered(report: Finding, number: int, change: Change) -> Finding:
    place = report.place
    anchor = change.anchor(place.path, place.side, place.line, place.end_line)
    covers_the_quote = anchor == (place.line, place.end_line)
    return report.replace(
        number=number, upheld_at=change.head, anchor=anchor, one_click=report.one_click and covers_the_quote
    )


def announce(state: State) -> State:
    """The last run's new findings are posted, and from now on they count."""
    return state.with_findings(map(posted, state.to_announce))


def posted(finding: Finding) -> Finding:
    return finding.replace(announced=True)


def take_held_back(state: State) -> tuple[State, list[Finding]]:
    """Takes out what a superseded run found and never posted, to be verified as reports on the new head.

    Nobody has seen their ids, so those are free again. One whose lines were rewritten is dropped: the new lines are
    reviewed anyway.
    """
    posted = [finding for finding in state.findings if finding.announced]
    held_back = [finding for finding in state.findings if not finding.announced]
    before_held_back = min([state.last_number, *(finding.number - 1 for finding in held_back)])
    last_number = max([before_held_back, *(finding.number for finding in posted)])
    # A suggestion was checked against another version of the file.
    reports = [finding.replace(one_click=False) for finding in held_back if not finding.place.is_rewritten]
    return state.replace(findings=posted, last_number=last_number), reports


# What the verifier makes of an older finding


def after_push(finding: Finding, verdict: Verdict, change: Change) -> Finding:
    """The verifier has looked at an open finding again, with what was pushed since it last held."""
    if verdict.fix:
        return _fixed(finding, verdict).replace(recheck_due=False)
    place = finding.place
    if place.edited and not place.gone:
        quoted = change.lines(place.blob)[place.line - 1 : place.end_line]
        place = place.replace(code=code_digest(quoted), edited=False)
    return finding.replace(place=place, verified=True, upheld_at=change.head, recheck_due=False)


def without_verdict(finding: Finding, *, was_cut_short: bool) -> Finding:
    """It stays as it was. If a limit or an outage is to blame, the next run looks again."""
    return finding.replace(recheck_due=was_cut_short)


def after_revert(finding: Finding, verdict: Verdict | None, head: str) -> Finding:
    """The line that fixed a finding is gone. It opens again, unless the verifier finds another guard."""
    if verdict and not verdict.holds:
        return finding
    return _reopened(finding).replace(verified=verdict is not None, upheld_at=head)


def after_objection(finding: Finding, verdict: Verdict, *, may_close: bool) -> Finding:
    """The verifier has weighed a reply in the finding's thread. `may_close` is the right of whoever replied."""
    if verdict.fix:
        return _fixed(finding, verdict)
    if verdict.holds:
        return finding.replace(verified=True)
    if not may_close:
        return finding
    return finding.replace(status="withdrawn", evidence=verdict.evidence, fix=None)


# What people do


def dismiss(finding: Finding, through: Means, reason: str = "") -> Finding:
    return finding.replace(status="dismissed", dismissed_through=through, evidence=reason[:MAX_REASON], fix=None)


def tick(finding: Finding) -> Finding:
    return dismiss(finding, "tick")


def untick(finding: Finding) -> Finding:
    if finding.fix:  # only a later push can fix it now, or the same fix would tick it again
        finding = finding.replace(upheld_at=finding.fix.commit)
    return _reopened(finding)


def resolve_thread(finding: Finding) -> Finding:
    return dismiss(finding, "thread", THREAD_RESOLVED)


def unresolve_thread(finding: Finding) -> Finding:
    if finding.status == "dismissed" and finding.dismissed_through == "thread":
        return _reopened(finding)
    return finding


# What is known from elsewhere


def restore(finding: Finding, status: FindingStatus) -> Finding:
    """The stored state was lost, and the pull request still shows that the finding had this status."""
    return finding.replace(status=status)


def adopt_status(finding: Finding, newer: Finding) -> Finding:
    """Takes the status from another copy of the same finding, to which something has happened meanwhile."""
    return finding.replace(
        status=newer.status, dismissed_through=newer.dismissed_through, evidence=newer.evidence, fix=newer.fix
    )


def _fixed(finding: Finding, verdict: Verdict) -> Finding:
    return finding.replace(status="fixed", evidence=verdict.evidence, fix=verdict.fix)


def _reopened(finding: Finding) -> Finding:
    return finding.replace(status="open", dismissed_through=None, evidence="", fix=None)
