"""Handles one request. The App, the Action and `checkrein review --post` all come here."""

import contextlib

from bot.github import publish
from bot.github.api import Api, GitHubError
from bot.github.checks import Checks, conclusion
from bot.github.events import CHECK_NAME, Request
from bot.github.host import Handled, Host
from bot.github.obeying import obey
from bot.github.pull import read_pull
from bot.github.replies import answer_replies
from bot.github.reviewing import Wish, give_up, review_head
from bot.github.triggers import Skip, is_settled, skip_reason, wants_review
from bot.github.visit import Visit
from bot.review import checklist, inert
from bot.review.packing import NewerState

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
        if host.last_try or not error.passing:
            _report_unreadable(request, api, host, error)
        raise
    with contextlib.closing(visit.source):
        try:
            visit.load_state()
            if hopeless:
                give_up(visit, hopeless)
            else:
                _serve(request, visit, wish)
        except NewerState:
            visit.answer("newer-state", NEWER_STATE)
            verdict = "failure" if visit.config.fail_on else "neutral"
            visit.checks.report(host.key, verdict, "Failed: the checklist is from a newer release", NEWER_STATE)
            return Handled("failed", NEWER_STATE, report=NEWER_STATE)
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
        return _skip(visit, Skip("the conversation is locked")) if is_asked and not is_settled(visit) else None
    orders = obey(request, visit)
    if request.kind == "rerun" and pull.is_open and visit.access.can_write(request.sender):
        wish = Wish("again")
    if (request.kind == "replied" or host.catches_up) and not (host.catches_up and pull.is_fork):
        answer_replies(visit)
    wish, skip = wish or orders.wish, None
    if not wish and wants_review(request, visit):
        skip = skip_reason(request, visit)
        wish = None if skip else Wish()
        if orders.stopped and request.kind not in ("opened", "pushed", "reopened"):
            visit.watch.reason = "stopped"
    if wish:
        return review_head(request, visit, wish)
    _wind_up(visit, orders.affects_check or request.kind in ("ticked", "replied"))
    return _skip(visit, skip) if skip and not is_settled(visit) else None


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
    summary = "\n\n".join(
        [f"Not reviewed, because {skip.reason}. A maintainer can comment `/review` to start it.", *notes]
    )
    verdict = (
        "skipped" if skip.passes else conclusion("skipped", visit.state, visit.head, file.config.fail_on, file.unsafe)
    )
    latest = next(reversed(visit.checks.ours), None)
    if not latest or (latest["conclusion"], (latest.get("output") or {}).get("title")) != (verdict, title):
        visit.checks.report(visit.host.key, verdict, title, summary)
    visit.handled.status, visit.handled.reason, visit.handled.report = "skipped", skip.reason, summary


def _report_unreadable(request: Request, api: Api, host: Host, error: GitHubError) -> None:
    """The config is unknown, and with it `fail_on`, so the check must not pass."""
    begun = host.journal.recall("begun") or {}
    if head := begun.get("head") or (request.kind in ("opened", "pushed", "reopened") and request.head):
        checks = Checks(api, request.repo, request.number, head)
        checks.load(required=host.repeats)
        checks.report(host.key, "action_required", "Failed: the pull request could not be read", f"{error}.")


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
