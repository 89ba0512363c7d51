"""Who may do what on a pull request: give commands, close a finding, and be heard in a thread."""

from bot.pulls import gate
from bot.pulls.forge import Forge
from bot.pulls.pull import Pull
from bot.review.config.keys import Config
from bot.review.findings.finding import Finding


class Maintainers:
    """The people with write access. The forge is asked about each person once, and only when it matters."""

    def __init__(self, forge: Forge) -> None:
        self._forge = forge
        self._known: dict[str, bool] = {}

    def __contains__(self, login: str | None) -> bool:
        """Raises `ForgeError`."""
        if not login:
            return False
        if login not in self._known:
            self._known[login] = self._forge.can_write(login)
        return self._known[login]


def may_command(login: str | None, maintainers: Maintainers) -> bool:
    """Commands spend money and lift blocks. This covers `/review dismiss` too, and re-running the check."""
    return login in maintainers


def may_close(login: str | None, finding: Finding, config: Config, maintainers: Maintainers) -> bool:
    """By a tick, by resolving its thread, or by a reply that convinces the verifier.

    Whoever the forge lets do that may close a finding, unless it blocks the merge. Then only a maintainer may.
    """
    return not gate.blocks(finding, config.fail_on) or login in maintainers


def may_object(login: str | None, pull: Pull, config: Config, maintainers: Maintainers) -> bool:
    """Whether this person's reply in a finding's thread is weighed, which costs money."""
    if config.outside_contributors and login == pull.author:
        return True
    return login in maintainers
