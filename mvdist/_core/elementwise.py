"""Calling a law of `kernels.laws.univariate`, with NumPy's rules for shapes."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernels.compiler.build import compiled
from ..kernels.compiler.python import Refused
from ..kernels.laws.univariate import values
from ..kernels.run import Team
from . import driver, pages, threads
from .checks import FLOAT64, Shape

FEWEST = 128  # values; NumPy draws fewer in less time than our call takes
FEWEST_OF_ARRAYS = 8  # NumPy's checks of an array take ten times as long, and so this is nearly all
_LEAST_SHARE = 50_000  # values for a thread
# A parameter is broadcast or cast for one piece of a call at a time. A piece has this many values,
# which stay in the cache; or this share of all, so that a long call can use many threads.
_LEAST_PIECE, _MOST_PIECES = 1 << 17, 32
_ALONE, _NO_VALUES, _ANY_SEED = Team(1, 0), np.empty(0), (0, 0)
NUMBERS = {float, int, np.float64}
_compiled: Any = compiled


def _plain_shape(parameters: tuple[Any, ...], size: Any) -> Shape | None:
    """Return the shape of the draws, if the kernel can read the parameters as they are."""
    shapes = {
        each.shape
        if type(each) is np.ndarray and each.dtype is FLOAT64 and each.flags.carray
        else None
        for each in parameters
        if type(each) not in NUMBERS
    }
    return shape if len(shapes) == 1 and (shape := shapes.pop()) and size in (None, shape) else None


def _broadcast(parameters: tuple[Any, ...], size: Any) -> tuple[Shape, tuple[Any, ...]]:
    """Return the shape of the draws, and each parameter as one float or as a view of that shape."""
    arrays = [np.asarray(parameter) for parameter in parameters]
    if not all(np.can_cast(array.dtype, FLOAT64) for array in arrays):
        raise TypeError("NumPy takes or explains these parameters")
    shape = np.broadcast(*arrays).shape if size is None else size
    views = (each if each.shape in ((), shape) else np.broadcast_to(each, shape) for each in arrays)
    return shape, tuple(
        view if any(view.strides) or not view.size else float(view.flat[0]) for view in views
    )


def _pieces(shape: Shape) -> Iterator[tuple[Any, ...]]:
    """Yield indices that cut an array into consecutive pieces of like size."""
    most = max(_LEAST_PIECE, math.prod(shape) // _MOST_PIECES)
    axis = next(k for k in range(len(shape)) if math.prod(shape[k + 1 :]) <= most)
    length, count = shape[axis], min(shape[axis], math.ceil(math.prod(shape[axis:]) / most))
    for outer in np.ndindex(shape[:axis]):
        for i in range(count):
            yield *outer, slice(length * i // count, length * (i + 1) // count)


def _piece_of(views: tuple[Any, ...], index: Any) -> tuple[Any, ...]:
    return tuple(
        view if type(view) is float else np.ascontiguousarray(view[index], float) for view in views
    )


def _fill_in_pieces(
    kernel: Any, rng: Any, rows: NDArray[Any], pieces: list[Any], take: Callable[[Any], Any]
) -> None:
    """Fill `rows` on threads, from the parameters that `take` gives for each piece's index.

    All pieces are checked first, since a refusal must leave `rng` and `rows` as they are.
    """
    extra_word = False
    for index in pieces:
        extra_word = kernel(_ANY_SEED, 0, _NO_VALUES, take(index), extra_word, _ALONE)
    seed, first, most = driver.fix_seed(rng).words, 0, threads.default_count()
    for index in pieces:
        work = functools.partial(kernel, seed, first, piece := rows[index], take(index), extra_word)
        threads.share(work, max(1, min(most, piece.size // _LEAST_SHARE)))
        first += piece.size


def fill(rng: Any, law: type, rows: NDArray[Any], parameters: tuple[Any, ...]) -> NDArray[Any]:
    """Fill and return `rows`. Each parameter is a number, or a plain array of as many floats."""
    kernel = _compiled(values, law)
    if rows.size < 2 * _LEAST_SHARE or threads.default_count() == 1:
        kernel(rng._source, 0, rows, parameters, False, _ALONE)
    else:
        _fill_in_pieces(kernel, rng, rows, [...], lambda _: parameters)
    return rows


def draw(
    rng: Any,
    law: type,
    size: Any,
    parameters: tuple[Any, ...],
    dtype: type = np.float64,
    out: Any = None,
) -> NDArray[Any] | None:
    """The draws, or None if the call is for NumPy: a small, an unusual or a bad one."""
    are_numbers = type(parameters[0]) in NUMBERS and type(parameters[-1]) in NUMBERS
    if size is None and are_numbers:
        return None
    are_plain = True
    try:
        if type(size) is int:
            if size < FEWEST and are_numbers:
                return None
            size = (size,)
        elif type(size) is tuple and are_numbers and math.prod(size) < FEWEST:
            return None
        elif size is not None:
            size = tuple(map(operator.index, size if np.iterable(size) else (size,)))
        if not are_numbers:
            are_plain = bool(shape := _plain_shape(parameters, size))
            size, parameters = (shape, parameters) if are_plain else _broadcast(parameters, size)
        if math.prod(size) < (FEWEST if are_numbers else FEWEST_OF_ARRAYS):
            return None
        rows = pages.empty(size, dtype) if out is None else driver.checked_output(out, size, dtype)
    except (TypeError, ValueError):
        return None
    if out is not None and not are_numbers:
        # Its draws would overwrite parameters that are still to be read.
        parameters = tuple(p.copy() if np.may_share_memory(p, out) else p for p in parameters)
    try:
        if are_plain or rows.size <= _LEAST_PIECE:
            fill(rng, law, rows, parameters if are_plain else _piece_of(parameters, ...))
        else:
            take = functools.partial(_piece_of, parameters)
            _fill_in_pieces(_compiled(values, law), rng, rows, list(_pieces(size)), take)
    except Refused:
        return None
    return rows if out is None else out
