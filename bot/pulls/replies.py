"""A reply in a finding's thread is weighed by the verifier, and answered once."""

from bot.agent import ModelSetupError
from bot.code.source import SourceError
from bot.github.events import Comment
from bot.github.pull import Thread, read_pull
from bot.github.visit import Visit
from bot.masking import one_line
from bot.pulls import inert
from bot.pulls.checklist.markers import ANSWER_MARKER
from bot.pulls.checklist.reconcile import answers_in, threads_by_finding
from bot.pulls.commands.parse import commands_in
from bot.review.findings.finding import Finding
from bot.review.pipeline import Assignment
from bot.review.roles.answerer import weigh

MOST_ANSWERS = 3  # in one thread


def answer_replies(visit: Visit) -> None:
    for id_, thread in threads_by_finding(visit.pull).items():
        finding, answers = visit.state.finding(id_), answers_in(thread, visit.pull)
        if not finding or finding.status != "open" or not thread.is_whole:
            continue
        answered = max((int(answer["to"]) for answer in answers), default=0)
        kept = visit.host.journal.recall(f"answered-{answered}")
        if kept and (closed := Finding.model_validate(kept)).status != "open":  # this job died before the checklist
            finding.status, finding.evidence, finding.fix = closed.status, closed.evidence, closed.fix
        elif replies := _replies_after(max(answered, finding.last_command), thread, visit):
            is_dismissed = _obey_dismissal(finding, replies, visit)
            if len(answers) < MOST_ANSWERS:
                text = "Dismissed." if is_dismissed else _answer(finding, replies, visit)
                _post(visit, thread, replies[-1], text, finding)


def _replies_after(answered: int, thread: Thread, visit: Visit) -> list[Comment]:
    pull = visit.pull
    return [
        post
        for post in thread.comments[1:]
        if post.id > answered
        and not (post.is_by_bot or pull.is_ours(post))
        and ((visit.config.outside_contributors and post.author == pull.author) or visit.access.can_write(post.author))
    ]


def _obey_dismissal(finding: Finding, replies: list[Comment], visit: Visit) -> bool:
    for reply in filter(lambda reply: visit.access.can_write(reply.author), replies):
        for command in commands_in(reply.body):
            if command.verb == "dismiss" and set(command.ids) <= {finding.id}:
                finding.close("dismissed", one_line(visit.host.mask(command.text), 300))
                finding.last_command = replies[-1].id
                return True
    return False


def _answer(finding: Finding, replies: list[Comment], visit: Visit) -> str:
    if commands_in(replies[-1].body):
        return "Only `/review dismiss` works in a thread, for its own finding and with write access."
    by_writers = [reply for reply in replies if visit.access.can_write(reply.author)]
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
    if verdict.fix:
        finding.mark_fixed(verdict.fix, verdict.evidence)
        return f"Fixed in {verdict.fix.commit[:7]}. {evidence}"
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
        return any(int(answer["to"]) == reply.id for each in now.threads for answer in answers_in(each, now))

    visit.host.journal.keep(f"answered-{reply.id}", finding.model_dump(exclude_defaults=True))
    path = f"/repos/{pull.repo}/pulls/{pull.number}/comments/{thread.comments[0].id}/replies"
    visit.api.write("POST", path, {"body": f"{ANSWER_MARKER} {reply.id}{outcome} -->\n{text}"}, stored)
    visit.note_write(f"answer on {finding.id}", text)
