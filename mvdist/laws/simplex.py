"""What the laws on categories share: checking p and alpha, and the moments of a composition."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks, memory
from .._core.checks import Array
from ..kernels.compiler.options import compiled
from ..kernels.laws import count_density
from ..kernels.laws import simplex as kernels

_POSITIVE_SUM = f"have a positive sum, from {kernels.SMALLEST} to {kernels.LARGEST}"


class Weights(NamedTuple):
    """Non-negative vectors along the last axis."""

    values: Array
    sums: Array
    least: float


def weights(name: str, array: Array, low: float, high: float, rule: str) -> Weights:
    """Check that each vector has a sum from `low` to `high`, as `rule` says in words."""
    sums = np.empty(array.shape[:-1])
    least = compiled(kernels.least_weight)(
        array.reshape(-1, array.shape[-1]), low, high, sums.reshape(-1)
    )
    if least < 0:
        checks.require(np.isfinite(array), name, "be finite", array)
        checks.require(array >= 0, name, "not be negative", array)
        index = checks.first_index(~((sums >= low) & (sums <= high)))
        total = np.nan_to_num(sums[index], nan=np.inf)
        raise ValueError(
            f"{name} must {rule}, but {checks.entry(name, index)} sums to {total:.10g}"
        )
    return Weights(array, sums, least)


def vectors(name: str, value: ArrayLike) -> Array:
    array = checks.floats(name, value)
    checks.require_vectors(name, array.shape)
    return array


def probabilities(value: ArrayLike) -> Weights:
    p = vectors("p", value)
    tolerance = kernels.sum_tolerance(p.shape[-1])
    return weights("p", p, 1 - tolerance, 1 + tolerance, "sum to 1")


def concentrations(value: ArrayLike) -> Weights:
    return weights(
        "alpha", vectors("alpha", value), kernels.SMALLEST, kernels.LARGEST, _POSITIVE_SUM
    )


def pooled(weights: Array, idx: ArrayLike, add: np.ufunc = np.add) -> Array:
    """The weights at `idx`, and then the sum of the others."""
    kept, others = checks.kept_components(idx, weights.shape[-1])
    return np.concatenate(
        [weights[..., kept], add.reduce(weights[..., others], -1, keepdims=True)], axis=-1
    )


def trial_variances(weights: Array, sums: Array) -> Array:
    """p (1 - p) for p = weights / sums. The others are summed, since 1 - p cancels near 1."""
    shares = weights / sums[..., None]
    minor = shares <= 0.5
    rest = np.sum(shares, axis=-1, keepdims=True, where=minor)
    # Rounding can put two shares just above a half; each of them is then the other's rest.
    return shares * np.where(minor | (shares < 0.75), 1 - shares, rest)


def trial_covariance(weights: Array, sums: Array) -> Array:
    """diag(p) - p p'."""
    memory.require(
        2 * weights.size * weights.shape[-1], "the dense covariance", "; var gives its diagonal"
    )
    shares = weights / sums[..., None]
    covariance = -shares[..., :, None] * shares[..., None, :]
    diagonal = np.arange(shares.shape[-1])
    covariance[..., diagonal, diagonal] = trial_variances(weights, sums)
    return covariance


def gamma_terms(values: Array, careful: bool) -> Array:
    terms = np.empty(values.shape)
    compiled(count_density.gamma_terms)(
        np.ascontiguousarray(values).reshape(-1), careful, terms.reshape(-1)
    )
    return terms


def log(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(values)
