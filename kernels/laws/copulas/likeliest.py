"""The likeliest correlation matrix of a t law, by expectation and maximisation (Dempster et al. 1977).

For a scatter S, the best correlations have ``R = S + R diag(m) R``, with the m that gives them a
unit diagonal. Each round weighs the points anew, and takes one step of that.
"""

from ...blocks import offsets_from
from ...compiler.arena import Arena, mark, new_scratch, new_tile, release_gil, rewind
from ...compiler.functions import inline, kernel, subroutine
from ...compiler.hints import Matrix, OutMatrix, Stack
from ...compiler.memory import column_of, gather, part, read, reshape, write
from ...compiler.python import tally
from ...compiler.types import LANES
from ...compiler.vectors import fma, lane_numbers, where
from ...factors.cholesky import factorise
from ...factors.interface import squared_length
from ...factors.products import PANEL, solve_both_ways, substitute
from ...maths.student import NORMAL_DF

_MOST_ROUNDS = 500
_SETTLED = 1e-7  # of 1 - rho^2, which is a correlation's standard error times the root of the count
_LEAST_PIVOT = 1e-9  # so that columns whose ranks agree still have a density


@inline
def _new_square(arena: Arena, dim: int) -> Stack:
    return reshape(new_scratch(arena, dim * dim), (1, dim, dim))


@subroutine
def _weigh(arena: Arena, columns: Matrix, df: float, lower: Stack, scatter: Stack) -> None:
    dim, count = columns.shape
    work = new_tile(arena, dim * (dim + 2) + PANEL, 1)
    x, white, sums = part(work, 0, dim), part(work, dim, dim), part(work, 2 * dim, dim * dim)
    for i in range(dim * dim):
        sums[i] = 0.0
    for first in range(0, count, LANES):
        inside = lane_numbers() + first < count
        for k in range(dim):
            values = gather(columns, offsets_from(first, count), k * count)
            x[k] = white[k] = where(inside, values, 0.0)
        substitute(lower, 0, white, part(work, dim * (dim + 2), PANEL))
        weight = (df + dim) / (df + squared_length(white, 0))
        for i in range(dim):
            for j in range(i + 1):
                sums[i * dim + j] = fma(weight * x[i], x[j], sums[i * dim + j])
    for i in range(dim):
        for j in range(i + 1):
            total = 0.0
            for k in range(LANES):
                total += read(sums, (i * dim + j) * LANES + k)
            write(scatter, i * dim + j, total / count)
            write(scatter, j * dim + i, total / count)


@subroutine
def _step(arena: Arena, scatter: Stack, corr: Matrix) -> Stack:
    """Halved until it ends at a definite matrix."""
    dim = len(corr)
    step, m = _new_square(arena, dim), column_of(new_scratch(arena, dim), 0, dim)
    for i in range(dim * dim):
        write(step, i, read(corr, i) * read(corr, i))
    for i in range(dim):
        m[i] = 1.0 - scatter[0, i, i]
    solve_both_ways(factorise(arena, step, 1)[0], m)
    for i in range(dim):
        for j in range(dim):
            total = scatter[0, i, j]
            for k in range(dim):
                total = fma(corr[i, k] * corr[j, k], read(m, k), total)
            write(step, i * dim + j, 1.0 if i == j else total)
    for _ in range(60):
        if factorise(arena, step, 1)[1][0] > _LEAST_PIVOT:
            return step
        for i in range(dim * dim):
            write(step, i, 0.5 * (read(step, i) + read(corr, i)))
    return reshape(corr, (1, dim, dim))


@kernel
def refit(arena: Arena, columns: Matrix, df: float, corr: OutMatrix) -> None:
    """Improve `corr`, which is definite, for the points whose components are the rows of `columns`."""
    release_gil(arena)
    scatter, operations = _new_square(arena, len(corr)), 0.0
    start = mark(arena)
    for turn in range(_MOST_ROUNDS):
        operations = tally(operations + 4 * len(corr) * columns.size)
        if turn == 0 or df < NORMAL_DF:
            lower = factorise(arena, reshape(corr, scatter.shape), 1)[0]
            _weigh(arena, columns, df, lower, scatter)
        step, settled = _step(arena, scatter, corr), True
        for i in range(corr.size):
            before, after = read(corr, i), read(step, i)
            settled &= abs(after - before) <= _SETTLED * (1.0 + 1e-9 - before * before)
            write(corr, i, after)
        if settled:
            return
        rewind(arena, start)
