"""What every law on the unit cube has, be it a copula or a conditional of one."""

import abc
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._boxes.integration import ATOL, DEFAULT, RTOL, Tolerance
from ..._core import checks, driver, labelling, selection
from ..._core.checks import Array, IndexArray
from ..._core.law import Continuous
from ...kernels.blocks import FOLDED, PLAIN
from ..chains import uniforms
from ..folding import fold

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
