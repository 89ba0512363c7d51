"""Makes the server give memory back to the system soon after it is freed."""

import ctypes
import platform

# These are the options' numbers in glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8
LARGE_BYTES = 256 * 1024
ARENAS = 2


def keep_little_free_memory() -> None:
    """Left alone, glibc gives each thread a heap, and keeps twice the largest freed block in each.

    Such a block can be a monorepo's tree. Naming the size from which a block counts as large turns that off, and
    Python's threads gain little from heaps of their own. Other C libraries need neither.
    """
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
        glibc.mallopt(M_TRIM_THRESHOLD, LARGE_BYTES)
        glibc.mallopt(M_ARENA_MAX, ARENAS)
