"""Calling kernels from a user's `@njit` function, and passing a built law into one.

The user's code holds no kernel, only its symbol, so it compiles quickly. If Numba caches that code,
it also stores a `_Requirement`, which loads the kernel again or else makes the cache miss. So the
user's code may name only symbols that those kernels name, and its pickles none of our classes.
"""

import ctypes
import functools
import pickle
import sys
from typing import Any

import numba
import numpy as np
from numba import from_dtype, types
from numba.core import callconv, cgutils
from numba.core.environment import Environment
from numba.core.errors import TypingError
from numba.core.imputils import lower_constant
from numba.core.registry import cpu_target
from numba.extending import NativeValue, box, models, register_model, typeof_impl, unbox

from . import cache
from .arena import Arena, new_integers
from .build import compiled, load
from .entry import Signature, emit_for_njit
from .functions import Emitter, Typed, define, intrinsic, kernel
from .hints import Indices, Record
from .memory import emit_buffer
from .python import (
    HEAD,
    Source,
    address_of,
    call_with,
    decref,
    emit_address,
    expect,
    give_gil_back,
    take_gil,
    type_of,
)
from .types import INT32, INT64, Kind, StructModel, StructType, kind_of, layout_of, numba_type


class _Requirement:
    def __init__(self, function: Any, kinds: tuple[Kind, ...]) -> None:
        self.needs, self.symbol = (function, kinds), load(emit_for_njit, function, kinds)[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _meet, (cache.fingerprint(), pickle.dumps(self.needs))


def _meet(fingerprint: str, needs: bytes) -> _Requirement:
    """Users' caches name this function, so it must keep its name and module in every release."""
    if fingerprint != cache.fingerprint():
        raise OSError("compiled against another mvdist")  # which Numba takes for a missing file
    return _Requirement(*pickle.loads(needs))


@functools.cache
def _environment(function: Any, kinds: tuple[Kind, ...]) -> Any:
    """Numba pickles each environment that cached code declares, with its constants."""
    requirement, environment = _Requirement(function, kinds), Environment(globals())
    environment.consts.append(requirement)
    environment.env_name = f"_ZN08NumbaEnv{requirement.symbol}"
    Environment._memo[environment.env_name] = environment
    return environment


class _PackedType(types.Opaque):
    """The address of a record, as compiled code lays it out."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        super().__init__(f"packed({kind})")


register_model(_PackedType)(models.OpaqueModel)


def _argument(e: Emitter, given: Typed, kind: Kind) -> Any:
    wanted, builder = numba_type(kind), e.builder
    if isinstance(given.type, _PackedType):
        return builder.load(
            builder.bitcast(given.value, e.context.get_value_type(wanted).as_pointer())
        )
    if layout_of(kind):
        array = e.context.make_array(given.type)(e.context, builder, given.value)
        return emit_buffer(e, wanted, array.data, INT64(0), e.members(array.shape))
    if kind is Source:
        bits = cgutils.create_struct_proxy(given.type)(e.context, builder, given.value)
        return e.struct(wanted, INT64(0), bits.state, bits.fnptr_next_uint64)
    return e.convert(given, wanted)


def _emit_call(e: Emitter, function: Any, *given: Typed) -> Any:
    kinds = tuple(a.type.kind for a in given if isinstance(a.type, _PackedType))
    signature, environment = Signature.of(function, kinds), _environment(function, kinds)
    e.context.declare_env_global(e.builder.module, environment.env_name)
    pairs = list(zip(given, signature.kinds, strict=True))
    if any(
        (layout := layout_of(k)) and layout.exact and layout.ndim != a.type.ndim for a, k in pairs
    ):
        return cgutils.false_bit
    packed = e.struct(types.Tuple(signature.types), *(_argument(e, *pair) for pair in pairs))
    status = e.external(
        environment.consts[0].symbol, INT32, cgutils.alloca_once_value(e.builder, packed)
    )
    with cgutils.if_unlikely(e.builder, e.builder.icmp_signed("==", status, callconv.RETCODE_EXC)):
        e.context.call_conv.return_exc(e.builder)
    return e.context.call_conv._get_return_status(
        e.builder, status, callconv.excinfo_ptr_t(None)
    ).is_ok


def attempt(function: Any, *arguments: Any) -> bool:
    """Call a kernel, and say whether it took its arguments. Arrays must be of its dtype and contiguous.

    Under ``NUMBA_DISABLE_JIT`` this body runs instead, and so sends the caller to its fallback.
    """
    return False


define(
    attempt,
    lambda *_: types.boolean,
    lambda e, callee, *given: _emit_call(e, callee.type.typing_key, *given),
)


def announce_overloads() -> None:
    """A module that Numba itself imports, while it types a function, would be too late for that one."""
    cpu_target.typing_context.refresh()


def _raise_if_masked(array: Any) -> None:
    if hasattr(array, "mask") and np.ma.is_masked(array):
        raise ValueError(
            "an array passed to mvdist.jit has masked entries; fill or drop them first"
        )


_RAISE_IF_MASKED, _NDARRAY = address_of(_raise_if_masked), address_of(np.ndarray)


@kernel
def _check_mask(thing: int) -> None:
    """Callers skip a plain array themselves. Naming its class here publishes that symbol for them."""
    if type_of(thing) == _NDARRAY():
        return
    state = take_gil()
    result = call_with(_RAISE_IF_MASKED(), thing)
    decref(result)
    give_gil_back(state)
    expect(result != 0)


def refuse_masked(values: Any) -> None:
    """Numba takes a masked array for a plain one, but remembers the object that it came from."""
    _raise_if_masked(values)


def _emit_refusal(e: Emitter, values: Typed) -> None:
    if isinstance(values.type, types.Array):
        builder = e.builder
        parent = e.context.make_array(values.type)(e.context, e.builder, values.value).parent
        with builder.if_then(cgutils.is_not_null(builder, parent)):
            fields = builder.bitcast(parent, INT64.as_pointer())
            its_type = builder.load(builder.gep(fields, [INT64(HEAD - 1)]))
            is_subclass = builder.icmp_signed("!=", its_type, emit_address(e, np.ndarray))
            with cgutils.if_unlikely(builder, is_subclass):
                _emit_call(e, _check_mask, Typed(types.int64, builder.ptrtoint(parent, INT64)))


define(refuse_masked, lambda _: types.none, _emit_refusal)


# For each threading layer in which the user's thread works too: a library, and a function in it that
# is not 0 inside a parallel loop. Elsewhere than on Windows, Numba's own module leads to the library.
_IN_PARALLEL = (
    {
        "omp": ("vcomp140", "omp_in_parallel"),
        "tbb": ("tbb12", "?current_context@r1@detail@tbb@@YAPEAVtask_group_context@d1@23@XZ"),
    }
    if sys.platform == "win32"
    else {"omp": ("", "omp_get_level"), "tbb": ("", "_ZN3tbb6detail2r115current_contextEv")}
)


def in_parallel_region(entry: Any) -> bool:
    """Tell whether compiled code called into Python, at the frame `entry`, from a `prange` loop."""
    if entry.f_back is None:  # Numba's own threads have no Python below that
        return True
    try:
        library, name = _IN_PARALLEL[layer := numba.threading_layer()]
    except (ValueError, KeyError):  # there are no threads yet, or the user's thread only waits
        return False
    query = ctypes.CDLL(library or sys.modules[f"numba.np.ufunc.{layer}pool"].__file__)[name]
    query.restype = ctypes.c_void_p if layer == "tbb" else ctypes.c_int
    return bool(query())


@intrinsic
def _words_in(e: Emitter, record: Any) -> int:
    return INT64(-(-e.context.get_abi_sizeof(record.value.type) // 8))


@intrinsic
def _store_record(e: Emitter, record: Any, into: Any) -> None:
    e.builder.store(
        record.value, e.builder.bitcast(e.members(into.value)[0], record.value.type.as_pointer())
    )


@kernel
def _pack(arena: Arena, record: Record) -> tuple[Indices, Record]:
    """The record's bits, and the arrays that they point to."""
    packed = new_integers(arena, (_words_in(record),))
    _store_record(record, packed)
    return packed, record


class LawType(StructType):
    def __init__(self, sampler: Kind, density: Kind, axes: int, dtype: Any) -> None:
        self._arguments = sampler, density, axes, dtype
        super().__init__(
            f"law({sampler}, {density}, {axes})",
            reference=types.MemInfoPointer(types.voidptr),
            thing=types.pyobject,
            sampler=_PackedType(sampler),
            density=_PackedType(density),
            shape=types.UniTuple(types.int64, axes),
            dtype=types.DType(from_dtype(np.dtype(dtype))),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Numba unpickles a cache's whole index before any check, so records' classes stay wrapped."""
        return _restore_law_type, (cache.fingerprint(), pickle.dumps(self._arguments))


def _restore_law_type(fingerprint: str, arguments: bytes) -> Any:
    """Like `_meet`, this must keep its name. Another version's type matches no call."""
    if fingerprint != cache.fingerprint():
        return types.Opaque(f"law of another mvdist ({fingerprint})")
    return LawType(*pickle.loads(arguments))


register_model(LawType)(StructModel)


@lower_constant(LawType)
def _refuse_constant(_context: Any, _builder: Any, _kind: LawType, law: Any) -> None:
    raise TypingError(
        f"{law!r} cannot be a global or a closure's variable inside @njit; "
        "pass it to the compiled function as an argument"
    )


class NativeLaw:
    """What a law holds, as `_native`, to be an argument of a compiled function."""

    def __init__(
        self, sampler: Record, density: Record, shape: tuple[int, ...], dtype: type
    ) -> None:
        self.type = LawType(kind_of(sampler), kind_of(density), len(shape), dtype)
        self._packed = [compiled(_pack, kind_of(record))(record) for record in (sampler, density)]
        self.words = (*(bits.ctypes.data for bits, _ in self._packed), *shape)


def type_by_native(cls: type) -> None:
    """For an argument that has no `_numba_type_` yet. An error here reaches the user."""
    typeof_impl.register(cls)(lambda law, _context: law._native.type)


@unbox(LawType)
def _unbox_law(kind: LawType, thing: Any, c: Any) -> NativeValue:
    law = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    native = c.pyapi.object_getattr_string(thing, "_native")
    listed = c.pyapi.object_getattr_string(native, "words")
    count = 2 + len(kind.members["shape"])
    sampler, density, *shape = (c.pyapi.tuple_getitem(listed, i) for i in range(count))
    law.sampler, law.density = c.pyapi.long_as_voidptr(sampler), c.pyapi.long_as_voidptr(density)
    law.thing = thing
    law.shape = cgutils.pack_array(c.builder, [*map(c.pyapi.long_as_longlong, shape)])
    law.reference = c.pyapi.nrt_meminfo_new_from_pyobject(cgutils.voidptr_t(None), thing)
    c.pyapi.decref(listed)
    c.pyapi.decref(native)
    return NativeValue(law._getvalue())


@box(LawType)
def _box_law(kind: LawType, value: Any, c: Any) -> Any:
    thing = cgutils.create_struct_proxy(kind)(c.context, c.builder, value).thing
    c.pyapi.incref(thing)
    c.context.nrt.decref(c.builder, kind, value)
    return thing
