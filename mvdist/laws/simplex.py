"""What the laws on categories share: mending or explaining p and alpha, and a composition's moments."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks, labelling, memory, selection
from .._core.checks import Array
from .._core.labelling import Labels
from ..kernels.compiler.build import compiled
from ..kernels.laws import simplex as kernels


def vectors(name: str, value: ArrayLike) -> tuple[Labels, Array]:
    labels = None
    if type(value) is not np.ndarray:
        labels, (value,) = labelling.match({name: value})
    array = checks.floats(name, value)
    checks.require_vectors(name, array.shape)
    return labels, array


def _refuse_sums(name: str, weights: Array, valid: Any, rule: str, mend: str = "") -> None:
    if not valid.all():
        index = checks.first_index(~valid)
        total = sum(weights[index].tolist())
        raise ValueError(
            f"{name} must {rule}, but {checks.entry(name, index)} sums to {total:.10g}{mend}"
        )


def mended_probabilities(p: Array) -> Array:
    """For a p that a kernel refused: remove what rounding explains, or else say what is wrong."""
    checks.require(np.isfinite(p), "p", "be finite", p)
    checks.require(p >= -kernels.sum_tolerance(p.shape[-1]), "p", "not be negative", p)
    p, explained = p.clip(0), np.empty(p.shape[:-1], np.int64)
    compiled(kernels.mark_typed_rows)(p, explained)
    mend = "; for weights, pass p / p.sum(), and for what is left over, add a category"
    _refuse_sums("p", p, explained == 1, "sum to 1", mend)
    return p / p.sum(axis=-1, keepdims=True)


def explain_alpha(alpha: Array) -> None:
    checks.require(np.isfinite(alpha), "alpha", "be finite", alpha)
    checks.require(alpha >= 0, "alpha", "not be negative", alpha)
    with np.errstate(over="ignore"):
        sums = alpha.sum(axis=-1)
    low, high = kernels.LEAST_MASS, kernels.LARGEST_MASS
    _refuse_sums(
        "alpha", alpha, (sums >= low) & (sums <= high), f"have a positive sum, from {low} to {high}"
    )


def pooled(
    weights: Array, labels: Labels, idx: Any, add: np.ufunc = np.add
) -> tuple[Array, Labels]:
    """The weights at `idx`, and then the sum of the others, whose label is "rest"."""
    kept, others = selection.kept(idx, weights.shape[-1], labels)
    labels, rest = labelling.take(labels, kept), "rest"
    while labels and rest in labels:
        rest += "_"
    parts = [weights[..., kept], add.reduce(weights[..., others], -1, keepdims=True)]
    return np.concatenate(parts, axis=-1), labels and (*labels, rest)


def shares(weights: Array) -> Array:
    return weights / weights.sum(axis=-1, keepdims=True).clip(5e-324)  # an urn may be empty


def trial_variances(p: Array) -> Array:
    """p (1 - p). The others are summed, since 1 - p cancels near 1."""
    rest = np.sum(p, axis=-1, keepdims=True, where=p <= 0.5)
    # Rounding can put two shares just above a half; each of them is then the other's rest.
    return p * np.where(p < 0.75, 1 - p, rest)


def trial_covariance(p: Array) -> Array:
    """diag(p) - p p'."""
    memory.require(2 * p.size * p.shape[-1], "the dense covariance", "; var gives its diagonal")
    covariance, each = -p[..., :, None] * p[..., None, :], np.arange(p.shape[-1])
    covariance[..., each, each] = trial_variances(p)
    return covariance
