"""Copulas: laws on the unit cube with uniform margins."""

import numpy as np
from numpy.typing import ArrayLike

from . import _checks, _driver
from ._checks import Array
from ._dense import DenseFactor
from ._driver import Task
from ._law import Continuous
from .kernels import copula_density, elliptical_density
from .kernels.cholesky import ASYMMETRY


def _correlation(value: ArrayLike) -> DenseFactor:
    corr = _checks.finite("corr", value)
    _checks.square("corr", corr.shape)
    if corr.ndim != 2:
        raise ValueError(f"corr must be one matrix, not a stack of shape {corr.shape}")
    unit = (abs(corr - 1) <= ASYMMETRY) | ~np.eye(len(corr), dtype=bool)
    _checks.require(unit, "corr", "have 1 on its diagonal, and entries in [-1, 1]", corr)
    scales = np.sqrt(corr.diagonal())
    return DenseFactor.from_covariance("corr", corr / scales / scales[:, None])


class GaussianCopula(Continuous):
    """The dependence of a normal law with the correlation matrix `corr`.

    Examples
    --------
    >>> round(float(GaussianCopula([[1, 0.7], [0.7, 1]]).pdf([0.1, 0.2])), 4)
    1.9894
    """

    def __init__(self, corr: ArrayLike) -> None:
        self._factor = _correlation(corr)
        self._dim = self._factor.dim

    def _logpdf(self, x: Array) -> Array:
        factor = self._factor
        factor.require_definite(" for a density")
        parameters = (factor.lower, factor.which(()), float(factor.log_det))
        rows = elliptical_density.scratch_rows(self._dim)
        task = Task(
            copula_density.gaussian_logpdf, parameters, rows, self._dim * (3 + 0.02 * self._dim), 32
        )
        return _driver.evaluate(task, x, ())[0]
