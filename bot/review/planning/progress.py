"""What a run adds to the coverage, and what it learns for the next run's plan."""

from collections.abc import Sequence

from bot.agent import Outcome
from bot.code.change import Change
from bot.review.planning.coverage import Scope, after_run
from bot.review.planning.parts import halve
from bot.review.planning.schedule import PartResult
from bot.review.state import Coverage

TOO_MUCH_AT_ONCE = (Outcome.MAX_TURNS, Outcome.BUDGET, Outcome.TIME, Outcome.TRUNCATED, Outcome.REFUSED)


def coverage_after(before: Coverage, change: Change, scope: Scope, results: Sequence[PartResult]) -> Coverage:
    finished = {hunk.fingerprint for result in results if result.outcome == Outcome.DONE for hunk in result.part.hunks}
    left = [hunk for hunk in scope.hunks if hunk.fingerprint not in finished]
    after = after_run(before, change, scope, finished)
    after.part_limits = {h.path: before.part_limits[h.path] for h in left if h.path in before.part_limits}
    after.stuck = [hunk.fingerprint for hunk in left if hunk.fingerprint in before.stuck]
    for result in results:
        if result.outcome in TOO_MUCH_AT_ONCE and (
            result.turns or result.outcome in (Outcome.TRUNCATED, Outcome.REFUSED)
        ):
            halve(after, result.part)
    after.stuck = sorted(set(after.stuck))
    return after
