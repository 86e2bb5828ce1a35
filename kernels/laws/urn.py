"""Counts drawn one trial at a time, which is faster than binomials when trials are few.

A multinomial's trial is one look-up in an alias table (Walker 1977; Vose 1991). A
Dirichlet-multinomial's trial i repeats an earlier one with probability i / (i + sum(alpha)), and
is otherwise a look-up too: Pólya's urn (Blackwell and MacQueen 1973).
"""

from typing import NamedTuple

from ..blocks import Block, take
from ..compiler.arena import Arena, new_integers, new_scratch
from ..compiler.functions import implements, subroutine
from ..compiler.hints import Indices, Matrix, OutIndices, OutRows, Tile, Vector
from ..compiler.memory import gather, part, read_index, reshape, write
from ..compiler.types import LANES
from ..compiler.vectors import as_words, floor, lane_numbers, minimum, where
from ..maths.elementary import to_words
from ..run import Plan, fill, plan
from ..variates.bits import FIRST, RUN, SECOND, Stream, fill_words, uniform

# Up to this many trials for each binomial that they replace, drawing them one by one is faster.
_TRIALS_A_BINOMIAL = 4
_LONGEST_HISTORY = 2**15  # Pólya's urn remembers every trial; this many take a few MB


class Urn(NamedTuple):
    n: Indices
    largest_n: int
    table: Indices  # an alias table of 2^bits columns
    bits: int
    total_alpha: float  # 0 for the multinomial, whose trials never repeat


@subroutine
def prepare_urn(
    arena: Arena, n: Indices, largest_n: int, weights: Matrix, sums: Vector, repeats: bool
) -> tuple[bool, Urn]:
    """Whether drawing trial by trial is the faster way, and if so, its record."""
    dim, bits = weights.shape[1], 0
    faster = len(weights) == 1 and largest_n <= _TRIALS_A_BINOMIAL * (dim - 1)
    faster &= largest_n <= _LONGEST_HISTORY or not repeats
    while faster and 1 << bits < dim:
        bits += 1
    table = new_integers(arena, (1 << bits,))
    if faster:
        _build_table(arena, reshape(weights, (dim,)), sums[0], bits, table)
    return faster, Urn(n, largest_n, table, bits, sums[0] if faster and repeats else 0.0)


@implements(plan)
def _plan(urn: Urn, dim: int) -> Plan:
    held = min(urn.largest_n, RUN) + (urn.largest_n if urn.total_alpha else 0)
    return Plan(1.0 + 1.5 * urn.largest_n + 0.5 * dim, held + 3, LANES, False)


@subroutine
def _build_table(arena: Arena, weights: Vector, total: float, bits: int, table: OutIndices) -> None:
    """An entry's low `bits` are its alias. Above is the chance that it keeps a trial, in 63 bits."""
    shares, pending = new_scratch(arena, len(table)), new_integers(arena, table.shape)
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
def _count(n: Indices, first: int, categories: Tile, block: Block, out: OutRows) -> None:
    dim, width = out.shape[1], categories.strips * LANES
    for i in range(block.used):
        row = block.row + i * block.step
        if first == 0:
            for k in range(dim):
                write(out, row * dim + k, 0)
        trials = read_index(n, row % len(n) if len(n) > 1 else 0)
        for trial in range(min(trials - first, categories.rows)):
            cell = row * dim + read_index(categories, trial * width + i)
            write(out, cell, read_index(out, cell) + 1)


@implements(fill)
def _fill(urn: Urn, stream: Stream, block: Block, out: OutRows) -> None:
    trials, repeats = urn.largest_n, urn.total_alpha > 0.0
    run = take(block, min(trials, RUN))
    history = take(block, trials) if repeats else run
    for first in range(0, max(1, trials), RUN):
        count = min(RUN, trials - first)
        categories = part(history, first if repeats else 0, count)
        _look_up(stream, first, urn.table, urn.bits, categories)
        if repeats:
            _repeat_earlier(stream, first, first + count, urn.total_alpha, run, history)
        _count(urn.n, first, categories, block, out)
