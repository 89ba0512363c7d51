"""The functions that hold some lines of a file."""

from collections.abc import Iterable

from bot.code.grammar import outermost_functions
from bot.code.syntax import language_of

LONGEST_FUNCTION = 200  # lines
LARGEST_PARSED = 1_000_000  # characters
_WITHOUT_FUNCTIONS = (None, "css", "hcl", "html", "json", "nix", "yaml")


def has_functions(path: str) -> bool:
    return language_of(path) not in _WITHOUT_FUNCTIONS


def functions_around(path: str, text: str, numbers: Iterable[int]) -> list[range]:
    """The line numbers of each function that holds one of these lines, unless it is too long. In order."""
    language = language_of(path)
    if not language or not has_functions(path) or not text.strip() or len(text) > LARGEST_PARSED:
        return []
    return outermost_functions(text, language, around=sorted(set(numbers)), longest=LONGEST_FUNCTION)
