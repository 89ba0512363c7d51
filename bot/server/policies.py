"""The config layers above a repository. A change to either applies without a restart."""

import logging
import threading
from collections import defaultdict
from dataclasses import dataclass
from time import monotonic

from bot.code.source import text_of
from bot.github.answers import GitHubError
from bot.github.api import Api
from bot.github.app.auth import InstallationToken
from bot.github.owner_policy import POLICY_REPO, out_of_reach, read_policy_files
from bot.pulls.forge import StoredFile
from bot.pulls.repo_config import layer_of
from bot.review.config.file import OPERATORS_FILE, ConfigFile, read_config, unreadable_config
from bot.settings import Settings

KEPT_SECONDS = 180
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Known:
    files: list[StoredFile]
    until: float


class Policies:
    """One for each server process."""

    def __init__(self, settings: Settings, app: Api) -> None:
        self._operators_file = settings.default_config
        self._app = app
        self._known: dict[tuple[int, str], _Known] = {}  # by installation and owner
        self._locks: defaultdict[tuple[int, str], threading.Lock] = defaultdict(threading.Lock)

    def above(self, repo: str, installation: int, *, will_retry: bool) -> ConfigFile:
        """Raises `ForgeError` in an outage, if the job will be tried again."""
        defaults = self._operators_layer()
        owner = repo.partition("/")[0]
        try:
            return layer_of(self._policy_files(installation, owner), defaults)
        except GitHubError as error:
            if error.is_transient and will_retry:
                raise
            return out_of_reach(owner, error, defaults)

    def _operators_layer(self) -> ConfigFile:
        """A mistake that is made after the start is treated like one in any other layer."""
        if not self._operators_file:
            return ConfigFile()
        try:
            return read_config(text_of(self._operators_file.read_bytes()), ConfigFile(), OPERATORS_FILE)
        except OSError as error:
            log.error("%s could not be read: %s", OPERATORS_FILE, error)
            return unreadable_config("could not be read", ConfigFile(), OPERATORS_FILE)

    def _policy_files(self, installation: int, owner: str) -> list[StoredFile]:
        key = (installation, owner.lower())
        with self._locks[key]:  # a burst of reviews asks once
            known = self._known.get(key)
            if not known or known.until < monotonic():
                known = _Known(self._read(installation, owner), monotonic() + KEPT_SECONDS)
                self._known[key] = known
            return known.files

    def _read(self, installation: int, owner: str) -> list[StoredFile]:
        """With a token of its own, since a review's token is for that review's repository alone."""
        try:
            self._app.get(f"/repos/{owner}/{POLICY_REPO}/installation")
        except GitHubError as error:
            if error.status == 404 and not error.is_transient:  # it does not exist, or the App is not installed on it
                return []
            raise
        token = InstallationToken(self._app, installation, POLICY_REPO)
        return read_policy_files(Api(self._app.connections, token), owner)
