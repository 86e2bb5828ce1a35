"""The wrappers through which Python, or a user's compiled function, calls a kernel.

Numba's dispatcher would take microseconds to find a record's type. These check each argument
against the kernel's hints in nanoseconds, and raise `Refused` for one that does not fit.
"""

import inspect
from typing import Any, NamedTuple, Self, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils

from .arena import Arena, allocate, close, emit_arena, new_owned, own, regain_gil, release_gil
from .functions import Emitter, Typed, inline, lowered, subroutine
from .hints import Either, Layout, OneCounts, OneVector
from .memory import emit_buffer, tile_at, write
from .python import (
    HEAD,
    REFUSAL,
    Refused,
    Source,
    address_of,
    c_function,
    call_with,
    emit_address,
    expect,
    peek,
    poke,
    require,
    to_float,
    tuple_item,
    type_of,
)
from .types import INT32, INT64, BufferType, Kind, field_kinds, filled_in, layout_of, numba_type

# NumPy 2's ABI: words of an ndarray after its head, and of its dtype; and its flags.
_DATA, _NDIM, _SHAPE, _DTYPE, _FLAGS = (HEAD + i for i in (0, 1, 2, 5, 6))
_LETTERS, _ITEM_SIZE = HEAD + 1, HEAD + 3
_PLAIN, _WRITABLE = 0x101, 0x400  # C-contiguous and aligned
_FLOAT, _SWAPPED = ord("f"), ord(">" if np.little_endian else "<")
_SEQUENCES = {list, tuple}
MOST_NEW = 50_000  # values, beyond which threads may pay, and building a law for them hardly shows


def _aligned(value: Any) -> Any:
    """Copy an array that is not aligned, as one from a pickle's out-of-band buffer may be."""
    return value.copy() if type(value) is np.ndarray and not value.flags.aligned else None


def _as_floats(value: Any) -> Any:
    """A plain float64 array, if nothing about `value` would be lost in one; and otherwise None."""
    if type(value) not in _SEQUENCES and type(value) is not np.ndarray:
        return None
    try:
        array = np.array(value, order="C")
    except ValueError:
        return None
    if array.ndim > 1 and type(value) in _SEQUENCES and not set(map(type, value)) <= _SEQUENCES:
        return None  # the rows may have masks or labels
    return array.astype(np.float64, copy=False) if array.dtype.kind in "fiu" else None


_NDARRAY, _MEMMAP = address_of(np.ndarray), address_of(np.memmap)
_ALIGNED, _AS_FLOATS = address_of(_aligned), address_of(_as_floats)
_LIST, _PYTHON_FLOAT, _PYTHON_INT, _NONE_TYPE = map(address_of, (list, float, int, type(None)))
_INTEGER, _FLOATING = address_of(np.integer), address_of(np.floating)
_to_integer, _is_subtype = c_function("PyLong_AsLongLong"), c_function("PyType_IsSubtype", INT32)
_error, _clear_error = c_function("PyErr_Occurred"), c_function("PyErr_Clear")


@subroutine
def _fits(thing: int, letter: int, item_size: int, flags: int) -> bool:
    if type_of(thing) != _NDARRAY() and type_of(thing) != _MEMMAP():
        return False
    letters, size = peek(peek(thing, _DTYPE), _LETTERS), peek(peek(thing, _DTYPE), _ITEM_SIZE)
    right_type = (letter == 0 or letters & 0xFF == letter) & (letters >> 16 & 0xFF != _SWAPPED)
    return right_type & (size == item_size) & (peek(thing, _FLAGS) & flags == flags)


@inline
def _copy_floats(arena: Arena, thing: int) -> int:
    """The address of a copy of a list of floats, made without NumPy; or 0 if it holds anything else."""
    length, items = peek(thing, HEAD), peek(thing, HEAD + 1)
    data = allocate(arena, length)
    for i in range(length):
        if type_of(peek(items, i)) != _PYTHON_FLOAT():
            return 0
        poke(data, i, peek(peek(items, i), HEAD))
    return data


@inline
def _is_number(thing: int) -> bool:
    return type_of(thing) == _PYTHON_INT() or _is_subtype(type_of(thing), _PYTHON_FLOAT()) != 0


@subroutine
def _open_array(
    arena: Arena, thing: int, letter: int, item_size: int, flags: int, ndim: int
) -> Any:
    """The array, its data, and its shape as a stack. It must have `ndim` axes, unless that is 0."""
    if not _fits(thing, letter, item_size, flags):
        require(flags == _PLAIN)  # a copy would lose what the kernel writes
        floats = letter == _FLOAT
        if floats and ndim == 0 and _is_number(thing):
            number = allocate(arena, 1)
            write(tile_at(number, 1, 1), 0, _open_float(thing))
            return thing, number, 1, 1, 1
        data = (
            _copy_floats(arena, thing) if floats and ndim == 1 and type_of(thing) == _LIST() else 0
        )
        if data:
            return thing, data, 1, 1, peek(thing, HEAD)
        thing = call_with(_AS_FLOATS() if floats else _ALIGNED(), thing)
        expect(thing != 0)
        own(arena, thing)
        require(_fits(thing, letter, item_size, flags))
    axes, count, rows, columns = peek(thing, _NDIM) & 0xFF, 1, 1, 1
    require(ndim == 0 or axes == ndim)
    for axis in range(axes):
        count, rows, columns = count * rows, columns, peek(peek(thing, _SHAPE), axis)
    return thing, peek(thing, _DATA), count, rows, columns


