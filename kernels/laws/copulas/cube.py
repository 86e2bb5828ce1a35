"""Points of the unit cube, as copulas take and make them.

Inside a kernel, a point is *folded*: u up to 1/2 stands for itself, and a larger one is u - 1. A
caller who knows 1 - u better than u can then keep its precision, by passing `FOLDED` points. Where
that tail probability p is too small for a float, -log(p) takes its place, with the same sign.
So a folded value beyond 1 is a log, and an infinite one is on the edge.
"""

import math
from typing import NamedTuple

from ...blocks import FOLDED, Block, Points, take_points
from ...compiler.functions import inline, subroutine
from ...compiler.hints import Floats, Tile
from ...compiler.vectors import floats, maximum, minimum, where
from ...maths.elementary import LN2, TINY, exp_pair, log, log_any, log_near

HUGE_LOG = 500.0  # from here on, log(1 + q) is log(q); and its exp leaves room for a factor
_BELOW_ONE = 1 - 2.0**-53


@inline
def inside(u: Floats) -> Floats:
    """Move a draw that rounded to 0 or 1 back into the open interval."""
    return minimum(maximum(u, TINY), _BELOW_ONE)


class Edges(NamedTuple):
    """Whether a density has a positive limit where a component is 0, and where one is 1."""

    lower: bool
    upper: bool


@subroutine
def take_folded(points: Points, block: Block, edges: Edges, is_cdf: bool, verdicts: Tile) -> Tile:
    """The block's points, folded. A verdict is 0, or the log of the result where no formula is needed."""
    u = take_points(points, block)
    for s in range(u.strips):
        verdict = floats(0.0)
        for k in range(u.rows):
            value = folded = u[k, s]
            if points.encoding == FOLDED:
                valid = (
                    ((value < math.inf) | edges.lower)
                    & ((value > -math.inf) | edges.upper)
                    & (value == value)
                )
            else:
                valid = (value > 0.0) & ((value < 1.0) | is_cdf)
                folded = where(value > 0.5, minimum(value - 1.0, -TINY), value)
            verdict += where(valid, 0.0, where(value != value, value, -math.inf))
            u[k, s] = where(valid, folded, 0.5)
        verdicts[s] = verdict
    return u


@inline
def unfold(folded: Floats) -> Floats:
    return where(abs(folded) > 1.0, 0.0, folded) + where(folded < 0.0, 1.0, 0.0)


@inline
def fold_minus_log(x: Floats) -> Floats:
    """Return the folded point u whose -log(u) is x >= 0."""
    value, excess = exp_pair(-x)
    return where(x > HUGE_LOG, x, where(x > LN2, value, minimum(excess, -TINY)))


@inline
def as_result(folded: Floats, signed: bool) -> Floats:
    """Put a point strictly inside the cube: plain, or as a *signed tail*, which is folded but no log.

    A signed tail stops at `TINY`, and so one of that size stands for any smaller one too.
    """
    tail = maximum(where(abs(folded) > 1.0, 0.0, abs(folded)), TINY)
    return where(folded < 0.0, -tail if signed else minimum(1.0 - tail, _BELOW_ONE), tail)


@inline
def log_tail(folded: Floats) -> Floats:
    """log(min(u, 1 - u))."""
    return where(abs(folded) > 1.0, -abs(folded), log_any(abs(folded)))


@inline
def log_minus_log(folded: Floats) -> Floats:
    """Return log(-log(u)). Where 1 - u is too small for a float, -log(u) equals it."""
    return where(folded < -1.0, folded, log(minus_log(folded)))


@inline
def minus_log(folded: Floats) -> Floats:
    """-log(u), or `TINY` if that is larger."""
    small = (folded > 0.0) & (folded < TINY)
    u = where(folded < 0.0, folded + 1.0, folded) * where(small, 2.0**64, 1.0)
    value = where(small, 64 * LN2, 0.0) - log_near(u, where(folded < 0.0, folded, u - 1.0))
    return maximum(where(abs(folded) > 1.0, folded, value), TINY)
