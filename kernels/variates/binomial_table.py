"""Inversion of binomials by one look-up, for a fixed p and a small n (Chen and Asau 1974).

The table holds the very sums that `binomial` forms, so it gives the same counts, and may be used or
not by the size of a call. For each n and each bucket of u, an entry has the count at the bucket's
start and the one sum that may lie within it. A bucket with more, as in the tails, gives `FAILED`.
"""

from typing import NamedTuple

from ..compiler.arena import Arena, new_tile
from ..compiler.functions import inline, subroutine
from ..compiler.hints import OutVector, Table, Tile, Vector
from ..compiler.memory import look_up_pair, read
from ..compiler.types import LANES
from ..compiler.vectors import as_words, floats, fma, lane_numbers, minimum, where
from ..maths.elementary import small_to_floats, small_to_words
from .binomial import TABLE_N, first_mass
from .bits import uniform
from .counting import FAILED, Trials, next_mass

_BUCKET_BITS = 7  # then at most 3% of look-ups fail, and an n takes 2 KB
_BUCKETS = 1 << _BUCKET_BITS
ENTRIES_AN_N = 2 * _BUCKETS


class Window(NamedTuple):
    """The n that a table has, and where it starts."""

    least: int
    length: int
    start: int


@subroutine
def fill_table(arena: Arena, p: float, window: Window, table: OutVector) -> None:
    sums = new_tile(arena, TABLE_N + 3, 1)
    odds = floats(p / (1.0 - p))
    for first in range(0, window.length, LANES):
        n = minimum(small_to_floats(lane_numbers() + (window.least + first)), TABLE_N)
        total = mass = first_mass(n, floats(p))
        for k in range(min(window.least + first + LANES, TABLE_N + 1)):
            sums[k] = total
            mass = next_mass(mass, fma(n, odds, odds), odds, k)
            total += mass
        for i in range(min(LANES, window.length - first)):
            row = window.start + (first + i) * ENTRIES_AN_N
            _fill_row(sums, i, window.least + first + i, table, row)
    end = window.start + window.length * ENTRIES_AN_N  # one more entry serves every other n
    table[end], table[end + 1] = 1.0, FAILED


@inline
def _fill_row(sums: Tile, lane: int, n: int, table: OutVector, row: int) -> None:
    count = 0
    for bucket in range(_BUCKETS):
        while count < n and read(sums, count * LANES + lane) <= bucket / _BUCKETS:
            count += 1
        edge, end = read(sums, count * LANES + lane), (bucket + 1) / _BUCKETS
        decided = read(sums, min(count + 1, n) * LANES + lane) >= end
        table[row + 2 * bucket] = edge if decided else 1.0
        table[row + 2 * bucket + 1] = count if decided else FAILED


@subroutine
def look_up(
    table: Vector, windows: Table, first: int, strips: int, trials: Trials, counts: Tile
) -> None:
    """As `counting.attempt`, but with more `FAILED`. Each window from `first` on serves `strips` vectors."""
    for k in range(counts.size // strips):
        least, length, start = windows[first + k, 0], windows[first + k, 1], windows[first + k, 2]
        for s in range(k * strips, (k + 1) * strips):
            word, row = as_words(trials.first_words[s]), small_to_words(trials.n[s]) - least
            offsets = (row << (_BUCKET_BITS + 1)) | ((word >> (64 - _BUCKET_BITS)) << 1)
            counts[s] = where(row < length, offsets, length * ENTRIES_AN_N) + start
    for s in range(counts.size):
        edge, count = look_up_pair(table, -1, counts, s)
        counts[s] = count + where(edge < uniform(as_words(trials.first_words[s])), 1.0, 0.0)
