"""How much a comment or a check run can hold."""

from collections.abc import Iterable

MAX_BODY_BYTES = 65_000  # GitHub's limits are 65,535 bytes or 65,536 characters
SEPARATOR_BYTES = 2


def bytes_of(text: str) -> int:
    return len(text.encode())


def within(rows: Iterable[str], room: int) -> list[str]:
    """The first rows that fit into so many bytes."""
    kept = []
    for row in rows:
        room -= bytes_of(row) + SEPARATOR_BYTES
        if room < 0:
            break
        kept.append(row)
    return kept
