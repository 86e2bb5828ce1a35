"""Compiling the functions that only other compiled code calls.

As ordinary `@njit` functions they would each be optimised and turned into machine code, and then
again inside every caller. Here they stay LLVM IR until a kernel links them, which halves the wait
for a first draw.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _UnoptimisedLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class PlainPipeline(compiler.CompilerBase):
    """Numba's passes, less those for closures, comprehensions and variables that change type."""

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("mvdist")
        for stage in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.RewriteSemanticConstants,
            untyped_passes.GenericRewrites,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(stage, stage.name())
        manager.finalize()
        return [manager]


def register(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let compiled code call `function`, with positional arguments."""

    @functools.cache
    def build(arguments: tuple[types.Type, ...]) -> Any:
        flags = compiler.Flags()
        cpu_target.options.parse_as_flags(
            flags, {"nopython": True, "no_cpython_wrapper": True, **options}
        )
        flags.no_compile = True
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _UnoptimisedLibrary(target.codegen(), function.__name__)
        return compiler.compile_extra(
            typing, target, function, arguments, None, flags, {}, library, PlainPipeline
        )

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[types.Type, ...], _keywords: Any) -> Any:
            return build(tuple(map(types.unliteral, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = build(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(call)
