"""Rosenblatt's (1952) transform of the Clayton, Gumbel and Frank copulas, and its inverse.

Given m components, the next one's distribution function is the ratio of the generator's m-th
derivatives, after and before its term joins their sum (Hofert, Mächler and McNeil 2012).

A *level* stands for that sum. With C for the copula of the components so far, it is -log C for
Clayton's, log(-log C) for Gumbel's, and theta C for Frank's. The next component has a *position* y,
which rises with it over all reals. For Clayton's and Gumbel's, the sum (plus 1 for Clayton's) grows
by the factor ``1 + exp(-y)``. For Frank's, y is the logit of the factor by which
``1 - exp(-theta C)`` falls. So nothing overflows at any theta, and both tails stay accurate.
"""

import math
from typing import NamedTuple

from ...blocks import Block, Points, take
from ...compiler.functions import implements, inline, subroutine
from ...compiler.hints import Floats, Matrix, Tile, Vector
from ...compiler.memory import column_of
from ...compiler.vectors import any_lane, floats, fma, maximum, minimum, where
from ...maths.elementary import TINY, exp, expm1, log, log1p, log_near
from ...maths.special import softplus
from ...run import Plan, log_density, plain_plan, plan
from .archimedean import log_one_minus_exp
from .archimedean_density import CLAYTON, FRANK, GUMBEL, INDEPENDENT, log_polynomial
from .cube import Edges, as_result, fold_minus_log, log_minus_log, minus_log, take_folded, unfold

_MOST_STEPS = 200  # Newton's method takes about five, and bisection a few dozen
# A change in the log of a polynomial's terms, below which the trapezoid rule gives that of the
# polynomial to 1e-11, and a difference of two values would give it to less.
_SHORT_STEP = 1e-5
_FARTHEST_LOG = 1000.0  # an upper tail beyond any float, whose log still leaves 13 digits of a sum


class ArchimedeanChain(NamedTuple):
    """It maps the components after the `known` ones."""

    family: int
    theta: float
    logs: Matrix  # row m - 1 has the `log_coefficients` of the m-th derivative
    known: Vector  # folded
    inverse: bool
    # If there is one, the first uniform is moved into this folded range, and its component is left out.
    within: Vector
    signed: bool  # whether the results are signed tails; see `cube.as_result`


class ArchimedeanOrthant(NamedTuple):
    """This maps a folded point to the factors of the chance that components are at most their values.

    That chance is given the first `known` components, which have no result. Each other's result is
    minus the log of its own chance, given also that the earlier ones are at most theirs.
    """

    family: int
    theta: float
    logs: Matrix
    known: int


@implements(plan)
def _plan(job: ArchimedeanChain, dim: int) -> Plan:
    return plain_plan(dim * (20.0 + 2.0 * dim) * (5 if job.inverse else 1), dim)


@implements(plan)
def _plan_orthant(job: ArchimedeanOrthant, dim: int) -> Plan:
    return plain_plan(dim * (20.0 + 4.0 * job.known), dim)


@subroutine
def _log_rest(a: Floats) -> Floats:
    return log_one_minus_exp(maximum(a, TINY))


@subroutine
def _position(family: int, theta: float, level: Floats, folded: Floats) -> Floats:
    if family == FRANK:
        u, rest = unfold(folded), unfold(-folded)
        return fma(theta, u, _log_rest(theta * u) - _log_rest(theta * rest))
    if family == GUMBEL:
        return theta * (level - log_minus_log(folded))
    x = minus_log(folded)
    return theta * (level - x) - _log_rest(theta * x)


@subroutine
def _frank_level(log_share: Floats, log_rest: Floats, level: Floats) -> Floats:
    """``-log(1 - share * (1 - exp(-level)))``, from the logs of the share and of 1 less it."""
    small = exp(log_share + _log_rest(level))
    large = -log_rest - softplus(log_share - log_rest - level)
    return where(small < 0.5, -log1p(-minimum(small, 0.5)), large)


@subroutine
def _component(family: int, theta: float, level: Floats, y: Floats) -> Floats:
    """Return the folded component at a position."""
    if family == FRANK:
        below = _frank_level(-softplus(-y), -softplus(y), floats(theta)) / theta
        above = softplus(theta + _log_rest(floats(theta)) - softplus(y)) / theta
        return where(below < above, maximum(below, TINY), -maximum(above, TINY))
    if family == GUMBEL:
        return fold_minus_log(exp(level - y / theta))
    return fold_minus_log(softplus(fma(level, theta, -y)) / theta)


