"""The memory of one call. It starts on the stack, grows as the kernel asks, and ends with the call.

It is a chain of chunks, each of which starts with the address of the next and of its own end.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from .functions import Emitter, Typed, inline, subroutine, typed_by
from .hints import Tile
from .memory import emit_buffer, tile_at
from .python import (
    HEAD,
    address_of,
    c_function,
    decref,
    expect,
    give_gil_back,
    new_ndarray,
    peek,
    poke,
    take_gil,
    tally,
)
from .types import INT32, INT64, LANES, BufferType, numba_type

_STACK_WORDS = 6144  # enough for the small calls, in which a malloc would show
_LEAST_CHUNK = 1 << 16  # bytes
_CACHE_LINE = 64
_HUGE_FROM, _MADV_HUGEPAGE = 1 << 22, 14  # as NumPy does for its arrays
_ON_LINUX = sys.platform == "linux"
# The words at an arena's address. The first two make it the first chunk.
_NEXT, _END, _CHUNK, _TOP, _OWNED, _THREAD, _KEEPING, _OPERATIONS, _HEADER = range(9)
_HOLDS_GIL = -1  # in `_THREAD`, which is otherwise the state that gives the GIL back, or 0

_malloc, _free, _no_memory = map(c_function, ("PyMem_RawMalloc", "PyMem_RawFree", "PyErr_NoMemory"))
_save_thread, _restore_thread = c_function("PyEval_SaveThread"), c_function("PyEval_RestoreThread")
_madvise = c_function("madvise", INT32)
_NDARRAY = address_of(np.ndarray)


class Arena(NamedTuple):
    """A kernel that takes one as its first argument gets it from its caller's wrapper."""

    address: int


def emit_arena(e: Emitter, *, holds_gil: bool, keeping: bool) -> Typed:
    """If it is `keeping`, the call returns arrays, and so NumPy allocates those from `new_floats`."""
    words = e.builder.alloca(ir.ArrayType(INT64, _STACK_WORDS))  # Numba's helper would zero it
    start = e.builder.ptrtoint(words, INT64)
    header = {
        _NEXT: INT64(0), _END: e.builder.add(start, INT64(8 * _STACK_WORDS)),
        _CHUNK: start, _TOP: e.builder.add(start, INT64(8 * _HEADER)),
        _OWNED: INT64(0), _THREAD: INT64(_HOLDS_GIL * holds_gil), _KEEPING: INT64(int(keeping)),
        _OPERATIONS: INT64(0),
    }  # fmt: skip
    for index, word in header.items():
        e.builder.store(word, e.builder.gep(words, [INT64(0), INT64(index)]))
    return Typed(numba_type(Arena), e.struct(numba_type(Arena), start))


@subroutine
def _new_chunk(size: int) -> int:
    size = max(size + 2 * _CACHE_LINE, _LEAST_CHUNK)
    chunk = _malloc(size)
    if not chunk:
        state = take_gil()
        _no_memory()
        give_gil_back(state)
    expect(chunk != 0)
    if _ON_LINUX and size >= _HUGE_FROM:
        _madvise(chunk & -4096, size, _MADV_HUGEPAGE)
    poke(chunk, _NEXT, 0)
    poke(chunk, _END, chunk + size)
    return chunk


@subroutine
def allocate(arena: Arena, words: int) -> int:
    """Return the address of this many 8-byte values, at the start of a cache line.

    Only the compiler's wrappers take a bare address. Kernels get tiles and arrays, which know their size.
    """
    chunk, start = peek(arena.address, _CHUNK), peek(arena.address, _TOP)
    while start + _CACHE_LINE + 8 * words > peek(chunk, _END):
        if not peek(chunk, _NEXT):
            poke(chunk, _NEXT, _new_chunk(8 * words))
        chunk = peek(chunk, _NEXT)
        start = chunk + 16
    start = (start + _CACHE_LINE - 1) & -_CACHE_LINE
    poke(arena.address, _CHUNK, chunk)
    poke(arena.address, _TOP, start + 8 * words)
    return start


