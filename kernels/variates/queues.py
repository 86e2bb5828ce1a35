"""Queues of the lanes that a rejection sampler must try again. A queue is a tile of flat offsets."""

import numpy as np

from ..compiler.functions import inline
from ..compiler.hints import Mask, Tile, Words
from ..compiler.memory import load, read_index, store_eight
from ..compiler.types import LANES
from ..compiler.vectors import (
    as_words,
    count_bits,
    lane_numbers,
    mask_bits,
    spread_bytes,
    where,
    words,
)

# Byte j of entry m is the position of the j-th set bit of m.
_SET_BITS = np.array(
    [int.from_bytes(bytes(i for i in range(8) if m >> i & 1), "little") for m in range(256)]
)


@inline
def enqueue(queue: Tile, length: int, failed: Mask, first_entry: int) -> int:
    """Append ``first_entry + i`` for each failed lane i, and return the new length.

    It takes no branch, since failures cannot be predicted. It may write anywhere in the `LANES`
    entries from `length` on, so a queue must have room for those.
    """
    bits = mask_bits(failed)
    for group in range(LANES // 8):
        byte = bits >> 8 * group & 0xFF
        lanes = spread_bytes(read_index(_SET_BITS, byte))
        store_eight(queue, length, lanes + (first_entry + 8 * group))
        length += count_bits(byte)
    return length


@inline
def entries(queue: Tile, length: int, first: int) -> Words:
    """`LANES` entries from `first` on. Lanes past the end repeat the first, and so its result."""
    inside = lane_numbers() + first < length
    return where(inside, as_words(load(queue, first)), words(read_index(queue, first)))
