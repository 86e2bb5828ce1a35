"""Tiles of scratch memory, and moving vectors to and from arrays.

A tile is a small table of vectors, with a row for each component and a column for each strip of
`LANES` draws. ``tile[k, s]`` is component k of strip s, and ``tile[i]`` is the i-th vector in
memory. Like the arrays here, it holds any 64-bit values, and is read and written as floats.

Under ``NUMBA_BOUNDSCHECK=1``, every access is checked over its whole width, and every view is
checked to lie within what it views. So no store can leave the allocation that its tile came from.
"""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from .functions import Emitter, Typed, intrinsic, typed_by
from .hints import Floats, Memory, Tile, Words
from .types import COLUMN, DOUBLE, FLOATS, INT32, INT64, LANES, WORDS, BufferType, TileType


def _check(e: Emitter, index: Any, length: Any) -> None:
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(e.context, e.builder, index, length)


def _check_span(e: Emitter, first: Any, count: Any, length: Any) -> None:
    """Check that `count` items from `first` on lie within `length`."""
    if config.BOUNDSCHECK:
        _check(e, first, e.builder.add(e.builder.sub(length, count), INT64(1)))


class _Access:
    """Emits accesses to a tile, a buffer or a constant array, by flat offset."""

    def __init__(self, e: Emitter, memory: Any) -> None:
        fields = cgutils.create_struct_proxy(memory.type)(e.context, e.builder, memory.value)
        self.e, self.data = e, e.builder.bitcast(fields.data, DOUBLE.as_pointer())
        size = fields.nitems if isinstance(memory.type, types.Array) else fields.size
        self.length = e.builder.mul(size, INT64(getattr(memory.type, "lanes", 1)))

    def address(self, offset: Any, width: int) -> Any:
        builder = self.e.builder
        _check_span(self.e, offset, INT64(width), self.length)
        pointer = builder.gep(self.data, [offset])
        return builder.bitcast(pointer, ir.VectorType(DOUBLE, width).as_pointer())

    def load(self, offset: Any, width: int) -> Any:
        return self.e.builder.load(self.address(offset, width), align=8)

    def store(self, offset: Any, value: Any, width: int) -> None:
        bits = self.e.builder.bitcast(value, ir.VectorType(DOUBLE, width))
        self.e.builder.store(bits, self.address(offset, width), align=8)


def _indices(e: Emitter, index: Typed) -> list[Any]:
    several = isinstance(index.type, types.BaseTuple)
    each = map(Typed, index.type, e.members(index.value)) if several else [index]
    return [e.convert(one, types.int64) for one in each]


def _vector_offset(e: Emitter, tile: Typed, index: Typed) -> Any:
    *row, offset = _indices(e, index)
    if row:
        offset = e.builder.add(e.builder.mul(row[0], e.members(tile.value)[2]), offset)
    return e.builder.mul(offset, INT64(tile.type.lanes))


def _item_address(e: Emitter, buffer: Typed, index: Typed) -> Any:
    data, _, _, shape = e.members(buffer.value)
    offset = INT64(0)
    for along, length in zip(_indices(e, index), e.members(shape), strict=True):
        _check(e, along, length)
        offset = e.builder.add(e.builder.mul(offset, length), along)
    return e.builder.gep(data, [offset])


def _read_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    e, (memory, index) = Emitter(context, builder), map(Typed, signature.args, values)
    if isinstance(memory.type, BufferType):
        return context.unpack_value(builder, memory.type.item, _item_address(e, memory, index))
    item = _Access(e, memory).load(_vector_offset(e, memory, index), memory.type.lanes)
    return builder.bitcast(item, context.get_value_type(memory.type.item))


def _write_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    e, (memory, index, given) = Emitter(context, builder), map(Typed, signature.args, values)
    if given.type == FLOATS and memory.type == COLUMN:
        given = Typed(types.float64, builder.extract_element(given.value, INT32(0)))
    item = e.convert(given, WORDS if given.type == WORDS else memory.type.item)
    if isinstance(memory.type, BufferType):
        builder.store(item, _item_address(e, memory, index))
    else:
        _Access(e, memory).store(_vector_offset(e, memory, index), item, memory.type.lanes)
    return context.get_dummy_value()


def _if_ours(memory: Any, result: Any) -> Any:
    return result or memory.item if isinstance(memory, TileType | BufferType) else None


