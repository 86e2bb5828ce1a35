"""Multinomial and Dirichlet-multinomial draws, by sequential conditional binomials (Davis 1993)."""

from .binomial import SMALL_N, WORK_ROWS, fill_binomials
from .bits import RUN, SECOND, Stream, fill_words, open_stream
from .blocks import BLOCK_ROWS, END_BLOCK, FIRST_BLOCK, Block, Span, locate, pick, store_rows
from .dirichlet import fill_weights
from .elementary import SIGN_BIT, to_words
from .options import Matrix, OutStack, OutTable, Seed, inline, kernel, subroutine
from .simd import as_words, where
from .tiles import Tile, part, tile_of


@inline
def words_each(largest_n: float) -> int:
    """The words a binomial takes: inversion needs one, and BTRS two."""
    return 1 if largest_n < SMALL_N else 2


def scratch_rows(dim: int, weight_rows: int = 0) -> int:
    return BLOCK_ROWS + dim + max(weight_rows, 2 + WORK_ROWS + min(RUN, 2 * dim))


@subroutine
def _to_chances(weights: Tile) -> None:
    """Replace each weight by its share p of those from it on, or by -(1 - p) where p > 1/2.

    Summing from the end, and dividing the smaller part, keeps tiny probabilities exact to rounding.
    """
    for s in range(weights.strips):
        rest = weights[weights.rows - 1, s]
        for back in range(weights.rows - 1):
            k = weights.rows - 2 - back
            weight = weights[k, s]
            total = weight + rest
            weights[k, s] = where(weight <= rest, weight, -rest) / where(total > 0.0, total, 1.0)
            rest = total


@subroutine
def split_trials(
    stream: Stream, n: Matrix, per_binomial: int, block: Block, work: Tile, weights: Tile
) -> None:
    """Replace weights by multinomial counts, as integers."""
    _to_chances(weights)
    left, drawn, retries = part(work, 0, 1), part(work, 1, 1), part(work, 2, WORK_ROWS)
    for s in range(weights.strips):
        left[s] = pick(n, block, 0, s)
    last = weights.rows - 1
    for k in range(last):
        word = k * per_binomial
        if word % RUN == 0:
            fill_words(
                stream,
                SECOND + word,
                part(work, 2 + WORK_ROWS, min(RUN, last * per_binomial - word)),
            )
        bits, chances = part(work, 2 + WORK_ROWS + word % RUN, per_binomial), part(weights, k, 1)
        fill_binomials(stream, k, left, chances, bits, retries, drawn)
        for s in range(weights.strips):
            count = where(as_words(chances[s]) >= SIGN_BIT, left[s] - drawn[s], drawn[s])
            chances[s], left[s] = to_words(count), left[s] - count
    for s in range(weights.strips):
        weights[last, s] = to_words(left[s])


@kernel
def draw_multinomial(
    span: Span,
    scratch: OutStack,
    seed: Seed,
    out: OutTable,
    n: Matrix,
    per_binomial: int,
    p: Matrix,
) -> None:
    dim, tile = out.shape[1], tile_of(scratch)
    weights, work = (
        part(tile, BLOCK_ROWS, dim),
        part(tile, BLOCK_ROWS + dim, tile.rows - BLOCK_ROWS - dim),
    )
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        for k in range(dim):
            for s in range(tile.strips):
                weights[k, s] = pick(p, block, k, s)
        split_trials(open_stream(seed, span, block), n, per_binomial, block, work, weights)
        store_rows(weights, block, out, 0)


@kernel
def draw_dirichlet_multinomial(
    span: Span, scratch: OutStack, seed: Seed, out: OutTable,
    n: Matrix, per_binomial: int, alpha: Matrix, any_small: bool,
) -> None:  # fmt: skip
    dim, tile = out.shape[1], tile_of(scratch)
    weights, work = (
        part(tile, BLOCK_ROWS, dim),
        part(tile, BLOCK_ROWS + dim, tile.rows - BLOCK_ROWS - dim),
    )
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        stream = open_stream(seed, span, block)
        fill_weights(stream, alpha, any_small, block, work, weights)
        split_trials(stream, n, per_binomial, block, work, weights)
        store_rows(weights, block, out, 0)
