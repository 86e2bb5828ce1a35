"""The Gaussian and t copulas."""

import abc
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._boxes.integration import DEFAULT, Tolerance
from ..._core import checks, driver, labelling, memory
from ..._core.checks import Array, IndexArray
from ..._core.labelling import Labels
from ..._core.lazy import lazy
from ..._factors.base import Factored, MatrixLike, Structure
from ..._factors.dense import as_factor
from ..._factors.spectrum import probe
from ...kernels.blocks import FOLDED
from ...kernels.compiler.hints import Factor, Record
from ...kernels.factors.cholesky import UNIT_NOISE
from ...kernels.laws.copulas import elliptical as kernels
from ...kernels.laws.copulas.elliptical_chain import Chain, Forward, Inverse, ToCube
from ...kernels.maths.student import NORMAL_DF
from ...kernels.run import Mapped
from ..chains import chain_of, t_table
from ..elliptical import MultivariateT
from ..folding import fold
from . import fitting
from . import student as _student
from .copula import Copula
from .cube import FORWARD, INVERSE_TAILS, Evidence

_INTERPOLATION_DEGREE = 16
_FARTHEST = 1e250  # stands for an infinite quantile: beyond all finite ones, with room to whiten it


def checked_correlation(value: Any) -> Factored:
    if isinstance(value, Factored):
        return value
    if isinstance(value, Structure):
        checks.unbatched(value.shape[:-2], "a copula")
        variances = value._diagonal()
        checks.require(abs(variances - 1) <= UNIT_NOISE, "diag(corr)", "be 1", variances)
        return as_factor("corr", value._at_unit_diagonal())
    corr = checks.finite("corr", value)
    checks.square("corr", corr.shape)
    if corr.ndim != 2:
        raise ValueError(f"corr must be one matrix, not a stack of shape {corr.shape}")
    valid = np.where(np.eye(len(corr), dtype=bool), abs(corr - 1), abs(corr) - 1) <= UNIT_NOISE
    checks.require(valid, "corr", "have 1 on its diagonal, and entries in [-1, 1]", corr)
    scales = np.sqrt(corr.diagonal())
    return as_factor("corr", corr / scales / scales[:, None])


def _from_tau(tau: ArrayLike, dim: int) -> tuple[Array, Labels]:
    labels, (tau,) = labelling.match({"tau": tau}, "tau")
    tau = checks.finite("tau", tau)
    checks.require(abs(tau) <= 1 + UNIT_NOISE, "tau", "lie in [-1, 1]", tau)
    if tau.ndim == 0:
        memory.require_dense((checks.whole_number("dim", dim, 2),) * 2)
        tau = np.where(np.eye(dim, dtype=bool), 1, tau)
    return np.sin(np.pi / 2 * tau), labels


