"""Makes the server give large pieces of memory back to the system as soon as they are freed."""

import ctypes
import platform

# These are the options' numbers in glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
LARGE_BYTES = 256 * 1024


def release_large_blocks() -> None:
    """Once glibc has freed a large block, such as a monorepo's tree, it keeps twice as much for each thread.

    Naming the size from which a block counts as large turns that off. Other C libraries do not do it.
    """
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
        glibc.mallopt(M_TRIM_THRESHOLD, LARGE_BYTES)
