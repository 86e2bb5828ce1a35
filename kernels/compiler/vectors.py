"""Operations on SIMD vectors.

A vector holds one value for each of `LANES` draws. Arithmetic, comparison and bit operators
work lane by lane, and a scalar operand stands for itself in every lane. Writing vectors out,
instead of hoping for the loop vectoriser, gives full-width code on every CPU and lets rejection
loops stay in registers. Every operation is correctly rounded, so results do not depend on `LANES`.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, Protocol, overload

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from .functions import Emitter, Typed, intrinsic, typed_by
from .hints import Floats, Mask, Real, Whole, Words
from .types import FLOATS, INT64, LANES, MASK, WORDS, VectorType

_TWO_CHAINS_FROM = 10  # terms, from which a polynomial is faster as its odd and even parts
_B = ir.IRBuilder


def _llvm(e: Emitter, name: str, *vectors: Any) -> Any:
    return e.external(f"llvm.{name}.v{LANES}f64", FLOATS.llvm, *vectors)


def _vector_among(*operands: Any) -> Any:
    """The vector type of operands that are vectors of one type or scalars."""
    kinds = {kind for kind in operands if not isinstance(kind, types.Number | types.Boolean)}
    kind = kinds.pop() if len(kinds) == 1 else None
    return kind if isinstance(kind, VectorType) else None


def _define_operator(name: str, emit: dict[Any, Callable[..., Any]], result: Any = None) -> None:
    def infer(*operands: Any) -> Any:
        kind = _vector_among(*operands)
        return (result or kind) if kind in emit else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, e = _vector_among(*signature.args), Emitter(context, builder)
        return emit[kind](
            builder, *(e.convert(a, kind) for a in map(Typed, signature.args, values))
        )

    if name in ("neg", "invert", "abs"):
        function = abs if name == "abs" else getattr(operator, name)
        type_callable(function)(lambda _: lambda x: infer(x))
        lower_builtin(function, VectorType)(lower)
        return
    for spelling in (name, "i" + name.rstrip("_")):
        if function := getattr(operator, spelling, None):
            type_callable(function)(lambda _: lambda x, y: infer(x, y))
            lower_builtin(function, VectorType, VectorType)(lower)
            for scalar in (types.Number, types.Boolean):
                lower_builtin(function, VectorType, scalar)(lower)
                lower_builtin(function, scalar, VectorType)(lower)


def _define_comparison(name: str, symbol: str) -> None:
    # As in Python, only != holds for a NaN.
    floats = _B.fcmp_unordered if symbol == "!=" else _B.fcmp_ordered
    emit = {
        FLOATS: lambda builder, x, y: floats(builder, symbol, x, y),
        WORDS: lambda builder, x, y: builder.icmp_unsigned(symbol, x, y),
    }
    _define_operator(name, emit, MASK)


_define_operator("add", {FLOATS: _B.fadd, WORDS: _B.add})
_define_operator("sub", {FLOATS: _B.fsub, WORDS: _B.sub})
_define_operator("mul", {FLOATS: _B.fmul, WORDS: _B.mul})
_define_operator("truediv", {FLOATS: _B.fdiv})
_define_operator("neg", {FLOATS: _B.fneg})
_define_operator("abs", {FLOATS: lambda builder, x: _llvm(Emitter(None, builder), "fabs", x)})
_define_operator("and_", {WORDS: _B.and_, MASK: _B.and_})
_define_operator("or_", {WORDS: _B.or_, MASK: _B.or_})
_define_operator("xor", {WORDS: _B.xor, MASK: _B.xor})
_define_operator("invert", {MASK: _B.not_})
_define_operator("lshift", {WORDS: _B.shl})
_define_operator("rshift", {WORDS: _B.lshr})
for _name, _symbol in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():
    _define_comparison(_name, _symbol)


@intrinsic
def floats(e: Emitter, x: Real) -> Floats:
    """The float `x` in every lane."""
    return e.builder.bitcast(x, FLOATS.llvm)


@intrinsic
def words(e: Emitter, x: Whole) -> Words:
    """The integer `x` in every lane."""
    return e.builder.bitcast(x, WORDS.llvm)


@intrinsic
def lane_numbers(e: Emitter) -> Words:
    """0, 1, ..., LANES - 1."""
    return WORDS.llvm(list(range(LANES)))


@intrinsic
def lane(e: Emitter, x: Floats, number: int) -> float:
    return e.builder.extract_element(x, number)


@intrinsic
def as_floats(e: Emitter, x: Words) -> Floats:
    """The same bits, read as floats."""
    return e.builder.bitcast(x, FLOATS.llvm)


@intrinsic
def as_words(e: Emitter, x: Real) -> Words:
    """The same bits, read as integers."""
    return e.builder.bitcast(x, WORDS.llvm)


@intrinsic
def to_floats(e: Emitter, x: Words) -> Floats:
    """Unsigned integers, converted to floats."""
    return e.builder.uitofp(x, FLOATS.llvm)


@intrinsic
def sqrt(e: Emitter, x: Floats) -> Floats:
    return _llvm(e, "sqrt", x)


@intrinsic
def floor(e: Emitter, x: Floats) -> Floats:
    return _llvm(e, "floor", x)


@intrinsic
def minimum(e: Emitter, x: Real, y: Real) -> Floats:
    """The smaller float, or `y` where either is NaN."""
    return e.builder.select(e.builder.fcmp_ordered("<", x, y), x, y)


@intrinsic
def maximum(e: Emitter, x: Real, y: Real) -> Floats:
    """The larger float, or `y` where either is NaN."""
    return e.builder.select(e.builder.fcmp_ordered(">", x, y), x, y)


class _Fma(Protocol):
    @overload
    def __call__(self, x: float, y: float, z: float, /) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, x: Real, y: Real, z: Real, /) -> Floats: ...


@typed_by(lambda *given: _vector_among(*given) or types.float64)
def _fma(e: Emitter, x: Any, y: Any, z: Any) -> Any:
    operands = [e.convert(operand, e.result) for operand in (x, y, z)]
    return _llvm(e, "fma", *operands) if e.result == FLOATS else e.builder.fma(*operands)


class _Where(Protocol):
    @overload
    def __call__(self, mask: Mask | bool, x: Words, y: Whole, /) -> Words: ...
    @overload
    def __call__(self, mask: Mask | bool, x: Real, y: Real, /) -> Floats: ...


@typed_by(lambda mask, x, y: _vector_among(x, y) or (FLOATS if mask == MASK else types.float64))
def _where(e: Emitter, mask: Any, x: Any, y: Any) -> Any:
    return e.builder.select(mask.value, e.convert(x, e.result), e.convert(y, e.result))


# Given scalars alone, these two return a scalar, so that a pass can serve a column.
fma: _Fma = _fma  # x * y + z, rounded once
where: _Where = _where  # x in the lanes of the mask, and y elsewhere


def _pack(e: Emitter, mask: Any) -> Any:
    return e.builder.zext(e.builder.bitcast(mask, ir.IntType(LANES)), INT64)


@intrinsic
def mask_bits(e: Emitter, mask: Mask) -> int:
    """An integer whose bit i is lane i."""
    return _pack(e, mask)


@intrinsic
def any_lane(e: Emitter, mask: Mask) -> bool:
    return e.builder.icmp_unsigned("!=", _pack(e, mask), INT64(0))


@intrinsic
def count_bits(e: Emitter, bits: int) -> int:
    return e.builder.ctpop(bits)


@intrinsic
def spread_bytes(e: Emitter, packed: int) -> Words:
    """Byte ``i % 8`` of an integer in lane i."""
    eight = e.builder.bitcast(packed, ir.VectorType(ir.IntType(8), 8))
    eight = e.builder.zext(eight, ir.VectorType(INT64, 8))
    return e.shuffle(eight, eight, [i % 8 for i in range(LANES)])


@intrinsic
def polynomial(e: Emitter, x: Floats, coefficients: Any) -> Floats:
    """Horner's rule, unrolled, on a tuple of coefficients that starts with the highest power."""

    def horner(x: Any, terms: list[Any]) -> Any:
        return functools.reduce(lambda total, term: _llvm(e, "fma", total, x, term), terms)

    scalars = e.members(coefficients.value)
    *terms, constant = (e.convert(Typed(types.float64, c), FLOATS) for c in scalars)
    if len(terms) >= _TWO_CHAINS_FROM:
        square, odd = e.builder.fmul(x, x), len(terms) % 2
        terms = [horner(square, terms[odd::2]), horner(square, terms[1 - odd :: 2])]
    return horner(x, [*terms, constant])
