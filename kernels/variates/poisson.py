"""Poisson variates with their own mean, up to 2^52, in every lane.

Small means use inversion, and the rest PTRS (Hörmann 1993, "The transformed rejection method for
generating Poisson random variables").
"""

from typing import NamedTuple

from ..compiler.functions import implements, inline
from ..compiler.hints import Floats, Mask, Tile
from ..compiler.vectors import any_lane, as_words, floats, floor, fma, maximum, sqrt, where
from ..maths.elementary import exp_moderate, log
from ..maths.special import deviance, stirling_error
from .bits import uniform
from .counting import FAILED, INVERSION_BELOW, Trials, attempt, invert

LARGEST_MEAN = 2.0**52
# At some modest means the published hat lies up to 0.5% below the law, so it is raised, and the
# squeeze lowered.
_RAISED, _LOWERED = 1.007, 1.02


class Poisson(NamedTuple):
    """Its means are the `n` of its trials."""

    one_word: bool  # if all are small


@inline
def _hat(mean: Floats) -> tuple[Floats, Floats]:
    """PTRS's constants a and b."""
    b = fma(sqrt(mean), 2.53, 0.931)
    return fma(b, 0.02483, -0.059), b


@inline
def propose(mean: Floats, u: Floats) -> Floats:
    """The whole part of the mean is added last, so that no fraction is lost where it is large."""
    (a, b), whole = _hat(mean), floor(mean)
    return whole + floor(fma(2.0 * a / (0.5 - abs(u - 0.5)) + b, u - 0.5, (mean - whole) + 0.43))


@inline
def hat_height(mean: Floats, u: Floats) -> Floats:
    (a, b), square = _hat(mean), (0.5 - abs(u - 0.5)) * (0.5 - abs(u - 0.5))
    return (
        fma(b - 3.4, 1.1239 * _RAISED, 1.1328 * _RAISED) * square / ((b - 3.4) * fma(b, square, a))
    )


@inline
def surely_accepts(mean: Floats, u: Floats, v: Floats) -> Mask:
    return (abs(u - 0.5) <= 0.43) & (fma(v, -_LOWERED, 0.9277) * (_hat(mean)[1] - 2.0) >= 3.6224)


@inline
def scaled_log_mass(mean: Floats, k: Floats) -> Floats:
    """The log of the probability of k times sqrt(max(k, 1))."""
    count = maximum(k, 1.0)
    rest = stirling_error(count) + deviance(count, mean, count - mean, log(count / mean))
    return -where(k > 0.0, rest, mean)


@inline
def _accepts(mean: Floats, k: Floats, u: Floats, v: Floats) -> Mask:
    return log(v * hat_height(mean, u) * sqrt(maximum(k, 1.0))) <= scaled_log_mass(mean, k)


@implements(attempt)
def _attempt(method: Poisson, trials: Trials, thorough: bool, counts: Tile) -> None:
    for s in range(counts.size):  # apart from the search, whose unpredictable end would stall it
        counts[s] = 1.0
        if any_lane(trials.n[s] < INVERSION_BELOW):
            counts[s] = exp_moderate(-where(trials.n[s] < INVERSION_BELOW, trials.n[s], 0.0))
    for s in range(counts.size):
        mean, u, count = trials.n[s], uniform(as_words(trials.first_words[s])), floats(0.0)
        inverted = mean < INVERSION_BELOW
        if any_lane(counts[s] < u):
            count = invert(counts[s], where(inverted, mean, 0.0), floats(0.0), u)
        if any_lane(~inverted):
            mean, v = maximum(mean, INVERSION_BELOW), uniform(as_words(trials.second_words[s]))
            k = propose(mean, u)
            accepted = _accepts(mean, k, u, v) if thorough else surely_accepts(mean, u, v)
            count = where(inverted, count, where(accepted & (k >= 0.0), k, FAILED))
        counts[s] = count
