"""How a call is cut into blocks of rows, and how a block meets parameters, points and output.

The output is a table with ``draws * batch`` rows. Row r is draw ``r // batch`` of member
``r % batch`` of the batch. A block is as many rows as a tile has lanes. The last block's spare
lanes compute harmless values, which are never stored.
"""

from typing import Annotated, Any, NamedTuple

from numba import types

from .compiler.memory import (
    Tile,
    gather,
    gather_pair,
    load,
    part,
    read,
    read_index,
    store,
    store_pair,
    write,
)
from .compiler.options import Indices, Matrix, OutVector, Stack, inline, subroutine
from .compiler.vectors import LANES, Floats, as_words, floats, lane_numbers, where, words

# (number of the first row in the stream, draws, batch, by member, first block, end block).
# "By member" makes each block from one member's draws, so that its lanes share parameters.
Span = Annotated[tuple[int, int, int, int, int, int], types.UniTuple(types.int64, 6)]
FIRST_BLOCK, END_BLOCK = 4, 5
BLOCK_ROWS = 3  # the scratch rows that a block keeps, at the top of the tile


class Block(NamedTuple):
    row: int  # of the output, for lane 0
    step: int  # rows from one lane to the next
    used: int  # lanes that hold real rows
    batch: int
    member: int  # of all lanes, or -1 where they differ
    members: Tile  # then each lane's, above `spare_rows`


@subroutine
def locate(span: Span, index: int, scratch: Tile) -> Block:
    """Return the block with the given index."""
    _, draws, batch, by_member, _, _ = span
    width = scratch.strips * LANES
    members = part(scratch, 0, BLOCK_ROWS)
    if by_member or batch == 1:
        draw, member = index // batch * width, index % batch
        return Block(draw * batch + member, batch, min(width, draws - draw), batch, member, members)
    row = index * width
    member = row % batch
    for i in range(width):
        write(members, i, member)
        member = member + 1 if member + 1 < batch else 0
    return Block(row, 1, min(width, draws * batch - row), batch, -1, members)


@inline
def spare_rows(block: Block) -> Tile:
    """Two rows for any one pass to use."""
    return part(block.members, 1, 2)


@inline
def varies(parameter: Any, block: Block) -> bool:
    """Whether the lanes of the block take different rows of the parameter."""
    return (block.member < 0) & (len(parameter) > 1)


@inline
def pick(parameter: Matrix, block: Block, column: int, strip: int) -> Floats:
    """One column of a parameter, which has one row or a row for each member, for a strip."""
    rows, columns = parameter.shape
    if rows == 1:
        return floats(read(parameter, column))
    if block.member >= 0:
        return floats(read(parameter, block.member * columns + column))
    return gather(parameter, as_words(block.members[strip]) * columns, column)


@subroutine
def load_points(points: Stack, sources: Indices, block: Block, tile: Tile) -> None:
    """Transpose the block's points into `tile`.

    `points` has shape (draws, points a draw, dim). Member b reads point ``sources[b]`` of each
    draw, or point b if `sources` is empty.
    """
    _, per_draw, dim = points.shape
    offsets = spare_rows(block)
    if len(sources):
        for i in range(tile.strips * LANES):
            row = block.row + min(i, block.used - 1) * block.step
            source = row // block.batch * per_draw + read_index(sources, row % block.batch)
            write(offsets, i, source * dim)
    else:
        lanes = lane_numbers()
        offset = lanes * (block.step * dim) + block.row * dim
        for s in range(tile.strips):
            offsets[s] = where(lanes + s * LANES < block.used, offset, words(block.row * dim))
            offset += LANES * block.step * dim
    for s in range(tile.strips):
        offset = as_words(offsets[s])
        for pair in range(dim // 2):
            tile[2 * pair, s], tile[2 * pair + 1, s] = gather_pair(points, offset, 2 * pair)
        if dim % 2:
            tile[dim - 1, s] = gather(points, offset, dim - 1)


@subroutine
def store_rows(tile: Tile, block: Block, out: Any, column: int) -> None:
    """Transpose `tile` into the block's rows of `out`, from the given column on."""
    stride = block.step * out.shape[1]
    origin = block.row * out.shape[1] + column
    whole_strips = block.used // LANES if tile.rows > 1 else 0
    for s in range(whole_strips):
        for pair in range((tile.rows + 1) // 2):
            k = min(2 * pair, tile.rows - 2)  # an odd last column overlaps the pair before it
            store_pair(out, origin + s * LANES * stride + k, stride, tile[k, s], tile[k + 1, s])
    for i in range(whole_strips * LANES, block.used):
        for k in range(tile.rows):
            write(out, origin + i * stride + k, read(tile, k * tile.strips * LANES + i))


@subroutine
def store_values(values: Tile, block: Block, out: OutVector) -> None:
    """Put a tile of one row into the block's entries of `out`."""
    whole_strips = block.used // LANES if block.step == 1 else 0
    for s in range(whole_strips):
        store(out, block.row + s * LANES, load(values, s * LANES))
    for i in range(whole_strips * LANES, block.used):
        write(out, block.row + i * block.step, read(values, i))
