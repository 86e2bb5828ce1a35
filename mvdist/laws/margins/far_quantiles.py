"""A margin's quantiles far in its tails, where a stress scenario takes it.

There 1 - p rounds to 1, and many laws' `isf` is only ``ppf(1 - p)``. So a quantile function is used
only as far out as the margin's own tail probabilities confirm it, and beyond that they are inverted.
Neither is asked farther out than a call needs, where it might fail or take all memory.
"""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from ..._core.checks import Array
from ...kernels.maths.elementary import TINY
from .. import folding

FAR = 2.0**-21  # from this tail on, rounding 1 - p would change p by more than 1e-10 of itself
LEAST_PLAIN = 2.0**-53  # the least upper tail that a plain probability can have
# The *depth* of a point is minus the log of the probability beyond it.
_ENDLESS = 1500.0  # stands for an infinite depth in a search; it is beyond any signed tail's
_NOISY = 30.0  # the depth from which ``1 - cdf`` may be stuck at its rounding
# Steps outward, in the log of a distance. They span all floats, and are fine where a light tail ends.
_STEPS = np.expm1(np.linspace(0, math.log1p(700), 96))
_PROBES = np.r_[np.geomspace(1e-7, 3e-16, 6), np.geomspace(1e-20, TINY, 24)]  # tails, in turn
_AGREEMENT = 1e-11  # of a quantile that counts as confirmed
_DEGREE = 12  # of the polynomial between two steps, which is fitted to twice as many points
_MOST_ATOMS = 1 << 16  # that are listed, in place of a search for each probability


class Tails(Protocol):
    """A far tail needs these of its margin; see `margin.Margin`."""

    @property
    def is_discrete(self) -> bool: ...
    @property
    def is_lattice(self) -> bool: ...
    def has(self, name: str) -> bool: ...
    def method(self, name: str, purpose: str) -> Callable[..., Any]: ...
    def end(self, side: int) -> float: ...
    def knows_tail(self, side: int) -> bool: ...
    def quantiles(self, u: Array) -> Array: ...
    def folded(self, x: Array) -> Array: ...
    def nearest_atom(self, x: Array) -> Array: ...


