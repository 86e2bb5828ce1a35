"""What the laws of the form loc + root z share: placing, densities, marginals and conditionals."""

import abc
import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks, driver
from .._core.checks import Array, IndexArray, Shape
from .._core.driver import Task
from .._core.law import Continuous
from .._factors.dense import DenseFactor, Split
from .._factors.spectrum import EPS
from ..kernels.laws import elliptical as draws
from ..kernels.laws import elliptical_density as densities
from ..kernels.maths.special import HALF_LOG_2PI

_PRODUCT_WIDTH = 32  # draws that share each pass over a factor too large for the cache
_BY_MEMBER_FROM = 4  # the dimension from which gathering factors costs more than scattering rows


class LocationScale(Continuous):
    """A law built on loc + root z, for standard normals z."""

    _blur: Any = (
        0.0  # the error in `loc` that conditioning a singular law leaves, for each component
    )

    def _place(
        self, name: str, loc: ArrayLike, factor: DenseFactor, allow_singular: bool, **others: Shape
    ) -> None:
        self._loc = checks.vectors(name, loc, factor.dim, factor.name)
        self._factor, self._dim, self._allow_singular = factor, factor.dim, allow_singular
        if self._loc.ndim > 1 or factor.batch_shape or any(others.values()):
            shapes = {name: self._loc.shape[:-1], factor.name: factor.batch_shape}
            self._batch_shape = checks.batch_shape(**shapes, **others)
        self._loc_rows = driver.rows_of(self._loc, self._batch_shape)
        self._which = factor.which(self._batch_shape)

    def _task(self, kernel: Any, parameters: tuple[Any, ...], rows: int, cost: float) -> Task:
        dim, stacked = self._dim, len(self._which) > 1
        cost += dim * dim * (0.1 if stacked else 0.02)
        return Task(
            kernel, parameters, rows, cost, _PRODUCT_WIDTH, stacked and dim >= _BY_MEMBER_FROM
        )

    def _draw_task(self, kernel: Any, cost: float, *extra: Any) -> Task:
        parameters = (self._loc_rows, self._factor.roots, self._which, self._factor.reach, *extra)
        return self._task(kernel, parameters, draws.scratch_rows(self._dim), cost + 1.5 * self._dim)

    def _density_task(self, kernel: Any, *extra: Any) -> Task:
        parameters = (self._loc_rows, self._factor.lower, self._which, *extra)
        return self._task(kernel, parameters, densities.scratch_rows(self._dim), 1 + self._dim)

    @cached_property
    def _normal_peak(self) -> Array:
        return -0.5 * self._factor.log_det - HALF_LOG_2PI * self._factor.rank

    @abc.abstractmethod
    def marginal(self, idx: ArrayLike) -> Self:
        """The law of the components `idx`, in that order."""

    def _margin_density(self, k: int, values: Array) -> Array:
        return self.marginal([k]).pdf(values[:, None])

    def _evaluate_logpdf(
        self,
        task: Task,
        x: Array,
        advice: str = " for a density, unless the law is built with allow_singular=True",
    ) -> Array:
        if not self._allow_singular:
            self._factor.require_definite(advice)
        values, any_far = driver.evaluate(task, x, self._batch_shape)
        if any_far:
            far = np.isnan(values)
            values[far] = self._far_logpdf(self._log_squared_distance(x, far), far)
        return self._on_support(x, values, -np.inf)

    def _on_support(self, x: Array, values: Array, elsewhere: float) -> Array:
        if self._factor.singular:
            np.copyto(
                values,
                elsewhere,
                where=self._factor.off_support(x, self._loc, self._blur) & ~np.isnan(values),
            )
        return values

    def _far_logpdf(self, log_q: Array, far: Any) -> Array:
        """The log-density at the points `far`, where the squared distance overflows."""
        return np.where(np.isnan(log_q), np.nan, -np.inf)

    def _log_squared_distance(self, x: Array, chosen: Any) -> Array:
        """At the chosen points, scaled first so that nothing overflows."""
        factor, shape = self._factor, (*chosen.shape, self._dim)
        x, loc = np.broadcast_to(x, shape)[chosen], np.broadcast_to(self._loc, shape)[chosen]
        which = np.broadcast_to(
            np.arange(len(factor.lower)).reshape(factor.batch_shape), chosen.shape
        )[chosen]
        gap = np.where(np.isfinite(x), x / 2 - loc / 2, 0.0)
        exponents = (
            np.frexp(gap)[1] - np.frexp(np.diagonal(factor.lower, axis1=1, axis2=2)[which])[1]
        )
        exponent = np.max(exponents, axis=1, where=gap != 0, initial=0)
        origin = np.zeros((1, self._dim))
        task = self._density_task(densities.quadratic)._replace(
            parameters=(origin, factor.lower, which, np.zeros((1, 1)), 1.0)
        )
        with np.errstate(divide="ignore", under="ignore"):
            q = driver.evaluate(task, np.ldexp(gap, -exponent[:, None]), which.shape)[0]
            log_q = np.log(q) + 2 * math.log(2) * (exponent + 1)
        return np.where(
            np.isnan(x).any(axis=1),
            np.nan,
            np.where(np.isinf(x).any(axis=1) | np.isnan(q), np.inf, log_q),
        )