@inline
def _first_level(family: int, theta: float, folded: Floats) -> Floats:
    if family == FRANK:
        return maximum(theta * unfold(folded), TINY)
    return log_minus_log(folded) if family == GUMBEL else minus_log(folded)


@subroutine
def _next_level(family: int, theta: float, level: Floats, y: Floats) -> Floats:
    if family == FRANK:
        return maximum(_frank_level(-softplus(-y), -softplus(y), level), TINY)
    return level + softplus(-y) / theta


class _Derivative(NamedTuple):
    """This is the generator's m-th derivative at a level, with the logs and slope of its polynomial."""

    family: int
    theta: float
    m: int
    level: Floats
    log_argument: Floats
    log_value: Floats
    degree: Floats


@inline
def _coefficients(family: int, logs: Matrix, m: int) -> Tile:
    count = 1 if family == CLAYTON else max(m if family == GUMBEL else m - 1, 1)
    return column_of(logs, max(0, min(m, len(logs)) - 1) * logs.shape[1], count)


@subroutine
def _derivative(family: int, theta: float, m: int, logs: Tile, level: Floats) -> _Derivative:
    argument = _log_rest(level) if family == FRANK else level
    value, degree = log_polynomial(logs, argument)
    return _Derivative(family, theta, m, level, argument, value, degree)


@subroutine
def _polynomial_change(at: _Derivative, logs: Tile, step: Floats) -> tuple[Floats, Floats]:
    """Return how far the polynomial's log moves with a step in its argument's, and its slope there."""
    value, degree = log_polynomial(logs, at.log_argument + step)
    is_short = abs(step) * logs.size < _SHORT_STEP
    return where(is_short, 0.5 * step * (degree + at.degree), value - at.log_value), degree


@subroutine
def _surprise(at: _Derivative, logs: Tile, y: Floats) -> tuple[Floats, Floats]:
    """Return minus the log of the derivative's ratio across a component, and minus its slope in y."""
    theta, m, level, growth = at.theta, at.m, at.level, softplus(-y)
    slope = -expm1(-growth)
    if at.family == CLAYTON:
        return growth * (1.0 / theta + m), slope * (1.0 / theta + m)
    if at.family == GUMBEL:
        rise = growth / theta
        change, degree = _polynomial_change(at, logs, rise)
        after = exp(minimum(level + rise, 600.0))
        excess = -after * expm1(-rise)
        surprise = fma(growth, m, excess - rise) - change if m else excess
        return surprise, slope * (m + (after - 1.0 - degree) / theta)
    fall = softplus(at.log_argument + level - growth - y)  # of the level
    if not m:  # the generator itself is the level over theta
        near = -log1p(-minimum(fall / level, 0.5))
        far = log(level) - log(_next_level(FRANK, theta, level, y))
        return where(fall < 0.5 * level, near, far), slope
    change, degree = _polynomial_change(at, logs, -growth)
    return fma(fall, m, growth) - change, slope * (1.0 + degree) - m * expm1(-fall) * exp(-growth)


@subroutine
def _solve(at: _Derivative, logs: Tile, wanted: Floats) -> Floats:
    """The position with the wanted `_surprise`. Its log is nearly linear, which suits Newton's method."""
    rise = wanted / (at.m + (1.0 / at.theta if at.family == CLAYTON else 0.0))
    y = -rise - _log_rest(rise)
    if at.family == FRANK:
        y += maximum(at.log_argument + at.level, 0.0)
    low, high, moving = floats(-math.inf), floats(math.inf), (wanted > 0.0) & (at.family != CLAYTON)
    for _ in range(_MOST_STEPS):
        if not any_lane(moving):
            break
        surprise, slope = _surprise(at, logs, y)
        surprise = maximum(surprise, TINY)
        low, high = where(surprise > wanted, y, low), where(surprise > wanted, high, y)
        step, longest = (
            (log(surprise) - log(wanted)) * surprise / maximum(slope, TINY),
            abs(y) + 30.0,
        )
        step = minimum(maximum(step, -longest), longest)
        step = where((y + step >= low) & (y + step <= high), step, 0.5 * (low + high) - y)
        y = where(moving, y + step, y)
        moving &= abs(step) > fma(abs(y), 4e-16, 1e-9)
    return y


@subroutine
def _negative_clayton_base(theta: float, first: Floats, second: Floats) -> Floats:
    """Return ``-log((u^a + v^a - 1) / u^a)`` for a = -theta, which is infinite off the support."""
    x, y = theta * minus_log(first), theta * minus_log(second)
    scale = exp(-x)
    excess = maximum(expm1(y) * scale, -1.0)
    base = where(x > y, (expm1(x) + exp(y)) * scale, 1.0 + excess)
    return where(base > TINY, -log_near(base, excess), math.inf)


