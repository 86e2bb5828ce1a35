"""Correlation matrices: the nearest one to an estimate, and the one behind given Pearson correlations."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._core import checks, labelling
from ..._core.checks import Array, IndexArray
from ..._core.labelling import Labels
from . import moments
from .margins import Margin
from .moments import Ladder

_LEAST_EIGENVALUE = 1e-8  # far enough above rounding for every law to take it as definite
# The search has found the nearest matrix once its diagonal is 1. An eigenvalue's rounding alone
# would exceed this error beyond the largest entry.
_DIAGONAL_ERROR, _LARGEST_ENTRY = 1e-5, 1e10
_REACH_ERROR = 1e-4  # of a range's ends
_PAIRS = 4096  # at a time


def nearest_correlation(matrix: ArrayLike) -> Any:
    """The correlation matrix nearest to `matrix` in Frobenius norm, with no eigenvalue below about 1e-8.

    It mends an estimate that is indefinite, as one from pairwise data can be. A DataFrame or a
    DataArray comes back as one. It maximises the dual of the problem (Malick 2004).

    Examples
    --------
    >>> nearest_correlation([[1, 1, 0], [1, 1, 1], [0, 1, 1]])[0].round(4)
    array([1.    , 0.7607, 0.1573])
    """
    labels, (given,) = labelling.match({"matrix": matrix}, "matrix")
    given = checks.finite("matrix", given)
    checks.square("matrix", given.shape)
    checks.unbatched(given.shape[:-2], "nearest_correlation")
    nearest = np.where(np.eye(len(given)), 1, given / 2 + given.T / 2)
    if abs(nearest).max() > _LARGEST_ENTRY:
        raise ValueError(_too_large(nearest))
    if np.linalg.eigvalsh(nearest)[0] < _LEAST_EIGENVALUE / 2:
        nearest = _projected(nearest)
    like: Any = matrix
    if hasattr(like, "iloc"):
        return type(like)(nearest, index=list(labels or ()), columns=list(labels or ()))
    if hasattr(like, "indexes"):
        return like.copy(data=nearest).assign_coords(
            {axis: list(labels) for axis in like.dims} if labels else {}
        )
    return nearest


def _too_large(matrix: Array) -> str:
    return (
        f"matrix must be near a correlation matrix's scale, but has an entry of {abs(matrix).max():.3g}, "
        "at which rounding hides the nearest; divide a covariance by its standard deviations first"
    )


def _projected(matrix: Array) -> Array:
    from scipy.optimize import minimize

    def root(shifts: Array) -> Array:
        values, vectors = np.linalg.eigh(matrix + np.diag(shifts))
        return vectors * np.sqrt(values.clip(0))

    def dual(shifts: Array) -> tuple[float, Array]:
        squares = root(shifts) ** 2
        return np.square(squares.sum(axis=0)).sum() / 2 - shifts.sum(), squares.sum(axis=1) - 1

    options = {"ftol": 0, "gtol": 1e-10, "maxcor": 30}
    rows = root(
        minimize(dual, np.zeros(len(matrix)), method="L-BFGS-B", jac=True, options=options).x
    )
    if not abs(np.vecdot(rows, rows) - 1).max() <= _DIAGONAL_ERROR:
        raise ValueError(_too_large(matrix))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return np.where(np.eye(len(matrix)), 1, (1 - _LEAST_EIGENVALUE) * (rows @ rows.T))


class _Pearson:
    """Margins' Pearson correlations under a Gaussian copula."""

    def __init__(self, margins: Sequence[Margin], gaussian: Callable[[float], Any]) -> None:
        self._gaussian, variances = gaussian, np.empty(len(margins))
        for k, margin in enumerate(margins):
            variances[k] = margin.variance
            if not 0 < variances[k] < np.inf:
                raise ValueError(
                    f"{margin.name} must have a positive, finite variance, not {variances[k]}"
                )
        self._deviations = np.sqrt(variances)
        ladders = {margin: Ladder.of(margin) for margin in set(margins)}
        series = {margin: ladder.hermite() for margin, ladder in ladders.items()}
        self._ladders = [ladders[margin] for margin in margins]
        self._series = np.array([series[margin] for margin in margins]) / self._deviations[:, None]

    def of_pair(self, rho: float, i: int, j: int) -> float:
        scale = self._deviations[i] * self._deviations[j]
        return (
            moments.covariance(self._gaussian(rho), self._ladders[i], self._ladders[j], scale)
            / scale
        )

    def by_series(self, i: IndexArray, j: IndexArray, wanted: Array) -> Array:
        """The copula's correlations, or NaN where they are beyond the series."""
        from scipy.optimize.elementwise import find_root

        def miss(rho: Array, i: IndexArray, j: IndexArray, wanted: Array) -> Array:
            return moments.normal_covariances(self._series[i], self._series[j], rho) - wanted

        ends = np.zeros(len(wanted)), np.copysign(moments.SERIES_UP_TO, wanted)
        return find_root(
            miss,
            (np.minimum(*ends), np.maximum(*ends)),
            args=(i, j, wanted),
            tolerances={"xatol": 1e-9},
        ).x


def behind(
    pearson: Array, margins: Sequence[Margin], labels: Labels, gaussian: Callable[[float], Any]
) -> Array:
    """The matrix of the Gaussian copula that gives the margins these correlations, pair by pair."""
    from scipy.optimize import brentq

    reach, corr = _Pearson(margins, gaussian), np.eye(len(margins))
    rows, columns = np.nonzero(np.triu(pearson, 1))
    for first in range(0, len(rows), _PAIRS):
        pairs = rows[first : first + _PAIRS], columns[first : first + _PAIRS]
        corr[pairs] = reach.by_series(*pairs, pearson[pairs])
    for i, j in np.argwhere(np.isnan(corr)).tolist():
        wanted, (least, most) = pearson[i, j], (reach.of_pair(end, i, j) for end in (-1, 1))
        if not least - _REACH_ERROR <= wanted <= most + _REACH_ERROR:
            pair = f"corr[{labels[i]!r}, {labels[j]!r}]" if labels else f"corr[{i}, {j}]"
            raise ValueError(
                f"{pair} is {wanted}, but those two margins can only have a correlation "
                f"from {least:.4f} to {most:.4f}"
            )
        corr[i, j] = end = math.copysign(1, wanted)
        if least < wanted < most:
            corr[i, j] = brentq(
                lambda rho, *at: reach.of_pair(rho, *at) - pearson[at], 0.9 * end, end, (i, j), 1e-7
            )
    return corr + np.triu(corr, 1).T
