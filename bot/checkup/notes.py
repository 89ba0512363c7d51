"""What a check found."""

from dataclasses import dataclass
from typing import Literal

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
