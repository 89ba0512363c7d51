"""The data folder holds credentials and private code, so only its owner may enter."""

import errno
import os
import stat
from pathlib import Path

from bot.settings import SettingsError


def is_shared(folder: Path) -> bool:
    """Like /tmp, or another user's: closing it would lock others out, or cannot be done."""
    facts = folder.stat()
    return bool(facts.st_mode & stat.S_ISVTX or (facts.st_mode & 0o077 and os.geteuid() not in (0, facts.st_uid)))


def private_folder(folder: Path) -> Path:
    """Makes the data folder, or one inside it, and lets only this user in."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if is_shared(folder):
            raise PermissionError(errno.EPERM, "it is shared with other users")
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise SettingsError(
            f"CHECKREIN_DATA_DIR cannot be made private ({error.strerror}): name a new folder where this user can write"
        ) from None
    return folder
