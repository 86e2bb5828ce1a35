"""Dense matrices applied to tiles: products and triangular solves.

BLAS is not used: its bits depend on its thread count, and its threads would compete with ours.
Every sum runs from the first column to the last, so all paths here round alike.
"""

from typing import Any

from ..blocks import Block, varies
from ..compiler.memory import Tile, gather, load, part, read, read_index
from ..compiler.options import Indices, Stack, inline, subroutine
from ..compiler.vectors import LANES, Floats, Words, as_words, floats, fma

# Rows that share each load of the tile. Their sums fill 12 of AVX2's 16 registers.
PANEL = 6


@inline
def panel_sums(
    vectors: Any, at: int, step: int, entries: Any, start: int, along: int, gap: int, depth: int
) -> tuple[Floats, ...]:
    """The inner loop of every dense product: `PANEL` sums over k below `depth`.

    Sum c is of the vector at ``at + k * step`` times the entry at ``start + k * along + c * gap``.
    """
    a = b = c = d = e = f = floats(0.0)
    for k in range(depth):
        vector, entry = load(vectors, at + k * step), start + k * along
        a = fma(read(entries, entry), vector, a)
        b = fma(read(entries, entry + gap), vector, b)
        c = fma(read(entries, entry + 2 * gap), vector, c)
        d = fma(read(entries, entry + 3 * gap), vector, d)
        e = fma(read(entries, entry + 4 * gap), vector, e)
        f = fma(read(entries, entry + 5 * gap), vector, f)
    return a, b, c, d, e, f


@subroutine
def _panel_products(matrices: Stack, origin: int, columns: int, x: Tile, sums: Tile) -> None:
    """Fill `sums` with the products of x and `PANEL` matrix rows, the first at `origin`."""
    for s in range(x.strips):
        found = panel_sums(
            x, s * LANES, x.strips * LANES, matrices, origin, 1, matrices.shape[2], columns
        )
        sums[0, s], sums[1, s], sums[2, s], sums[3, s], sums[4, s], sums[5, s] = found


@inline
def _continue_product(
    matrices: Stack, origin: int, first: int, end: int, x: Tile, s: int, total: Floats
) -> Floats:
    for k in range(first, end):
        total = fma(read(matrices, origin + k), x[k, s], total)
    return total


@inline
def _product_by_lane(matrices: Stack, origins: Words, end: int, x: Tile, s: int) -> Floats:
    total = floats(0.0)
    for k in range(end):
        total = fma(gather(matrices, origins, k), x[k, s], total)
    return total


@inline
def _shared_origin(matrices: Stack, which: Indices, block: Block) -> int:
    return read_index(which, block.member if len(which) > 1 else 0) * matrices.shape[1] ** 2


@inline
def _lane_origins(matrices: Stack, which: Indices, block: Block, s: int) -> Words:
    return as_words(gather(which, as_words(block.members[s]), 0)) * matrices.shape[1] ** 2


@subroutine
def multiply(matrices: Stack, which: Indices, reach: int, block: Block, x: Tile, y: Tile) -> None:
    """y = M x, where member b has ``M = matrices[which[b]]``, zero from `reach` above its diagonal on."""
    dim = y.rows
    if varies(which, block):
        for s in range(y.strips):
            origins = _lane_origins(matrices, which, block, s)
            for j in range(dim):
                y[j, s] = _product_by_lane(matrices, origins + j * dim, min(dim, j + reach), x, s)
        return
    origin, odd_rows = _shared_origin(matrices, which, block), dim % PANEL
    for j in range(odd_rows):
        for s in range(y.strips):
            end = min(dim, j + reach)
            y[j, s] = _continue_product(matrices, origin + j * dim, 0, end, x, s, floats(0.0))
    for panel in range(dim // PANEL):
        j = odd_rows + panel * PANEL
        columns = min(dim, j + PANEL - 1 + reach)
        _panel_products(matrices, origin + j * dim, columns, x, part(y, j, PANEL))


@subroutine
def substitute(lower: Stack, origin: int, x: Tile, sums: Tile) -> None:
    """Forward substitution in place, with the leading ``x.rows`` rows of the matrix at `origin`."""
    dim, odd_rows = lower.shape[2], x.rows % PANEL
    summed = 0  # columns whose products are already in `sums`
    for j in range(x.rows):
        row = origin + j * dim
        if j >= odd_rows and (j - odd_rows) % PANEL == 0:
            summed = j
            _panel_products(lower, row, summed, x, sums)
        inverse = 1.0 / read(lower, row + j)
        for s in range(x.strips):
            total = sums[j - summed, s] if j >= odd_rows else floats(0.0)
            x[j, s] = (x[j, s] - _continue_product(lower, row, summed, j, x, s, total)) * inverse


@subroutine
def solve(lower: Stack, which: Indices, block: Block, x: Tile, sums: Tile) -> None:
    """x = L^-1 x, where member b has ``L = lower[which[b]]``. `sums` has `PANEL` rows."""
    if not varies(which, block):
        substitute(lower, _shared_origin(lower, which, block), x, sums)
        return
    for s in range(x.strips):
        origins = _lane_origins(lower, which, block, s)
        for j in range(x.rows):
            row = origins + j * x.rows
            x[j, s] = (x[j, s] - _product_by_lane(lower, row, j, x, s)) * (
                1.0 / gather(lower, row, j)
            )
