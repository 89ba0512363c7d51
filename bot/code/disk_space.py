"""How much room code takes. It never takes the last of a disk, which the database may need."""

import contextlib
import os
import shutil
from pathlib import Path

RESERVE_BYTES = 200_000_000
RESERVE_SHARE = 0.1  # of a disk that is so small that this is less


def missing_reserve(folder: Path | str) -> int:
    """How many bytes more should be free on this folder's disk. Raises `OSError`."""
    disk = shutil.disk_usage(folder)
    return max(0, min(RESERVE_BYTES, int(RESERVE_SHARE * disk.total)) - disk.free)


def is_nearly_full(folder: Path | str) -> bool:
    return missing_reserve(folder) > 0


def bytes_in(folder: Path) -> int:
    total = 0
    for parent, _folders, files in os.walk(folder):
        for name in files:
            with contextlib.suppress(OSError):  # Git renames its temporary files.
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
