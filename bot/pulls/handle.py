"""Handles one request. The App, the Action and `checkrein review --post` all come here."""

import contextlib
from datetime import datetime

from bot.github.api import Api, GitHubError
from bot.github.checks import Checks, conclusion
from bot.github.events import CHECK_NAME, Request
from bot.github.pull import read_pull
from bot.github.visit import Visit
from bot.pulls import inert, publish
from bot.pulls.checklist import render as checklist
from bot.pulls.checklist.markers import NewerState
from bot.pulls.commands.obey import obey
from bot.pulls.replies import answer_replies
from bot.pulls.reviewing import Wish, give_up, review_head
from bot.pulls.runtime import Handled, Host
from bot.pulls.triggers import Skip, is_settled, skip_reason, wants_review

NEWER_STATE = (
    "A newer release of Checkrein wrote this pull request's checklist, so this one leaves it alone. Upgrade it."
)


def handle(request: Request, api: Api, host: Host, wish: Wish | None = None, hopeless: str | None = None) -> Handled:
    """`wish` asks for a review whatever the event; `hopeless` is why the job is given up. Raises `GitHubError`."""
    if not request.number:
        return _handle_commit(request, api, host)
    try:
        pull = read_pull(api, request.repo, request.number)
        if pull.is_archived:
            return Handled(reason="the repository is archived")
        visit = Visit(api, host, pull)
    except GitHubError as error:
        if host.last_try or not error.is_transient:
            report_unreadable(request, api, host, f"{error}.")
        raise
    with contextlib.closing(visit.source):
        try:
            visit.load_state()
            if hopeless:
                _give_up(request, visit, hopeless)
            else:
                _serve(request, visit, wish)
        except NewerState:
            visit.answer("newer-state", NEWER_STATE)
            verdict = "failure" if visit.config.fail_on else "neutral"
            visit.checks.report(host.key, verdict, "Failed: the checklist is from a newer release", NEWER_STATE)
            return Handled("failed", NEWER_STATE, report=NEWER_STATE)
        except GitHubError:
            visit.keep_posts()
            raise
    handled = visit.handled
    handled.state, handled.fail_on_set = visit.state, bool(visit.config.fail_on)
    handled.blocked = visit.state.blocks(visit.config.fail_on)
    return handled


def _serve(request: Request, visit: Visit, wish: Wish | None) -> None:
    host, pull = visit.host, visit.pull
    if host.journal.recall("start"):  # a recovered job finishes the review that it began
        return review_head(request, visit, Wish())
    if pull.is_locked:  # nothing could be posted, nor the spending recorded
        is_asked = wish or request.kind in ("command", "rerun") or wants_review(request, visit)
        locked = Skip("the conversation is locked", advice="Unlock it, and comment `/review`.")
        return _skip(visit, locked) if is_asked and not is_settled(visit) else None
    orders = obey(request, visit)
    if request.kind == "rerun" and pull.is_open and visit.access.can_write(request.sender):
        wish = Wish("again")
    if (request.kind == "replied" or host.catches_up) and not (host.catches_up and pull.is_fork):
        answer_replies(visit)
    wish, skip = wish or orders.wish, None
    if not wish and (orders.resumed or wants_review(request, visit)):
        skip = skip_reason(request, visit)
        wish = None if skip else Wish(focus=request.focus)
        if orders.stopped_at and _is_meant_for(request, orders.stopped_at):
            visit.watch.reason = "stopped"
    if wish:
        return review_head(request, visit, wish)
    _wind_up(visit, orders.affects_check or request.kind in ("ticked", "replied"))
    return _skip(visit, skip) if skip and not is_settled(visit) else None


def _is_meant_for(request: Request, stopped_at: datetime) -> bool:
    """A `/review stop` that the Action catches up on does not stop what a later event starts."""
    if request.happened_at:
        return stopped_at > request.happened_at
    return not request.brings_a_head


def _give_up(request: Request, visit: Visit, reason: str) -> None:
    if visit.host.journal.recall("start") or request.brings_a_head or request.kind == "continued":
        return give_up(visit, reason)
    visit.handled.status, visit.handled.reason = "failed", reason
    if (comment := request.comment) and visit.access.can_write(comment.author):
        visit.answer(f"{comment.id}.failed", f"The command was not carried out. {reason}")
    return None


def decline(request: Request, api: Api, host: Host, reason: str) -> None:
    """For a run that has no model: the head still gets its check run, or a required check would wait for ever."""
    visit = Visit(api, host, read_pull(api, request.repo, request.number))
    with contextlib.suppress(NewerState):
        visit.load_state()
        if wants_review(request, visit) and not is_settled(visit):
            _skip(visit, skip_reason(request, visit) or Skip(reason))


def _wind_up(visit: Visit, affects_check: bool) -> None:
    """Without a review: stores what changed, and brings the check run into line with it."""
    visit.settle()
    publish.update_threads(visit)
    visit.save()
    handled, run = visit.handled, visit.state.run
    if affects_check or any(kind == "checklist" for kind, _ in handled.posts):
        publish.conclude_again(visit)
    if run and run.head == visit.head:
        handled.status, handled.report = run.status, checklist.report(visit.state, visit.repo_url)
    handled.reason = "there is nothing new to review"


def _skip(visit: Visit, skip: Skip) -> None:
    file, title = visit.config_file, f"Skipped: {skip.reason.replace('`', '')}"
    notes = [inert.inline(visit.host.mask(problem)) for problem in file.problems]
    summary = "\n\n".join([f"Not reviewed, because {skip.reason}. {skip.advice}", *notes])
    verdict = conclusion("skipped", visit.state, visit.head, file.config.fail_on, file.unsafe)
    if skip.passes and not visit.state.blocks(file.config.fail_on):
        verdict = "skipped"
    latest = next(reversed(visit.checks.ours), None)
    if not latest or (latest["conclusion"], (latest.get("output") or {}).get("title")) != (verdict, title):
        visit.checks.report(visit.host.key, verdict, title, summary)
        visit.handled.posts.append(("check run", f"{title} ({verdict})"))
    visit.handled.status, visit.handled.reason, visit.handled.report = "skipped", skip.reason, summary


def report_unreadable(request: Request, api: Api, host: Host, reason: str) -> None:
    """The config is unknown, and with it `fail_on`, so the check must not pass."""
    begun = host.journal.recall("begun") or {}
    reviewed = begun.get("head") if host.journal.recall("start") else None  # a question has no check run
    if head := reviewed or (request.brings_a_head and request.head):
        checks = Checks(api, request.repo, request.number, head)
        checks.load(required=host.repeats)
        checks.report(host.key, "action_required", "Failed: the pull request could not be read", reason)


def _handle_commit(request: Request, api: Api, host: Host) -> Handled:
    """A merge group passes, since its pull requests had their checks. A re-run of a whole suite names only a commit."""
    checks = Checks(api, request.repo, 0, request.head or "")
    checks.load(required=host.repeats or request.kind == "rerun")
    if request.kind == "rerun":
        numbers = [(run.get("external_id") or "").partition(":")[0] for run in checks.runs if run["name"] == CHECK_NAME]
        if numbers and numbers[-1].isdigit() and int(numbers[-1]):
            return Handled(follow_up=(request.model_copy(update={"number": int(numbers[-1])}), 0))
    summary = "A merge group passes: each of its pull requests had its own check."
    if request.kind == "merge_group" or checks.ours:
        checks.report(host.key, "skipped", "Skipped: merge group", summary)
    return Handled(reason="it is a merge group", report=summary)
