"""The one place that sets JIT options.

``fastmath`` stays off everywhere: it would make results depend on the CPU, and `isnan` false.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from . import callees
from .cache import DiskCache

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
Table = Annotated[NDArray[np.int64], _input(types.int64, 2)]
OutTable = Annotated[NDArray[np.int64], types.int64[:, ::1]]
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# Kernels allocate nothing, so they need no reference counting (`_nrt`), in or out of hot loops.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def inline(function: Function) -> Function:
    """Compile an element-level function into its callers, where its vectors stay in registers."""
    callees.register(function, {**_OPTIONS, "forceinline": True})
    return function


def subroutine(function: Function) -> Function:
    """Compile a pass that only other compiled code calls."""
    callees.register(function, _OPTIONS)
    return function


def kernel(function: Function) -> Function:
    """Mark an entry point, which releases the GIL. Python calls it through `compiled`."""
    return cast(
        Function, njit(nogil=True, pipeline_class=callees.PlainPipeline, **_OPTIONS)(function)
    )


def callee(entry: Function) -> Function:
    """A kernel's source as a subroutine of another."""
    return subroutine(cast(Any, entry).py_func)


def numba_type(annotation: Any) -> types.Type:
    return _SCALARS.get(annotation) or annotation.__metadata__[0]


def _compile(entry: Any) -> Any:
    """Return a kernel, loaded from the disk cache or compiled for its annotations on first use."""
    parameters = inspect.signature(entry.py_func).parameters.values()
    signature = [numba_type(parameter.annotation) for parameter in parameters]
    with global_compiler_lock:
        if tuple(signature) not in entry.overloads:
            with contextlib.suppress(RuntimeError):  # nowhere writable: compile in every process
                entry._cache = DiskCache(entry.py_func)
            entry.compile(tuple(signature))
        entry.disable_compile()
    return entry


compiled: Callable[[Function], Function] = functools.cache(_compile)
