"""What every copula has."""

import abc

import numpy as np

from ..._core.checks import Array
from .conditional import Conditionable

_NODES = 96  # along each side of a triangle, which gives covariances to about 1e-9


class Copula(Conditionable):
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
