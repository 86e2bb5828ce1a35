"""What the laws of the form loc + root z share: parameters, densities, marginals and conditionals."""

import abc
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from .._boxes.integration import ATOL, RTOL, Tolerance
from .._boxes.probability import log_probability
from .._core import checks, driver, labelling, selection
from .._core.checks import Array, IndexArray, Shape
from .._core.law import Continuous
from .._core.lazy import lazy
from .._factors.base import Factored, Split
from .._factors.spectrum import EPS
from ..kernels.compiler.build import compiled
from ..kernels.compiler.hints import Factor, Record
from ..kernels.compiler.python import Refused
from ..kernels.compiler.types import kind_of
from ..kernels.laws.copulas.elliptical_chain import Chain, Forward, Inverse
from ..kernels.laws.elliptical_density import Distance
from .chains import chain_of, uniforms


class LocationScale(Continuous):
    """A law built on loc + root z, for standard normals z."""

    _loc_name: ClassVar[str] = "loc"
    _singular_advice: ClassVar[str] = ", unless the law is built with allow_singular=True"
    _allow_singular = False
    _blur: Any = 0.0  # the error in each component of `loc` that singular conditioning leaves

    def _set_up(
        self, loc: ArrayLike, factor: Factored, others: dict[str, Shape] | None = None
    ) -> None:
        """`others` has the batch shapes of the law's further parameters."""
        self._loc = checks.floats(self._loc_name, loc)
        self._factor, self._dim = factor, factor.dim
        if self._loc.ndim != 1 or factor.batch_shape or (others and any(others.values())):
            checks.require_vectors(self._loc_name, self._loc.shape)
            shapes = {self._loc_name: self._loc.shape[:-1], factor.name: factor.batch_shape}
            self._batch_shape = checks.batch_shape(**shapes, **(others or {}))

    def _prepare(self, prepare: Any, *parameters: Any) -> None:
        batch_shape = self._batch_shape
        loc = driver.rows_of(self._loc, batch_shape) if batch_shape else self._loc
        factor = self._factor.for_draws(batch_shape)
        try:
            self._sampler = compiled(prepare, kind_of(factor))(loc, factor, *parameters)
        except Refused:
            self._explain()
            raise

    def _explain(self) -> None:
        """Raise the error for the parameter that the kernel refused."""
        checks.vectors(self._loc_name, self._loc, self._dim, self._factor.name)

    @property
    def loc(self) -> Array:
        """The location, of shape ``batch_shape + (dim,)``."""
        return self._broadcast(self._loc, self._dim)

    @property
    def _loc_rows(self) -> Array:
        return self._sampler.loc

    def _factor_for_density(self) -> Factor:
        slack = 4 * EPS * abs(self._loc) + self._blur if self._factor.singular else self._loc
        return self._factor.for_density(self._batch_shape, slack)

    def _density_record(self) -> Record:
        if not self._allow_singular:
            self._factor.require_definite(f" for a density{self._singular_advice}")
        return self._sampler._replace(loc=self._loc_rows, factor=self._factor_for_density())

    @abc.abstractmethod
    def marginal(self, idx: Any) -> Self:
        """The law of the components `idx`, in that order."""

    def _margin_density(self, k: int, values: Array) -> Array:
        return self.marginal([k]).pdf(values[:, None])


