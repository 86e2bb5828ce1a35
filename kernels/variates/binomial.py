"""Binomial variates with their own n <= 2^53 and p <= 1/2 in every lane.

Small means use inversion, and the rest BTRS (Hörmann 1993, "The generation of binomial random
variates"). Every lane makes one attempt; the failures are packed together and try again.
"""

from typing import NamedTuple

import numpy as np

from ..blocks import Block, components_at, take_vectors
from ..compiler.functions import inline, subroutine
from ..compiler.hints import Floats, Mask, Tile
from ..compiler.memory import gather, read, read_index, stretch, write
from ..compiler.types import LANES
from ..compiler.vectors import any_lane, as_words, floats, floor, fma, minimum, sqrt, where, words
from ..maths.elementary import SIGN_BIT, exp_moderate, log, log1p, small_to_floats
from ..maths.special import gamma_remainder
from .bits import ATTEMPT, BINOMIAL_RETRY, Stream, uniform, words_at
from .queues import enqueue, entries

# BTRS is valid from a mean of 10. Inversion costs more with the mean, and is faster up to this one.
INVERSION_BELOW = 20.0
# Rows whose n are all this small use inversion alone. The larger limit is for those that can look it up.
SMALL_N, TABLE_N = 39, 127
# Under these limits, no count has more steps, or those beyond have probability below 1e-30. Only
# rounding in the running sum can lead past them, and then the lane tries again.
_RECIPROCALS = 1 / np.arange(1, TABLE_N + 2)
FAILED = -1.0


@inline
def _small_power(base: Floats, exponent: Floats) -> Floats:
    """For whole exponents up to `TABLE_N`, by squaring. It is three times as fast as exp and log."""
    bits, result = as_words(exponent + 2.0**52), floats(1.0)
    for bit in range(7):
        result = where((bits << (63 - bit)) >= SIGN_BIT, result * base, result)
        base *= base
        if bit == 3 and not any_lane(exponent >= 16.0):
            break
    return result


@inline
def first_mass(n: Floats, p: Floats, small_n: bool) -> Floats:
    return _small_power(1.0 - p, n) if small_n else exp_moderate(n * log1p(-p))


@inline
def next_mass(mass: Floats, n: Floats, odds: Floats, k: int) -> Floats:
    """The probability of k + 1, from that of k."""
    return mass * fma(fma(n, odds, odds), read(_RECIPROCALS, k), -odds)


@inline
def _invert(n: Floats, p: Floats, u: Floats, mass: Floats) -> Floats:
    """Add the probabilities of 0, which is `mass`, 1, 2, ... until they reach u. Needs n p < 700."""
    odds, count, total = p / (1.0 - p), words(0), mass
    for group in range(len(_RECIPROCALS) // 4):
        for step in range(4):
            count += where(total < u, words(1), 0)
            mass = next_mass(mass, n, odds, 4 * group + step)
            total += mass
        if not any_lane(total < u):
            break
    k = small_to_floats(count)
    return where((total < u) | (k > n), FAILED, k)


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


class Trials(NamedTuple):
    """Rows of vectors, with what each binomial needs. Its p is the size of its chance."""

    n: Tile
    chances: Tile
    first_words: Tile
    second_words: Tile  # unused if `small_n`
    small_n: bool


@inline
def _binomials_at(trials: Trials, s: int) -> tuple[Floats, Floats, Floats, Mask]:
    """n, p, the first uniform, and which lanes use inversion."""
    n, p = trials.n[s], abs(trials.chances[s])
    return (
        n,
        p,
        uniform(as_words(trials.first_words[s])),
        (n * p < INVERSION_BELOW) | trials.small_n,
    )


@subroutine
def attempt(trials: Trials, thorough: bool, counts: Tile) -> None:
    """Fill `counts`, with `FAILED` for a rejection or, unless `thorough`, outside BTRS's squeeze."""
    for s in range(counts.size):  # apart from the search, whose unpredictable end would stall it
        n, p, u, inverted = _binomials_at(trials, s)
        counts[s] = 1.0
        # P(0) >= 1 - n p. The margin covers rounding, so skipping never changes a result.
        if any_lane(inverted & (u > (1.0 - 1e-13) - n * p)):
            counts[s] = first_mass(where(inverted, n, 0.0), p, trials.small_n)
    for s in range(counts.size):
        (n, p, u, inverted), count = _binomials_at(trials, s), floats(0.0)
        if any_lane(counts[s] < u):
            count = _invert(where(inverted, n, 0.0), p, u, counts[s])
        if any_lane(~inverted):
            v = uniform(as_words(trials.second_words[s]))
            if thorough:
                large = _btrs(where(inverted, 1e6, n), where(inverted, 0.5, p), u, v)
            else:
                large = where(surely_accepts(n, p, u, v), hat(n, p)[3] + propose(n, p, u), FAILED)
            count = where(inverted, count, large)
        counts[s] = count


@subroutine
def retry(stream: Stream, block: Block, start: int, trials: Trials, counts: Tile) -> None:
    """Replace each `FAILED` count. `start` is their flat offset among all of the block's binomials."""
    queue, length = take_vectors(block, counts.size + 1), 0
    for s in range(counts.size):
        length = enqueue(queue, length, counts[s] < 0.0, s * LANES)
    rows = (length + LANES - 1) // LANES
    n, p, results = take_vectors(block, rows), take_vectors(block, rows), take_vectors(block, rows)
    u, v = take_vectors(block, rows), take_vectors(block, rows)
    attempts = 0  # the first one is the thorough test of the same words
    while length:
        rows = (length + LANES - 1) // LANES
        for s in range(rows):
            offsets = entries(queue, length, s * LANES)
            n[s], p[s] = gather(trials.n, offsets, 0), gather(trials.chances, offsets, 0)
            if attempts:
                components, lanes = components_at(block, offsets + start)
                u[s], v[s] = words_at(stream, lanes, components + (BINOMIAL_RETRY + attempts))
            else:
                u[s], v[s] = (
                    gather(trials.first_words, offsets, 0),
                    gather(trials.second_words, offsets, 0),
                )
        attempt(Trials(n, p, u, v, trials.small_n), True, stretch(results, 0, rows))
        length = _keep_failures(queue, length, results, counts)
        attempts += ATTEMPT


@inline
def _keep_failures(queue: Tile, length: int, results: Tile, counts: Tile) -> int:
    kept = 0
    for i in range(length):
        offset = read_index(queue, i)
        write(counts, offset, read(results, i))
        write(queue, kept, offset)
        kept += read(results, i) < 0.0
    return kept
