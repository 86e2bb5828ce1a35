"""A copula with margins (Sklar's theorem)."""

import itertools
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.checks import Array
from ..._core.driver import Task
from ..._core.law import Continuous, Size
from ...kernels.laws.cube import FOLDED_LOGPDF
from .copula import Copula

_PIECE = 1 << 15  # draws that pass through the margins at a time, which bounds SciPy's temporaries
# SciPy's newer distribution objects have these names for the same methods.
_NEWER_NAMES = {"ppf": "icdf", "sf": "ccdf", "var": "variance"}
_CELLS, _POINTS_A_CELL, _REACH = 200, 50, 8.0  # of the grid of normal scores behind `cov`


def _method(margin: Any, name: str) -> Callable[..., Any] | None:
    return getattr(margin, name, None) or getattr(margin, _NEWER_NAMES.get(name, name), None)


class Joint(Continuous):
    """The law whose components have the given margins, and whose dependence is the copula's.

    Parameters
    ----------
    copula : a copula
    margins : sequence, with an entry for each component
        Frozen scipy.stats laws, continuous or discrete, or anything with a vectorised `ppf`.
        The density also needs `cdf` and `logpdf`, and the moments need `mean` and `var`.
        Where a margin's tail probability underflows, below 1e-323, the density is 0.

    Examples
    --------
    >>> from scipy import stats
    >>> from mvdist import ClaytonCopula
    >>> law = Joint(ClaytonCopula(2), [stats.expon(scale=3), stats.poisson(4)])
    >>> law.sample(1000, rng=1).shape, law.mean
    ((1000, 2), array([3., 4.]))
    """

    def __init__(self, copula: Copula, margins: Iterable[Any]) -> None:
        if not isinstance(copula, Copula):
            raise TypeError(f"copula must be one of mvdist's copulas, not {copula!r}")
        if not isinstance(margins, Iterable):
            raise TypeError(f"margins must be a sequence of {copula.dim} laws, not {margins!r}")
        self._copula, self._dim, self._margins = copula, copula.dim, deepcopy(tuple(margins))
        if len(self._margins) != self._dim:
            raise ValueError(
                f"margins must have {self._dim} entries like the copula, but has {len(self._margins)}"
            )
        for k, ppf in enumerate(self._methods("ppf", "draws")):
            try:
                median = np.asarray(ppf(np.array([0.5])))
            except TypeError as error:
                raise TypeError(
                    f"margins[{k}] must be frozen with its parameters: {error}"
                ) from None
            if median.shape != (1,) or not np.isfinite(median).all():
                raise ValueError(
                    f"margins[{k}] must be one law with valid parameters, but its median is {median}"
                )

    def _methods(self, name: str, purpose: str) -> list[Callable[..., Any]]:
        methods = []
        for k, margin in enumerate(self._margins):
            if not callable(method := _method(margin, name)):
                raise TypeError(
                    f"margins[{k}] must have a method {name} for {purpose}, but {margin!r} has none"
                )
            methods.append(method)
        return methods

    def _sampler(self) -> Task:
        return self._copula._sampler()

    def sample(
        self,
        size: Size = None,
        *,
        rng: Any = None,
        out: NDArray[Any] | None = None,
        start: int = 0,
        threads: int | None = None,
    ) -> NDArray[Any]:
        """The copula's draws, through each margin's `ppf`. They are float64 for discrete margins too."""
        draws = super().sample(size, rng=rng, out=out, start=start, threads=threads)
        rows, quantiles = np.asarray(draws).reshape(-1, self._dim), self._methods("ppf", "draws")
        for first, (k, ppf) in itertools.product(range(0, len(rows), _PIECE), enumerate(quantiles)):
            column = rows[first : first + _PIECE, k]
            column[:] = ppf(column.copy())
        return draws

    @cached_property
    def _with_atoms(self) -> list[int]:
        """Discrete margins with a logpdf, as SciPy's newer ones have. It is infinite at every outcome."""
        levels = np.array([0.3, 0.5, 0.7])
        pairs = enumerate(zip(self._margins, self._methods("ppf", "draws"), strict=True))
        return [
            k
            for k, (margin, ppf) in pairs
            if hasattr(margin, "logpdf") and np.isposinf(margin.logpdf(ppf(levels))).all()
        ]

    def _logpdf(self, x: Array) -> Array:
        purpose = "a density, which only continuous margins give"
        logpdfs, cdfs = self._methods("logpdf", purpose), self._methods("cdf", purpose)
        if self._with_atoms:
            raise TypeError(f"margins[{self._with_atoms[0]}] must be continuous for a density")
        rows = x.reshape(-1, self._dim)
        folded, total = np.empty(rows.shape), np.zeros(len(rows))
        for k, (margin, logpdf, cdf) in enumerate(zip(self._margins, logpdfs, cdfs, strict=True)):
            with np.errstate(invalid="ignore"):
                each, below = logpdf(rows[:, k]), np.array(cdf(rows[:, k]), np.float64)
                total = np.where((total == -np.inf) | (each == -np.inf), -np.inf, total + each)
            upper, sf = below > 0.5, _method(margin, "sf")
            # The cdf rounds to 1 long before the upper tail ends.
            below[upper] = sf(rows[upper, k]) if sf else 1 - below[upper]
            folded[:, k] = np.where(upper, -below, below)
        dependence = self._copula._log_density(folded, FOLDED_LOGPDF)
        return (np.where(dependence == -np.inf, 0, total) + dependence).reshape(x.shape[:-1])

    def _margin_density(self, k: int, values: Array) -> Array:
        margin = self._margins[k]
        continuous = k not in self._with_atoms and _method(margin, "logpdf")
        density = continuous or _method(margin, "logpmf")
        if density is None:
            raise TypeError(
                f"margins[{k}] must have a method logpdf or logpmf, but {margin!r} has none"
            )
        return np.exp(density(values))

    @property
    def mean(self) -> Array:
        return np.array([mean() for mean in self._methods("mean", "moments")], np.float64)

    @property
    def var(self) -> Array:
        return np.array([var() for var in self._methods("var", "moments")], np.float64)

    @property
    def cov(self) -> Array:
        """Off the diagonal it is by quadrature, to two or three digits, and NaN without finite variances."""
        from scipy.special import ndtr

        levels = ndtr(np.linspace(-_REACH, _REACH, 2 * _CELLS * _POINTS_A_CELL + 1))
        edges, masses = levels[:: 2 * _POINTS_A_CELL], np.diff(levels[::2]).reshape(_CELLS, -1)
        steps = [
            np.diff(
                np.average(ppf(levels[1::2]).reshape(masses.shape), axis=1, weights=masses + 1e-300)
            )
            for ppf in self._methods("ppf", "draws")
        ]
        grid = np.stack(np.meshgrid(edges[1:-1], edges[1:-1], indexing="ij"), axis=-1)
        variances = self.var
        cov = np.where(np.eye(self._dim), variances, np.nan)
        for i, j in itertools.combinations(np.flatnonzero(np.isfinite(variances)).tolist(), 2):
            # Hoeffding's formula, for each margin replaced by its mean within each cell.
            cov[i, j] = cov[j, i] = (
                steps[i] @ (self._copula._pair(i, j).cdf(grid) - grid.prod(axis=-1)) @ steps[j]
            )
        return cov
