"""The slow, careful look at covariance matrices whose Cholesky factor failed or came close to it."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._core import checks
from .._core.checks import Array
from ..kernels.factors import cholesky

EPS = 2.0**-52
# Negative eigenvalues that count as rounding, relative to the largest: cancellation in a sample
# covariance or a Schur complement leaves this much. float32 entries leave more.
_NEGATIVE_ROUNDING, _FLOAT32_NEGATIVE_ROUNDING = 1e-10, 2.0**-23


def diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def triangle(matrices: Array) -> Array:
    """The R of a QR decomposition."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def _standardised(name: str, matrices: Array) -> tuple[Array, Array]:
    """Correlations and standard deviations of finite, symmetric matrices. Zero rows stay zero."""
    checks.require(np.isfinite(matrices), name, "be finite", matrices)
    negative = (matrices < 0) & np.eye(matrices.shape[-1], dtype=bool)
    checks.require(
        ~negative, name, "be positive semi-definite, with no negative diagonal entry", matrices
    )
    scales = np.sqrt(diagonal(matrices))
    with np.errstate(all="ignore"):
        unit = np.where(matrices == 0, 0.0, matrices / scales[..., :, None] / scales[..., None, :])
        skewed = (abs(unit - unit.mT) > cholesky.ASYMMETRY) & (matrices != matrices.mT)
    if skewed.any():
        *member, i, j = checks.first_index(skewed)
        pair = [
            f"{checks.entry(name, at)} is {matrices[at]}"
            for at in ((*member, i, j), (*member, j, i))
        ]
        raise ValueError(f"{name} must be symmetric, but {pair[0]} and {pair[1]}")
    rule = "be positive semi-definite, with no correlation beyond 1"
    checks.require(abs(unit) <= 1 + cholesky.ASYMMETRY, name, rule, matrices)
    return (unit + unit.mT) / 2, scales


class Spectrum(NamedTuple):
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
        allowed = np.where(
            is_float32[:, None], _FLOAT32_NEGATIVE_ROUNDING * math.sqrt(dim), _NEGATIVE_ROUNDING
        )
        if (indefinite := least < -allowed * largest).any():
            first = int(np.argmax(indefinite))
            member = checks.entry(name, tuple(np.argwhere(chosen)[first]))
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
        basis = np.take_along_axis(
            self.scales[:, :, None] * self.vectors[:, :, ::-1], order, axis=1
        )
        values = self.values[:, ::-1]
        lengths = abs(diagonal(triangle(basis)))
        return (
            np.log(np.where(values > 0, values, 1)) + 2 * np.log(np.where(values > 0, lengths, 1))
        ).sum(axis=1)


def nearest_root(matrices: Array, tol: float) -> Array | None:
    """A root of the nearest covariance, if the matrices are within `tol` of one, entry by entry.

    A difference of covariances, such as a Gaussian process's posterior, has errors that are alike
    in size whatever the entry, so they are large at unit diagonal where a variance is near zero.
    `tol` is absolute, as in NumPy, but shrinks with a matrix whose variances are all below 1.
    """
    if not np.isfinite(matrices).all():
        return None
    largest = abs(diagonal(matrices)).max(axis=-1, keepdims=True)
    rounding = 64 * EPS * math.sqrt(matrices.shape[-1]) * largest
    unit = np.minimum(largest, 1).clip(1e-300)
    values, vectors = np.linalg.eigh(matrices / 2 + matrices.mT / 2)
    # However lax `tol` is about eigenvalues, an asymmetric matrix is no covariance.
    symmetric = abs(matrices - matrices.mT).max(axis=-1) <= np.maximum(
        min(tol, cholesky.ASYMMETRY) * unit, rounding
    )
    if symmetric.all() and (values >= -np.maximum(tol * unit, rounding)).all():
        return vectors * np.sqrt(np.where(values > rounding, values, 0))[..., None, :]
    return None