class Elliptical(LocationScale):
    """A law whose density depends on the Mahalanobis distance alone."""

    _df = np.array(np.inf)
    # The shape is the factor's matrix times the square of this, so that conditionals share a factor.
    _spread = np.array(1.0)

    @property
    def rank(self) -> IndexArray:
        """The dimension of the support, of shape `batch_shape`."""
        return self._broadcast(self._factor.rank)[()]

    @lazy
    def _distance(self) -> driver.Evaluator:
        return driver.Evaluator(
            Distance(self._loc_rows, self._factor_for_density()), self._batch_shape
        )

    def mahalanobis(self, x: ArrayLike) -> Array:
        """The distance ``sqrt((x - loc)' S^-1 (x - loc))``, for the covariance or shape matrix S.

        It is not squared. Off the support of a singular law, it is infinite.
        """
        return self._distance(driver.points(x, self._dim, self._labels))[()]

    def logcdf(
        self,
        x: ArrayLike,
        *,
        lower: ArrayLike | None = None,
        atol: float = ATOL,
        rtol: float = RTOL,
    ) -> Array:
        """The log of `cdf`, which is finite where that underflows. The tolerances are the probability's."""
        tolerance, upper = Tolerance.checked(atol, rtol), driver.points(x, self._dim, self._labels)
        return self._log_probability(self._limit("lower", lower, -np.inf), upper, tolerance)[()]

    def cdf(
        self,
        x: ArrayLike,
        *,
        lower: ArrayLike | None = None,
        atol: float = ATOL,
        rtol: float = RTOL,
    ) -> Array:
        """The probability that every component is above `lower` and at most `x`.

        Limits may be infinite, and `lower` may be a number. Their leading axes broadcast against
        `batch_shape`. With one or two bounded components, the result is good to a relative 1e-10.
        With more, its error is within both `atol` and `rtol` times itself; where that would take
        too long, a ValueError gives the estimate so far.

        Examples
        --------
        >>> from mvdist import MultivariateNormal
        >>> print(f"{MultivariateNormal([0, 0], [[1, -0.9], [-0.9, 1]]).cdf([-2, -2]):.4g}")
        3.739e-21
        """
        with np.errstate(under="ignore"):
            return np.exp(self.logcdf(x, lower=lower, atol=atol, rtol=rtol))

    def rosenblatt(self, x: ArrayLike) -> Array:
        """Each component's distribution function given the earlier ones: independent uniforms, for draws."""
        points = driver.points(x, self._dim, self._labels)
        checks.require(np.isfinite(points), "x", "be finite", points)
        return self._chained(Forward, points)

    def inverse_rosenblatt(self, u: ArrayLike) -> Array:
        """The points whose `rosenblatt` is `u`. It turns Sobol points, or ``1 - u``, into draws."""
        return self._chained(Inverse, uniforms(u, self._dim, self._labels))

    @lazy
    def _chains(self) -> dict[float, Chain]:
        parts = self._loc, self._spread, self._batch_shape
        return {
            df: chain_of(self._factor, df, *parts)
            for df in np.unique(self._df).tolist() or [np.inf]
        }

    def _chained(self, direction: type, points: Array) -> Array:
        images = None
        for df, chain in self._chains.items():
            own = driver.Evaluator(direction(chain), self._batch_shape, (self._dim,))(points)
            images = own if images is None else np.where(self._df[..., None] == df, own, images)
        return cast(Array, images)

    def _limit(self, name: str, value: ArrayLike | None, default: float) -> Array:
        if value is None or isinstance(value, float):
            return np.full(self._dim, default if value is None else value)
        is_plain = type(value) is np.ndarray
        limits = checks.floats(
            name, value if is_plain else labelling.aligned(name, value, self._labels)
        )
        if limits.shape[-1:] == (self._dim,):
            return limits
        if limits.shape[-1:] in ((), (1,)):
            limits = limits * np.ones(self._dim)
        return driver.points(limits, self._dim, None, name)

    def _log_probability(self, lower: Array, upper: Array, tolerance: Tolerance) -> Array:
        return log_probability(
            self._factor, self._loc, self._spread, self._df, lower, upper, tolerance
        )

    @abc.abstractmethod
    def _half_square_radius(self, log_outside: float) -> float:
        """Half the squared distance beyond which two components have this log-probability."""

    @abc.abstractmethod
    def _with(self, loc: Array, factor: Factored) -> Self:
        """A law of this kind with another location and matrix."""

    def _conditioned(self, loc: Array, split: Split, observed: IndexArray, values: Array) -> Self:
        """The conditional law, whose location is known."""
        return self._with(loc, split.residual)

    def _restricted(self, kept: IndexArray) -> Self:
        law = self._with(self._loc.take(kept, -1), self._factor.marginal(kept))
        law._labels, law._blur = labelling.take(self._labels, kept), self._blur_at(kept)
        return law

    def _blur_at(self, components: IndexArray) -> Any:
        return self._blur if type(self._blur) is float else self._blur[..., components]

    def marginal(self, idx: Any) -> Self:
        """The law of the components `idx`, in that order."""
        kept, _ = selection.kept(idx, self._dim, self._labels)
        return self._restricted(kept)

    def conditional(self, idx: Any, values: ArrayLike) -> Self:
        """The law of the other components, in their order, given that those at `idx` equal `values`.

        Leading axes of `values` make a batch.
        """
        observed, free, values = selection.observation(idx, values, self._dim, self._labels)
        values = checks.finite("values", values)
        shape = values.shape[:-1]
        if self._batch_shape:
            shape = checks.batch_shape(values=shape, law=self._batch_shape)
        if not observed.size:
            law = self._with(np.broadcast_to(self._loc, (*shape, self._dim)), self._factor)
            law._labels, law._blur = self._labels, self._blur
            return law
        split, gaps = self._factor.split(observed, free), values - self._loc.take(observed, -1)
        if self._factor.singular:
            self._require_possible(self._restricted(observed).mahalanobis(values))
        law = self._conditioned(
            self._loc.take(free, -1) + split.predict(gaps), split, observed, values
        )
        law._labels = labelling.take(self._labels, free)
        if self._factor.singular:
            rounding = self._blur_at(observed) + 4 * EPS * (abs(values) + abs(gaps))
            law._blur = (
                self._blur_at(free)
                + split.spread(rounding)
                + self._factor.blur_given(observed, free, gaps)
            )
        return law

    @staticmethod
    def _require_possible(distances: Array) -> None:
        if np.isinf(distances).any():
            row = checks.entry("values", checks.first_index(np.isinf(distances)))
            raise ValueError(
                f"values must be possible under the singular law, but {row} lies off its support"
            )
