"""A reply in a finding's thread is weighed by the verifier, and answered once."""

import re

from bot.agent import ModelSetupError
from bot.github.commands import commands_in
from bot.github.events import Comment
from bot.github.obeying import dismiss
from bot.github.pull import Pull, Thread, read_pull
from bot.github.reconcile import threads_by_finding
from bot.github.visit import ANSWER_MARKER, Visit
from bot.masking import one_line
from bot.review import inert
from bot.review.conversing import weigh
from bot.review.findings import Finding
from bot.review.pipeline import Assignment
from bot.review.source import SourceError

MOST_ANSWERS = 3  # in one thread
_ANSWER = re.compile(rf"{ANSWER_MARKER} (\d+)( withdrawn| dismissed)? -->")


def answer_replies(visit: Visit) -> None:
    for id_, thread in threads_by_finding(visit.pull).items():
        finding, answers = visit.state.finding(id_), _answers(thread, visit.pull)
        if not finding or finding.status != "open" or not thread.is_whole:
            continue
        answered = max((int(answer[1]) for answer in answers), default=0)
        if visit.host.repeats and answers and answers[-1][2] and visit.host.journal.recall(f"answered-{answered}"):
            finding.close(
                "withdrawn" if answers[-1][2] == " withdrawn" else "dismissed"
            )  # we died before the checklist
        elif len(answers) < MOST_ANSWERS and (replies := _replies_after(answered, thread, visit)):
            text = _answer(finding, replies, visit)
            _post(visit, thread, replies[-1], text, finding)


def _answers(thread: Thread, pull: Pull) -> list[re.Match[str]]:
    return [found for post in thread.comments if pull.is_ours(post) and (found := _ANSWER.match(post.body))]


def _replies_after(answered: int, thread: Thread, visit: Visit) -> list[Comment]:
    pull = visit.pull
    return [
        post
        for post in thread.comments[1:]
        if post.id > answered
        and not (post.is_by_bot or pull.is_ours(post))
        and ((visit.config.outside_contributors and post.author == pull.author) or visit.access.can_write(post.author))
    ]


def _answer(finding: Finding, replies: list[Comment], visit: Visit) -> str:
    by_writers = [reply for reply in replies if visit.access.can_write(reply.author)]
    if commands := commands_in(replies[-1].body):
        if commands[0].verb != "dismiss" or replies[-1] not in by_writers or set(commands[0].ids) - {finding.id}:
            return "Only `/review dismiss` works in a thread, for its own finding and with write access."
        dismiss((finding.id,), one_line(visit.host.mask(commands[0].text), 300), visit)
        return "Dismissed."
    is_blocking = finding.is_at_least(visit.config.fail_on)
    heard = by_writers if is_blocking and by_writers else replies
    objection = "\n\n".join(reply.body for reply in reversed(heard))
    try:
        visit.hold_allowance()
        result, verdict = weigh(
            f"reply-{replies[-1].id}", finding, objection, Assignment(visit.source, visit.tip), visit.reviewer
        )
    except (SourceError, ModelSetupError) as error:
        return f"This could not be weighed: {error if isinstance(error, SourceError) else 'the model is not set up'}."
    if not verdict:
        reason = visit.reviewer.explain(result.outcome, result.reason) or "the second look came to no verdict"
        return f"This could not be weighed: {inert.inline(reason)}. The finding stays open."
    evidence = inert.inline(verdict.evidence)
    if verdict.holds:
        finding.verified = True
        return f"The finding stands. {evidence}\n\nA maintainer who disagrees can tick its box or resolve this thread."
    if is_blocking and not by_writers:
        return f"You seem to be right: {evidence}\n\nThis finding blocks the merge, so only a maintainer can close it."
    finding.close("withdrawn", verdict.evidence)
    return f"Withdrawn. {evidence} See {inert.code(verdict.proof)}."


def _post(visit: Visit, thread: Thread, reply: Comment, text: str, finding: Finding) -> None:
    pull, outcome = visit.pull, f" {finding.status}" * (finding.status != "open")

    def stored() -> bool:
        now = read_pull(visit.api, pull.repo, pull.number)
        return any(int(answer[1]) == reply.id for each in now.threads for answer in _answers(each, now))

    visit.host.journal.keep(f"answered-{reply.id}", True)
    path = f"/repos/{pull.repo}/pulls/{pull.number}/comments/{thread.comments[0].id}/replies"
    visit.api.write("POST", path, {"body": f"{ANSWER_MARKER} {reply.id}{outcome} -->\n{text}"}, stored)
    visit.note_write(f"answer on {finding.id}", text)