class FarTail:
    """This finds the quantiles of one tail beyond `FAR`: on `side` -1 the lower, and on 1 the upper."""

    def __init__(self, margin: Tails, side: int) -> None:
        self._margin, self._side, self._end = margin, side, margin.end(side)
        self._median, self._start = margin.quantiles(0.5 + side * np.array([0, 0.5 - 2 * FAR]))
        self._confirms, self._curve = functools.cache(self._probe), functools.cache(self._fitted)
        self._depth_at = functools.cache(lambda step: self._depth(self._point(np.array([step])))[0])

    def _direct(self, tails: Array) -> Array:
        if self._side > 0 and self._margin.has("isf"):
            return np.asarray(self._margin.method("isf", "")(tails), np.float64)
        return self._margin.quantiles(tails if self._side < 0 else 1 - tails)

    def _point(self, steps: Any) -> Array:
        if math.isfinite(self._end):
            return self._end + (self._start - self._end) * np.exp(-steps)
        return self._start + self._side * (abs(self._start - self._median) or 1) * np.sinh(steps)

    def _depth(self, x: Array) -> Array:
        folded = self._side * self._margin.folded(x)
        return np.where(folded < 0, -folding.log_tail(folded), np.where(folded > 0, 0, np.inf))

    def _probe(self, tail: float) -> bool:
        """Tell whether the margin's own quantile function is right at this tail."""
        try:
            x = self._direct(np.array([tail]))
        except (ArithmeticError, RuntimeError, ValueError):  # as SciPy's searches give up
            return False
        inner, outer = self._depth(
            x + self._side * (_AGREEMENT * abs(x) + TINY) * np.array([-1, 1])
        )
        # A tail that is only 1 - cdf can confirm no more than its own rounding.
        rounded = math.exp(-outer) / LEAST_PLAIN
        is_coarse = rounded >= 1 and abs(rounded - round(rounded)) < 1e-14 * rounded
        is_near = is_coarse and abs(math.exp(-outer) - tail) < 4 * LEAST_PLAIN
        return bool(np.isfinite(x[0]) and (is_near or inner <= -math.log(tail) <= outer))

    def _confirmed_to(self, needed: float) -> float:
        """Return the least tail down to which the quantile function is right, as far as that is needed."""
        least = FAR
        for tail in () if self._margin.is_discrete else _PROBES.tolist():
            if least <= needed or not self._confirms(tail):
                break
            least = tail
        return least

    def _depths_to(self, needed: float) -> Array:
        """Return the depths at the first `_STEPS`. One that cannot be told is infinite, and the last."""
        depths = [self._depth_at(0.0)]
        while depths[-1] < needed and len(depths) < len(_STEPS):
            steps = _STEPS[len(depths) - 1 : len(depths) + 1]
            if self._is_end(self._point(steps))[0]:
                break
            depth, has_moved = self._depth_at(steps[1]), np.ptp(self._point(steps)) >= 1
            is_stuck = has_moved and _NOISY < depth <= depths[-1]
            depths.append(np.inf if is_stuck else max(depth, depths[-1]))
        return np.array(depths)

    def _is_end(self, x: Array) -> NDArray[np.bool_]:
        """Tell whether x is the end of the support, to the rounding of that end or of the margin's scale."""
        if math.isinf(self._end):
            return x == self._end
        return abs(x - self._end) <= 1e-15 * max(abs(self._end), abs(self._median - self._end))

    def _fitted(self, after: int) -> Callable[[Array], Array] | None:
        """Fit the steps before `after` as a polynomial in the depth, or return None if none fits."""
        shares = (chebyshev.chebpts2(2 * _DEGREE + 1) + 1) / 2
        steps = _STEPS[after - 1] + shares * (_STEPS[after] - _STEPS[after - 1])
        depths = self._depth(x := self._point(steps))
        if not (np.isfinite(depths[-1]) and (np.diff(depths) > 0).all()):
            return None
        curve = chebyshev.Chebyshev.fit(depths, steps, _DEGREE, full=True)[0]
        return (
            curve
            if (abs(self._point(curve(depths)) - x) <= 0.1 * _AGREEMENT * abs(x)).all()
            else None
        )

    def _searched(self, wanted: Array, after: int) -> Array:
        """Return the points at these depths, before step `after`, by Chandrupatla's method."""
        from scipy.optimize.elementwise import find_root

        bracket = _STEPS[after - 1 : after + 1]
        ends = self._point(bracket)
        # An atom is found by rounding, and any other point needs no more than its last digits.
        precision = 0.01 if self._margin.is_lattice else 0.01 * _AGREEMENT * abs(ends).min()
        root = find_root(
            lambda steps, wanted: np.fmin(self._depth(self._point(steps)), _ENDLESS) - wanted,
            tuple(bracket),
            args=(wanted,),
            tolerances={"xatol": np.ptp(bracket) * np.fmin(precision / np.ptp(ends), 1)},
        )
        x = self._margin.nearest_atom(self._point(root.x))
        # Where the probabilities drop to 0 well before the support ends, the margin has lost its tail.
        drops = np.maximum(*root.f_bracket) + wanted >= _ENDLESS - 1e-9
        is_near_end = abs(x - self._end) <= _AGREEMENT * abs(x)
        return np.where(drops & ~(is_near_end | self._is_end(x)), np.nan, x)

    def _solved(self, wanted: Array) -> Array:
        depths = self._depths_to(wanted.max())
        places = np.searchsorted(depths, wanted)
        x = np.where(places, self._end, self._start)
        for after in np.unique(places[(places > 0) & (places < len(depths))]).tolist():
            own = wanted[places == after]
            curve = None if self._margin.is_discrete else self._curve(after)
            x[places == after] = (
                self._searched(own, after) if curve is None else self._point(curve(own))
            )
        return x

    def _inverted(self, wanted: Array) -> Array:
        if self._margin.is_lattice:
            low, high = np.sort(self._solved(np.array([wanted.min(), wanted.max()])))
            if high - low < _MOST_ATOMS:
                atoms = self._margin.nearest_atom(low + np.arange(round(high - low) + 1))
                places = np.searchsorted(self._side * self._depth(atoms[:-1]), self._side * wanted)
                return atoms[places]
        return self._solved(wanted)

    def quantiles(self, tails: Array) -> Array:
        """Return the quantiles that have these tails beyond them, or NaN where that is out of reach."""
        is_known = self._margin.knows_tail(self._side)
        reach = TINY if is_known or self._side < 0 or self._margin.has("isf") else LEAST_PLAIN
        x, clipped = np.empty(len(tails)), np.maximum(tails, reach)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            direct = clipped >= (self._confirmed_to(clipped.min()) if is_known else reach)
            if direct.any():
                x[direct] = self._direct(clipped[direct])
            if not direct.all():
                x[~direct] = self._inverted(-np.log(clipped[~direct]))
        return np.where((tails > reach) | self._is_end(x), x, np.nan)
