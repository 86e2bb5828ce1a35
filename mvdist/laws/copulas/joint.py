"""A copula with margins (Sklar's theorem)."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._core import driver, labelling
from ..._core.checks import Array
from ..._core.law import Continuous, Size
from ..._core.lazy import lazy
from ...kernels.compiler.hints import Record
from .copula import Copula
from .margins import Margin

_PIECE = 1 << 15  # draws that pass through the margins at a time, which bounds SciPy's temporaries
_CELLS, _POINTS_A_CELL, _REACH = 200, 50, 8.0  # of the grid of normal scores behind `cov`


class Joint(Continuous):
    """The law whose components have the given margins, and whose dependence is the copula's.

    Parameters
    ----------
    copula : a copula
    margins : sequence, or mapping from labels, with an entry for each component
        Frozen scipy.stats laws, continuous or discrete, or anything with a vectorised `ppf`.
        The density also needs `cdf` and `logpdf`, and the moments need `mean` and `var`.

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
        names = tuple(margins.keys()) if hasattr(margins, "keys") else None
        laws = [law for _, law in margins.items()] if hasattr(margins, "items") else list(margins)
        places = labelling.order("margins", names, copula.labels) or range(len(laws))
        if len(laws) != copula.dim:
            raise ValueError(
                f"margins must have {copula.dim} entries like the copula, but has {len(laws)}"
            )
        self._copula, self._dim, self._sampler = copula, copula.dim, copula._sampler
        self._labels, self._margins = (
            copula.labels or names,
            [Margin(f"margins[{k}]", laws[k]) for k in places],
        )

    def _methods(self, name: str, purpose: str) -> list[Callable[..., Any]]:
        return [margin.method(name, purpose) for margin in self._margins]

    @property
    def _numba_type_(self) -> Any:
        raise TypeError(
            "a Joint cannot enter @njit, since its margins are Python objects; pass its copula"
        )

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

    def _density_record(self) -> Record:
        return self._copula._density_record()

    def logpdf(self, x: ArrayLike) -> Array:
        """The log-density at `x`, whose last axis holds the components. It needs continuous margins."""
        x = driver.points(x, self._dim, self._labels)
        rows = x.reshape(-1, self._dim)
        folded, total = np.empty(rows.shape), np.zeros(len(rows))
        for k, logpdf in enumerate(self._logpdfs):
            with np.errstate(all="ignore"):
                each = logpdf(rows[:, k])
                total = np.where((total == -np.inf) | (each == -np.inf), -np.inf, total + each)
                folded[:, k] = self._margins[k].folded(rows[:, k], each)
        dependence = self._copula._log_density_folded(folded)
        return (np.where(dependence == -np.inf, 0, total) + dependence).reshape(x.shape[:-1])[()]

    @lazy
    def _logpdfs(self) -> list[Callable[..., Any]]:
        for margin in self._margins:
            if margin.is_discrete:
                raise TypeError(f"{margin.name} must be continuous for a density")
        return self._methods("logpdf", "a density")

    def _is_discrete(self, k: int) -> bool:
        return self._margins[k].is_discrete

    def _margin_density(self, k: int, values: Array) -> Array:
        name = "logpmf" if self._is_discrete(k) else "logpdf"
        return np.exp(self._margins[k].method(name, "a picture")(values))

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
