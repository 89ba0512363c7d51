"""Runs parts side by side under one budget. With too little money, some are finished and the rest never start."""

import contextvars
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from bot.agent import Outcome
from bot.review.findings import Finding
from bot.review.plan import LARGEST_HUNK, Part, expected_usd, headroom_usd
from bot.review.reviewer import Reviewer

PARTS_AT_ONCE = 6
CACHE_WAIT_SECONDS = 30
TOO_LONG = "one of its lines is too long to show; add the file to `ignore` if it needs no review"


@dataclass
class PartResult:
    part: Part
    outcome: Outcome
    reason: str = ""
    turns: int = 0
    closing_text: str = ""
    upheld: list[Finding] = field(default_factory=list)  # or without a verdict
    refuted: list[Finding] = field(default_factory=list)


def run_parts(
    reviewer: Reviewer,
    parts: Sequence[Part],
    kept_back_usd: float,
    review_part: Callable[[Part, Callable[[], None]], PartResult],
) -> list[PartResult]:
    price, prefix_cached = reviewer.model.price, threading.Event()
    running: dict[Future[PartResult], Part] = {}
    results: dict[str, PartResult] = {}

    def collect(timeout: float | None) -> None:
        for future in wait(running, timeout, FIRST_COMPLETED).done:
            results[running.pop(future).name] = future.result()

    def can_carry(part: Part) -> bool:
        load = [part, *running.values()]
        needed = sum(expected_usd(p.size, price) for p in load) + max(headroom_usd(p.size, price) for p in load)
        return needed <= reviewer.budget.tightest(kept_back_usd).left

    def obstacle(part: Part, is_first: bool) -> tuple[Outcome, str] | None:
        if part.size > LARGEST_HUNK:
            return Outcome.TRUNCATED, TOO_LONG
        if interruption := reviewer.control.interruption():
            return interruption, ""
        if fault := next((r for r in results.values() if r.outcome in (Outcome.FAILED, Outcome.UNAVAILABLE)), None):
            return fault.outcome, fault.reason
        # The first part always tries: what it finds before a limit is better than nothing.
        return None if is_first or can_carry(part) else (Outcome.BUDGET, reviewer.budget.tightest(kept_back_usd).name)

    def work(part: Part) -> PartResult:
        try:
            return review_part(part, prefix_cached.set)
        finally:
            prefix_cached.set()

    with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
        started = 0
        for part in parts:
            if started:
                prefix_cached.wait(CACHE_WAIT_SECONDS)
                collect(timeout=0)
            while running and (len(running) >= PARTS_AT_ONCE or not can_carry(part)):
                collect(timeout=None)
            if (reason := obstacle(part, not started)) and not reviewer.journal.past(part.name):
                results[part.name] = PartResult(part, *reason)
            else:
                running[pool.submit(contextvars.copy_context().run, work, part)] = part
                started += 1
        while running:
            collect(timeout=None)
    return [results[part.name] for part in parts]
