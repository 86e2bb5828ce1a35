"""The dense Cholesky factorisation, `LANES` rows at a time, with its input checks in the same pass."""

import math

from .dense import PANEL, substitute
from .options import OutStack, OutVector, Stack, kernel, subroutine
from .simd import LANES, any_lane, floats, fma, lane, lane_numbers, sqrt, where
from .tiles import Tile, gather, part, read, tile_of, write

# Asymmetry, at unit diagonal, that counts as rounding: inverting a matrix of condition 1e10, or
# computing in float32, leaves this much.
ASYMMETRY = 1e-6


def scratch_rows(dim: int) -> int:
    return dim + PANEL


@subroutine
def _load_strip(matrices: Stack, origin: int, first: int, x: Tile) -> bool:
    """Load rows from `first` on, symmetrised, and say whether they are finite and symmetric."""
    dim = matrices.shape[2]
    rows = where(lane_numbers() + first < dim, lane_numbers() + first, first)
    allowed = ASYMMETRY * sqrt(gather(matrices, rows * (dim + 1), origin))
    faults = floats(0.0)
    for k in range(min(dim, first + LANES)):
        below, above = (
            gather(matrices, rows * dim, origin + k),
            gather(matrices, rows, origin + k * dim),
        )
        scale = sqrt(read(matrices, origin + k * (dim + 1)))
        faults += where(abs(below - above) <= allowed * scale, 0.0, 1.0)
        x[k] = fma(above - below, 0.5, below)
    return not any_lane(faults > 0.0)


@subroutine
def factor_strip(matrices: Stack, index: int, first: int, lower: OutStack, scratch: Tile) -> float:
    """Extend one factor by the rows from `first` on, and return their least relative pivot.

    The result is 0 where the rows are not finite, symmetric and positive definite.
    """
    dim = lower.shape[2]
    origin, x = index * dim * dim, part(scratch, PANEL, dim)
    if not _load_strip(matrices, origin, first, x):
        return 0.0
    substitute(lower, origin, part(x, 0, first), part(scratch, 0, PANEL))
    least = 1.0
    for i in range(min(LANES, dim - first)):
        j = first + i
        column = x[j]
        for k in range(j):
            entry = read(x, k * LANES + i)
            write(lower, origin + j * dim + k, entry)
            column = fma(-entry, x[k], column)
        pivot = lane(column, i)
        if not pivot > 0.0:
            return 0.0
        least = min(least, pivot / read(matrices, origin + j * dim + j))
        write(lower, origin + j * dim + j, math.sqrt(pivot))
        x[j] = column * (1.0 / math.sqrt(pivot))
    return least


@kernel
def factor(
    matrices: Stack, lower: OutStack, pivots: OutVector, scratch: OutStack, first: int, end: int
) -> float:
    """Factor strips `first` to `end`, counted through all matrices, into the zeroed `lower`.

    `pivots` receives each matrix's least relative pivot so far; the least of those is returned.
    """
    strips = (lower.shape[2] + LANES - 1) // LANES
    least = 1.0
    for task in range(first, end):
        index, row = task // strips, task % strips * LANES
        pivot = read(pivots, index) if row else 1.0
        if pivot > 0.0:
            pivot = min(pivot, factor_strip(matrices, index, row, lower, tile_of(scratch)))
        write(pivots, index, pivot)
        least = min(least, pivot)
    return least