class _EllipticalCopula(Copula):
    _df: float

    def __init__(self, corr: MatrixLike) -> None:
        self._labels, (corr,) = labelling.match({"corr": corr}, "corr")
        self._factor = checked_correlation(corr)
        self._dim = self._factor.dim
        self._sampler = self._record(self._factor.for_draws(()))

    @property
    def corr(self) -> Array:
        """The correlation matrix of the law that this is the copula of."""
        corr = self._factor.covariance.clip(-1, 1)
        np.fill_diagonal(corr, 1)
        return corr

    def _pairwise(self, values: Array) -> float | Array:
        return float(values[0, 1]) if self._dim == 2 else values

    @property
    def kendall_tau(self) -> float | Array:
        return self._pairwise(np.arcsin(self.corr) / (np.pi / 2))

    @lazy
    def _table(self) -> Array:
        return t_table(self._df)

    @abc.abstractmethod
    def _record(self, factor: Factor) -> Record: ...

    def _density_record(self) -> Record:
        self._factor.require_definite(" for a density")
        return self._record(self._factor.for_density((), np.zeros(self._dim)))

    def _log_density_folded(self, folded: Array) -> Array:
        on_edge = np.isinf(folded)
        if self._df >= NORMAL_DF and on_edge.any():
            irregular = probe(self._dim)
            independent = self._factor.times(irregular) == irregular  # and so it has no say
            folded = np.where(on_edge & independent, 0.5, folded)
        return super()._log_density_folded(folded)

    def _cdf(self, u: Array, tolerance: Tolerance = DEFAULT) -> Array:
        rows = u.reshape(-1, self._dim).clip(0, 1)
        result = rows.min(axis=1)  # right unless two components are strictly inside
        inner = (result > 0) & ((rows < 1).sum(axis=1) > 1)
        with np.errstate(under="ignore"):
            result[inner] = _student.cdf(
                rows[inner], self._factor, self._df, self._table, tolerance
            )
        return result.reshape(u.shape[:-1])

    @abc.abstractmethod
    def _with(self, corr: MatrixLike) -> Self: ...

    def _restricted(self, kept: IndexArray) -> Self:
        return self._with(self._factor.marginal(kept))

    def _mirrored(self) -> Self:
        return self._with(self.corr * [[1, -1], [-1, 1]])

    @lazy
    def _chain(self) -> Chain:
        return chain_of(
            self._factor, self._df, np.zeros(self._dim), np.ones(()), (), is_copula=True
        )

    def _chained(self, values: Array, encoding: int, direction: int) -> Array:
        is_signed = direction == INVERSE_TAILS
        record = Forward(self._chain) if direction == FORWARD else Inverse(self._chain, is_signed)
        return driver.Evaluator(record, (), (self._dim,))(values, encoding)

    def _quantiles(self, folded: Array) -> Array:
        """Return the t's quantiles, which are infinite on the cube's edges."""
        is_inside = np.isfinite(folded)
        logs = _student.signed_logs(self._table, np.where(is_inside, folded, 0.5))
        return np.where(is_inside, _student.quantiles(logs, self._df), -folded)

    def _latent(self, evidence: Evidence, others: IndexArray) -> Any:
        """The law of the other components' quantiles, given the points."""
        kept, known = np.r_[evidence.points, others], self._quantiles(evidence.values)
        if np.isinf(known).any():
            raise ValueError(
                f"values must have quantiles within float64, but do not at df={self._df}"
            )
        if len(kept) == self._dim and (others[1:] > others[:-1]).all():  # which keeps any structure
            shape, observed = self._factor, evidence.points
        else:
            shape, observed = self._factor.marginal(kept), np.arange(len(evidence.points))
        law = MultivariateT(
            np.zeros(len(kept)), shape, self._df if self._df < NORMAL_DF else np.inf
        )
        return law.conditional(observed, known)

    def _samplers_given(self, evidence: Evidence, free: IndexArray) -> list[Record]:
        law = self._latent(evidence, np.r_[free, evidence.ranged])
        if len(evidence.ranged):
            endless = np.full(len(free), np.inf)
            low, high = self._quantiles(evidence.low), self._quantiles(evidence.high)
            law = law.truncate(np.r_[-endless, low], np.r_[endless, high])
        maps = (ToCube(self._table, is_signed) for is_signed in (False, True))
        return [Mapped(law._sampler, law.dim, to_cube) for to_cube in maps]

    def _chained_given(
        self, evidence: Evidence, free: IndexArray, values: Array, encoding: int, direction: int
    ) -> Array:
        law = self._latent(evidence, free)
        if direction == FORWARD:
            quantiles = self._quantiles(values if encoding == FOLDED else fold(values))
            return law.rosenblatt(quantiles.clip(-_FARTHEST, _FARTHEST))
        to_cube = ToCube(self._table, direction == INVERSE_TAILS)
        return driver.Evaluator(to_cube, (), (len(free),))(law.inverse_rosenblatt(values))

    def _log_chance(self, evidence: Evidence, tolerance: Tolerance) -> Array:
        limits = self._quantiles(evidence.low), self._quantiles(evidence.high)
        return self._latent(evidence, evidence.ranged)._log_probability(*limits, tolerance)


