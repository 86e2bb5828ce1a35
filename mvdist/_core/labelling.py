"""The one rule by which labelled inputs meet, without importing the libraries that make them.

The same labels, in any order, are matched by label. With none in common, or none at all, inputs are
matched by position. With some in common, they are refused.
"""

import abc
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import checks
from .checks import IndexArray

Labels = tuple[Any, ...] | None
_NESTED, _UNLABELLED = (list, tuple), (float, int, np.ndarray, np.generic)
_NUMBERS, _PLAIN = {float, int}, {list, tuple, np.ndarray}
_BARE = {np.ndarray, type(None)}
_MOST_NAMED = 5  # in an error


class Labelled(abc.ABC):
    """A square matrix of ours, which is no array."""

    labels: Labels

    @abc.abstractmethod
    def _taken(self, kept: IndexArray) -> "Labelled":
        """The matrix of these rows and columns."""


def of(value: Any, axis: int = -1) -> Labels:
    """The labels along an axis of a pandas, xarray or polars object, or of a list of such rows."""
    while type(value) in _NESTED and value and axis == -1:
        if (
            type(value[0]) not in _NUMBERS
            and len(kinds := set(map(type, value))) > 1
            and kinds - _PLAIN
        ):
            return next(filter(None, map(of, value)), None)
        value = value[0]
    if isinstance(value, _UNLABELLED):
        return None
    if not hasattr(value, "__array__"):
        return value.labels if isinstance(value, Labelled) else None
    if hasattr(value, "data_vars"):  # an xarray Dataset, whose variables are the last axis
        return tuple(value.data_vars) if axis == -1 else None
    if hasattr(value, "iloc"):
        index = value.axes[axis]  # `value_counts` gives one level of tuples
        return tuple(index.get_level_values(0) if index.nlevels == 1 else index)
    if hasattr(value, "indexes") and value.dims:
        return tuple(value.indexes.get(value.dims[axis], ())) or None
    names = getattr(value, "column_names", None) or getattr(value, "columns", None)  # Arrow; polars
    return tuple(names) if names is not None and axis == -1 else None


def named_items(collection: Any) -> tuple[Labels, list[Any]]:
    """Return the names and values of a mapping or a table's columns, or else the items of a sequence."""
    if hasattr(collection, "items"):
        return tuple(collection.keys()), [item for _, item in collection.items()]
    if fields := getattr(collection, "_fields", None):
        return fields, list(collection)
    if hasattr(collection, "columns"):
        names = of(collection)
    else:
        names = getattr(getattr(collection, "dtype", None), "names", None)
    if names:
        return names, [collection[name] for name in names]
    return of(collection, 0) if hasattr(collection, "indexes") else None, list(collection)


def of_rows(value: Any) -> Labels:
    """Of a table's rows, or of a vector's entries."""
    return of(value, -min(value.ndim, 2)) if hasattr(value, "ndim") else None


def _is_default(labels: Labels) -> bool:
    return not labels or labels == tuple(range(len(labels)))


def _listed(labels: Iterable[Any]) -> str:
    names = [repr(label) for label in labels]
    return ", ".join(names[:_MOST_NAMED] + ["..."] * (len(names) > _MOST_NAMED)) or "none"


def order(name: str, own: Labels, wanted: Labels) -> list[int] | None:
    """Where each wanted label stands among its own, or None if nothing is to move."""
    if not own or not wanted or own == wanted or set(own).isdisjoint(wanted):
        return None
    places, known = {label: i for i, label in enumerate(own)}, set(wanted)
    if places.keys() != known:
        missing, extra = (a for a in wanted if a not in places), (a for a in own if a not in known)
        raise ValueError(
            f"{name} must have the same labels as what it meets, or none of them, but it lacks "
            f"{_listed(missing)} and adds {_listed(extra)}; reindex it, or pass an array to match by position"
        )
    for labels in (own, wanted):
        if len(labels) > len(places):
            repeated = (label for label, count in Counter(labels).items() if count > 1)
            raise ValueError(
                f"{name} cannot be matched by label, since some repeat: {_listed(repeated)}"
            )
    return [places[label] for label in wanted]


