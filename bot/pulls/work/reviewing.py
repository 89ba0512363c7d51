"""Reviews a pull request's head. Whatever goes wrong, it ends with a run that says so."""

import contextlib
import logging
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from bot.agent import ModelSetupError
from bot.code.source import SourceError
from bot.concurrency import both, parallel_map
from bot.pulls import obstacles, runs
from bot.pulls.checklist.merging import merge
from bot.pulls.checkpoints import FINISHED, STARTED, Finished, Started
from bot.pulls.forge import ForgeError
from bot.pulls.handled import Ending, FollowUp
from bot.pulls.publish import Publisher
from bot.pulls.repo_config import check_proposed
from bot.pulls.request import ReviewRequest
from bot.pulls.runtime import Runtime
from bot.pulls.snapshot import Snapshot
from bot.pulls.work.paid_work import PaidWork
from bot.review import pipeline
from bot.review.assignment import Assignment
from bot.review.state import Coverage, Run, State, Tally

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reviewed:
    state: State  # its `run` is this review's
    follow_up: FollowUp | None = None  # goes on with a review that an outage or a daily cap cut short


def review_head(asked: ReviewRequest, state: State, work: PaidWork, publisher: Publisher) -> Reviewed:
    snapshot = work.snapshot
    journal = work.runtime.journal
    work.begin()
    if not snapshot.started:
        journal.keep(STARTED, Started(state=state, baseline=snapshot.saved.state, wish=asked))

    finished = journal.recall(FINISHED)
    if finished:
        publisher.checks.start()
    else:
        both(publisher.checks.start, partial(_read_ahead, work))
        finished = _review(asked, state, work, publisher)
        journal.keep(FINISHED, finished)

    publisher.note_obstacle(finished.obstacle)
    assert finished.state.run
    state = finished.state.replace(run=finished.state.run.replace(key=work.runtime.key))
    if snapshot.started:  # people have had time to tick since the first try
        state = merge(state, snapshot.started.baseline, snapshot.saved)
    return Reviewed(state, _follow_up(finished, asked, work))


def failed_run(snapshot: Snapshot, runtime: Runtime, reason: str) -> Run:
    budget_usd = runtime.limits_of(snapshot.config).budget.usd
    tally = Tally(head=snapshot.head, files=snapshot.pull.changed_files, budget_usd=budget_usd)
    run = runs.run_without_review(Ending.FAILED, tally, f"{reason} `/review` tries again.")
    return run.replace(base_branch=snapshot.pull.base_branch, config_unsafe=snapshot.config_file.gate_is_unknown)


def _read_ahead(work: PaidWork) -> None:
    """Makes the reads that every review needs, side by side. The source keeps the answers."""
    source = work.source
    commits = (work.snapshot.head, work.snapshot.tip)
    with contextlib.suppress(SourceError):  # the review meets it again, and says so
        both(source.compare, lambda: parallel_map(source.tree, commits))


def _review(asked: ReviewRequest, state: State, work: PaidWork, publisher: Publisher) -> Finished:
    snapshot = work.snapshot
    config_file = snapshot.config_file
    outage_seconds = None  # how long an outage is known to last at least; None if there was none
    cap = None  # the server's, if it met one
    goes_on_as = asked.mode
    try:
        config_file = check_proposed(work.source, config_file, snapshot.upper_layers)
        if state.run and state.run.config_unsafe and not config_file.gate_is_unknown:
            state = state.replace(coverage=Coverage())  # what was reviewed then may have been held to a laxer config
        assignment = Assignment(work.source, snapshot.tip, work.context(asked.focus), state=state, mode=asked.mode)
        plan = pipeline.make_plan(assignment, work.reviewer())
        if plan.needs_the_model:
            state = work.pay_in_advance(state, publisher.save)
        review = pipeline.carry_out(plan, state, work.reviewer())
        state = review.state
        run = runs.run_of(review)
        cap = obstacles.met_cap(review)
        obstacle = obstacles.of_review(review, work.reviewer().limits)
        goes_on_as = "new"  # the coverage now says what is left
        if review.met_an_outage:
            outage_seconds = 0.0
    except Exception as error:
        if isinstance(error, ForgeError) and error.is_transient and work.runtime.will_retry():
            raise
        obstacle = obstacles.failure(reason_for(error))
        run = failed_run(snapshot, work.runtime, obstacle.cause)
        if isinstance(error, SourceError) and error.is_transient:
            outage_seconds = error.retry_after or 0

    run = run.replace(
        base_branch=snapshot.pull.base_branch,
        config_unsafe=config_file.gate_is_unknown,
        mends_config=snapshot.config_file.gate_is_unknown and not config_file.gate_is_unknown,
        cost_usd=work.cost_usd,
        cost_is_at_most=work.cost_is_at_most,
    )
    run = runs.with_notes(run, *map(work.runtime.mask, config_file.problems))
    seconds = _seconds_until_it_goes_on(run, outage_seconds, cap, work) if not state.paused else None
    if seconds:
        when = datetime.now(UTC) + timedelta(seconds=seconds)
        run = runs.with_notes(run, f"The review goes on by itself at about {when:%H:%M} UTC.")
    state = work.settle(state).replace(run=run)
    return Finished(state=state, goes_on_after=seconds, goes_on_as=goes_on_as, obstacle=obstacle)


def reason_for(error: Exception) -> str:
    """A sentence that may be posted. What only the operator may see goes to the log."""
    match error:
        case SourceError():
            return f"The change could not be read: {error}."
        case ForgeError():
            return f"The review could not start: {error}."
        case ModelSetupError():
            log.error("%s", error)
            return "The model is not set up. `checkrein doctor` tells the operator why."
    log.error("the job failed", exc_info=error)
    return f"Checkrein itself failed ({type(error).__name__}). Its log has the details."


def _seconds_until_it_goes_on(run: Run, outage_seconds: float | None, cap: str | None, work: PaidWork) -> float | None:
    """None unless a cap or an outage left the review unfinished, and the runtime can go on later."""
    if cap and run.can_go_on:
        return work.runtime.continue_after_cap(work.request, cap)
    pause = work.runtime.continue_after(work.request)
    if outage_seconds is None or pause is None or not run.can_go_on:
        return None
    return max(pause, outage_seconds)


def _follow_up(finished: Finished, asked: ReviewRequest, work: PaidWork) -> FollowUp | None:
    run = finished.state.run
    if not finished.goes_on_after or not run:
        return None
    request = work.request
    is_capped = finished.obstacle is not None and finished.obstacle.kind == "capped"
    continued = {
        "kind": "continued",
        "head": run.head,
        "comment": None,
        "tries": 0 if is_capped else request.tries + 1,
        "days_waited": request.days_waited + 1 if is_capped else request.days_waited,
        "mode": finished.goes_on_as,
        "focus": asked.focus,
        "spent_usd": request.spent_usd + run.cost_usd,
    }
    return FollowUp(request.model_copy(update=continued), finished.goes_on_after)