class Elliptical(LocationScale):
    """A law whose density depends on the Mahalanobis distance alone."""

    def mahalanobis(self, x: ArrayLike) -> Array:
        """The distance ``sqrt((x - loc)' S^-1 (x - loc))``, for the covariance or shape matrix S.

        It is not squared. Off the support of a singular law, it is infinite.
        """
        x = driver.points(x, self._dim)
        return self._on_support(x, self._distance(x), np.inf)[()]

    def _distance(self, x: Array) -> Array:
        task = self._density_task(densities.quadratic, np.zeros((1, 1)), 1.0)
        values, any_far = driver.evaluate(task, x, self._batch_shape)
        np.sqrt(values, out=values)
        if any_far:
            far = np.isnan(values)
            with np.errstate(over="ignore"):
                values[far] = np.exp(self._log_squared_distance(x, far) / 2)
        return values

    @abc.abstractmethod
    def _half_square_radius(self, log_outside: float) -> float:
        """Half the squared distance beyond which two components have this log-probability."""

    def _level_set(self, probability: float, directions: Array) -> Array:
        """In two dimensions, the points in these directions on the ellipse that holds `probability`."""
        radius = math.sqrt(2 * self._half_square_radius(math.log1p(-probability)))
        return self._loc + radius * directions @ self._factor.root.T

    @abc.abstractmethod
    def _derived(self, loc: Array, factor: DenseFactor) -> Self:
        """A law of this kind with another location and matrix."""

    @abc.abstractmethod
    def _given(self, loc: Array, split: Split, observed_loc: Array, values: Array) -> Self:
        """The conditional law, whose location is known."""

    def _blur_at(self, components: IndexArray) -> Array:
        return np.broadcast_to(self._blur, self._loc.shape)[..., components]

    def marginal(self, idx: ArrayLike) -> Self:
        """The law of the components `idx`, in that order."""
        kept, _ = checks.kept_components(idx, self._dim)
        law = self._derived(self._loc[..., kept], self._factor.marginal(kept))
        law._blur = self._blur_at(kept)
        return law

    def conditional(self, idx: ArrayLike, values: ArrayLike) -> Self:
        """The law of the other components, in their order, given that those at `idx` equal `values`.

        Leading axes of `values` make a batch.
        """
        observed, free, values = checks.observation(idx, values, self._dim)
        checks.batch_shape(values=values.shape[:-1], law=self._batch_shape)
        if not observed.size:
            return self._derived(self._loc + values.sum(axis=-1, keepdims=True), self._factor)
        split, centre, blur = (
            self._factor.split(observed, free),
            self._loc[..., observed],
            self._blur_at(observed),
        )
        if (
            split.observed.singular
            and (stray := split.observed.off_support(values, centre, blur)).any()
        ):
            row = checks.entry("values", checks.first_index(stray))
            raise ValueError(
                f"values must be possible under the singular law, but {row} lies off its support"
            )
        law = self._given(
            self._loc[..., free] + np.matvec(split.gain, values - centre), split, centre, values
        )
        if self._factor.singular:
            carried = np.matvec(
                abs(split.gain), blur + 4 * EPS * np.maximum(abs(values), abs(centre))
            )
            law._blur = (
                self._blur_at(free)
                + carried
                + self._factor.blur_given(observed, free, values - centre)
            )
        return law
