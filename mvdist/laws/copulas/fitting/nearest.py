"""The correlation matrix that is nearest to an estimate."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...._core import checks, labelling
from ...._core.checks import Array

_LEAST_EIGENVALUE = 1e-8  # far enough above rounding for every law to take it as definite
# The search has found the nearest matrix once its diagonal is 1. An eigenvalue's rounding alone
# would exceed this error beyond the largest entry.
_DIAGONAL_ERROR, _LARGEST_ENTRY = 1e-5, 1e10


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
