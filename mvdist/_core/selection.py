"""The components that a marginal keeps, or that a conditional observes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import checks, labelling
from .checks import IndexArray
from .labelling import Labels


def components(idx: Any, dim: int, labels: Labels) -> tuple[IndexArray, IndexArray]:
    """The components that `idx` chooses, in its order, and the others, in theirs."""
    given = np.array(checks.numbers("idx", labelling.positions(idx, labels)), ndmin=1, copy=None)
    if given.dtype == bool and given.shape == (dim,):
        given = np.flatnonzero(given)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise TypeError(
            f"idx must list integers or labels, or be a mask of {dim} booleans, not {idx!r}"
        )
    everything, is_left = np.arange(dim), np.empty(dim, bool)
    try:
        chosen = everything[given.astype(np.int64)]
    except IndexError:
        checks.require(
            (given >= -dim) & (given < dim), "idx", f"name components below {dim}", given
        )
    is_left.fill(True)
    is_left[chosen] = False
    others = everything[is_left]
    if len(chosen) + len(others) > dim:
        uses = np.bincount(chosen)
        raise ValueError(
            f"idx must not repeat a component, but has {uses.argmax()} {uses.max()} times"
        )
    return chosen, others


def kept(idx: Any, dim: int, labels: Labels) -> tuple[IndexArray, IndexArray]:
    """`components` for a marginal."""
    chosen, others = components(idx, dim, labels)
    if not chosen.size:
        raise ValueError("idx must name at least one component")
    return chosen, others


def observation(
    idx: Any, values: Any, dim: int, labels: Labels
) -> tuple[IndexArray, IndexArray, NDArray[Any]]:
    """The observed components, the free ones, and the values in their own dtype, for a conditional."""
    observed, free = components(idx, dim, labels)
    if not free.size:
        raise ValueError(f"idx must leave a component free, but names all {dim}")
    values = labelling.aligned("values", values, labelling.take(labels, observed))
    array = np.array(checks.numbers("values", values), ndmin=1, copy=None)
    if array.shape[-1] != observed.size:
        raise ValueError(
            f"values must have {observed.size} entries to match idx, but has shape {array.shape}"
        )
    return observed, free, array
