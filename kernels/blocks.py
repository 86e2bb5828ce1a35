"""A block of rows, and how it meets scratch memory, parameters, points and output.

The output is a table with ``draws * batch`` rows. Row r is draw ``r // batch`` of member
``r % batch`` of the batch. A block is as many rows as a tile has lanes. The last block's spare
lanes compute harmless values, which are never stored.

A law may ask for blocks that are *alone*: of one row, whose components lie along the lanes. Either
way, component k of a block's lane i is at the flat offset ``k * block.width + i`` of a tile.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from .compiler.arena import Arena, new_tile
from .compiler.functions import generic, implements, inline, subroutine
from .compiler.hints import AnyStack, Floats, Indices, Matrix, OutRows, Tile, Words
from .compiler.memory import (
    column_of,
    gather,
    gather_pair,
    load,
    part,
    read,
    read_index,
    row_length,
    store,
    store_pair,
    write,
)
from .compiler.types import LANES
from .compiler.vectors import as_words, floats, floor, fma, lane_numbers, where, words
from .maths.elementary import small_to_floats, small_to_words

PLAIN, INTEGERS, FOLDED = range(3)  # how points are encoded; for the last, see `laws.copulas.cube`


class Block(NamedTuple):
    arena: Arena
    row: int  # of the output, for lane 0
    step: int  # rows from one lane to the next
    used: int  # lanes that hold real rows
    width: int  # lanes of a tile, or 1 if it is alone
    batch: int
    member: int  # of all lanes, or -1 where they differ
    members: Tile  # then each lane's
    spare: Tile  # two rows for any one pass to use


class Single(NamedTuple):
    """A block that is alone, for passes that then take columns of scalars as their tiles."""

    block: Block


class Points(NamedTuple):
    values: AnyStack  # of shape (draws, points a draw, dim)
    sources: (
        Indices  # member b reads point ``sources[b]`` of each draw, or point b if this is empty
    )
    encoding: int


@inline
def single_for(arena: Arena) -> Single:
    """For a kernel that runs passes on one vector, outside the loop over blocks."""
    own = new_tile(arena, 3, 1)
    return Single(Block(arena, 0, 1, 1, 1, 1, 0, part(own, 0, 1), part(own, 1, 2)))


@inline
def side_block(block: Block, used: int) -> Block:
    """For work on some of a block's rows or parts. If its members differ, the caller lists them."""
    strips = (used + LANES - 1) // LANES
    own = new_tile(block.arena, 3, strips)
    members, spare = part(own, 0, 1), part(own, 1, 2)
    return Block(block.arena, 0, 1, used, strips * LANES, block.batch, block.member, members, spare)


@inline
def take(block: Block, rows: int) -> Tile:
    """Scratch memory, until the block is done."""
    return new_tile(block.arena, rows, block.members.strips)


@inline
def take_vectors(block: Block, count: int) -> Tile:
    """The same, as one row of any length."""
    return new_tile(block.arena, 1, count)


@inline
def rows_for(block: Block, components: int) -> int:
    return components if block.width > 1 else (components + LANES - 1) // LANES


@generic
def block_of(block: Any) -> Block:
    """For a `Block` or a `Single`, like the next two."""
    return block


@implements(block_of)
def _block_of_single(single: Single) -> Block:
    return single.block


@generic
def by_component(block: Any, tile: Tile, count: int) -> Tile:
    """The tile's first components, with a row for each."""
    return part(tile, 0, count)


@implements(by_component)
def _as_column(single: Single, tile: Tile, count: int) -> Tile:
    return column_of(tile, 0, count)


@inline
def take_components(block: Any, count: int) -> Tile:
    return by_component(block, take(block_of(block), rows_for(block_of(block), count)), count)


@inline
def clear(tile: Tile) -> Tile:
    for i in range(tile.size):
        tile[i] = 0.0
    return tile


@inline
def offsets_from(first: int, size: int) -> Words:
    """For a pass along an array. Lanes past its end repeat the first."""
    return where(lane_numbers() + first < size, lane_numbers() + first, first)


@inline
def components_at(block: Block, offsets: Words) -> tuple[Words, Words]:
    """The components and the lanes at flat offsets."""
    components = small_to_words(floor((small_to_floats(offsets) + 0.5) * (1.0 / block.width)))
    return components, offsets - components * block.width


@inline
def varies(parameter: NDArray[Any], block: Block) -> bool:
    """Whether the lanes of the block take different rows of the parameter."""
    return (block.member < 0) & (len(parameter) > 1)


