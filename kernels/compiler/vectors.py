"""SIMD vectors as Numba types.

A vector holds one value for each of `LANES` draws. Arithmetic, comparison and bit operators
work lane by lane, and a scalar operand stands for itself in every lane. Writing vectors out,
instead of hoping for the loop vectoriser, gives full-width code on every CPU and lets rejection
loops stay in registers. Every operation is correctly rounded, so results do not depend on `LANES`.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# For annotations: float64 lanes, uint64 lanes, and the result of a comparison.
Floats: TypeAlias = Any
Words: TypeAlias = Any
Mask: TypeAlias = Any

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Two registers a vector: their independent chains hide the latency of Horner's rule and Philox.
LANES = 16 if "+avx512f" in _FEATURES else 8

_TWO_CHAINS_FROM = 10  # terms, from which a polynomial is faster as its odd and even parts

DOUBLE, INT64, INT32 = ir.DoubleType(), ir.IntType(64), ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, scalar: types.Type, element: ir.Type) -> None:
        self.scalar = scalar
        self.llvm = ir.VectorType(element, LANES)
        super().__init__(f"{scalar}x{LANES}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


FLOATS = VectorType(types.float64, DOUBLE)
WORDS = VectorType(types.uint64, INT64)
MASK = VectorType(types.boolean, ir.IntType(1))


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Emit a vector of the given lanes of `first` and `second`, laid end to end."""
    indices = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, indices)


