"""Log-densities and distribution functions of the Clayton, Gumbel and Frank copulas.

The densities are those of Hofert, Mächler and McNeil (2012), "Likelihood inference for Archimedean
copulas in high dimensions under known margins", with every sum scaled by its largest term, and
every polynomial in a form whose coefficients are positive.
"""

import math
from typing import NamedTuple

from ...blocks import Block, Points
from ...compiler.arena import Arena, new_floats, new_scratch, release_gil
from ...compiler.functions import implements, inline, kernel, subroutine
from ...compiler.hints import Floats, Memory, Tile, Vector
from ...compiler.memory import load, read, store
from ...compiler.python import tally
from ...compiler.types import LANES
from ...compiler.vectors import (
    any_lane,
    floats,
    fma,
    lane_numbers,
    maximum,
    minimum,
    to_floats,
    where,
)
from ...maths.elementary import (
    TINY,
    add_exactly,
    exp,
    exp_moderate,
    exp_pair,
    expm1,
    log,
    log1p,
    log_near,
)
from ...maths.extended import UNIT, power
from ...maths.special import softplus
from ...run import log_density
from .archimedean import log_one_minus_exp
from .cube import Edges, log_minus_log, minus_log, take_folded, unfold

INDEPENDENT, CLAYTON, GUMBEL, FRANK = range(4)
_LINEAR_FROM = 40.0  # beyond this a, -log(1 - exp(-a)) is exp(-a) to rounding
_NO_TERM = -1e300  # the log of a coefficient of 0


class Archimedean(NamedTuple):
    family: int
    is_cdf: bool  # whether it stands for the distribution function, in place of the log-density
    theta: float
    constant: float  # of the log-density
    logs: Vector  # see `log_coefficients`


