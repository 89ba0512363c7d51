"""Reviews for a terminal. Each ends with a state and a run to print, even if nothing was reviewed."""

from dataclasses import replace

from bot.agent import Control
from bot.code.source import NO_OBJECT
from bot.pulls import runs
from bot.pulls.handle import handle
from bot.pulls.handled import Ending, Handled
from bot.pulls.request import Request
from bot.pulls.runtime import TerminalRuntime
from bot.review import pipeline
from bot.review.estimate import Estimate, estimate_review
from bot.review.findings import lifecycle
from bot.review.reviewer import Reviewer
from bot.review.state import State, Tally
from bot.terminal.targets import Target, forge_for, open_pull


def review(target: Target, runtime: TerminalRuntime) -> Handled:
    """Posts nothing. Raises `SourceError` or `ModelSetupError`."""
    config_file = target.config_file
    config = runtime.with_flags(config_file.config)
    reviewer = Reviewer(
        model=runtime.model(),
        config=config,
        limits=runtime.limits_of(config),
        mask=runtime.mask,
        journal=runtime.journal,
        control=Control(abandon=runtime.abandon),
        observer=runtime.observer,
    )
    if target.assignment.source.compare().files:
        reviewed = pipeline.review(target.assignment, reviewer)
        ending = Ending.REVIEWED
        state = reviewed.state
        run = runs.run_of(reviewed)
    else:
        ending = Ending.SKIPPED
        state = State()
        note = "Nothing has changed, so there is nothing to review."
        run = runs.run_without_review(ending, Tally(head=NO_OBJECT), note)
    run = runs.with_notes(run, *target.notes, *map(runtime.mask, config_file.problems)).replace(
        config_unsafe=config_file.unsafe
    )
    state = lifecycle.announce(state.replace(run=run))
    return Handled(ending, state=state, run=run, fail_on=config.fail_on, cost_usd=run.cost_usd)


def estimate(target: Target, runtime: TerminalRuntime) -> Estimate:
    config = runtime.with_flags(target.config_file.config)
    return estimate_review(target.assignment, config, runtime.settings, runtime.limits_of(config))


def review_and_post(request: Request, runtime: TerminalRuntime) -> Handled:
    """Raises `ForgeError`, `SourceError` or `ModelSetupError`."""
    forge = forge_for(request, runtime.settings)
    runtime.model()  # a missing key is the user's to mend, and no news for the pull request
    handled = handle(request, forge, runtime)
    if handled.ending is Ending.REVIEWED:
        return handled
    pull = forge.read_pull(request.number)
    if pull.is_locked or pull.is_archived:
        # The review is still printed, or `--post` would pass a change that fails without it.
        why = "the repository is archived" if pull.is_archived else "the conversation is locked"
        with open_pull(request, runtime) as target:
            return review(replace(target, notes=[f"Nothing was posted, since {why}."]), runtime)
    return not_reviewed(handled.ending, f"Not reviewed: {handled.reason}")


def not_reviewed(ending: Ending, note: str) -> Handled:
    run = runs.run_without_review(ending, Tally(head=NO_OBJECT), note)
    return Handled(ending, state=State(run=run), run=run)
