"""Reaching Python and C from compiled code: objects, the GIL, Ctrl-C, seeds and failures.

Every pointer is passed as an integer.
"""

import ctypes
import importlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba.core import callconv, cgutils

from .functions import Emitter, inline, intrinsic, subroutine
from .types import DOUBLE, INT32, INT64

OBJECTS: dict[str, Any] = {}  # that machine code names by a symbol
HEAD = object.__basicsize__ // 8  # words before an object's own fields
# Numba passes this status up, and kernels have no other use for it.
REFUSAL = callconv.RETCODE_STOPIT
_OPERATIONS_A_CHECK = 5e7  # some 10 ms, so that taking the GIL to look for Ctrl-C costs little


class Refused(ValueError):
    """A kernel found its arguments bad or unusual, and did nothing. The caller finds out why."""


def keep_forever(thing: Any) -> Any:
    """Leak a reference to what machine code points to. A global would let go of it during exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


def publish(name: str, thing: Any) -> None:
    if name not in OBJECTS:
        OBJECTS[name] = keep_forever(thing)
        binding.add_symbol(name, id(thing))


def emit_address(e: Emitter, thing: Any) -> Any:
    """The address of a class or a function, which may be another in each process."""
    symbol, module = f"{__package__}:{thing.__module__}.{thing.__qualname__}", e.builder.module
    publish(symbol, thing)
    variable = module.globals.get(symbol) or ir.GlobalVariable(module, ir.IntType(8), symbol)
    return e.builder.ptrtoint(variable, INT64)


def address_of(thing: Any) -> Callable[[], int]:
    def address(e: Emitter) -> int:
        return emit_address(e, thing)

    return intrinsic(address)


def c_function(name: str, returns: Any = INT64) -> Callable[..., int]:
    """A C function of integers and pointers. `returns` is INT32 for an int."""

    def call(e: Emitter, *arguments: Any) -> int:
        return e.builder.sext(e.external(name, returns, *(a.value for a in arguments)), INT64)

    return intrinsic(call)


def _pointer(e: Emitter, address: Any, index: Any) -> Any:
    return e.builder.gep(e.builder.inttoptr(address, INT64.as_pointer()), [index])


@intrinsic
def peek(e: Emitter, address: int, index: int) -> int:
    """The word with this index from `address` on."""
    return e.builder.load(_pointer(e, address, index))


@intrinsic
def poke(e: Emitter, address: int, index: int, word: int) -> None:
    e.builder.store(word, _pointer(e, address, index))


@intrinsic
def fetch_and_add(e: Emitter, address: int, step: int) -> int:
    """Atomically."""
    return e.builder.atomic_rmw("add", _pointer(e, address, INT64(0)), step, "monotonic")


@intrinsic
def to_float(e: Emitter, thing: int) -> float:
    return e.external("PyFloat_AsDouble", DOUBLE, thing)


def _returns_unless(status: Any) -> Callable[[bool], None]:
    def stop(e: Emitter, holds: bool) -> None:
        with cgutils.if_unlikely(e.builder, e.builder.not_(holds)):
            e.builder.ret(status)

    return intrinsic(stop)


require = _returns_unless(REFUSAL)  # or end the whole call, which then raises `Refused`
expect = _returns_unless(callconv.RETCODE_EXC)  # or end it with the exception that Python has set

take_gil, give_gil_back = c_function("PyGILState_Ensure", INT32), c_function("PyGILState_Release")
decref, call_with = c_function("Py_DecRef"), c_function("PyObject_CallOneArg")
_check_signals = c_function("PyErr_CheckSignals", INT32)
_call, _tuple_size = c_function("PyObject_CallNoArgs"), c_function("PyTuple_Size")
_capsule_name = c_function("PyCapsule_GetName")
_capsule_pointer = c_function("PyCapsule_GetPointer")
tuple_item, _to_word = c_function("PyTuple_GetItem"), c_function("PyLong_AsUnsignedLongLongMask")


def _numpy_function(index: int) -> int:
    """An entry of NumPy's C API."""
    prototype = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    return prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)[index]


binding.add_symbol("mvdist_PyArray_New", _numpy_function(93))
new_ndarray = c_function("mvdist_PyArray_New")


@inline
def type_of(thing: int) -> int:
    return peek(thing, HEAD - 1)


class _SharedCall(threading.local):
    """Signals reach the main thread alone, so a helper thread watches the errors of the call it shares."""

    errors: Sequence[BaseException] = ()


shared_call = _SharedCall()


def _raise_if_abandoned() -> None:
    if shared_call.errors:
        raise InterruptedError("another thread of this call has stopped")


_RAISE_IF_ABANDONED = address_of(_raise_if_abandoned)


@subroutine
def check_signals() -> None:
    """Let Ctrl-C end the call, on whichever thread this is."""
    state = take_gil()
    result = 0 if _check_signals() else _call(_RAISE_IF_ABANDONED())
    decref(result)
    give_gil_back(state)
    expect(result != 0)


@inline
def tally(operations: float) -> float:
    """For a long loop: pass the running count of its arithmetic through this, to let Ctrl-C end it."""
    if operations < _OPERATIONS_A_CHECK:
        return operations
    check_signals()
    return 0.0


class Source(NamedTuple):
    """Where a call's seed comes from.

    Python passes a tuple: of the two words themselves, or of a bit generator's capsule and the
    methods that acquire and release its lock.
    """

    thing: int  # that tuple; or 0, and then the next two are those of an unlocked bit generator
    state: int
    next_word: int


@intrinsic
def _next(e: Emitter, function: int, state: int) -> int:
    prototype = ir.FunctionType(INT64, [INT64]).as_pointer()
    return e.builder.call(e.builder.inttoptr(function, prototype), [state])


@subroutine
def take_words(source: Source) -> tuple[int, int]:
    """The next 128 bits."""
    thing = source.thing
    if not thing:
        return _next(source.next_word, source.state), _next(source.next_word, source.state)
    if _tuple_size(thing) == 2:
        return _to_word(tuple_item(thing, 0)), _to_word(tuple_item(thing, 1))
    bits = _capsule_pointer(tuple_item(thing, 0), _capsule_name(tuple_item(thing, 0)))  # a bitgen_t
    expect(bits != 0)
    state, first, second = take_gil(), 0, 0
    acquired = _call(tuple_item(thing, 1))
    if acquired:
        first, second = _next(peek(bits, 1), peek(bits, 0)), _next(peek(bits, 1), peek(bits, 0))
        decref(acquired)
        decref(_call(tuple_item(thing, 2)))
    give_gil_back(state)
    expect(acquired != 0)
    return first, second
