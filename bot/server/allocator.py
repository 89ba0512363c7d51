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
    """Left alone, glibc gives each thread a heap, and each heap keeps twice the largest block that was freed.

    Such a block can be a monorepo's tree. With fixed thresholds, a large block and a heap's large free end go back to
    the system at once. Python's threads gain little from heaps of their own. Other C libraries need none of this.
    """
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
        glibc.mallopt(M_TRIM_THRESHOLD, LARGE_BYTES)
        glibc.mallopt(M_ARENA_MAX, ARENAS)
