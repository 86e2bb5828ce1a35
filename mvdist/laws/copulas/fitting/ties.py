"""Ties in data. A common value stands for a range of uniforms, in a likelihood and in Kendall's tau.

At mid-ranks instead, two independent columns of mostly zeros would seem to depend strongly.
"""

import math
from typing import Protocol

import numpy as np

from ...._core.checks import Array, IndexArray

_NARROWEST = 0.01  # of the rows; a rarer value counts as a point, since its range would cancel
_LEAST_CHANCE = 1e-14  # below, a difference of two is rounding
_TAUS = np.linspace(0, 1, 257)  # at which each column's hidden concordance is tabulated
_WIDTHS = 32  # groups of ties that stand for a column's all
_ROUNDS = 20  # of a fixed point's iteration, each of which gains a factor of the untied share or so


def _hidden_concordance(doubled: IndexArray) -> tuple[float, Array]:
    """Return the share of pairs that a column ties, and their mean concordance at each of `_TAUS`.

    Within a tie, the normal score is taken as normal with the range's variance. That is near enough for
    any family, since it is the second-order term of a small correction.
    """
    from scipy.special import ndtri

    ranks, counts = np.unique(doubled[doubled > 0], return_counts=True)
    total, ranks, counts = counts.sum(), ranks[counts > 1], counts[counts > 1]
    if not len(counts):
        return 0.0, 0 * _TAUS
    # The two-point Gauss rule's nodes lie one standard deviation from the middle.
    nodes = (ranks - 1 + np.array([[-1], [1]]) * counts / math.sqrt(3)) / (2 * total)
    deviations, pairs = np.diff(ndtri(nodes), axis=0)[0] / 2, counts * (counts - 1.0)
    levels = (np.arange(_WIDTHS) + 0.5) / _WIDTHS
    typical = np.quantile(deviations, levels, weights=pairs, method="inverted_cdf")
    angles = np.arctan(np.tan(np.pi / 2 * _TAUS)[:, None] * typical)
    return pairs.sum() / (total * (total - 1.0)), angles.mean(axis=1) / (np.pi / 2)


def untied_taus(doubled: IndexArray, gammas: Array, shares: Array) -> Array:
    """Return Kendall's taus, with each tied pair of rows at the concordance that a normal law would give it.

    Tau-b gives those pairs about half the others' concordance, and tau-a none. See `ranks.concordances`.
    """
    tied, tables = map(np.array, zip(*map(_hidden_concordance, doubled), strict=True))
    taus, tied_twice = gammas * shares, (np.add.outer(tied, tied) - (1 - shares)).clip(0)
    for _ in range(_ROUNDS):
        own = np.array(
            [np.interp(abs(row), _TAUS, table) for row, table in zip(taus, tables, strict=True)]
        )
        by_one = own * tied[:, None]
        # Within a cell that both columns tie, the two correlations multiply.
        sines = np.sin(np.pi / 2 * own)
        by_both = tied_twice * np.arcsin(sines * sines.T) / (np.pi / 2)
        taus = gammas * shares + np.sign(gammas) * (by_one + by_one.T - by_both).clip(0, 1 - shares)
    return taus


class Pair(Protocol):
    """A likelihood of ties needs these of a copula of two components."""

    def cdf(self, u: Array, /) -> Array: ...
    def logpdf(self, u: Array, /) -> Array: ...
    def rosenblatt(self, u: Array, /) -> Array: ...


class TiedPair:
    """From twice the columns' mid-ranks, which are 0 where a value is missing."""

    def __init__(self, doubled: IndexArray) -> None:
        both = doubled[:, doubled.all(axis=0)]
        _, firsts, counts = np.unique(
            both[0] * (doubled.max() + 1) + both[1], return_index=True, return_counts=True
        )
        cells, sizes = both[:, firsts], np.count_nonzero(doubled, axis=1)[:, None]
        ties = np.array(
            [np.bincount(column)[own] for column, own in zip(doubled, cells, strict=True)]
        )
        points = (cells / (2 * sizes + 2)).T
        ends = np.array([cells - 1 + ties, cells - 1 - ties]).mT / (2 * sizes.T)  # high, and low
        ranged = (ties > np.maximum(_NARROWEST * sizes, 1)).T
        kinds = ranged.sum(axis=1)
        self._counts = np.concatenate([counts[kinds == kind] for kind in range(3)])
        self._points = points[kinds == 0]
        # Every family is exchangeable, and so a point may always come first.
        mixed = (kinds == 1)[:, None]
        known, within = points[mixed & ~ranged], ends[:, mixed & ranged]
        self._strips = np.stack(np.broadcast_arrays(known, within), axis=-1)
        boxes = ends[:, kinds == 2]
        self._corners = np.stack(
            np.broadcast_arrays(boxes[:, None, :, 0], boxes[None, :, :, 1]), axis=-1
        )

    def likelihood(self, pair: Pair) -> float:
        chances: list[Array] = [np.empty(0)]
        if self._strips.size:
            chances.append(np.subtract(*pair.rosenblatt(self._strips)[..., 1]))
        if self._corners.size:
            chances.append(np.subtract(*np.subtract(*pair.cdf(self._corners))))
        logs = np.log(np.concatenate(chances).clip(_LEAST_CHANCE))
        if self._points.size:
            logs = np.concatenate((pair.logpdf(self._points), logs))
        return float(self._counts @ logs)
