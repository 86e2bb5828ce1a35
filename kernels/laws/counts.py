"""Multinomial and Dirichlet-multinomial draws, by sequential conditional binomials (Davis 1993)."""

from typing import NamedTuple

from ..blocks import Block, pick, store_rows, take
from ..compiler.arena import Arena, mark, new_floats, rewind
from ..compiler.functions import implements, inline, kernel, subroutine
from ..compiler.hints import Either, Indices, Matrix, OutRows, Tile
from ..compiler.memory import column_of, part
from ..compiler.types import LANES
from ..compiler.vectors import as_words, lane_numbers, where
from ..maths.elementary import SIGN_BIT, to_words
from ..run import Plan, fill, plan
from ..variates.binomial import SMALL_N, fill_binomials
from ..variates.bits import RUN, SECOND, Stream, fill_words
from .dirichlet import Gammas, take_weights
from .simplex import LARGEST_MASS, LEAST_MASS, most_trials, pick_trials, sum_tolerance, survey
from .urn import prepare_urn

_RETRY_WIDTH = 128  # draws at a time, so that the few binomials that fail still fill a vector


class Binomials(NamedTuple):
    n: Indices
    largest_n: int
    weights: Matrix  # one row is made chances once, so that a block need hold only a run of them


class Compound(NamedTuple):
    n: Indices
    largest_n: int
    gammas: Gammas


@kernel
def prepare_multinomial(arena: Arena, n: Indices, p: Matrix) -> Either:
    largest, tolerance = most_trials(n), sum_tolerance(p.shape[1])
    sums, _ = survey(arena, p, 1.0 - tolerance, 1.0 + tolerance)
    by_trial, urn = prepare_urn(arena, n, largest, p, sums, False)
    if len(p) == 1 and not by_trial:
        chances = new_floats(arena, p.shape)
        for k in range(p.size):
            chances[0, k] = p[0, k]
        _to_chances(column_of(chances, 0, p.size))
        p = chances
    return Either(by_trial, urn, Binomials(n, largest, p))


@kernel
def prepare_compound(arena: Arena, n: Indices, alpha: Matrix) -> Either:
    largest, (sums, least) = most_trials(n), survey(arena, alpha, LEAST_MASS, LARGEST_MASS)
    by_trial, urn = prepare_urn(arena, n, largest, alpha, sums, True)
    return Either(by_trial, urn, Compound(n, largest, Gammas(alpha, least < 1.0)))


@implements(plan)
def _plan_binomials(law: Binomials, dim: int) -> Plan:
    held = min(dim, RUN) if len(law.weights) == 1 else dim
    return Plan(4.0 * dim, held + min(RUN, 2 * dim) + 12, _RETRY_WIDTH, False)


@implements(plan)
def _plan_compound(law: Compound, dim: int) -> Plan:
    return Plan(7.0 * dim, plan(law.gammas, dim).values + 6, _RETRY_WIDTH, False)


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


@inline
def _take_trials(n: Indices, block: Block) -> Tile:
    """Spare lanes get none, so that nobody waits for their retries."""
    left = take(block, 1)
    for s in range(left.strips):
        left[s] = where(lane_numbers() + s * LANES < block.used, pick_trials(n, block, s), 0.0)
    return left


@subroutine
def _split_trials(
    stream: Stream,
    block: Block,
    largest_n: int,
    left: Tile,
    chances: Tile,
    first: int,
    out: OutRows,
) -> None:
    """Store the counts of the categories from `first` on, and take them off the trials `left`."""
    dim, start = out.shape[1], mark(block.arena)
    words_each = 1 if largest_n < SMALL_N else 2  # inversion needs one, and BTRS two
    drawn, bits = take(block, 1), take(block, min(RUN, dim * words_each))
    for k in range(first, min(first + chances.rows, dim - 1)):
        word, row = k * words_each, part(chances, k - first, 1)
        if word % RUN == 0:
            fill_words(
                stream, SECOND + word, part(bits, 0, min(RUN, (dim - 1) * words_each - word))
            )
        fill_binomials(stream, block, k, left, row, part(bits, word % RUN, words_each), drawn)
        for s in range(row.strips):
            count = where(as_words(row[s]) >= SIGN_BIT, left[s] - drawn[s], drawn[s])
            row[s], left[s] = to_words(count), left[s] - count
    if first + chances.rows == dim:
        for s in range(chances.strips):
            chances[chances.rows - 1, s] = to_words(left[s])
    store_rows(chances, block, out, first)
    rewind(block.arena, start)


@implements(fill)
def _fill_binomials(law: Binomials, stream: Stream, block: Block, out: OutRows) -> None:
    dim, shared = out.shape[1], len(law.weights) == 1
    left, held = _take_trials(law.n, block), take(block, min(dim, RUN) if shared else dim)
    for first in range(0, dim, held.rows):
        run = part(held, 0, min(held.rows, dim - first))
        for k in range(run.rows):
            for s in range(run.strips):
                run[k, s] = pick(law.weights, block, first + k, s)
        if not shared:
            _to_chances(run)
        _split_trials(stream, block, law.largest_n, left, run, first, out)


@implements(fill)
def _fill_compound(law: Compound, stream: Stream, block: Block, out: OutRows) -> None:
    weights = take_weights(law.gammas, stream, block)
    _to_chances(weights)
    _split_trials(stream, block, law.largest_n, _take_trials(law.n, block), weights, 0, out)
