"""Multinomial and Dirichlet-multinomial draws, by conditional binomials (Davis 1993).

They split the trials down the tree of `variates.halving`, so a level's binomials are independent,
and even one draw fills the lanes.
"""

import math
from typing import NamedTuple

from ..blocks import Block, pick_row, rows_for, store_rows, take, take_vectors
from ..compiler.arena import Arena, mark, new_floats, new_integers, new_scratch, rewind
from ..compiler.functions import implements, inline, kernel, subroutine
from ..compiler.hints import Either, Indices, Matrix, OutRows, Table, Tile, Vector
from ..compiler.memory import reshape, stretch
from ..compiler.types import LANES
from ..compiler.vectors import as_words, lane_numbers, where
from ..maths.elementary import SIGN_BIT, to_words
from ..run import Plan, equipped, fill, plan
from ..variates.binomial import SMALL_N, TABLE_N, Trials, attempt, retry
from ..variates.binomial_table import ENTRIES_AN_N, Window, fill_table, look_up
from ..variates.bits import SECOND, Stream, group_rows, take_random
from ..variates.halving import take_padded, to_chances, top_level
from .dirichlet import Gammas, surveyed_gammas, take_weights
from .simplex import most_trials, pick_trials, rows_best_alone, sum_tolerance, survey
from .urn import prepare_urn

_CHUNK = 512  # binomials at a time: they fit the L1 cache, and their failures fill vectors
_REACH = 4.0  # standard deviations of a node's trials that its table covers
_DRAWS_A_ROW = 100  # from this many draws for each n in a table, it repays its making


class Binomials(NamedTuple):
    n: Indices
    small_n: bool
    weights: Matrix  # one row is made chances once
    tables: Vector  # for each node, if the call is long; see `equipped`
    windows: Table


class Compound(NamedTuple):
    n: Indices
    small_n: bool
    gammas: Gammas


