"""A margin's quantiles far in its tails, where a stress scenario takes it.

There 1 - p rounds to 1, and many laws' `isf` is only ``ppf(1 - p)``. So a quantile function is used
only as far out as the margin's own tail probabilities confirm it, and beyond that they are inverted.
"""

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..._core.checks import Array
from ...kernels.maths.elementary import TINY
from . import folding

if TYPE_CHECKING:
    from .margins import Margin

FAR = 2.0**-21  # from this tail on, rounding 1 - p would change p by more than 1e-10 of itself
LEAST_PLAIN = 2.0**-53  # the least upper tail that a plain probability can have
_DEEPEST = 710.0  # minus the log of a tail that is smaller than any signed tail
# Steps outward, in the log of a distance. They span all floats, and are fine where a light tail ends.
_STEPS = np.expm1(np.linspace(0, math.log1p(700), 96))
_STEPS_AT_ONCE = 16  # so that a slow distribution function is not asked far beyond the last tail
_AGREEMENT = 1e-11  # of a quantile that counts as confirmed
_MOST_ATOMS = 1 << 16  # that are listed, in place of a search for each probability


class FarTail:
    """One tail of a margin, beyond `FAR`. Its `side` is -1 for the lower and 1 for the upper."""

    def __init__(self, margin: "Margin", side: int) -> None:
        self._margin, self._side, self._end = margin, side, margin.end(side)
        self._median, self._start = margin.quantiles(0.5 + side * np.array([0, 0.5 - 2 * FAR]))
        self._is_known = margin.knows_tail(side)
        if self._is_known:
            self._depths = self._explored()
            self._least_direct = self._confirmed()
        else:
            self._least_direct = TINY if side < 0 or margin.has("isf") else LEAST_PLAIN

    def _direct(self, tails: Array) -> Array:
        if self._side > 0 and self._margin.has("isf"):
            return np.asarray(self._margin.method("isf", "")(tails), np.float64)
        return self._margin.quantiles(tails if self._side < 0 else 1 - tails)

    def _point(self, steps: Any) -> Array:
        if math.isfinite(self._end):
            return self._end + (self._start - self._end) * np.exp(-steps)
        return self._start + self._side * (abs(self._start - self._median) or 1) * np.sinh(steps)

    def _depth(self, x: Array) -> Array:
        """Minus the log of the probability beyond x."""
        folded = self._side * self._margin.folded(x)
        return np.where(folded < 0, -folding.log_tail(folded), 0)

    def _explored(self) -> Array:
        """The depths at the first `_STEPS`, up to one that is deep enough or cannot be told."""
        depths = np.empty(0)
        while len(depths) < len(_STEPS) and (depths < _DEEPEST).all():
            steps = _STEPS[len(depths) : len(depths) + _STEPS_AT_ONCE]
            depths = np.r_[depths, self._depth(self._point(steps))]
        depths = np.maximum.accumulate(np.where(depths == depths, depths, np.inf))
        return depths[: np.searchsorted(depths, _DEEPEST) + 1]

    def _confirmed(self) -> float:
        """The least tail down to which the margin's own quantile function is right."""
        if self._margin.is_discrete:
            return FAR
        least = FAR
        # A function that fails the nearer probes is not asked the farther, where it might never return.
        for tails in (np.geomspace(1e-7, 3e-16, 6), np.geomspace(1e-20, TINY, 24)):
            with warnings.catch_warnings(action="ignore"):
                x = self._direct(tails)
            slack = self._side * (_AGREEMENT * abs(x) + TINY)
            inner, outer = self._depth(np.r_[x - slack, x + slack]).reshape(2, -1)
            right = np.logical_and.accumulate((inner <= -np.log(tails)) & (-np.log(tails) <= outer))
            least = tails[right].min(initial=least)
            if not right.all():
                break
        return least

    def _is_end(self, x: Array) -> NDArray[np.bool_]:
        """Whether x is the end of the support, to the rounding of that end or of the margin's scale."""
        if math.isinf(self._end):
            return x == self._end
        return abs(x - self._end) <= 1e-15 * max(abs(self._end), abs(self._median - self._end))

    def _solved(self, wanted: Array) -> Array:
        """The points at these depths, by Chandrupatla's method between two steps."""
        from scipy.optimize.elementwise import find_root

        after = np.searchsorted(self._depths, wanted)
        x, inside = (
            np.where(after, self._end, self._start),
            (after > 0) & (after < len(self._depths)),
        )
        root = find_root(
            lambda steps, wanted: np.fmin(self._depth(self._point(steps)), 2 * _DEEPEST) - wanted,
            (_STEPS[after[inside] - 1], _STEPS[after[inside]]),
            args=(wanted[inside],),
            tolerances={"xrtol": 4e-16, "fatol": 1e-13 * (not self._margin.is_discrete)},
        )
        found = self._point(root.x)
        # Where the probabilities drop to 0 before the support ends, the margin has lost its tail.
        drops = np.maximum(*root.f_bracket) + wanted[inside] >= 2 * _DEEPEST - 1e-9
        lost = drops & (abs(root.f_x) > 1e-9) & ~self._is_end(found)
        x[inside] = np.where(lost, np.nan, found)
        return self._margin.nearest_atom(x)

    def _inverted(self, wanted: Array) -> Array:
        if self._margin.is_lattice:
            low, high = np.sort(self._solved(np.array([wanted.min(), wanted.max()])))
            if high - low < _MOST_ATOMS:
                atoms = self._margin.nearest_atom(low + np.arange(round(high - low) + 1))
                places = np.searchsorted(self._side * self._depth(atoms[:-1]), self._side * wanted)
                return atoms[places]
        return self._solved(wanted)

    def quantiles(self, tails: Array) -> Array:
        """The quantiles that have these tails beyond them, or NaN where that is out of reach."""
        reach = TINY if self._is_known else self._least_direct
        x, clipped = np.empty(len(tails)), np.maximum(tails, reach)
        if (direct := clipped >= self._least_direct).any():
            x[direct] = self._direct(clipped[direct])
        if not direct.all():
            x[~direct] = self._inverted(-np.log(clipped[~direct]))
        return np.where((tails > reach) | self._is_end(x), x, np.nan)
