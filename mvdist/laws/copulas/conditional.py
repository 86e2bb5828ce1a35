"""A copula's law on the cube, given some of its components."""

import abc
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._boxes.integration import ATOL, DEFAULT, RTOL, Tolerance
from ..._core import driver, labelling, memory
from ..._core.checks import Array, IndexArray
from ..._core.lazy import lazy
from ...kernels.compiler.hints import Record
from .. import folding
from ..folding import BOTTOM, TOP, fold
from ..margins.conditional_moments import GivenMoments
from ..margins.margin import Margin
from .cube import CubeLaw, Evidence

_FARTHEST_SCORE = 38.5  # where a normal tail underflows
# The tolerance of chances that are asked for by their small side, and so need no complement.
_OWN_SIZE = Tolerance(ATOL, RTOL, of_complement=False)


class Conditionable(CubeLaw):
    """A `Conditional` asks these of the copula that it comes from."""

    def _given(self, evidence: Evidence, free: IndexArray) -> CubeLaw:
        return Conditional(self, evidence, free)

    @abc.abstractmethod
    def _samplers_given(self, evidence: Evidence, free: IndexArray) -> list[Record]:
        """Build records for the same conditional draws: as plain points, and as signed tails."""

    @abc.abstractmethod
    def _chained_given(
        self, evidence: Evidence, free: IndexArray, values: Array, encoding: int, direction: int
    ) -> Array: ...

    @abc.abstractmethod
    def _log_chance(self, evidence: Evidence, tolerance: Tolerance) -> Array:
        """Return the log-probability of the ranges, given the points. Both may have leading axes."""

    def _log_density_of(self, components: IndexArray, folded: Array) -> Array:
        """Return the log-density of these components alone."""
        if len(components) > 1:
            return self._restricted(components)._log_density_folded(np.ascontiguousarray(folded))
        return np.where(np.isnan(folded).any(axis=-1), np.nan, 0)


