"""Whether an event starts a review that nobody asked for."""

from dataclasses import dataclass

from bot.code.globs import Globs
from bot.pulls.permissions import is_listed
from bot.pulls.pull import Pull
from bot.pulls.request import Request
from bot.pulls.runtime import Runtime
from bot.pulls.snapshot import Snapshot
from bot.review.config.keys import Config
from bot.review.state import State


@dataclass(frozen=True)
class Skip:
    reason: str
    is_exempt: bool = False  # the head needs no review, so it passes even with `fail_on`
    advice: str = "A maintainer can comment `/review` to start it."


def wants_review(request: Request, snapshot: Snapshot, state: State, runtime: Runtime) -> bool:
    """Whether there is a head to look at. `skip_reason` may still turn it down."""
    pull = snapshot.pull
    run = state.run_at(pull.head)
    if not pull.is_open:
        return False
    if request.kind == "reopened":
        return True
    is_still_wanted = not state.paused and state.accepted_head != pull.head
    if request.kind == "continued":
        return is_still_wanted and _goes_on(request, pull, state)
    if request.kind == "retried":  # the job that failed may not have got as far as recording a run
        return is_still_wanted and (_goes_on(request, pull, state) or not is_settled(pull, state))

    is_unfinished = run is not None and run.status in ("partial", "failed", "stopped")
    if is_unfinished and runtime.catches_up and runtime.is_retry:  # someone pressed the job's "Re-run"
        return True
    if is_settled(pull, state):
        return False
    if request.kind == "pushed":
        # In a burst of pushes, the newest one's own job does the review: it has the longest left to wait.
        return request.head == pull.head or not runtime.news().last_move
    if _asks_anew(request, snapshot.config):
        return True
    # A failed review is not tried again for just any event, since anyone can cause one.
    has_failed = is_unfinished and _last_run_saw_this_change(pull, state)
    return runtime.catches_up and not has_failed


def is_settled(pull: Pull, state: State) -> bool:
    """Whether the head has had its review, or was accepted without one."""
    if state.accepted_head == pull.head:
        return True
    has_result = state.run is not None and state.run.status not in ("failed", "superseded")
    return has_result and _last_run_saw_this_change(pull, state)


def skip_reason(request: Request, snapshot: Snapshot, state: State) -> Skip | None:
    """The first rule that turns an unasked review down."""
    pull = snapshot.pull
    config = snapshot.config
    if _goes_on(request, pull, state):
        return None
    if exempt := exemption(snapshot):
        return exempt
    rules = {
        "reviews are paused until `/review resume`": state.paused,
        "`auto` is off": not config.auto,
        "it is a draft": pull.is_draft and not config.drafts,
        "it has a label in `skip_labels`": _has_one_of(config.skip_labels, pull.labels),
        "its branch is in `skip_branches`": _branch_matches(pull.head_branch, config.skip_branches),
        "its base is in `skip_base_branches`": _branch_matches(pull.base_branch, config.skip_base_branches),
        "`on_push` is off": not config.on_push and _follows_a_push(request, state, config),
    }
    for reason, applies in rules.items():
        if applies:
            return Skip(reason)
    if pull.may_be_by_outsider and not config.outside_contributors and pull.author not in snapshot.maintainers:
        return Skip("it comes from an outsider's fork" if pull.is_fork else "its author has no write access")
    return None


def _goes_on(request: Request, pull: Pull, state: State) -> bool:
    """Whether the request takes up a review of this head that was due once, and was left unfinished."""
    run = state.run_at(pull.head)
    return request.kind in ("continued", "retried") and run is not None and run.can_go_on and request.head == pull.head


def exemption(snapshot: Snapshot) -> Skip | None:
    """Why the pull request needs no review at all."""
    pull = snapshot.pull
    config = snapshot.config
    if config.only_labels and not _has_one_of(config.only_labels, pull.labels):
        return Skip("it has no label in `only_labels`", is_exempt=True)
    if config.only_paths and not _may_touch(config.only_paths, snapshot.changed_paths):
        return Skip("it changes nothing in `only_paths`", is_exempt=True)
    if is_listed(pull.author, config.skip_authors):
        return Skip("its author is in `skip_authors`", is_exempt=True)
    return None


def _asks_anew(request: Request, config: Config) -> bool:
    if request.kind == "unlabeled":
        return _has_one_of(config.skip_labels, [request.label])
    if request.kind == "labeled":
        return _has_one_of(config.only_labels, [request.label])
    return request.kind in ("opened", "reopened")


def _follows_a_push(request: Request, state: State, config: Config) -> bool:
    if state.run and state.run.status == "superseded":  # the review before it never came to an end
        return False
    if request.kind == "pushed":
        return True
    return state.run is not None and not _asks_anew(request, config)  # the Action catches up on a push


def _last_run_saw_this_change(pull: Pull, state: State) -> bool:
    run = state.run_at(pull.head)
    return run is not None and run.base_branch == pull.base_branch


def _has_one_of(listed: list[str], labels: list[str]) -> bool:
    return not {label.lower() for label in listed}.isdisjoint(label.lower() for label in labels)


def _may_touch(patterns: list[str], changed_paths: list[str] | None) -> bool:
    globs = Globs(patterns)
    return changed_paths is None or any(path in globs for path in changed_paths)


def _branch_matches(branch: str, patterns: list[str]) -> bool:
    return branch in patterns or branch in Globs(map(_from_the_start, patterns))


def _from_the_start(pattern: str) -> str:
    """`main` is not `fix/main`."""
    if pattern.startswith("!"):
        return f"!/{pattern[1:]}"
    return f"/{pattern.lstrip('/')}"
