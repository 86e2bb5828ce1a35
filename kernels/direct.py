"""A few draws straight from raw parameters, for callers that cannot afford to build a law.

Each kernel checks its parameters, takes a seed from a NumPy bit generator, and runs the law's own
kernel, so its draws are the law's. For anything out of the ordinary it returns false, having
touched neither `out` nor the generator; the law then samples, or says what is wrong.
"""

import math
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .blocks import BLOCK_ROWS, Span, locate
from .compiler.memory import part, read, tile_of
from .compiler.options import (
    Matrix,
    OutMatrix,
    OutStack,
    OutTable,
    OutVector,
    Seed,
    Vector,
    callee,
    inline,
    kernel,
    subroutine,
)
from .compiler.vectors import INT64, LANES, fma
from .factors import cholesky
from .laws import counts, dirichlet, elliptical, urn
from .laws import simplex as checks
from .laws.simplex import LARGEST, MAX_TRIALS, SMALLEST, sum_tolerance
from .variates.bits import RUN, open_stream
from .variates.normal import fill_normals

_least_weight = callee(checks.least_weight)
_factor = callee(cholesky.factor)
_build_table = callee(urn.build_table)
_draw_normal = callee(elliptical.draw_normal)
_draw_t = callee(elliptical.draw_t)
_draw_skew_normal = callee(elliptical.draw_skew_normal)
_draw_multinomial = callee(counts.draw_multinomial)
_draw_compound = callee(counts.draw_dirichlet_multinomial)
_draw_by_trial = callee(urn.draw_by_trial)
_draw_dirichlet = callee(dirichlet.draw_dirichlet)

# `work` holds the seed, a few single numbers, the law's own arrays, and then scratch.
_SEED, _SUM, _NUMBER, _ZERO, _ARRAYS = 0, 2, 3, 4, 5
# The addresses of a NumPy bit generator's state, and of its function next_uint64.
Source = Annotated[tuple[int, int], types.UniTuple(types.int64, 2)]


@inline
def elliptical_work(dim: int) -> int:
    """The length of `work` for the normal, t and skew-normal laws."""
    return _ARRAYS + 2 * dim * dim + dim + 1 + (2 * dim + 16) * LANES


@inline
def simplex_work(dim: int) -> int:
    """The length of `work` for the other laws."""
    return _ARRAYS + 6 * dim + (urn.TRIALS_A_BINOMIAL * dim + 2 * RUN) * LANES


def _viewer(dtype: types.Type) -> Any:
    @intrinsic
    def view(_: Any, array: Any, offset: Any, shape: Any) -> Any:
        """Part of a C-contiguous array, in another shape. It does not keep its owner alive."""
        kind = types.Array(dtype, len(shape), "C")

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            owner = context.make_array(array)(context, builder, args[0])
            result, lengths, strides = (
                context.make_array(kind)(context, builder),
                cgutils.unpack_tuple(builder, args[2]),
                [INT64(8)],
            )
            for length in lengths[:0:-1]:
                strides.insert(0, builder.mul(strides[0], length))
            data = builder.bitcast(builder.gep(owner.data, [args[1]]), result.data.type)
            context.populate_array(
                result, data=data, shape=lengths, strides=strides, itemsize=INT64(8), meminfo=None
            )
            return result._getvalue()

        return kind(array, types.int64, types.UniTuple(types.int64, len(shape))), generate

    return view


_floats, _integers = _viewer(types.float64), _viewer(types.int64)


