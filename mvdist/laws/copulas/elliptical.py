"""The Gaussian and t copulas."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._core import checks, driver
from ..._core.checks import Array
from ..._core.driver import Task
from ..._factors.dense import DenseFactor
from ...kernels.factors.cholesky import ASYMMETRY
from ...kernels.laws import elliptical, elliptical_density
from ...kernels.laws import elliptical_copulas as kernels
from . import student as _student
from .copula import Copula

_INTERPOLATION_DEGREE = 16


def _correlation(value: ArrayLike) -> DenseFactor:
    corr = checks.finite("corr", value)
    checks.square("corr", corr.shape)
    if corr.ndim != 2:
        raise ValueError(f"corr must be one matrix, not a stack of shape {corr.shape}")
    valid = np.where(np.eye(len(corr), dtype=bool), abs(corr - 1), abs(corr) - 1) <= ASYMMETRY
    checks.require(valid, "corr", "have 1 on its diagonal, and entries in [-1, 1]", corr)
    scales = np.sqrt(corr.diagonal())
    return DenseFactor.from_covariance("corr", corr / scales / scales[:, None])


def _from_tau(tau: ArrayLike, dim: int) -> Array:
    tau = checks.finite("tau", tau)
    checks.require(abs(tau) <= 1 + ASYMMETRY, "tau", "lie in [-1, 1]", tau)
    if tau.ndim == 0:
        tau = np.where(np.eye(checks.whole_number("dim", dim, 2)), 1, tau)
    return np.sin(np.pi / 2 * tau)


class _EllipticalCopula(Copula):
    _df: float

    def __init__(self, corr: ArrayLike) -> None:
        self._factor = _correlation(corr)
        self._dim = self._factor.dim

    @property
    def corr(self) -> Array:
        """The correlation matrix of the law that this is the copula of."""
        return np.where(np.eye(self._dim), 1, self._factor.covariance.clip(-1, 1))

    def _pairwise(self, values: Array) -> float | Array:
        return float(values[0, 1]) if self._dim == 2 else values

    @property
    def kendall_tau(self) -> float | Array:
        return self._pairwise(np.arcsin(self.corr) / (np.pi / 2))

    @cached_property
    def _table(self) -> Array:
        return _student.table(self._df)

    def _draw_task(self, kernel: Callable[..., None], cost: float, *extra: Any) -> Task:
        factor = self._factor
        parameters = (factor.roots, factor.which(()), factor.reach, *extra)
        return Task(
            kernel,
            parameters,
            elliptical.scratch_rows(self._dim),
            self._dim * (cost + 0.02 * self._dim),
            32,
        )

    def _evaluate(
        self, kernel: Callable[..., None], cost: float, u: Array, mode: int, *extra: Any
    ) -> Array:
        factor, rows = self._factor, elliptical_density.scratch_rows(self._dim) + 1
        factor.require_definite(" for a density")
        parameters = (mode, factor.lower, factor.which(()), float(factor.log_det), *extra)
        return driver.evaluate(
            Task(kernel, parameters, rows, self._dim * (cost + 0.02 * self._dim), 32), u, ()
        )[0]

    def _cdf(self, u: Array) -> Array:
        rows = u.reshape(-1, self._dim).clip(0, 1)
        result = rows.min(axis=1)  # right unless two components are strictly inside
        inner = (result > 0) & ((rows < 1).sum(axis=1) > 1)
        with np.errstate(over="ignore", under="ignore"):
            if self._dim == 2:
                result[inner] = _student.bivariate_cdf(
                    rows[inner], self.corr[0, 1], self._df, self._table
                )
            elif inner.any():
                result[inner] = _student.multivariate_cdf(
                    rows[inner], self.corr, self._df, self._table
                )
        return result.reshape(u.shape[:-1])


class GaussianCopula(_EllipticalCopula):
    """The dependence of a normal law.

    Parameters
    ----------
    corr : array_like, shape (d, d)
        A correlation matrix. It must be definite for a density.

    Examples
    --------
    >>> copula = GaussianCopula([[1, 0.7], [0.7, 1]])
    >>> print(copula.cdf([0.1, 0.2]).round(4), copula.pdf([0.1, 0.2]).round(4))
    0.069 1.9894
    """

    _df = _student.NORMAL_DF

    @classmethod
    def from_tau(cls, tau: ArrayLike, dim: int = 2) -> Self:
        """The copula with a matrix of Kendall's taus, or with one tau for all pairs of `dim`."""
        return cls(_from_tau(tau, dim))

    @property
    def tail_dependence(self) -> tuple[float | Array, float | Array]:
        return self._pairwise((self.corr == 1) * 1.0), self._pairwise((self.corr == 1) * 1.0)

    @property
    def cov(self) -> Array:
        return np.arcsin(self.corr / 2) / (2 * np.pi)

    def _pair(self, i: int, j: int) -> Copula:
        return GaussianCopula(self.corr[np.ix_([i, j], [i, j])])

    def _sampler(self) -> Task:
        return self._draw_task(kernels.draw_gaussian, 3)

    def _log_density(self, u: Array, mode: int) -> Array:
        return self._evaluate(kernels.gaussian_logpdf, 3, u, mode)


