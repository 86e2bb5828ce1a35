"""Refusing what cannot fit before it is allocated. Linux would grant it, and then kill the process."""

import contextlib
import functools
import math
import os
from pathlib import Path


class TooLargeError(ValueError, MemoryError):
    """A factor or a dense matrix that cannot fit in memory."""


@functools.cache
def capacity() -> float:
    """The machine's memory in bytes, or its container's if that is less."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError):  # Windows refuses allocations by itself
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    return min(limits)


def require(values: float, what: str, advice: str = "") -> None:
    """Check that this many 8-byte values fit."""
    if 8 * values > capacity():
        needed, available = f"{8 * values / 1e9:,.1f} GB", f"{capacity() / 1e9:,.1f} GB"
        raise TooLargeError(
            f"{what} needs at least {needed}, but this machine has {available}{advice}"
        )
