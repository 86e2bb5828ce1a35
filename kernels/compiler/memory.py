"""Tiles of scratch memory, and moving vectors to and from arrays.

A tile is a small table of vectors, with a row for each component and a column for each strip of
`LANES` draws. ``tile[k, s]`` is component k of strip s, and ``tile[i]`` is the i-th vector in
memory. Like the arrays here, it holds any 64-bit values, and is read and written as floats.
Every access is checked under ``NUMBA_BOUNDSCHECK=1``.
"""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)

from .vectors import DOUBLE, FLOATS, INT32, INT64, LANES, WORDS, convert, shuffle

Tile: TypeAlias = Any
_CACHE_LINE = 64


class TileType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes, self.item = lanes, FLOATS if lanes > 1 else types.float64
        super().__init__(f"tile{lanes}")


@register_model(TileType)
class _TileModel(models.StructModel):
    def __init__(self, manager: Any, tile: TileType) -> None:
        counts = [(name, types.int64) for name in ("rows", "strips", "size")]
        super().__init__(manager, tile, [("data", types.CPointer(types.float64)), *counts])


TILE, COLUMN = TileType(LANES), TileType(1)
for _name in ("rows", "strips", "size"):  # size counts vectors
    make_attribute_wrapper(TileType, _name, _name)


def _fields(context: Any, builder: Any, tile: Any = None) -> Any:
    return cgutils.create_struct_proxy(TILE)(context, builder, tile)


def _new_tile(context: Any, builder: Any, data: Any, rows: Any, strips: Any) -> Any:
    tile = _fields(context, builder)
    tile.data, tile.rows, tile.strips, tile.size = data, rows, strips, builder.mul(rows, strips)
    return tile._getvalue()


class _Memory:
    """Emits accesses to a tile or a C-contiguous array, by flat offset."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.context, self.builder = context, builder
        if isinstance(kind, TileType):
            tile = _fields(context, builder, value)
            self.data, self.length = tile.data, builder.mul(tile.size, INT64(kind.lanes))
        else:
            assert kind.layout == "C"
            assert kind.dtype.bitwidth == 64
            array = context.make_array(kind)(context, builder, value)
            self.data, self.length = builder.bitcast(array.data, DOUBLE.as_pointer()), array.nitems

    def address(self, offset: Any, width: int) -> Any:
        if config.BOUNDSCHECK:
            room = self.builder.sub(self.length, INT64(width - 1))
            cgutils.do_boundscheck(self.context, self.builder, offset, room)
        pointer = self.builder.gep(self.data, [offset])
        return self.builder.bitcast(pointer, ir.VectorType(DOUBLE, width).as_pointer())

    def load(self, offset: Any, width: int) -> Any:
        return self.builder.load(self.address(offset, width), align=8)

    def store(self, offset: Any, vector: Any) -> None:
        self.builder.store(vector, self.address(offset, vector.type.count), align=8)


@intrinsic
def tile_of(_: Any, scratch: Any) -> Any:
    """Lay a tile over an array of shape (rows + 1, strips, LANES); the spare row aligns it."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array = context.make_array(scratch)(context, builder, args[0])
        rows, strips, _ = cgutils.unpack_tuple(builder, array.shape)
        gap = builder.and_(builder.neg(builder.ptrtoint(array.data, INT64)), INT64(_CACHE_LINE - 1))
        data = builder.gep(array.data, [builder.lshr(gap, INT64(3))])
        return _new_tile(context, builder, data, builder.sub(rows, INT64(1)), strips)

    return TILE(scratch), generate