def convert(context: Any, builder: Any, value: Any, given: types.Type, wanted: types.Type) -> Any:
    """Emit `value` as the wanted type, repeating a scalar where that is a vector."""
    if given == wanted or not isinstance(wanted, VectorType):
        return context.cast(builder, value, given, wanted)
    scalar = context.cast(builder, value, given, wanted.scalar)
    vector = builder.insert_element(wanted.llvm(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, vector, vector, [0] * LANES)


def _converted(context: Any, builder: Any, signature: Any, args: Any, wanted: Any) -> list[Any]:
    triples = zip(args, signature.args, wanted, strict=True)
    return [convert(context, builder, *triple) for triple in triples]


def _operation(result: Any, given: Any, wanted: Any, emit: Callable[..., Any]) -> Any:
    """Describe an intrinsic that converts its operands and hands them to `emit`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_converted(context, builder, signature, args, wanted))

    return result(*given), generate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *args: Any) -> Any:
        prototype = ir.FunctionType(FLOATS.llvm, [FLOATS.llvm] * len(args))
        full_name = f"llvm.{name}.v{LANES}f64"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, full_name), args
        )

    return emit


def _vector_among(operands: Sequence[Any]) -> VectorType | None:
    """Return the vector type of operands that are vectors of one type or scalars."""
    kinds = {
        operand for operand in operands if not isinstance(operand, types.Number | types.Boolean)
    }
    kind = kinds.pop() if len(kinds) == 1 else None
    return kind if isinstance(kind, VectorType) else None


def _define_operator(
    name: str, emit: dict[VectorType, Callable[..., Any]], result: VectorType | None = None
) -> None:
    def infer(*operands: Any) -> VectorType | None:
        kind = _vector_among(operands)
        return (result or kind) if kind in emit else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _vector_among(signature.args)
        assert kind is not None
        return emit[kind](
            builder, *_converted(context, builder, signature, args, [kind] * len(args))
        )

    if name in ("neg", "invert", "abs"):
        function = abs if name == "abs" else getattr(operator, name)
        type_callable(function)(lambda _: lambda x: infer(x))
        lower_builtin(function, VectorType)(generate)
        return
    for spelling in (name, "i" + name.rstrip("_")):
        if function := getattr(operator, spelling, None):
            type_callable(function)(lambda _: lambda x, y: infer(x, y))
            lower_builtin(function, VectorType, VectorType)(generate)
            for scalar in (types.Number, types.Boolean):
                lower_builtin(function, VectorType, scalar)(generate)
                lower_builtin(function, scalar, VectorType)(generate)


def _define_comparison(name: str, symbol: str) -> None:
    # As in Python, only != holds for a NaN.
    floats = _B.fcmp_unordered if symbol == "!=" else _B.fcmp_ordered
    emit = {
        FLOATS: lambda builder, x, y: floats(builder, symbol, x, y),
        WORDS: lambda builder, x, y: builder.icmp_unsigned(symbol, x, y),
    }
    _define_operator(name, emit, MASK)


_B = ir.IRBuilder
_define_operator("add", {FLOATS: _B.fadd, WORDS: _B.add})
_define_operator("sub", {FLOATS: _B.fsub, WORDS: _B.sub})
_define_operator("mul", {FLOATS: _B.fmul, WORDS: _B.mul})
_define_operator("truediv", {FLOATS: _B.fdiv})
_define_operator("neg", {FLOATS: _B.fneg})
_define_operator("abs", {FLOATS: _llvm("fabs")})
_define_operator("and_", {WORDS: _B.and_, MASK: _B.and_})
_define_operator("or_", {WORDS: _B.or_, MASK: _B.or_})
_define_operator("xor", {WORDS: _B.xor, MASK: _B.xor})
_define_operator("invert", {MASK: _B.not_})
_define_operator("lshift", {WORDS: _B.shl})
_define_operator("rshift", {WORDS: _B.lshr})
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _define_comparison(_name, _symbol)


@intrinsic
def floats(_: Any, x: Any) -> Any:
    """The float `x` in every lane."""
    return _operation(FLOATS, [x], [FLOATS], lambda _, x: x)


@intrinsic
def words(_: Any, x: Any) -> Any:
    """The integer `x` in every lane."""
    return _operation(WORDS, [x], [WORDS], lambda _, x: x)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ..., LANES - 1."""
    return _operation(WORDS, [], [], lambda _: WORDS.llvm(list(range(LANES))))


@intrinsic
def lane(_: Any, x: Any, number: Any) -> Any:
    """One lane of a vector, as a scalar."""
    return _operation(x.scalar, [x, number], [x, types.int64], _B.extract_element)


@intrinsic
def as_floats(_: Any, x: Any) -> Any:
    """The same bits, read as floats."""
    return _operation(FLOATS, [x], [WORDS], lambda b, x: b.bitcast(x, FLOATS.llvm))


@intrinsic
def as_words(_: Any, x: Any) -> Any:
    """The same bits, read as integers."""
    return _operation(WORDS, [x], [FLOATS], lambda b, x: b.bitcast(x, WORDS.llvm))


@intrinsic
def to_floats(_: Any, x: Any) -> Any:
    """Unsigned integers, converted to floats."""
    return _operation(FLOATS, [x], [WORDS], lambda b, x: b.uitofp(x, FLOATS.llvm))


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z, rounded once. Three scalars give a scalar."""
    if not _vector_among([x, y, z]):
        return _operation(types.float64, [x, y, z], [types.float64] * 3, _B.fma)
    return _operation(FLOATS, [x, y, z], [FLOATS] * 3, _llvm("fma"))


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _operation(FLOATS, [x], [FLOATS], _llvm("sqrt"))


@intrinsic
def floor(_: Any, x: Any) -> Any:
    return _operation(FLOATS, [x], [FLOATS], _llvm("floor"))


def _choose(symbol: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.select(builder.fcmp_ordered(symbol, x, y), x, y)


@intrinsic
def minimum(_: Any, x: Any, y: Any) -> Any:
    """The smaller float, or `y` where either is NaN."""
    return _operation(FLOATS, [x, y], [FLOATS] * 2, _choose("<"))


@intrinsic
def maximum(_: Any, x: Any, y: Any) -> Any:
    """The larger float, or `y` where either is NaN."""
    return _operation(FLOATS, [x, y], [FLOATS] * 2, _choose(">"))


@intrinsic
def where(_: Any, mask: Any, x: Any, y: Any) -> Any:
    """`x` in the lanes of `mask`, and `y` elsewhere. Two scalars give floats.

    With a plain boolean and two floats it is a scalar choice, so that a pass can serve a column.
    """
    if mask != MASK and not _vector_among([x, y]):
        scalars = [types.boolean, types.float64, types.float64]
        return _operation(types.float64, [mask, x, y], scalars, _B.select)
    kind = _vector_among([x, y]) or FLOATS
    return _operation(kind, [mask, x, y], [MASK, kind, kind], _B.select)


def _pack(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), INT64)


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """An integer whose bit i is lane i."""
    return _operation(types.int64, [mask], [MASK], _pack)


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    def emit(builder: Any, mask: Any) -> Any:
        return builder.icmp_unsigned("!=", _pack(builder, mask), INT64(0))

    return _operation(types.boolean, [mask], [MASK], emit)


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule, unrolled, on a tuple of coefficients that starts with the highest power."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def horner(x: Any, terms: list[Any]) -> Any:
            return functools.reduce(
                lambda total, term: _llvm("fma")(builder, total, x, term), terms
            )

        scalars = cgutils.unpack_tuple(builder, args[1])
        *terms, constant = (convert(context, builder, c, types.float64, FLOATS) for c in scalars)
        if len(terms) >= _TWO_CHAINS_FROM:
            square = builder.fmul(args[0], args[0])
            terms = [
                horner(square, terms[len(terms) % 2 :: 2]),
                horner(square, terms[1 - len(terms) % 2 :: 2]),
            ]
        return horner(args[0], [*terms, constant])

    return FLOATS(x, coefficients), generate
