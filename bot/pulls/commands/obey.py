"""Carries out the commands in a comment."""

import contextlib
from dataclasses import dataclass
from datetime import datetime

from bot.agent import ModelSetupError, Outcome
from bot.code.source import SourceError
from bot.github.api import Api, GitHubError
from bot.github.events import Comment, Request
from bot.github.visit import Visit
from bot.masking import one_line
from bot.pulls import inert
from bot.pulls.background import context_of
from bot.pulls.checklist.render import MAX_BODY_BYTES, within
from bot.pulls.commands.parse import Command, commands_in
from bot.pulls.reviewing import Wish
from bot.review.pipeline import Assignment
from bot.review.roles.answerer import ask

HELP = """Anyone with write access can start a line of a comment with one of these:

| Command | Does |
|---|---|
| `/review` | reviews what is still unreviewed or, if nothing is, the whole pull request again |
| `/review full` | reviews everything, as if for the first time |
| `/review <focus>` | does the same, with your words as an extra focus |
| `/review ask <question>` | answers from the code |
| `/review dismiss F2 [reason]` | closes a finding for good, as ticking its box or resolving its thread does |
| `/review accept <reason>` | lets this commit merge without a complete review |
| `/review stop` | stops the running review, which posts what it has |
| `/review pause`, `/review resume` | turns automatic reviews off and on for this pull request |
| `/review help` | shows this |"""


@dataclass
class Orders:
    """What the commands leave for the rest of the request to do."""

    wish: Wish | None = None
    resumed: bool = False
    stopped_at: datetime | None = None
    affects_check: bool = False


def acknowledge(api: Api, repo: str, comment: Comment) -> None:
    with contextlib.suppress(GitHubError):  # a courtesy, and the right to react is uncertain
        api.write("POST", f"/repos/{repo}/issues/comments/{comment.id}/reactions", {"content": "eyes"})


def obey(request: Request, visit: Visit) -> Orders:
    orders = Orders()
    for comment in _unanswered(request, visit):
        visit.state.last_command = max(visit.state.last_command, comment.id)
        if not visit.access.can_write(comment.author):
            continue
        if visit.host.news is None:  # a server has done it at once
            acknowledge(visit.api, visit.pull.repo, comment)
        for index, command in enumerate(commands_in(comment.body)):
            key = f"{comment.id}.{index}"
            if answer := _carry_out(command, comment, key, visit, orders):
                visit.answer(key, answer)
        if comment != request.comment and _was_seen_before(comment, visit):
            orders = Orders(affects_check=orders.affects_check)  # what it set holds again, but it starts nothing
    return orders


def _unanswered(request: Request, visit: Visit) -> list[Comment]:
    if not visit.host.catches_up:
        return [request.comment] if request.comment else []
    pull, last = visit.pull, visit.state.last_command
    missed = {
        c.id: c for c in pull.comments if c.id > last and not (c.is_by_bot or pull.is_ours(c)) and commands_in(c.body)
    }
    if request.comment and (request.comment.id > last or visit.host.repeats):
        missed[request.comment.id] = request.comment
    return [missed[id_] for id_ in sorted(missed)]


def _was_seen_before(comment: Comment, visit: Visit) -> bool:
    """With the checklist deleted, old commands come round again. A later review shows that they had their turn."""
    reviews = filter(visit.pull.is_ours, visit.pull.reviews)
    return visit.host.catches_up and not visit.state.run and any(comment.created_at < r.created_at for r in reviews)


def _carry_out(command: Command, comment: Comment, key: str, visit: Visit, orders: Orders) -> str | None:
    """Returns the answer, if the command needs one."""
    reason = one_line(visit.host.mask(command.text), 300)
    match command.verb:
        case "help":
            return HELP
        case "misspelt":
            return f"Did you mean `/review {command.text}`? Nothing was done. `/review help` lists the commands."
        case "ask":
            return None if visit.has_answered(key) else _answer_question(command.text, key, visit)
        case "dismiss":
            orders.affects_check = True
            return dismiss(command.ids, reason, visit)
        case "accept":
            orders.affects_check = True
            return _accept(reason, comment, visit)
        case "stop":
            orders.wish, orders.resumed, orders.stopped_at = None, False, comment.created_at
        case "pause":
            visit.state.paused = True
        case "resume":
            visit.state.paused, orders.resumed, orders.stopped_at = False, visit.pull.is_open, None
        case _:
            if not visit.pull.is_open:
                return "This pull request is closed, so it is not reviewed."
            if command.verb == "full" or not orders.wish:
                orders.wish = Wish("full", command.text) if command.verb == "full" else Wish("again")
            orders.stopped_at = None
    return None


def dismiss(ids: tuple[str, ...], reason: str, visit: Visit) -> str | None:
    for finding in filter(None, map(visit.state.finding, ids)):
        finding.close("dismissed", reason)
    unknown = [id_ for id_ in ids if not visit.state.finding(id_)]
    if ids and not unknown:
        return None
    still_open = ", ".join(finding.id for finding in visit.state.open_findings[:20])
    problem = (
        f"There is no finding {', '.join(unknown[:20])}." if ids else "Name the finding, as in `/review dismiss F2`."
    )
    return f"{problem} {f'Open: {still_open}.' if still_open else 'None is open.'}"


def _accept(reason: str, comment: Comment, visit: Visit) -> str | None:
    if not reason:
        return "Give a reason, as in `/review accept I read it myself`."
    if not visit.checks.existed_at(comment.created_at):  # or a push could inherit a trust that was meant for another
        return f"Not accepted: {visit.head[:7]} had no check run yet when you wrote this. Look at it, and accept again."
    visit.state.accepted_head = visit.head
    visit.state.acceptance = f"{comment.author} accepted {visit.head[:7]} as it is: {reason}"
    if visit.state.blocks(visit.config.fail_on):
        return "Accepted, but an open finding still blocks. Fix or dismiss it."
    return None


def _answer_question(question: str, key: str, visit: Visit) -> str:
    if not question:
        return "Put the question after it, as in `/review ask who calls this?`"
    assignment = Assignment(visit.source, visit.tip, context_of(visit.pull, visit.access), visit.state)
    try:
        visit.hold_allowance()
        result = ask(f"ask-{key}", question, assignment, visit.reviewer)
    except SourceError as error:
        return f"No answer: the change could not be read: {error}."
    except ModelSetupError:
        return "No answer: the model is not set up. `checkrein doctor` tells the operator why."
    limit = inert.inline(visit.reviewer.explain(result.outcome, result.reason))
    if not result.text:
        return f"No answer: {limit or 'the model gave none'}."
    text = inert.paragraphs(visit.host.mask(result.text)[:12_000] + " […]" * (len(result.text) > 12_000))
    shortened = [f"This answer was cut short: {limit}."] * (result.outcome != Outcome.DONE)
    footer = f"<sub>At {visit.head[:7]} · ${result.cost_usd:.2f}</sub>"
    return "\n\n".join([*(within([text], MAX_BODY_BYTES - 1000) or [inert.inline(text, 5000)]), *shortened, footer])
