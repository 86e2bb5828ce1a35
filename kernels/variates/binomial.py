"""Binomial variates with their own n <= 2^53 and p <= 1/2 in every lane.

Small means use inversion, and the rest BTRS (Hörmann 1993, "The generation of binomial random
variates").
"""

from typing import NamedTuple

from ..compiler.functions import implements, inline, subroutine
from ..compiler.hints import Floats, Mask, Tile
from ..compiler.vectors import any_lane, as_words, floats, floor, fma, minimum, sqrt, where
from ..maths.elementary import SIGN_BIT, exp_moderate, log, log1p
from ..maths.special import gamma_remainder
from .bits import uniform
from .counting import FAILED, INVERSION_BELOW, Trials, attempt, invert

# Rows whose n are all this small use inversion alone. The larger limit is for those that can look it up.
SMALL_N, TABLE_N = 39, 127


class Binomial(NamedTuple):
    """Its p is the size of a trial's chance."""

    one_word: bool  # if all n are small


@inline
def _small_power(base: Floats, exponent: Floats) -> Floats:
    """For whole exponents up to `TABLE_N`, by squaring. It is three times as fast as exp and log."""
    bits, result = as_words(exponent + 2.0**52), floats(1.0)
    for bit in range(7):
        result = where((bits << (63 - bit)) >= SIGN_BIT, result * base, result)
        base *= base
    return result


@inline
def first_mass(n: Floats, p: Floats) -> Floats:
    small = n <= TABLE_N
    mass = _small_power(1.0 - p, n) if any_lane(small) else floats(1.0)
    if any_lane(~small):
        mass = where(small, mass, exp_moderate(n * log1p(-p)))
    return mass


@inline
def hat(n: Floats, p: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """BTRS's constants a and b, the standard deviation, and the mode."""
    spread = sqrt(n * p * (1.0 - p))
    b = fma(spread, 2.53, 1.15)
    return fma(b, 0.0248, fma(p, 0.01, -0.0873)), b, spread, floor(fma(n, p, p))


@inline
def propose(n: Floats, p: Floats, u: Floats) -> Floats:
    """The proposal, as an offset from the mode so that no fraction is lost at large n."""
    a, b, _, mode = hat(n, p)
    return floor(fma(2.0 * a / (0.5 - abs(u - 0.5)) + b, u - 0.5, fma(n, p, -mode) + 0.5))


@inline
def hat_height(n: Floats, p: Floats, u: Floats) -> Floats:
    """The hat over the proposal, as a multiple of the mode's probability."""
    a, b, spread, _ = hat(n, p)
    square = (0.5 - abs(u - 0.5)) * (0.5 - abs(u - 0.5))
    return fma(b, 2.83, 5.1) * spread * square / (b * fma(b, square, a))


@inline
def surely_accepts(n: Floats, p: Floats, u: Floats, v: Floats) -> Mask:
    """BTRS's squeeze. It takes half of all proposals at a mean of 20, and 79% at large ones."""
    return (abs(u - 0.5) <= 0.43) & ((0.92 - v) * hat(n, p)[1] >= 4.2)


@inline
def log_ratio_bounds(n: Floats, p: Floats, mode: Floats, offset: Floats) -> tuple[Floats, Floats]:
    """An estimate of log(pmf(mode + offset) / pmf(mode)), and a bound on its error.

    The ratio is a product of |offset| terms odds (n + 1 - i) / i. Pair the terms at i = c - j and
    c + j about their centre c. What remains of each pair is log(1 - y), for y = (j / c)^2 and
    likewise for n + 1 - c; that is -y, to within y^2 / (2 (1 - y)).
    """
    centre = fma(offset, 0.5, mode + 0.5)
    mirror = fma(offset, -0.5, (n - mode) + 0.5)
    square = offset * offset
    inverse = 1.0 / (centre * mirror * (1.0 - p))
    over_centre, over_mirror = mirror * (1.0 - p) * inverse, centre * (1.0 - p) * inverse
    curvature = (over_centre - over_mirror) * (over_centre + over_mirror)
    estimate = offset * fma(
        fma(square, 1 / 24, -1 / 24), curvature, log(p * mirror * mirror * inverse)
    )
    least = minimum(centre, mirror) * minimum(centre, mirror)
    error = abs(offset) * square * square / (320.0 * least * fma(square, -0.25, least))
    return estimate, error


@subroutine
def log_ratio(n: Floats, p: Floats, mode: Floats, offset: Floats) -> Floats:
    """The same ratio exactly, with Stirling's leading terms cancelled by hand for the sake of huge n."""
    total = offset * log(p * ((n - mode) - offset + 1.0) / ((1.0 - p) * (mode + offset + 1.0)))
    a, step = mode + 1.0, offset
    for _ in range(2):  # the factorials of the successes, then of the failures
        total += gamma_remainder(a, log(a)) - gamma_remainder(a + step, log(a + step))
        total -= a * log1p(step / a)
        a, step = (n - mode) + 1.0, -offset
    return total


@inline
def _btrs(n: Floats, p: Floats, u: Floats, v: Floats) -> Floats:
    """One whole attempt of transformed rejection. Needs n p >= 10."""
    mode, offset = hat(n, p)[3], propose(n, p, u)
    inside = (offset >= -mode) & (offset <= n - mode)
    offset = where(inside, offset, 0.0)
    height = log(v * hat_height(n, p, u))
    bound, error = log_ratio_bounds(n, p, mode, offset)
    close = abs(height - bound) <= error
    if any_lane(close):
        bound = where(close, log_ratio(n, p, mode, offset), bound)
    return where(inside & (height <= bound), mode + offset, FAILED)


@inline
def _binomials_at(trials: Trials, s: int) -> tuple[Floats, Floats, Floats, Mask]:
    """n, p, the first uniform, and which lanes use inversion."""
    n, p = trials.n[s], abs(trials.chances[s])
    return (
        n,
        p,
        uniform(as_words(trials.first_words[s])),
        (n * p < INVERSION_BELOW) | trials.method.one_word,
    )


@implements(attempt)
def _attempt(method: Binomial, trials: Trials, thorough: bool, counts: Tile) -> None:
    for s in range(counts.size):  # apart from the search, whose unpredictable end would stall it
        n, p, u, inverted = _binomials_at(trials, s)
        counts[s] = 1.0
        # P(0) >= 1 - n p. The margin covers rounding, so skipping never changes a result.
        if any_lane(inverted & (u > (1.0 - 1e-13) - n * p)):
            counts[s] = first_mass(where(inverted, n, 0.0), p)
    for s in range(counts.size):
        (n, p, u, inverted), count = _binomials_at(trials, s), floats(0.0)
        if any_lane(counts[s] < u):
            odds = where(inverted, p / (1.0 - p), 0.0)
            count = invert(counts[s], fma(n, odds, odds), odds, u)
            count = where(count > n, FAILED, count)
        if any_lane(~inverted):
            v = uniform(as_words(trials.second_words[s]))
            if thorough:
                large = _btrs(where(inverted, 1e6, n), where(inverted, 0.5, p), u, v)
            else:
                large = where(surely_accepts(n, p, u, v), hat(n, p)[3] + propose(n, p, u), FAILED)
            count = where(inverted, count, large)
        counts[s] = count
