"""Lets the waits for a source or the model overlap."""

import contextvars
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, cast

READS_AT_ONCE = 8
Item = TypeVar("Item")
Value = TypeVar("Value")


def parallel_map(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """`map`, with the waits for the source overlapping."""
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        futures = [pool.submit(contextvars.copy_context().run, function, item) for item in items]
        return [future.result() for future in futures]


def meanwhile(main: Callable[[], Value], *others: Callable[[], object]) -> Value:
    """The result of `main`, once the others, which run beside it, have ended too."""
    return cast(Value, parallel_map(lambda step: step(), [main, *others])[0])
