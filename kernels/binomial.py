"""Binomial variates with their own n <= 2^53 and p <= 1/2 in every lane.

Small means use inversion, and the rest BTRS (Hörmann 1993, "The generation of binomial random
variates"). Every lane makes one attempt; the failures are packed together and try again.
"""

from .bits import ATTEMPT, BINOMIAL_RETRY, Stream, uniform, words_at
from .elementary import exp_moderate, log, log1p
from .options import inline, subroutine
from .queues import entries, enqueue
from .simd import (
    LANES,
    Floats,
    any_lane,
    as_words,
    floats,
    floor,
    fma,
    maximum,
    minimum,
    sqrt,
    to_floats,
    where,
    words,
)
from .special import gamma_remainder
from .tiles import Tile, gather, part, read, read_index, scatter, write

# BTRS is valid from a mean of 10. Inversion costs more with the mean, and is faster up to this one.
INVERSION_BELOW = 20.0
# Under that mean, a count this large has probability below 1e-30. Only rounding in the running
# sum can lead to it, and then the lane tries again.
_INVERSION_STEPS = 96
FAILED = -1.0
WORK_ROWS = 7


@inline
def _invert(n: Floats, p: Floats, u: Floats) -> Floats:
    """Subtract the probabilities of 0, 1, 2, ... from u until it is negative. Needs n p < 700."""
    odds = p / (1.0 - p)
    growth = fma(n, odds, odds)
    mass = exp_moderate(n * log1p(-p))
    rest = mass - u
    count = words(0)
    for group in range(_INVERSION_STEPS // 4):
        for step in range(4):
            count += as_words(rest) >> 63
            mass *= fma(growth, 1.0 / (4 * group + step + 1), -odds)
            rest += mass
        if not any_lane(rest < 0.0):
            break
    k = to_floats(count)
    return where((rest < 0.0) | (k > n), FAILED, k)


@inline
def hat(n: Floats, p: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """BTRS's constants a, b and alpha, the mode, and the hat's centre as an offset from the mode."""
    spread = sqrt(n * p * (1.0 - p))
    b = fma(spread, 2.53, 1.15)
    a = fma(b, 0.0248, fma(p, 0.01, -0.0873))
    mode = floor(fma(n, p, p))
    return a, b, (2.83 + 5.1 / b) * spread, mode, fma(n, p, -mode) + 0.5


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
    estimate = offset * fma(fma(square, 1 / 24, -1 / 24), curvature, log(p * mirror * mirror * inverse))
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
    """One attempt of transformed rejection. Needs n p >= 10."""
    a, b, alpha, mode, centre = hat(n, p)
    inverse = 1.0 / (0.5 - abs(u - 0.5))
    offset = floor(fma(fma(2.0 * a, inverse, b), u - 0.5, centre))
    inside = (offset >= -mode) & (offset <= n - mode)
    offset = where(inside, offset, 0.0)
    height = log(v * alpha / fma(a * inverse, inverse, b))
    bound, error = log_ratio_bounds(n, p, mode, offset)
    close = abs(height - bound) <= error
    if any_lane(close):
        bound = where(close, log_ratio(n, p, mode, offset), bound)
    return where(inside & (height <= bound), mode + offset, FAILED)


@subroutine
def _attempt(trials: Tile, chances: Tile, bits: Tile, strips: int, counts: Tile) -> None:
    """Fill `counts`, with `FAILED` where a lane must try again."""
    any_large = False
    for s in range(strips):
        n, p = trials[s], abs(chances[s])
        mean = n * p
        large = mean >= INVERSION_BELOW
        any_large |= any_lane(large)
        u = where(large, 0.0, uniform(as_words(bits[0, s])))
        # P(0) >= 1 - n p. The margin covers rounding, so skipping never changes a result.
        if any_lane(u > where(large, 1.0, (1.0 - 1e-13) - mean)):
            counts[s] = _invert(where(large, 0.0, n), p, u)
        else:
            counts[s] = 0.0
    if any_large:
        for s in range(strips):
            n, p = trials[s], abs(chances[s])
            large = n * p >= INVERSION_BELOW
            if any_lane(large):
                u, v = uniform(as_words(bits[0, s])), uniform(as_words(bits[1, s]))
                count = _btrs(where(large, n, 1e6), where(large, p, 0.5), u, v)
                counts[s] = where(large, count, counts[s])


@subroutine
def fill_binomials(
    stream: Stream, index: int, trials: Tile, chances: Tile, bits: Tile, work: Tile, counts: Tile
) -> None:
    """Fill one row of counts, for p = |chances|. `index` names this row's retries in the stream.

    `bits` needs a second row of words only if a mean can reach `INVERSION_BELOW`.
    """
    _attempt(trials, chances, bits, counts.strips, counts)
    queue, length = part(work, 0, 2), 0
    for s in range(counts.strips):
        length = enqueue(queue, length, counts[s] < 0.0, s * LANES)
    n, p, fresh, result = part(work, 2, 1), part(work, 3, 1), part(work, 4, 2), part(work, 6, 1)
    slot = BINOMIAL_RETRY + index
    while length:
        strips = (length + LANES - 1) // LANES
        for s in range(strips):
            lanes = entries(queue, length, s * LANES)
            n[s], p[s] = gather(trials, lanes, 0), gather(chances, lanes, 0)
            fresh[0, s], fresh[1, s] = words_at(stream, lanes, words(slot))
        _attempt(n, p, fresh, strips, result)
        for s in range(strips):
            scatter(counts, entries(queue, length, s * LANES), result[s])
        length = _keep_failures(queue, length, result)
        slot += ATTEMPT


@inline
def _keep_failures(queue: Tile, length: int, result: Tile) -> int:
    kept = 0
    for i in range(length):
        write(queue, kept, read_index(queue, i))
        kept += read(result, i) < 0.0
    return kept
