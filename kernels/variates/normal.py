"""Standard normal variates, by the ziggurat method (Marsaglia and Tsang 2000).

A word's low bits choose a layer and its top 52 a point in it, so the two are independent (Doornik
2005). With 1,024 layers, 99.6% of points lie under the layer above, and need no more work. The
tail is exact, and reaches 12 sigma.
"""

import math
from typing import Any

import numpy as np

from ..blocks import Block, Single, take
from ..compiler.functions import generic, implements, inline, subroutine
from ..compiler.hints import Floats, Tile, Words
from ..compiler.memory import (
    column_of,
    gather,
    gather_pair,
    look_up_pair,
    part,
    scatter,
    store_pair,
)
from ..compiler.types import LANES
from ..compiler.vectors import any_lane, as_floats, as_words, fma, where
from ..maths.coefficients import ZIGGURAT
from ..maths.elementary import exp_moderate, log
from .bits import ATTEMPT, FIRST, NORMAL_RETRY, RUN, Stream, fill_words, uniform, words_at
from .queues import ROW_SHIFT, enqueue, places

_WIDTHS = np.array(ZIGGURAT)
_HEIGHTS = np.array([math.exp(-width * width / 2) for width in ZIGGURAT])
_LAYER = len(ZIGGURAT) - 2  # a mask, since the number of layers is a power of two
_TAIL = ZIGGURAT[1]
_TWO_BITS = 0x4000000000000000


@inline
def _signed_uniform(word: Words) -> Floats:
    return as_floats((word >> 12) | _TWO_BITS) - 3.0


@inline
def resolve(stream: Stream, lanes: Words, slots: Words, word: Words) -> Floats:
    """The normal that starts from `word`, through the wedges and the tail where it must."""
    result = as_floats(word)
    pending = word == word
    while True:
        layer = word & _LAYER
        width, inner = gather_pair(_WIDTHS, layer, 0)
        x = _signed_uniform(word) * width
        result, pending = where(pending, x, result), pending & (abs(x) >= inner)
        if not any_lane(pending):
            return result
        first, second = words_at(stream, lanes, slots)
        bottom, top = gather_pair(_HEIGHTS, layer, 0)
        accepted = fma(uniform(first), top - bottom, bottom) < exp_moderate(-0.5 * x * x)
        tail = pending & (layer == 0)
        if any_lane(tail):  # Marsaglia (1964). A rejected lane keeps its word, and so stays here.
            excess = log(uniform(first)) / -_TAIL
            accepted = (accepted & ~tail) | (tail & (-2.0 * log(uniform(second)) > excess * excess))
            result = where(tail, where(x < 0.0, -1.0, 1.0) * (excess + _TAIL), result)
        word, pending = where(tail, word, second), pending & ~accepted
        slots += ATTEMPT


@subroutine
def _settle(stream: Stream, first: int, queue: Tile, length: int, tile: Tile) -> None:
    for vector in range((length + LANES - 1) // LANES):
        rows, lanes, offsets = places(queue, length, vector * LANES, tile)
        word = as_words(gather(tile, offsets, 0))
        scatter(tile, offsets, resolve(stream, lanes, rows + (NORMAL_RETRY + first), word))


@subroutine
def fill_normals(stream: Stream, block: Block, first: int, count: int, tile: Tile) -> None:
    """Put `count` rows of normals in `tile`, and words in its other rows, from slot `first` on."""
    fill_words(stream, FIRST + first, tile)
    queue, length, size = block.spare, 0, count * tile.strips
    start = 0
    while start < size:
        start, length = _sweep(part(tile, 0, count), start, queue)
        _settle(stream, first, queue, length, tile)


@inline
def _sweep(tile: Tile, start: int, queue: Tile) -> tuple[int, int]:
    """Turn words into normals until the queue of undecided ones is full. Return where, and its length."""
    length = 0
    for i in range(start, tile.size):
        word = as_words(tile[i])
        width, inner = look_up_pair(_WIDTHS, _LAYER, tile, i)
        x = _signed_uniform(word) * width
        tile[i] = x
        if any_lane(abs(x) >= inner):
            tile[i] = where(abs(x) >= inner, as_floats(word), x)
            entry = (i // tile.strips << ROW_SHIFT) + i % tile.strips * LANES
            length = enqueue(queue, length, abs(x) >= inner, entry)
            if length >= tile.strips * LANES:
                return i + 1, length
    return tile.size, length


@generic
def take_normals(block: Any, stream: Stream, count: int, extra_words: int) -> Tile:
    """A tile of `count` normals and then some words, for a `Block` or a `Single`."""
    tile = take(block, count + extra_words)
    fill_normals(stream, block, 0, count, tile)
    return tile


@implements(take_normals)
def _take_for_one_draw(single: Single, stream: Stream, count: int, extra_words: int) -> Tile:
    """The lanes are the draw's runs. Its last run must be empty or at least `LEAST_RUN` long."""
    groups = (count + RUN * LANES - 1) // (RUN * LANES)
    runs, z = take(single.block, RUN), take(single.block, groups * RUN)
    along = Stream(stream.key, stream.offset, stream.number, 0, RUN)
    for group in range(groups):
        first = group * RUN * LANES
        fill_normals(along, single.block, first, RUN, runs)
        for pair in range(RUN // 2):
            store_pair(z, first + 2 * pair, RUN, runs[2 * pair], runs[2 * pair + 1])
    return column_of(z, 0, count)
