"""The t copula's quantiles, which can be beyond any float, and its distribution function."""

from typing import Any

import numpy as np

from ..._boxes.integration import Tolerance
from ..._boxes.probability import log_probability
from ..._core.checks import Array
from ..._factors.base import Factored
from ...kernels.compiler.build import compiled
from ...kernels.laws.copulas import elliptical as kernels
from ..folding import fold

_LARGEST_LOG = 800.0  # of 1 + t^2 / df, so that t is a float with room to spare


def signed_logs(table: Array, folded: Array) -> Array:
    """log(1 + t^2 / df) at the quantiles t, with the sign of t. Values up to 1/2 need no folding."""
    logs = np.empty(folded.shape)
    compiled(kernels.signed_logs)(table, folded, logs)
    return logs


def quantiles(logs: Array, df: float) -> Array:
    """From `signed_logs`, or infinite beyond `_LARGEST_LOG`."""
    sizes = np.where(abs(logs) < _LARGEST_LOG, abs(logs), np.inf)
    return np.sign(logs) * np.sqrt(-df * np.expm1(-sizes)) * np.exp(sizes / 2)


def _shrunk(logs: Array, farthest: Array) -> tuple[Array, Array]:
    """Quantiles divided so that the farthest is a float, and what that does to log(1 + t^2 / df).

    So far out, the law is a pure power, and so the probability changes by a known factor.
    """
    excess = (farthest - _LARGEST_LOG / 2).clip(0)[:, None]
    return np.where(excess > 0, np.sign(logs) * (abs(logs) - excess).clip(0), logs), excess[:, 0]


def cdf(u: Array, factor: Factored, df: float, table: Array, tolerance: Tolerance) -> Array:
    """The t copula at rows `u` in (0, 1]. At a small df, their quantiles can be beyond any float."""
    logs = np.where(u < 1, signed_logs(table, fold(np.where(u < 1, u, 0.5))), np.inf)

    def probability(lower: Any, upper: Array, excess: Array, tolerance: Tolerance) -> Array:
        limits = quantiles(lower, df), quantiles(upper, df)
        found = log_probability(factor, np.zeros(factor.dim), np.ones(()), df, *limits, tolerance)
        return np.exp(found - df / 2 * excess)

    bounds, excess = _shrunk(logs, -logs.min(axis=1))
    overflowed = (bounds >= _LARGEST_LOG) & (u < 1)
    if overflowed.any():  # the result is then a sum of several
        tolerance = tolerance._replace(atol=tolerance.atol / 9, rtol=tolerance.rtol / 9)
    result = probability(np.full(factor.dim, -np.inf), bounds, excess, tolerance)
    ranks = logs.argsort().argsort()
    # Those were taken for infinite, so take away where each is the highest bound that is passed.
    for k in np.flatnonzero(overflowed.any(axis=0)).tolist():
        rows = overflowed[:, k]
        upper, excess = _shrunk(logs[rows], logs[rows, k])
        lower = np.where(np.arange(factor.dim) == k, upper, -np.inf)
        upper[ranks[rows] >= ranks[rows, k, None]] = np.inf
        result[rows] -= probability(lower, upper, excess, tolerance)
    return result.clip(0, u.min(axis=1))
