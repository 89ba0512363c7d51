"""Lets the waits for a source or the model overlap."""

import contextvars
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

READS_AT_ONCE = 8
Item = TypeVar("Item")
Value = TypeVar("Value")
Other = TypeVar("Other")


def parallel_map(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Like `map`, but in several threads. Each gets a copy of the caller's context, which the log reads."""
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        futures = [pool.submit(contextvars.copy_context().run, function, item) for item in items]
        return [future.result() for future in futures]


def both(first: Callable[[], Value], second: Callable[[], Other]) -> tuple[Value, Other]:
    """Runs two functions side by side, and returns their results once both have ended."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(contextvars.copy_context().run, second)
        return first(), future.result()
