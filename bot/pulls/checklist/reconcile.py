"""The state that a pull request holds: the checklist's, with what people have done to it since."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from bot.github.events import Comment
from bot.github.pull import Pull, Thread
from bot.pulls.checklist.markers import ANSWER_MARKER, CHECKLIST_MARKER, FINDINGS_MARKER, unpack
from bot.pulls.checklist.render import remarks, ticks
from bot.review.findings.finding import Finding
from bot.review.state import State

RESOLVED = "its thread was resolved"
_ANSWER = re.compile(rf"{ANSWER_MARKER} (?P<to>\d+)(?: (?P<status>\w+))? -->")
MayClose = Callable[[str | None, Finding], bool]


@dataclass(frozen=True)
class Reading:
    state: State
    checklist: Comment | None
    intact: bool  # its hidden state was readable


def read_state(pull: Pull, may_close: MayClose) -> Reading:
    """Raises `NewerState`."""
    candidates = [comment for comment in pull.comments if pull.is_ours(comment, CHECKLIST_MARKER)]
    checklist = max(candidates, key=lambda comment: (comment.author == pull.viewer, comment.id), default=None)
    stored = unpack(checklist.body.lstrip()) if checklist else None
    state = stored or State()
    state.spent_usd, state.held_usd = state.spent_usd + state.held_usd, 0
    threads = threads_by_finding(pull)
    _adopt_announced(state, pull)
    if not stored:
        _restore_statuses(state, pull, threads, checklist, may_close)
    boxes = ticks(checklist.body) if checklist else {}
    for finding in filter(lambda finding: finding.announced, state.findings):
        is_ticked = boxes.get(finding.id)
        if is_ticked and finding.status == "open" and checklist and may_close(checklist.editor, finding):
            finding.close("dismissed")
        elif is_ticked is False and finding.status != "open":
            if finding.fix:  # the same fix must not tick it again
                finding.upheld_at = finding.fix.commit
            finding.reopen()
        if (thread := threads.get(finding.id)) and thread.is_resolved != finding.thread_resolved:
            _follow_thread(finding, thread, pull, may_close, rebuilt=not stored)
    return Reading(state, checklist, intact=stored is not None)


def threads_by_finding(pull: Pull) -> dict[str, Thread]:
    return {finding.id: thread for thread in pull.threads for finding in _marker_of(thread.comments[0], pull).findings}


def answers_in(thread: Thread, pull: Pull) -> list[re.Match[str]]:
    """The markers of our answers: the reply that each is `to`, and the `status` that it gave the finding."""
    return [found for post in thread.comments if pull.is_ours(post) and (found := _ANSWER.match(post.body))]


def is_resolved_by_us(thread: Thread, pull: Pull) -> bool:
    ours = (pull.viewer, pull.viewer.removesuffix("[bot]"))
    return thread.is_resolved and pull.viewer.endswith("[bot]") and thread.resolver in ours


def merge(state: State, before: State, now: Reading) -> None:
    """Adds to `state` what others changed on the pull request since it held `before`."""
    ours, earlier = {f.number: f for f in state.findings}, {f.number: f for f in before.findings}
    for theirs in now.state.findings:
        mine, old = ours.get(theirs.number), earlier.get(theirs.number)
        if not mine:
            continue
        if theirs.status != (old.status if old else "open") and (now.intact or theirs.status == "dismissed"):
            mine.status, mine.evidence, mine.fix = theirs.status, theirs.evidence, theirs.fix
        if theirs.thread_resolved != bool(old and old.thread_resolved):
            mine.thread_resolved = theirs.thread_resolved
    if now.intact:
        key = state.run.key if state.run else ""
        is_own_write = now.state.run and now.state.run.key == key and not (before.run and before.run.key == key)
        state.spent_usd += 0 if is_own_write else max(0, now.state.spent_usd - before.spent_usd)
        state.last_command = max(state.last_command, now.state.last_command)
        for field in ("paused", "accepted_head", "acceptance"):
            if getattr(now.state, field) != getattr(before, field):
                setattr(state, field, getattr(now.state, field))


def _marker_of(post: Comment, pull: Pull) -> State:
    marked = unpack(post.body.lstrip(), FINDINGS_MARKER) if pull.is_ours(post, FINDINGS_MARKER) else None
    return marked or State()


def _adopt_announced(state: State, pull: Pull) -> None:
    """Findings that were posted but that the checklist lacks: it was lost, or a run died before writing it."""
    posts = [*(thread.comments[0] for thread in pull.threads), *pull.reviews]
    markers = [_marker_of(post, pull) for post in posts]
    announced = {finding.number: finding for marker in markers for finding in marker.findings}
    held_back = {finding.number for finding in state.findings if not finding.announced}
    for number, finding in sorted(announced.items()):
        if number > state.last_number or number in held_back:
            finding.announced = True
            state.findings = [*(other for other in state.findings if other.number != number), finding]
    state.last_number = max([state.last_number, *(marker.last_number for marker in markers)])


def _restore_statuses(
    state: State, pull: Pull, threads: dict[str, Thread], checklist: Comment | None, may_close: MayClose
) -> None:
    """With the state lost, the visible checklist and our answers still say how findings were closed."""
    said = remarks(checklist.body) if checklist else {}
    for finding in state.findings:
        # Someone may have opened it again since that answer, which must not be undone where it blocks.
        thread = threads.get(finding.id)
        answers = answers_in(thread, pull) if thread and (thread.is_resolved or may_close(None, finding)) else []
        match said.get(finding.id) or (answers[-1]["status"] if answers else None):
            case "fixed" | "withdrawn" | "dismissed" as status:
                finding.status = status


def _follow_thread(finding: Finding, thread: Thread, pull: Pull, may_close: MayClose, rebuilt: bool) -> None:
    finding.thread_resolved = thread.is_resolved
    if not thread.is_resolved:
        if finding.status == "dismissed" and finding.evidence == RESOLVED:
            finding.reopen()
    elif finding.status == "open" and is_resolved_by_us(thread, pull):
        finding.status = "fixed" if rebuilt else "open"
    elif finding.status == "open" and may_close(thread.resolver, finding):
        finding.close("dismissed", RESOLVED)
