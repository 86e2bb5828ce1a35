"""The mean and variance of a margin given other components, wherever in its tails that puts it.

They are Stieltjes integrals of the margin's quantiles against the conditional distribution function.
The unit interval is cut where a cell has both mass and a rise in the quantile, so that one rule serves
a sharp conditional, a heavy tail and a jump. Each cut is named by its normal score.
"""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..._core.checks import Array, IndexArray
from .. import folding
from .far_quantiles import FAR
from .margin import Margin
from .moments import Excess, Ladder, covariance, masses_between

# A conditional distribution function, from the normal scores of points to those of their probabilities.
Line = Callable[[Array], Array]

_FIRST_CUTS = np.arange(-38, 38.1, 0.5)  # the outermost are beyond any signed tail
_REACHES = (5.5, 8.0, 37.0)  # conditional scores, to which it integrates in turn
_DOUBTFUL = 35.0  # the score from which a copula's tail may have underflowed on the way
_CELL_ERROR = 2e-5  # of a moment. It is met at a jump, and smooth cells err by far less.
_MOST_PARTS, _MOST_ROUNDS = 16, 12  # of a cell at a time; together they reach a score's rounding
_MOST_ATOMS, _BESIDE_ATOM = 4096, 1e-10  # so many jumps are cut exactly, this close on each side
_LARGEST_VALUE = 1e150  # which still has a square
# The share of a moment beyond the last cuts: below which no wider reach is tried, and at most.
_NEGLIGIBLE, _TOLERABLE = 2e-6, 5e-5


class Cuts(NamedTuple):
    scores: Array  # in the copula's own margin
    given: Array  # the normal scores of the conditional distribution function
    values: Array  # of the margin, or NaN where they are out of reach

    def known(self) -> "Cuts":
        """Leave out the cuts without a value, and any fall of the distribution function by rounding."""
        kept = abs(self.values) < _LARGEST_VALUE
        return Cuts(self.scores[kept], np.maximum.accumulate(self.given[kept]), self.values[kept])

    def cells(self) -> tuple[Array, Array]:
        """Return the masses and values between the cuts, and beyond the outermost."""
        middles = self.values[1:] / 2 + self.values[:-1] / 2
        return masses_between(self.given), np.r_[self.values[:1], middles, self.values[-1:]]

    def moments(self) -> Array:
        """Return the mean, the mean absolute deviation and the standard deviation, which cannot underflow."""
        masses, values = self.cells()
        origin = values[masses.argmax()]  # so that a constant has no variance from rounding
        mean = origin + masses @ (values - origin)
        gaps = abs(values - mean)
        return np.array([mean, masses @ gaps, math.hypot(*np.sqrt(masses) * gaps)])

    def units(self) -> tuple[float, float, float]:
        """Return the mean, and the two deviations as units of error. They include the spread within cells."""
        (mean, spread, deviation), masses = self.moments(), self.cells()[0][1:-1]
        rises = abs(np.diff(self.values)) / 4
        # A smaller spread is the values' rounding.
        floor = max(1e-13 * abs(mean), folding.LEAST_TAIL)
        within = math.hypot(*np.sqrt(masses) * rises)
        return mean, max(spread, float(masses @ rises), floor), max(deviation, within, floor)

    def inner_scores(self, parts: IndexArray) -> Array:
        """Return the scores that cut each cell into so many equal parts."""
        places = np.repeat(np.arange(len(parts)), parts - 1)
        numbers = np.arange(len(places)) - np.searchsorted(places, places) + 1
        return self.scores[places] + np.diff(self.scores)[places] * numbers / parts[places]


def _values_at(scores: Array, margin: Margin) -> Array:
    """Return the quantiles at normal scores, from a margin's atoms if it has any, which is quicker."""
    folded = folding.from_scores(scores)
    signed, u = np.copysign(np.exp(folding.log_tail(folded)), folded), folding.unfold(folded)
    values, listed = np.empty(len(scores)), np.zeros(len(scores), bool)
    if (atoms := margin.atoms) is not None and len(atoms.values):
        listed = (
            (abs(signed) >= FAR) & (atoms.below[0] - atoms.masses[0] < u) & (u < atoms.below[-1])
        )
        values[listed] = atoms.values[np.searchsorted(atoms.below, u[listed])]
    values[~listed] = margin.quantiles_at_tails(signed[~listed])
    return values


def _parts(cuts: Cuts) -> IndexArray:
    """Return the parts that each cell needs. Its error falls with the square of its width."""
    masses, values = (each[1:-1] for each in cuts.cells())
    mean, spread, deviation = cuts.units()
    roots, rises = np.sqrt(masses), abs(np.diff(cuts.values))
    of_variance = (roots * rises / deviation) * (roots * abs(values - mean) / deviation)
    errors = np.maximum(masses * rises / spread, of_variance)
    return np.ceil(np.sqrt(errors / _CELL_ERROR)).clip(1, _MOST_PARTS).astype(np.int64)


