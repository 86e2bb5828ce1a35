"""What GMRFs share whatever their factor: storing draws in the nodes' own order, and the density."""

import math

from .blocks import (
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
from .options import (
    Indices,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    inline,
    kernel,
    subroutine,
)
from .simd import floats, fma, maximum, where
from .tiles import Tile, part, read, read_index, tile_of

_CHUNK = 16  # nodes stored at a time: two cache lines of each draw


def scratch_rows(nodes: int) -> int:
    return BLOCK_ROWS + _CHUNK + nodes


@inline
def carve(tile: Tile, nodes: int) -> tuple[Tile, Tile]:
    return part(tile, BLOCK_ROWS + _CHUNK, nodes), part(tile, BLOCK_ROWS, _CHUNK)


@subroutine
def store_fields(
    mean: Vector, position: Indices, x: Tile, chunk: Tile, block: Block, out: OutMatrix
) -> None:
    """Store ``mean + x[position]``."""
    for index in range((len(mean) + _CHUNK - 1) // _CHUNK):
        first = index * _CHUNK
        count = min(_CHUNK, len(mean) - first)
        for k in range(count):
            row, centre = read_index(position, first + k), read(mean, first + k)
            for s in range(x.strips):
                chunk[k, s] = x[row, s] + centre
        store_rows(part(chunk, 0, count), block, out, first)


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