@intrinsic
def part(_: Any, tile: Any, first: Any, rows: Any) -> Any:
    """The tile of `rows` rows that starts at row `first`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        whole, first, rows = _fields(context, builder, args[0]), args[1], args[2]
        if config.BOUNDSCHECK:
            room = builder.add(builder.sub(whole.rows, rows), INT64(1))
            cgutils.do_boundscheck(context, builder, first, room)
        offset = builder.mul(builder.mul(first, whole.strips), INT64(LANES))
        return _new_tile(context, builder, builder.gep(whole.data, [offset]), rows, whole.strips)

    return TILE(TILE, types.int64, types.int64), generate


def _vector_offset(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index = signature.args[1], args[1]
    if isinstance(kind, types.BaseTuple):
        row, strip = cgutils.unpack_tuple(builder, index)
        index = builder.add(builder.mul(row, _fields(context, builder, args[0]).strips), strip)
    return builder.mul(index, INT64(signature.args[0].lanes))


@type_callable(operator.getitem)
def _type_reading(_: Any) -> Any:
    return lambda tile, index: tile.item if isinstance(tile, TileType) else None


@type_callable(operator.setitem)
def _type_writing(_: Any) -> Any:
    return lambda tile, index, x: types.none if isinstance(tile, TileType) else None


@lower_builtin(operator.getitem, TileType, types.Any)
def _read_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    tile, offset = signature.args[0], _vector_offset(context, builder, signature, args)
    item = _Memory(context, builder, tile, args[0]).load(offset, tile.lanes)
    return builder.bitcast(item, context.get_value_type(tile.item))


@lower_builtin(operator.setitem, TileType, types.Any, types.Any)
def _write_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    tile, _, given = signature.args
    item = convert(context, builder, args[2], given, WORDS if given == WORDS else tile.item)
    offset, bits = (
        _vector_offset(context, builder, signature, args),
        ir.VectorType(DOUBLE, tile.lanes),
    )
    _Memory(context, builder, tile, args[0]).store(offset, builder.bitcast(item, bits))
    return context.get_dummy_value()


def _access(result: Any, given: list[Any], emit: Any) -> Any:
    """Describe an intrinsic whose first operand is a tile or an array."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = emit(builder, _Memory(context, builder, given[0], args[0]), *args[1:])
        return context.get_dummy_value() if value is None else value

    return result(*given), generate


@intrinsic
def column_of(_: Any, memory: Any, offset: Any, rows: Any) -> Any:
    """`rows` floats from a flat offset on, as a tile of scalars, so that a pass can serve one draw."""

    def emit(builder: Any, memory: _Memory, offset: Any, rows: Any) -> Any:
        memory.address(builder.sub(builder.add(offset, rows), INT64(1)), 1)  # checks the bounds
        return _new_tile(
            memory.context, builder, builder.gep(memory.data, [offset]), rows, INT64(1)
        )

    return _access(COLUMN, [memory, types.int64, types.int64], emit)


@intrinsic
def read(_: Any, memory: Any, offset: Any) -> Any:
    """The float at a flat offset, without Numba's test for negative indices."""

    def emit(builder: Any, memory: _Memory, offset: Any) -> Any:
        return builder.extract_element(memory.load(offset, 1), INT32(0))

    return _access(types.float64, [memory, types.int64], emit)


@intrinsic
def read_index(_: Any, memory: Any, offset: Any) -> Any:
    """The integer at a flat offset."""

    def emit(builder: Any, memory: _Memory, offset: Any) -> Any:
        return builder.bitcast(memory.load(offset, 1), INT64)

    return _access(types.int64, [memory, types.int64], emit)


@intrinsic
def write(_: Any, memory: Any, offset: Any, value: Any) -> Any:
    """Put the bits of a 64-bit scalar at a flat offset."""

    def emit(builder: Any, memory: _Memory, offset: Any, value: Any) -> None:
        memory.store(offset, builder.bitcast(value, ir.VectorType(DOUBLE, 1)))

    return _access(types.none, [memory, types.int64, types.unliteral(value)], emit)


@intrinsic
def load(_: Any, memory: Any, offset: Any) -> Any:
    """The `LANES` values from a flat offset on."""
    return _access(FLOATS, [memory, types.int64], lambda _, memory, at: memory.load(at, LANES))


@intrinsic
def store(_: Any, memory: Any, offset: Any, x: Any) -> Any:
    """Put a vector at a flat offset."""

    def emit(builder: Any, memory: _Memory, offset: Any, x: Any) -> None:
        memory.store(offset, builder.bitcast(x, FLOATS.llvm))

    return _access(types.none, [memory, types.int64, x], emit)