@subroutine
def _negative_clayton(theta: float, first: Floats, given: Floats, inverse: bool) -> Floats:
    """Map the second of two folded components."""
    power = -theta / (1.0 + theta)
    if not inverse:
        base = _negative_clayton_base(theta, first, given)
        return fold_minus_log(where(base < math.inf, base / power, base))
    x, y = theta * minus_log(first), -power * minus_log(given)
    base = maximum(exp(x + y) - expm1(x), TINY)
    return fold_minus_log(log_near(base, exp(x) * expm1(y)) / theta)


@subroutine
def _follow(job: ArchimedeanChain, u: Tile, s: int) -> None:
    """Replace a strip's folded values, from the second on, by their folded images."""
    family, theta = job.family, abs(job.theta)
    level = _first_level(family, theta, -u[0, s] if job.theta < 0.0 else u[0, s])
    for m in range(1, u.rows):
        logs = _coefficients(family, job.logs, m)
        at = _derivative(family, theta, m, logs, level)
        if job.inverse and m >= len(job.known):
            y = _solve(at, logs, minus_log(u[m, s]))
            u[m, s] = _component(family, theta, level, y)
        else:
            y = _position(family, theta, level, u[m, s])
            u[m, s] = fold_minus_log(_surprise(at, logs, y)[0])
        level = _next_level(family, theta, level, y)


@inline
def _moved_between(folded: Floats, low: Floats, high: Floats) -> Floats:
    """Return the point that lies this share of the way, from whichever end of the cube is nearer."""
    below = fma(unfold(folded), unfold(high) - unfold(low), unfold(low))
    above = fma(unfold(-folded), unfold(-low) - unfold(-high), unfold(-high))
    return where(below < above, maximum(below, TINY), -maximum(above, TINY))


@implements(log_density)
def _map(job: ArchimedeanChain, points: Points, block: Block, result: Tile) -> None:
    given = take_folded(points, block, Edges(True, True), False, take(block, 1))
    known = len(job.known)
    u = take(block, known + given.rows)
    for s in range(u.strips):
        for k in range(u.rows):
            u[k, s] = floats(job.known[k]) if k < known else given[k - known, s]
        if len(job.within):
            u[known, s] = _moved_between(u[known, s], floats(job.within[0]), floats(job.within[1]))
        if job.family == CLAYTON and job.theta < 0.0:
            u[1, s] = _negative_clayton(job.theta, u[0, s], u[1, s], job.inverse)
        elif job.family != INDEPENDENT:
            _follow(job, u, s)
        for k in range(result.rows):
            result[k, s] = as_result(u[u.rows - result.rows + k, s], job.signed)


@subroutine
def _pool(job: ArchimedeanOrthant, u: Tile, s: int) -> None:
    """Replace a strip's folded values, from the second on, by their surprises under one derivative."""
    family, theta, logs = job.family, abs(job.theta), _coefficients(job.family, job.logs, job.known)
    # A negative theta is the positive one with either component reversed.
    reversed_first, reversed_second = job.theta < 0.0 < job.known, job.theta < 0.0 == job.known
    first = -u[0, s] if reversed_first else u[0, s]
    level = _first_level(family, theta, first if job.known else maximum(first, -_FARTHEST_LOG))
    for k in range(1, u.rows):
        y = _position(family, theta, level, -u[k, s] if reversed_second else u[k, s])
        surprise = _surprise(_derivative(family, theta, job.known, logs, level), logs, y)[0]
        u[k, s] = -_log_rest(surprise) if reversed_second else surprise
        level = _next_level(family, theta, level, y)


@implements(log_density)
def _orthant(job: ArchimedeanOrthant, points: Points, block: Block, result: Tile) -> None:
    u = take_folded(points, block, Edges(True, True), False, take(block, 1))
    for s in range(u.strips):
        if job.family == INDEPENDENT:
            for k in range(1, u.rows):
                u[k, s] = minus_log(u[k, s])
        elif job.family == CLAYTON and job.theta < 0.0 and u.rows > 1:
            base = _negative_clayton_base(job.theta, u[0, s], u[1, s])
            u[1, s] = where(base < math.inf, base * (-1.0 / job.theta - job.known), base)
        else:
            _pool(job, u, s)
        u[0, s] = minus_log(u[0, s])
        for k in range(result.rows):
            result[k, s] = maximum(u[job.known + k, s], 0.0)