@kernel
def log_coefficients(arena: Arena, family: int, theta: float, count: int) -> Vector:
    """The logs of the density's polynomial: the last row of a triangle whose terms never cancel.

    From c[1, 0] = 1, it is ``c[n + 1, k] = stay c[n, k] + rise c[n, k - 1]``. Gumbel's comes from
    differentiating its generator once more. Frank's numbers are Euler's, as in a polylogarithm.
    """
    logs, row, operations = new_floats(arena, (count,)), new_scratch(arena, count + 1 + LANES), 0.0
    release_gil(arena)
    for i in range(len(row)):
        row[i] = 0.0 if i == 1 else _NO_TERM
    for n in range(1, count):
        operations = tally(operations + 10 * n)
        for first in range(n // LANES * LANES, -1, -LANES):
            k = to_floats(lane_numbers() + first)
            same = load(row, first + 1)
            before = load(row, first)
            stay = n * (theta - 1.0) + (n - 1 - k) if family == GUMBEL else k + 1.0
            rise = floats(1.0) if family == GUMBEL else n + 1 - k
            ratio = exp_moderate(-abs(same - before))
            total = where(same > before, fma(rise, ratio, stay), fma(stay, ratio, rise))
            store(row, first + 1, maximum(same, before) + log(maximum(total, TINY)))
    for i in range(count):
        logs[i] = row[i + 1]
    return logs


@subroutine
def log_polynomial(logs: Memory, log_x: Floats) -> tuple[Floats, Floats]:
    """The log of the polynomial whose coefficients, from the constant up, have the given logs.

    Its slope in `log_x` comes too.
    """
    top, total, degrees = floats(-math.inf), floats(0.0), floats(0.0)
    for k in range(logs.size):
        top = maximum(top, fma(log_x, float(k), read(logs, k)))
    for k in range(logs.size):
        term = exp_moderate(fma(log_x, float(k), read(logs, k)) - top)
        total, degrees = total + term, fma(term, float(k), degrees)
    return top + log(total), degrees / total


@inline
def _to_minus_logs(u: Tile, s: int) -> tuple[Floats, Floats]:
    """Replace a strip by -log(u), and return the sum and the largest."""
    total = top = floats(0.0)
    for k in range(u.rows):
        value = u[k, s] = minus_log(u[k, s])
        total, top = total + value, maximum(top, value)
    return total, top


@subroutine
def _exact_base(first: Floats, second: Floats, theta: float) -> Floats:
    """u^-theta + v^-theta - 1, near the edge of the support, where it cancels."""
    (a, a_low), (b, b_low) = power(first, -theta), power(second, -theta)
    total, lost = add_exactly(a, a_low + b_low, b)
    return ((total - UNIT) + lost) / UNIT


@inline
def _negative_clayton(law: Archimedean, u: Tile, s: int) -> Floats:
    """In two dimensions."""
    theta, first, second = law.theta, unfold(u[0, s]), unfold(u[1, s])
    total, top = _to_minus_logs(u, s)
    value, excess = exp_pair(theta * top)
    other = expm1(theta * minimum(u[0, s], u[1, s]))
    base, cancels = value + other, (abs(value + other) < 1e-6 * value) & (value > 1e-8)
    if any_lane(cancels):
        base = where(cancels, _exact_base(first, second, theta), base)
    log_base = log_near(maximum(base, TINY), excess + other)
    if law.is_cdf:
        return where(base > 0.0, exp(log_base / -theta), 0.0)
    value = fma(total, 1.0 + theta, law.constant) - (2.0 + 1.0 / theta) * log_base
    return where(base > 0.0, value, -math.inf)


@inline
def _clayton(law: Archimedean, u: Tile, s: int) -> Floats:
    theta, constant, (total, top) = law.theta, law.constant, _to_minus_logs(u, s)
    excess, gaps = (1 - u.rows) * expm1(-theta * top), floats(0.0)
    for k in range(u.rows):
        excess += expm1(theta * (u[k, s] - top))
        gaps += u[k, s] - top
    log_rest = log1p(excess)
    if law.is_cdf:
        return exp(-top - log_rest / theta)
    return constant + fma(gaps, theta, total - top) - (u.rows + 1.0 / theta) * log_rest


@inline
def _gumbel(law: Archimedean, u: Tile, s: int) -> Floats:
    total = top = powers = ratios = floats(0.0)
    theta, logs, log_top = law.theta, law.logs, floats(-math.inf)
    for k in range(u.rows):
        value = minus_log(u[k, s])
        log_value = u[k, s] = log_minus_log(u[k, s])
        total, top, log_top = total + value, maximum(top, value), maximum(log_top, log_value)
    for k in range(u.rows):
        ratio = u[k, s] - log_top
        powers, ratios = powers + exp_moderate(theta * ratio), ratios + ratio
    log_powers = log(powers)
    norm = top * exp_moderate(log_powers / theta)
    if law.is_cdf:
        return exp(-norm)
    log_norm = log_top + log_powers / theta
    factors = fma(ratios, theta - 1.0, total - norm) - u.rows * (log_top + log_powers)
    return factors + log_norm + log_polynomial(logs, log_norm)[0]


@subroutine
def _frank_exponent(strength: float, shift: Floats, u: Tile, s: int) -> Floats:
    """-log(1 - exp(-strength C)), times exp(shift)."""
    total = (u.rows - 1) * log_one_minus_exp(strength - shift)
    for k in range(u.rows):
        total -= log_one_minus_exp(maximum(fma(u[k, s], strength, -shift), TINY))
    return total


@inline
def _frank_pair(theta: float, constant: float, u: Tile, s: int) -> Floats:
    """The log-density in two dimensions, with a denominator whose terms are positive."""
    strength = abs(theta)
    first = unfold(u[0, s] if theta > 0.0 else -u[0, s])
    second = unfold(u[1, s])
    high, gap = maximum(first, second), strength * abs(first - second)
    root = -fma(exp_moderate(-gap), expm1(strength * (high - 1.0)), expm1(-strength * high))
    return fma(log(root), -2.0, constant - gap)


@inline
def _frank(law: Archimedean, u: Tile, s: int) -> Floats:
    _, _, theta, constant, logs = law
    strength, least, total = abs(theta), floats(1.0), floats(0.0)
    for k in range(u.rows):
        value = u[k, s] = unfold(u[k, s])
        least, total = minimum(least, value), total + value
    if theta < 0.0:  # the distribution function, in two dimensions
        growth = strength * (total - 1.0) - _frank_exponent(strength, floats(0.0), u, s)
        value = softplus(growth) / strength
        return minimum(
            where(growth < -_LINEAR_FROM, exp(growth - math.log(strength)), value), least
        )
    shift = maximum(strength * least - _LINEAR_FROM, 0.0)
    exponent = _frank_exponent(strength, shift, u, s)
    log_rest = log_one_minus_exp(maximum(exponent, TINY))
    if law.is_cdf:
        value = where(
            exponent > _LINEAR_FROM,
            exp(-exponent - math.log(strength)),
            (shift - log_rest) / strength,
        )
        return minimum(value, least)
    gaps = fma(total, strength, -u.rows * shift)
    return constant - gaps - u.rows * log_rest + log_polynomial(logs, -exponent)[0]


@implements(log_density)
def _evaluate(law: Archimedean, points: Points, block: Block, result: Tile) -> None:
    edges = Edges(law.family != CLAYTON and law.family != GUMBEL, law.family != GUMBEL)
    u = take_folded(points, block, edges, law.is_cdf, result)
    for s in range(u.strips):
        if law.family == CLAYTON:
            value = _clayton(law, u, s) if law.theta > 0.0 else _negative_clayton(law, u, s)
        elif law.family == GUMBEL:
            value = _gumbel(law, u, s)
        elif law.family == FRANK and u.rows == 2 and not law.is_cdf:
            value = _frank_pair(law.theta, law.constant, u, s)
        elif law.family == FRANK:
            value = _frank(law, u, s)
        else:
            value = floats(law.is_cdf)
            for k in range(u.rows):
                value *= unfold(u[k, s])
        if law.is_cdf:
            result[s] = where(result[s] == 0.0, minimum(value, 1.0), maximum(0.0, result[s]))
        else:
            result[s] = where(result[s] == 0.0, value, result[s])
