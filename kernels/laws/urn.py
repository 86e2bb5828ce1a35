"""Counts drawn one trial at a time, which is faster than binomials when trials are few.

A multinomial's trial is one look-up in an alias table (Walker 1977; Vose 1991). A
Dirichlet-multinomial's trial i repeats an earlier one with probability i / (i + sum(alpha)), and
is otherwise a look-up too: Pólya's urn (Blackwell and MacQueen 1973).
"""

from ..blocks import BLOCK_ROWS, END_BLOCK, FIRST_BLOCK, Block, Span, locate
from ..compiler.memory import Tile, gather, part, read, read_index, tile_of, write
from ..compiler.options import (
    Indices,
    Matrix,
    OutIndices,
    OutStack,
    OutTable,
    OutVector,
    Seed,
    Vector,
    inline,
    kernel,
    subroutine,
)
from ..compiler.vectors import LANES, as_words, floor, lane_numbers, minimum, where
from ..maths.elementary import to_words
from ..variates.bits import FIRST, RUN, SECOND, Stream, fill_words, open_stream, uniform

# Up to this many trials for each binomial that they replace, drawing them one by one is faster.
TRIALS_A_BINOMIAL = 4
_LONGEST_HISTORY = 2**15  # Pólya's urn remembers every trial; this many take a few MB


@inline
def is_faster(largest_n: int, dim: int, repeats: bool) -> bool:
    return largest_n <= TRIALS_A_BINOMIAL * (dim - 1) and (
        largest_n <= _LONGEST_HISTORY or not repeats
    )


def scratch_rows(largest_n: int, repeats: bool) -> int:
    run = min(largest_n, RUN)
    return BLOCK_ROWS + (run + largest_n if repeats else run)


@inline
def table_bits(dim: int) -> int:
    bits = 0
    while 1 << bits < dim:
        bits += 1
    return bits


@kernel
def build_table(
    weights: Vector,
    total: float,
    bits: int,
    shares: OutVector,
    pending: OutIndices,
    table: OutIndices,
) -> None:
    """Make an alias table of 2^bits columns. `shares` and `pending` are scratch of that length.

    An entry's low `bits` are the column's alias. Above them is the chance that it keeps a trial,
    as a 63-bit fraction.
    """
    size, small, large = len(table), 0, len(table)
    for k in range(size):  # `pending` stacks small columns from its start, and large from its end
        shares[k] = weights[k] / total * size if k < len(weights) else 0.0
        pending[small] = pending[large - 1] = k
        small, large = small + (shares[k] < 1.0), large - (shares[k] >= 1.0)
        table[k] = k
    while small and large < size:
        column, donor = pending[small - 1], pending[large]
        table[column] = int(shares[column] * 2.0**63) >> bits << bits | donor
        shares[donor] = (shares[donor] - 1.0) + shares[column]
        if shares[donor] < 1.0:
            pending[small - 1], large = donor, large + 1
        else:
            small -= 1


@subroutine
def _look_up(stream: Stream, first: int, table: Indices, bits: int, categories: Tile) -> None:
    """Fill `categories` for the trials from `first` on. A word's low bits choose the column."""
    fill_words(stream, FIRST + first, categories)
    low = (1 << bits) - 1
    for i in range(categories.size):
        word = as_words(categories[i])
        entry = as_words(gather(table, word & low, 0))
        categories[i] = where((word >> 1 | low) < entry, word, entry) & low


@subroutine
def _repeat_earlier(
    stream: Stream, first: int, end: int, total: float, coins: Tile, history: Tile
) -> None:
    fill_words(stream, SECOND + first, part(coins, 0, end - first))
    for s in range(history.strips):
        lanes = lane_numbers() + s * LANES
        for trial in range(first, end):
            source = minimum(
                floor(uniform(as_words(coins[trial - first, s])) * (total + trial)), trial
            )
            history[trial, s] = gather(
                history, to_words(source) * (history.strips * LANES) + lanes, 0
            )


@subroutine
def _tally(n: Matrix, first: int, categories: Tile, block: Block, out: OutTable) -> None:
    dim, width = out.shape[1], categories.strips * LANES
    for i in range(block.used):
        row = block.row + i * block.step
        if first == 0:
            for k in range(dim):
                write(out, row * dim + k, 0)
        trials = int(read(n, row % len(n) if len(n) > 1 else 0))
        for trial in range(min(trials - first, categories.rows)):
            cell = row * dim + read_index(categories, trial * width + i)
            write(out, cell, read_index(out, cell) + 1)


@kernel
def draw_by_trial(
    span: Span, scratch: OutStack, seed: Seed, out: OutTable,
    n: Matrix, largest_n: int, table: Indices, bits: int, total_alpha: float,
) -> None:  # fmt: skip
    """`total_alpha` is 0 for the multinomial, whose trials never repeat."""
    tile = tile_of(scratch)
    run = part(tile, BLOCK_ROWS, min(largest_n, RUN))
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        stream = open_stream(seed, span, block)
        for chunk in range(max(1, (largest_n + RUN - 1) // RUN)):
            first = chunk * RUN
            count = min(RUN, largest_n - first)
            categories = part(tile, BLOCK_ROWS + (run.rows + first if total_alpha else 0), count)
            _look_up(stream, first, table, bits, categories)
            if total_alpha:
                history = part(tile, BLOCK_ROWS + run.rows, largest_n)
                _repeat_earlier(stream, first, first + count, total_alpha, run, history)
            _tally(n, first, categories, block, out)
