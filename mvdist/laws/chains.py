"""Tables of the t's tail for `kernels.maths.student`, and Rosenblatt's transform of elliptical laws."""

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from .._core import checks, driver
from .._core.checks import Array, Shape
from .._core.labelling import Labels
from .._factors.base import Factored
from .._factors.dense import Triangular, as_factor
from ..kernels.laws.copulas.elliptical_chain import Chain
from ..kernels.maths.elementary import TINY
from ..kernels.maths.student import CENTRE, NORMAL_DF, TERMS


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


def t_table(df: float) -> Array:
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


def uniforms(u: Any, dim: int, labels: Labels) -> Array:
    """Points of the closed cube, moved just inside it."""
    points = driver.points(u, dim, labels, "u")
    if not points.size or 0 < points.min() <= points.max() < 1:
        return points
    checks.require((points >= 0) & (points <= 1), "u", "lie in [0, 1]", points)
    # 0 moves as far as 1 must. Far nearer to it, SciPy's t has a `ppf` of +inf.
    return np.where(points > 0, points.clip(TINY, 1 - 2.0**-53), 2.0**-53)


def chain_of(
    factor: Factored,
    df: float,
    loc: Array,
    spread: Array,
    batch_shape: Shape,
    *,
    is_copula: bool = False,
) -> Chain:
    factor.require_definite(" for Rosenblatt's transform")
    if not isinstance(factor, Triangular):
        factor = as_factor(factor.name, factor.covariance)
    tables = np.array([t_table(df + k) for k in range(factor.dim if df < NORMAL_DF else 0)])
    rows = (
        driver.rows_of(loc, batch_shape),
        factor.for_draws(batch_shape),
        driver.rows_of(spread, batch_shape, 0),
    )
    return Chain(*rows, tables.reshape(-1, TERMS + 3), is_copula)
