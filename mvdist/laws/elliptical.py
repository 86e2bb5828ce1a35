"""The multivariate normal and t laws."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks, driver
from .._core.checks import Array
from .._core.driver import Task
from .._factors.dense import DenseFactor, Split
from ..kernels.laws import elliptical as draws
from ..kernels.laws import elliptical_density as densities
from ..kernels.laws.simplex import LARGEST
from .location_scale import Elliptical


class MultivariateNormal(Elliptical):
    """The normal law, with density ``exp(-q / 2) / sqrt(det(2 pi cov))`` at squared distance q.

    Parameters
    ----------
    mean : array_like, shape (..., d)
    cov : array_like, shape (..., d, d)
        Symmetric and positive semi-definite.
    allow_singular : bool, optional
        Give a singular law a density on its support. It samples either way.

    Examples
    --------
    >>> law = MultivariateNormal([0.5, -0.3], [[1.5, 0.8], [0.8, 1.0]])
    >>> law.sample(1000, rng=1).shape
    (1000, 2)
    >>> law.conditional([1], [1.5]).mean.round(2)
    array([1.94])
    """

    def __init__(self, mean: ArrayLike, cov: ArrayLike, *, allow_singular: bool = False) -> None:
        self._place("mean", mean, DenseFactor.from_covariance("cov", cov), allow_singular)

    @classmethod
    def _from_factor(
        cls, mean: ArrayLike, factor: DenseFactor, allow_singular: bool = False
    ) -> Self:
        law = cls.__new__(cls)
        law._place("mean", mean, factor, allow_singular)
        return law

    @classmethod
    def from_cholesky(cls, mean: ArrayLike, factor: ArrayLike) -> Self:
        """The law with covariance ``factor @ factor.T``, for a lower triangular `factor`."""
        return cls._from_factor(mean, DenseFactor.from_cholesky("factor", factor))

    @classmethod
    def from_precision(cls, mean: ArrayLike, precision: ArrayLike) -> Self:
        """The law whose covariance is the inverse of the positive definite `precision`."""
        return cls._from_factor(mean, DenseFactor.from_precision("precision", precision))

    @classmethod
    def from_canonical(cls, b: ArrayLike, precision: ArrayLike) -> Self:
        """The law with the given precision whose mean solves ``precision @ mean = b``."""
        factor = DenseFactor.from_precision("precision", precision)
        b = checks.vectors("b", b, factor.dim, "precision")
        checks.batch_shape(b=b.shape[:-1], precision=factor.batch_shape)
        return cls._from_factor((factor.root @ (factor.root.mT @ b[..., None]))[..., 0], factor)

    @property
    def mean(self) -> Array:
        return self._broadcast(self._loc, self._dim)

    @property
    def var(self) -> Array:
        return self._broadcast(self._factor.variances, self._dim)

    @property
    def cov(self) -> Array:
        return self._broadcast(self._factor.covariance, self._dim, self._dim)

    def _derived(self, loc: Array, factor: DenseFactor) -> Self:
        return self._from_factor(loc, factor, self._allow_singular)

    def _half_square_radius(self, log_outside: float) -> float:
        return -log_outside

    def _given(self, loc: Array, split: Split, observed_loc: Array, values: Array) -> Self:
        return self._derived(loc, self._factor.like(split.residual_root))

    def _sampler(self) -> Task:
        return self._draw_task(draws.draw_normal, 0)

    @cached_property
    def _peak_rows(self) -> Array:
        return driver.columns_of(self._batch_shape, self._normal_peak)

    def _logpdf(self, x: Array) -> Array:
        return self._evaluate_logpdf(
            self._density_task(densities.quadratic, self._peak_rows, -0.5), x
        )


class MultivariateT(Elliptical):
    """Student's t law: ``loc + z / sqrt(w / df)``, for z normal and w chi-square with `df`.

    Parameters
    ----------
    loc : array_like, shape (..., d)
    shape : array_like, shape (..., d, d)
        The covariance of z. The law's own is ``shape * df / (df - 2)``.
    df : array_like, shape (...)
        Positive degrees of freedom; ``inf`` gives the normal law.
    allow_singular : bool, optional
        Give a singular law a density on its support. It samples either way.

    Examples
    --------
    >>> MultivariateT([0, 0], [[1, 0.6], [0.6, 1]], df=4).var
    array([2., 2.])
    """

    def __init__(
        self, loc: ArrayLike, shape: ArrayLike, df: ArrayLike, *, allow_singular: bool = False
    ) -> None:
        self._build(loc, DenseFactor.from_covariance("shape", shape), df, allow_singular)

    def _build(
        self, loc: ArrayLike, factor: DenseFactor, df: ArrayLike, allow_singular: bool
    ) -> Self:
        self._df = checks.degrees_of_freedom(df)
        self._place("loc", loc, factor, allow_singular, df=self._df.shape)
        # At this df the chi-square's spread is far below rounding, so it stands in for inf.
        self._half_df = driver.columns_of(self._batch_shape, np.minimum(self._df, LARGEST) / 2)
        return self

    @classmethod
    def _from_factor(
        cls, loc: ArrayLike, factor: DenseFactor, df: ArrayLike, allow_singular: bool
    ) -> Self:
        return cls.__new__(cls)._build(loc, factor, df, allow_singular)

    def _derived(self, loc: Array, factor: DenseFactor) -> Self:
        return self._from_factor(loc, factor, self._df, self._allow_singular)

    @property
    def mean(self) -> Array:
        """NaN for df <= 1."""
        return self._broadcast(np.where(self._df[..., None] > 1, self._loc, np.nan), self._dim)

    def _second_moments(self, df: Array, shape: Array, diagonal: Any) -> Array:
        with np.errstate(all="ignore"):
            infinite = np.where(diagonal & (df > 1), np.inf, np.nan)
            return np.where(df > 2, shape / (1 - 2 / df), infinite)

    @property
    def var(self) -> Array:
        """Infinite for 1 < df <= 2, and NaN below."""
        variances = self._factor.variances
        moments = self._second_moments(self._df[..., None], variances, True)
        return self._broadcast(np.where(variances > 0, moments, 0.0), self._dim)

    @property
    def cov(self) -> Array:
        """For df <= 2, `var` on the diagonal and NaN off it."""
        varies = self._factor.variances > 0
        moments = self._second_moments(
            self._df[..., None, None], self._factor.covariance, np.eye(self._dim, dtype=bool)
        )
        return self._broadcast(
            np.where(varies[..., :, None] & varies[..., None, :], moments, 0.0),
            self._dim,
            self._dim,
        )

    def _half_square_radius(self, log_outside: float) -> float:
        return self._half_df.item() * math.expm1(min(-log_outside / self._half_df.item(), 700))

    def _given(self, loc: Array, split: Split, observed_loc: Array, values: Array) -> Self:
        """It has a degree of freedom more for each observed component (Ding 2016)."""
        observed = MultivariateNormal._from_factor(observed_loc, split.observed)
        distance, rank = observed._distance(values), split.observed.rank
        df = np.minimum(self._df, LARGEST)
        spread = np.where(
            self._df < np.inf, np.hypot(np.sqrt(df), distance) / np.sqrt(df + rank), 1.0
        )
        factor = self._factor.like(spread[..., None, None] * split.residual_root)
        return self._from_factor(loc, factor, self._df + rank, self._allow_singular)

    def _sampler(self) -> Task:
        if self._df.size == 1 and self._df.item() == math.inf:
            return self._draw_task(draws.draw_normal, 0)
        return self._draw_task(draws.draw_t, 3, self._half_df)

    @cached_property
    def _terms(self) -> Array:
        return driver.columns_of(self._batch_shape, self._normal_peak, self._df, self._factor.rank)

    def _logpdf(self, x: Array) -> Array:
        return self._evaluate_logpdf(self._density_task(densities.t_logpdf, self._terms), x)

    def _far_logpdf(self, log_q: Array, far: Any) -> Array:
        centre = driver.evaluate(
            self._density_task(densities.t_logpdf, self._terms), self._loc, self._batch_shape
        )[0]
        peak, df, rank = (
            np.broadcast_to(term, far.shape)[far] for term in (centre, self._df, self._factor.rank)
        )
        with np.errstate(all="ignore"):
            values = peak - (df + rank) / 2 * np.logaddexp(0, log_q - np.log(df))
        return np.where(df < np.inf, values, super()._far_logpdf(log_q, far))