class GaussianCopula(_EllipticalCopula):
    """The dependence of a normal law.

    Parameters
    ----------
    corr : array_like, shape (d, d)
        A correlation matrix. It must be definite for a density.

    Examples
    --------
    >>> copula = GaussianCopula([[1, 0.7], [0.7, 1]])
    >>> print(copula.cdf([0.1, 0.2]).round(4), copula.pdf([0.1, 0.2]).round(4))
    0.069 1.9894
    """

    _df = NORMAL_DF

    @classmethod
    def from_tau(cls, tau: ArrayLike, dim: int = 2) -> Self:
        """The copula with a matrix of Kendall's taus, or with one tau for all pairs of `dim`."""
        corr, labels = _from_tau(tau, dim)
        return cls(corr)._labelled(labels)

    @property
    def tail_dependence(self) -> tuple[float | Array, float | Array]:
        return self._pairwise((self.corr == 1) * 1.0), self._pairwise((self.corr == 1) * 1.0)

    @property
    def cov(self) -> Array:
        return np.arcsin(self.corr / 2) / (2 * np.pi)

    @classmethod
    def fit(cls, data: ArrayLike) -> Self:
        """The copula that best fits the ranks of the columns of `data`, which may have ties and NaNs."""
        ranks = fitting.Ranks(data)
        corr, _ = fitting.elliptical(ranks, lambda tau, _: cls.from_tau(tau), NORMAL_DF)
        return cls(corr)._labelled(ranks.labels)

    def _with(self, corr: MatrixLike) -> Self:
        return type(self)(corr)

    def _record(self, factor: Factor) -> Record:
        return kernels.GaussianCube(factor)


class StudentCopula(_EllipticalCopula):
    """The dependence of a t law, whose extremes come together even at zero correlation.

    Parameters
    ----------
    corr : array_like, shape (d, d)
        A correlation matrix. It must be definite for a density.
    df : float
        Positive degrees of freedom; ``inf`` gives the Gaussian copula.

    Examples
    --------
    >>> lower, upper = StudentCopula([[1, 0.7], [0.7, 1]], df=4).tail_dependence
    >>> round(lower, 4)
    0.3907
    """

    def __init__(self, corr: MatrixLike, df: float) -> None:
        checked = checks.degrees_of_freedom(df)
        self._df = checks.scalar("df", np.minimum(checked, NORMAL_DF))
        self._given_df = float(checked)
        super().__init__(corr)

    @classmethod
    def from_tau(cls, tau: ArrayLike, df: float, dim: int = 2) -> Self:
        """The copula with a matrix of Kendall's taus, or with one tau for all pairs of `dim`."""
        corr, labels = _from_tau(tau, dim)
        return cls(corr, df)._labelled(labels)

    @property
    def df(self) -> float:
        """The degrees of freedom."""
        return self._given_df

    @property
    def tail_dependence(self) -> tuple[float | Array, float | Array]:
        from scipy.special import stdtr

        with np.errstate(divide="ignore"):
            both = 2 * stdtr(
                self._df + 1, -np.sqrt((self._df + 1) * (1 - self.corr) / (1 + self.corr))
            )
        return self._pairwise(both), self._pairwise(both.copy())

    @property
    def cov(self) -> Array:
        """By quadrature, and for many pairs by interpolation in Kendall's tau, to about 1e-7."""

        def covariances(taus: Array) -> Array:
            return np.array([self.from_tau(tau, self._df)._pair_covariance() for tau in taus])

        taus, which = np.unique(np.arcsin(self.corr) / (np.pi / 2), return_inverse=True)
        if len(taus) <= 2 * _INTERPOLATION_DEGREE:
            values = covariances(taus)
        else:  # an odd function, so only positive taus need the quadrature
            fitted = np.polynomial.Chebyshev.interpolate(covariances, _INTERPOLATION_DEGREE, [0, 1])
            values = np.sign(taus) * fitted(abs(taus))
        return np.where(np.eye(self._dim), 1 / 12, values[which].reshape(self._dim, self._dim))

    @classmethod
    def fit(cls, data: ArrayLike) -> Self:
        """The copula that best fits the ranks of the columns of `data`, which may have ties and NaNs.

        Its df is between 0.2 and 1,000.
        """
        ranks = fitting.Ranks(data)
        return cls(*fitting.elliptical(ranks, cls.from_tau, None))._labelled(ranks.labels)

    def _with(self, corr: MatrixLike) -> Self:
        return type(self)(corr, self._given_df)

    def _record(self, factor: Factor) -> Record:
        return kernels.StudentCube(factor, np.array([self._df / 2]), self._table)
