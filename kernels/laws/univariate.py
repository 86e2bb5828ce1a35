"""The Generator's laws of one number. Each parameter has one value, or one for each row.

Their records hold raw parameters. What `checked` refuses goes to NumPy, to be drawn or explained.
"""

import math
from typing import Any, NamedTuple

from ..blocks import Block, clear, offsets_from, pick, store_rows, take
from ..compiler.arena import Arena, new_scratch
from ..compiler.functions import generic, implements, inline, kernel, subroutine
from ..compiler.hints import Floats, OutRows, Record, Tile, Vector
from ..compiler.memory import gather, load, part, reshape, store
from ..compiler.python import Source, require
from ..compiler.types import LANES
from ..compiler.vectors import as_words, floats, fma, lane_numbers, minimum, sqrt, where, words
from ..inputs import LARGEST, all_within
from ..maths.elementary import exp, log, to_words
from ..run import Plan, Team, draw, fill, plan
from ..variates.binomial import SMALL_N, Binomial
from ..variates.bits import FIRST, SECOND, THIRD, Stream, group_rows, take_random, uniform
from ..variates.counting import INVERSION_BELOW, Trials, attempt, retry
from ..variates.gamma import to_exponentials, to_gammas
from ..variates.normal import to_normals
from ..variates.poisson import LARGEST_MEAN, Poisson
from .simplex import LARGEST_MASS, LEAST_MASS, MAX_TRIALS


class Normals(NamedTuple):
    loc: Vector
    scale: Vector


class LogNormals(NamedTuple):
    loc: Vector
    scale: Vector


class Gammas(NamedTuple):
    shape: Vector
    scale: Vector


class ChiSquares(NamedTuple):
    df: Vector


class Betas(NamedTuple):
    a: Vector
    b: Vector


class Students(NamedTuple):
    df: Vector


class Binomials(NamedTuple):
    n: Vector
    p: Vector


class Poissons(NamedTuple):
    mean: Vector


class NegativeBinomials(NamedTuple):
    n: Vector
    p: Vector


class _Checked(NamedTuple):
    law: Record
    # Whether every row takes one more word: if any gamma's shape is small, or any count is large.
    extra_word: bool


@generic
def _check(law: Any) -> bool:
    """Refuse bad parameters, and say whether good ones need an extra word."""
    raise NotImplementedError


@generic
def _take_values(law: Any, extra_word: bool, stream: Stream, block: Block) -> Tile:
    raise NotImplementedError


@kernel
def values(
    arena: Arena,
    source: Source,
    first: int,
    out: OutRows,
    law: Record,
    extra_word: bool,
    team: Team,
) -> bool:
    """Fill `out`, whatever its shape, with the stream's values from `first` on.

    It returns whether the rows took an extra word. The pieces of one call must all take it if any does.
    """
    checked = _Checked(law, _check(law) | extra_word)
    draw(arena, checked, source, first, reshape(out, (out.size, 1)), 1, team)
    return checked.extra_word


@implements(plan)
def _plan(checked: _Checked, dim: int) -> Plan:
    return Plan(3.0, 6, group_rows(1), False, 0)


@implements(fill)
def _fill(checked: _Checked, stream: Stream, block: Block, out: OutRows) -> None:
    store_rows(_take_values(checked.law, checked.extra_word, stream, block), block, out)


@inline
def _at(parameter: Vector, block: Block, s: int) -> Floats:
    """For a strip. Spare lanes repeat its first."""
    first = block.row + s * LANES
    if len(parameter) == 1:
        return floats(parameter[0])
    if first + LANES <= len(parameter):
        return load(parameter, first)
    return gather(parameter, offsets_from(first, len(parameter)), 0)


@implements(_check)
def _check_normals(law: Normals | LogNormals) -> bool:
    require(all_within(law.loc, -LARGEST, LARGEST) and all_within(law.scale, 0.0, LARGEST))
    return False


@implements(_take_values)
def _take_normals(law: Normals, small: bool, stream: Stream, block: Block) -> Tile:
    x = to_normals(stream, block, 0, take_random(stream, block, FIRST, 1))
    if len(law.loc) + len(law.scale) > 2 or law.loc[0] != 0.0 or law.scale[0] != 1.0:
        for s in range(x.strips):
            x[s] = fma(x[s], _at(law.scale, block, s), _at(law.loc, block, s))
    return x


