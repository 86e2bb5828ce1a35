"""A truncated law of very many components, as its few bounded ones and the others' regression on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._boxes import standard
from .._core import driver, memory
from .._core.checks import Array, Shape
from ..kernels.boxes.regressed import Regressed
from ..kernels.compiler.build import compiled
from ..kernels.compiler.types import kind_of
from ..kernels.laws.elliptical import LARGEST_DF, prepare_student
from .location_scale import Elliptical


class Regression:
    """Given the bounded components, a t's others have a degree of freedom more for each (Ding 2016)."""

    def __init__(
        self,
        whole: Elliptical,
        lower: Array,
        upper: Array,
        shape: Shape,
        truncate: Callable[..., Any],
    ) -> None:
        """`truncate` builds the law of the bounded components from their own law and limits."""
        self._whole, self._shape = whole, shape
        self._bounded = bounded = standard.bounded_components(lower, upper)
        standard.require_few(len(bounded))
        self._free = np.delete(np.arange(whole.dim), bounded)
        memory.require_dense((*whole._factor.batch_shape, whole.dim, len(bounded)), "a regression")
        loc = np.broadcast_to(whole._loc[..., bounded], (*shape, len(bounded)))
        self._part = whole._with(loc, whole._factor.marginal(bounded))
        self._truncated = truncate(self._part, lower[..., bounded], upper[..., bounded])
        split = whole._factor.split(bounded, self._free)
        units = np.eye(len(bounded)).reshape(
            -1, *[1] * len(whole._factor.batch_shape), len(bounded)
        )
        self._gain, self._residual = np.moveaxis(split.predict(units), 0, -1), split.residual

    @property
    def sampler(self) -> Regressed:
        whole, shape, factor = self._whole, self._shape, self._residual.for_draws(self._shape)
        df, rank = np.minimum(whole._df, LARGEST_DF), self._part._factor.rank

        def numbers(values: Any) -> Array:
            return driver.rows_of(np.asarray(values), shape, 0)

        residual = compiled(prepare_student, kind_of(factor))(
            np.zeros(len(self._free)),
            factor,
            numbers(whole._df + rank),
            numbers(np.sqrt(df / (df + rank))),
        )
        return Regressed(
            self._truncated._sampler,
            self._part._distance.record,
            residual,
            self._bounded,
            self._free,
            driver.rows_of(whole._loc, shape),
            driver.rows_of(self._gain, shape, 2),
            numbers(whole._df),
            numbers(whole._spread),
        )

    @np.errstate(all="ignore")
    def _terms(self) -> tuple[Array, Array, Array, Array]:
        """Return the bounded components' mean gap and covariance, all gains, and the residuals' weight."""
        whole, factor, count = self._whole, self._part._factor, len(self._bounded)
        mean, cov = self._truncated._moments
        gap, cov = (
            mean - self._part._loc,
            cov if cov.ndim > mean.ndim else cov[..., None] * np.eye(count),
        )
        gain = np.empty((*self._gain.shape[:-2], whole.dim, count))
        gain[..., self._bounded, :], gain[..., self._free, :] = np.eye(count), self._gain
        squares = np.moveaxis(cov + gap[..., None] * gap[..., None, :], -2, 0)
        distance = np.trace(factor.solve(squares), axis1=0, axis2=-1)  # the mean of its square
        weight = (whole._spread**2 + distance / whole._df) / (1 + (factor.rank - 2) / whole._df)
        return gap, cov, gain, weight

    def moments(self) -> tuple[Array, Array]:
        """Return the means and the variances, where those exist."""
        gap, cov, gain, weight = self._terms()
        variances = np.vecdot(gain @ cov, gain)
        variances[..., self._free] += weight[..., None] * self._residual.variances
        return self._whole._loc + np.matvec(gain, gap), variances

    def covariance(self) -> Array:
        _, cov, gain, weight = self._terms()
        total = gain @ cov @ gain.mT
        total[..., self._free[:, None], self._free] += (
            weight[..., None, None] * self._residual.covariance
        )
        return (total + total.mT) / 2
