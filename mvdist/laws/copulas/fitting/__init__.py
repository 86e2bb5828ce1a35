"""Fitting copulas to the ranks of data, by maximum pseudo-likelihood (Genest, Ghoudi and Rivest 1995).

With heavy ties, it maximises a likelihood of pairs instead; see `ties`.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...._core import labelling, memory
from ...._core.checks import Array, IndexArray
from ...._core.lazy import lazy
from ...._factors.base import Factored
from ...._factors.dense import as_factor
from ....kernels.boxes.standard import correlations
from ....kernels.compiler.build import compiled
from ....kernels.factors.cholesky import DOUBTFUL_PIVOT
from ....kernels.factors.dense import prepare_cholesky
from ....kernels.laws.copulas import ranks
from ....kernels.laws.copulas.likeliest import refit
from ....kernels.maths.student import NORMAL_DF
from ...chains import t_table
from ...elliptical import MultivariateT
from ...folding import fold
from ...margins.data import with_nans
from .. import student
from .nearest import nearest_correlation
from .search import highest
from .ties import TiedPair, untied_taus

_MOST_FOR_LIKELIHOOD = 10  # columns; beyond, Kendall's taus give a correlation matrix
_LEAST_DF, _MOST_DF = 0.2, 1000.0
# A blur; see `ranks.mid_ranks`. One value has it with 4% of a column's end, or 22% of its middle.
_HEAVY = 0.004
_CLEARLY_POSITIVE = 0.1  # a likeliest tau that no edge has pushed up from below 0
_MOST_TIED_PAIRS = 20  # in a search for df, in which each has a search of its own
_PAIRS_A_COLUMN = 5  # in a likelihood of pairs, beyond which more tell little about df
# Two columns whose tau is this near 1, and within so many over the rows, differ by less than their
# ranks can show. Their ranks' ties would pass for a very heavy tail.
_REPEAT, _REPEAT_ROWS = 0.99, 10


class Ranks:
    """Of each column among its own values, with ties at their mean. A row with one value is left out."""

    doubled: IndexArray
    uniforms: Array  # like `doubled`, it has a row for each column, with 0 for a missing value

    def __init__(self, data: Any) -> None:
        self.labels, columns = labelling.of(data), _columns(data)
        if missing := self._rank(columns):
            missing = self._rank(columns[:, (columns == columns).sum(axis=0) > 1].copy())
        self.is_complete, self.is_tied = not missing, max(self.blurs) > _HEAVY
        if 1 in self.blurs:
            k = self.blurs.index(1)
            fault = "is constant" if self.doubled[k].any() else "has no value in a row with another"
            raise ValueError(f"each column of data must vary, but {self._name(k)} {fault}")

    def _rank(self, columns: Array) -> int:
        """Return the count of missing values."""
        (self.dim, self.count), self._orders = columns.shape, columns.argsort()
        self.doubled, self.uniforms, blurs, missing = compiled(ranks.mid_ranks)(
            columns, self._orders
        )
        self.blurs: list[float] = blurs.tolist()
        return missing

    def some_pairs(self) -> IndexArray:
        """Each column with a few others."""
        columns = np.arange(self.dim)
        lags = np.unique(np.linspace(1, self.dim // 2, _PAIRS_A_COLUMN).astype(int))
        pairs = np.concatenate([np.c_[columns, np.roll(columns, lag)] for lag in lags])
        return np.unique(np.sort(pairs), axis=0)

    def _name(self, k: Any) -> str:
        return f"column {self.labels[k]!r}" if self.labels else f"column {k}"

    def spearman(self) -> Array:
        """Of complete columns."""
        centred = self.uniforms - 0.5
        return compiled(correlations)(np.inner(centred, centred))[0][0]

    def typical_tau(self) -> float:
        """From the mean of Spearman's rhos, as for a normal law. Other families are near that."""
        centred = self.uniforms - 0.5
        total = (1 / np.sqrt(np.vecdot(centred, centred))) @ centred  # its square is the rhos' sum
        rho = (float(total @ total) / self.dim - 1) / (self.dim - 1)
        return 2 / math.pi * math.asin(max(-1, min(2 * math.sin(math.pi / 6 * rho), 1)))

    @lazy
    def concordances(self) -> tuple[Array, Array]:
        return compiled(ranks.concordances)(self.doubled, self._orders)

    def taus(self) -> Array:
        """Estimate Kendall's taus as they were before any ties."""
        gammas, shares = self.concordances
        for i, j in np.argwhere(np.isnan(gammas)):
            raise ValueError(
                f"each two columns of data must vary in the rows that have both, but {self._name(i)} "
                f"and {self._name(j)} do not"
            )
        return gammas.copy() if shares.min() == 1 else untied_taus(self.doubled, gammas, shares)

    def without_repeats(self) -> "Ranks":
        """Leave out each column that is an earlier one, or its reverse, but for the ranks' own noise."""
        if self.is_complete and np.triu(abs(self.spearman()), 1).max() < _REPEAT:
            return self
        least = max(_REPEAT, 1 - _REPEAT_ROWS / self.count)
        kept = ~np.triu(abs(self.concordances[0]) >= least, 1).any(axis=0)
        if not 1 < kept.sum() < self.dim:
            return self
        return Ranks(np.where(self.doubled, self.doubled, np.nan)[kept].T)

    def signed_logs(self, table: Array) -> Array:
        """See `student.signed_logs`. Complete columns share their ranks, and so their quantiles."""
        if not self.is_complete:
            return student.signed_logs(table, fold(np.where(self.doubled, self.uniforms, 0.5)))
        step, lower = 1 if (self.doubled & 1).any() else 2, np.zeros(self.count + 2)
        lower[2::step] = student.signed_logs(
            table, np.arange(2, self.count + 2, step) / (2 * self.count + 2)
        )
        return np.concatenate((lower, -lower[-2::-1]))[self.doubled]


