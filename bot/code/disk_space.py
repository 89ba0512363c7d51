"""Code never takes the last of a disk, which the database may need."""

import shutil
from pathlib import Path

RESERVE_BYTES = 200_000_000
RESERVE_SHARE = 0.1  # of a disk that is so small that this is less


def is_nearly_full(folder: Path | str) -> bool:
    """Raises `OSError`."""
    disk = shutil.disk_usage(folder)
    return disk.free < min(RESERVE_BYTES, RESERVE_SHARE * disk.total)
