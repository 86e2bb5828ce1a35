"""Moments of a copula with margins, by Hoeffding's formula, for margins that are cut into steps."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from ..._core.checks import Array
from .margin import Margin

# For two components of a copula, the cdf less the product of their own, on a grid of normal scores.
Excess = Callable[[Array, Array], Array]

_FINEST = 1 / 128  # in normal scores; steps of width h lose h^2 / 12 of a normal's variance
_LEAST_REACH, _MOST_REACH = 7, 37
_NEGLIGIBLE = 1e-7  # of the variance, in a unit of scores, beyond which a tail is cut off
_MOST_AT_A_CUT = (
    5e-4  # of the deviations' product, in the last unit; several times that lies beyond
)
_PLAIN_FROM = 2.0**-40  # a tail that a plain probability still has to four digits
_WIDTHS = 0.5 ** np.arange(1, 7)
# Of the standard deviations' product, and no more than ten times that of the covariance.
_SETTLED = 3e-5
_TERMS, SERIES_UP_TO = 256, 0.97  # of Mehler's series, which then errs by 2e-5 for binary margins


def masses_between(scores: Array) -> Array:
    """Return the standard normal's masses between rising scores and beyond them, accurate in both tails."""
    from scipy.special import ndtr

    edges = np.r_[-np.inf, scores, np.inf]
    return np.where(edges[:-1] >= 0, -np.diff(ndtr(-edges)), np.diff(ndtr(edges)))


class Ladder(NamedTuple):
    """A margin as a step function of its normal score."""

    scores: Array  # between the steps
    values: Array
    masses: Array
    cuts: Array  # the same scores in the copula's own margin; they differ for a conditional law
    # The scores beyond which a tail is about to be cut off, though it still adds to the variance.
    whole_within: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def of(cls, margin: Margin) -> Self:
        from scipy.special import ndtri

        if margin.atoms is not None and abs(margin.atoms.masses.sum() - 1) < 1e-7:
            values, masses, _ = margin.atoms
            below, above = masses.cumsum()[:-1], masses[::-1].cumsum()[-2::-1]
            scores = np.where(below < above, ndtri(below), -ndtri(above))
            return cls(scores, values, masses, scores)
        (low, lowest), (high, highest) = (_outwards(margin, side) for side in (-1, 1))
        scores = np.arange(1 - len(low), len(high), dtype=np.float64) * _FINEST
        return cls(
            scores, np.r_[low[::-1], high], masses_between(scores), scores, (-lowest, highest)
        )

    def coarse(self, width: float) -> Self:
        if len(self.scores) < 2:
            return self
        grid = np.arange(self.scores[0] // width, self.scores[-1] // width + 1) * width
        kept = np.unique(np.searchsorted(self.scores, grid))
        firsts = np.r_[0, kept + 1]
        masses = np.add.reduceat(self.masses, firsts)
        values = np.add.reduceat(self.masses * self.values, firsts) / masses
        return type(self)(self.scores[kept], values, masses, self.cuts[kept], self.whole_within)

    @property
    def is_whole(self) -> bool:
        return self.whole_within == (-math.inf, math.inf)

    def sure_rises(self) -> Array:
        """Return the rise at each step, or 0 near where a tail is cut off."""
        low, high = self.whole_within
        return np.diff(self.values) * ((low < self.scores) & (self.scores < high))

    def hermite(self) -> Array:
        """Its coefficients on the orthonormal Hermite polynomials, from the first degree on."""
        rises, found = np.diff(self.values), np.empty(_TERMS)
        previous, current = 0 * self.scores, np.exp(-0.5 * self.scores**2) / math.sqrt(2 * math.pi)
        for k in range(_TERMS):
            found[k] = rises @ current / math.sqrt(k + 1)
            previous, current = (
                current,
                (self.scores * current - math.sqrt(k) * previous) / math.sqrt(k + 1),
            )
        return found


@np.errstate(all="ignore")
def _outwards(margin: Margin, side: int) -> tuple[Array, float]:
    """Take quantiles from the median on, until what lies beyond is negligible or cannot be told.

    In the second case, the score a unit before their end comes too; and otherwise infinity.
    """
    from scipy.special import ndtr

    values = np.empty(0)
    for reach in range(_LEAST_REACH, _MOST_REACH):
        scores = (np.arange(round(reach / _FINEST)) + 0.5) * _FINEST
        values = np.r_[
            values, margin.quantiles_at_tails(-side * ndtr(-scores[len(values) :]), _PLAIN_FROM)
        ]
        if not (known := np.isfinite(values)).all():
            values = values[: known.argmin()]
            break
        squares = ((values - values[0]) * np.exp(-0.25 * scores**2)) ** 2
        if not squares[-round(1 / _FINEST) :].sum() > _NEGLIGIBLE * squares.sum():
            return values, math.inf
    return values, len(values) * _FINEST - 1


def covariance(excess_at: Excess, first: Ladder, second: Ladder, deviations: float) -> float:
    """It halves the steps' width, whose error is in its square, until the extrapolation settles."""
    rough = extrapolated = math.nan
    for width in _WIDTHS:
        a, b = first.coarse(width), second.coarse(width)
        excess = excess_at(a.cuts, b.cuts)
        finer = float(np.diff(a.values) @ excess @ np.diff(b.values))
        if abs(finer - a.sure_rises() @ excess @ b.sure_rises()) > _MOST_AT_A_CUT * deviations:
            raise ValueError(
                "a covariance is out of reach: it needs more of its margins' heavy tails than floats, "
                "or their own methods, can tell"
            )
        if len(a.scores) + len(b.scores) == len(first.scores) + len(second.scores):
            return finer
        previous, extrapolated, rough = extrapolated, finer + (finer - rough) / 3, finer
        if abs(extrapolated - previous) <= _SETTLED * min(
            deviations, 10 * abs(finer) + 1e-5 * deviations
        ):
            break
    return extrapolated


def normal_covariances(first: Array, second: Array, rho: Array) -> Array:
    """Under a Gaussian copula, by Mehler's series, from rows of `Ladder.hermite`."""
    terms = math.ceil(min(_TERMS, -20 / math.log(abs(rho).max(initial=0.01).clip(max=0.99))))
    return rho * np.polynomial.polynomial.polyval(
        rho, (first[:, :terms] * second[:, :terms]).T, False
    )
