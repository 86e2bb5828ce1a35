"""Banded Cholesky factors of a precision: their draws and their variances.

A band is an array with ``band[i, j] = L[i + j, i]``, which is LAPACK's lower storage.
"""

from .bits import open_stream
from .blocks import END_BLOCK, FIRST_BLOCK, Span, locate
from .gmrf import carve, store_fields
from .normal import fill_normals
from .options import (
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Seed,
    Vector,
    kernel,
    subroutine,
)
from .simd import fma
from .tiles import Tile, read, tile_of


@subroutine
def back_substitute(band: Matrix, x: Tile) -> None:
    """x = L'^-1 x."""
    nodes, width = band.shape
    for back in range(nodes):
        i = nodes - 1 - back
        reach, inverse = min(width - 1, back), 1.0 / read(band, i * width)
        # The farthest entries come first, so that only the last product waits for row i + 1.
        for pair in range(x.strips // 2):
            s = 2 * pair
            left, right = x[i, s], x[i, s + 1]
            for step in range(reach):
                entry = -read(band, i * width + reach - step)
                left = fma(entry, x[i + reach - step, s], left)
                right = fma(entry, x[i + reach - step, s + 1], right)
            x[i, s], x[i, s + 1] = left * inverse, right * inverse
        if x.strips % 2:
            s = x.strips - 1
            left = x[i, s]
            for step in range(reach):
                left = fma(-read(band, i * width + reach - step), x[i + reach - step, s], left)
            x[i, s] = left * inverse


@kernel
def draw_banded(
    span: Span,
    scratch: OutStack,
    seed: Seed,
    out: OutMatrix,
    mean: Vector,
    position: Indices,
    band: Matrix,
) -> None:
    tile = tile_of(scratch)
    x, chunk = carve(tile, len(mean))
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        fill_normals(open_stream(seed, span, block), block, 0, len(mean), x)
        back_substitute(band, x)
        store_fields(mean, position, x, chunk, block, out)


@kernel
def invert_within_band(
    band: Matrix, first: int, end: int, inverse: OutMatrix, column: OutVector
) -> None:
    """Rows ``end - 1`` down to `first` of the covariance's band (Takahashi, Fagan and Chen 1973)."""
    nodes, width = band.shape
    for i in range(end - 1, first - 1, -1):
        reach = min(width, nodes - i)
        for j in range(reach):
            column[j] = 0.0
        for j in range(1, reach):
            total = band[i, j] * inverse[i + j, 0]
            for k in range(j + 1, reach):
                total += band[i, k] * inverse[i + j, k - j]
                column[k] += band[i, j] * inverse[i + j, k - j]
            column[j] += total
        total = 1.0 / band[i, 0]
        for j in range(1, reach):
            inverse[i, j] = -column[j] / band[i, 0]
            total -= band[i, j] * inverse[i, j]
        inverse[i, 0] = total / band[i, 0]
