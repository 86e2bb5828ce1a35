"""Log-densities of the normal, t and skew-normal laws.

Each kernel writes NaN where a point is not finite or its squared distance overflows, and says
whether it did, so that the caller can treat those rare rows with more care.
"""

import math

from ..blocks import (
    BLOCK_ROWS,
    END_BLOCK,
    FIRST_BLOCK,
    Span,
    load_points,
    locate,
    pick,
    store_values,
    varies,
)
from ..compiler.memory import Tile, part, tile_of
from ..compiler.options import (
    Indices,
    Matrix,
    OutStack,
    OutVector,
    Stack,
    inline,
    kernel,
    subroutine,
)
from ..compiler.vectors import Floats, any_lane, floats, fma, minimum, where
from ..factors.products import PANEL, solve
from ..maths.elementary import LN2, log, log1p
from ..maths.special import gamma_remainder, log_normal_cdf
from .elliptical import shift

_POINTS = BLOCK_ROWS + PANEL + 1  # the first scratch row of the points


def scratch_rows(dim: int) -> int:
    return _POINTS + dim


@inline
def carve(tile: Tile, dim: int) -> tuple[Tile, Tile, Tile]:
    """Tiles for the points, for `solve`, and for the result."""
    return part(tile, _POINTS, dim), part(tile, BLOCK_ROWS, PANEL), part(tile, _POINTS - 1, 1)


@inline
def squared_length(x: Tile, s: int) -> Floats:
    total = floats(0.0)
    for k in range(x.rows):
        total = fma(x[k, s], x[k, s], total)
    return total


@kernel
def quadratic(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    loc: Matrix, lower: Stack, which: Indices, offset: Matrix, slope: float,
) -> bool:  # fmt: skip
    """offset + slope * q, for the squared Mahalanobis distance q."""
    tile, far = tile_of(scratch), False
    x, sums, result = carve(tile, points.shape[2])
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, x)
        shift(loc, -1.0, block, x)
        solve(lower, which, block, x, sums)
        for s in range(x.strips):
            q = squared_length(x, s)
            result[s] = where(q < math.inf, fma(q, slope, pick(offset, block, 0, s)), math.nan)
            far |= any_lane(~(q < math.inf))
        store_values(result, block, out)
    return far


@subroutine
def t_correction(df: Floats, rank: Floats) -> Floats:
    """What the t's log-density at its centre exceeds the normal's by, for 1e-300 <= df."""
    a, h = 0.5 * minimum(df, 1e300), 0.5 * rank
    remainders = gamma_remainder(a + h, log(a + h)) - gamma_remainder(a, log(a))
    return remainders + fma(a + h, log1p(h / a), -h)


@kernel
def t_logpdf(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    loc: Matrix, lower: Stack, which: Indices, terms: Matrix,
) -> bool:  # fmt: skip
    """The columns of `terms` are the normal's log-density at its centre, df, and the rank."""
    tile, far = tile_of(scratch), False
    x, sums, result = carve(tile, points.shape[2])
    peak = power = inverse_df = floats(0.0)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, x)
        shift(loc, -1.0, block, x)
        solve(lower, which, block, x, sums)
        for s in range(x.strips):
            if s == 0 or varies(terms, block):
                df, rank = pick(terms, block, 1, s), pick(terms, block, 2, s)
                peak = pick(terms, block, 0, s) + t_correction(df, rank)
                power, inverse_df = -0.5 * (df + rank), 1.0 / df
            q = squared_length(x, s)
            decay = where(inverse_df > 0.0, power * log1p(q * inverse_df), -0.5 * q)
            result[s] = where(q * inverse_df < math.inf, peak + decay, math.nan)
            far |= any_lane(~(q * inverse_df < math.inf))
        store_values(result, block, out)
    return far


@kernel
def skew_normal_logpdf(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    loc: Matrix, lower: Stack, which: Indices, peak: Matrix, tilt: Matrix,
) -> bool:  # fmt: skip
    tile, far = tile_of(scratch), False
    x, sums, result = carve(tile, points.shape[2])
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, x)
        shift(loc, -1.0, block, x)
        for s in range(x.strips):
            total = floats(0.0)
            for k in range(x.rows):
                total = fma(pick(tilt, block, k, s), x[k, s], total)
            result[s] = log_normal_cdf(total / pick(tilt, block, x.rows, s)) + LN2
        solve(lower, which, block, x, sums)
        for s in range(x.strips):
            q = squared_length(x, s)
            value = result[s] + fma(q, -0.5, pick(peak, block, 0, s))
            result[s] = where(q < math.inf, value, math.nan)
            far |= any_lane(~(q < math.inf))
        store_values(result, block, out)
    return far