class StudentCopula(_EllipticalCopula):
    """The dependence of a t law, whose extremes come together even at zero correlation.

    Parameters
    ----------
    corr : array_like, shape (d, d)
        A correlation matrix. It must be definite for a density.
    df : float
        Positive degrees of freedom; ``inf`` gives the Gaussian copula.

    Examples
    --------
    >>> lower, upper = StudentCopula([[1, 0.7], [0.7, 1]], df=4).tail_dependence
    >>> round(lower, 4)
    0.3907
    """

    def __init__(self, corr: ArrayLike, df: float) -> None:
        super().__init__(corr)
        checked = checks.degrees_of_freedom(df)
        self._df = checks.scalar("df", np.minimum(checked, _student.NORMAL_DF))
        self._given_df = float(checked)

    @classmethod
    def from_tau(cls, tau: ArrayLike, df: float, dim: int = 2) -> Self:
        """The copula with a matrix of Kendall's taus, or with one tau for all pairs of `dim`."""
        return cls(_from_tau(tau, dim), df)

    @property
    def df(self) -> float:
        """The degrees of freedom."""
        return self._given_df

    @property
    def tail_dependence(self) -> tuple[float | Array, float | Array]:
        from scipy.special import stdtr

        with np.errstate(divide="ignore"):
            both = 2 * stdtr(
                self._df + 1, -np.sqrt((self._df + 1) * (1 - self.corr) / (1 + self.corr))
            )
        return self._pairwise(both), self._pairwise(both.copy())

    @property
    def cov(self) -> Array:
        """By quadrature, and for many pairs by interpolation in Kendall's tau, to about 1e-7."""

        def covariances(taus: Array) -> Array:
            return np.array([self.from_tau(tau, self._df)._pair_covariance() for tau in taus])

        taus, which = np.unique(np.arcsin(self.corr) / (np.pi / 2), return_inverse=True)
        if len(taus) <= 2 * _INTERPOLATION_DEGREE:
            values = covariances(taus)
        else:  # an odd function, so only positive taus need the quadrature
            fitted = np.polynomial.Chebyshev.interpolate(covariances, _INTERPOLATION_DEGREE, [0, 1])
            values = np.sign(taus) * fitted(abs(taus))
        return np.where(np.eye(self._dim), 1 / 12, values[which].reshape(self._dim, self._dim))

    def _pair(self, i: int, j: int) -> Copula:
        return StudentCopula(self.corr[np.ix_([i, j], [i, j])], self._df)

    def _sampler(self) -> Task:
        return self._draw_task(kernels.draw_student, 5, np.array([[self._df / 2]]), self._table)

    def _log_density(self, u: Array, mode: int) -> Array:
        return self._evaluate(kernels.student_logpdf, 20, u, mode, self._table)
