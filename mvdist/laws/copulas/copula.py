"""What every copula has."""

import abc

import numpy as np
from numpy.typing import ArrayLike

from ..._core import driver
from ..._core.checks import Array
from ..._core.law import Continuous
from ...kernels.blocks import FOLDED

_NODES = 96  # along each side of a triangle, which gives covariances to about 1e-9


class Copula(Continuous):
    """A law on the unit cube with uniform margins. Its draws lie strictly inside."""

    def cdf(self, u: ArrayLike) -> Array:
        """The probability that every component is at most its entry on the last axis of `u`."""
        return self._cdf(driver.points(u, self._dim, self._labels, "u"))[()]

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

    @abc.abstractmethod
    def _cdf(self, u: Array) -> Array: ...

    def _log_density_folded(self, folded: Array) -> Array:
        """See `kernels.laws.copulas.cube`. On an edge of the cube, it is the limit from inside."""
        return self._density(folded, FOLDED)

    @abc.abstractmethod
    def _pair(self, i: int, j: int) -> "Copula":
        """The copula of two components."""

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
