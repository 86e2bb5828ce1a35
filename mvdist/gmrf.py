"""Gaussian Markov random fields."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _checks, _driver, _symmetric
from ._band import BandFactor
from ._checks import Array
from ._driver import Task
from ._law import Continuous, SampledLaw
from .kernels import gmrf
from .kernels.special import HALF_LOG_2PI

# An eigenvalue, at unit diagonal, that rounding alone could have lifted from zero.
_SINGULAR_BELOW = 1e-14


def _is_definite(factor: BandFactor, diagonal: Array) -> bool:
    """Cholesky can succeed on a singular matrix by rounding; a step of inverse iteration tells."""
    if not factor.definite:
        return False
    scales = np.sqrt(diagonal)
    probe = 1 + np.cos(np.arange(len(diagonal)) ** 2)  # irregular, so no null vector misses it
    with np.errstate(all="ignore"):
        image = factor.solve((scales * probe)[None])[0] * scales
        return bool((image * probe).sum() > _SINGULAR_BELOW * (image * image).sum())


class GMRF(SampledLaw, Continuous):
    """The normal law with a sparse precision Q, whose zeros are conditional independences.

    Parameters
    ----------
    precision : array_like or scipy.sparse, shape (n, n)
        Symmetric and positive definite.
    mean : array_like, shape (n,), optional
        Zero by default.

    Examples
    --------
    >>> from mvdist import car_precision, grid_adjacency
    >>> GMRF(car_precision(grid_adjacency(8, 8), tau=1.0, rho=0.9)).sample(10, rng=1).shape
    (10, 64)
    """

    def __init__(self, precision: Any, mean: ArrayLike | None = None) -> None:
        self._matrix, diagonal = _symmetric.precision(precision)
        self._dim = self._matrix.size
        self._mean = (
            np.zeros(self._dim)
            if mean is None
            else _checks.vectors("mean", mean, self._dim, "precision")
        )
        if self._mean.ndim != 1:
            raise ValueError(f"mean must be one vector, but has shape {self._mean.shape}")
        self._factor = BandFactor(self._matrix)
        if not _is_definite(self._factor, diagonal):
            raise ValueError("precision must be positive definite, but is singular or indefinite")

    @property
    def logdet(self) -> float:
        """The log-determinant of the precision."""
        return self._factor.logdet

    @property
    def mean(self) -> Array:
        return self._mean.copy()

    @property
    def var(self) -> Array:
        return self._factor.variances()

    @property
    def cov(self) -> Array:
        """The dense covariance. Nothing else needs memory of this size."""
        return self._factor.solve(np.eye(self._dim))

    def _sampler(self) -> Task:
        return self._factor.sampler(self._mean)

    def _logpdf(self, x: Array) -> Array:
        parameters = (self._mean, *self._matrix, self.logdet / 2 - self._dim * HALF_LOG_2PI)
        task = Task(gmrf.logpdf, parameters, gmrf.scratch_rows(self._dim), len(self._matrix.values))
        return _driver.evaluate(task, x, ())[0]