class Conditional(CubeLaw):
    """The law of a copula's other components. `conditional` makes one. Its margins are not uniform."""

    def __init__(self, copula: Conditionable, evidence: Evidence, free: IndexArray) -> None:
        self._copula, self._evidence, self._free = copula, evidence, free
        self._dim, self._labels = len(free), labelling.take(copula.labels, free)
        self._sampler, self._tail_sampler = copula._samplers_given(evidence, free)

    def _restricted(self, kept: IndexArray) -> "Conditional":
        return Conditional(self._copula, self._evidence, self._free[kept])

    def _given(self, evidence: Evidence, free: IndexArray) -> CubeLaw:
        own = evidence._replace(
            points=self._free[evidence.points], ranged=self._free[evidence.ranged]
        )
        return Conditional(self._copula, self._evidence.joined(own), self._free[free])

    def _density_record(self) -> Record:
        raise ValueError("its density is a ratio of two, and has no record")

    def logpdf(self, x: ArrayLike) -> Array:
        """The log-density at `x`, whose last axis holds the components."""
        u = driver.points(x, self._dim, self._labels)
        outside = (u <= 0) | (u >= 1)
        logs = self._log_density_folded(fold(np.where(outside, 0.5, u)))
        return (logs - np.where(outside.any(axis=-1), np.inf, 0))[()]

    def _log_density_folded(self, folded: Array) -> Array:
        copula, evidence = self._copula, self._evidence
        known = np.broadcast_to(evidence.values, (*folded.shape[:-1], len(evidence.points)))
        more = evidence._replace(
            points=np.r_[evidence.points, self._free], values=np.concatenate((known, folded), -1)
        )
        return np.asarray(_log_likelihood(copula, more) - _log_likelihood(copula, evidence))

    @lazy
    def _log_evidence(self) -> float:
        """Return the log-probability of the ranges that it is given."""
        has_ranges = len(self._evidence.ranged)
        return float(self._copula._log_chance(self._evidence, _OWN_SIZE)) if has_ranges else 0.0

    def _log_between(self, low: Array, high: Array, tolerance: Tolerance = _OWN_SIZE) -> Array:
        """Return the log-probability of boxes whose limits are folded."""
        evidence, shape = self._evidence, (*high.shape[:-1], len(self._evidence.ranged))
        box = evidence._replace(
            ranged=np.r_[evidence.ranged, self._free],
            low=np.concatenate((np.broadcast_to(evidence.low, shape), low), axis=-1),
            high=np.concatenate((np.broadcast_to(evidence.high, shape), high), axis=-1),
        )
        atol = tolerance.atol * max(math.exp(self._log_evidence), folding.LEAST_TAIL)
        logs = self._copula._log_chance(box, tolerance._replace(atol=atol))
        return np.minimum(logs - self._log_evidence, 0)

    def _cdf_folded(self, folded: Array, tolerance: Tolerance) -> Array:
        with np.errstate(under="ignore"):
            return np.exp(self._log_between(np.full(folded.shape, BOTTOM), folded, tolerance))

    def _cdf(self, u: Array, tolerance: Tolerance = DEFAULT) -> Array:
        return self._cdf_folded(folding.fold_closed(u), tolerance)

    def _scores(self, cuts: Array) -> Array:
        """Return one component's distribution function at `cuts`. Both are given as normal scores."""
        from scipy.special import ndtri_exp

        logs = self._log_between(*_sides(cuts[:, None], False))
        if (above := logs > -math.log(2)).any():
            logs[above] = self._log_between(*_sides(cuts[above, None], True))
        return (np.where(above, -1, 1) * ndtri_exp(logs)).clip(-_FARTHEST_SCORE, _FARTHEST_SCORE)

    def _chained(self, values: Array, encoding: int, direction: int) -> Array:
        if len(self._evidence.ranged):
            raise TypeError(
                "Rosenblatt's transform needs a law that is given no discrete component"
            )
        return self._copula._chained_given(self._evidence, self._free, values, encoding, direction)

    def _excess(self, first: Array, second: Array) -> Array:
        """Each point takes the quadrant that lies away from the medians, whose chance stays accurate."""
        from scipy.special import ndtr

        def grid(rows: Array, columns: Array) -> Array:
            return np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=-1)

        lines = [self._restricted(np.array([k])) for k in range(2)]
        given = grid(lines[0]._scores(first), lines[1]._scores(second))
        chances = np.exp(self._log_between(*_sides(grid(first, second), given > 0)))
        signs = np.where(given > 0, -1, 1).prod(axis=-1)
        return signs * (chances - ndtr(-abs(given)).prod(axis=-1))

    def _margin_density(self, k: int, values: Array) -> Array:
        return self.marginal([k]).pdf(values[:, None])

    def _moments_of(self, margins: list[Margin]) -> GivenMoments:
        lines = (self._restricted(np.array([k]))._scores for k in range(self._dim))
        return GivenMoments(lines, lambda *pair: self._restricted(np.array(pair))._excess, margins)

    @lazy
    def _moments(self) -> GivenMoments:
        from scipy.stats import uniform

        return self._moments_of([Margin("a uniform margin", uniform())] * self._dim)

    @property
    def mean(self) -> Array:
        return self._moments.moments(1)

    @property
    def var(self) -> Array:
        return self._moments.moments(2)

    @property
    def cov(self) -> Array:
        memory.require_dense((self._dim, self._dim))
        return self._moments.cov()


def _sides(cuts: Array, above: Any) -> tuple[Array, Array]:
    """Return the folded limits of all that lies below these normal scores, or `above` them."""
    folded = folding.from_scores(cuts)
    return np.where(above, folded, BOTTOM), np.where(above, TOP, folded)


def _log_likelihood(copula: Conditionable, evidence: Evidence) -> Any:
    """The density of its points, times the chance of its ranges given those."""
    logs = copula._log_density_of(evidence.points, evidence.values)
    if not len(evidence.ranged):
        return logs
    values = np.nan_to_num(evidence.values, nan=0.5)
    return logs + copula._log_chance(evidence._replace(values=values), _OWN_SIZE)
