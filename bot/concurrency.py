"""Lets the waits for a source or the model overlap."""

import contextvars
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, cast

READS_AT_ONCE = 8
Item = TypeVar("Item")
Value = TypeVar("Value")


def parallel_map(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Like `map`, but in several threads. Each gets a copy of the caller's context, which the log reads."""
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        futures = [pool.submit(contextvars.copy_context().run, function, item) for item in items]
        return [future.result() for future in futures]


def meanwhile(main: Callable[[], Value], *others: Callable[[], object]) -> Value:
    """Runs all the functions side by side, waits for all, and returns the result of `main`."""
    results = parallel_map(lambda function: function(), [main, *others])
    return cast(Value, results[0])
