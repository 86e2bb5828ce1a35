"""The one place that sets JIT options and the disk cache.

``fastmath`` stays off everywhere: it would make results depend on the CPU, and `isnan` false.
"""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import numpy as np
from numba import config, njit, types
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


def _input(dtype: types.Type, ndim: int) -> types.Array:
    return types.Array(dtype, ndim, "C", readonly=True)


# A kernel's annotations are its one compiled signature. Writable arrays match the read-only types.
Vector = Annotated[NDArray[np.float64], _input(types.float64, 1)]
Matrix = Annotated[NDArray[np.float64], _input(types.float64, 2)]
Stack = Annotated[NDArray[np.float64], _input(types.float64, 3)]
Indices = Annotated[NDArray[np.int64], _input(types.int64, 1)]
Seed = Annotated[NDArray[np.uint64], _input(types.uint64, 1)]
OutVector = Annotated[NDArray[np.float64], types.float64[::1]]
OutMatrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
OutStack = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]
OutIndices = Annotated[NDArray[np.int64], types.int64[::1]]
OutCounts = Annotated[NDArray[np.int64], types.int64[:, ::1]]
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# Kernels allocate nothing, so they need no reference counting (`_nrt`), in or out of hot loops.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def inline(function: Function) -> Function:
    """Compile an element-level function into its callers, where its vectors stay in registers."""
    return cast(Function, njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile a pass that only other compiled code calls."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Mark an entry point, which releases the GIL. Python calls it through `compiled`."""
    return cast(Function, njit(nogil=True, **_OPTIONS)(function))


def compiled(entry: Function) -> Function:
    """Return a kernel, loaded from the disk cache or compiled for its annotations on first use."""
    return cast(Function, _compile(entry))


@functools.cache
def _compile(entry: Any) -> Any:
    parameters = inspect.signature(entry.py_func).parameters.values()
    signature = [_SCALARS.get(p.annotation) or p.annotation.__metadata__[0] for p in parameters]
    with global_compiler_lock:
        if tuple(signature) not in entry.overloads:
            with contextlib.suppress(RuntimeError):  # nowhere writable: compile in every process
                entry._cache = _Cache(entry.py_func)
            entry.compile(tuple(signature))
        entry.disable_compile()
    return entry


def _fingerprint() -> str:
    digest = hashlib.sha256(repr(config.BOUNDSCHECK).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


# Taken at import, so that it describes the code in memory even if files change later.
_FINGERPRINT = _fingerprint()


class _CacheFiles(caching.CompileResultCacheImpl):
    """Names files after all kernel sources: Numba alone misses an edit to a callee's file."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{_FINGERPRINT}"


class _Cache(caching.FunctionCache):
    _impl_class = _CacheFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base method first imports the whole compiler and scipy.linalg, which doubles the
        # start-up time. Machine code that allocates nothing needs neither.
        with contextlib.suppress(OSError):
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk must not fail a draw
            super().save_overload(sig, data)
