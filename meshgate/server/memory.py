"""Sets the garbage collector and the allocator for a process that serves for months."""

import ctypes
import gc
import platform

_M_ARENA_MAX = -8  # from glibc's malloc.h


def settle_memory() -> None:
    """To be called once the node's code is loaded, and before its threads start."""
    # What is loaded by now stays for good, and a search makes many short-lived objects but no cycles.
    gc.freeze()
    # Each closed link leaves a cycle in aiohttp, and a higher threshold would let megabytes of those pile up.
    gc.set_threshold(4_000, 20, 20)
    if platform.libc_ver()[0] == "glibc":
        # Each thread would keep the most that it ever used. They take turns anyway, so they can share one heap.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
