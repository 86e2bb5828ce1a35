"""Random words that are a pure function of the seed, the row's number and a slot.

The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011, "Parallel random numbers: as
easy as 1, 2, 3"). Half of the 128-bit seed is its key. Its counter is the row's number and a
slot, offset by the other half of the seed. A slot names one use of random bits within a row:

    attempt (25 bits) | purpose (3 bits) | index (36 bits)

A row that needs more than four words takes them in runs of 64. Each run comes from an SFC64
generator (Doty-Humphrey's, as in NumPy) whose whole 256-bit state is two Philox blocks.
"""

from typing import NamedTuple

from ..compiler.functions import inline, subroutine
from ..compiler.hints import Floats, Tile, Words
from ..compiler.types import LANES
from ..compiler.vectors import as_floats, as_words, lane_numbers
from ..maths.elementary import ONE_BITS

# Purposes. A law with two stages, such as gammas and then binomials, uses FIRST and SECOND.
# POWERS is for the factor U^(1/a) of a gamma with a small shape.
FIRST, SECOND, POWERS, NORMAL_RETRY, GAMMA_RETRY, BINOMIAL_RETRY = (i << 36 for i in range(6))
ATTEMPT = 1 << 39
RUN = 64  # long enough to hide two Philox blocks, short enough to stay in the L1 cache
LEAST_RUN = 5  # fewer words come straight from Philox
_LOW = 0xFFFFFFFF


class Stream(NamedTuple):
    key: int
    offset: int
    number: int  # of the row in lane 0
    step: int  # from one lane's row number to the next
    slot_step: int  # likewise for slots, where the lanes are the runs of one long row


@inline
def _round(
    state: tuple[Words, Words, Words, Words], key: int, number: int
) -> tuple[Words, Words, Words, Words]:
    a, b, c, d = state
    p, q = (a & _LOW) * 0xD2511F53, (c & _LOW) * 0xCD9E8D57
    key0, key1 = key + number * 0x9E3779B9, (key >> 32) + number * 0xBB67AE85
    return (q >> 32) ^ (b ^ key0), q, (p >> 32) ^ (d ^ key1), p


@inline
def philox(low: Words, high: Words, key: int) -> tuple[Words, Words]:
    """Philox4x32-10, with the counter and the result as little-endian 64-bit halves.

    Each 32-bit word sits in a 64-bit lane, whose upper half is ignored, so that one widening
    multiplication yields both halves of a product. LLVM would not unroll a loop of rounds.
    """
    state = _round(_round((low, low >> 32, high, high >> 32), key, 0), key, 1)
    state = _round(_round(_round(_round(state, key, 2), key, 3), key, 4), key, 5)
    a, b, c, d = _round(_round(_round(_round(state, key, 6), key, 7), key, 8), key, 9)
    return (b << 32) | (a & _LOW), (d << 32) | (c & _LOW)


@subroutine
def words_at(stream: Stream, lanes: Words, slots: Words) -> tuple[Words, Words]:
    """Two words for each of the given lanes of the block, as retries need."""
    slots += lanes * stream.slot_step + stream.offset
    return philox(lanes * stream.step + stream.number, slots, stream.key)


@subroutine
def _fill_pair(stream: Stream, slot: int, tile: Tile, row: int) -> None:
    numbers = lane_numbers() * stream.step + stream.number
    slots = lane_numbers() * stream.slot_step + (slot + stream.offset)
    second_row = min(row + 1, tile.rows - 1)
    for s in range(tile.strips):
        first, second = philox(numbers, slots, stream.key)
        tile[second_row, s] = second
        tile[row, s] = first
        numbers += LANES * stream.step
        slots += LANES * stream.slot_step


@subroutine
def expand(tile: Tile, first: int, end: int) -> None:
    """Replace rows `first` to `end` by the output of the SFC64 states in the first four."""
    for s in range(tile.strips):
        a, b = as_words(tile[first, s]), as_words(tile[first + 1, s])
        c, counter = as_words(tile[first + 2, s]), as_words(tile[first + 3, s])
        for k in range(first, end):
            word = a + b + counter
            a, b, c = b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + word
            counter += 1
            tile[k, s] = word


@subroutine
def fill_words(stream: Stream, slot: int, tile: Tile) -> None:
    """Fill `tile` with random words. It uses up the slots from `slot` to ``slot + tile.rows``."""
    for run in range((tile.rows + RUN - 1) // RUN):
        first = run * RUN
        rows = min(RUN, tile.rows - first)
        for pair in range(1 + (rows > 2)):
            _fill_pair(stream, slot + first + 2 * pair, tile, first + 2 * pair)
        if rows >= LEAST_RUN:
            expand(tile, first, first + rows)


@inline
def uniform(word: Words) -> Floats:
    """(k + 1/2) / 2^52 for the top 52 bits k: strictly inside (0, 1), and symmetric."""
    return as_floats((word >> 12) | ONE_BITS) - (1.0 - 2.0**-53)