def aligned(name: str, value: Any, wanted: Labels, axis: int = -1) -> Any:
    """`value`, with its labelled axis in the wanted order."""
    if not (own := of(value, axis)):
        return value
    if type(value) in _NESTED:  # its rows must also agree with each other
        wanted = wanted if wanted and not set(own).isdisjoint(wanted) else own
        return [aligned(name, row, wanted) for row in value]
    places = order(name, own, wanted)
    return value if places is None else checks.numbers(name, value).take(places, axis)


def _aligned_matrix(name: str, value: Any, wanted: Labels) -> Any:
    """The rows follow the columns where they have the same labels, and otherwise move with them."""
    if isinstance(value, Labelled):
        places = order(name, value.labels, wanted)
        return value if places is None else value._taken(np.array(places))
    if type(value) in _NESTED and of(value[0], -2) and np.ndim(value[0]) > 1:
        return [_aligned_matrix(name, matrix, wanted) for matrix in value]
    if np.ndim(value) < 2 or np.shape(value)[-1] != np.shape(value)[-2]:
        return aligned(name, value, wanted)
    matrix, own = checks.numbers(name, aligned(name, value, None)), _of_matrix(value)
    if (rows := order(f"the rows of {name}", of(value, -2), own)) is not None:
        matrix = matrix.take(rows, -2)
    places = order(name, own, wanted)
    return matrix if places is None else matrix.take(places, -1).take(places, -2)


def _of_matrix(value: Any) -> Labels:
    rows, columns = of(value, -2) if getattr(value, "ndim", 0) > 1 else None, of(value)
    return rows if rows and _is_default(columns) and set(rows) != set(columns or ()) else columns


def match(
    parameters: dict[str, Any], matrix: str = "", first: Labels = None
) -> tuple[Labels, list[Any]]:
    """A law's labels, and its parameters in that order. `matrix` names the one that is square."""
    values = [*parameters.values()]
    for value in values:
        if type(value) not in _BARE and (of(value) or hasattr(value, "indexes")):
            break
    else:
        return first, values
    met, values = [first] if first else [], []
    for name, value in parameters.items():
        if type(value) is not np.ndarray and (
            own := _of_matrix(value) if name == matrix else of(value)
        ):
            wanted = next((labels for labels in met if not set(labels).isdisjoint(own)), own)
            value = (_aligned_matrix if name == matrix else aligned)(name, value, wanted)
            met.append(wanted)
        values.append(value)
    # pandas numbers what has no names, and those numbers must not hide another parameter's names.
    return next(
        (labels for labels in met if not _is_default(labels)), met[0]
    ) if met else None, values


def take(labels: Labels, components: IndexArray) -> Labels:
    return labels and tuple(labels[k] for k in components.tolist())


def pairs(rows: Labels, columns: Labels) -> Labels:
    """The labels of a table's cells, as pandas's `stack` has them."""
    return rows and columns and tuple(itertools.product(rows, columns))


def positions(idx: Any, labels: Labels) -> Any:
    """`idx`, with positions in place of strings and of pairs. A labelled mask is put in order."""
    are_pairs = type(labels and labels[0]) is tuple
    if type(idx) is tuple and are_pairs and idx in (labels or ()):
        idx = [idx]
    has_pairs = are_pairs and np.iterable(idx) and tuple in set(map(type, idx))
    if not has_pairs and (kind := np.asarray(idx).dtype.kind) not in "OUT":
        return aligned("idx", idx, labels) if kind == "b" else idx
    names, counts = [idx] if isinstance(idx, str) else list(idx), Counter(labels or ())
    for name in names:
        if isinstance(name, str | tuple) and counts[name] != 1:
            known = f"which are {_listed(labels)}" if labels else "which has none"
            raise ValueError(f"idx must name one label of the law, {known}, but has {name!r}")
    places = {label: i for i, label in enumerate(labels or ())}
    return [places[name] if isinstance(name, str | tuple) else name for name in names]
