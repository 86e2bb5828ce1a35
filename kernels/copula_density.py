"""Log-densities of copulas."""

import math

from .blocks import END_BLOCK, FIRST_BLOCK, Span, load_points, locate, store_values
from .dense import solve
from .elliptical_density import carve, squared_length
from .options import Indices, OutStack, OutVector, Stack, kernel, subroutine
from .simd import floats, fma, where
from .special import normal_quantile
from .tiles import Tile, tile_of


@subroutine
def check_cube(u: Tile, verdicts: Tile) -> None:
    """Write 0 for points strictly inside the unit cube, else -inf or NaN, and move those inside."""
    for s in range(u.strips):
        verdict = floats(0.0)
        for k in range(u.rows):
            value = u[k, s]
            inside = (value > 0.0) & (value < 1.0)
            verdict += where(inside, 0.0, where(value != value, value, -math.inf))
            u[k, s] = where(inside, value, 0.5)
        verdicts[s] = verdict


@kernel
def gaussian_logpdf(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    lower: Stack, which: Indices, log_det: float,
) -> None:  # fmt: skip
    tile = tile_of(scratch)
    x, sums, result = carve(tile, points.shape[2])
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, x)
        check_cube(x, result)
        for i in range(x.size):
            x[i] = normal_quantile(x[i])
        for s in range(x.strips):
            result[s] = result[s] + squared_length(x, s)
        solve(lower, which, block, x, sums)
        for s in range(x.strips):
            result[s] = fma(result[s] - squared_length(x, s), 0.5, -0.5 * log_det)
        store_values(result, block, out)