@kernel
def prepare_multinomial(arena: Arena, n: Indices, p: Matrix) -> Either:
    largest, dim, tolerance = most_trials(n), p.shape[1], sum_tolerance(p.shape[1])
    sums, _ = survey(arena, p, 1.0 - tolerance, 1.0 + tolerance)
    by_trial, urn = prepare_urn(arena, n, largest, p, sums, False)
    if len(p) == 1 and not by_trial:
        chances = new_floats(arena, (1, (dim // LANES + 2) * LANES))
        for k in range(chances.size):
            chances[0, k] = p[0, k] if k < dim else 0.0
        to_chances(stretch(chances, 0, chances.size // LANES), dim, 1)
        p = chances
    small_n = largest <= (TABLE_N if len(p) == len(n) == 1 else SMALL_N)
    return Either(by_trial, urn, Binomials(n, small_n, p, sums, new_integers(arena, (0, 3))))


@kernel
def prepare_compound(arena: Arena, n: Indices, alpha: Matrix) -> Either:
    largest, (gammas, sums) = most_trials(n), surveyed_gammas(arena, alpha)
    by_trial, urn = prepare_urn(arena, n, largest, alpha, sums, True)
    return Either(by_trial, urn, Compound(n, largest <= SMALL_N, gammas))


@implements(equipped)
def _with_tables(law: Binomials, arena: Arena, rows: int, dim: int) -> Binomials:
    """A node's trials are binomial too, so its table needs only the n near their mean."""
    n = law.n[0]
    widest = min(n + 1, int(_REACH * math.sqrt(n)) + 2)
    if not (law.small_n and len(law.n) == len(law.weights) == 1 and rows >= _DRAWS_A_ROW * widest):
        return law
    tables, windows = (
        new_scratch(arena, dim * (widest * ENTRIES_AN_N + 2)),
        new_integers(arena, (dim, 3)),
    )
    shares, start = new_scratch(arena, dim), 0
    shares[0] = 1.0
    for node in range(1, dim):
        parent, chance = node - top_level(node + 1), law.weights[0, node]
        share = shares[parent]
        reach = _REACH * math.sqrt(n * share * max(1.0 - share, 0.0))
        least = int(max(n * share - reach, 0.0))
        window = Window(least, min(min(n, int(n * share + reach + 1.0)) - least + 1, widest), start)
        fill_table(arena, abs(chance), window, tables)
        windows[node, 0], windows[node, 1], windows[node, 2] = window
        shares[node] = share * (chance if math.copysign(1.0, chance) > 0.0 else 1.0 + chance)
        shares[parent], start = (
            max(share - shares[node], 0.0),
            start + window.length * ENTRIES_AN_N + 2,
        )
    return Binomials(law.n, law.small_n, law.weights, tables, windows)


@inline
def _plan(cost: float, dim: int) -> Plan:
    return Plan(cost * dim, 4 * dim, group_rows(dim - 1), False, rows_best_alone(dim))


@implements(plan)
def _plan_binomials(law: Binomials, dim: int) -> Plan:
    return _plan(3.0, dim)


@implements(plan)
def _plan_compound(law: Compound, dim: int) -> Plan:
    return _plan(7.0, dim)


@inline
def _take_trials(n: Indices, block: Block, dim: int) -> Tile:
    """All in the first category. Spare lanes get none, so that nobody waits for their retries."""
    counts = take(block, rows_for(block, dim) + 1)
    for s in range(counts.strips):
        counts[s] = where(lane_numbers() + s * LANES < block.used, pick_trials(n, block, s), 0.0)
    return counts


@subroutine
def _split_trials(
    stream: Stream, block: Block, law: Binomials, chances: Tile, out: OutRows
) -> None:
    dim, width, half = out.shape[1], block.width, 1
    counts = _take_trials(law.n, block, dim)
    words = take_random(stream, block, SECOND, (dim - 1) * (2 - law.small_n))
    second = 0 if law.small_n else (dim - 1) * width
    tabled = len(law.windows) > 0 and width > 1
    step, before = max(1, _CHUNK // width) * width, mark(block.arena)
    while half < dim:
        size = min(half, dim - half) * width
        for i in range(0, size, step):
            node, length = half * width + i, (min(step, size - i) + LANES - 1) // LANES
            u, v = (
                stretch(words, node - width, length),
                stretch(words, second + node - width, length),
            )
            trials = Trials(
                stretch(counts, i, length), stretch(chances, node, length), u, v, law.small_n
            )
            drawn = take_vectors(block, length)
            if tabled:
                look_up(law.tables, law.windows, node // width, counts.strips, trials, drawn)
            else:
                attempt(trials, False, drawn)
            retry(stream, block, node, trials, drawn)
            _move(trials, drawn, stretch(counts, node, length))
            rewind(block.arena, before)
        half *= 2
    for i in range(rows_for(block, dim) * counts.strips):
        counts[i] = to_words(counts[i])
    store_rows(counts, block, out)


@inline
def _move(trials: Trials, drawn: Tile, partners: Tile) -> None:
    for s in range(drawn.size):
        n = trials.n[s]
        moved = where(as_words(trials.chances[s]) >= SIGN_BIT, n - drawn[s], drawn[s])
        trials.n[s] = n - moved
        partners[s] = moved


@implements(fill)
def _fill_binomials(law: Binomials, stream: Stream, block: Block, out: OutRows) -> None:
    dim = out.shape[1]
    chances = take_padded(block, dim)
    for k in range(chances.rows - 1):
        for s in range(chances.strips):
            chances[k, s] = pick_row(law.weights, block, k, s)
    if len(law.weights) > 1:
        to_chances(chances, dim, block.width)
    _split_trials(stream, block, law, chances, out)


@implements(fill)
def _fill_compound(law: Compound, stream: Stream, block: Block, out: OutRows) -> None:
    weights, alpha = take_weights(law.gammas, stream, block), law.gammas.alpha
    to_chances(weights, out.shape[1], block.width)
    untabled = Binomials(law.n, law.small_n, alpha, reshape(alpha, (0,)), reshape(law.n, (0, 3)))
    _split_trials(stream, block, untabled, weights, out)
