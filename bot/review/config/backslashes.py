r"""Reads a Windows path between double quotes, where YAML takes each backslash for an escape.

To YAML, `"src\Web"` is an error that costs the whole file, and `"src\tests"` holds a tab.
"""

import re

import yaml

_ESCAPES = yaml.SafeLoader.ESCAPE_REPLACEMENTS
_CODE_POINT = re.compile(r"x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|U[0-9A-Fa-f]{8}")
_BEFORE_CLOSING_QUOTE = re.compile(r'(?<!\\)\\(?=" *(?:[,\]}#]|$))', re.MULTILINE)
_AS_TYPED = {ord(character): f"\\{letter}" for letter, character in _ESCAPES.items() if letter.isidentifier()}
_AS_TYPED[0] = r"\0"


class Loader(yaml.SafeLoader):
    """Keeps a backslash that starts no valid escape."""

    @property  # type: ignore[misc]
    def ESCAPE_REPLACEMENTS(self) -> dict[str, str]:
        """PyYAML reads this table when it stands at the character after a backslash."""
        following = self.peek()
        if following in _ESCAPES or following in "\n\0" or _CODE_POINT.match(self.prefix(9)):
            return _ESCAPES
        return {following: f"\\{following}"}


def as_typed(path: str) -> str:
    r"""Undoes the valid escapes in a path: a tab becomes `\t` again."""
    return path.translate(_AS_TYPED)


def with_closed_quotes(text: str) -> str:
    r"""In `"build\"`, the backslash keeps the quote from closing. This is for a file that did not parse as it was."""
    return _BEFORE_CLOSING_QUOTE.sub(r"\\\\", text)
