"""Queues of the lanes that a rejection sampler must try again. A queue is a tile of integers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..compiler.memory import Tile, load, read_index, store
from ..compiler.options import inline
from ..compiler.vectors import (
    INT64,
    LANES,
    WORDS,
    Mask,
    Words,
    as_words,
    lane_numbers,
    mask_bits,
    shuffle,
    where,
    words,
)

ROW_SHIFT = 32  # an entry is a lane of the block, plus a row of the tile shifted by this
# Byte j of entry m is the position of the j-th set bit of m.
_SET_BITS = np.array(
    [int.from_bytes(bytes(i for i in range(8) if m >> i & 1), "little") for m in range(256)]
)


@intrinsic
def _spread_bytes(_: Any, packed: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        eight = builder.zext(
            builder.bitcast(args[0], ir.VectorType(ir.IntType(8), 8)), ir.VectorType(INT64, 8)
        )
        return shuffle(builder, eight, eight, [i % 8 for i in range(LANES)])

    return WORDS(types.int64), generate


@intrinsic
def _count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@inline
def enqueue(queue: Tile, length: int, failed: Mask, first_entry: int) -> int:
    """Append ``first_entry + i`` for each failed lane i, and return the new length.

    It takes no branch, since failures cannot be predicted. It writes up to `LANES` entries past
    the new end, so a queue has a row to spare.
    """
    bits = mask_bits(failed)
    for group in range(LANES // 8):
        byte = bits >> 8 * group & 0xFF
        store(queue, length, _spread_bytes(read_index(_SET_BITS, byte)) + (first_entry + 8 * group))
        length += _count_bits(byte)
    return length


@inline
def entries(queue: Tile, length: int, first: int) -> Words:
    """`LANES` entries from `first` on. Lanes past the end repeat the first, and so its result."""
    inside = lane_numbers() + first < length
    return where(inside, as_words(load(queue, first)), words(read_index(queue, first)))


@inline
def places(queue: Tile, length: int, first: int, tile: Tile) -> tuple[Words, Words, Words]:
    """`entries` that name places in a tile, as their rows, lanes of the block, and offsets."""
    entry = entries(queue, length, first)
    rows, lanes = entry >> ROW_SHIFT, entry & ((1 << ROW_SHIFT) - 1)
    return rows, lanes, rows * (tile.strips * LANES) + lanes
