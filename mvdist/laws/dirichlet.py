"""The Dirichlet law."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import driver
from .._core.checks import Array
from .._core.driver import Task
from .._core.law import Continuous
from ..kernels.laws import count_density, dirichlet
from ..kernels.laws import simplex as checks
from . import simplex as _simplex


class Dirichlet(Continuous):
    """The law on the simplex whose density is proportional to ``prod(x ** (alpha - 1))``.

    Parameters
    ----------
    alpha : array_like, shape (..., K)
        Non-negative concentrations. A category with alpha 0 is always 0, and the density is that
        of the others.

    Examples
    --------
    >>> Dirichlet([2, 5, 3]).mean
    array([0.2, 0.5, 0.3])
    """

    def __init__(self, alpha: ArrayLike) -> None:
        self._alpha, self._sums, self._least_weight = _simplex.concentrations(alpha)
        self._batch_shape, self._dim = self._alpha.shape[:-1], self._alpha.shape[-1]

    @property
    def mean(self) -> Array:
        return self._alpha / self._sums[..., None]

    @property
    def var(self) -> Array:
        return _simplex.trial_variances(self._alpha, self._sums) / (self._sums[..., None] + 1)

    @property
    def cov(self) -> Array:
        return _simplex.trial_covariance(self._alpha, self._sums) / (
            self._sums[..., None, None] + 1
        )

    def marginal(self, idx: ArrayLike) -> Self:
        """The law of the categories `idx`, in that order, and of a last one that pools the rest."""
        return type(self)(_simplex.pooled(self._alpha, idx))

    def _margin_density(self, k: int, values: Array) -> Array:
        return self.marginal([k]).pdf(np.c_[values, 1 - values])

    def _sampler(self) -> Task:
        any_small = self._least_weight < 1
        parameters = (self._alpha.reshape(-1, self._dim), any_small)
        rows = dirichlet.scratch_rows(self._dim, any_small)
        return Task(dirichlet.draw_dirichlet, parameters, rows, 3 * self._dim, width=32)

    @cached_property
    def _density_parameters(self) -> tuple[Any, ...]:
        careful = bool(self._sums.max(initial=0) >= count_density.PLAIN_BELOW)
        present = self._alpha > 0
        each = _simplex.gamma_terms(self._alpha, careful).sum(axis=-1, where=present)
        constant = _simplex.gamma_terms(self._sums, careful) - each
        terms = driver.columns_of(self._batch_shape, constant, self._sums, present.sum(axis=-1))
        alpha = self._alpha.reshape(-1, self._dim)
        return checks.sum_tolerance(self._dim), careful, alpha, _simplex.log(alpha), terms

    def _logpdf(self, x: Array) -> Array:
        rows = count_density.scratch_rows(self._dim)
        task = Task(count_density.dirichlet_logpdf, self._density_parameters, rows, 2 * self._dim)
        return driver.evaluate(task, x, self._batch_shape)[0]
