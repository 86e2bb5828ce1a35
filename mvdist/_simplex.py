"""What the laws on categories share: checking p and alpha, and the moments of a composition."""

import numpy as np
from numpy.typing import ArrayLike

from . import _checks
from ._checks import Array
from .kernels import count_density
from .kernels.options import compiled


def weights(name: str, value: ArrayLike) -> tuple[Array, Array]:
    """Non-negative vectors and their sums."""
    array = _checks.vectors(name, value)
    _checks.require(array >= 0, name, "not be negative", array)
    with np.errstate(over="ignore"):
        return array, np.asarray(array.sum(axis=-1))


def _require_sums(holds: ArrayLike, name: str, rule: str, sums: Array) -> None:
    if np.count_nonzero(holds) < sums.size:
        index = _checks.first_index(~np.asarray(holds))
        raise ValueError(f"{name} must {rule}, but {_checks.entry(name, index)} sums to {sums[index]:.10g}")


def probabilities(value: ArrayLike) -> tuple[Array, Array]:
    p, sums = weights("p", value)
    _require_sums(abs(sums - 1) <= _checks.sum_tolerance(p.shape[-1]), "p", "sum to 1", sums)
    return p, sums


def concentrations(value: ArrayLike) -> tuple[Array, Array]:
    alpha, sums = weights("alpha", value)
    rule = f"have a positive sum, from {_checks.SMALLEST} to {_checks.LARGEST}"
    _require_sums((sums >= _checks.SMALLEST) & (sums <= _checks.LARGEST), "alpha", rule, sums)
    return alpha, sums


def trial_variances(weights: Array, sums: Array) -> Array:
    """p (1 - p) for p = weights / sums. The others are summed, since 1 - p cancels near 1."""
    shares = weights / sums[..., None]
    minor = shares <= 0.5
    rest = np.sum(shares, axis=-1, keepdims=True, where=minor)
    # Rounding can put two shares just above a half; each of them is then the other's rest.
    return shares * np.where(minor | (shares < 0.75), 1 - shares, rest)


def trial_covariance(weights: Array, sums: Array) -> Array:
    """diag(p) - p p'."""
    shares = weights / sums[..., None]
    covariance = -shares[..., :, None] * shares[..., None, :]
    diagonal = np.arange(shares.shape[-1])
    covariance[..., diagonal, diagonal] = trial_variances(weights, sums)
    return covariance


def gamma_terms(values: Array, careful: bool) -> Array:
    terms = np.empty(values.shape)
    compiled(count_density.gamma_terms)(np.ascontiguousarray(values).reshape(-1), careful, terms.reshape(-1))
    return terms


def log(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(values)
