"""What GMRFs share whatever their factor: the steps around the solve, and the density."""

import math
from typing import Annotated

from numba import types

from ...blocks import (
    BLOCK_ROWS,
    END_BLOCK,
    FIRST_BLOCK,
    Block,
    Span,
    load_points,
    locate,
    store_rows,
    store_values,
)
from ...compiler.memory import Tile, column_of, part, read, read_index, store_pair, tile_of, write
from ...compiler.options import (
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Seed,
    Stack,
    Vector,
    kernel,
    numba_type,
    subroutine,
)
from ...compiler.vectors import LANES, floats, fma, maximum, where
from ...variates.bits import RUN, Stream, open_stream
from ...variates.normal import fill_normals

_CHUNK = 16  # nodes stored at a time: two cache lines of each draw
_LEAST_RUN = 5  # a shorter last run would take its words another way; see `fill_words`

# Linear maps x -= (a @ x) v, which impose constraints on a centred draw, in compressed rows:
# their starts, the positions of their entries, and at each entry a and v.
Corrections = Annotated[
    tuple[Indices, Indices, Matrix],
    types.Tuple([numba_type(a) for a in (Indices, Indices, Matrix)]),
]


def scratch_rows(nodes: int) -> int:
    return BLOCK_ROWS + _CHUNK + nodes + _LEAST_RUN


def single_scratch_rows(nodes: int) -> int:
    return BLOCK_ROWS + 2 * RUN + nodes // LANES


@subroutine
def correct(corrections: Corrections, x: Tile) -> None:
    starts, positions, weights = corrections
    for c in range(len(starts) - 1):
        for s in range(x.strips):
            total = 0.0 * x[0, s]
            for entry in range(starts[c], starts[c + 1]):
                total = fma(read(weights, 2 * entry), x[read_index(positions, entry), s], total)
            for entry in range(starts[c], starts[c + 1]):
                i = read_index(positions, entry)
                x[i, s] = fma(-read(weights, 2 * entry + 1), total, x[i, s])


@subroutine
def start_block(seed: Seed, span: Span, block: Block, tile: Tile, nodes: int) -> Tile:
    """Return a tile of normals for a block of draws."""
    rows = nodes if not 0 < nodes % RUN < _LEAST_RUN else nodes // RUN * RUN + _LEAST_RUN
    fill_normals(
        open_stream(seed, span, block), block, 0, nodes, part(tile, BLOCK_ROWS + _CHUNK, rows)
    )
    return part(tile, BLOCK_ROWS + _CHUNK, nodes)


@subroutine
def finish_block(
    mean: Vector, position: Indices, x: Tile, block: Block, tile: Tile, out: OutMatrix
) -> None:
    """Store ``mean + x[position]``."""
    for index in range((len(mean) + _CHUNK - 1) // _CHUNK):
        first = index * _CHUNK
        chunk = part(tile, BLOCK_ROWS, min(_CHUNK, len(mean) - first))
        for k in range(chunk.rows):
            row, centre = read_index(position, first + k), read(mean, first + k)
            for s in range(x.strips):
                chunk[k, s] = x[row, s] + centre
        store_rows(chunk, block, out, first)


@subroutine
def start_single(seed: Seed, span: Span, draw: int, tile: Tile, nodes: int) -> Tile:
    """Return a column of the normals that `start_block` gives one draw. Here the lanes are runs."""
    block = locate(span, 0, tile)
    key, offset, number, _, _ = open_stream(seed, span, block)
    runs, x = (
        part(tile, BLOCK_ROWS, RUN),
        part(tile, BLOCK_ROWS + RUN, tile.rows - BLOCK_ROWS - RUN),
    )
    for group in range((nodes + RUN * LANES - 1) // (RUN * LANES)):
        first = group * RUN * LANES
        fill_normals(Stream(key, offset, number + draw, 0, RUN), block, first, RUN, runs)
        for pair in range(RUN // 2):
            store_pair(x, first + 2 * pair, RUN, runs[2 * pair], runs[2 * pair + 1])
    return column_of(x, 0, nodes)


@subroutine
def finish_single(mean: Vector, position: Indices, x: Tile, draw: int, out: OutMatrix) -> None:
    for i in range(len(mean)):
        write(out, draw * len(mean) + i, x[read_index(position, i)] + read(mean, i))


@kernel
def logpdf(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    mean: Vector, starts: Indices, columns: Indices, values: Vector, peak: float,
) -> None:  # fmt: skip
    """peak - (x - mean)' Q (x - mean) / 2, for Q in compressed rows."""
    tile = tile_of(scratch)
    x, result = part(tile, BLOCK_ROWS + 1, len(mean)), part(tile, BLOCK_ROWS, 1)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, x)
        for s in range(x.strips):
            missing, q = floats(0.0), floats(0.0)
            for i in range(x.rows):
                missing = where(x[i, s] != x[i, s], math.nan, missing)
                x[i, s] = x[i, s] - read(mean, i)
            for i in range(x.rows):
                total = floats(0.0)
                for entry in range(read_index(starts, i), read_index(starts, i + 1)):
                    total = fma(read(values, entry), x[read_index(columns, entry), s], total)
                q = fma(total, x[i, s], q)
            result[s] = missing + where(
                abs(q) < math.inf, fma(maximum(q, 0.0), -0.5, peak), -math.inf
            )
        store_values(result, block, out)