def _beyond(cuts: Cuts, side: int) -> Array:
    """Return the shares of the mass, the mean deviation and the variance that lie past the cuts on one side.

    The tail is taken to go on as the power law of its last unit of scores.
    """
    mean, *units = cuts.units()
    scores, given = side * cuts.scores[::side], side * cuts.given[::side]
    masses, values = (each[::side] for each in cuts.cells())
    # Only a margin that has ended has a value at the outermost of the first cuts.
    farthest = np.r_[False, given[:-1] > _DOUBTFUL, scores[-1] < _FIRST_CUTS[-1]]
    gaps, inner = abs(values - mean), np.searchsorted(scores, scores[-1] - 1)
    power = np.log(gaps[-1] / gaps[inner]) / np.log(masses[inner:].sum() / masses[-1])
    shares = [masses[farthest].sum()]
    for order, unit in enumerate(units, 1):
        at_the_cut = ((masses[farthest] ** (1 / order) * gaps[farthest] / unit) ** order).sum()
        shares.append(at_the_cut / np.clip(1 - order * np.nan_to_num(power), 0.01, 1))
    return np.array(shares)


class GivenMargin:
    """This integrates a margin under the conditional law of its component of the copula."""

    @np.errstate(all="ignore")
    def __init__(self, line: Line, margin: Margin) -> None:
        self._line, self._margin = line, margin
        self._has_variance = not margin.has("var") or math.isfinite(margin.variance)
        scores = _FIRST_CUTS
        if margin.atoms is not None and len(margin.atoms.values) <= _MOST_ATOMS:
            jumps = Ladder.of(margin).scores
            scores = np.unique(np.r_[scores, jumps - _BESIDE_ATOM, jumps + _BESIDE_ATOM])
        given = np.maximum.accumulate(line(scores))
        self._left_out = np.ones(3)  # see `_beyond`
        # Without a variance, a tail that seems to have ended may yet diverge.
        for reach in _REACHES if self._has_variance else _REACHES[-1:]:
            first, last = np.searchsorted(given, [-reach, reach])
            window = slice(max(first - 1, 0), last + 1)
            cuts = Cuts(scores[window], given[window], _values_at(scores[window], margin)).known()
            if len(cuts.scores):
                self._integrate(cuts)
            if self._left_out.max() < _NEGLIGIBLE:
                break

    def _refined(self, cuts: Cuts, parts: IndexArray) -> Cuts:
        scores = cuts.inner_scores(parts)
        both = np.c_[cuts, (scores, self._line(scores), _values_at(scores, self._margin))]
        return Cuts(*both[:, np.argsort(both[0])]).known()

    def _integrate(self, cuts: Cuts) -> None:
        for _ in range(_MOST_ROUNDS):
            if (parts := _parts(cuts)).max(initial=1) == 1:
                break
            cuts = self._refined(cuts, parts)
        self._cuts = self._refined(cuts, np.full(len(cuts.scores) - 1, 2))
        mean, _, deviation = (4 * self._cuts.moments() - cuts.moments()) / 3  # Richardson's
        self._moments = mean, deviation * deviation
        self._left_out = _beyond(self._cuts, -1) + _beyond(self._cuts, 1)

    def moment(self, order: int) -> float:
        """Return the mean or the variance. It is NaN if it diverges, for a margin without variance."""
        is_in_reach = self._left_out[0] < _NEGLIGIBLE
        if is_in_reach and self._left_out[order] <= _TOLERABLE:
            return self._moments[order - 1]
        if is_in_reach and not self._has_variance:
            return math.nan
        raise self._margin.out_of_reach(f"its conditional {'mean' if order == 1 else 'variance'}")

    def ladder(self) -> Ladder:
        """Return the margin as a step function of its conditional score, without steps that do not rise."""
        (scores, given, _), (masses, values) = self._cuts, self._cuts.cells()
        kept = np.flatnonzero((abs(given) < _REACHES[-1]) & (np.diff(values) != 0))
        kept = kept[np.diff(given[kept], append=np.inf) > 0]
        first = values[kept[0] if len(kept) else masses.argmax()]
        steps = np.r_[first, values[kept + 1]]
        return Ladder(given[kept], steps, masses_between(given[kept]), scores[kept])


class GivenMoments:
    """This holds the moments of margins under a conditional copula, from its lines and its pairs."""

    def __init__(
        self, lines: Iterable[Line], excess_of: Callable[[int, int], Excess], margins: list[Margin]
    ) -> None:
        self._margins, self._excess_of = list(map(GivenMargin, lines, margins)), excess_of

    def moments(self, order: int) -> Array:
        """Return the means, or for order 2 the variances."""
        return np.array([margin.moment(order) for margin in self._margins])

    def cov(self) -> Array:
        """Return the covariances, which are NaN for a component without a variance."""
        variances = self.moments(2)
        cov = np.where(np.eye(len(variances)), variances, np.nan)
        ladders = {k: self._margins[k].ladder() for k in np.flatnonzero(variances >= 0).tolist()}
        for i, j in itertools.combinations(ladders, 2):
            scale = math.sqrt(variances[i] * variances[j])
            cov[i, j] = cov[j, i] = covariance(self._excess_of(i, j), ladders[i], ladders[j], scale)
        return cov
