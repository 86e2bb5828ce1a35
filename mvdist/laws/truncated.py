"""The normal and t laws within a box."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._boxes import moments, standard
from .._boxes.integration import RTOL, Tolerance, is_empty
from .._core import checks, memory
from .._core.checks import Array, Shape
from .._core.law import Continuous
from .._core.lazy import lazy
from .._factors.spectrum import diagonal
from .._factors.structured.diagonal import DiagonalFactor
from ..kernels.boxes import truncated as kernels
from ..kernels.boxes.ordering import PEAK
from ..kernels.boxes.proposal import Proposal
from ..kernels.boxes.standard import SIDE, is_identity
from ..kernels.compiler.build import compiled
from ..kernels.compiler.hints import Record
from .location_scale import Elliptical
from .regression import Regression

# The mass's log is what counts, and so a finer `atol`, or its complement's digits, would be wasted.
_MASS = Tolerance(1e-4, RTOL, of_complement=False)


class Truncated(Continuous):
    """A normal or t law, given that it lies in a box. `truncate` makes one.

    Its draws are exact and independent: by inversion if the components are independent, and
    otherwise by rejection under minimax tilting (Botev 2017).
    """

    _regression: Regression | None = None  # if it has too many components to tilt them all

    def __init__(self, whole: Elliptical, lower: Array, upper: Array) -> None:
        self._whole, self._dim, self._labels = whole, whole.dim, whole.labels
        self._batch_shape = shape = checks.batch_shape(
            law=whole.batch_shape, lower=lower.shape[:-1], upper=upper.shape[:-1]
        )
        factor, self._lower, self._upper = whole._factor, lower, upper
        self._limits, ordered = standard.limits_for(
            factor, whole._loc, whole._spread, lower, upper, shape
        )
        df = whole._df
        is_normal = (df.min(initial=np.inf) if df.ndim else float(df)) == np.inf
        if not math.prod(shape) or (
            is_normal and (self._dim == 1 or isinstance(factor, DiagonalFactor))
        ):
            if factor.singular or not ordered:
                self._sides()
            self._sampler: Any = kernels.Independent(self._limits)
            return
        if self._dim > standard.MOST_DIM:
            self._sides()
            self._regression = Regression(whole, lower, upper, shape, Truncated)
            self._sampler = self._regression.sampler
            return
        boxes = standard.boxes_for(factor, whole._df, self._sides(), shape)
        if is_normal and compiled(is_identity)(boxes.corr):
            self._sampler = kernels.Independent(self._limits)
        else:
            self._sampler = kernels.Rejection(standard.tilted(boxes), self._limits)
            self._require_acceptance(self._sampler.proposal)

    def _member(self, number: int) -> Shape:
        return tuple(map(int, np.unravel_index(number, self._batch_shape)))

    def _sides(self) -> Array:
        """Or the error for an empty box."""
        sides, counts = standard.sides_for(self._limits, self._batch_shape, closed=True)
        if counts.min(initial=0) >= 0:
            return sides
        for name, limits in (("lower", self._lower), ("upper", self._upper)):
            checks.require(limits == limits, name, "not be NaN", limits)
        lower, upper, loc = self.lower, self.upper, self._whole.loc
        constant = self._whole._factor.variances == 0
        empty = np.where(constant, (loc < lower) | (loc > upper), lower >= upper)
        index = (
            checks.first_index(empty) if empty.any() else (*self._member(int(counts.argmin())), 0)
        )
        raise ValueError(
            f"the box must not be empty, but {checks.entry('lower', index)} is {lower[index]} and "
            f"{checks.entry('upper', index)} is {upper[index]}, and the law has nothing between them"
            + "; to fix a component at a value, call conditional first, and truncate the others"
            * bool(lower[index] == upper[index] and np.isfinite(lower[index]))
        )

    def _require_acceptance(self, proposal: Proposal) -> None:
        member, rate = compiled(kernels.first_hopeless)(proposal)
        if member < 0:
            return
        box = checks.entry("the box", self._member(member))
        if not proposal.recipes[member, PEAK] > kernels.FARTHEST:
            raise ValueError(f"{box} must lie within a million standard deviations of the law")
        if not rate and proposal.merged and is_empty(proposal, member):
            raise ValueError(f"{box} must not be empty, but the singular law's support misses it")
        raise ValueError(
            f"draws in {box} would practically never be accepted: the estimated rate is {rate:.2g}, "
            f"and the least allowed is {kernels.LEAST_RATE:g}; bound fewer components, "
            "or ones that depend less on each other"
        )

    @property
    def lower(self) -> Array:
        """The lower limits, of shape ``batch_shape + (dim,)``."""
        return self._broadcast(self._lower, self._dim)

    @property
    def upper(self) -> Array:
        """The upper limits, of shape ``batch_shape + (dim,)``."""
        return self._broadcast(self._upper, self._dim)

    @lazy
    def _log_mass(self) -> Array:
        whole, lower = self._whole, self._lower
        if whole._factor.singular:  # a constant component may lie on its lower limit
            lower = np.where(whole._factor.variances > 0, lower, -np.inf)
        return whole._log_probability(lower, self._upper, _MASS)

    @property
    def log_mass(self) -> Array:
        """The log of the box's probability under the whole law, of shape `batch_shape`.

        It is good to 1e-10 for up to two bounded components or independent ones, and otherwise to 1e-3.
        """
        return self._log_mass.copy()[()]

    def _density_record(self) -> Record:
        whole = self._whole
        if whole.batch_shape not in ((), self._batch_shape):
            whole = whole._with(self._broadcast(whole._loc, self._dim), whole._factor)
        return kernels.Restricted(whole._density_record(), self._limits, self._log_mass)

    def _margin_density(self, k: int, values: Array) -> Array:
        logs, others = self._whole.marginal([k]).logpdf(values[:, None]), np.arange(self._dim) != k
        if self._dim > 1:
            given = self._whole.conditional([k], values[:, None])
            logs += given.logcdf(self._upper[others], lower=self._lower[others], atol=1, rtol=0.01)
        return np.exp(logs - self._log_mass) * (
            (values >= self._lower[k]) & (values <= self._upper[k])
        )

    @lazy
    def _tails(self) -> tuple[NDArray[np.bool_], Array]:
        """Whether each component is endless below, and above; and from which order its moments are infinite.

        Each component that is bounded thins the others' tails.
        """
        factor, df, shape = self._whole._factor, self._whole._df, self._batch_shape
        varies = factor.variances > 0
        endless = np.isinf([self.lower, self.upper]) & varies
        thinned = np.array((varies & ~endless.any(axis=0)).sum(axis=-1))
        if factor.singular and (df <= 2).any():
            sides, corr, matrices, _ = standard.boxes_for(factor, df, self._sides(), shape)
            for number, member in enumerate(np.ndindex(shape)):
                endless[:, *member], thinned[member] = moments.endless_within(
                    corr[matrices[number % len(matrices)]], sides[number].reshape(-1, SIDE)
                )
        return endless, np.where(endless.any(axis=0) & varies, (df + thinned)[..., None], np.inf)

    @property
    def _orders(self) -> Array:
        return self._tails[1]

    @lazy
    def _moments(self) -> tuple[Array, Array]:
        """Return the mean, and the covariance or, for independent or very many components, the variances."""
        loc, scales = self._limits.loc.reshape(-1, self._dim), self._limits.scales
        shape = (*self._batch_shape, self._dim)
        if self._regression:
            return self._regression.moments()
        if type(self._sampler) is kernels.Independent:
            means, second = moments.of_intervals(self._sides().reshape(-1, SIDE))
            second = (second.reshape(-1, self._dim) * scales * scales).reshape(shape)
        else:
            means, second = moments.of_boxes(
                self._sampler.proposal,
                np.where(scales > 0, self._orders.reshape(-1, self._dim), 0),
                self._sides(),
            )
            second = (second * scales[:, None] * scales[..., None]).reshape(*shape, self._dim)
        return (loc + scales * means.reshape(-1, self._dim)).reshape(shape), second

    @property
    def mean(self) -> Array:
        """Like `var` and `cov`, it is good to 1e-3 standard deviations, or to rounding if independent."""
        below, above = self._tails[0]
        infinite = np.where(below, np.where(above, np.nan, -np.inf), np.inf)
        return np.where(self._orders > 1, self._moments[0].clip(self._lower, self._upper), infinite)

    @property
    def var(self) -> Array:
        mean, second = self._moments
        finite = second if second.ndim == mean.ndim else diagonal(second)
        return np.where(self._orders > 2, finite, np.where(self._orders > 1, np.inf, np.nan))

    @property
    def cov(self) -> Array:
        memory.require_dense((*self._batch_shape, self._dim, self._dim))
        (mean, second), finite = self._moments, self._orders > 2
        second = self._regression.covariance() if self._regression else second
        cov = np.where(
            finite[..., None] & finite[..., None, :],
            second if second.ndim > mean.ndim else 0.0,
            np.nan,
        )
        return np.where(np.eye(self._dim, dtype=bool), self.var[..., None], cov)


class Truncatable(Elliptical):
    """The normal and the t get `truncate` from here, since its result is built on them."""

    def truncate(self, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf) -> Truncated:
        """The law given that every component lies between its limits.

        Each is a number or a vector, and their leading axes broadcast into the batch.

        Examples
        --------
        >>> from mvdist import MultivariateNormal
        >>> law = MultivariateNormal([0, 0], [[1, 0.5], [0.5, 1]]).truncate(6)
        >>> bool(law.sample(1000, rng=1).min() > 6), law.mean.round(4)
        (True, array([6.2264, 6.2264]))
        """
        return Truncated(
            self, self._limit("lower", lower, -np.inf), self._limit("upper", upper, np.inf)
        )
