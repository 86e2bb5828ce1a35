"""The mean and variance of a margin given other components, wherever in its tails that puts it.

They are Stieltjes integrals of the margin's quantiles against the conditional distribution function.
The unit interval is cut where a cell has both mass and a rise in the quantile, so that one rule serves
a sharp conditional, a heavy tail and a jump. Each cut is named by its normal score.
"""

import math
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ..._core.checks import Array, IndexArray
from . import folding
from .margins import Margin
from .moments import Ladder, masses_between

if TYPE_CHECKING:
    from .conditional import Conditional

_FIRST_CUTS = np.arange(-38, 38.1, 0.5)  # the outermost are beyond any signed tail
_NEAR, _FARTHEST = 8.0, 37.0  # conditional scores, within which light tails end, and all others
_DOUBTFUL = 35.0  # the score from which a copula's tail may have underflowed on the way
_CELL_ERROR = 2e-5  # of a moment. It is met at a jump, and smooth cells err by far less.
_MOST_PARTS, _MOST_ROUNDS = 16, 12  # of a cell at a time; together they reach a score's rounding
_MOST_ATOMS, _BESIDE_ATOM = 4096, 1e-10  # so many jumps are cut exactly, this close on each side
_LARGEST_VALUE = 1e150  # which still has a square
# What the tail past the last cut adds at that cut's value. A Pareto law of index 2.1 has 20 times more.
_NEGLIGIBLE = 1e-6


class Cuts(NamedTuple):
    scores: Array  # in the copula's own margin
    given: Array  # the normal scores of the conditional distribution function
    values: Array  # of the margin, or NaN where they are out of reach

    @classmethod
    def at(cls, scores: Array, line: "Conditional", margin: Margin) -> Self:
        return cls(scores, line._scores(scores), _values_at(scores, margin))

    def joined(self, other: "Cuts") -> "Cuts":
        both = np.concatenate((self, other), axis=1)
        scores, given, values = both[:, np.argsort(both[0])]
        known = abs(values) < _LARGEST_VALUE
        return Cuts(scores[known], np.maximum.accumulate(given[known]), values[known])

    def cells(self) -> tuple[Array, Array]:
        """The masses and values between the cuts, and beyond the outermost."""
        middles = self.values[1:] / 2 + self.values[:-1] / 2
        return masses_between(self.given), np.r_[self.values[:1], middles, self.values[-1:]]

    def moments(self) -> Array:
        """The mean, the mean absolute deviation and the variance."""
        masses, values = self.cells()
        origin = values[masses.argmax()]  # so that a constant has no variance from rounding
        mean = origin + masses @ (values - origin)
        return np.array([mean, masses @ abs(values - mean), masses @ (values - mean) ** 2])

    def inner_scores(self, parts: IndexArray) -> Array:
        """The scores that cut each cell into so many equal parts."""
        places = np.repeat(np.arange(len(parts)), parts - 1)
        numbers = np.arange(len(places)) - np.searchsorted(places, places) + 1
        return self.scores[places] + np.diff(self.scores)[places] * numbers / parts[places]


def _values_at(scores: Array, margin: Margin) -> Array:
    folded = folding.from_scores(scores)
    return margin.quantiles_at_tails(np.copysign(np.exp(folding.log_tail(folded)), folded))


def _parts(cuts: Cuts) -> IndexArray:
    """The parts that each cell needs. Its error falls with the square of its width."""
    (masses, values), (mean, spread, variance) = cuts.cells(), cuts.moments()
    floor = 1e-13 * abs(mean)  # a smaller spread is the values' rounding
    weights = np.maximum(
        1 / max(spread, floor), abs(values[1:-1] - mean) / max(variance, floor * floor)
    )
    errors = np.nan_to_num(masses[1:-1] * abs(np.diff(cuts.values)) * np.fmin(weights, 1e300))
    return np.ceil(np.sqrt(errors / _CELL_ERROR)).clip(1, _MOST_PARTS).astype(np.int64)


class GivenMargin:
    """A margin under the conditional law `line` of its component of the copula."""

    @np.errstate(all="ignore")
    def __init__(self, line: "Conditional", margin: Margin) -> None:
        self._line, self._margin = line, margin
        self._has_variance = not margin.has("var") or math.isfinite(margin.variance)
        scores = _FIRST_CUTS
        if margin.atoms is not None and len(margin.atoms.values) <= _MOST_ATOMS:
            jumps = Ladder.of(margin).scores
            scores = np.unique(np.r_[scores, jumps - _BESIDE_ATOM, jumps + _BESIDE_ATOM])
        given = np.maximum.accumulate(line._scores(scores))
        for reach in (_NEAR, _FARTHEST) if self._has_variance else (_FARTHEST,):
            first, last = np.searchsorted(given, [-reach, reach])
            window = slice(max(first - 1, 0), last + 1)
            self._integrate(Cuts(scores[window], given[window], _values_at(scores[window], margin)))
            if self._settled[1]:
                break

    def _integrate(self, cuts: Cuts) -> None:
        cuts = cuts.joined(Cuts(*np.empty((3, 0))))
        if not len(cuts.scores):
            self._is_in_reach, self._settled = False, [False, False]
            return
        for _ in range(_MOST_ROUNDS):
            if not len(scores := cuts.inner_scores(_parts(cuts))):
                break
            cuts = cuts.joined(Cuts.at(scores, self._line, self._margin))
        halves = cuts.inner_scores(np.full(len(cuts.scores) - 1, 2))
        self._cuts = cuts.joined(Cuts.at(halves, self._line, self._margin))
        mean, spread, variance = (4 * self._cuts.moments() - cuts.moments()) / 3  # Richardson's
        self._moments = mean, max(variance, 0)
        self._judge(mean, (spread, variance))

    def _judge(self, mean: float, sizes: tuple[float, float]) -> None:
        """A moment has settled if the farthest cells add nothing to it."""
        (scores, given, _), (masses, values) = self._cuts, self._cuts.cells()
        farthest = np.r_[given < -_DOUBTFUL, False] | np.r_[False, given > _DOUBTFUL]
        # Only a margin that has ended has a value at the outermost of the first cuts.
        farthest[[0, -1]] = abs(scores[[0, -1]]) < _FIRST_CUTS[-1]
        tails, gaps = masses[farthest], abs(values[farthest] - mean)
        self._is_in_reach = tails.sum() < _NEGLIGIBLE
        self._settled = [
            self._is_in_reach and tails @ gaps**order <= _NEGLIGIBLE * max(size, 0)
            for order, size in enumerate(sizes, 1)
        ]

    def moment(self, order: int) -> float:
        """The mean or the variance. It is NaN if it diverges, as only a margin without variance can."""
        if self._settled[order - 1]:
            return self._moments[order - 1]
        if self._is_in_reach and not self._has_variance:
            return math.nan
        raise self._margin.out_of_reach(f"its conditional {'mean' if order == 1 else 'variance'}")

    def ladder(self) -> Ladder:
        """The margin as a step function of its conditional score, without steps that do not rise."""
        (scores, given, _), values = self._cuts, self._cuts.cells()[1]
        kept = np.flatnonzero((abs(given) < _FARTHEST) & (np.diff(values) != 0))
        kept = kept[np.diff(given[kept], append=np.inf) > 0]
        heaviest = self._cuts.cells()[0].argmax()
        first = values[kept[0]] if len(kept) else values[heaviest]
        return Ladder(
            given[kept], np.r_[first, values[kept + 1]], masses_between(given[kept]), scores[kept]
        )
