"""The normal, t and skew-normal laws: x = loc + root z, for standard normals z."""

import math
from typing import Any, NamedTuple

from ..blocks import Block, pick, store_shifted
from ..compiler.arena import Arena, new_floats
from ..compiler.functions import implements, inline, kernel, subroutine
from ..compiler.hints import Factor, Floats, Matrix, OutRows, Tile, Vector
from ..compiler.memory import read
from ..compiler.python import require
from ..compiler.vectors import any_lane, fma, minimum, sqrt, where
from ..factors.interface import colour, normal_count, store_coloured
from ..maths.elementary import exp_moderate
from ..run import Plan, fill, plan
from ..variates.bits import Stream
from ..variates.gamma import gamma_row, log_power_base
from ..variates.normal import take_normals

LEAST_DF, LARGEST_DF = 1e-300, 1e300  # they leave room to square, invert and take log-gammas


class Normal(NamedTuple):
    loc: Matrix
    factor: Factor


class Student(NamedTuple):
    loc: Matrix
    factor: Factor
    df: Vector
    half_df: Vector  # at most `LARGEST_DF` / 2, where the chi-square's spread is far below rounding
    spread: Vector  # multiplies the factor's root, so that a batch of conditionals can share one
    mixed: bool  # unless df is infinite, and then the draws are the normal's


class SkewNormal(NamedTuple):
    loc: Matrix
    factor: Factor
    tilt: Matrix  # weights on x - loc. The last column divides the others, which keeps all finite.


@subroutine
def _require_vectors(vectors: Matrix, dim: int) -> None:
    valid = vectors.shape[1] == dim
    for i in range(vectors.size):
        valid &= abs(read(vectors, i)) < math.inf
    require(valid)


@kernel
def prepare_normal(arena: Arena, loc: Matrix, factor: Factor) -> Normal:
    _require_vectors(loc, factor.dim)
    return Normal(loc, factor)


@kernel
def prepare_student(
    arena: Arena, loc: Matrix, factor: Factor, df: Vector, spread: Vector
) -> Student:
    _require_vectors(loc, factor.dim)
    half_df = new_floats(arena, df.shape)
    for i in range(len(df)):
        require(df[i] >= LEAST_DF)
        half_df[i] = 0.5 * min(df[i], LARGEST_DF)
    return Student(loc, factor, df, half_df, spread, len(df) != 1 or df[0] < math.inf)


@kernel
def prepare_skew_normal(
    arena: Arena, loc: Matrix, factor: Factor, variances: Matrix, alpha: Matrix
) -> SkewNormal:
    dim = factor.dim
    _require_vectors(loc, dim)
    _require_vectors(alpha, dim)
    tilt = new_floats(arena, (len(alpha) if len(variances) == 1 else len(variances), dim + 1))
    for row in range(len(tilt)):
        i, j, largest = min(row, len(alpha) - 1), min(row, len(variances) - 1), 1.0
        for k in range(dim):
            largest = max(largest, abs(alpha[i, k]))
        for k in range(dim):
            tilt[row, k] = (
                alpha[i, k] / largest / math.sqrt(variances[j, k]) if variances[j, k] else 0.0
            )
        tilt[row, dim] = 1.0 / largest
    return SkewNormal(loc, factor, tilt)


@inline
def plan_beside(factor: Factor, cost: float) -> Plan:
    """The factor's plan, with the cost of the law's own work for each component."""
    own = plan(factor, factor.dim)
    return Plan(own.cost + cost * factor.dim, own.values, own.width, own.by_member, own.alone)


@implements(plan)
def _plan(law: Normal | Student | SkewNormal, dim: int) -> Plan:
    return plan_beside(law.factor, 2.0)


@implements(fill)
def _fill_normal(law: Normal, stream: Stream, block: Any, out: OutRows) -> None:
    z = take_normals(block, stream, normal_count(law.factor), 0)
    store_coloured(law.factor, block, law.loc, z, out)


@subroutine
def _divide_by_chi(law: Student, stream: Stream, block: Block, gammas: Tile, x: Tile) -> None:
    """x *= spread / sqrt(chi2(df) / df)."""
    for s in range(x.strips):
        shape = pick(law.half_df, block, 0, s)
        scale = sqrt(shape / gammas[s]) * pick(law.spread, block, 0, s)
        if any_lane(shape < 1.0):
            # The further factor U^(-1 / 2a) is applied as two finite halves. Then a draw
            # overflows only where its true value does, and a zero never meets an infinity.
            power = log_power_base(stream, s) / (-4.0 * shape)
            half = where(shape < 1.0, exp_moderate(minimum(power, 708.0)), 1.0)
            for k in range(x.rows):
                x[k, s] = x[k, s] * half * scale * half
        else:
            for k in range(x.rows):
                x[k, s] = x[k, s] * scale


@implements(fill)
def _fill_student(law: Student, stream: Stream, block: Block, out: OutRows) -> None:
    count = normal_count(law.factor)
    z = take_normals(block, stream, count + law.mixed, int(law.mixed))
    x = colour(law.factor, block, z)
    if law.mixed:
        _divide_by_chi(law, stream, block, gamma_row(stream, block, law.half_df, z, count), x)
    store_shifted(block, law.loc, x, out)


@inline
def tilted(tilt: Matrix, block: Block, x: Tile, s: int, total: Floats) -> Floats:
    for k in range(x.rows):
        total = fma(pick(tilt, block, k, s), x[k, s], total)
    return total


@implements(fill)
def _fill_skew_normal(law: SkewNormal, stream: Stream, block: Block, out: OutRows) -> None:
    """Negate a normal draw where a further normal exceeds its tilt (Azzalini and Capitanio 1999, prop. 1)."""
    count = normal_count(law.factor)
    z = take_normals(block, stream, count + 1, 0)
    x = colour(law.factor, block, z)
    for s in range(x.strips):
        margin = tilted(law.tilt, block, x, s, -pick(law.tilt, block, x.rows, s) * z[count, s])
        sign = where(margin < 0.0, -1.0, 1.0)
        for k in range(x.rows):
            x[k, s] = x[k, s] * sign
    store_shifted(block, law.loc, x, out)
