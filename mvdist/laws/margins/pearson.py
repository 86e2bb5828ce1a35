"""The Gaussian copula behind given Pearson correlations of margins."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..._core.checks import Array, IndexArray
from ..._core.labelling import Labels
from . import moments
from .margin import Margin
from .moments import Excess, Ladder

_REACH_ERROR = 1e-4  # of a range's ends
_PAIRS = 4096  # at a time


class _Pearson:
    """Margins' Pearson correlations under a Gaussian copula."""

    def __init__(self, margins: Sequence[Margin], gaussian: Callable[[float], Excess]) -> None:
        self._gaussian, variances = gaussian, np.empty(len(margins))
        for k, margin in enumerate(margins):
            variances[k] = margin.variance
            if not 0 < variances[k] < np.inf:
                raise ValueError(
                    f"{margin.name} must have a positive, finite variance, not {variances[k]}"
                )
        self._deviations = np.sqrt(variances)
        ladders = {margin: Ladder.of(margin) for margin in set(margins)}
        series = {margin: ladder.hermite() for margin, ladder in ladders.items()}
        self._ladders = [ladders[margin] for margin in margins]
        self._series = np.array([series[margin] for margin in margins]) / self._deviations[:, None]

    def of_pair(self, rho: float, i: int, j: int) -> float:
        scale = self._deviations[i] * self._deviations[j]
        return (
            moments.covariance(self._gaussian(rho), self._ladders[i], self._ladders[j], scale)
            / scale
        )

    def by_series(self, i: IndexArray, j: IndexArray, wanted: Array) -> Array:
        """The copula's correlations, or NaN where they are beyond the series."""
        from scipy.optimize.elementwise import find_root

        def miss(rho: Array, i: IndexArray, j: IndexArray, wanted: Array) -> Array:
            return moments.normal_covariances(self._series[i], self._series[j], rho) - wanted

        ends = np.zeros(len(wanted)), np.copysign(moments.SERIES_UP_TO, wanted)
        return find_root(
            miss,
            (np.minimum(*ends), np.maximum(*ends)),
            args=(i, j, wanted),
            tolerances={"xatol": 1e-9},
        ).x


def behind(
    pearson: Array, margins: Sequence[Margin], labels: Labels, gaussian: Callable[[float], Excess]
) -> Array:
    """The matrix of the Gaussian copula that gives the margins these correlations, pair by pair."""
    from scipy.optimize import brentq

    reach, corr = _Pearson(margins, gaussian), np.eye(len(margins))
    rows, columns = np.nonzero(np.triu(pearson, 1))
    for first in range(0, len(rows), _PAIRS):
        pairs = rows[first : first + _PAIRS], columns[first : first + _PAIRS]
        corr[pairs] = reach.by_series(*pairs, pearson[pairs])
    for i, j in np.argwhere(np.isnan(corr)).tolist():
        wanted, (least, most) = pearson[i, j], (reach.of_pair(end, i, j) for end in (-1, 1))
        if not least - _REACH_ERROR <= wanted <= most + _REACH_ERROR:
            pair = f"corr[{labels[i]!r}, {labels[j]!r}]" if labels else f"corr[{i}, {j}]"
            raise ValueError(
                f"{pair} is {wanted}, but those two margins can only have a correlation "
                f"from {least:.4f} to {most:.4f}"
            )
        corr[i, j] = end = math.copysign(1, wanted)
        if least < wanted < most:
            corr[i, j] = brentq(
                lambda rho, *at: reach.of_pair(rho, *at) - pearson[at], 0.9 * end, end, (i, j), 1e-7
            )
    return corr + np.triu(corr, 1).T
