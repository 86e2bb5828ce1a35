"""Log-densities and distribution functions of the Clayton, Gumbel and Frank copulas.

The densities are those of Hofert, Mächler and McNeil (2012), "Likelihood inference for Archimedean
copulas in high dimensions under known margins", with every sum scaled by its largest term, and
every polynomial in a form whose coefficients are positive.
"""

import math

from ..blocks import END_BLOCK, FIRST_BLOCK, Span, load_points, locate, store_values
from ..compiler.memory import Tile, read, tile_of
from ..compiler.options import (
    Indices,
    OutStack,
    OutVector,
    Stack,
    Vector,
    inline,
    kernel,
    subroutine,
)
from ..compiler.vectors import Floats, floats, fma, maximum, minimum, where
from ..maths.elementary import (
    TINY,
    exp,
    exp_moderate,
    exp_pair,
    expm1,
    log,
    log1p,
    log_any,
    log_near,
)
from .archimedean import log_one_minus_exp
from .cube import CDF, conclude, fold, minus_log, unfold
from .elliptical_density import carve

INDEPENDENT, CLAYTON, GUMBEL, FRANK = range(4)
_LINEAR_FROM = 40.0  # beyond this a, -log(1 - exp(-a)) is exp(-a) to rounding


@subroutine
def _log_polynomial(logs: Vector, log_x: Floats) -> Floats:
    """The log of the polynomial whose coefficients, from the constant up, have the given logs."""
    top, total = floats(-math.inf), floats(0.0)
    for k in range(len(logs)):
        top = maximum(top, fma(log_x, float(k), read(logs, k)))
    for k in range(len(logs)):
        total += exp_moderate(fma(log_x, float(k), read(logs, k)) - top)
    return top + log(total)


@subroutine
def _to_minus_logs(u: Tile, s: int) -> tuple[Floats, Floats]:
    """Replace a strip by -log(u), and return the sum and the largest."""
    total = top = floats(0.0)
    for k in range(u.rows):
        value = u[k, s] = minus_log(u[k, s])
        total, top = total + value, maximum(top, value)
    return total, top


@inline
def _clayton(mode: int, theta: float, constant: float, u: Tile, s: int) -> Floats:
    total, top = _to_minus_logs(u, s)
    if theta < 0.0:  # in two dimensions, where u^-theta + v^-theta > 1
        value, excess = exp_pair(theta * top)
        other = expm1(theta * minimum(u[0, s], u[1, s]))
        log_base, inside = (
            log_near(maximum(value + other, TINY), excess + other),
            value + other > 0.0,
        )
        if mode == CDF:
            return where(inside, exp(log_base / -theta), 0.0)
        return where(
            inside, fma(total, 1.0 + theta, constant) - (2.0 + 1.0 / theta) * log_base, -math.inf
        )
    excess, gaps = (1 - u.rows) * expm1(-theta * top), floats(0.0)
    for k in range(u.rows):
        excess += expm1(theta * (u[k, s] - top))
        gaps += u[k, s] - top
    log_rest = log1p(excess)
    if mode == CDF:
        return exp(-top - log_rest / theta)
    return constant + fma(gaps, theta, total - top) - (u.rows + 1.0 / theta) * log_rest


@inline
def _gumbel(mode: int, theta: float, logs: Vector, u: Tile, s: int) -> Floats:
    total, top = _to_minus_logs(u, s)
    powers = ratios = floats(0.0)
    inverse = 1.0 / top
    for k in range(u.rows):
        ratio = log_any(u[k, s] * inverse)
        powers, ratios = powers + exp_moderate(theta * ratio), ratios + ratio
    log_powers, log_top = log(powers), log(top)
    norm = top * exp_moderate(log_powers / theta)
    if mode == CDF:
        return exp(-norm)
    log_norm = log_top + log_powers / theta
    factors = fma(ratios, theta - 1.0, total - norm) - u.rows * (log_top + log_powers)
    return factors + log_norm + _log_polynomial(logs, log_norm)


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
    strength, first, second = (
        abs(theta),
        unfold(u[0, s] if theta > 0.0 else -u[0, s]),
        unfold(u[1, s]),
    )
    high, gap = maximum(first, second), strength * abs(first - second)
    root = -fma(exp_moderate(-gap), expm1(strength * (high - 1.0)), expm1(-strength * high))
    return fma(log(root), -2.0, constant - gap)


@inline
def _frank(mode: int, theta: float, constant: float, logs: Vector, u: Tile, s: int) -> Floats:
    strength, least, total = abs(theta), floats(1.0), floats(0.0)
    for k in range(u.rows):
        value = u[k, s] = unfold(u[k, s])
        least, total = minimum(least, value), total + value
    if theta < 0.0:  # the distribution function, in two dimensions
        power = strength * (total - 1.0) - _frank_exponent(strength, floats(0.0), u, s)
        value = (maximum(power, 0.0) + log1p(exp(-abs(power)))) / strength
        return minimum(where(power < -_LINEAR_FROM, exp(power - math.log(strength)), value), least)
    shift = maximum(strength * least - _LINEAR_FROM, 0.0)
    exponent = _frank_exponent(strength, shift, u, s)
    log_rest = log_one_minus_exp(maximum(exponent, TINY))
    if mode == CDF:
        value = where(
            exponent > _LINEAR_FROM,
            exp(-exponent - math.log(strength)),
            (shift - log_rest) / strength,
        )
        return minimum(value, least)
    gaps = fma(total, strength, -u.rows * shift)
    return constant - gaps - u.rows * log_rest + _log_polynomial(logs, -exponent)


@kernel
def evaluate(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    mode: int, family: int, theta: float, constant: float, logs: Vector,
) -> None:  # fmt: skip
    """`constant` and the `logs` of a polynomial's coefficients are the family's own."""
    tile = tile_of(scratch)
    u, _, result = carve(tile, points.shape[2])
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, u)
        fold(mode, u, result)
        for s in range(u.strips):
            if family == CLAYTON:
                value = _clayton(mode, theta, constant, u, s)
            elif family == GUMBEL:
                value = _gumbel(mode, theta, logs, u, s)
            elif family == FRANK and u.rows == 2 and mode != CDF:
                value = _frank_pair(theta, constant, u, s)
            elif family == FRANK:
                value = _frank(mode, theta, constant, logs, u, s)
            else:
                value = floats(mode == CDF)
                for k in range(u.rows):
                    value *= unfold(u[k, s])
            result[s] = conclude(mode, result[s], value)
        store_values(result, block, out)
