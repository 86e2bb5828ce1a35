"""The dense Cholesky factorisation, `LANES` rows at a time, with its input checks in the same pass."""

import math

from ..blocks import offsets_from
from ..compiler.arena import Arena, new_floats, new_tile, release_gil
from ..compiler.functions import inline, kernel, subroutine
from ..compiler.hints import Stack, Tile, Vector, Walk
from ..compiler.memory import gather, part, read, write
from ..compiler.python import require, tally
from ..compiler.types import LANES
from ..compiler.vectors import any_lane, floats, fma, lane, sqrt, where
from .products import PANEL, substitute

# An error at unit diagonal below this is noise; see `mvdist._factors.noise`.
UNIT_NOISE = 1e-4
# Rounding can leave a singular matrix with pivots far above an ulp. Below this, a closer look decides.
DOUBTFUL_PIVOT = 1e-7
_SMALL = 16  # up to this dimension, filling vectors takes longer than the arithmetic
MOST_WITH_GIL = 1024  # entries, which take a few microseconds


@inline
def _entry(matrices: Stack, at: Walk, j: int, k: int) -> float:
    return read(matrices, at.start + (j * matrices.shape[2] + k) * at.step)


@subroutine
def _load_strip(matrices: Stack, at: Walk, first: int, x: Tile) -> bool:
    """Load rows from `first` on, symmetrised, and say whether they are finite and symmetric."""
    dim = matrices.shape[2]
    rows = offsets_from(first, dim)
    allowed = UNIT_NOISE * sqrt(gather(matrices, rows * ((dim + 1) * at.step), at.start))
    faults, down, across = floats(0.0), rows * (dim * at.step), rows * at.step
    for k in range(min(dim, first + LANES)):
        below = gather(matrices, down, at.start + k * at.step)
        above = gather(matrices, across, at.start + k * dim * at.step)
        scale = math.sqrt(_entry(matrices, at, k, k))
        faults += where(abs(below - above) <= allowed * scale, 0.0, 1.0)
        x[k] = fma(above - below, 0.5, below)
    return not any_lane(faults > 0.0)


@subroutine
def _factor_strip(
    matrices: Stack, at: Walk, index: int, first: int, lower: Stack, scratch: Tile
) -> float:
    """Extend one factor by the rows from `first` on, and return their least relative pivot.

    The result is 0 where the rows are not finite, symmetric and positive definite.
    """
    dim = lower.shape[2]
    origin, x = index * dim * dim, part(scratch, PANEL, dim)
    if not _load_strip(matrices, at, first, x):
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
        least = min(least, pivot / _entry(matrices, at, j, j))
        write(lower, origin + j * dim + j, math.sqrt(pivot))
        x[j] = column * (1.0 / math.sqrt(pivot))
    return least


@subroutine
def _factor_small(matrices: Stack, at: Walk, index: int, lower: Stack) -> float:
    """`_factor_strip` for a whole matrix, in scalars. Row 0 of the factor briefly holds the scales."""
    dim, least = lower.shape[2], 1.0
    origin = index * dim * dim
    for j in range(dim):
        write(lower, origin + j, math.sqrt(_entry(matrices, at, j, j)))
        allowed = UNIT_NOISE * read(lower, origin + j)
        for k in range(j + 1):
            below, above = _entry(matrices, at, j, k), _entry(matrices, at, k, j)
            if not abs(below - above) <= allowed * read(lower, origin + k):
                return 0.0
            if j:
                write(lower, origin + j * dim + k, fma(above - below, 0.5, below))
    for k in range(1, dim):
        write(lower, origin + k, 0.0)
    for j in range(dim):
        row = origin + j * dim
        pivot = _entry(matrices, at, j, j)
        for k in range(j):
            pivot = fma(-read(lower, row + k), read(lower, row + k), pivot)
        if not pivot > 0.0:
            return 0.0
        least = min(least, pivot / _entry(matrices, at, j, j))
        write(lower, row + j, math.sqrt(pivot))
        inverse = 1.0 / math.sqrt(pivot)
        for i in range(1, dim - j):
            total = read(lower, row + i * dim + j)
            for k in range(j):
                total = fma(-read(lower, row + i * dim + k), read(lower, row + k), total)
            write(lower, row + i * dim + j, total * inverse)
    return least


@subroutine
def _is_above_rounding(matrices: Stack, at: Walk, index: int, lower: Stack, x: Tile) -> bool:
    """Whether the least eigenvalue at unit diagonal is. A step of inverse iteration tells."""
    dim, along, square = lower.shape[2], 0.0, 0.0
    for j in range(dim):  # from a start so irregular that no null vector misses it
        total = (j * j * 2654435761 % 1021 + 300) * math.sqrt(_entry(matrices, at, j, j))
        for k in range(j):
            total = fma(-lower[index, j, k], read(x, k), total)
        write(x, j, total / lower[index, j, j])
        along += read(x, j) * read(x, j)
    for back in range(dim):
        j = dim - 1 - back
        value = read(x, j) / lower[index, j, j]
        square += value * _entry(matrices, at, j, j) * value
        for k in range(j):
            write(x, k, fma(-lower[index, j, k], value, read(x, k)))
    return along > (4 * dim + 32) * 2.0**-52 * square


@kernel
def log_determinants(arena: Arena, lower: Stack) -> Vector:
    """Of each L L'. It takes a log only where the product of the diagonal might leave the range."""
    logs = new_floats(arena, (len(lower),))
    for index in range(len(lower)):
        total, product = 0.0, 1.0
        for j in range(lower.shape[2]):
            entry = lower[index, j, j]
            if 1e-100 < product * entry < 1e100:
                product *= entry
            else:
                total += math.log(entry)
        logs[index] = 2.0 * (total + math.log(product))
    return logs


@subroutine
def factorise(arena: Arena, matrices: Stack, step: int) -> tuple[Stack, Vector, bool]:
    """Lower factors, each one's least relative pivot (0 on failure), and whether any is doubtful.

    A `step` of -1, in place of 1, reads each matrix with its rows and columns reversed.
    """
    count, dim, _ = matrices.shape
    require(0 < dim == matrices.shape[2])
    lower, pivots = new_floats(arena, matrices.shape), new_floats(arena, (count,))
    scratch = new_tile(arena, dim + PANEL, 1)
    if matrices.size > MOST_WITH_GIL:
        release_gil(arena)
    doubtful, operations = False, 0.0
    for index in range(count):
        for k in range(dim * dim):
            write(lower, index * dim * dim + k, 0.0)
        at = Walk(index * dim * dim + (dim * dim - 1) * (step < 0), step)
        pivot = _factor_small(matrices, at, index, lower) if dim <= _SMALL else 1.0
        for first in range(0, dim, LANES):
            operations = tally(operations + LANES * (first + _SMALL) * (first + _SMALL))
            if dim > _SMALL and pivot > 0.0:
                pivot = min(pivot, _factor_strip(matrices, at, index, first, lower, scratch))
        if 0.0 < pivot < DOUBTFUL_PIVOT and _is_above_rounding(matrices, at, index, lower, scratch):
            pivot = DOUBTFUL_PIVOT
        pivots[index] = pivot
        doubtful |= pivot < DOUBTFUL_PIVOT
    return lower, pivots, doubtful
