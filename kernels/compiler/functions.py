"""The decorators that let compiled code call a function.

``fastmath`` stays off everywhere: it would make results depend on the CPU, and `isnan` false.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from .pipeline import Lowered, lower_to_ir
from .types import INT32, LANES, VectorType, numba_type

Function = TypeVar("Function", bound=Callable[..., Any])
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_ATTRIBUTES: dict[Any, str] = {}  # for LLVM


@functools.cache
def lowered(function: Any, arguments: tuple[types.Type, ...]) -> Lowered:
    twin = FunctionType(
        function.__code__, function.__globals__ | _BUILTINS, closure=function.__closure__
    )
    return lower_to_ir(twin, arguments, _ATTRIBUTES.get(function))


class Typed(NamedTuple):
    """An LLVM value, with its Numba type."""

    type: Any
    value: Any


class Emitter:
    """Writes IR into the function that is being compiled."""

    def __init__(self, context: Any, builder: Any, result: Any = None) -> None:
        self.context, self.builder, self.result = context, builder, result

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        """A vector of the given lanes of `first` and `second`, laid end to end."""
        indices = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
        return self.builder.shuffle_vector(first, second, indices)

    def convert(self, given: Any, wanted: types.Type) -> Any:
        """A `Typed` value as the wanted type. A scalar is repeated where that is a vector."""
        if given.type == wanted or not isinstance(wanted, VectorType):
            return self.context.cast(self.builder, given.value, given.type, wanted)
        scalar = self.convert(given, wanted.scalar)
        vector = self.builder.insert_element(wanted.llvm(ir.Undefined), scalar, INT32(0))
        return self.shuffle(vector, vector, [0] * LANES)

    def struct(self, kind: types.Type, *members: Any) -> Any:
        value = ir.Constant(self.context.get_value_type(kind), ir.Undefined)
        for i, member in enumerate(members):
            value = self.builder.insert_value(value, member, i)
        return value

    def members(self, value: Any) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, value)

    def external(self, name: str, result: ir.Type, *values: Any) -> Any:
        """Call a C function or one of LLVM's."""
        prototype = ir.FunctionType(result, [value.type for value in values])
        callee = cgutils.get_or_insert_function(self.builder.module, prototype, name)
        return self.builder.call(callee, values)

    def attempt(self, function: Any, *arguments: Typed) -> tuple[Any, Typed]:
        """Call a compiled function, for its status and its result."""
        callee = lowered(function, tuple(argument.type for argument in arguments))
        self.context.add_linking_libs([callee.library])
        status, value = self.context.call_internal_no_propagate(
            self.builder, callee.fndesc, callee.signature, [given.value for given in arguments]
        )
        return status, Typed(callee.signature.return_type, value)

    def call(self, function: Any, *arguments: Typed) -> Any:
        """Call a compiled function, and pass a failure on."""
        status, result = self.attempt(function, *arguments)
        with cgutils.if_unlikely(self.builder, status.is_error):
            self.builder.ret(status.code)
        return result.value


def define(function: Any, result_type: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Let compiled code call `function`. `emit` takes an `Emitter` and the `Typed` arguments."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[types.Type, ...], _keywords: Any) -> Any:
            plain = [types.unliteral(argument) for argument in arguments]
            result = result_type(*plain)
            return None if result is None else result(*plain)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = Emitter(context, builder, signature.return_type)
        value = emit(emitter, *map(Typed, signature.args, values))
        return context.get_dummy_value() if value is None else value

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lower)


def _define_call(function: Any, choose: Callable[..., Any]) -> None:
    define(
        function,
        lambda *kinds: lowered(choose(*kinds), kinds).signature.return_type,
        lambda emitter, *given: emitter.call(choose(*(a.type for a in given)), *given),
    )


def subroutine(function: Function) -> Function:
    """Compile a pass that only other compiled code calls, with positional arguments."""
    _ATTRIBUTES[function] = "noinline"  # LLVM takes far longer over one large function
    _define_call(function, lambda *_: function)
    return function


def inline(function: Function) -> Function:
    """Compile an element-level function into its callers, where its vectors stay in registers."""
    _ATTRIBUTES[function] = "alwaysinline"
    _define_call(function, lambda *_: function)
    return function


def kernel(function: Function) -> Function:
    """A subroutine that Python calls too, through `build.compiled`. Its hints are its signature."""
    return subroutine(function)


def generic(function: Function) -> Function:
    """A subroutine whose body is chosen by the class of its first argument. Its own is the default."""
    dispatcher = functools.singledispatch(function)
    _define_call(dispatcher, lambda first, *_: dispatcher.dispatch(first.instance_class))
    return cast(Function, dispatcher)


def implements(operation: Any) -> Callable[[Function], Function]:
    """Make a function the body of a `generic` one, for the class that its first hint names."""
    return lambda function: operation.register(function)


def intrinsic(
    emit: Callable[Concatenate[Emitter, Parameters], Result],
    result_type: Callable[..., Any] | None = None,
) -> Callable[Parameters, Result]:
    """An operation that `emit` writes IR for.

    Each argument is converted to the type that its hint names, or is passed as `Typed` if that
    names none. The result's type is its hint's, or else ``result_type(*types of the arguments)``.
    """
    signature = inspect.signature(emit)
    wanted = [numba_type(hint.annotation) for hint in signature.parameters.values()][1:]

    def convert_and_emit(emitter: Emitter, *given: Typed) -> Any:
        pairs = zip(given, wanted + [None] * len(given), strict=False)
        converted: Any = [a if kind is None else emitter.convert(a, kind) for a, kind in pairs]
        return cast(Any, emit)(emitter, *converted)

    define(
        emit, result_type or (lambda *_: numba_type(signature.return_annotation)), convert_and_emit
    )
    return cast(Any, emit)


def typed_by(
    result_type: Callable[..., Any],
) -> Callable[[Callable[Concatenate[Emitter, Parameters], Result]], Callable[Parameters, Result]]:
    """`intrinsic`, for a result whose type depends on the arguments'."""
    return lambda emit: intrinsic(emit, result_type)


def _extreme(symbol: str) -> Any:
    def choose(e: Emitter, first: Any, second: Any) -> Any:
        a, b = e.convert(first, e.result), e.convert(second, e.result)
        compare = e.builder.icmp_signed if e.result == types.int64 else e.builder.fcmp_ordered
        return e.builder.select(compare(symbol, b, a), b, a)

    return intrinsic(
        choose, lambda *given: types.float64 if types.float64 in given else types.int64
    )


def _conversion(kind: types.Type) -> Any:
    return intrinsic(lambda e, number: e.convert(number, kind), lambda _: kind)


# Numba's own would each take a whole compilation.
_BUILTINS = {
    "min": _extreme("<"),
    "max": _extreme(">"),
    "int": _conversion(types.int64),
    "float": _conversion(types.float64),
}
