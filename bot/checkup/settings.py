"""Reads the settings so that every wrong one is named, not only the first."""

import os
from collections.abc import Iterator

from bot.checkup.notes import Note
from bot.review.reviewer import default_config
from bot.settings import Settings, SettingsError, load_server_settings, load_terminal_settings, variable_of

_REMEDY = "Correct it in the environment or in `.env`. docs/settings.md describes each setting."


def read_settings() -> tuple[Settings | None, dict[str, str]]:
    """The settings with each wrong one unset, and the mistakes by variable. None if a `.env` file is unreadable."""
    variables, before = set(map(variable_of, Settings.model_fields)), dict(os.environ)
    mistakes: dict[str, str] = {}
    try:
        while True:
            try:
                return _load(), mistakes
            except OSError as error:  # a folder that this user may not enter
                return None, mistakes | {"": f"{error.filename} cannot be read: {error.strerror}"}
            except SettingsError as error:
                name = str(error).split()[0].rstrip(":")
                if name not in variables or name in mistakes:
                    return None, mistakes | {"": str(error)}
                mistakes[name] = str(error)
                os.environ[name] = " "  # wins over any file, and then counts as unset
    finally:
        for name in mistakes:
            del os.environ[name]
        os.environ.update({name: before[name] for name in mistakes if name in before})


def _load() -> Settings:
    settings = load_server_settings()
    if not (settings.has_app_settings() or settings.anthropic_api_key):
        terminal = load_terminal_settings()  # someone who only reviews from the terminal keeps the key there
        if terminal.anthropic_api_key or terminal.provider != "anthropic":
            settings = terminal
    settings.private_key()
    return settings


def check_settings(settings: Settings | None, mistakes: dict[str, str]) -> Iterator[Note]:
    notes = [Note("problem", mistake, _REMEDY) for mistake in mistakes.values()]
    if not settings:
        yield from notes
        yield Note("skipped", "Nothing else is checked until the settings can be read.")
        return
    try:
        default_config(settings)
    except SettingsError as error:
        notes.append(Note("problem", str(error), "Correct that file, or unset CHECKREIN_DEFAULT_CONFIG."))
    except OSError as error:
        notes.append(Note("problem", f"CHECKREIN_DEFAULT_CONFIG: {error.strerror}", "Let this user read that file."))
    if not mistakes and not settings.has_app_settings():
        notes += _check_terminal_key(settings)
    yield from notes or [Note("ok", "Every setting is valid.")]


def _check_terminal_key(settings: Settings) -> Iterator[Note]:
    try:
        if settings.anthropic_api_key and not load_terminal_settings().anthropic_api_key:
            yield Note(
                "warning",
                "`checkrein review` and `checkrein eval` do not read the file that holds ANTHROPIC_API_KEY.",
                f"Export the key, or put it in {settings.data_dir / '.env'}.",
            )
    except SettingsError as error:
        yield Note("problem", f"For `checkrein review`: {error}", f"Correct {settings.data_dir / '.env'}.")
