"""What a check found."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["ok", "skipped", "warning", "problem"]  # only a problem stops reviews


@dataclass(frozen=True)
class Note:
    level: Level
    text: str
    remedy: str = ""


def listed(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
