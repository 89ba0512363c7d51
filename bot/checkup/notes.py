"""What a check found."""

from dataclasses import dataclass
from typing import Literal

MOST_NAMES = 10
Level = Literal["ok", "skipped", "warning", "problem"]  # Only a problem stops reviews.


@dataclass(frozen=True)
class Note:
    level: Level
    text: str
    remedy: str = ""


def listed(names: list[str]) -> str:
    """The names with commas between them. A long list is cut short."""
    text = ", ".join(names[:MOST_NAMES])
    if len(names) > MOST_NAMES:
        text += f" and {len(names) - MOST_NAMES} more"
    return text