@subroutine
def _require_number(thing: int, failed: bool) -> None:
    if failed and _error():
        _clear_error()
        require(False)
    kind = type_of(thing)
    if kind != _PYTHON_INT() and kind != _PYTHON_FLOAT():
        # Anything else that converts to a number would lose its shape, mask or label.
        is_numpys = _is_subtype(kind, _INTEGER()) | _is_subtype(kind, _FLOATING())
        require((is_numpys | _is_subtype(kind, _PYTHON_INT())) != 0)


@subroutine
def _new_rows(arena: Arena, size: int, columns: int, type_number: int) -> tuple[int, int, int]:
    """The array, its data, and its number of rows."""
    shape, is_one = allocate(arena, 2), type_of(size) == _NONE_TYPE()
    rows = 1 if is_one else _open_integer(size)
    require(rows == 1 or (0 <= rows <= MOST_NEW and rows * columns <= MOST_NEW))
    poke(shape, 0, rows)
    poke(shape, 1, columns)
    array = new_owned(arena, type_number, 2 - is_one, shape + 8 * is_one)
    return array, peek(array, _DATA), rows


def _integer(value: Any) -> Typed:
    return Typed(types.int64, INT64(value) if isinstance(value, int) else value)


def _unbox_array(e: Emitter, arena: Typed, layout: Layout, thing: Any) -> Any:
    dtype = np.dtype(layout.dtype)
    letter, flags = ord(dtype.kind) if layout.dtype else 0, _PLAIN | _WRITABLE * layout.writable
    rule = (thing, letter, dtype.itemsize, flags, layout.ndim * layout.exact)
    owner, data, *shape = e.members(e.call(_open_array, arena, *map(_integer, rule)))
    return emit_buffer(e, BufferType(layout.dtype, layout.ndim), data, owner, shape)


def _unbox(e: Emitter, arena: Typed, kind: Kind, thing: Any) -> Any:
    if layout := layout_of(kind):
        return _unbox_array(e, arena, layout, thing)
    if kind is Source:
        return e.struct(numba_type(Source), thing, INT64(0), INT64(0))
    if kind is bool:
        return e.builder.icmp_signed(">", e.external("PyObject_IsTrue", INT32, thing), INT32(0))
    if kind is int:
        return e.call(_open_integer, _integer(thing))
    if kind is float:
        return e.call(_open_float, _integer(thing))
    fields = [
        _unbox(e, arena, field, e.call(_field, _integer(thing), _integer(i)))
        for i, field in enumerate(field_kinds(kind))
    ]
    return e.struct(numba_type(kind), *fields)


@subroutine
def _open_integer(thing: int) -> int:
    number = _to_integer(thing)
    _require_number(thing, number == -1)
    return number


@subroutine
def _open_float(thing: int) -> float:
    _require_number(thing, False)
    number = to_float(thing)
    _require_number(thing, number == -1.0)
    return number


@subroutine
def _field(record: int, index: int) -> int:
    field = tuple_item(record, index)
    expect(field != 0)
    return field


def _box(e: Emitter, result: Typed) -> Any:
    """A new reference, as an integer."""
    kind, value, builder = *result, e.builder
    if isinstance(kind, BufferType):
        e.external("Py_IncRef", INT64, owner := e.members(value)[1])
        return owner
    if not isinstance(kind, types.BaseTuple):
        boxed = e.context.get_python_api(builder).from_native_value(kind, value)
        return builder.ptrtoint(boxed, INT64)
    cls, members = getattr(kind, "instance_class", tuple), list(map(Typed, kind, e.members(value)))
    if cls is Either:
        first, second, chosen = _box(e, members[1]), _box(e, members[2]), members[0].value
        e.external("Py_DecRef", INT64, builder.select(chosen, second, first))
        return builder.select(chosen, first, second)
    record = e.external("PyType_GenericAlloc", INT64, emit_address(e, cls), INT64(len(members)))
    for i, member in enumerate(members):
        e.external("PyTuple_SetItem", INT32, record, INT64(i), _box(e, member))
    return record


def _holds_arrays(kind: types.Type) -> bool:
    return (
        any(map(_holds_arrays, kind))
        if isinstance(kind, types.BaseTuple)
        else isinstance(kind, BufferType)
    )


