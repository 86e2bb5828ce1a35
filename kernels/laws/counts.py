"""Multinomial and Dirichlet-multinomial draws, by sequential conditional binomials (Davis 1993)."""

from ..blocks import BLOCK_ROWS, END_BLOCK, FIRST_BLOCK, Block, Span, locate, pick, store_rows
from ..compiler.memory import Tile, column_of, part, tile_of
from ..compiler.options import (
    Matrix,
    OutStack,
    OutTable,
    OutVector,
    Seed,
    inline,
    kernel,
    subroutine,
)
from ..compiler.vectors import as_words, where
from ..maths.elementary import SIGN_BIT, to_words
from ..variates.binomial import SMALL_N, WORK_ROWS, fill_binomials
from ..variates.bits import RUN, SECOND, Stream, fill_words, open_stream
from . import dirichlet
from .dirichlet import fill_weights


@inline
def words_each(largest_n: float) -> int:
    """The words a binomial takes: inversion needs one, and BTRS two."""
    return 1 if largest_n < SMALL_N else 2


def _work_rows(dim: int) -> int:
    return 2 + WORK_ROWS + min(RUN, 2 * dim)


@inline
def _held(dim: int, prepared: bool) -> int:
    return min(dim, RUN) if prepared else dim


def scratch_rows(dim: int, prepared: bool) -> int:
    return BLOCK_ROWS + _held(dim, prepared) + _work_rows(dim)


def compound_scratch_rows(dim: int, any_small: bool) -> int:
    return BLOCK_ROWS + dim + max(_work_rows(dim), dirichlet.work_rows(dim, any_small))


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


@kernel
def prepare(weights: OutVector) -> None:
    """Shared weights become chances once, so that a block need hold only a run of categories."""
    _to_chances(column_of(weights, 0, len(weights)))


@subroutine
def _split_trials(
    stream: Stream,
    n: Matrix,
    per_binomial: int,
    block: Block,
    first: int,
    dim: int,
    work: Tile,
    chances: Tile,
) -> None:
    """Replace the chances of the categories from `first` on by their counts, as integers."""
    left, drawn, retries = part(work, 0, 1), part(work, 1, 1), part(work, 2, WORK_ROWS)
    for s in range(chances.strips if first == 0 else 0):
        left[s] = pick(n, block, 0, s)
    for k in range(first, min(first + chances.rows, dim - 1)):
        word = k * per_binomial
        if word % RUN == 0:
            fill_words(
                stream,
                SECOND + word,
                part(work, 2 + WORK_ROWS, min(RUN, (dim - 1) * per_binomial - word)),
            )
        bits, row = (
            part(work, 2 + WORK_ROWS + word % RUN, per_binomial),
            part(chances, k - first, 1),
        )
        fill_binomials(stream, k, left, row, bits, retries, drawn)
        for s in range(row.strips):
            count = where(as_words(row[s]) >= SIGN_BIT, left[s] - drawn[s], drawn[s])
            row[s], left[s] = to_words(count), left[s] - count
    for s in range(chances.strips if first + chances.rows == dim else 0):
        chances[chances.rows - 1, s] = to_words(left[s])


@kernel
def draw_multinomial(
    span: Span, scratch: OutStack, seed: Seed, out: OutTable,
    n: Matrix, per_binomial: int, weights: Matrix, prepared: bool,
) -> None:  # fmt: skip
    dim, tile = out.shape[1], tile_of(scratch)
    held = _held(dim, prepared)
    work = part(tile, BLOCK_ROWS + held, tile.rows - BLOCK_ROWS - held)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        for first in range(0, dim, held):
            run = part(tile, BLOCK_ROWS, min(held, dim - first))
            for k in range(run.rows):
                for s in range(run.strips):
                    run[k, s] = pick(weights, block, first + k, s)
            if not prepared:
                _to_chances(run)
            _split_trials(
                open_stream(seed, span, block), n, per_binomial, block, first, dim, work, run
            )
            store_rows(run, block, out, first)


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
        _to_chances(weights)
        _split_trials(stream, n, per_binomial, block, 0, dim, work, weights)
        store_rows(weights, block, out, 0)
