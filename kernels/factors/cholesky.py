"""The dense Cholesky factorisation, `LANES` rows at a time, with its input checks in the same pass."""

import math

from ..compiler.memory import Tile, gather, part, read, tile_of, write
from ..compiler.options import OutStack, OutVector, Stack, inline, kernel, subroutine
from ..compiler.vectors import LANES, any_lane, floats, fma, lane, lane_numbers, sqrt, where
from .products import PANEL, substitute

# Asymmetry, at unit diagonal, that counts as rounding: inverting a matrix of condition 1e10, or
# computing in float32, leaves this much.
ASYMMETRY = 1e-6
# Rounding can leave a singular matrix with pivots far above an ulp. Below this, eigenvalues decide.
DOUBTFUL_PIVOT = 1e-7
_SMALL = 16  # up to this dimension, filling vectors takes longer than the arithmetic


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
        scale = math.sqrt(read(matrices, origin + k * (dim + 1)))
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


@subroutine
def _factor_small(matrices: Stack, index: int, lower: OutStack) -> float:
    """`factor_strip` for a whole matrix, in scalars. Row 0 of the factor briefly holds the scales."""
    dim, least = lower.shape[2], 1.0
    origin = index * dim * dim
    for j in range(dim):
        write(lower, origin + j, math.sqrt(read(matrices, origin + j * dim + j)))
        allowed = ASYMMETRY * read(lower, origin + j)
        for k in range(j + 1):
            below, above = (
                read(matrices, origin + j * dim + k),
                read(matrices, origin + k * dim + j),
            )
            if not abs(below - above) <= allowed * read(lower, origin + k):
                return 0.0
            if j:
                write(lower, origin + j * dim + k, fma(above - below, 0.5, below))
    for k in range(1, dim):
        write(lower, origin + k, 0.0)
    for j in range(dim):
        row = origin + j * dim
        pivot = read(matrices, row + j)
        for k in range(j):
            pivot = fma(-read(lower, row + k), read(lower, row + k), pivot)
        if not pivot > 0.0:
            return 0.0
        least = min(least, pivot / read(matrices, row + j))
        write(lower, row + j, math.sqrt(pivot))
        inverse = 1.0 / math.sqrt(pivot)
        for i in range(1, dim - j):
            total = read(lower, row + i * dim + j)
            for k in range(j):
                total = fma(-read(lower, row + i * dim + k), read(lower, row + k), total)
            write(lower, row + i * dim + j, total * inverse)
    return least


@inline
def strips_of(dim: int) -> int:
    return 1 if dim <= _SMALL else (dim + LANES - 1) // LANES


@kernel
def factor(
    matrices: Stack, lower: OutStack, pivots: OutVector, scratch: OutStack, first: int, end: int
) -> float:
    """Factor strips `first` to `end`, counted through all matrices, into the zeroed `lower`.

    `pivots` receives each matrix's least relative pivot so far; the least of those is returned.
    """
    strips = strips_of(lower.shape[2])
    least = 1.0
    for task in range(first, end):
        index, row = task // strips, task % strips * LANES
        pivot = read(pivots, index) if row else 1.0
        if lower.shape[2] <= _SMALL:
            pivot = _factor_small(matrices, index, lower)
        elif pivot > 0.0:
            pivot = min(pivot, factor_strip(matrices, index, row, lower, tile_of(scratch)))
        write(pivots, index, pivot)
        least = min(least, pivot)
    return least
