"""What the discrete variates share: inversion for small means, and rounds of rejection for the rest.

Every lane makes one attempt; the failures are packed together and try again.
"""

from typing import Any, NamedTuple

import numpy as np

from ..blocks import Block, components_at, take_vectors
from ..compiler.functions import generic, inline, subroutine
from ..compiler.hints import Floats, Tile
from ..compiler.memory import gather, read, read_index, stretch, write
from ..compiler.types import LANES
from ..compiler.vectors import any_lane, fma, where, words
from ..maths.elementary import small_to_floats
from .bits import ATTEMPT, COUNT_RETRY, Stream, words_at
from .queues import enqueue, entries

# Rejection is valid from a mean of 10. Inversion costs more with the mean, and is faster up to this one.
INVERSION_BELOW = 20.0
# No count has more steps, or those beyond have probability below 1e-30. Only rounding in the
# running sum can lead past them, and then the lane tries again.
MOST_STEPS = 128
_RECIPROCALS = 1 / np.arange(1, MOST_STEPS + 1)
FAILED = -1.0


class Trials(NamedTuple):
    """Rows of vectors, with what each variate needs. Those that its method does not need are spare."""

    method: Any  # a record that implements `attempt`, with a field `one_word`
    n: Tile
    chances: Tile
    totals: Tile
    first_words: Tile
    second_words: Tile


@generic
def attempt(method: Any, trials: Trials, thorough: bool, counts: Tile) -> None:
    """Fill `counts`, with `FAILED` for a rejection or, unless `thorough`, outside a squeeze."""
    raise NotImplementedError


@inline
def next_mass(mass: Floats, top: Floats, odds: Floats, k: int) -> Floats:
    """The probability of k + 1, where its ratio to that of k is ``top / (k + 1) - odds``."""
    return mass * fma(top, read(_RECIPROCALS, k), -odds)


@inline
def invert(mass: Floats, top: Floats, odds: Floats, u: Floats) -> Floats:
    """Add the probabilities of 0, which is `mass`, 1, 2, ... until they reach u."""
    count, total = words(0), mass
    for group in range(MOST_STEPS // 4):
        for step in range(4):
            count += where(total < u, words(1), 0)
            mass = next_mass(mass, top, odds, 4 * group + step)
            total += mass
        if not any_lane(total < u):
            break
    return where(total < u, FAILED, small_to_floats(count))


@subroutine
def retry(stream: Stream, block: Block, start: int, trials: Trials, counts: Tile) -> None:
    """Replace each `FAILED` count. `start` is their flat offset among all of the block's variates."""
    queue, length = take_vectors(block, counts.size + 1), 0
    for s in range(counts.size):
        length = enqueue(queue, length, counts[s] < 0.0, s * LANES)
    if not length:
        return
    rows = (length + LANES - 1) // LANES
    n, p, totals = take_vectors(block, rows), take_vectors(block, rows), take_vectors(block, rows)
    u, v, results = take_vectors(block, rows), take_vectors(block, rows), take_vectors(block, rows)
    attempts = 0  # the first one is the thorough test of the same words
    while length:
        rows = (length + LANES - 1) // LANES
        for s in range(rows):
            at = entries(queue, length, s * LANES)
            n[s], p[s] = gather(trials.n, at, 0), gather(trials.chances, at, 0)
            totals[s] = gather(trials.totals, at, 0)
            if attempts:
                components, lanes = components_at(block, at + start)
                u[s], v[s] = words_at(stream, lanes, components + (COUNT_RETRY + attempts))
            else:
                u[s], v[s] = gather(trials.first_words, at, 0), gather(trials.second_words, at, 0)
        again = Trials(trials.method, n, p, totals, u, v)
        attempt(trials.method, again, True, stretch(results, 0, rows))
        length = _keep_failures(queue, length, results, counts)
        attempts += ATTEMPT


@inline
def _keep_failures(queue: Tile, length: int, results: Tile, counts: Tile) -> int:
    kept = 0
    for i in range(length):
        offset = read_index(queue, i)
        write(counts, offset, read(results, i))
        write(queue, kept, offset)
        kept += read(results, i) < 0.0
    return kept
