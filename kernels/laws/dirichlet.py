"""Dirichlet draws: independent gammas, divided by their sum."""

import math

from ..blocks import BLOCK_ROWS, END_BLOCK, FIRST_BLOCK, Block, Span, locate, pick, store_rows
from ..compiler.memory import Tile, part, tile_of
from ..compiler.options import Matrix, OutMatrix, OutStack, Seed, inline, kernel, subroutine
from ..compiler.vectors import as_words, floats, maximum, minimum, where
from ..maths.elementary import exp, log
from ..variates.bits import POWERS, RUN, Stream, fill_words, open_stream, uniform
from ..variates.gamma import to_gammas
from ..variates.normal import fill_normals

_CHUNK = RUN // 2  # categories at a time: their normals and their words make one run


def work_rows(dim: int, any_small: bool) -> int:
    """Scratch rows for `fill_weights`."""
    return max(3 * min(dim, _CHUNK) + 2, dim * any_small)


def scratch_rows(dim: int, any_small: bool) -> int:
    return BLOCK_ROWS + dim + work_rows(dim, any_small)


@subroutine
def _apply_powers(alpha: Matrix, block: Block, bits: Tile, weights: Tile) -> None:
    """Multiply by U^(1/alpha) where alpha < 1, relative to the largest such factor of the draw.

    The logs are held in units of 1 / min(1, max alpha), so that one of them is always finite.
    """
    for s in range(weights.strips):
        unit = floats(0.0)
        for k in range(weights.rows):
            unit = maximum(unit, pick(alpha, block, k, s))
        unit = minimum(unit, 1.0)
        top = floats(-math.inf)
        for k in range(weights.rows):
            shape = pick(alpha, block, k, s)
            power = where(shape < 1.0, log(uniform(as_words(bits[k, s]))) * (unit / shape), 0.0)
            bits[k, s], top = power, maximum(top, power)
        scale = minimum(1.0 / unit, 1e308)
        for k in range(weights.rows):
            weights[k, s] = weights[k, s] * exp((bits[k, s] - top) * scale)


@subroutine
def fill_weights(
    stream: Stream, alpha: Matrix, any_small: bool, block: Block, work: Tile, weights: Tile
) -> None:
    """Fill `weights` with Dirichlet draws, each up to a positive factor."""
    for chunk in range((weights.rows + _CHUNK - 1) // _CHUNK):
        first = chunk * _CHUNK
        count = min(_CHUNK, weights.rows - first)
        normals, bits, queue = (
            part(work, 0, count),
            part(work, count, count),
            part(work, 2 * count, count + 1),
        )
        fill_normals(stream, block, 2 * first, count, part(work, 0, 2 * count))
        to_gammas(stream, block, alpha, first, normals, bits, queue, part(weights, first, count))
    if any_small:
        bits = part(work, 0, weights.rows)
        fill_words(stream, POWERS, bits)
        _apply_powers(alpha, block, bits, weights)


@inline
def normalise(weights: Tile) -> None:
    for s in range(weights.strips):
        total = floats(0.0)
        for k in range(weights.rows):
            total += weights[k, s]
        inverse = 1.0 / total
        for k in range(weights.rows):
            # A weight that is the whole sum gives exactly 1, which the reciprocal may miss.
            weights[k, s] = where(weights[k, s] < total, weights[k, s] * inverse, 1.0)


@kernel
def draw_dirichlet(
    span: Span, scratch: OutStack, seed: Seed, out: OutMatrix, alpha: Matrix, any_small: bool
) -> None:
    dim, tile = out.shape[1], tile_of(scratch)
    weights, work = (
        part(tile, BLOCK_ROWS, dim),
        part(tile, BLOCK_ROWS + dim, tile.rows - BLOCK_ROWS - dim),
    )
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        fill_weights(open_stream(seed, span, block), alpha, any_small, block, work, weights)
        normalise(weights)
        store_rows(weights, block, out, 0)
