"""The highest point of a log-likelihood in one parameter."""

import math
from collections.abc import Callable

_MOST_PARABOLAS = 8  # two or three do, from a start within a few standard errors
_SETTLED = 2e-3  # a move, in standard errors; the error that it leaves is smaller still
_IMPOSSIBLE = 1e100  # in place of an infinite loss, on which a search would stall


def highest(
    likelihood: Callable[[float], float], bounds: tuple[float, float], start: float, step: float
) -> float:
    """By parabolas through the best three points. Brent's safe search takes three times as many."""
    low, high = bounds
    found: list[tuple[float, float]] = []
    trials = [start - step, start, start + step]
    for _ in range(_MOST_PARABOLAS):
        if not all(low < x < high for x in trials):
            break
        found = sorted(found + [(likelihood(x), x) for x in trials], reverse=True)[:3]
        (at_a, a), (at_b, b), (at_c, c) = found
        if not math.isfinite(at_a + at_b + at_c) or len({a, b, c}) < 3:
            break
        slope = (at_b - at_a) / (b - a)
        bend = (slope - (at_c - at_a) / (c - a)) / (c - b)
        if not bend > 0:
            break
        vertex = (a + b + slope / bend) / 2
        if (
            len(trials) == 1
            and abs(vertex - a) * math.sqrt(2 * bend) < _SETTLED
            and low < vertex < high
        ):
            return vertex
        trials = [vertex]
    from scipy.optimize import fminbound

    return float(fminbound(lambda x: min(_IMPOSSIBLE, -likelihood(x)), low, high, xtol=1e-6))
