"""Reviews a pull request's head, and posts the review, the threads, the checklist, and last the check run."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from bot.agent import ModelSetupError, Outcome
from bot.code.source import SourceError
from bot.concurrency import meanwhile
from bot.github.api import GitHubError, Json
from bot.github.events import Request
from bot.github.repo_config import check_proposed
from bot.github.visit import Visit
from bot.pulls import publish
from bot.pulls.background import context_of
from bot.review.pipeline import Assignment, review
from bot.review.planning.scope import Mode
from bot.review.state import Run, State

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wish:
    mode: Mode = "new"
    focus: str = ""


def review_head(request: Request, visit: Visit, wish: Wish) -> None:
    journal, key = visit.host.journal, visit.host.key
    visit.continues_usd = request.spent_usd
    visit.begin()
    # Both are kept, so that a failure to post never pays for the model again, and a tick made meanwhile is seen.
    if start := journal.recall("start"):
        visit.state, visit.baseline = State.model_validate(start["state"]), State.model_validate(start["baseline"])
        wish = Wish(**start["wish"])
    else:
        journal.keep("start", {"state": _json(visit.state), "baseline": _json(visit.baseline), "wish": vars(wish)})
    check_run = _start(visit)
    if not (result := journal.recall("result")):
        goes_on_after = _review(visit, wish)
        journal.keep("result", result := {"state": _json(visit.state), "goes_on_after": goes_on_after})
    visit.state = State.model_validate(result["state"])
    assert visit.state.run
    visit.state.run.key, visit.handled.cost_usd = key, visit.state.run.cost_usd
    _publish(visit, check_run)
    visit.handled.status, visit.handled.reviewed = visit.state.run.status, True
    if result["goes_on_after"] and visit.state.run.status in ("partial", "failed"):
        again: Json = {"kind": "continued", "head": visit.head, "comment": None, "tries": request.tries + 1}
        again |= {"focus": wish.focus, "spent_usd": request.spent_usd + visit.handled.cost_usd}
        visit.handled.follow_up = request.model_copy(update=again), result["goes_on_after"]


def give_up(visit: Visit, reason: str) -> None:
    """Says on the pull request that its review cannot be done."""
    visit.state.spent_usd = max(visit.state.spent_usd, visit.host.journal.spent_on_pull() + visit.host.journal.spent())
    visit.state.run = _failed_run(visit, reason)
    visit.state.run.cost_usd = visit.handled.cost_usd = visit.host.journal.spent()
    _publish(visit, visit.checks.start(visit.host.key))
    visit.handled.status, visit.handled.reviewed = "failed", True


def _json(state: State) -> Json:
    return state.model_dump(exclude_defaults=True)


def _start(visit: Visit) -> Json | None:
    """Starts the check run, while the reads that every review needs are under way."""

    def read_ahead(commit: str | None) -> None:
        with contextlib.suppress(SourceError):  # the review meets it again, and says so
            visit.source.tree(commit) if commit else visit.source.compare()

    reads = [] if visit.host.journal.recall("result") else [None, visit.head, visit.tip]
    return meanwhile(lambda: visit.checks.start(visit.host.key), *(partial(read_ahead, each) for each in reads))


def _review(visit: Visit, wish: Wish) -> float | None:
    """Replaces the visit's state with the review's. If an outage cut it short, returns the seconds until it goes on."""
    config_file, by_outage, limited_for = visit.config_file, False, 0.0
    try:
        config_file = check_proposed(visit.source, config_file)
        context = context_of(visit.pull, visit.access, visit.checks.failing(), wish.focus)
        assignment = Assignment(visit.source, visit.tip, context, visit.state, wish.mode)
        visit.state = review(assignment, visit.reviewer, visit.hold_allowance)
        by_outage = any(result.outcome == Outcome.UNAVAILABLE for result in visit.reviewer.results)
    except SourceError as error:
        visit.state.run, by_outage = _failed_run(visit, f"The change could not be read: {error}."), error.is_transient
        limited_for = error.retry_after or 0
    except ModelSetupError as error:
        log.error("%s", error)
        visit.state.run = _failed_run(visit, "The model is not set up. `checkrein doctor` tells the operator why.")
    except GitHubError as error:
        if error.is_transient and not visit.host.last_try:
            raise
        visit.state.run = _failed_run(visit, f"The review could not start: {error}.")
    except Exception as error:  # a job's edge: whatever went wrong, the pull request must hear of it
        log.exception("the review failed")
        visit.state.run = _failed_run(
            visit, f"Checkrein itself failed ({type(error).__name__}). Its log has the details."
        )
    visit.settle()
    run = visit.state.run
    assert run
    run.base_branch, run.config_unsafe, run.cost_usd = (
        visit.pull.base_branch,
        config_file.unsafe,
        visit.handled.cost_usd,
    )
    run.notes += [visit.host.mask(problem)[:1000] for problem in config_file.problems]
    if not (by_outage and visit.host.continue_after and run.status in ("partial", "failed")) or visit.state.paused:
        return None
    seconds = max(visit.host.continue_after, limited_for)
    when = datetime.now(UTC) + timedelta(seconds=seconds)
    run.notes.append(f"The review goes on by itself at about {when:%H:%M} UTC.")
    return seconds


def _failed_run(visit: Visit, reason: str) -> Run:
    return Run(
        status="failed",
        head=visit.head,
        base_branch=visit.pull.base_branch,
        files=visit.pull.changed_files,
        budget_usd=min(visit.host.settings.max_budget_usd, visit.config.max_budget_usd or float("inf")),
        notes=[f"{reason} `/review` tries again."],
        config_unsafe=visit.config_file.unsafe,
    )


def _publish(visit: Visit, check_run: Json | None) -> None:
    run = visit.state.run
    assert run
    with _unless_refused(visit, "The pull request could not be read again"):
        visit.refresh()
    if visit.pull.head != visit.head:
        run.status, run.unreviewed, run.refuted = "superseded", [], []
        run.files_reviewed = run.files = 0
    else:
        with _unless_refused(visit, "The inline comments could not be posted"):
            publish.announce(visit)
        visit.state.mark_announced()
    publish.update_threads(visit)
    with _unless_refused(visit, "The checklist could not be posted", fails=not check_run):
        visit.save()
    publish.conclude(visit, check_run, run.status)


@contextlib.contextmanager
def _unless_refused(visit: Visit, note: str, fails: bool = False) -> Iterator[None]:
    """Goes on with the next write if this one will never succeed."""
    try:
        yield
    except GitHubError as error:
        if error.is_transient and not visit.host.last_try:
            raise
        assert visit.state.run
        log.warning("%s: %s", note, error)
        visit.state.run.notes.append(f"{note}: {error}.")
        if fails:
            visit.state.run.status = "failed"
