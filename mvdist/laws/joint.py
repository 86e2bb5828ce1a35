"""A copula with margins (Sklar's theorem)."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._boxes.integration import ATOL, RTOL, Tolerance
from .._core import checks, driver, labelling, memory, selection
from .._core.checks import Array, IndexArray
from .._core.labelling import Labels
from .._core.law import Continuous, Size
from .._core.lazy import lazy
from ..kernels.blocks import FOLDED, PLAIN
from ..kernels.compiler.hints import Record
from ..kernels.factors.cholesky import UNIT_NOISE
from ..kernels.laws.copulas.quantiles import START, Quantiles
from ..kernels.run import Mapped
from . import folding
from .chains import uniforms
from .copulas.conditional import Conditional
from .copulas.cube import FORWARD, INVERSE_TAILS, CubeLaw, Evidence, observation
from .copulas.elliptical import GaussianCopula
from .copulas.fitting.nearest import nearest_correlation
from .margins import moments, pearson
from .margins.conditional_moments import GivenMoments
from .margins.far_quantiles import FAR, LEAST_PLAIN
from .margins.margin import Margin
from .margins.moments import Ladder
from .margins.tables import table_of

_PIECE = 1 << 15  # draws that pass through the margins at a time, which bounds SciPy's temporaries
_TABLES_FROM = 4096  # draws; a table takes about as many values of the `ppf`
_LEAST_VAGUE_TAIL = 1e-12  # which ``1 - cdf`` still has to four digits


class Joint(Continuous):
    """The law whose components have the given margins, and whose dependence is the copula's.

    Parameters
    ----------
    copula : a copula
    margins : sequence, or mapping from labels, with an entry for each component
        Frozen scipy.stats laws, continuous or discrete, or anything with a vectorised `ppf`.
        Data, as a vector or a `scipy.stats.ecdf`, stand for the law that draws those values.
        The density also needs `cdf` and `logpdf`, and the moments need `mean` and `var`.

    Examples
    --------
    >>> from scipy import stats
    >>> from mvdist import ClaytonCopula
    >>> law = Joint(ClaytonCopula(2), [stats.expon(scale=3), stats.poisson(4)])
    >>> law.sample(1000, rng=1).shape, law.mean
    ((1000, 2), array([3., 4.]))
    """

    def __init__(self, copula: CubeLaw, margins: Iterable[Any]) -> None:
        if not isinstance(copula, CubeLaw):
            raise TypeError(f"copula must be one of mvdist's copulas, not {copula!r}")
        self._copula, self._dim = copula, copula.dim
        # A conditional law can lie wholly in a tail, where plain probabilities would round to 1.
        self._sampler = copula._tail_sampler if isinstance(copula, Conditional) else copula._sampler
        self._labels, self._margins = _margins_for(margins, copula.dim, copula.labels)

    @classmethod
    def from_correlation(cls, corr: ArrayLike, margins: Iterable[Any]) -> Self:
        """The law with a Gaussian copula, whose components have the Pearson correlations `corr`.

        They are met to 1e-4. A pair that its margins cannot reach is refused, with their range.

        Examples
        --------
        >>> from scipy import stats
        >>> law = Joint.from_correlation([[1, 0.2947], [0.2947, 1]], [stats.bernoulli(0.2)] * 2)
        >>> print(law.copula.corr[0, 1].round(3))
        0.5
        """
        target = GaussianCopula(corr)
        labels, parts = _margins_for(margins, target.dim, target.labels)
        normal = pearson.behind(
            target.corr, parts, labels, lambda rho: GaussianCopula([[1, rho], [rho, 1]])._excess
        )
        if (least := np.linalg.eigvalsh(normal)[0]) < -UNIT_NOISE:
            raise ValueError(
                "each pair can reach its correlation, but no Gaussian copula gives them all: its "
                f"matrix would have the eigenvalue {least:.3g}; weaken the strongest"
            )
        return cls(
            GaussianCopula(nearest_correlation(normal) if least < 0 else normal)._labelled(labels),
            parts,
        )

    @property
    def copula(self) -> CubeLaw:
        """The law of the margins' distribution functions."""
        return self._copula

    def _methods(self, name: str, purpose: str) -> list[Callable[..., Any]]:
        return [margin.method(name, purpose) for margin in self._margins]

    @property
    def _native(self) -> Any:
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
        """The copula's draws, through each margin's quantiles. They are float64 for discrete margins too."""
        count, law = math.prod(checks.shape_of(size)), self
        if missed := self._marks_for(count):
            law = self._drawing(Mapped(self._sampler, self._dim, missed))
        draws = Continuous.sample(law, size, rng=rng, out=out, start=start, threads=threads)
        is_given = isinstance(self._copula, Conditional)
        self._through_ppfs(
            np.asarray(draws), missed, _given_quantiles if is_given else Margin.quantiles
        )
        return draws

    @lazy
    def _columns(self) -> dict[Margin, list[int]]:
        columns: dict[Margin, list[int]] = {}
        for k, margin in enumerate(self._margins):
            columns.setdefault(margin, []).append(k)
        return columns

    @lazy
    def _tables(self) -> tuple[Array, IndexArray]:
        layout, tables, start = np.empty((self._dim, 3), np.int64), [], 0
        for margin, columns in self._columns.items():
            kind, cells, table = table_of(margin)
            layout[columns], start = (kind, start, cells), start + len(table)
            tables.append(table)
        return np.concatenate(tables), layout

    def _marks_for(self, count: int) -> Quantiles | None:
        """The tables, if so many draws repay them. That depends on no earlier call."""
        if count * self._dim < _TABLES_FROM * len(self._columns):
            return None
        return Quantiles(*self._tables, np.zeros((count, self._dim), np.uint8))

    def _through_ppfs(
        self, draws: Array, tables: Quantiles | None, quantiles: Callable[[Margin, Array], Array]
    ) -> None:
        """Replace what the tables missed, or everything, by the margins' own quantiles."""
        values, by_component = draws.reshape(-1), draws.reshape(-1, self._dim).T
        if tables is None:
            for margin, columns in self._columns.items() if len(values) else ():
                own: Any = columns if len(columns) > 1 else slice(columns[0], columns[0] + 1)
                found = quantiles(margin, by_component[own].flatten())
                by_component[own] = found.reshape(len(columns), -1)
            return
        places = np.flatnonzero(tables.missed.view(bool))
        owners = tables.layout[places % self._dim, START]
        for owner in np.unique(owners):
            rows = places[owners == owner]
            for piece in np.array_split(rows, len(rows) // _PIECE + 1):
                values[piece] = quantiles(self._margins[rows[0] % self._dim], values[piece])

    def _with(self, copula: CubeLaw, kept: IndexArray) -> Self:
        law = type(self)(copula, [self._margins[k] for k in kept.tolist()])
        return law._labelled(labelling.take(self._labels, kept))

    def marginal(self, idx: Any) -> Self:
        """The law of the components `idx`, in that order."""
        kept, _ = selection.kept(idx, self._dim, self._labels)
        return self._with(self._copula._restricted(kept), kept)

    def conditional(self, idx: Any, values: ArrayLike) -> Self:
        """The law of the other components, in their order, given that those at `idx` equal `values`.

        A value between two of a margin's data stands for the quantile at which that jumps.
        """
        observed, free, values = observation(idx, values, self)
        evidence = Evidence(observed[:0], values[:0])
        for k, value in zip(observed.tolist(), values.tolist(), strict=True):
            evidence = evidence.joined(_evidence(self._margins[k], k, value))
        return self._with(self._copula._given(evidence, free), free) if len(observed) else self

    def cdf(self, x: ArrayLike, *, atol: float = ATOL, rtol: float = RTOL) -> Array:
        """The probability that every component is at most its entry; see the copula's `cdf`."""
        x, copula = driver.points(x, self._dim, self._labels), self._copula
        columns = list(zip(self._margins, x.reshape(-1, self._dim).T, strict=True))
        if not isinstance(copula, Conditional):
            u = np.stack([margin.probabilities("cdf", own) for margin, own in columns], axis=-1)
            return copula.cdf(u.reshape(x.shape), atol=atol, rtol=rtol)
        return _given_cdf(copula, columns, Tolerance.checked(atol, rtol)).reshape(x.shape[:-1])[()]

    def rosenblatt(self, x: ArrayLike) -> Array:
        """Each component's distribution function given the earlier ones. It needs continuous margins."""
        x = driver.points(x, self._dim, self._labels)
        checks.require(x == x, "x", "not be NaN", x)
        folded = self._folded(x.reshape(-1, self._dim))[0].clip(-folding.FARTHEST, folding.FARTHEST)
        return self._copula._chained(folded, FOLDED, FORWARD).reshape(x.shape)

    def inverse_rosenblatt(self, u: ArrayLike) -> Array:
        """The copula's, through the margins. It turns Sobol points, or ``1 - u``, into draws."""
        x = self._copula._chained(uniforms(u, self._dim, self._labels), PLAIN, INVERSE_TAILS)
        if missed := self._marks_for(x.size // self._dim):
            x = driver.Evaluator(missed, (), (self._dim,))(x)
        is_given = isinstance(self._copula, Conditional)
        self._through_ppfs(x, missed, _given_quantiles if is_given else _clipped_quantiles)
        return x

    def _density_record(self) -> Record:
        return self._copula._density_record()

    def _folded(self, rows: Array) -> tuple[Array, Array]:
        """Points of the cube, and the sum of the margins' log-densities."""
        folded, total = np.empty(rows.shape), np.zeros(len(rows))
        for k, logpdf in enumerate(self._logpdfs):
            _refuse_atoms(self._margins[k], rows[:, k])
            with np.errstate(all="ignore"):
                each = logpdf(rows[:, k])
                total = np.where((total == -np.inf) | (each == -np.inf), -np.inf, total + each)
                folded[:, k] = self._margins[k].folded(rows[:, k], each)
        return folded, total

    def logpdf(self, x: ArrayLike) -> Array:
        """The log-density at `x`, whose last axis holds the components. It needs continuous margins."""
        x = driver.points(x, self._dim, self._labels)
        folded, total = self._folded(x.reshape(-1, self._dim))
        dependence = self._copula._log_density_folded(folded)
        return (np.where(dependence == -np.inf, 0, total) + dependence).reshape(x.shape[:-1])[()]

    @lazy
    def _logpdfs(self) -> list[Callable[..., Any]]:
        for margin in self._margins:
            if margin.is_discrete:
                raise TypeError(
                    f"{margin.name} must be continuous for a density, or for rosenblatt"
                )
        return self._methods("logpdf", "a density")

    def _is_discrete(self, k: int) -> bool:
        return self._margins[k].is_discrete

    def _margin_density(self, k: int, values: Array) -> Array:
        line = self.marginal([k])
        if self._is_discrete(k):
            return line.cdf(values[:, None]) - line.cdf(np.nextafter(values, -np.inf)[:, None])
        return line.pdf(values[:, None])

    @lazy
    def _given_moments(self) -> GivenMoments | None:
        """A conditional copula moves the margins' moments; under any other they are their own."""
        copula = self._copula
        return copula._moments_of(self._margins) if isinstance(copula, Conditional) else None

    @property
    def mean(self) -> Array:
        if self._given_moments:
            return self._given_moments.moments(1)
        return np.array([mean() for mean in self._methods("mean", "moments")], np.float64)

    @property
    def var(self) -> Array:
        if self._given_moments:
            return self._given_moments.moments(2)
        return np.array([margin.variance for margin in self._margins])

    @lazy
    def _ladders(self) -> dict[Margin, Ladder]:
        return {
            margin: Ladder.of(margin) for margin in self._columns if math.isfinite(margin.variance)
        }

    @property
    def cov(self) -> Array:
        """To 1e-4 of the standard deviations' product; NaN without finite variances."""
        memory.require_dense((self._dim, self._dim))
        if self._given_moments:
            return self._given_moments.cov()
        variances, ladders = self.var, self._ladders
        cov = np.where(np.eye(self._dim), variances, np.nan)
        finite = np.flatnonzero(np.isfinite(variances))
        if isinstance(self._copula, GaussianCopula):
            own = {margin: ladder.hermite() for margin, ladder in ladders.items()}
            series, corr = np.array([own[self._margins[k]] for k in finite]), self._copula.corr
            for n, i in enumerate(finite[:-1]):
                rho = corr[i, finite[n + 1 :]]
                found = moments.normal_covariances(series[[n]], series[n + 1 :], rho)
                cov[i, finite[n + 1 :]] = np.where(abs(rho) <= moments.SERIES_UP_TO, found, np.nan)
        for i, j in itertools.combinations(finite.tolist(), 2):
            first, second = ladders[self._margins[i]], ladders[self._margins[j]]
            if math.isnan(cov[i, j]) or not (first.is_whole or second.is_whole):
                pair, scale = self._copula.marginal([i, j]), math.sqrt(variances[i] * variances[j])
                cov[i, j] = moments.covariance(pair._excess, first, second, scale)
            cov[j, i] = cov[i, j]
        return cov


def _margins_for(margins: Any, dim: int, labels: Labels) -> tuple[Labels, list[Margin]]:
    """In the order of the labels. A law that serves several components is checked once."""
    if not np.iterable(margins):
        raise TypeError(f"margins must be a sequence of {dim} laws, not {margins!r}")
    names, laws = labelling.named_items(margins)
    places = labelling.order("margins", names, labels) or range(len(laws))
    if len(laws) != dim:
        raise ValueError(f"margins must have {dim} entries like the copula, but has {len(laws)}")
    checked: dict[int, Margin] = {}
    for k, law in enumerate(laws):
        if id(law) not in checked:
            checked[id(law)] = (
                law
                if type(law) is Margin
                else Margin(f"margins[{names[k] if names else k!r}]", law)
            )
    return labels or names, [checked[id(laws[k])] for k in places]


def _given_cdf(
    copula: Conditional, columns: list[tuple[Margin, Array]], tolerance: Tolerance
) -> Array:
    """Evaluate a conditional `cdf`, and refuse it where a margin's rounding to 1 would show."""
    folded = np.stack([margin.folded(own) for margin, own in columns], axis=-1)
    found = copula._cdf_folded(folded, tolerance)
    for k, (margin, own) in enumerate(columns):
        if (rounded := (folded[:, k] == folding.TOP) & (own < np.inf)).any():
            rows = np.where(np.arange(len(columns)) == k, -LEAST_PLAIN, folded[rounded])
            doubt = found[rounded] - copula._cdf_folded(rows, tolerance)
            shows = (doubt > tolerance.atol).any() and (own[rounded] < margin.end(1)).any()
            if shows and margin.is_vague_near_one():
                raise margin.out_of_reach("its conditional cdf")
    return found


def _given_quantiles(margin: Margin, signed: Array) -> Array:
    x = margin.quantiles_at_tails(signed)
    if np.isnan(x).any():
        raise margin.out_of_reach("a conditional draw")
    return x


def _clipped_quantiles(margin: Margin, signed: Array) -> Array:
    """Take quantiles as far as they reach, since a corner such as the first Sobol point has no weight.

    A probability that a plain draw could have gets the same quantile as that draw.
    """
    is_plain = abs(folding.fold_closed(folding.unfold(signed)) - signed) <= 1e-12 * abs(signed)
    x = margin.quantiles_at_tails(signed, np.where(is_plain, LEAST_PLAIN, FAR))
    if (beyond := np.isnan(x)).any():
        x[beyond] = margin.quantiles(np.minimum(folding.unfold(signed[beyond]), 1 - LEAST_PLAIN))
    return x


def _refuse_atoms(margin: Margin, x: Array) -> None:
    if len(atoms := x[~np.isnan(margin.jumps(x)[0])]):
        raise TypeError(
            f"{margin.name} must be continuous for a density, or for rosenblatt, "
            f"but has an atom at {atoms[0]}"
        )


def _evidence(margin: Margin, k: int, value: float) -> Evidence:
    """What a margin's value says about its component of the copula."""
    own, x = np.array([k]), np.array([value])
    low, high = margin.jumps(x)
    if low == low:
        return Evidence(own[:0], x[:0], own, low, high)
    if (margin.is_data or not margin.is_discrete) and np.isfinite(folded := margin.folded(x))[0]:
        if -_LEAST_VAGUE_TAIL < folded[0] < 0 and margin.is_vague_near_one():
            raise margin.out_of_reach(f"the value {value}")
        return Evidence(own, folded)
    raise ValueError(
        f"values must lie within their margins' supports, but {value} is off that of {margin.name}, "
        "or too far in its tail to tell"
    )
