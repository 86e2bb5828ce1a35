"""The multivariate skew-normal law."""

import math
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks, driver
from .._core.checks import Array
from .._core.driver import Task
from .._factors.dense import DenseFactor
from ..kernels.laws import elliptical as draws
from ..kernels.laws import elliptical_density as densities
from .location_scale import LocationScale

_HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)


class MultivariateSkewNormal(LocationScale):
    """The skew-normal law of Azzalini and Capitanio (1999), in their (xi, Omega, alpha).

    Its density is ``2 phi(x - loc; scale) Phi(alpha @ ((x - loc) / sqrt(diag(scale))))``.

    Parameters
    ----------
    loc : array_like, shape (..., d)
    scale : array_like, shape (..., d, d)
        Symmetric and positive semi-definite; definite for a density.
    alpha : array_like, shape (..., d)
        The slant. Zero gives the normal law.

    Examples
    --------
    >>> MultivariateSkewNormal([0, 0], [[1, 0.5], [0.5, 1]], [5, -2]).skewness.round(3)
    array([0.454, 0.   ])
    """

    def __init__(self, loc: ArrayLike, scale: ArrayLike, alpha: ArrayLike) -> None:
        self._build(loc, DenseFactor.from_covariance("scale", scale), alpha)

    def _build(self, loc: ArrayLike, factor: DenseFactor, alpha: ArrayLike) -> Self:
        alpha = checks.vectors("alpha", alpha, factor.dim, "scale")
        self._place("loc", loc, factor, False, alpha=alpha.shape[:-1])
        # The tilt is weights @ (x - loc) / noise, split so that both stay finite for any alpha.
        largest = np.maximum(abs(alpha).max(axis=-1, keepdims=True), 1)
        self._weights = alpha / largest / np.where(factor.scales > 0, factor.scales, np.inf)
        self._noise = np.broadcast_to(1 / largest, (*self._weights.shape[:-1], 1))
        self._tilt = driver.rows_of(
            np.concatenate([self._weights, self._noise], axis=-1), self._batch_shape
        )
        return self

    def _spread(self, weights: Array, root: Array) -> tuple[Array, Array]:
        """The weights on standard normals of ``weights @ root @ z``, and its deviation with the noise."""
        loadings = (weights[..., None, :] @ root)[..., 0, :]
        return loadings, np.hypot(np.hypot.reduce(loadings, axis=-1, keepdims=True), self._noise)

    @cached_property
    def _offset(self) -> Array:
        """mean - loc."""
        loadings, spread = self._spread(self._weights, self._factor.root)
        return _HALF_NORMAL_MEAN * (self._factor.root @ (loadings / spread)[..., None])[..., 0]

    @property
    def mean(self) -> Array:
        return self._broadcast(self._loc + self._offset, self._dim)

    @property
    def var(self) -> Array:
        return self._broadcast(self._factor.variances - self._offset**2, self._dim)

    @property
    def cov(self) -> Array:
        shrinkage = self._offset[..., :, None] * self._offset[..., None, :]
        return self._broadcast(self._factor.covariance - shrinkage, self._dim, self._dim)

    @property
    def skewness(self) -> Array:
        """The standardised third moment of each component; NaN for a constant one."""
        with np.errstate(invalid="ignore"):
            return (4 - math.pi) / 2 * (self._offset / np.sqrt(self.var)) ** 3

    def marginal(self, idx: ArrayLike) -> Self:
        """The law of the components `idx`, in that order, which is skew-normal too."""
        kept, dropped = checks.kept_components(idx, self._dim)
        weights, spread = self._weights[..., kept], self._noise
        if dropped.size:
            factor, gain, residual_root = self._factor.split(kept, dropped)
            weights = weights + (self._weights[..., None, dropped] @ gain)[..., 0, :]
            spread = self._spread(self._weights[..., dropped], residual_root)[1]
        else:
            factor = self._factor.marginal(kept)
        alpha = weights * factor.scales / spread
        return type(self).__new__(type(self))._build(self._loc[..., kept], factor, alpha)

    def _sampler(self) -> Task:
        return self._draw_task(draws.draw_skew_normal, 2, self._tilt)

    def _logpdf(self, x: Array) -> Array:
        peak = driver.columns_of(self._batch_shape, self._normal_peak)
        task = self._density_task(densities.skew_normal_logpdf, peak, self._tilt)
        return self._evaluate_logpdf(task, x, " for a density; take a marginal of full rank")
