"""Keeps a key that stands in the code out of what the model writes about it.

`Masker` knows our own credentials and the shapes of well-known keys. Any other key is known only by how the code uses
it. The model can repeat only what it was shown, so all of that is looked through.
"""

import re
import threading
from collections.abc import Iterator

from bot.masking import MASK, Masker

LEAST_SWITCHES = 5  # between letters and digits; a name such as `X509Certificate2` has fewer
_ABOUT_A_SECRET = re.compile(r"key|secret|token|passw|pwd|passphrase|credential|auth|bearer|signature|dsn", re.I)
_ASSIGNMENT = re.compile(
    r"""
    (?: (?P<password>secret|secret[_-]?key|password|passwd|pwd|passphrase) | key | token )
    ["']? \s{0,20} (?::=|=>|[:=]) \s{0,20}
    (?: ["'] (?P<quoted>[^"'\s]{8,200}) ["'] | (?P<bare>[\w!#%&*+/=@^-]{8,200}) \s*$ )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_VARIABLE = re.compile(r"[A-Za-z_]+")
_PLACEHOLDER = re.compile(r"[A-Z_]+|.*[${<].*")  # the name of the variable that holds it, or a template
_UNBROKEN = re.compile(r"[A-Za-z0-9]{16}")  # a name that long has underscores or dashes
_WORD = re.compile(r"[\w+-]{12,}={0,2}", re.ASCII)
_SWITCH = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")


class SecretKeeper:
    """One for each review. Call it to mask a text."""

    def __init__(self, mask: Masker) -> None:
        self._mask = mask
        self._lock = threading.Lock()
        self._secrets: set[str] = set()

    def __call__(self, text: str) -> str:
        with self._lock:
            repeated = [secret for secret in self._secrets if secret in text]
        for secret in sorted(repeated, key=len, reverse=True):
            text = text.replace(secret, MASK)
        return self._mask(text)

    def look_through(self, shown: str) -> None:
        """Notes the keys and passwords in a text that the model is shown."""
        found = [secret for line in shown.split("\n") if _ABOUT_A_SECRET.search(line) for secret in _secrets_in(line)]
        with self._lock:
            self._secrets.update(found)

    def look_through_quote(self, quote: str, finding: str) -> None:
        """The code may give no hint of what a value is, and the finding then does."""
        if _ABOUT_A_SECRET.search(finding):
            with self._lock:
                self._secrets.update(_random_words(quote))


def _secrets_in(line: str) -> Iterator[str]:
    yield from _random_words(line)
    for found in _ASSIGNMENT.finditer(line):
        value = found["quoted"] or found["bare"]
        only_names_it = _PLACEHOLDER.fullmatch(value) or (found["bare"] and _VARIABLE.fullmatch(value))
        # A password can be any word, but a `key` is often a dictionary's.
        if not only_names_it and (found["password"] or _UNBROKEN.search(value)):
            yield value


def _random_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if len(_SWITCH.findall(word)) >= LEAST_SWITCHES]