@inline
def new_tile(arena: Arena, rows: int, strips: int) -> Tile:
    return tile_at(allocate(arena, rows * strips * LANES), rows, strips)


@inline
def mark(arena: Arena) -> tuple[int, int]:
    return peek(arena.address, _CHUNK), peek(arena.address, _TOP)


@inline
def rewind(arena: Arena, to: tuple[int, int]) -> None:
    """Hand out again all that was allocated since the `mark`."""
    poke(arena.address, _CHUNK, to[0])
    poke(arena.address, _TOP, to[1])


@subroutine
def own(arena: Arena, thing: int) -> None:
    """Hold a new reference until the call ends. A kernel must not `rewind` past this."""
    link = allocate(arena, 2)
    poke(link, 0, peek(arena.address, _OWNED))
    poke(link, 1, thing)
    poke(arena.address, _OWNED, link)


@subroutine
def new_owned(arena: Arena, type_number: int, ndim: int, shape: int) -> int:
    """A NumPy array. `shape` is the address of its lengths."""
    state = take_gil()
    array = new_ndarray(_NDARRAY(), ndim, shape, type_number, 0, 0, 0, 0, 0)
    give_gil_back(state)
    expect(array != 0)
    own(arena, array)
    return array


@inline
def _new_array(arena: Arena, type_number: int, ndim: int, shape: int, size: int) -> tuple[int, int]:
    if not peek(arena.address, _KEEPING):
        return allocate(arena, size), 0
    array = new_owned(arena, type_number, ndim, shape)
    return peek(array, HEAD), array


def _allocator(dtype: type) -> Callable[[Arena, tuple[int, ...]], NDArray[Any]]:
    @typed_by(lambda _, shape: BufferType(dtype, len(shape)))
    def new(e: Emitter, arena: Any, shape: Any) -> NDArray[Any]:
        lengths = e.members(shape.value)
        listed = e.builder.ptrtoint(cgutils.alloca_once_value(e.builder, shape.value), INT64)
        size = functools.reduce(e.builder.mul, lengths)
        numbers = (INT64(np.dtype(dtype).num), INT64(len(lengths)), listed, size)
        found = e.call(_new_array, arena, *(Typed(types.int64, number) for number in numbers))
        data, owner = e.members(found)
        return emit_buffer(e, e.result, data, owner, lengths)

    return new


# Of (arena, shape); not filled.
new_floats, new_integers = (_allocator(np.float64), _allocator(np.int64))


@typed_by(lambda *_: BufferType(np.float64, 1))
def new_scratch(e: Emitter, arena: Any, size: int) -> NDArray[Any]:
    """Floats that the call does not return."""
    return emit_buffer(
        e, e.result, e.call(allocate, arena, Typed(types.int64, size)), INT64(0), [size]
    )


@inline
def tally_in_call(arena: Arena, operations: float) -> None:
    """Add to a `tally` that runs across all of the call's blocks, for work that no plan can foresee."""
    poke(arena.address, _OPERATIONS, int(tally(peek(arena.address, _OPERATIONS) + operations)))


@subroutine
def release_gil(arena: Arena) -> None:
    """For the rest of the call, which is long enough to repay it."""
    if peek(arena.address, _THREAD) == _HOLDS_GIL:
        poke(arena.address, _THREAD, _save_thread())


@subroutine
def regain_gil(arena: Arena) -> None:
    if peek(arena.address, _THREAD) != _HOLDS_GIL:
        _restore_thread(peek(arena.address, _THREAD))
        poke(arena.address, _THREAD, _HOLDS_GIL)


@subroutine
def close(arena: Arena) -> None:
    link, chunk = peek(arena.address, _OWNED), peek(arena.address, _NEXT)
    while link:
        decref(peek(link, 1))
        link = peek(link, 0)
    while chunk:
        following = peek(chunk, _NEXT)
        _free(chunk)
        chunk = following
