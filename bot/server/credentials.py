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
from bot.github.auth import app_api
from bot.logs import configure_logging
from bot.masking import Masker
from bot.review.config import Config
from bot.review.reviewer import connect_model, default_config
from bot.settings import SAVED_CREDENTIALS, Settings, SettingsError, load_server_settings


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

    def save(self, variables: dict[str, str]) -> None:
        """Writes them owner-only, and ends the set-up."""
        lines = [f"{name}={json.dumps(value)}\n" for name, value in variables.items()]
        self._write_once(SAVED_CREDENTIALS, "".join(lines))
        (self._folder / "setup-token").unlink(missing_ok=True)

    def setup_token(self) -> str:
        """The secret in the set-up link. It is a file, so that all of a server's workers know it."""
        self._write_once("setup-token", secrets.token_urlsafe(32))
        return (self._folder / "setup-token").read_text()

    def _write_once(self, name: str, text: str) -> None:
        with tempfile.NamedTemporaryFile("w", dir=self._folder) as file:  # made owner-only
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(file.name, self._folder / name)
