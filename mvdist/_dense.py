"""Dense covariance matrices, checked and factored once.

Symmetry, definiteness and rank are all judged at unit diagonal, so units never matter.
"""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _checks
from ._checks import Array, IndexArray, Shape
from .kernels import cholesky
from .kernels.options import compiled
from .kernels.simd import LANES

EPS = 2.0**-52
# Rounding can leave a singular matrix with pivots far above EPS. Below this, eigenvalues decide.
_DOUBTFUL_PIVOT = 1e-7
# Negative eigenvalues that count as rounding, relative to the largest: cancellation in a sample
# covariance or a Schur complement leaves this much. float32 entries leave more.
_NEGATIVE_ROUNDING, _FLOAT32_NEGATIVE_ROUNDING = 1e-10, 2.0**-23
# How far a point may lie from a singular law's support, in standard deviations per unit of its
# own distance. The null space of a matrix known to EPS is known to about this.
_OFF_SUPPORT = 1e-6
_PIECE_FLOPS = 2e8  # between chances for Ctrl-C
_SHARED = np.zeros(1, np.int64)


def _cholesky(matrices: Array) -> tuple[Array, Array, float]:
    """Lower factors of a stack, each one's least relative pivot (0 on failure), and the least of all."""
    count, dim, _ = matrices.shape
    lower, pivots, least = np.zeros(matrices.shape), np.empty(count), 1.0
    scratch = np.empty((cholesky.scratch_rows(dim) + 1, 1, LANES))
    strips, piece = count * -(-dim // LANES), math.ceil(_PIECE_FLOPS / (LANES * (dim + 16) ** 2))
    for first in range(0, strips, piece):
        end = min(first + piece, strips)
        least = min(least, compiled(cholesky.factor)(matrices, lower, pivots, scratch, first, end))
    return lower, pivots, least


def _diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _outer(vectors: Array) -> Array:
    return vectors[..., :, None] * vectors[..., None, :]


def _standardised(name: str, matrices: Array) -> tuple[Array, Array]:
    """Correlations and standard deviations of finite, symmetric matrices. Zero rows stay zero."""
    _checks.require(np.isfinite(matrices), name, "be finite", matrices)
    negative = (matrices < 0) & np.eye(matrices.shape[-1], dtype=bool)
    _checks.require(~negative, name, "be positive semi-definite, with no negative diagonal entry", matrices)
    scales = np.sqrt(_diagonal(matrices))
    with np.errstate(all="ignore"):
        unit = np.where(matrices == 0, 0.0, matrices / scales[..., :, None] / scales[..., None, :])
        skewed = (abs(unit - unit.mT) > cholesky.ASYMMETRY) & (matrices != matrices.mT)
    if skewed.any():
        *member, i, j = _checks.first_index(skewed)
        pair = [f"{_checks.entry(name, at)} is {matrices[at]}" for at in ((*member, i, j), (*member, j, i))]
        raise ValueError(f"{name} must be symmetric, but {pair[0]} and {pair[1]}")
    rule = "be positive semi-definite, with no correlation beyond 1"
    _checks.require(abs(unit) <= 1 + cholesky.ASYMMETRY, name, rule, matrices)
    return (unit + unit.mT) / 2, scales


class _Spectrum(NamedTuple):
    """Eigen-decompositions at unit diagonal, with eigenvalues that are mere rounding set to 0."""

    values: Array
    vectors: Array
    scales: Array

    @classmethod
    def of(cls, name: str, matrices: Array, chosen: NDArray[np.bool_]) -> Self:
        unit, scales = _standardised(name, matrices)
        values, vectors = np.linalg.eigh(unit[chosen])
        least, largest = values[:, :1], values[:, -1:]
        with np.errstate(over="ignore", under="ignore"):
            is_float32 = (matrices[chosen].astype(np.float32) == matrices[chosen]).all(axis=(1, 2))
        dim = values.shape[1]
        allowed = np.where(is_float32[:, None], _FLOAT32_NEGATIVE_ROUNDING * math.sqrt(dim), _NEGATIVE_ROUNDING)
        if (indefinite := least < -allowed * largest).any():
            first = int(np.argmax(indefinite))
            member = _checks.entry(name, tuple(np.argwhere(chosen)[first]))
            raise ValueError(
                f"{name} must be positive semi-definite, but {member} has the eigenvalue "
                f"{least[first, 0]:.3g} at unit diagonal"
            )
        # Rounding errors of either sign are alike in size, so a negative one shows the noise.
        noise = np.maximum(4 * dim * EPS * largest, -4 * least)
        return cls(np.where(values > noise, values, 0.0), vectors, scales[chosen])

    def compose(self, values: Array) -> Array:
        return (self.vectors * values[:, None, :]) @ self.vectors.mT

    def log_pseudo_determinants(self) -> Array:
        # Householder QR is accurate on rows of any scale if the largest come first.
        order = np.argsort(-self.scales, axis=1, kind="stable")[:, :, None]
        basis = np.take_along_axis(self.scales[:, :, None] * self.vectors[:, :, ::-1], order, axis=1)
        values = self.values[:, ::-1]
        lengths = abs(_diagonal(np.linalg.qr(basis, mode="r")))
        return (np.log(np.where(values > 0, values, 1)) + 2 * np.log(np.where(values > 0, lengths, 1))).sum(axis=1)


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

    def __init__(self, name: str, shape: Shape, lower: Array, matrices: Array | None = None) -> None:
        self.name, self.batch_shape, self.dim = name, shape[:-2], shape[-1]
        self.roots = self.lower = lower
        self.reach = 1  # the diagonals of `roots`, from the main one up, that may be nonzero
        self.singular = False
        if matrices is not None:
            self.matrices = matrices

    @classmethod
    def from_covariance(cls, name: str, value: ArrayLike) -> Self:
        matrices = _checks.floats(name, value)
        _checks.square(name, matrices.shape)
        lower, pivots, least = _cholesky(matrices.reshape(-1, *matrices.shape[-2:]))
        factor = cls(name, matrices.shape, lower, matrices)
        if least < _DOUBTFUL_PIVOT:
            doubtful = pivots < _DOUBTFUL_PIVOT
            spectrum = _Spectrum.of(name, matrices, doubtful.reshape(factor.batch_shape))
            members = np.flatnonzero(doubtful)
            replaced = (spectrum.values[:, 0] == 0) | (pivots[members] == 0)
            if replaced.any():
                factor._use_spectrum(members[replaced], _Spectrum(*(part[replaced] for part in spectrum)))
        return factor

    def _use_spectrum(self, members: IndexArray, spectrum: _Spectrum) -> None:
        self.roots, self.reach = self.lower.copy(), self.dim
        self.roots[members] = spectrum.scales[:, :, None] * spectrum.compose(np.sqrt(spectrum.values))
        null = spectrum.values == 0
        completed = _cholesky(spectrum.compose(np.where(null, 1.0, spectrum.values)))[0]
        self.lower[members] = np.where(spectrum.scales > 0, spectrum.scales, 1.0)[:, :, None] * completed
        self.singular = bool(null.any())
        self.log_det.reshape(-1)[members] = spectrum.log_pseudo_determinants()
        self.rank.reshape(-1)[members] = self.dim - null.sum(axis=1)
        self._null_projectors = np.zeros(self.lower.shape)
        self._null_projectors[members] = spectrum.compose(null.astype(np.float64))

    @classmethod
    def from_cholesky(cls, name: str, value: ArrayLike) -> Self:
        lower = _checks.finite(name, value)
        _checks.square(name, lower.shape)
        rule = "be lower triangular (transpose an upper factor, such as scipy.linalg.cholesky's)"
        _checks.require((lower == 0) | np.tri(lower.shape[-1], dtype=bool), name, rule, lower)
        if not _diagonal(lower).all():
            return cls.from_root(name, lower)
        lower *= np.sign(_diagonal(lower))[..., None, :]
        return cls(name, lower.shape, lower.reshape(-1, *lower.shape[-2:]))

    @classmethod
    def from_root(cls, name: str, root: Array) -> Self:
        return cls.from_covariance(name, root @ root.mT)

    @classmethod
    def from_precision(cls, name: str, value: ArrayLike) -> Self:
        # With rows and columns reversed, the inverse of the precision's factor is the covariance's.
        precision = _checks.floats(name, value)
        _checks.square(name, precision.shape)
        dim = precision.shape[-1]
        lower, _, least = _cholesky(np.ascontiguousarray(precision[..., ::-1, ::-1]).reshape(-1, dim, dim))
        if least < _DOUBTFUL_PIVOT:
            cls.from_covariance(name, precision).require_definite("", force=least == 0)
        # LU leaves an upper triangle as it is, so this inverse is plain back substitution.
        inverse = np.linalg.inv(lower.mT)[:, ::-1, ::-1]
        return cls(name, precision.shape, np.ascontiguousarray(inverse))

    def require_definite(self, advice: str, *, force: bool = False) -> None:
        if self.singular or force:
            index = _checks.first_index(self.rank < self.dim)
            raise ValueError(
                f"{self.name} must be positive definite{advice and ' to have a density'}, but "
                f"{_checks.entry(self.name, index)} is singular (rank {self.rank[index]:.0f} of {self.dim}){advice}"
            )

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
        return _diagonal(self.matrices)

    @cached_property
    def scales(self) -> Array:
        """Standard deviations."""
        return np.sqrt(self.variances)

    @cached_property
    def log_det(self) -> Array:
        """The logs of the pseudo-determinants."""
        return (2 * np.log(_diagonal(self.lower)).sum(axis=1)).reshape(self.batch_shape)

    @cached_property
    def rank(self) -> Array:
        return np.full(self.batch_shape, float(self.dim))

    def which(self, batch_shape: Shape) -> IndexArray:
        """For each member of a law's batch, its matrix; or one entry if they all share it."""
        if len(self.lower) == 1:
            return _SHARED
        return np.broadcast_to(np.arange(len(self.lower)).reshape(self.batch_shape), batch_shape).flatten()

    def off_support(self, x: Array, loc: Array) -> NDArray[np.bool_]:
        """Which points lie outside ``loc + range(matrix)``, for a singular stack."""
        scales = np.where(self.scales > 0, self.scales, np.inf)
        projectors = self._null_projectors.reshape(self.root.shape)
        with np.errstate(all="ignore"):
            gap, rounding = x - loc, 4 * EPS * np.maximum(abs(x), abs(loc))
            stray = abs(np.einsum("...ij,...j->...i", projectors, gap / scales))
            allowed = _OFF_SUPPORT * abs(gap / scales).max(axis=-1, keepdims=True)
            allowed = allowed + np.einsum("...ij,...j->...i", abs(projectors), rounding / scales)
            return np.where(self.scales > 0, stray > allowed, abs(gap) > rounding).any(axis=-1)

    def marginal(self, kept: IndexArray) -> "DenseFactor":
        if self.reach > 1:
            return self.from_covariance(self.name, self.matrices[..., kept[:, None], kept])
        factor = self.from_cholesky(self.name, np.linalg.qr(self.root[..., kept, :].mT, mode="r").mT)
        factor.matrices = self.matrices[..., kept[:, None], kept]
        return factor

    def split(self, observed: IndexArray, free: IndexArray) -> Split:
        """Regress on the roots, since a Schur complement of the matrices would cancel."""
        known, marginal = len(observed), self.marginal(observed)
        if self.reach == 1:
            upper = np.linalg.qr(self.root[..., np.concatenate([observed, free]), :].mT, mode="r")
            gain = np.linalg.solve(upper[..., :known, :known], upper[..., :known, known:]).mT
            return Split(marginal, gain, upper[..., known:, known:].mT)
        scales = np.where(self.scales > 0, self.scales, 1.0)
        unit, noise = self.root / scales[..., None], math.sqrt(4 * self.dim * EPS)
        gain = unit[..., free, :] @ np.linalg.pinv(unit[..., observed, :], rtol=noise)
        residual = unit[..., free, :] - gain @ unit[..., observed, :]
        residual *= np.linalg.norm(residual, axis=-1, keepdims=True) > noise
        free_scales = self.scales[..., free, None]
        return Split(marginal, gain * free_scales / scales[..., None, observed], residual * free_scales)

    def like(self, root: Array) -> "DenseFactor":
        """The factor for a `residual_root` of this one, or for a multiple of it."""
        return self.from_cholesky(self.name, root) if self.reach == 1 else self.from_root(self.name, root)
