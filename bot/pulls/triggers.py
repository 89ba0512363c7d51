"""Whether an event starts a review that nobody asked for."""

from dataclasses import dataclass

from bot.code.globs import Globs
from bot.github.events import Request
from bot.github.visit import Visit


@dataclass(frozen=True)
class Skip:
    reason: str
    passes: bool = False  # even with `fail_on`
    advice: str = "A maintainer can comment `/review` to start it."


def wants_review(request: Request, visit: Visit) -> bool:
    """Whether there is a head to look at. `skip_reason` may still turn it down."""
    pull, state, run = visit.pull, visit.state, visit.state.run
    if not pull.is_open:
        return False
    if request.kind == "reopened":
        return True
    if request.kind == "continued":
        return bool(
            run and run.head == pull.head == request.head and run.status in ("partial", "failed") and not state.paused
        )
    is_unfinished = bool(run and run.head == pull.head and run.status in ("partial", "failed", "stopped"))
    if visit.host.catches_up and visit.host.repeats and is_unfinished:  # someone pressed the job's "Re-run"
        return True
    if is_settled(visit):
        return False
    if request.kind == "pushed":  # in a burst, the newest push's own job has the longest left to wait
        return request.head == pull.head or not (visit.host.news and visit.host.news().last_move)
    # A failed review is not tried again for just any event, since anyone can cause one.
    return _asks_anew(request, visit) or (visit.host.catches_up and not (is_unfinished and _is_this_change(visit)))


def _asks_anew(request: Request, visit: Visit) -> bool:
    lifts_a_skip = request.kind == "unlabeled" and _has_skip_label([request.label], visit)
    return request.kind in ("opened", "reopened") or lifts_a_skip


def _is_this_change(visit: Visit) -> bool:
    run = visit.state.run
    return bool(run and (run.head, run.base_branch) == (visit.pull.head, visit.pull.base_branch))


def is_settled(visit: Visit) -> bool:
    pull, run = visit.pull, visit.state.run
    is_reviewed = run and _is_this_change(visit) and run.status not in ("failed", "superseded")
    return bool(is_reviewed) or visit.state.accepted_head == pull.head


def skip_reason(request: Request, visit: Visit) -> Skip | None:
    pull, config, run = visit.pull, visit.config, visit.state.run
    if request.kind == "continued":
        return None
    author = (pull.author or "").lower()
    if {author, author.removesuffix("[bot]")} & {name.lower().removeprefix("@") for name in config.skip_authors}:
        return Skip("its author is in `skip_authors`", passes=True)
    is_push = request.kind == "pushed" or (run is not None and not _asks_anew(request, visit))
    rules = {
        "reviews are paused until `/review resume`": visit.state.paused,
        "`auto` is off": not config.auto,
        "it is a draft": pull.is_draft and not config.drafts,
        "it has a label in `skip_labels`": _has_skip_label(pull.labels, visit),
        "its branch is in `skip_branches`": _matches(pull.head_branch, config.skip_branches),
        "its base is in `skip_base_branches`": _matches(pull.base_branch, config.skip_base_branches),
        "`on_push` is off": is_push and not config.on_push and not (run and run.status == "superseded"),
    }
    if reason := next((reason for reason, applies in rules.items() if applies), None):
        return Skip(reason)
    if pull.may_be_by_outsider and not config.outside_contributors and not visit.access.can_write(pull.author):
        return Skip("it comes from an outsider's fork" if pull.is_fork else "its author has no write access")
    return None


def _has_skip_label(labels: list[str], visit: Visit) -> bool:
    return bool(set(map(str.lower, labels)) & set(map(str.lower, visit.config.skip_labels)))


def _matches(branch: str, patterns: list[str]) -> bool:
    """From the start of the name: `main` is not `fix/main`."""
    return branch in patterns or branch in Globs(
        f"!/{p[1:]}" if p.startswith("!") else f"/{p.lstrip('/')}" for p in patterns
    )
