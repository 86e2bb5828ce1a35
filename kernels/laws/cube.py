"""Points of the unit cube, as copulas take and make them.

Inside a kernel, a point is *folded*: u up to 1/2 stands for itself, and a larger one is u - 1.
A caller who knows 1 - u better than u can then keep its precision.
"""

import math

from ..compiler.memory import Tile
from ..compiler.options import inline, subroutine
from ..compiler.vectors import Floats, floats, maximum, minimum, where
from ..maths.elementary import LN2, TINY, log_near

# What a kernel is asked for: the log-density, the same at folded points, or the distribution function.
LOGPDF, FOLDED_LOGPDF, CDF = range(3)
HUGE_LOG = 500.0  # from here on, log(1 + q) is log(q); and its exp leaves room for a factor
_BELOW_ONE = 1 - 2.0**-53


@inline
def inside(u: Floats) -> Floats:
    """Move a draw that rounded to 0 or 1 back into the open interval."""
    return minimum(maximum(u, TINY), _BELOW_ONE)


@subroutine
def fold(mode: int, u: Tile, verdicts: Tile) -> None:
    """Fold the points. A verdict is 0, or the log of the result where no formula is needed."""
    for s in range(u.strips):
        verdict = floats(0.0)
        for k in range(u.rows):
            value = u[k, s]
            if mode == FOLDED_LOGPDF:
                valid, folded = abs(value) > 0.0, value
            else:
                valid = (value > 0.0) & ((value < 1.0) | (mode == CDF))
                folded = where(value > 0.5, minimum(value - 1.0, -TINY), value)
            verdict += where(valid, 0.0, where(value != value, value, -math.inf))
            u[k, s] = where(valid, folded, 0.5)
        verdicts[s] = verdict


@inline
def unfold(folded: Floats) -> Floats:
    return where(folded < 0.0, folded + 1.0, folded)


@inline
def minus_log(folded: Floats) -> Floats:
    """-log(u), which is positive."""
    small = (folded > 0.0) & (folded < TINY)
    u = unfold(folded) * where(small, 2.0**64, 1.0)
    return maximum(
        where(small, 64 * LN2, 0.0) - log_near(u, where(folded < 0.0, folded, u - 1.0)), TINY
    )


@inline
def conclude(mode: int, verdict: Floats, value: Floats) -> Floats:
    if mode == CDF:
        return where(verdict == 0.0, minimum(value, 1.0), maximum(0.0, verdict))
    return where(verdict == 0.0, value, verdict)
