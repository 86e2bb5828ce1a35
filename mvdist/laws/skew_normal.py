"""The multivariate skew-normal law."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks, driver, labelling, memory, selection
from .._core.checks import Array
from .._core.lazy import lazy
from .._factors import dense
from .._factors.base import MatrixLike, embedded
from ..kernels.laws.elliptical import prepare_skew_normal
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

    _singular_advice = "; take a marginal of full rank"

    def __init__(self, loc: ArrayLike, scale: MatrixLike, alpha: ArrayLike) -> None:
        parameters = {"loc": loc, "scale": scale, "alpha": alpha}
        self._labels, (loc, scale, alpha) = labelling.match(parameters, "scale")
        self._alpha = checks.floats("alpha", alpha)
        checks.require_vectors("alpha", self._alpha.shape)
        self._set_up(loc, dense.as_factor("scale", scale), {"alpha": self._alpha.shape[:-1]})
        vectors = (self._factor.variances, self._alpha)
        self._prepare(prepare_skew_normal, *(driver.rows_of(v, self._batch_shape) for v in vectors))

    def _explain(self) -> None:
        super()._explain()
        checks.vectors("alpha", self._alpha, self._dim, "scale")

    @property
    def alpha(self) -> Array:
        """The slant, of shape ``batch_shape + (dim,)``."""
        return self._broadcast(self._alpha, self._dim)

    @property
    def _weights(self) -> Array:
        """Of x - loc in the density's Phi, up to the factor in the last column of the tilt."""
        tilt = self._sampler.tilt
        return (
            tilt[0, :-1] if len(tilt) == 1 else tilt[:, :-1].reshape(*self._batch_shape, self._dim)
        )

    def _deviation(self, weights: Array) -> Array:
        """Of the weighted sum of the underlying normal, and the tilt's own noise."""
        noise = self._sampler.tilt[:, -1].reshape(self._weights.shape[:-1])
        variance = np.vecdot(weights, self._factor.times(weights))
        return np.hypot(np.sqrt(np.maximum(variance, 0)), noise)[..., None]

    @lazy
    def _offset(self) -> Array:
        """mean - loc."""
        deviation = self._deviation(self._weights)
        return _HALF_NORMAL_MEAN * self._factor.times(self._weights) / deviation

    @property
    def mean(self) -> Array:
        return self._broadcast(self._loc + self._offset, self._dim)

    @property
    def var(self) -> Array:
        return self._broadcast(self._factor.variances - self._offset**2, self._dim)

    @property
    def cov(self) -> Array:
        memory.require_dense((*self._batch_shape, self._dim, self._dim))
        shrinkage = self._offset[..., :, None] * self._offset[..., None, :]
        return self._broadcast(self._factor.covariance - shrinkage, self._dim, self._dim)

    @property
    def skewness(self) -> Array:
        """The standardised third moment of each component; NaN for a constant one."""
        with np.errstate(invalid="ignore"):
            return (4 - math.pi) / 2 * (self._offset / np.sqrt(self.var)) ** 3

    def marginal(self, idx: Any) -> Self:
        """The law of the components `idx`, in that order, which is skew-normal too."""
        kept, dropped = selection.kept(idx, self._dim, self._labels)
        factor, alpha = self._factor.marginal(kept), self._alpha[..., kept]
        if dropped.size:
            # The dropped components' part of the tilt, split by regression on the kept ones.
            others = embedded(self._weights[..., dropped], dropped, self._dim)
            explained = factor.solve(self._factor.times(others)[..., kept])
            deviation = self._deviation(others - embedded(explained, kept, self._dim))
            alpha = (self._weights[..., kept] + explained) * np.sqrt(factor.variances) / deviation
        return type(self)(self._loc[..., kept], factor, alpha)._labelled(
            labelling.take(self._labels, kept)
        )