type_callable(operator.getitem)(lambda _: lambda memory, index: _if_ours(memory, None))
type_callable(operator.setitem)(lambda _: lambda memory, index, x: _if_ours(memory, types.none))
type_callable(len)(lambda _: lambda memory: _if_ours(memory, types.int64))
for _kind in (TileType, BufferType):
    lower_builtin(operator.getitem, _kind, types.Any)(_read_item)
    lower_builtin(operator.setitem, _kind, types.Any, types.Any)(_write_item)
lower_builtin(len, BufferType)(
    lambda _c, builder, _s, given: builder.extract_value(given[0], [3, 0])
)


def emit_buffer(e: Emitter, kind: BufferType, data: Any, owner: Any, shape: list[Any]) -> Any:
    """`data` is a pointer or an address. The shape is padded or merged at its start, to fit `kind`."""
    shape = [INT64(1)] * kind.ndim + shape
    first_kept = len(shape) - kind.ndim + 1
    shape = [functools.reduce(e.builder.mul, shape[:first_kept]), *shape[first_kept:]]
    to_pointer = e.builder.inttoptr if data.type == INT64 else e.builder.bitcast
    pointer = to_pointer(data, e.context.get_value_type(kind.members["data"]))
    size = functools.reduce(e.builder.mul, shape)
    return e.struct(kind, pointer, owner, size, cgutils.pack_array(e.builder, shape))


@typed_by(lambda array, shape: BufferType(array.item.name, len(shape)))
def reshape(e: Emitter, array: Any, shape: Any) -> NDArray[Any]:
    (data, owner, size, _), lengths = e.members(array.value), e.members(shape.value)
    _check_span(e, INT64(0), functools.reduce(e.builder.mul, lengths), size)
    return emit_buffer(e, e.result, data, owner, lengths)


@typed_by(lambda array: types.int64)
def row_length(e: Emitter, array: Any) -> int:
    """The values for each index of the first axis: 1 for a vector."""
    return functools.reduce(e.builder.mul, e.members(e.members(array.value)[3])[1:], INT64(1))


def _tile(e: Emitter, data: Any, rows: Any, strips: Any) -> Any:
    return e.struct(e.result, data, rows, strips, e.builder.mul(rows, strips))


@intrinsic
def tile_at(e: Emitter, address: int, rows: int, strips: int) -> Tile:
    """Make a tile on raw memory, whose size nothing checks. Kernels use `arena.new_tile`."""
    return _tile(e, e.builder.inttoptr(address, DOUBLE.as_pointer()), rows, strips)


@typed_by(lambda tile, first, rows: tile)
def part(e: Emitter, tile: Memory, first: int, rows: int) -> Tile:
    """The tile of `rows` rows that starts at row `first`."""
    data, all_rows, strips, _ = e.members(tile.value)  # type: ignore[union-attr]
    _check_span(e, first, rows, all_rows)
    offset = e.builder.mul(e.builder.mul(first, strips), INT64(e.result.lanes))
    return _tile(e, e.builder.gep(data, [offset]), rows, strips)


@intrinsic
def stretch(e: Emitter, memory: Memory, offset: int, vectors: int) -> Tile:
    """Vectors from a flat offset on, as a tile of one row."""
    access = _Access(e, memory)
    _check_span(e, offset, e.builder.mul(vectors, INT64(LANES)), access.length)
    return _tile(e, e.builder.gep(access.data, [offset]), INT64(1), vectors)


@typed_by(lambda *_: COLUMN)
def column_of(e: Emitter, memory: Memory, offset: int, rows: int) -> Tile:
    """`rows` floats from a flat offset on, as a tile of scalars, so that a pass can serve one draw.

    Of a vector that is written to it, it keeps lane 0.
    """
    access = _Access(e, memory)
    _check_span(e, offset, rows, access.length)
    return _tile(e, e.builder.gep(access.data, [offset]), rows, INT64(1))


@intrinsic
def read(e: Emitter, memory: Memory, offset: int) -> float:
    """The float at a flat offset."""
    return e.builder.extract_element(_Access(e, memory).load(offset, 1), INT32(0))


@intrinsic
def read_index(e: Emitter, memory: Memory, offset: int) -> int:
    """The integer at a flat offset."""
    return e.builder.bitcast(_Access(e, memory).load(offset, 1), INT64)


