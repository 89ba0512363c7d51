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


def quoting_provider(text: str, provider_words: str) -> str:
    """The sentence, followed by the provider's own words if there are any."""
    if not provider_words:
        return text
    return f"{text.removesuffix('.')}. The provider said: {provider_words}"


def listed(names: list[str]) -> str:
    """The names with commas between them. A long list is cut short."""
    text = ", ".join(names[:MOST_NAMES])
    if len(names) > MOST_NAMES:
        text += f" and {len(names) - MOST_NAMES} more"
    return text