@implements(_take_values)
def _take_log_normals(law: LogNormals, small: bool, stream: Stream, block: Block) -> Tile:
    x = _take_values(Normals(law.loc, law.scale), small, stream, block)
    for s in range(x.strips):
        x[s] = exp(x[s])
    return x


@subroutine
def _take_shapes(parameter: Vector, unit: float, block: Block) -> Vector:
    """The block's own, in this unit. Beyond the limit, a gamma's spread is far below rounding."""
    if len(parameter) == 1:
        shape = new_scratch(block.arena, 1)
        shape[0] = min(unit * parameter[0], LARGEST_MASS)
        return shape
    shapes = new_scratch(block.arena, block.width)
    for s in range(block.members.strips):
        store(shapes, s * LANES, minimum(unit * _at(parameter, block, s), LARGEST_MASS))
        block.members[s] = lane_numbers() + s * LANES
    return shapes


@subroutine
def _take_gammas(
    shapes: Vector, small: bool, stream: Stream, block: Block, k: int
) -> tuple[Tile, Tile]:
    """The row's k-th gamma; and if `small`, the log of the factor that it still needs."""
    purpose = THIRD if k else FIRST
    if len(shapes) == 1 and shapes[0] == 1.0:
        bits = take_random(stream, block, purpose, 1)
        return to_exponentials(bits, take(block, 1)), clear(bits) if small else bits
    bits, gammas = take_random(stream, block, purpose, 2 + small), take(block, 1)
    by_lane = Block(
        block.arena, block.row, 1, block.used, block.width, 1, -1, block.members, block.spare
    )
    normals = to_normals(stream, block, k, part(bits, 0, 1))
    to_gammas(stream, by_lane, shapes, k, normals, part(bits, 1, 1), gammas)
    for s in range(gammas.strips if small else 0):
        shape = pick(shapes, by_lane, 0, s)
        normals[s] = where(shape < 1.0, log(uniform(as_words(bits[2, s]))) / shape, 0.0)
    return gammas, normals


@inline
def _take_whole_gammas(
    parameter: Vector, unit: float, small: bool, stream: Stream, block: Block
) -> Tile:
    gammas, logs = _take_gammas(_take_shapes(parameter, unit, block), small, stream, block, 0)
    for s in range(gammas.strips if small else 0):
        gammas[s] *= exp(logs[s])
    return gammas


@inline
def _any_below(parameter: Vector, limit: float, most: float) -> bool:
    """It requires valid shapes, up to the `most`."""
    small = not all_within(parameter, limit, most)
    require(not small or all_within(parameter, LEAST_MASS, most))
    return small


@implements(_check)
def _check_chi_squares(law: ChiSquares) -> bool:
    return _any_below(law.df, 2.0, LARGEST_MASS)


@implements(_take_values)
def _take_chi_squares(law: ChiSquares, small: bool, stream: Stream, block: Block) -> Tile:
    x = _take_whole_gammas(law.df, 0.5, small, stream, block)
    for s in range(x.strips):
        x[s] += x[s]
    return x


@implements(_check)
def _check_gammas(law: Gammas) -> bool:
    require(all_within(law.scale, 0.0, LARGEST))
    return _any_below(law.shape, 1.0, LARGEST_MASS)


@implements(_take_values)
def _take_scaled_gammas(law: Gammas, small: bool, stream: Stream, block: Block) -> Tile:
    x = _take_whole_gammas(law.shape, 1.0, small, stream, block)
    for s in range(x.strips):
        x[s] *= _at(law.scale, block, s)
    return x


@implements(_check)
def _check_betas(law: Betas) -> bool:
    return _any_below(law.a, 1.0, LARGEST_MASS) | _any_below(law.b, 1.0, LARGEST_MASS)


@implements(_take_values)
def _take_betas(law: Betas, small: bool, stream: Stream, block: Block) -> Tile:
    x, x_logs = _take_gammas(_take_shapes(law.a, 1.0, block), small, stream, block, 0)
    y, y_logs = _take_gammas(_take_shapes(law.b, 1.0, block), small, stream, block, 1)
    for s in range(x.strips if small else 0):  # only the ratio of the factors counts
        gap = x_logs[s] - y_logs[s]
        factor = exp(-abs(gap))
        x[s], y[s] = x[s] * where(gap < 0.0, factor, 1.0), y[s] * where(gap < 0.0, 1.0, factor)
    for s in range(x.strips):
        x[s] /= x[s] + y[s]
    return x


