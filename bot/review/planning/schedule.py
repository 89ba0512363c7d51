"""Runs parts side by side under one budget. With too little money, some are finished and the rest never start."""

import contextvars
import itertools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from bot.agent import Event, Outcome, Replying, Result, ToolResult, TurnUsage
from bot.review.findings.finding import Finding
from bot.review.planning.parts import LARGEST_HUNK, Part, expected_usd, headroom_usd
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


class _RightOfWay:
    """When parts turn out dearer than planned, later ones wait, so that the money finishes the earlier ones."""

    def __init__(self, reviewer: Reviewer, parts: Sequence[Part], kept_back_usd: float) -> None:
        self._reviewer, self._parts, self._kept_back_usd = reviewer, parts, kept_back_usd
        self._spent: dict[str, float] = {}  # by each finder that is at work

    def enter(self, part: Part) -> None:
        self._spent[part.name] = 0

    def leave(self, part: Part) -> None:
        self._spent.pop(part.name, None)

    def follow(self, part: Part, event: Event) -> None:
        if isinstance(event, TurnUsage):
            self._spent[part.name] += event.cost_usd
        elif isinstance(event, Result):
            self.leave(part)
        elif isinstance(event, ToolResult):  # its next call is about to go out
            while self._must_wait(part) and not self._reviewer.control.interruption():
                time.sleep(0.2)

    def _must_wait(self, part: Part) -> bool:
        price, spent = self._reviewer.model.price, self._spent.copy()
        earlier = [p for p in itertools.takewhile(lambda p: p is not part, self._parts) if p.name in spent]
        if not earlier:
            return False
        # One that has outrun its estimate is taken to be half done.
        needed = sum(max(expected_usd(p.size, price) - spent[p.name], spent[p.name]) for p in earlier)
        needed += max(headroom_usd(p.size, price) for p in (part, *earlier))
        return needed > self._reviewer.budget.tightest(self._kept_back_usd).left


def run_parts(
    reviewer: Reviewer,
    parts: Sequence[Part],
    kept_back_usd: float,
    review_part: Callable[[Part, Callable[[Event], None]], PartResult],
) -> list[PartResult]:
    price, prefix_cached = reviewer.model.price, threading.Event()
    right_of_way = _RightOfWay(reviewer, parts, kept_back_usd)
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
        if fault := next((r for r in results.values() if r.outcome.is_fault), None):
            return fault.outcome, fault.reason
        # The first part always tries: what it finds before a limit is better than nothing.
        return None if is_first or can_carry(part) else (Outcome.BUDGET, reviewer.budget.tightest(kept_back_usd).name)

    def work(part: Part) -> PartResult:
        def on_event(event: Event) -> None:
            if isinstance(event, Replying):
                prefix_cached.set()
            right_of_way.follow(part, event)

        try:
            return review_part(part, on_event)
        finally:
            right_of_way.leave(part)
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
                right_of_way.enter(part)
                running[pool.submit(contextvars.copy_context().run, work, part)] = part
                started += 1
        while running:
            collect(timeout=None)
    return [results[part.name] for part in parts]
