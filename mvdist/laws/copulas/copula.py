"""What every copula has."""

import abc
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._boxes.integration import ATOL, DEFAULT, RTOL, Tolerance
from ..._core import checks, driver, labelling, selection
from ..._core.checks import Array, IndexArray
from ..._core.law import Continuous
from ...kernels.blocks import FOLDED, PLAIN
from ...kernels.compiler.hints import Record
from ..chains import fold, uniforms

_NODES = 96  # along each side of a triangle, which gives covariances to about 1e-9
# Rosenblatt's transform, its inverse, and the inverse as signed tails; see `cube.as_result`.
FORWARD, INVERSE, INVERSE_TAILS = range(3)


class Evidence(NamedTuple):
    """Evidence fixes some components, and puts others in ranges, as atoms do. All are folded."""

    points: IndexArray
    values: Array
    ranged: IndexArray = np.empty(0, np.int64)
    low: Array = np.empty(0)
    high: Array = np.empty(0)

    def joined(self, other: "Evidence") -> "Evidence":
        return Evidence._make(map(np.concatenate, zip(self, other, strict=True)))


class CubeLaw(Continuous):
    """A law on the unit cube. Its draws lie strictly inside."""

    def cdf(self, u: ArrayLike, *, atol: float = ATOL, rtol: float = RTOL) -> Array:
        """The probability that every component is at most its entry on the last axis of `u`.

        Where it has no closed form, the tolerances are as for `MultivariateNormal.cdf`.
        """
        points = driver.points(u, self._dim, self._labels, "u")
        return self._cdf(points, Tolerance.checked(atol, rtol))[()]

    def marginal(self, idx: Any) -> "CubeLaw":
        """The law of the components `idx`, in that order."""
        kept, _ = selection.kept(idx, self._dim, self._labels)
        return self._restricted(kept)._labelled(labelling.take(self._labels, kept))

    def conditional(self, idx: Any, values: ArrayLike) -> "CubeLaw":
        """The law of the other components, in their order, given that those at `idx` equal `values`."""
        observed, free, values = observation(idx, values, self)
        checks.require((values > 0) & (values < 1), "values", "lie in (0, 1)", values)
        return self._given(Evidence(observed, fold(values)), free) if len(observed) else self

    def rosenblatt(self, u: ArrayLike) -> Array:
        """Each component's distribution function given the earlier ones: independent uniforms, for draws."""
        return self._chained(uniforms(u, self._dim, self._labels), PLAIN, FORWARD)

    def inverse_rosenblatt(self, u: ArrayLike) -> Array:
        """The points whose `rosenblatt` is `u`. It turns Sobol points, or ``1 - u``, into draws."""
        return self._chained(uniforms(u, self._dim, self._labels), PLAIN, INVERSE)

    @abc.abstractmethod
    def _cdf(self, u: Array, tolerance: Tolerance = DEFAULT) -> Array: ...

    @abc.abstractmethod
    def _restricted(self, kept: IndexArray) -> "CubeLaw": ...

    @abc.abstractmethod
    def _given(self, evidence: Evidence, free: IndexArray) -> "CubeLaw": ...

    @abc.abstractmethod
    def _chained(self, values: Array, encoding: int, direction: int) -> Array: ...

    @abc.abstractmethod
    def _excess(self, first: Array, second: Array) -> Array:
        """For two components, the cdf less the product of their own, on a grid of normal scores."""

    def _log_density_folded(self, folded: Array) -> Array:
        """See `kernels.laws.copulas.cube`. On an edge of the cube, it is the limit from inside."""
        return self._density(folded, FOLDED)


def observation(idx: Any, values: Any, law: Continuous) -> tuple[IndexArray, IndexArray, Array]:
    observed, free, given = selection.observation(idx, values, law.dim, law.labels)
    if given.ndim != 1:
        raise ValueError(f"values must be one vector, but has shape {given.shape}")
    return observed, free, checks.finite("values", given)


class Copula(CubeLaw):
    """A law on the unit cube with uniform margins."""

    @property
    @abc.abstractmethod
    def kendall_tau(self) -> float | Array:
        """Kendall's rank correlation: a number, or a matrix where the pairs can differ."""

    @property
    @abc.abstractmethod
    def tail_dependence(self) -> tuple[float | Array, float | Array]:
        """The lower and upper coefficients, in the form of `kendall_tau`."""

    @property
    def mean(self) -> Array:
        return np.full(self._dim, 0.5)

    @property
    def var(self) -> Array:
        return np.full(self._dim, 1 / 12)

    def _given(self, evidence: Evidence, free: IndexArray) -> CubeLaw:
        from .conditional import Conditional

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

    def _mirrored(self) -> "Copula":
        """For a pair that is symmetric about the centre, the law with one component reversed."""
        raise NotImplementedError

    def _excess(self, first: Array, second: Array) -> Array:
        """Each quadrant is mirrored into the lowest, where the tails keep their digits."""
        from scipy.special import ndtr

        tails = np.stack(np.meshgrid(ndtr(-abs(first)), ndtr(-abs(second)), indexing="ij"), axis=-1)
        alike, excess = (first[:, None] > 0) == (second > 0), tails.prod(axis=-1)
        excess[alike] = self._cdf(tails[alike]) - excess[alike]
        excess[~alike] -= self._mirrored()._cdf(tails[~alike])
        return excess

    def _margin_density(self, k: int, values: Array) -> Array:
        return np.ones(len(values))

    def _pair_covariance(self) -> float:
        """Hoeffding's integral of C - u v, in two dimensions.

        Strong dependence creases C along a diagonal, so it runs over the triangles between them.
        """
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        depth = (nodes[:, None] + 1) / 4
        along = 0.5 + nodes * (0.5 - depth)
        total = np.zeros(())
        for across in (depth, 1 - depth):  # the other two triangles mirror these
            points = np.stack(np.broadcast_arrays(along, across), axis=-1)
            total += weights @ ((self._cdf(points) - along * across) * (0.5 - depth)) @ weights / 2
        return float(total)