@intrinsic
def write(e: Emitter, memory: Memory, offset: int, value: Any) -> None:
    """Put the bits of a 64-bit scalar at a flat offset."""
    _Access(e, memory).store(offset, value.value, 1)


@intrinsic
def load(e: Emitter, memory: Memory, offset: int) -> Floats:
    """The `LANES` values from a flat offset on."""
    return _Access(e, memory).load(offset, LANES)


@intrinsic
def store(e: Emitter, memory: Memory, offset: int, x: Any) -> None:
    """Put a vector at a flat offset."""
    _Access(e, memory).store(offset, x.value, LANES)


@intrinsic
def store_eight(e: Emitter, memory: Memory, offset: int, x: Words) -> None:
    """Put the first eight lanes of a vector at a flat offset."""
    _Access(e, memory).store(offset, e.shuffle(x, x, range(8)), 8)


def _join(e: Emitter, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        lanes = range(2 * pieces[0].type.count)
        pieces = [e.shuffle(a, b, lanes) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0]


def _shifted_lanes(e: Emitter, vector: Any, shift: Any) -> list[Any]:
    return [e.builder.add(e.builder.extract_element(vector, INT32(i)), shift) for i in range(LANES)]


def _interleave(e: Emitter, x: Any, y: Any) -> list[Any]:
    """Alternate the even lanes of x and y, and the odd: one cheap shuffle each on x86 and Arm alike."""
    lanes = [[i + j for i in range(parity, LANES, 2) for j in (0, LANES)] for parity in (0, 1)]
    return [e.shuffle(x, y, chosen) for chosen in lanes]


def _load_pairs(e: Emitter, access: _Access, offsets: list[Any]) -> Any:
    pairs = [access.load(offset, 2) for offset in offsets]
    return e.struct(e.result, *_interleave(e, _join(e, pairs[::2]), _join(e, pairs[1::2])))


@intrinsic
def gather(e: Emitter, memory: Memory, offsets: Words, shift: int) -> Floats:
    """The value at each lane's offset plus `shift`. Plain loads beat the gather instructions."""
    access, vector = _Access(e, memory), FLOATS.llvm(ir.Undefined)
    for i, offset in enumerate(_shifted_lanes(e, offsets, shift)):
        value = e.builder.extract_element(access.load(offset, 1), INT32(0))
        vector = e.builder.insert_element(vector, value, INT32(i))
    return vector


@intrinsic
def gather_pair(e: Emitter, memory: Memory, offsets: Words, shift: int) -> tuple[Floats, Floats]:
    """`gather` at `shift` and at `shift + 1`, with half the loads."""
    return _load_pairs(e, _Access(e, memory), _shifted_lanes(e, offsets, shift))


@intrinsic
def look_up_pair(
    e: Emitter, table: Memory, mask: int, tile: Memory, index: int
) -> tuple[Floats, Floats]:
    """`gather_pair` at ``tile[index] & mask``. Reloading each lane is cheaper than extracting it."""
    builder, access, first = e.builder, _Access(e, tile), e.builder.mul(index, INT64(LANES))
    lanes = [access.address(builder.add(first, INT64(i)), 1) for i in range(LANES)]
    # An atomic load is a plain one that LLVM may not merge back into a vector's.
    loaded = [
        builder.load_atomic(builder.bitcast(at, INT64.as_pointer()), "unordered", 8) for at in lanes
    ]
    return _load_pairs(e, _Access(e, table), [builder.and_(word, mask) for word in loaded])


@intrinsic
def scatter(e: Emitter, memory: Memory, offsets: Words, x: Floats) -> None:
    """Put each lane of `x` at that lane's offset."""
    access = _Access(e, memory)
    for i, offset in enumerate(_shifted_lanes(e, offsets, INT64(0))):
        access.store(offset, e.shuffle(x, x, [i]), 1)


@intrinsic
def store_pair(e: Emitter, memory: Memory, offset: int, stride: int, x: Floats, y: Floats) -> None:
    """Put lane i of `x` and of `y` side by side at ``offset + i * stride``."""
    access, pairs = _Access(e, memory), _interleave(e, x, y)
    for i in range(LANES):
        pair = e.shuffle(pairs[i % 2], pairs[i % 2], [i & ~1, i | 1])
        access.store(e.builder.add(offset, e.builder.mul(stride, INT64(i))), pair, 2)