@inline
def pick(parameter: NDArray[Any], block: Block, column: int, strip: int) -> Floats:
    """One column of a parameter, which has one row or a row for each member, for a strip."""
    if len(parameter) == 1:
        return floats(read(parameter, column))
    if block.member >= 0:
        return floats(read(parameter, block.member * row_length(parameter) + column))
    return gather(parameter, as_words(block.members[strip]) * row_length(parameter), column)


@inline
def pick_row(parameter: NDArray[Any], block: Block, row: int, strip: int) -> Floats:
    """`pick` for a row of a tile, also of a block that is alone. Lanes past the last component are 0."""
    if block.width > 1:
        return pick(parameter, block, row, strip)
    length = row_length(parameter)
    first = (block.member if len(parameter) > 1 else 0) * length + row * LANES
    if (row + 1) * LANES <= length:
        return load(parameter, first)
    inside = lane_numbers() + row * LANES < length
    return where(inside, gather(parameter, where(inside, lane_numbers(), 0), first), 0.0)


@subroutine
def shift(loc: Matrix, sign: float, block: Block, x: Tile) -> None:
    """x += sign * loc."""
    for k in range(x.rows):
        for s in range(x.strips):
            x[k, s] = fma(pick(loc, block, k, s), sign, x[k, s])


@inline
def point_number(points: Points, block: Block, row: int) -> int:
    if not len(points.sources):
        return row
    source = read_index(points.sources, row % block.batch)
    return row // block.batch * points.values.shape[1] + source


@subroutine
def load_points(points: Points, block: Block, tile: Tile) -> Tile:
    """Transpose the block's points into `tile`, and return it."""
    values, offsets = points.values, block.spare
    dim = values.shape[2]
    if len(points.sources):
        for i in range(tile.strips * LANES):
            row = block.row + min(i, block.used - 1) * block.step
            write(offsets, i, point_number(points, block, row) * dim)
    else:
        lanes = lane_numbers()
        offset = lanes * (block.step * dim) + block.row * dim
        for s in range(tile.strips):
            offsets[s] = where(lanes + s * LANES < block.used, offset, words(block.row * dim))
            offset += LANES * block.step * dim
    for s in range(tile.strips):
        offset = as_words(offsets[s])
        for pair in range(dim // 2):
            tile[2 * pair, s], tile[2 * pair + 1, s] = gather_pair(values, offset, 2 * pair)
        if dim % 2:
            tile[dim - 1, s] = gather(values, offset, dim - 1)
    return tile


@inline
def take_points(points: Points, block: Block) -> Tile:
    return load_points(points, block, take(block, points.values.shape[2]))


@inline
def _store(tile: Tile, block: Block, out: OutRows, loc: Matrix, shifted: bool) -> None:
    stride = block.step * out.shape[1]
    origin = block.row * out.shape[1]
    whole_strips = block.used // LANES if tile.rows > 1 or stride == 1 else 0
    for s in range(whole_strips):
        at = origin + s * LANES * stride
        if stride == 1:
            store(out, at, tile[s] + read(loc, 0) if shifted else tile[s])
            continue
        for pair in range((tile.rows + 1) // 2):
            k = min(2 * pair, tile.rows - 2)  # an odd last column overlaps the pair before it
            x, y = tile[k, s], tile[k + 1, s]
            if shifted:
                x, y = x + read(loc, k), y + read(loc, k + 1)
            store_pair(out, at + k, stride, x, y)
    for i in range(whole_strips * LANES, block.used):
        for k in range(tile.rows):
            value = read(tile, k * tile.strips * LANES + i)
            write(out, origin + i * stride + k, value + read(loc, k) if shifted else value)


@subroutine
def store_rows(tile: Tile, block: Block, out: OutRows) -> None:
    """Put `tile` in the block's rows of `out`."""
    if block.width > 1:
        _store(part(tile, 0, out.shape[1]), block, out, out, False)
        return
    for k in range(out.shape[1]):
        write(out, block.row * out.shape[1] + k, read(tile, k))


@generic
def store_shifted(block: Any, loc: Matrix, x: Tile, out: OutRows) -> None:
    """Store loc + x, for a `Block` or a `Single`."""
    if len(loc) > 1:
        shift(loc, 1.0, block, x)
    _store(x, block, out, loc, len(loc) == 1)


@implements(store_shifted)
def _store_single(single: Single, loc: Matrix, x: Tile, out: OutRows) -> None:
    for k in range(x.rows):
        write(out, single.block.row * x.rows + k, read(x, k) + read(loc, k))
