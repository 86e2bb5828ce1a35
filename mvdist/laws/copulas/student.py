"""The table that `kernels.maths.student` needs for one df, and the t copula's distribution function."""

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from ..._core.checks import Array
from ...kernels.compiler.build import compiled
from ...kernels.laws.copulas import elliptical as kernels
from ...kernels.maths.student import CENTRE, TERMS

NORMAL_DF = (
    1e30  # from here on, the t is the normal to rounding, at every probability a float can hold
)
_SOBOL_BITS = 15  # that many points give an error near 1e-5
_RIDGE = 1e-12  # lets a singular correlation be factored, far inside that error
_PIECE = 1000  # points at a time, so that their quadrature stays in the cache


@functools.cache
def _fitting_constants() -> tuple[Any, ...]:
    """Chebyshev nodes on (0, 1), two matrices from values there to coefficients, and a quadrature."""
    nodes = chebyshev.chebpts1(TERMS)
    to_series = (
        chebyshev.chebvander(nodes, TERMS - 1).T * np.r_[1, [2] * (TERMS - 1)][:, None] / TERMS
    )
    to_powers = np.array(
        [np.pad(chebyshev.cheb2poly(unit), (0, TERMS))[:TERMS] for unit in np.eye(TERMS)]
    ).T
    # The trapezoid rule in log(s), for integrals against exp(-s). The integrand is analytic within
    # pi / 2 of that axis, so this step errs by exp(-pi^2 / step) = 1e-17.
    s = np.exp(np.arange(-80, 4, 0.25))
    return (nodes + 1) / 2, to_series, to_powers[::-1], s, 0.25 * s * np.exp(-s)


def table(df: float) -> Array:
    """Up to a constant, g(r) is the integral of exp(-s) / sqrt(r^2 + (df - r^2) (1 - exp(-2 s / df)))."""
    shares, to_series, to_powers, s, weights = _fitting_constants()
    widest = math.sqrt(df) / (math.sqrt(df) + CENTRE)
    r = np.r_[0, CENTRE * shares * widest / (1 - shares * widest)]
    squares = (r * r)[:, None]
    integrals = (weights / np.sqrt(squares - (df - squares) * np.expm1(-2 * s / df))).sum(axis=1)
    peak = 0.5 / integrals[0]  # the constant is the density at 0, where the tail is a half
    return np.r_[
        to_powers @ (to_series @ ((r + CENTRE) * peak * integrals)[1:]), df, 2 / widest, peak
    ]


def signed_logs(table: Array, u: Array) -> Array:
    """log(1 + t^2 / df) at the quantiles t of u in (0, 1), with the sign of t."""
    logs = np.empty(u.shape)
    compiled(kernels.signed_logs)(table, np.where(u > 0.5, u - 1, u).ravel(), logs.reshape(-1))
    return logs


def _scaled(logs: Array, top: Array) -> Array:
    """t / sqrt(df exp(top)), from `signed_logs`."""
    return (
        np.sign(logs)
        * np.sqrt(-np.expm1(-abs(logs)))
        * np.exp(np.minimum(abs(logs) - top, 1000) / 2)
    )


def bivariate_cdf(u: Array, rho: float, df: float, table: Array) -> Array:
    """The t copula at rows `u` inside the square.

    It integrates the derivative in the correlation up from -1 (Genz 2004, "Numerical computation
    of rectangular bivariate and trivariate normal and t probabilities"). That is positive, so the
    tails keep their relative accuracy. The tanh-sinh rule resolves the layers at both ends.
    """
    steps = np.arange(-100, 101) / 32
    shares = 1 / (1 + np.exp(-np.pi * np.sinh(steps)))
    angle = math.acos(-rho)
    weights = angle * np.cosh(steps) * shares * shares[::-1] / 64
    halves = angle * shares / 2
    result = np.maximum(u.min(axis=1) - (1 - u.max(axis=1)), 0)
    for first in range(0, len(u) if angle else 0, _PIECE):
        signed = signed_logs(table, u[first : first + _PIECE])
        top = abs(signed).max(axis=1, keepdims=True)
        h, k = _scaled(signed, top).T[..., None]
        q = ((h + k) / (2 * np.sin(halves))) ** 2 + ((h - k) / (2 * np.cos(halves))) ** 2
        result[first : first + _PIECE] += (
            np.exp(-df / 2 * (top + np.log1p(q + np.expm1(-top)))) @ weights
        )
    return np.minimum(result, u.min(axis=1))


def multivariate_cdf(u: Array, corr: Array, df: float, table: Array) -> Array:
    """The t copula at rows `u` in (0, 1], by separation of variables (Genz and Bretz 2002).

    The lowest component is integrated first, by its own quantile, so the tails keep their
    relative accuracy. SciPy's version is wrong below one degree of freedom.
    """
    from scipy import special
    from scipy.stats import qmc

    points = qmc.Sobol(len(corr), rng=0).random_base2(_SOBOL_BITS).T.clip(1e-12)
    # Given the first component, the chi-square has one more degree of freedom.
    chi = np.sqrt(special.chdtri(df + 1, points[-1]) if df < NORMAL_DF else df)
    result = np.empty(len(u))
    for i, row in enumerate(u):
        order = np.argsort(row, kind="stable")[: np.count_nonzero(row < 1)]
        lower = np.linalg.cholesky(corr[np.ix_(order, order)] + _RIDGE * np.eye(len(order)))
        first = signed_logs(table, np.maximum(row[order[0]] * points[0], 5e-324))
        normals, chances = np.zeros((len(order), len(first))), np.full(len(first), row[order[0]])
        normals[0] = chi * _scaled(first, abs(first))
        for k, bound in enumerate(signed_logs(table, row[order[1:]]), 1):
            chance = special.ndtr(
                (chi * _scaled(bound, abs(first)) - lower[k, :k] @ normals[:k]) / lower[k, k]
            )
            chances *= chance
            normals[k] = special.ndtri(np.maximum(chance * points[k], 1e-300))
        result[i] = chances.mean()
    return result
