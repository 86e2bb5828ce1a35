"""The adapters' short cut for a few draws, which would take less time than building a law.

Each function returns the law's own draws, or None if the call needs the law: for more draws, a
batch, or parameters that are singular or bad.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from ._core import checks
from .kernels import direct
from .kernels.compiler.options import compiled
from .kernels.laws.simplex import MAX_TRIALS

_FEW_VALUES = 1500  # from here on, a law's wider blocks repay its cost
_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)
_NEXT_WORD: dict[type, Any] = {}  # the address of next_uint64, for each kind of bit generator


def _clean(value: Any, ndim: int) -> Any:
    if not (type(value) is np.ndarray and value.dtype is _FLOAT64 and value.flags.carray):
        try:
            value = checks.floats("", value)
        except (TypeError, ValueError):
            return None
    return value if value.ndim == ndim else None


def _draw(
    kernel: Callable[..., bool],
    work: int,
    bits: Any,
    size: Any,
    dim: int,
    dtype: Any,
    *parameters: Any,
) -> Any:
    draws = 1 if size is None else size
    if type(draws) is not int or not 0 < draws * dim <= _FEW_VALUES:
        return None
    interface, out = bits.ctypes, np.empty((draws, dim), dtype)
    if type(bits) not in _NEXT_WORD:
        _NEXT_WORD[type(bits)] = ctypes.cast(interface.next_uint64, ctypes.c_void_p).value
    source, run = (interface.state_address, _NEXT_WORD[type(bits)]), compiled(kernel)
    with bits.lock:
        if not run(source, np.empty(work), out, *parameters):
            return None
    return out[0] if size is None else out


def normal(bits: Any, size: Any, mean: Any, cov: Any) -> Any:
    mean, cov = _clean(mean, 1), _clean(cov, 2)
    if mean is None or cov is None:
        return None
    return _draw(
        direct.normal, direct.elliptical_work(len(mean)), bits, size, len(mean), _FLOAT64, mean, cov
    )


def student(bits: Any, size: Any, loc: Any, shape: Any, df: Any) -> Any:
    loc, shape = _clean(loc, 1), _clean(shape, 2)
    if loc is None or shape is None or not isinstance(df, (int, float)):
        return None
    return _draw(
        direct.student,
        direct.elliptical_work(len(loc)),
        bits,
        size,
        len(loc),
        _FLOAT64,
        loc,
        shape,
        float(df),
    )


def dirichlet(bits: Any, size: Any, alpha: Any) -> Any:
    if (alpha := _clean(alpha, 1)) is None:
        return None
    return _draw(
        direct.proportions, direct.simplex_work(len(alpha)), bits, size, len(alpha), _FLOAT64, alpha
    )


def multinomial(bits: Any, size: Any, n: Any, p: Any) -> Any:
    if (
        not (isinstance(n, (int, np.integer)) and 0 <= n <= MAX_TRIALS)
        or (p := _clean(p, 1)) is None
    ):
        return None
    return _draw(
        direct.multinomial, direct.simplex_work(len(p)), bits, size, len(p), _INT64, int(n), p
    )
