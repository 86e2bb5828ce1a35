"""Dense covariance matrices, checked and factored once.

Symmetry, definiteness and rank are all judged at unit diagonal, so units never matter.
"""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import checks
from .._core.checks import Array, IndexArray, Shape
from ..kernels.compiler.options import compiled
from ..kernels.compiler.vectors import LANES
from ..kernels.factors import cholesky
from .spectrum import EPS, Spectrum, diagonal, nearest_root, triangle

# How far a point may lie from a singular law's support, in standard deviations per unit of its
# own distance. The null space of a matrix known to EPS is known to about this.
_OFF_SUPPORT = 1e-6
_LAPACK_FROM = 50  # the dimension from which a triangular inverse repays importing scipy.linalg
_PIECE_FLOPS = 2e8  # between chances for Ctrl-C
_SHARED = np.zeros(1, np.int64)


def _cholesky(matrices: Array) -> tuple[Array, Array, float]:
    """Lower factors of a stack, each one's least relative pivot (0 on failure), and the least of all."""
    count, dim, _ = matrices.shape
    lower, pivots, least = np.zeros(matrices.shape), np.empty(count), 1.0
    scratch = np.empty((cholesky.scratch_rows(dim) + 1, 1, LANES))
    strips, piece = (
        count * cholesky.strips_of(dim),
        math.ceil(_PIECE_FLOPS / (LANES * (dim + 16) ** 2)),
    )
    factor = compiled(cholesky.factor)
    for first in range(0, strips, piece):
        least = min(
            least, factor(matrices, lower, pivots, scratch, first, min(first + piece, strips))
        )
    return lower, pivots, least


def _inverse_transposes(lower: Array) -> Array:
    if len(lower) == 1 and lower.shape[-1] > _LAPACK_FROM:
        from scipy.linalg.lapack import dtrtri

        return dtrtri(lower[0].T)[0][None]
    # LU leaves an upper triangle as it is, so this is back substitution too, at six times the work.
    return np.asarray(np.linalg.inv(lower.mT))


class Split(NamedTuple):
    """The regression of free components on observed ones."""

    observed: "DenseFactor"
    gain: Array
    residual_root: Array


