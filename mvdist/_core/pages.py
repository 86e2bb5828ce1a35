"""Memory for results. On Linux, the first touch of its pages can take longer than the draws."""

import ctypes
import mmap
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .checks import Shape

_FEWEST_BYTES = 400_000  # below, asking the system about the pages would show
_MOST_BYTES = 1 << 25  # above, NumPy's own huge pages cover nearly all
_HUGE_PAGE = 1 << 21
_MOST_WASTE = 1 / 3  # of a result's size, in the unused end of its last huge page
_MADV_POPULATE_WRITE = 23  # before Linux 5.14 it fails, which does no harm
_LIBC: Any = ctypes.CDLL(None) if sys.platform == "linux" else None


def _is_untouched(page: int) -> bool:
    resident = ctypes.c_ubyte(1)
    _LIBC.mincore(ctypes.c_void_p(page), ctypes.c_size_t(1), ctypes.byref(resident))
    return not resident.value & 1


def empty(shape: Shape, dtype: type) -> NDArray[Any]:
    """`numpy.empty`, but without a page fault for each 4 KB. It may be a view."""
    array: NDArray[Any] = np.empty(shape, dtype)
    if not _FEWEST_BYTES < (size := array.nbytes) < _MOST_BYTES or not _LIBC:
        return array
    address = array.ctypes.data
    if not _is_untouched((address + size // 2) & -mmap.PAGESIZE):
        return array
    if (waste := -size % _HUGE_PAGE) <= _MOST_WASTE * size:
        # NumPy asks for huge pages from 4 MB on. The part before the first is never touched.
        room = np.empty(size + waste + _HUGE_PAGE, np.uint8)
        first = -(start := room.ctypes.data) % _HUGE_PAGE
        # Otherwise results are being freed, and `array` will be reused once it has been touched.
        if _is_untouched(start + first + size + waste - mmap.PAGESIZE):
            return np.ndarray(shape, dtype, room, first)
    _LIBC.madvise(
        ctypes.c_void_p(address & -mmap.PAGESIZE), ctypes.c_size_t(size), _MADV_POPULATE_WRITE
    )
    return array
