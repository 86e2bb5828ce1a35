"""Draws from the normal, t and skew-normal laws: x = loc + root z, for standard normals z."""

from ..blocks import BLOCK_ROWS, END_BLOCK, FIRST_BLOCK, Block, Span, locate, pick, store_rows
from ..compiler.memory import Tile, part, tile_of
from ..compiler.options import (
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    Seed,
    Stack,
    inline,
    kernel,
    subroutine,
)
from ..compiler.vectors import any_lane, fma, minimum, sqrt, where
from ..factors.products import multiply
from ..maths.elementary import exp_moderate
from ..variates.bits import Stream, open_stream
from ..variates.gamma import gamma_row, log_power_base
from ..variates.normal import fill_normals

_MIXING_ROWS = 3  # a further normal, a word, and the gamma made of them


def scratch_rows(dim: int) -> int:
    return BLOCK_ROWS + 2 * dim + _MIXING_ROWS


@inline
def carve(tile: Tile, dim: int) -> tuple[Tile, Tile]:
    """Tiles for the draws, and for the variates behind them."""
    return part(tile, BLOCK_ROWS, dim), part(tile, BLOCK_ROWS + dim, dim + _MIXING_ROWS)


@subroutine
def shift(loc: Matrix, sign: float, block: Block, x: Tile) -> None:
    """x += sign * loc."""
    for k in range(x.rows):
        for s in range(x.strips):
            x[k, s] = fma(pick(loc, block, k, s), sign, x[k, s])


@kernel
def draw_normal(
    span: Span, scratch: OutStack, seed: Seed, out: OutMatrix,
    loc: Matrix, roots: Stack, which: Indices, reach: int,
) -> None:  # fmt: skip
    dim, tile = out.shape[1], tile_of(scratch)
    x, z = carve(tile, dim)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        fill_normals(open_stream(seed, span, block), block, 0, dim, part(z, 0, dim))
        multiply(roots, which, reach, block, z, x)
        shift(loc, 1.0, block, x)
        store_rows(x, block, out, 0)


@subroutine
def divide_by_chi(stream: Stream, block: Block, half_df: Matrix, z: Tile, x: Tile) -> None:
    """x /= sqrt(chi2(df) / df), from a tile `z` that holds ``dim + 1`` normals and a word."""
    gammas = gamma_row(stream, block, half_df, z, x.rows)
    for s in range(x.strips):
        shape = pick(half_df, block, 0, s)
        scale = sqrt(shape / gammas[s])
        if any_lane(shape < 1.0):
            # The further factor U^(-1 / 2a) is applied as two finite halves. Then a draw
            # overflows only where its true value does, and a zero never meets an infinity.
            power = log_power_base(stream, s) / (-4.0 * shape)
            half = where(shape < 1.0, exp_moderate(minimum(power, 708.0)), 1.0)
            for k in range(x.rows):
                x[k, s] = x[k, s] * half * scale * half
        else:
            for k in range(x.rows):
                x[k, s] = x[k, s] * scale


@kernel
def draw_t(
    span: Span, scratch: OutStack, seed: Seed, out: OutMatrix,
    loc: Matrix, roots: Stack, which: Indices, reach: int, half_df: Matrix,
) -> None:  # fmt: skip
    dim, tile = out.shape[1], tile_of(scratch)
    x, z = carve(tile, dim)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        stream = open_stream(seed, span, block)
        fill_normals(stream, block, 0, dim + 1, part(z, 0, dim + 2))
        multiply(roots, which, reach, block, z, x)
        divide_by_chi(stream, block, half_df, z, x)
        shift(loc, 1.0, block, x)
        store_rows(x, block, out, 0)


@subroutine
def reflect(tilt: Matrix, block: Block, z: Tile, x: Tile) -> None:
    """Negate x where a further normal exceeds its tilt (Azzalini and Capitanio 1999, prop. 1).

    The last column of `tilt` divides the others, which keeps all of them finite.
    """
    dim = x.rows
    for s in range(x.strips):
        margin = -pick(tilt, block, dim, s) * z[dim, s]
        for k in range(dim):
            margin = fma(pick(tilt, block, k, s), x[k, s], margin)
        sign = where(margin < 0.0, -1.0, 1.0)
        for k in range(dim):
            x[k, s] = x[k, s] * sign


@kernel
def draw_skew_normal(
    span: Span, scratch: OutStack, seed: Seed, out: OutMatrix,
    loc: Matrix, roots: Stack, which: Indices, reach: int, tilt: Matrix,
) -> None:  # fmt: skip
    dim, tile = out.shape[1], tile_of(scratch)
    x, z = carve(tile, dim)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        fill_normals(open_stream(seed, span, block), block, 0, dim + 1, part(z, 0, dim + 1))
        multiply(roots, which, reach, block, z, x)
        reflect(tilt, block, z, x)
        shift(loc, 1.0, block, x)
        store_rows(x, block, out, 0)
