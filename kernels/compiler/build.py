"""Turning a kernel into machine code, on its first use."""

import ctypes
import functools
import hashlib
import pickle
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, overload

from llvmlite import binding

from . import cache
from .arena import Arena
from .entry import Signature, emit_for_python
from .functions import Parameters, Result
from .pipeline import Unlinked, compiling, target
from .python import OBJECTS, keep_forever, publish
from .types import Kind

_METH_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def _called_from(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    if library not in found:
        found[library] = None
        for callee in library._linking_libraries if isinstance(library, Unlinked) else ():
            _called_from(callee, found)
    return found


def _machine_code(symbol: str, signature: Signature, emit: Callable[..., None]) -> bytes:
    """An object file that exports `symbol` alone, pickled with the Python objects that it names."""
    context = target()
    context.refresh()
    wrapper, linked = Unlinked(context.codegen(), symbol), context.codegen().create_library(symbol)
    with context.push_code_library(wrapper):
        module = context.create_module(symbol)
        emit(context, module, symbol, signature)
    wrapper.add_ir_module(module)
    module = linked._final_module
    for library in _called_from(wrapper, {}):
        ours = isinstance(library, Unlinked)
        module.link_in(
            library._final_module if ours else library._get_module_for_linking(), preserve=True
        )
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    linked._optimize_final_module()
    objects = {v.name: OBJECTS[v.name] for v in module.global_variables if v.name in OBJECTS}
    return pickle.dumps((objects, context.codegen()._tm.emit_object(module)))


def _named(things: Any) -> Iterator[Any]:
    for thing in things:
        yield from _named(thing) if isinstance(thing, tuple) else [thing]


@functools.cache
def _load(emit: Callable[..., None], function: Any, kinds: tuple[Kind, ...]) -> tuple[str, int]:
    parts = list(_named((emit, function, kinds)))
    # The fingerprint covers only the kernels' own source, so other code is never stored.
    stored = all(part.__module__.startswith(__name__.rpartition(".compiler")[0]) for part in parts)
    names = [(part.__module__, part.__qualname__, stored or id(part)) for part in parts]
    digest = hashlib.sha256(repr((cache.fingerprint(), names)).encode()).hexdigest()[:32]
    symbol = f"mvdist_{function.__name__.strip('<>')}_{digest}"
    content = cache.read(symbol) if stored else None
    if content is None:
        content = _machine_code(symbol, Signature.of(function, kinds), emit)
        if stored:
            cache.write(symbol, content)
    objects, code = pickle.loads(content)
    for name, thing in objects.items():
        publish(name, thing)
    engine = target().codegen()._engine._ee
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    binding.add_symbol(symbol, address := engine.get_function_address(symbol))  # for `njit`
    return symbol, address


def load(emit: Callable[..., None], function: Any, kinds: tuple[Kind, ...]) -> tuple[str, int]:
    """The symbol and the address of a kernel, in the wrapper that `emit` writes."""
    with compiling():
        return _load(emit, function, kinds)


@overload
def _compiled(
    kernel: Callable[Concatenate[Arena, Parameters], Result], *kinds: Kind
) -> Callable[Parameters, Result]: ...
@overload
def _compiled(
    kernel: Callable[Parameters, Result], *kinds: Kind
) -> Callable[Parameters, Result]: ...
def _compiled(kernel: Any, *kinds: Kind) -> Any:
    """A kernel as Python calls it. `kinds` are those of its arguments that may be any record.

    One that takes an arena holds the GIL until it releases it. Any other runs without the GIL.
    """
    symbol, address = load(emit_for_python, kernel, kinds)
    # The function points into its definition, and reads it even while Python frees it at exit.
    definition = keep_forever(_MethodDefinition(symbol.encode(), address, _METH_FASTCALL))
    return _new_function(ctypes.addressof(definition), None, None)


compiled = _compiled if TYPE_CHECKING else functools.cache(_compiled)
