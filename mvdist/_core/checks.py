"""Turning what users hold into clean arrays, or into an error that names the cause."""

import math
import operator
import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..kernels.compiler.build import compiled
from ..kernels.inputs import LARGEST, is_within
from ..kernels.laws.elliptical import LEAST_DF
from ..kernels.laws.simplex import MAX_TRIALS

Array = NDArray[np.float64]
IndexArray = NDArray[np.int64]
Shape = tuple[int, ...]
FLOAT64 = np.dtype(np.float64)
_PLAIN = {float, int, np.float64, np.ndarray}
_FEW = 32  # values, up to which Python checks them nearly as fast as a kernel, and compiles nothing


def is_masked(value: Any) -> bool:
    """Whether it hides any entry, also as a list of masked rows."""
    if type(value) in (list, tuple):
        return not _PLAIN.issuperset(map(type, value)) and any(map(is_masked, value))
    return hasattr(value, "mask") and np.ma.is_masked(value)


def numbers(name: str, value: Any) -> NDArray[Any]:
    """`value` as an array of real numbers, in the dtype that it came in."""
    if type(value) is not np.ndarray:
        if is_masked(value):
            raise ValueError(f"{name} has masked entries; fill or drop them first")
        if hasattr(value, "tocsr"):
            raise TypeError(
                f"{name} must be dense; call .toarray(), or use GMRF for a sparse precision"
            )
        if hasattr(value, "to_dense"):
            raise TypeError(f"{name} must be an array, not {value!r}")
        if hasattr(value, "data_vars"):  # an xarray Dataset, with a variable for each component
            value = np.moveaxis(value.to_dataarray().to_numpy(), 0, -1)
        try:
            value = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if value.dtype.kind in "fiub":
        return value
    if value.dtype.kind != "O":
        raise TypeError(f"{name} must hold real numbers, not {value.dtype}")
    for item in value.flat:
        if not hasattr(item, "__float__") or isinstance(item, str | bytes | complex):
            raise TypeError(f"{name} must hold real numbers, not {reprlib.repr(item)}")
    try:
        unboxed = np.array(value.tolist())  # integers stay exact, also beyond 2^53
        return unboxed if unboxed.dtype.kind in "iu" else value.astype(np.float64)
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers that fit in float64: {error}") from None


def require(holds: Any, name: str, rule: str, values: NDArray[Any]) -> None:
    """Raise for the first entry of `values` at which `holds` is false."""
    # count_nonzero takes a quarter of the time of all() on the small arrays of a Gibbs step.
    if np.count_nonzero(holds) < values.size:
        index = first_index(~np.asarray(holds))
        raise ValueError(
            f"{name} must {rule}, but {entry(name, index)} is {values[index].item()!r}"
        )


def first_index(mask: Any) -> Shape:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def entry(name: str, index: Shape) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def floats(name: str, value: ArrayLike) -> Array:
    """A private, C-contiguous float64 copy."""
    if type(value) is np.ndarray and value.dtype is FLOAT64:
        return value.copy()
    return numbers(name, value).astype(np.float64, "C")


def finite(name: str, value: ArrayLike) -> Array:
    array = floats(name, value)
    if array.size > _FEW:
        is_sure = compiled(is_within)(array, -LARGEST, LARGEST)
    else:
        is_sure = math.isfinite(sum(array.ravel().tolist()))
    if not is_sure:
        require(np.isfinite(array), name, "be finite", array)
    return array


def variances(name: str, value: ArrayLike) -> Array:
    array = floats(name, value)
    if not compiled(is_within)(array, 0.0, LARGEST):
        require(finite(name, array) >= 0, name, "not be negative", array)
    return array


def require_vectors(name: str, shape: Shape) -> None:
    if not shape or shape[-1] == 0:
        raise ValueError(f"{name} must be a vector with at least one entry, but has shape {shape}")


def vectors(name: str, value: ArrayLike, dim: int | None = None, source: str = "") -> Array:
    """Finite vectors along the last axis, of the length `dim` that `source` sets."""
    array = finite(name, value)
    require_vectors(name, array.shape)
    if dim is not None and array.shape[-1] != dim:
        raise ValueError(
            f"{name} must have {dim} entries on its last axis to match {source}, but has shape {array.shape}"
        )
    return array


def square(name: str, shape: Shape) -> None:
    if len(shape) < 2 or shape[-1] != shape[-2] or shape[-1] == 0:
        raise ValueError(
            f"{name} must be a square matrix with at least one row, but has shape {shape}"
        )


def scalar(name: str, value: Any) -> float:
    if type(value) is float and math.isfinite(value):
        return value
    array = finite(name, value)
    if array.ndim:
        raise ValueError(f"{name} must be a single number, but has shape {array.shape}")
    return float(array)


def degrees_of_freedom(value: ArrayLike) -> Array:
    df = floats("df", value)
    require(df >= LEAST_DF, "df", f"be positive (at least {LEAST_DF})", df)
    return df


def counts(name: str, value: ArrayLike) -> IndexArray:
    """A private copy of whole numbers from 0 to 2^53."""
    if type(value) is int and 0 <= value <= MAX_TRIALS:
        return np.array(value)
    array = numbers(name, value)
    if array.dtype.kind in "fb":
        array = array.astype(np.float64)
        require(array == np.floor(array), name, "be a whole number", array)
    require((array >= 0) & (array <= MAX_TRIALS), name, "lie between 0 and 2**53", array)
    return array.astype(np.int64, order="C")


def one_of(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")


def unbatched(shape: Shape, name: str) -> None:
    if shape:
        raise ValueError(f"{name} takes one set of parameters, not a batch of shape {shape}")


def whole_number(name: str, value: Any, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, but is {number}")
    return number


def shape_of(size: Any) -> Shape:
    if size is None:
        return ()
    if type(size) is int and size >= 0:
        return (size,)
    if not np.iterable(size):
        return (whole_number("size", size),)
    return tuple(whole_number("each entry of size", length) for length in size)


def batch_shape(**shapes: Shape) -> Shape:
    """Broadcast the leading axes of the named parameters."""
    if len(distinct := {*shapes.values()} - {()}) < 2:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"batch shapes must broadcast together, but are {listed}") from None
