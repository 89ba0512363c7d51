"""What each command does. Nothing here writes or spends: a command only changes the decision."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bot.masking import one_line
from bot.pulls import gate, obstacles
from bot.pulls.commands.parse import Command, commands_in
from bot.pulls.decision import Answer, Decision, Question
from bot.pulls.pull import Comment
from bot.pulls.repeats import joins_a_review
from bot.pulls.request import Request, ReviewRequest
from bot.pulls.runtime import Runtime
from bot.pulls.snapshot import Snapshot
from bot.review.findings import lifecycle
from bot.review.state import State

LONGEST_REASON = 300
MOST_IDS_NAMED = 20
FOR_A_FOCUS = "If you meant a review of that subject, write `/review focus` and then your words."
HELP = """Anyone with write access can start a line of a comment with one of these:

| Command | Does |
|---|---|
| `/review` | reviews what is still unreviewed or, if nothing is, the whole pull request again |
| `/review full` | reviews everything, as if for the first time |
| `/review focus <text>` | does the same, with your words as an extra focus |
| `/review ask <question>` | answers from the code |
| `/review dismiss F2 [reason]` | closes a finding for good, as ticking its box or resolving its thread does |
| `/review accept <reason>` | lets this commit merge without a complete review |
| `/review stop` | stops the running review, which posts what it has |
| `/review pause`, `/review resume` | turns automatic reviews off and on for this pull request |
| `/review help` | shows this |"""


@dataclass(frozen=True, kw_only=True)
class Given:
    """A command, as someone with the right to do so gave it."""

    command: Command
    reason: str  # its text, masked and cut to be stored
    comment: Comment
    key: str  # marks its answer, so that it is answered once
    snapshot: Snapshot


def obey(request: Request, state: State, snapshot: Snapshot, runtime: Runtime) -> Decision:
    """The decision that the waiting commands come to, in the order in which they were written."""
    decision = Decision(state)
    for comment in _waiting_comments(request, snapshot, runtime):
        decision = decision.with_state(last_command=max(decision.state.last_command, comment.id))
        if not snapshot.may_command(comment.author):
            decision = replace(decision, obstacle=obstacles.NO_WRITE_ACCESS)
            continue
        decision = replace(decision, obeyed=[*decision.obeyed, comment])
        for index, command in enumerate(commands_in(comment.body)):
            reason = one_line(runtime.mask(command.text), LONGEST_REASON)
            key = f"{comment.id}.{index}"
            given = Given(command=command, reason=reason, comment=comment, key=key, snapshot=snapshot)
            decision = _EFFECTS[command.verb](given, decision)
        if runtime.catches_up and comment != request.comment and _had_its_turn(comment, snapshot):
            # What it set holds again, but it starts and stops nothing.
            decision = replace(decision, review=None, is_resumed=False, stopped_at=None)
    return decision


def _waiting_comments(request: Request, snapshot: Snapshot, runtime: Runtime) -> list[Comment]:
    if not runtime.catches_up:
        return [request.comment] if request.comment else []
    pull = snapshot.pull
    last_obeyed = snapshot.saved.state.last_command
    waiting = {
        comment.id: comment
        for comment in pull.comments
        if comment.id > last_obeyed and pull.is_by_a_person(comment) and commands_in(comment.body)
    }
    if request.comment and (request.comment.id > last_obeyed or runtime.is_retry):
        waiting[request.comment.id] = request.comment
    return [waiting[id_] for id_ in sorted(waiting)]


def _had_its_turn(comment: Comment, snapshot: Snapshot) -> bool:
    """With the checklist deleted, old commands come round again. A later review shows that they were obeyed."""
    if snapshot.saved.state.run:
        return False
    pull = snapshot.pull
    return any(pull.is_ours(review) and comment.created_at < review.created_at for review in pull.reviews)


def _answered(given: Given, decision: Decision, text: str) -> Decision:
    return replace(decision, answers=[*decision.answers, Answer(given.key, text)])


def _review(given: Given, decision: Decision) -> Decision:
    return _with_review(given, decision, decision.review or ReviewRequest(mode="again"))


def _full(given: Given, decision: Decision) -> Decision:
    return _with_review(given, decision, ReviewRequest(mode="full", focus=given.command.text))


def _focus(given: Given, decision: Decision) -> Decision:
    """It also takes back an acceptance, since `/review accept header parsing` may have been meant as a focus."""
    if not given.command.text:
        return _answered(given, decision, "Put the focus after it, as in `/review focus error handling`.")
    return _full(given, decision.with_state(accepted_head=None, acceptance=""))


def _with_review(given: Given, decision: Decision, review: ReviewRequest) -> Decision:
    if not given.snapshot.pull.is_open:
        return _answered(given, decision, "This pull request is closed, so it is not reviewed.")
    if joins_a_review(review, given.comment, given.snapshot.head, decision.state):
        return replace(decision, obstacle=obstacles.JOINED)
    return replace(decision, review=review, stopped_at=None)


def _ask(given: Given, decision: Decision) -> Decision:
    if not given.command.text:
        return _answered(given, decision, "Put the question after it, as in `/review ask who calls this?`")
    return replace(decision, questions=[*decision.questions, Question(given.key, given.command.text)])


def _dismiss(given: Given, decision: Decision) -> Decision:
    ids = given.command.ids
    state = decision.state
    named = [finding for finding in map(state.finding, ids) if finding]
    unknown = [id_ for id_ in ids if not state.finding(id_)]
    author = given.comment.author
    after = [lifecycle.dismiss(finding, by=author, through="command", reason=given.reason) for finding in named]
    state = state.with_findings(after)
    decision = replace(decision, state=state, affects_check=True)
    if not unknown and any(finding.status == "dismissed" for finding in after):
        return decision

    if unknown:
        problem = f"There is no finding {', '.join(unknown[:MOST_IDS_NAMED])}."
    elif after:
        problem = " ".join(f"{finding.id} is {finding.status} already." for finding in after[:MOST_IDS_NAMED])
    else:
        problem = "Name the finding, as in `/review dismiss F2`."
    still_open = ", ".join(finding.id for finding in state.open_findings[:MOST_IDS_NAMED])
    choices = f"Open: {still_open}." if still_open else "None is open."
    return _answered(given, decision, f"{problem} {choices}")


def _accept(given: Given, decision: Decision) -> Decision:
    snapshot = given.snapshot
    commit = snapshot.head[:7]
    decision = replace(decision, affects_check=True)
    if not given.reason:
        return _answered(given, decision, f"Give a reason, as in `/review accept I read it myself`. {FOR_A_FOCUS}")
    if not snapshot.checks.existed_at(given.comment.created_at):  # or a push could inherit trust meant for another
        refusal = f"Not accepted: {commit} had no check run yet when you wrote this. Look at it, and accept again."
        return _answered(given, decision, f"{refusal} {FOR_A_FOCUS}")
    acceptance = f"{given.comment.author} accepted {commit} as it is: {given.reason}"
    decision = decision.with_state(accepted_head=snapshot.head, acceptance=acceptance)
    if gate.is_blocked(decision.state, snapshot.config.fail_on):
        text = "Accepted, but an open finding still blocks. Fix or dismiss it."
    else:
        text = f"Accepted: {commit} may merge without a complete review."
    return _answered(given, decision, f"{text} {FOR_A_FOCUS} That also takes the acceptance back.")


def _stop(given: Given, decision: Decision) -> Decision:
    """A review that is already running learns of it through its `Watch`."""
    decision = replace(decision, review=None, is_resumed=False, stopped_at=given.comment.created_at)
    return _confirmed(given, decision, "Stopped whatever review was running. `/review` goes on from there.")


def _pause(given: Given, decision: Decision) -> Decision:
    return _confirmed(given, decision.with_state(paused=True), "Automatic reviews are paused until `/review resume`.")


def _resume(given: Given, decision: Decision) -> Decision:
    decision = replace(decision.with_state(paused=False), is_resumed=given.snapshot.pull.is_open, stopped_at=None)
    return _confirmed(given, decision, "Automatic reviews are on.") if given.command.text else decision


def _confirmed(given: Given, decision: Decision, text: str) -> Decision:
    """These commands take no words, so any that follow suggest that a focus was meant."""
    return _answered(given, decision, f"{text} {FOR_A_FOCUS}" if given.command.text else text)


def _help(given: Given, decision: Decision) -> Decision:
    return _answered(given, decision, HELP)


def _misspelt(given: Given, decision: Decision) -> Decision:
    text = f"Did you mean `/review {given.command.text}`? Nothing was done. `/review help` lists the commands."
    return _answered(given, decision, text)


_EFFECTS: dict[str, Callable[[Given, Decision], Decision]] = {
    "review": _review,
    "full": _full,
    "focus": _focus,
    "ask": _ask,
    "dismiss": _dismiss,
    "accept": _accept,
    "stop": _stop,
    "pause": _pause,
    "resume": _resume,
    "help": _help,
    "misspelt": _misspelt,
}