class DenseFactor:
    """A stack of positive semi-definite matrices, as ``roots @ roots.mT``.

    For a definite matrix, `roots` and `lower` are both its Cholesky factor. A singular one has
    the symmetric root at unit diagonal, which is the same on every CPU. Its `lower` factors the
    matrix plus the projector on its null space, and so gives the right distances on the support.
    """

    def __init__(
        self, name: str, shape: Shape, lower: Array, matrices: Array | None = None
    ) -> None:
        self.name, self.batch_shape, self.dim = name, shape[:-2], shape[-1]
        self.roots, self._cholesky = lower, lower
        self.reach = 1  # the diagonals of `roots`, from the main one up, that may be nonzero
        self.singular = self.doubtful = False  # doubtful: singular, or within a few digits of it
        self._replaced: tuple[IndexArray, Spectrum] | None = None  # the members that are singular
        if matrices is not None:
            self.matrices = matrices

    @classmethod
    def from_covariance(cls, name: str, value: ArrayLike) -> Self:
        matrices = checks.floats(name, value)
        checks.square(name, matrices.shape)
        lower, pivots, least = _cholesky(matrices.reshape(-1, *matrices.shape[-2:]))
        factor = cls(name, matrices.shape, lower, matrices)
        if least < cholesky.DOUBTFUL_PIVOT:
            factor.doubtful, doubtful = True, pivots < cholesky.DOUBTFUL_PIVOT
            spectrum = Spectrum.of(name, matrices, doubtful.reshape(factor.batch_shape))
            members = np.flatnonzero(doubtful)
            replaced = (spectrum.values[:, 0] == 0) | (pivots[members] == 0)
            if replaced.any():
                factor._use_spectrum(
                    members[replaced], Spectrum(*(part[replaced] for part in spectrum))
                )
        return factor

    @classmethod
    def from_noisy_covariance(cls, name: str, value: ArrayLike, tol: float = 1e-8) -> Self:
        """`from_covariance`, which also takes what NumPy and SciPy do; see `nearest_root`."""
        matrices = checks.floats(name, value)
        checks.square(name, matrices.shape)
        try:
            return cls.from_covariance(name, matrices)
        except ValueError:
            root = nearest_root(matrices, tol if tol == np.inf else checks.scalar("tol", tol))
            if root is None:
                raise
        return cls.from_root(name, root)

    def _use_spectrum(self, members: IndexArray, spectrum: Spectrum) -> None:
        self.roots, self.reach, self._replaced = self.roots.copy(), self.dim, (members, spectrum)
        self.roots[members] = spectrum.scales[:, :, None] * spectrum.compose(
            np.sqrt(spectrum.values)
        )
        self.singular = bool((spectrum.values == 0).any())
        self.rank.reshape(-1)[members] = (spectrum.values > 0).sum(axis=1)

    @cached_property
    def lower(self) -> Array:
        if self._replaced is None:
            return self._cholesky
        (members, spectrum), lower = self._replaced, self._cholesky.copy()
        completed = _cholesky(
            spectrum.compose(np.where(spectrum.values > 0, spectrum.values, 1.0))
        )[0]
        lower[members] = np.where(spectrum.scales > 0, spectrum.scales, 1.0)[:, :, None] * completed
        return lower

    @cached_property
    def _null_projectors(self) -> Array:
        projectors = np.zeros(self.roots.shape)
        if self._replaced:
            members, spectrum = self._replaced
            projectors[members] = spectrum.compose((spectrum.values == 0) * 1.0)
        return projectors.reshape(self.root.shape)

    @classmethod
    def from_cholesky(cls, name: str, value: ArrayLike) -> Self:
        lower = checks.finite(name, value)
        checks.square(name, lower.shape)
        rule = "be lower triangular (transpose an upper factor, such as scipy.linalg.cholesky's)"
        checks.require((lower == 0) | np.tri(lower.shape[-1], dtype=bool), name, rule, lower)
        return cls._from_triangle(name, lower)

    @classmethod
    def _from_triangle(cls, name: str, lower: Array) -> Self:
        if not diagonal(lower).all():
            return cls.from_root(name, lower)
        lower = np.multiply(lower, np.sign(diagonal(lower))[..., None, :], order="C")
        return cls(name, lower.shape, lower.reshape(-1, *lower.shape[-2:]))

    @classmethod
    def from_root(cls, name: str, root: Array) -> Self:
        with np.errstate(over="ignore"):  # and then the matrix is refused
            return cls.from_covariance(name, root @ root.mT)

    @classmethod
    def from_precision(cls, name: str, value: ArrayLike) -> Self:
        # With rows and columns reversed, the inverse of the precision's factor is the covariance's.
        precision = checks.floats(name, value)
        checks.square(name, precision.shape)
        dim = precision.shape[-1]
        lower, _, least = _cholesky(
            np.ascontiguousarray(precision[..., ::-1, ::-1]).reshape(-1, dim, dim)
        )
        if least < cholesky.DOUBTFUL_PIVOT:
            cls.from_covariance(name, precision).require_definite("", force=least == 0)
        inverse = _inverse_transposes(lower)[:, ::-1, ::-1]
        return cls(name, precision.shape, np.ascontiguousarray(inverse))

    def require_definite(
        self, rule: str, error: type[ValueError] = ValueError, *, force: bool = False
    ) -> None:
        if self.singular or force:
            index = checks.first_index(self.rank < self.dim)
            member, rank = (
                checks.entry(self.name, index),
                f"rank {self.rank[index]:.0f} of {self.dim}",
            )
            raise error(f"{member} is singular ({rank}), but must be positive definite{rule}")

    @property
    def root(self) -> Array:
        return self.roots.reshape(*self.batch_shape, self.dim, self.dim)

    @cached_property
    def matrices(self) -> Array:
        return self.root @ self.root.mT

    @property
    def covariance(self) -> Array:
        return self.matrices + (self.matrices.mT - self.matrices) / 2

    @property
    def variances(self) -> Array:
        return diagonal(self.matrices)

    @cached_property
    def scales(self) -> Array:
        """Standard deviations."""
        return np.sqrt(self.variances)

    @cached_property
    def log_det(self) -> Array:
        """The logs of the pseudo-determinants."""
        logs = 2 * np.add.reduce(np.log(diagonal(self.lower)), 1)
        if self._replaced:
            logs[self._replaced[0]] = self._replaced[1].log_pseudo_determinants()
        return logs.reshape(self.batch_shape)

    @cached_property
    def rank(self) -> Array:
        return (
            np.full(self.batch_shape, float(self.dim))
            if self.batch_shape
            else np.array(float(self.dim))
        )

    def which(self, batch_shape: Shape) -> IndexArray:
        """For each member of a law's batch, its matrix; or one entry if they all share it."""
        if len(self.roots) == 1:
            return _SHARED
        return np.broadcast_to(
            np.arange(len(self.roots)).reshape(self.batch_shape), batch_shape
        ).flatten()

    def off_support(self, x: Array, loc: Array, blur: Array | float) -> NDArray[np.bool_]:
        """Which points lie outside ``loc + range(matrix)``, for a singular stack.

        `blur` is how far `loc` itself may be off.
        """
        scales = np.where(self.scales > 0, self.scales, np.inf)
        with np.errstate(all="ignore"):
            gap, rounding = x - loc, 4 * EPS * np.maximum(abs(x), abs(loc)) + blur
            unit, projectors = gap / scales, self._null_projectors
            stray = abs(np.matvec(projectors, unit) if self.batch_shape else unit @ projectors)
            allowed = _OFF_SUPPORT * abs(unit).max(axis=-1, keepdims=True) + (
                rounding / scales
            ).sum(axis=-1, keepdims=True)
            off = np.where(self.scales > 0, stray > allowed, abs(gap) > rounding)
        return np.asarray(off.any(axis=-1))

    def marginal(self, kept: IndexArray) -> "DenseFactor":
        if self.reach > 1:
            return self.from_covariance(self.name, self.matrices[..., kept[:, None], kept])
        factor = self._from_triangle(self.name, triangle(self.root[..., kept, :].mT).mT)
        if "matrices" in vars(self):  # as the user gave them
            factor.matrices = self.matrices[..., kept[:, None], kept]
        return factor

    def split(self, observed: IndexArray, free: IndexArray) -> Split:
        """Regress on the roots, since a Schur complement of the matrices would cancel."""
        known = len(observed)
        if self.reach == 1:
            upper = triangle(self.root[..., np.concatenate([observed, free]), :].mT)
            gain = np.linalg.solve(upper[..., :known, :known], upper[..., :known, known:]).mT
            marginal = self._from_triangle(self.name, upper[..., :known, :known].mT)
            return Split(marginal, np.asarray(gain), upper[..., known:, known:].mT)
        marginal, scales = self.marginal(observed), np.where(self.scales > 0, self.scales, 1.0)
        unit, noise = self.root / scales[..., None], math.sqrt(4 * self.dim * EPS)
        gain = unit[..., free, :] @ np.linalg.pinv(unit[..., observed, :], rtol=noise)
        residual = unit[..., free, :] - gain @ unit[..., observed, :]
        residual *= np.linalg.norm(residual, axis=-1, keepdims=True) > noise
        free_scales = self.scales[..., free, None]
        return Split(
            marginal, gain * free_scales / scales[..., None, observed], residual * free_scales
        )

    def blur_given(self, observed: IndexArray, free: IndexArray, gaps: Array) -> Array:
        """How far a singular law's conditional mean may be off, at these gaps from the observed means."""
        scales = np.where(self.scales > 0, self.scales, np.inf)[..., observed]
        return (
            _OFF_SUPPORT
            * self.scales[..., free]
            * abs(gaps / scales).max(axis=-1, keepdims=True, initial=1)
        )

    def like(self, root: Array) -> "DenseFactor":
        """The factor for a `residual_root` of this one, or for a multiple of it."""
        return (
            self.from_cholesky(self.name, root)
            if self.reach == 1
            else self.from_root(self.name, root)
        )
