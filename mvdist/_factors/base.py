"""What a law asks of its covariance matrix, whatever its structure."""

import abc
from typing import NamedTuple

import numpy as np

from .._core import checks
from .._core.checks import Array, IndexArray, Shape
from .._core.lazy import HasLazy
from ..kernels.compiler.hints import Factor


class Split(NamedTuple):
    """The regression of free components on observed ones."""

    gain: Array
    residual: "Factored"


class Factored(HasLazy, abc.ABC):
    """A positive semi-definite matrix S, or a batch of them, checked and factored once.

    The normal, t, skew-normal and elliptical copulas take one in place of their matrix.
    """

    name: str  # of the parameter, for errors
    dim: int
    batch_shape: Shape = ()
    singular = False

    @abc.abstractmethod
    def for_draws(self, batch_shape: Shape) -> Factor:
        """Its record for a law with this batch; see `kernels.factors.interface`."""

    def for_density(self, batch_shape: Shape, slack: Array) -> Factor:
        """Likewise. `slack` is how far each component of the law's mean may be off."""
        return self.for_draws(batch_shape)

    @property
    @abc.abstractmethod
    def covariance(self) -> Array:
        """A new dense array."""

    @property
    @abc.abstractmethod
    def variances(self) -> Array: ...

    @abc.abstractmethod
    def times(self, vectors: Array) -> Array:
        """S times the vectors along the last axis."""

    @abc.abstractmethod
    def marginal(self, kept: IndexArray) -> "Factored": ...

    @abc.abstractmethod
    def split(self, observed: IndexArray, free: IndexArray) -> Split: ...

    @property
    def rank(self) -> IndexArray:
        return np.full(self.batch_shape, self.dim) if self.batch_shape else np.array(self.dim)

    def require_definite(self, purpose: str) -> None:
        if self.singular:
            index = checks.first_index(self.rank < self.dim)
            member, rank = checks.entry(self.name, index), f"rank {self.rank[index]} of {self.dim}"
            raise np.linalg.LinAlgError(
                f"{member} is singular ({rank}), but must be positive definite{purpose}"
            )
