"""Whether the server can keep its jobs and its record of spending."""

import os
from collections.abc import Iterator
from pathlib import Path

from bot.checkup.notes import Note
from bot.data_folder import is_shared
from bot.settings import Settings, SettingsError

STORAGE_SETTINGS = {"DATABASE_URL"}


def check_storage(settings: Settings) -> Iterator[Note]:
    # Slow to import, and a terminal user never gets here.
    from bot.server.app import throw_away_disk_warning
    from bot.server.database import Database, revisions

    if not _can_hold_files(_nearest_existing(settings.data_dir)):
        yield Note(
            "problem",
            f"The data folder {settings.data_dir} cannot be written.",
            "Set CHECKREIN_DATA_DIR to a folder that this user owns.",
        )
    elif settings.data_dir.is_dir() and is_shared(settings.data_dir):
        text = f"The data folder {settings.data_dir} is shared with other users."
        yield Note("problem", text, "Set CHECKREIN_DATA_DIR to a new folder inside it.")
    try:
        database = Database(settings)
        try:
            revision = database.revision()
        finally:
            database.engine.dispose()
    except SettingsError as error:
        yield Note("problem", str(error), "Check that the database runs, and that DATABASE_URL names it and its user.")
        return
    name = f"SQLite at {database.file}" if database.file else "PostgreSQL"
    if database.file and not _can_write(database.file, settings.data_dir):
        yield Note("problem", f"{name} cannot be written.", "Create its folder, and let this user write there.")
    elif revision == revisions()[-1]:
        yield Note("ok", f"{name} is up to date.")
    else:
        yield Note("ok", f"{name} is {'older than this release' if revision else 'new'}; the server prepares it.")
    if warning := throw_away_disk_warning(database):
        text, _, remedy = warning.rpartition(". ")
        yield Note("warning", f"{text}.", remedy)


def _can_write(file: Path, data_dir: Path) -> bool:
    if file.parent == data_dir and not data_dir.is_dir():  # the server makes that one folder
        return _can_hold_files(_nearest_existing(data_dir))
    return _can_hold_files(file.parent) and (not file.exists() or os.access(file, os.W_OK))


def _nearest_existing(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if os.path.exists(each))


def _can_hold_files(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)