def _join(builder: Any, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        lanes = range(2 * pieces[0].type.count)
        pieces = [
            shuffle(builder, a, b, lanes) for a, b in zip(pieces[::2], pieces[1::2], strict=True)
        ]
    return pieces[0]


def _lanes(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, INT32(i)) for i in range(LANES)]


def _interleave(builder: Any, x: Any, y: Any, parity: int) -> Any:
    """Alternate the even (or odd) lanes of x and y: one cheap shuffle on x86 and Arm alike."""
    return shuffle(builder, x, y, [i + j for i in range(parity, LANES, 2) for j in (0, LANES)])


def _load_pairs(builder: Any, memory: _Memory, offsets: list[Any]) -> Any:
    pairs = [memory.load(offset, 2) for offset in offsets]
    even, odd = _join(builder, pairs[::2]), _join(builder, pairs[1::2])
    return cgutils.pack_array(
        builder, [_interleave(builder, even, odd, parity) for parity in (0, 1)]
    )


@intrinsic
def gather(_: Any, memory: Any, offsets: Any, shift: Any) -> Any:
    """The value at each lane's offset plus `shift`. Plain loads beat the gather instructions."""

    def emit(builder: Any, memory: _Memory, offsets: Any, shift: Any) -> Any:
        vector = FLOATS.llvm(ir.Undefined)
        for i, offset in enumerate(_lanes(builder, offsets)):
            value = builder.extract_element(memory.load(builder.add(offset, shift), 1), INT32(0))
            vector = builder.insert_element(vector, value, INT32(i))
        return vector

    return _access(FLOATS, [memory, WORDS, types.int64], emit)


@intrinsic
def gather_pair(_: Any, memory: Any, offsets: Any, shift: Any) -> Any:
    """`gather` at `shift` and at `shift + 1`, with half the loads."""

    def emit(builder: Any, memory: _Memory, offsets: Any, shift: Any) -> Any:
        return _load_pairs(
            builder, memory, [builder.add(at, shift) for at in _lanes(builder, offsets)]
        )

    return _access(types.UniTuple(FLOATS, 2), [memory, WORDS, types.int64], emit)


@intrinsic
def look_up_pair(_: Any, table: Any, mask: Any, tile: Any, index: Any) -> Any:
    """`gather_pair` at ``tile[index] & mask``. Reloading each lane is cheaper than extracting it."""

    def emit(builder: Any, table: _Memory, mask: Any, tile: Any, index: Any) -> Any:
        words, first = _Memory(table.context, builder, TILE, tile), builder.mul(index, INT64(LANES))
        lanes = [words.address(builder.add(first, INT64(i)), 1) for i in range(LANES)]
        # An atomic load is a plain one that LLVM may not merge back into a vector's.
        loaded = [
            builder.load_atomic(builder.bitcast(at, INT64.as_pointer()), "unordered", 8)
            for at in lanes
        ]
        return _load_pairs(builder, table, [builder.and_(word, mask) for word in loaded])

    return _access(types.UniTuple(FLOATS, 2), [table, types.int64, TILE, types.int64], emit)


@intrinsic
def scatter(_: Any, memory: Any, offsets: Any, x: Any) -> Any:
    """Put each lane of `x` at that lane's offset."""

    def emit(builder: Any, memory: _Memory, offsets: Any, x: Any) -> None:
        for i, offset in enumerate(_lanes(builder, offsets)):
            memory.store(offset, shuffle(builder, x, x, [i]))

    return _access(types.none, [memory, WORDS, FLOATS], emit)


@intrinsic
def store_pair(_: Any, memory: Any, offset: Any, stride: Any, x: Any, y: Any) -> Any:
    """Put lane i of `x` and of `y` side by side at ``offset + i * stride``."""

    def emit(builder: Any, memory: _Memory, offset: Any, stride: Any, x: Any, y: Any) -> None:
        pairs = [_interleave(builder, x, y, parity) for parity in (0, 1)]
        for i in range(LANES):
            pair = shuffle(builder, pairs[i % 2], pairs[i % 2], [i & ~1, i | 1])
            memory.store(builder.add(offset, builder.mul(stride, INT64(i))), pair)

    return _access(types.none, [memory, types.int64, types.int64, FLOATS, FLOATS], emit)