def _columns(data: Any) -> Array:
    table = with_nans("data", data)
    if table.ndim != 2 or table.shape[1] < 2:
        raise ValueError(
            f"data must have rows of at least two columns, but has shape {table.shape}"
        )
    return np.ascontiguousarray(table.T, np.float64)


def _best_tau(
    data: Ranks, likelihood: Callable[[float], float], least: float, start: float
) -> float:
    return highest(likelihood, (least, 1), start, (1 - abs(start)) / math.sqrt(data.count))


def archimedean(data: Ranks, at_tau: Callable[[float, int], Any], least_tau: float) -> float:
    """The best tau. The law is exchangeable, so each row counts with the values that it has."""
    start = data.typical_tau() if data.is_complete else 1 / 3
    if data.is_tied:
        pairs = [TiedPair(data.doubled[pair]) for pair in data.some_pairs()]

        def of_pairs(tau: float) -> float:
            law = at_tau(tau, 2)
            return sum(pair.likelihood(law) for pair in pairs)

        return _best_tau(data, of_pairs, least_tau, start)
    u = data.uniforms.T
    if data.is_complete:
        groups = [np.ascontiguousarray(u)]
    else:
        sizes = np.count_nonzero(u, axis=1)
        groups = [
            (rows := u[sizes == size])[rows > 0].reshape(-1, size) for size in np.unique(sizes)
        ]

    def likelihood(tau: float) -> float:
        return sum(float(at_tau(tau, rows.shape[1])._density(rows).sum()) for rows in groups)

    return _best_tau(data, likelihood, least_tau, start)


def on_a_bounded_support(data: Ranks, likeliest: float) -> float:
    """Return the tau of a Clayton pair, whose support has an edge if that is negative.

    One row beyond the edge has no likelihood, and the ranks' own noise puts rows there. Below a tau of
    -1/3 the density is even infinite along it. So the likeliest tau must agree with the sample's.
    """
    if likeliest > _CLEARLY_POSITIVE or np.isnan(data.concordances[0]).any():
        return likeliest
    tau, tied = float(data.taus()[0, 1]), 1 - data.concordances[1][0, 1]
    slack = tied / 4 + (4 / 3 / math.sqrt(data.count) if tau > -1 / 3 else 0)  # two standard errors
    return tau if tau < 0 and abs(likeliest - tau) > slack else likeliest


