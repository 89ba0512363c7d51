"""The App's credentials: from the environment, or from the file that the set-up page saves."""

import contextlib
import json
import os
import secrets
import tempfile
import threading
from dataclasses import dataclass

from bot.agent import Model
from bot.github.api import Api
from bot.github.app.auth import app_api
from bot.logs import configure_logging
from bot.masking import Masker
from bot.review.config.keys import Config
from bot.review.reviewer import connect_model, default_config
from bot.settings import SAVED_CREDENTIALS, Settings, SettingsError, load_server_settings

SETUP_TOKEN, SETUP_DRAFT = "setup-token", "setup-draft"  # in the data folder, until the App exists


@dataclass(frozen=True)
class Services:
    """All that a job needs from the outside."""

    settings: Settings
    mask: Masker
    defaults: Config
    app: Api
    model: Model

    @classmethod
    def connect(cls, settings: Settings) -> "Services":
        """Raises `SettingsError` or `ModelSetupError`."""
        if missing := settings.missing_for_app():
            raise SettingsError(f"{missing[0]} is not set, though other settings of the App are")
        return cls(settings, settings.masker(), default_config(settings), app_api(settings), connect_model(settings))


class Credentials:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.data_dir
        self._settings_at_start, self._mask_at_start = settings, settings.masker()
        self._lock = threading.Lock()
        self._services = Services.connect(settings) if settings.has_app_settings() else None

    @property
    def services(self) -> Services | None:
        """None until the App exists. Another worker may be the one that saves it, so the file is looked for anew."""
        if not self._services and (self._folder / SAVED_CREDENTIALS).exists():
            with self._lock:
                if not self._services:
                    self._services = Services.connect(load_server_settings())
                    configure_logging(self._services.mask)
        return self._services

    @property
    def settings(self) -> Settings:
        """With what the set-up page has saved since the start."""
        return services.settings if (services := self.services) else self._settings_at_start

    @property
    def mask(self) -> Masker:
        return services.mask if (services := self.services) else self._mask_at_start

    def save(self, variables: dict[str, str]) -> None:
        """Writes them owner-only, and ends the set-up. Raises `OSError`, also if some were saved before."""
        self._write(SAVED_CREDENTIALS, "".join(f"{name}={_quoted(value)}\n" for name, value in variables.items()))
        for name in (SETUP_TOKEN, SETUP_DRAFT):
            (self._folder / name).unlink(missing_ok=True)

    def setup_token(self) -> str:
        """The secret in the set-up link. It is a file, so that all of a server's workers know it."""
        if not (self._folder / SETUP_TOKEN).exists():
            with contextlib.suppress(FileExistsError):
                self._write(SETUP_TOKEN, secrets.token_urlsafe(32))
        return (self._folder / SETUP_TOKEN).read_text()

    def keep_draft(self, state: str, variables: dict[str, str]) -> None:
        """What the set-up has gathered waits here while the browser is at GitHub. Only the newest draft counts."""
        (self._folder / SETUP_DRAFT).unlink(missing_ok=True)
        self._write(SETUP_DRAFT, json.dumps({state: variables}))

    def draft(self, state: str) -> dict[str, str] | None:
        try:
            drafts: dict[str, dict[str, str]] = json.loads((self._folder / SETUP_DRAFT).read_text())
        except FileNotFoundError:
            return None
        return drafts.get(state)

    def _write(self, name: str, text: str) -> None:
        """Nobody sees half a file, and none is overwritten."""
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=self._folder) as file:  # made owner-only
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
            os.link(file.name, self._folder / name)


def _quoted(value: str) -> str:
    """dotenv expands `${NAME}` in any quotes and has no escape for it, so that `$` is a nameless variable's default."""
    escaped = value.translate({ord("\\"): "\\\\", ord('"'): '\\"', ord("\n"): "\\n", ord("\r"): "\\r"})
    return '"' + escaped.replace("${", "${:-$}{") + '"'