@implements(_check)
def _check_students(law: Students) -> bool:
    return _any_below(law.df, 2.0, math.inf)


@implements(_take_values)
def _take_students(law: Students, small: bool, stream: Stream, block: Block) -> Tile:
    gammas, logs = _take_gammas(_take_shapes(law.df, 0.5, block), small, stream, block, 0)
    x = to_normals(stream, block, 1, take_random(stream, block, THIRD, 1))
    for s in range(x.strips):
        x[s] *= sqrt(minimum(0.5 * _at(law.df, block, s), LARGEST_MASS) / gammas[s])
        if small:  # in two halves, so that a draw overflows only where its true value does
            root = exp(minimum(-0.25 * logs[s], 708.0))
            x[s] = x[s] * root * root
    return x


@inline
def _take_counts(method: Any, n: Tile, chances: Tile, stream: Stream, block: Block) -> Tile:
    bits, counts = take_random(stream, block, SECOND, 2 - method.one_word), take(block, 1)
    trials = Trials(method, n, chances, n, bits, part(bits, bits.rows - 1, 1))
    attempt(method, trials, False, counts)
    retry(stream, block, 0, trials, counts)
    return counts


@implements(_check)
def _check_binomials(law: Binomials) -> bool:
    small = all_within(law.n, 0.0, float(SMALL_N))
    # A larger integer may have been rounded to 2^53.
    require((small or all_within(law.n, 0.0, MAX_TRIALS - 1.0)) and all_within(law.p, 0.0, 1.0))
    return not small


@implements(_take_values)
def _take_binomials(law: Binomials, large: bool, stream: Stream, block: Block) -> Tile:
    if len(law.n) == 1 and law.n[0] == 1.0:
        x = take_random(stream, block, SECOND, 1)
        for s in range(x.strips):
            x[s] = where(uniform(as_words(x[s])) < _at(law.p, block, s), words(1), 0)
        return x
    n, p = take(block, 1), take(block, 1)
    for s in range(n.strips):
        n[s], p[s] = _at(law.n, block, s), minimum(_at(law.p, block, s), 1.0 - _at(law.p, block, s))
    x = _take_counts(Binomial(not large), n, p, stream, block)
    for s in range(x.strips):
        x[s] = to_words(where(_at(law.p, block, s) > 0.5, n[s] - x[s], x[s]))
    return x


@inline
def _to_poissons(means: Tile, small: bool, stream: Stream, block: Block) -> Tile:
    x = _take_counts(Poisson(small), means, means, stream, block)
    for s in range(x.strips):
        x[s] = to_words(x[s])
    return x


@implements(_check)
def _check_poissons(law: Poissons) -> bool:
    small = all_within(law.mean, 0.0, INVERSION_BELOW - 1e-9)
    require(small or all_within(law.mean, 0.0, LARGEST_MEAN))
    return not small


@implements(_take_values)
def _take_poissons(law: Poissons, large: bool, stream: Stream, block: Block) -> Tile:
    means = take(block, 1)
    for s in range(means.strips):
        means[s] = _at(law.mean, block, s)
    return _to_poissons(means, not large, stream, block)


@implements(_check)
def _check_negative_binomials(law: NegativeBinomials) -> bool:
    """A gamma stays below 2 n + 1000, and so each Poisson's mean within its range."""
    valid = all_within(law.p, 0.0, 1.0)
    for i in range(max(len(law.n), len(law.p))):
        n, p = law.n[min(i, len(law.n) - 1)], law.p[min(i, len(law.p) - 1)]
        valid &= (2.0 * n + 1000.0) * (1.0 - p) <= LARGEST_MEAN * p
    require(valid)
    return _any_below(law.n, 1.0, LARGEST_MASS)


@implements(_take_values)
def _take_negative_binomials(
    law: NegativeBinomials, small: bool, stream: Stream, block: Block
) -> Tile:
    means = _take_whole_gammas(law.n, 1.0, small, stream, block)
    for s in range(means.strips):
        means[s] *= (1.0 - _at(law.p, block, s)) / _at(law.p, block, s)
    return _to_poissons(means, False, stream, block)
