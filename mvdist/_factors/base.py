"""What a law asks of its covariance matrix, whatever its structure."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks, driver, memory
from .._core.checks import Array, IndexArray, Shape
from .._core.labelling import Labelled
from .._core.lazy import HasLazy
from ..kernels.compiler.hints import Factor
from ..kernels.factors.interface import Normalised


class Split(NamedTuple):
    """The regression of free components on observed ones."""

    gain: Array | Callable[[Array], Array]  # the coefficients, or what applies them
    residual: "Factored"

    def predict(self, gaps: Array) -> Array:
        """How far the free means move, at these gaps from the observed ones."""
        return self.gain(gaps) if callable(self.gain) else np.matvec(self.gain, gaps)

    def spread(self, errors: Array) -> Array:
        """How far errors of this size in the gaps move them."""
        return abs(self.gain(errors)) if callable(self.gain) else np.matvec(abs(self.gain), errors)


class Factored(HasLazy, abc.ABC):
    """A positive semi-definite matrix S, or a batch of them, checked and factored once.

    The normal, t, skew-normal and elliptical copulas take one in place of their matrix.
    """

    name: str  # of the parameter, for errors
    dim: int
    batch_shape: Shape = ()
    singular = False
    draws_alone = False  # whether its record for draws takes a `Single`
    # How far a point may lie from the support, in standard deviations per unit of its own distance.
    # Even in exact entries, a null space is known only to about this.
    tolerance = 1e-6

    @abc.abstractmethod
    def for_draws(self, batch_shape: Shape) -> Factor:
        """Its record for a law with this batch; see `kernels.factors.interface`."""

    @abc.abstractmethod
    def for_whitening(self, batch_shape: Shape, slack: Array) -> Factor:
        """Likewise. If it is singular, `slack` is how far each component of the mean may be off."""

    def for_density(self, batch_shape: Shape, slack: Array) -> Normalised:
        log_det, rank = np.asarray(self.log_det), self.rank.astype(np.float64)
        if self.batch_shape:
            log_det, rank = (driver.rows_of(each, batch_shape, 0) for each in (log_det, rank))
        return Normalised(self.dim, self.for_whitening(batch_shape, slack), log_det, rank)

    @property
    @abc.abstractmethod
    def log_det(self) -> Array:
        """Of S on its range."""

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
    def solve(self, vectors: Array) -> Array:
        """Vectors that S takes to these, which are in its range."""

    @abc.abstractmethod
    def marginal(self, kept: IndexArray) -> "Factored": ...

    @abc.abstractmethod
    def split(self, observed: IndexArray, free: IndexArray) -> Split:
        """`free` lists the other components, in their order."""

    @property
    def rank(self) -> IndexArray:
        return np.full(self.batch_shape, self.dim) if self.batch_shape else np.array(self.dim)

    @property
    def inverse_scales(self) -> Array:
        """0 for a constant component."""
        return 1 / np.sqrt(np.where(self.variances > 0, self.variances, np.inf))

    def blur_given(self, observed: IndexArray, free: IndexArray, gaps: Array) -> Array:
        """How far a singular law's conditional mean may be off, at these gaps from the observed means."""
        distance = abs(gaps * self.inverse_scales[..., observed]).max(-1, keepdims=True, initial=1)
        return self.tolerance * np.sqrt(self.variances[..., free]) * distance

    def require_definite(self, purpose: str) -> None:
        if self.singular:
            index = checks.first_index(self.rank < self.dim)
            member, rank = checks.entry(self.name, index), f"rank {self.rank[index]} of {self.dim}"
            raise np.linalg.LinAlgError(
                f"{member} is singular ({rank}), but must be positive definite{purpose}"
            )


class Structure(Labelled):
    """A matrix that users give by its parts. A law turns it into a `Factored`."""

    shape: Shape  # of the dense matrix, or of their stack
    _is_diagonal = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: shape={self.shape}>"

    def to_dense(self) -> Array:
        """The matrix as a new array. One that cannot fit in memory is refused."""
        memory.require_dense(self.shape)
        return self._dense()

    def _sparse(self) -> Any:
        """For a field. It is dense unless the structure has zeros to keep."""
        return self.to_dense()

    @abc.abstractmethod
    def _dense(self) -> Array: ...

    @abc.abstractmethod
    def _diagonal(self) -> Array: ...

    @abc.abstractmethod
    def _at_unit_diagonal(self) -> "Structure": ...

    @abc.abstractmethod
    def _as_covariance(self, name: str) -> Factored: ...

    @abc.abstractmethod
    def _as_precision(self, name: str) -> Factored:
        """The factor of its inverse."""


MatrixLike = ArrayLike | Structure | Factored


def embedded(vectors: Array, components: IndexArray, dim: int) -> Array:
    """Longer vectors, with these at `components` and 0 elsewhere."""
    whole = np.zeros((*vectors.shape[:-1], dim))
    whole[..., components] = vectors
    return whole
