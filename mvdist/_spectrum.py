"""The slow, careful look at covariance matrices whose Cholesky factor failed or came close to it."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from . import _checks
from ._checks import Array
from .kernels import cholesky

EPS = 2.0**-52
# Negative eigenvalues that count as rounding, relative to the largest: cancellation in a sample
# covariance or a Schur complement leaves this much. float32 entries leave more.
_NEGATIVE_ROUNDING, _FLOAT32_NEGATIVE_ROUNDING = 1e-10, 2.0**-23


def diagonal(matrices: NDArray[Any]) -> NDArray[Any]:
    return matrices.diagonal(0, -2, -1)


def triangle(matrices: Array) -> Array:
    """The R of a QR decomposition."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def _standardised(name: str, matrices: Array, slack: float) -> tuple[Array, Array]:
    """Correlations and standard deviations of finite, symmetric matrices. Zero rows stay zero."""
    _checks.require(np.isfinite(matrices), name, "be finite", matrices)
    negative = (matrices < 0) & np.eye(matrices.shape[-1], dtype=bool)
    largest = abs(diagonal(matrices)).max(axis=-1)[..., None, None]
    # A variance within the slack of zero makes its component a constant. The matrices are our own copy.
    constant = diagonal(negative & (-matrices / np.where(largest > 0, largest, 1) <= slack))
    matrices[constant[..., :, None] | constant[..., None, :]] = 0
    negative &= matrices < 0
    _checks.require(
        ~negative, name, "be positive semi-definite, with no negative diagonal entry", matrices
    )
    scales = np.sqrt(diagonal(matrices))
    with np.errstate(all="ignore"):
        unit = np.where(matrices == 0, 0.0, matrices / scales[..., :, None] / scales[..., None, :])
        skewed = (abs(unit - unit.mT) > cholesky.ASYMMETRY) & (matrices != matrices.mT)
    if skewed.any():
        *member, i, j = _checks.first_index(skewed)
        pair = [
            f"{_checks.entry(name, at)} is {matrices[at]}"
            for at in ((*member, i, j), (*member, j, i))
        ]
        raise ValueError(f"{name} must be symmetric, but {pair[0]} and {pair[1]}")
    rule = "be positive semi-definite, with no correlation beyond 1"
    _checks.require(
        np.isfinite(unit) & (abs(unit) <= 1 + max(cholesky.ASYMMETRY, 2 * slack)),
        name,
        rule,
        matrices,
    )
    return (unit + unit.mT) / 2, scales


class Spectrum(NamedTuple):
    """Eigen-decompositions at unit diagonal, with eigenvalues that are mere rounding set to 0."""

    values: Array
    vectors: Array
    scales: Array

    @classmethod
    def of(cls, name: str, matrices: Array, chosen: NDArray[np.bool_], slack: float) -> Self:
        unit, scales = _standardised(name, matrices, slack)
        values, vectors = np.linalg.eigh(unit[chosen])
        least, largest = values[:, :1], values[:, -1:]
        with np.errstate(over="ignore", under="ignore"):
            is_float32 = (matrices[chosen].astype(np.float32) == matrices[chosen]).all(axis=(1, 2))
        dim = values.shape[1]
        allowed = np.where(
            is_float32[:, None], _FLOAT32_NEGATIVE_ROUNDING * math.sqrt(dim), _NEGATIVE_ROUNDING
        )
        if (indefinite := least / np.maximum(largest, 1) < -np.maximum(allowed, slack)).any():
            first = int(np.argmax(indefinite))
            member = _checks.entry(name, tuple(np.argwhere(chosen)[first]))
            raise ValueError(
                f"{name} must be positive semi-definite, but {member} has the eigenvalue "
                f"{least[first, 0]:.3g} at unit diagonal"
            )
        # Rounding errors of either sign are alike in size, so a negative one shows the noise.
        noise = np.maximum(4 * dim * EPS * largest, 4 * np.minimum(-least, allowed * largest))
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
