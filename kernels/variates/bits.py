"""Random words that are a pure function of the seed, the row's number and a slot.

The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011, "Parallel random numbers: as
easy as 1, 2, 3"). Half of the 128-bit seed is its key. Its counter is the row's number and a
slot, offset by the other half of the seed. A slot names one use of random bits within a row:

    attempt (25 bits) | purpose (3 bits) | index (36 bits)

Philox is slow, so it mostly seeds *runs* of up to 64 words. Each comes from an SFC64 generator
(Doty-Humphrey's, as in NumPy) whose whole 256-bit state is two Philox blocks.

- A row that needs more than 32 words for a purpose has runs of its own.
- Shorter rows share: a run serves every 16th row of an aligned group, one row after another. So a
  row's words cost at most one run wherever a call starts, and do not depend on `LANES`.
- In a batch, whose blocks may skip rows, none share, and up to four words come straight from Philox.
  A law whose plan is never `by_member` skips none, and so may pass its block off as unbatched.
"""

from typing import NamedTuple

from ..blocks import Block, rows_for, take
from ..compiler.arena import new_tile
from ..compiler.functions import inline, subroutine
from ..compiler.hints import Floats, Tile, Words
from ..compiler.memory import load, part, read, store_pair, write
from ..compiler.types import LANES
from ..compiler.vectors import as_floats, lane_numbers, words
from ..maths.elementary import ONE_BITS

# Purposes. FIRST is for normals or uniforms, and the next two for what a further stage needs.
# GAMMA_TEST decides on a gamma, and POWERS is for the factor U^(1/a) of one with a small shape.
FIRST, SECOND, THIRD, GAMMA_TEST, POWERS, NORMAL_RETRY, GAMMA_RETRY, COUNT_RETRY = (
    i << 36 for i in range(8)
)
ATTEMPT = 1 << 39
RUN = 64  # long enough to hide two Philox blocks, short enough to stay in the L1 cache
_SHARING_LANES = 16  # the widest vector
_INDEX = (1 << 36) - 1
_LOW = 0xFFFFFFFF


class Stream(NamedTuple):
    key: int
    offset: int
    number: int  # of the row in lane 0
    step: int  # from one lane's row number to the next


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
    """Two words for each of the given lanes of the block."""
    return philox(lanes * stream.step + stream.number, slots + stream.offset, stream.key)


State = tuple[Words, Words, Words, Words]


@inline
def _seeded(stream: Stream, lanes: Words, slots: Words) -> State:
    a, b = words_at(stream, lanes, slots)
    c, counter = words_at(stream, lanes, slots + 1)
    return a, b, c, counter


@inline
def _advance(state: State) -> tuple[Words, State]:
    """SFC64's next word, and its next state."""
    a, b, c, counter = state
    word = a + b + counter
    return word, (b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + word, counter + 1)


@subroutine
def _fill_run(stream: Stream, lanes: Words, slots: Words, tile: Tile, strip: int) -> None:
    state = _seeded(stream, lanes, slots)
    for k in range(tile.rows):
        tile[k, strip], state = _advance(state)


@inline
def fill_runs(stream: Stream, lanes: Words, slots: Words, tile: Tile, strip: int) -> None:
    """A strip of words from runs of the lanes' own, which use up as many slots as it has rows."""
    for first in range(0, tile.rows, RUN):
        _fill_run(
            stream, lanes, slots + first, part(tile, first, min(RUN, tile.rows - first)), strip
        )


@inline
def group_rows(count: int) -> int:
    """The rows that share runs, if each takes `count` words. Blocks are best a multiple of this."""
    sharers = 1
    while 2 * sharers * max(1, count) <= RUN:
        sharers *= 2
    return sharers * _SHARING_LANES


@subroutine
def _fill_shared(stream: Stream, slot: int, lead: int, tile: Tile) -> None:
    """For the rows from `lead` before the block's first, where a vector's worth of rows starts."""
    group, end = group_rows(tile.rows), tile.strips * LANES
    for start in range(-((stream.number - lead) & (group - 1)), end, group):
        for first in range(start, min(start + _SHARING_LANES, end), LANES):
            state = _seeded(stream, lane_numbers() + (first - lead), words(slot))
            skipped = max(0, (_SHARING_LANES - 1 - first) // _SHARING_LANES)
            for _ in range(skipped * tile.rows):
                state = _advance(state)[1]
            s, last = (first + skipped * _SHARING_LANES) // LANES, min(start + group, end) // LANES
            while tile.rows == 1 and s < last:  # an inner loop would double its time
                tile[s], state = _advance(state)
                s += _SHARING_LANES // LANES
            while s < last:
                for k in range(tile.rows):
                    tile[k, s], state = _advance(state)
                s += _SHARING_LANES // LANES


@subroutine
def _fill_across(stream: Stream, block: Block, slot: int, tile: Tile) -> None:
    """Each lane has a row. A purpose that needs more than a run must start with a whole one."""
    short, lead = slot & _INDEX == 0 and 2 * tile.rows <= RUN, stream.number & (LANES - 1)
    if short and block.batch == 1:
        wider = new_tile(block.arena, tile.rows, tile.strips + 1) if lead else tile
        _fill_shared(stream, slot, lead, wider)
        if lead:
            for i in range(tile.size):
                tile[i] = load(wider, (i + i // tile.strips) * LANES + lead)
        return
    for s in range(tile.strips):
        lanes = lane_numbers() + s * LANES
        if short and tile.rows <= 4:
            for k in range(0, tile.rows, 2):
                tile[min(k + 1, tile.rows - 1), s], tile[k, s] = words_at(
                    stream, lanes, words(slot + k)
                )
            continue
        fill_runs(stream, lanes, words(slot), tile, s)


@subroutine
def _fill_along(stream: Stream, block: Block, slot: int, count: int, tile: Tile) -> None:
    """The same words for a block that is alone. A long row's runs are made side by side."""
    runs = take(block, min(count, RUN))
    if count <= RUN:
        _fill_across(stream, block, slot, runs)
        for k in range(count):
            write(tile, k, read(runs, k * LANES))
        return
    for first in range(0, count, RUN * LANES):
        _fill_run(stream, words(0), lane_numbers() * RUN + (slot + first), runs, 0)
        for k in range(0, RUN, 2):
            store_pair(tile, first + k, RUN, runs[k], runs[k + 1])


@subroutine
def take_random(stream: Stream, block: Block, slot: int, count: int) -> Tile:
    """`count` random words for each row. They use up the slots from `slot` to ``slot + count``."""
    if block.width > 1:
        tile = take(block, count)
        _fill_across(stream, block, slot, tile)
        return tile
    # There is room for a whole last group of runs, or for a vector that starts at the last word.
    tile = take(block, rows_for(block, count) + (RUN if count > RUN else 1))
    _fill_along(stream, block, slot, count, tile)
    return tile


@inline
def uniform(word: Words) -> Floats:
    """(k + 1/2) / 2^52 for the top 52 bits k: strictly inside (0, 1), and symmetric."""
    return as_floats((word >> 12) | ONE_BITS) - (1.0 - 2.0**-53)
