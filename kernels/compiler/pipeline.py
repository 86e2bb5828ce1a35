"""Running Numba's compiler on one function, as far as LLVM IR, safely from forks and Ctrl-C.

As ordinary `@njit` functions, each would be optimised and turned into machine code, and then again
inside every caller. That, and the steps that are left out here, would triple the wait for a first draw.
"""

import contextlib
import ctypes
import functools
import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from llvmlite.binding import ffi
from numba.core import codegen, compiler, cpu, lowering, typed_passes, typing, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.registry import cpu_target
from numba.core.typing import mathdecl, templates

# Kernels hold no references, so they need no reference counting (`_nrt`).
_OPTIONS = {
    "nopython": True, "error_model": "numpy", "_nrt": False,
    "no_cpython_wrapper": True, "no_cfunc_wrapper": True,
}  # fmt: skip
_SIGACTION_BYTES = 512  # room for any system's `struct sigaction`; glibc's takes 152
_held_back: list[tuple[Any, ...]] = []  # the handler of SIGINT, with its arguments

if hasattr(os, "register_at_fork"):
    # A child would inherit these locks without the thread that holds them, so a fork waits for it.
    # The hooks that run before a fork do so in reverse order.
    for _lock in (ffi.lib._lock._lock, global_compiler_lock._lock):
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


def _deliver_interrupt() -> None:
    """Act on a Ctrl-C that `compiling` held back. Call it where the compiler can safely stop."""
    if _held_back and threading.current_thread() is threading.main_thread():
        handler, *arguments = _held_back.pop()
        _held_back.clear()
        handler(*arguments)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The compiler's many small objects would set the collector off on all of the user's heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _set_python_handler(handler: Any) -> None:
    """Change Python's handler of SIGINT, but not the C handler that a library may have put before it."""
    if sys.platform == "win32":
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
        c_handler = ctypes.c_void_p(get(signal.SIGINT))
        signal.signal(signal.SIGINT, handler)
        ctypes.pythonapi.PyOS_setsig(signal.SIGINT, c_handler)
    else:
        libc, action = ctypes.CDLL(None), ctypes.create_string_buffer(_SIGACTION_BYTES)
        libc.sigaction(signal.SIGINT, None, action)
        signal.signal(signal.SIGINT, handler)
        libc.sigaction(signal.SIGINT, action, None)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Hold the compiler, and hold back Ctrl-C, which could leave its registries half filled."""
    handler = signal.getsignal(signal.SIGINT)
    deferring = callable(handler) and threading.current_thread() is threading.main_thread()
    if deferring:
        _set_python_handler(lambda *arguments: _held_back.append((handler, *arguments)))
    try:
        with global_compiler_lock, _without_collection():
            yield
    finally:
        if deferring:
            _set_python_handler(handler)
            _deliver_interrupt()


class Unlinked(codegen.JITCodeLibrary):
    """One function's IR as Numba wrote it, and a list of the libraries that it calls."""

    attribute: str | None = None  # for LLVM, of that function

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


class _Typing(typing.BaseContext):
    """Without NumPy's functions, which are slow to import and to rule out at each operator."""

    def init(self) -> None:
        for name in ("builtins", "arraydecl"):
            importlib.import_module(f"numba.core.typing.{name}")
        # Overloaded attributes are left out, since installing one imports all of Numba.
        builtins, self._registry = templates.builtin_registry, templates.Registry()
        self._registry.functions, self._registry.globals = builtins.functions, builtins.globals
        self._registry.attributes = [
            a for a in builtins.attributes if not hasattr(a, "_overload_func")
        ]

    def refresh(self) -> None:
        self.install_registry(mathdecl.registry)
        self.install_registry(self._registry)

    @functools.cache  # noqa: B019, since there is one instance
    def resolve_once(self, function: Any, *arguments: Any) -> Any:
        return super().resolve_function_type(function, arguments, {})

    def resolve_function_type(self, function: Any, arguments: Any, _keywords: Any) -> Any:
        return self.resolve_once(function, *arguments)


class _Target(cpu.CPUContext):
    def load_additional_registries(self) -> None:
        importlib.import_module("numba.np.arrayobj")  # for constant tables
        for name in ("builtins", "iterators", "numbers", "rangeobj", "tupleobj"):
            importlib.import_module(f"numba.cpython.{name}")
        self.install_registry(importlib.import_module("numba.cpython.mathimpl").registry)

    def post_lowering(self, module: Any, library: Any) -> None:
        """Numba's would link its runtime."""


@functools.cache
def target() -> Any:
    """Numba's context, with the code generator for this CPU."""
    return _Target(_Typing())


class _Lowering(lowering.Lower):
    def pre_lower(self) -> None:
        """Set the attribute before parsing; later, Numba 0.62 to 0.65 would put it on the result."""
        if self.library.attribute:
            self.function.attributes.add(self.library.attribute)
        super().pre_lower()

    def lower_binop(self, result_type: Any, expression: Any, operator: Any) -> Any:
        """Numba's would type the operation four more times, in search of special cases for constants."""
        found, context = self.fndesc.calltypes[expression], self.context
        operands = [
            context.cast(
                self.builder, self.loadvar(operand.name), self.typeof(operand.name), wanted
            )
            for operand, wanted in zip((expression.lhs, expression.rhs), found.args, strict=True)
        ]
        function = context.typing_context.resolve_value_type(operator)
        emit = context.get_function(
            function, context.typing_context.resolve_once(function, *found.args)
        )
        return context.cast(
            self.builder, emit(self.builder, operands), found.return_type, result_type
        )


@register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(typed_passes.NativeLowering):
    _name = f"{__name__}.lowering"
    lowering_class = _Lowering


class _Pipeline(compiler.CompilerBase):
    """Numba's passes, less those for closures, references and variables that change type."""

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("mvdist")
        for stage in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            typed_passes.NopythonTypeInference,
            _LoweringPass,
        ):
            manager.add_pass(stage, stage.name())
        manager.finalize()
        return [manager]


class Lowered(NamedTuple):
    library: Unlinked
    fndesc: Any
    signature: Any


def lower_to_ir(function: Any, arguments: tuple[Any, ...], attribute: str | None) -> Lowered:
    _deliver_interrupt()
    flags, context = compiler.Flags(), target()
    cpu_target.options.parse_as_flags(flags, _OPTIONS)
    flags.no_compile = True
    library = Unlinked(context.codegen(), function.__name__)
    library.attribute = attribute
    fndesc = compiler.compile_extra(
        context.typing_context, context, function, arguments, None, flags, {}, library, _Pipeline
    ).fndesc
    return Lowered(library, fndesc, typing.signature(fndesc.restype, *arguments))