@intrinsic
def _next_word(_: Any, source: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        state, function = cgutils.unpack_tuple(builder, args[0])
        prototype = ir.FunctionType(INT64, [cgutils.voidptr_t]).as_pointer()
        return builder.call(
            builder.inttoptr(function, prototype), [builder.inttoptr(state, cgutils.voidptr_t)]
        )

    return types.int64(source), generate


@inline
def _begin(source: Source, draws: int, work: OutVector, used: int) -> tuple[Span, OutStack, Seed]:
    """Take the seed, and make scratch of what follows the `used` values of the law's arrays."""
    seed = _integers(work, _SEED, (2,))
    for i in range(2):
        seed[i] = _next_word(source)
    return (
        (0, draws, 1, 0, 0, (draws + LANES - 1) // LANES),
        _floats(work, _ARRAYS + used, _scratch_shape(work, used)),
        seed,
    )


@inline
def _scratch_shape(work: OutVector, used: int) -> tuple[int, int, int]:
    return (len(work) - _ARRAYS - used) // LANES, 1, LANES


@inline
def _as_rows(work: OutVector, number: float, vector: Vector) -> tuple[Matrix, Matrix]:
    """A number and a vector as parameters of one row each."""
    work[_NUMBER] = number
    return _floats(work, _NUMBER, (1, 1)), _floats(vector, 0, (1, len(vector)))


@inline
def _fits(vector: Vector, matrix: Matrix) -> bool:
    valid = 0 < len(vector) == matrix.shape[0] == matrix.shape[1]
    for i in range(len(vector)):
        valid &= abs(vector[i]) < math.inf
    return valid


@subroutine
def _factored(matrix: Matrix, work: OutVector) -> bool:
    """Put a clearly definite matrix's factor first among the arrays."""
    dim = len(matrix)
    for i in range(_ZERO, _ARRAYS + dim * dim):
        work[i] = 0.0
    stack, lower = _floats(matrix, 0, (1, dim, dim)), _floats(work, _ARRAYS, (1, dim, dim))
    scratch = _floats(work, _ARRAYS + 2 * dim * dim, _scratch_shape(work, 2 * dim * dim))
    pivots, strips = _floats(work, _SUM, (1,)), cholesky.strips_of(dim)
    return _factor(stack, lower, pivots, scratch, 0, strips) >= cholesky.DOUBTFUL_PIVOT


@inline
def _placed(loc: Vector, work: OutVector) -> tuple[Any, Any, Any]:
    return (
        _floats(loc, 0, (1, len(loc))),
        _floats(work, _ARRAYS, (1, len(loc), len(loc))),
        _integers(work, _ZERO, (1,)),
    )


@kernel
def normal(source: Source, work: OutVector, out: OutMatrix, mean: Vector, cov: Matrix) -> bool:
    if not (_fits(mean, cov) and _factored(cov, work)):
        return False
    span, scratch, seed = _begin(source, len(out), work, cov.size)
    loc, roots, which = _placed(mean, work)
    _draw_normal(span, scratch, seed, out, loc, roots, which, 1)
    return True


@kernel
def normal_cholesky(
    source: Source, work: OutVector, out: OutMatrix, mean: Vector, factor: Matrix
) -> bool:
    if not _fits(mean, factor):
        return False
    work[_ZERO] = 0.0
    loc, roots, which = _placed(mean, work)
    for j in range(len(mean)):
        for k in range(len(mean)):
            if not (
                abs(factor[j, k]) < math.inf
                and (k <= j or factor[j, k] == 0.0)
                and factor[j, j] != 0.0
            ):
                return False
            roots[0, j, k] = factor[j, k] * math.copysign(1.0, factor[k, k])
    span, scratch, seed = _begin(source, len(out), work, factor.size)
    _draw_normal(span, scratch, seed, out, loc, roots, which, 1)
    return True


@kernel
def normal_canonical(
    source: Source, work: OutVector, out: OutMatrix, b: Vector, precision: Matrix
) -> bool:
    """One draw, by two solves in place of the law's inverse. Components are reversed, as there."""
    dim = len(b)
    if not _fits(b, precision):
        return False
    reversed_precision = _floats(work, _ARRAYS + dim * dim, (dim, dim))
    for i in range(dim * dim):
        work[_ARRAYS + dim * dim + i] = read(precision, dim * dim - 1 - i)
    if not _factored(reversed_precision, work):
        return False
    span, scratch, seed = _begin(source, 1, work, dim * dim + dim)
    block, z = locate(span, 0, tile_of(scratch)), part(tile_of(scratch), BLOCK_ROWS, dim)
    fill_normals(open_stream(seed, span, block), block, 0, dim, z)
    lower, y = _floats(work, _ARRAYS, (dim, dim)), _floats(work, _ARRAYS + dim * dim, (dim,))
    for j in range(dim):
        total = b[dim - 1 - j]
        for k in range(j):
            total = fma(-lower[j, k], y[k], total)
        y[j] = total * (1.0 / lower[j, j])  # the division does not wait for the sum
    for i in range(dim):
        j = dim - 1 - i
        value = out[0, i] = (y[j] + read(z, i * LANES)) * (1.0 / lower[j, j])
        for k in range(j):
            y[k] = fma(-lower[j, k], value, y[k])
    return True


@kernel
def student(
    source: Source, work: OutVector, out: OutMatrix, centre: Vector, shape: Matrix, df: float
) -> bool:
    if not (df >= SMALLEST and _fits(centre, shape) and _factored(shape, work)):
        return False
    span, scratch, seed = _begin(source, len(out), work, shape.size)
    loc, roots, which = _placed(centre, work)
    if df == math.inf:
        _draw_normal(span, scratch, seed, out, loc, roots, which, 1)
    else:
        _draw_t(
            span,
            scratch,
            seed,
            out,
            loc,
            roots,
            which,
            1,
            _as_rows(work, min(df, LARGEST) / 2, centre)[0],
        )
    return True


@kernel
def skew_normal(
    source: Source, work: OutVector, out: OutMatrix, centre: Vector, scale: Matrix, alpha: Vector
) -> bool:
    if not (_fits(centre, scale) and _fits(alpha, scale) and _factored(scale, work)):
        return False
    dim, largest = len(alpha), 1.0
    tilt = _floats(work, _ARRAYS + scale.size, (1, dim + 1))
    for k in range(dim):
        largest = max(largest, abs(alpha[k]))
    for k in range(dim):
        tilt[0, k] = alpha[k] / largest / math.sqrt(scale[k, k])
    tilt[0, dim] = 1.0 / largest
    span, scratch, seed = _begin(source, len(out), work, scale.size + tilt.size)
    loc, roots, which = _placed(centre, work)
    _draw_skew_normal(span, scratch, seed, out, loc, roots, which, 1, tilt)
    return True


@inline
def _survey(weights: Vector, low: float, high: float, work: OutVector) -> float:
    return _least_weight(
        _floats(weights, 0, (1, len(weights))), low, high, _floats(work, _SUM, (1,))
    )


@subroutine
def _by_trial(
    source: Source, work: OutVector, out: OutTable, n: int, weights: Vector, total_alpha: float
) -> None:
    bits = urn.table_bits(len(weights))
    size = 1 << bits
    shares, pending = _floats(work, _ARRAYS, (size,)), _integers(work, _ARRAYS + size, (size,))
    table = _integers(work, _ARRAYS + 2 * size, (size,))
    _build_table(weights, work[_SUM], bits, shares, pending, table)
    span, scratch, seed = _begin(source, len(out), work, 3 * size)
    _draw_by_trial(
        span, scratch, seed, out, _as_rows(work, n, weights)[0], n, table, bits, total_alpha
    )


@kernel
def multinomial(source: Source, work: OutVector, out: OutTable, n: int, p: Vector) -> bool:
    tolerance = sum_tolerance(len(p))
    if not (0 <= n <= MAX_TRIALS and _survey(p, 1 - tolerance, 1 + tolerance, work) >= 0.0):
        return False
    if urn.is_faster(n, len(p), False):
        _by_trial(source, work, out, n, p, 0.0)
    else:
        span, scratch, seed = _begin(source, len(out), work, 0)
        trials, weights = _as_rows(work, n, p)
        _draw_multinomial(span, scratch, seed, out, trials, counts.words_each(n), weights, False)
    return True


@kernel
def proportions(source: Source, work: OutVector, out: OutMatrix, alpha: Vector) -> bool:
    """The Dirichlet law."""
    least = _survey(alpha, SMALLEST, LARGEST, work)
    if least < 0.0:
        return False
    span, scratch, seed = _begin(source, len(out), work, 0)
    _draw_dirichlet(span, scratch, seed, out, _floats(alpha, 0, (1, len(alpha))), least < 1.0)
    return True


@kernel
def dirichlet_multinomial(
    source: Source, work: OutVector, out: OutTable, n: int, alpha: Vector
) -> bool:
    least = _survey(alpha, SMALLEST, LARGEST, work)
    if not (0 <= n <= MAX_TRIALS and least >= 0.0):
        return False
    if urn.is_faster(n, len(alpha), True):
        _by_trial(source, work, out, n, alpha, work[_SUM])
    else:
        span, scratch, seed = _begin(source, len(out), work, 0)
        trials, weights = _as_rows(work, n, alpha)
        _draw_compound(span, scratch, seed, out, trials, counts.words_each(n), weights, least < 1.0)
    return True