class Signature(NamedTuple):
    """A kernel's arguments, without its arena."""

    function: Any
    kinds: tuple[Kind, ...]
    takes_arena: bool

    @classmethod
    def of(cls, function: Any, open_kinds: tuple[Kind, ...]) -> Self:
        hints = [
            parameter.annotation for parameter in inspect.signature(function).parameters.values()
        ]
        takes_arena = hints[0] is Arena
        return cls(function, tuple(filled_in(hints[takes_arena:], open_kinds)), takes_arena)

    @property
    def types(self) -> list[Any]:
        return [numba_type(kind) for kind in self.kinds]


def _define(context: Any, module: Any, name: str, prototype: Any) -> tuple[Emitter, Any]:
    function = ir.Function(module, prototype, name)
    return Emitter(context, ir.IRBuilder(function.append_basic_block())), function


def _unbox_all(
    e: Emitter, arena: Typed, kinds: tuple[Kind, ...], listed: Any
) -> tuple[list[Typed], Typed | None]:
    """The arguments, and the one among them that is the call's result, if any."""
    things = [e.builder.load(e.builder.gep(listed, [INT64(i)])) for i in range(len(kinds))]
    layouts = [layout_of(kind) for kind in kinds]
    place = next((i for i, layout in enumerate(layouts) if layout and layout.is_result), None)
    values = [
        None if i == place else _unbox(e, arena, kinds[i], things[i]) for i in range(len(kinds))
    ]
    if place is not None:
        columns = e.members(values[kinds.index(OneVector if OneVector in kinds else OneCounts)])[2]
        dtype = np.dtype(cast(Layout, layouts[place]).dtype)
        owner, data, rows = e.members(
            e.call(_new_rows, arena, *map(_integer, (things[place], columns, dtype.num)))
        )
        values[place] = emit_buffer(e, numba_type(kinds[place]), data, owner, [rows, columns])
    arguments = list(map(Typed, map(numba_type, kinds), values))
    return arguments, None if place is None else arguments[place]


def _emit_body(context: Any, module: Any, signature: Signature) -> Any:
    """A function of (arena, arguments, where to put the result), which returns a status."""
    prototype = ir.FunctionType(
        INT32, [context.get_value_type(numba_type(Arena)), *[INT64.as_pointer()] * 2]
    )
    e, body = _define(context, module, "body", prototype)
    arena, (things, result) = Typed(numba_type(Arena), body.args[0]), body.args[1:]
    arguments, new_result = _unbox_all(e, arena, signature.kinds, things)
    if not signature.takes_arena:
        e.call(release_gil, arena)
    status, value = e.attempt(signature.function, *[arena] * signature.takes_arena, *arguments)
    e.call(regain_gil, arena)
    with e.builder.if_then(status.is_ok):
        e.builder.store(_box(e, new_result or value), result)
    e.builder.ret(status.code)
    return body


def emit_for_python(context: Any, module: Any, name: str, signature: Signature) -> None:
    """A C function of the kind METH_FASTCALL."""
    body = _emit_body(context, module, signature)
    e, wrapper = _define(
        context, module, name, ir.FunctionType(INT64, [INT64, INT64.as_pointer(), INT64])
    )
    builder, (_, things, count) = e.builder, wrapper.args

    def raise_if(condition: Any, error: type) -> None:
        with cgutils.if_unlikely(builder, condition):
            e.external("PyErr_SetNone", INT64, emit_address(e, error))
            builder.ret(INT64(0))

    raise_if(builder.icmp_signed("!=", count, INT64(len(signature.kinds))), TypeError)
    kernel = lowered(
        signature.function, (*[numba_type(Arena)] * signature.takes_arena, *signature.types)
    )
    arena = emit_arena(e, holds_gil=True, keeping=_holds_arrays(kernel.signature.return_type))
    result = cgutils.alloca_once_value(builder, INT64(0))
    status = builder.call(body, [arena.value, things, result])
    e.attempt(close, arena)
    raise_if(builder.icmp_signed("==", status, REFUSAL), Refused)
    # A bounds check.
    raise_if(builder.icmp_signed(">=", status, callconv.RETCODE_USEREXC), IndexError)
    builder.ret(builder.load(result))


def emit_for_njit(context: Any, module: Any, name: str, signature: Signature) -> None:
    """A C function of a pointer to the arguments, which returns a status."""
    packed = context.get_value_type(types.Tuple(signature.types))
    e, wrapper = _define(context, module, name, ir.FunctionType(INT32, [packed.as_pointer()]))
    arguments = map(Typed, signature.types, e.members(e.builder.load(wrapper.args[0])))
    arena = emit_arena(e, holds_gil=False, keeping=False)
    status, _ = e.attempt(signature.function, *[arena] * signature.takes_arena, *arguments)
    e.attempt(close, arena)
    e.builder.ret(status.code)
