"""Probabilities that stay accurate in both tails, in the *folded* form of `kernels.laws.copulas.cube`.

A probability u up to 1/2 stands for itself, and a larger one is u - 1. A tail too small for a float is
minus its log, with the same sign. So 0 is `BOTTOM`, and 1 is `TOP`.
"""

import math

import numpy as np

from .._core.checks import Array

BOTTOM, TOP = math.inf, -math.inf
FARTHEST = 1e100  # stands for an edge in kernels whose arithmetic needs finite numbers
LEAST_TAIL = 1e-300  # below it, a tail is carried as its log


def fold(u: Array) -> Array:
    """Fold points that lie strictly inside the cube."""
    return np.where(u > 0.5, u - 1, u)


def fold_closed(u: Array) -> Array:
    """Fold points that may lie on the cube's edge, or beyond it."""
    return np.where(u <= 0, BOTTOM, np.where(u >= 1, TOP, fold(u)))


def unfold(folded: Array) -> Array:
    """Return the plain probabilities. Those of `-folded` are their complements."""
    return np.where(abs(folded) > 1, 0, folded) + (folded < 0)


@np.errstate(all="ignore")
def from_log_tail(logs: Array) -> Array:
    """Return the size of a folded value, from the log of its smaller tail."""
    return np.where(logs < math.log(LEAST_TAIL), -logs, np.exp(logs))


@np.errstate(all="ignore")
def log_tail(folded: Array) -> Array:
    return np.where(abs(folded) > 1, -abs(folded), np.log(abs(folded)))


@np.errstate(all="ignore")
def from_log(logs: Array) -> Array:
    """Fold probabilities that are given by their logs."""
    return np.where(
        logs < -math.log(2), from_log_tail(logs), -from_log_tail(np.log(-np.expm1(logs)))
    )


def from_scores(scores: Array) -> Array:
    """Fold the standard normal distribution function."""
    from scipy.special import log_ndtr

    return np.where(scores > 0, -1, 1) * from_log_tail(log_ndtr(-abs(scores)))


def width(low: Array, high: Array) -> Array:
    """Return the distance between two folded points, measured from the nearer end of the cube."""
    return np.where(low < 0, unfold(-low) - unfold(-high), unfold(high) - unfold(low))


def between(low: Array, high: Array, shares: Array) -> Array:
    """Return the folded points that lie these shares of the way from `low` to `high`."""
    below = unfold(low) + shares * width(low, high)
    above = unfold(-high) + (1 - shares) * width(low, high)
    return np.where(below < above, below, -above)