class _Elliptical:
    """The likelihood as a function of df, each time at the best correlations that the data allow."""

    def __init__(self, data: Ranks) -> None:
        self._data = data
        self._refits = data.is_complete and data.dim <= min(_MOST_FOR_LIKELIHOOD, data.count / 2)
        rough = data.spearman() if self._refits else np.sin(np.pi / 2 * data.taus())
        self._is_whole = (
            data.is_complete and compiled(prepare_cholesky)(rough).pivots[0] > DOUBTFUL_PIVOT
        )
        if self._refits and not self._is_whole:  # Spearman's rhos are only a start for the refit
            self._refits, rough = False, np.sin(np.pi / 2 * data.taus())
        self.corr = rough if self._refits else nearest_correlation(rough)

    def _subsets(self) -> IndexArray:
        """The whole, or else pairs: gaps in the data or a mended matrix would mislead its likelihood."""
        return np.arange(self._data.dim)[None] if self._is_whole else self._data.some_pairs()

    def likelihood(self, df: float) -> float:
        logs = self._data.signed_logs(t_table(df))
        t, total = student.quantiles(logs, df), 0.0
        if self._refits:
            compiled(refit)(t, df, self.corr)
        for columns in self._subsets():
            rows = (
                slice(None) if self._data.is_complete else self._data.doubled[columns].all(axis=0)
            )
            law = MultivariateT(np.zeros(len(columns)), self.corr[np.ix_(columns, columns)], df)
            joint = law.logpdf(t[columns][:, rows].T)
            peak = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(math.pi * df) / 2
            total += (
                joint.sum()
                + (df + 1) / 2 * abs(logs[columns][:, rows]).sum()
                - peak * len(columns) * len(joint)
            )
        return total

    def best_corr(self, df: float) -> Array:
        from scipy.special import ndtri

        if self._refits and df < NORMAL_DF:
            self.likelihood(df)
        elif self._refits:
            compiled(refit)(ndtri(self._data.uniforms), df, self.corr)
        return self.corr


class _TiedElliptical:
    """The same, pair by pair. `at_tau` makes a pair's copula from its tau and df."""

    def __init__(self, data: Ranks, at_tau: Callable[[float, float], Any]) -> None:
        self._data, self._at_tau, self._taus = data, at_tau, data.taus()
        # Columns with the fewest ties tell the most about df.
        pairs = sorted(
            data.some_pairs().tolist(), key=lambda pair: sum(data.blurs[k] for k in pair)
        )
        self._telling = pairs[:_MOST_TIED_PAIRS]

    def _refit(self, i: int, j: int, df: float) -> float:
        pair = TiedPair(self._data.doubled[[i, j]])
        self._taus[i, j] = self._taus[j, i] = tau = _best_tau(
            self._data, lambda tau: pair.likelihood(self._at_tau(tau, df)), -1, self._taus[i, j]
        )
        return pair.likelihood(self._at_tau(tau, df))

    def likelihood(self, df: float) -> float:
        """Binary columns cannot tell df, and so a slight penalty then chooses the largest."""
        return sum(self._refit(i, j, df) for i, j in self._telling) - 0.1 / math.sqrt(df)

    def best_corr(self, df: float) -> Array:
        for i, j in itertools.combinations(range(self._data.dim), 2):
            if max(self._data.blurs[i], self._data.blurs[j]) > _HEAVY:
                self._refit(i, j, df)
        return nearest_correlation(np.sin(np.pi / 2 * self._taus))


def elliptical(
    data: Ranks, at_tau: Callable[[float, float], Any], df: float | None
) -> tuple[Factored, float]:
    """Without a `df`, it searches on 1 / sqrt(df), in which the likelihood is nearly a parabola."""

    def model(ranks: Ranks) -> _TiedElliptical | _Elliptical:
        return _TiedElliptical(ranks, at_tau) if ranks.is_tied else _Elliptical(ranks)

    memory.require_dense((data.dim, data.dim), "a correlation matrix")
    fit = model(data)
    if df is None:
        telling = fit if (distinct := data.without_repeats()) is data else model(distinct)
        bounds, step = (_MOST_DF**-0.5, _LEAST_DF**-0.5), min(0.1, 3 / math.sqrt(data.count))
        df = highest(lambda x: telling.likelihood(x**-2), bounds, 0.4, step) ** -2
    return as_factor("corr", fit.best_corr(df)), df
