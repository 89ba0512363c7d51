"""`/review dismiss`."""

from dataclasses import replace

from bot.pulls.checklist.markers import finding_id_of, reply_key
from bot.pulls.commands.given import Given, answered, refused
from bot.pulls.commands.teach import learn_from_dismissal
from bot.pulls.decision import Decision
from bot.pulls.permissions import NOT_BY_THE_AUTHOR
from bot.review.findings import lifecycle
from bot.review.findings.finding import Finding
from bot.review.state import State

MOST_IDS_NAMED = 20


def dismiss(given: Given, decision: Decision) -> Decision:
    """In a finding's thread, it needs no id."""
    state = decision.state
    author = given.comment.author
    own_id = finding_id_of(given.thread, given.snapshot.pull) if given.thread else None
    ids = list(given.command.ids) or ([own_id] if own_id else [])
    named = [finding for finding in map(state.finding, ids) if finding]
    not_theirs = [each for each in named if each.status == "open" and not given.snapshot.may_close(author, each)]
    allowed = [finding for finding in named if finding not in not_theirs]
    after = [lifecycle.dismiss(finding, by=author, through="command", reason=given.reason) for finding in allowed]
    state = state.with_findings(after)
    decision = replace(decision, state=state, affects_check=True)
    dismissed = [finding for finding in after if finding.status == "dismissed"]
    decision, advice = learn_from_dismissal(given, decision, dismissed)

    if problem := _problem(ids, after, not_theirs, state):
        return refused(given, decision, f"{problem} {advice}".rstrip())
    if own_id in ids:  # this answer's marker tells how the finding was closed, should the checklist be lost
        own = next(finding for finding in after if finding.id == own_id)
        return answered(replace(given, key=reply_key(given.comment, own)), decision, f"Dismissed. {advice}".rstrip())
    return answered(given, decision, f"Dismissed. {advice}") if advice else decision


def _problem(ids: list[str], after: list[Finding], not_theirs: list[Finding], state: State) -> str:
    unknown = [id_ for id_ in ids if not state.finding(id_)]
    choices = f"Open: {_ids(state.open_findings)}." if state.open_findings else "None is open."
    if not_theirs:
        return f"Not dismissed: {_ids(not_theirs)}. {NOT_BY_THE_AUTHOR}"
    if unknown:
        return f"There is no finding {', '.join(unknown[:MOST_IDS_NAMED])}. {choices}"
    if not after:
        return f"Name the finding, as in `/review dismiss F2`. {choices}"
    if not any(finding.status == "dismissed" for finding in after):
        return " ".join([*(f"{each.id} is {each.status} already." for each in after[:MOST_IDS_NAMED]), choices])
    return ""


def _ids(findings: list[Finding]) -> str:
    return ", ".join(finding.id for finding in findings[:MOST_IDS_NAMED])
