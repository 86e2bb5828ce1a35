"""Counts by conditional variates, which split the trials down the tree of `variates.halving`.

A level's variates are independent, so even one draw fills the lanes. A law's record has the fields
`n` and `method`; see `variates.counting`.
"""

from typing import Any

from ..blocks import Block, rows_for, store_rows, take, take_vectors
from ..compiler.arena import mark, rewind
from ..compiler.functions import generic, inline, subroutine
from ..compiler.hints import Indices, OutRows, Tile
from ..compiler.memory import stretch
from ..compiler.types import LANES
from ..compiler.vectors import as_words, lane_numbers, where
from ..maths.elementary import SIGN_BIT, to_words
from ..run import Plan
from ..variates.bits import SECOND, Stream, group_rows, take_random
from ..variates.counting import Trials, attempt, retry
from .simplex import pick_trials, rows_best_alone

_CHUNK = 512  # variates at a time: they fit the L1 cache, and their failures fill vectors


@inline
def splitting_plan(cost: float, dim: int) -> Plan:
    return Plan(cost * dim, 4 * dim, group_rows(dim - 1), False, rows_best_alone(dim))


@generic
def first_attempt(law: Any, block: Block, node: int, trials: Trials, drawn: Tile) -> None:
    """For whole nodes, from this flat offset on."""
    attempt(law.method, trials, False, drawn)


@inline
def _take_trials(n: Indices, block: Block, dim: int) -> Tile:
    """All in the first category. Spare lanes get none, so that nobody waits for their retries."""
    counts = take(block, rows_for(block, dim) + 1)
    for s in range(counts.strips):
        counts[s] = where(lane_numbers() + s * LANES < block.used, pick_trials(n, block, s), 0.0)
    return counts


@inline
def _move(trials: Trials, drawn: Tile, partners: Tile) -> None:
    for s in range(drawn.size):
        n = trials.n[s]
        moved = where(as_words(trials.chances[s]) >= SIGN_BIT, n - drawn[s], drawn[s])
        trials.n[s] = n - moved
        partners[s] = moved


@subroutine
def split_trials(
    law: Any, stream: Stream, block: Block, chances: Tile, totals: Tile, out: OutRows
) -> None:
    """`chances` and `totals` have each node's parameters. A negative chance is the other side's."""
    dim, width, half, method = out.shape[1], block.width, 1, law.method
    counts = _take_trials(law.n, block, dim)
    words = take_random(stream, block, SECOND, (dim - 1) * (2 - method.one_word))
    second = 0 if method.one_word else (dim - 1) * width
    step, before = max(1, _CHUNK // width) * width, mark(block.arena)
    while half < dim:
        size = min(half, dim - half) * width
        for i in range(0, size, step):
            node, length = half * width + i, (min(step, size - i) + LANES - 1) // LANES
            trials = Trials(
                method, stretch(counts, i, length),
                stretch(chances, node, length), stretch(totals, node, length),
                stretch(words, node - width, length), stretch(words, second + node - width, length),
            )  # fmt: skip
            drawn = take_vectors(block, length)
            first_attempt(law, block, node, trials, drawn)
            retry(stream, block, node, trials, drawn)
            _move(trials, drawn, stretch(counts, node, length))
            rewind(block.arena, before)
        half *= 2
    for i in range(rows_for(block, dim) * counts.strips):
        counts[i] = to_words(counts[i])
    store_rows(counts, block, out)
