"""Gitignore patterns. They come from a repository or the model, so they run on RE2 and never on `re`."""

import re
from collections.abc import Iterable
from functools import lru_cache

import re2
from pathspec import GitIgnoreSpec

MAX_ALTERNATIVES = 64  # Braces are expanded no further than this, since each pair multiplies the patterns.


class Globs:
    def __init__(self, patterns: Iterable[str]) -> None:
        """Raises ValueError for a pattern that cannot be used."""
        lines = [line for pattern in patterns for line in _without_braces(pattern)]
        try:
            self._spec = GitIgnoreSpec.from_lines(lines, backend="re2") if lines else None
        except (ValueError, LookupError, re2.error, re.error) as error:
            raise ValueError("is not a valid gitignore pattern") from error

    def verdict(self, path: str) -> bool | None:
        """True if the path is matched, False if a `!` pattern takes it out again, None if no pattern names it."""
        if not self._spec:
            return None
        encodable = path.encode(errors="replace").decode()  # RE2 refuses a lone surrogate.
        return self._spec.check_file(encodable).include

    def __contains__(self, path: str) -> bool:
        return bool(self.verdict(path))


@lru_cache(maxsize=1024)
def globs_for(patterns: tuple[str, ...]) -> Globs:
    """For patterns that are asked about again and again."""
    return Globs(patterns)


def exactly(path: str) -> str:
    """The pattern for this one path."""
    return "/" + re.sub(r"[\\*?\[\] ]", r"\\\g<0>", path)


def _without_braces(pattern: str) -> list[str]:
    """Git knows no `*.{js,ts}` and no leading `./`, but people type both."""
    done: list[str] = []
    waiting = [pattern.removeprefix("./")]
    while waiting and len(done) + len(waiting) <= MAX_ALTERNATIVES:
        current = waiting.pop(0)
        before, _, rest = current.partition("{")
        choices, closed, after = rest.partition("}")
        if closed and "," in choices:
            waiting += [before + choice + after for choice in choices.split(",")]
        else:
            done.append(current)
    return done + waiting
