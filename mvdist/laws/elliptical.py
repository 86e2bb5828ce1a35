"""The multivariate normal and t laws."""

import math
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks, driver, labelling
from .._core.checks import Array, IndexArray
from .._core.law import ALONE_FROM
from .._core.lazy import lazy
from .._factors import dense
from .._factors.base import Factored, MatrixLike, Split, Structure
from .._factors.structured.low_rank import InverseLowRank
from ..kernels.compiler.build import compiled
from ..kernels.inputs import is_within
from ..kernels.laws.elliptical import LARGEST_DF, Normal, prepare_normal, prepare_student
from .truncated import Truncatable


class MultivariateNormal(Truncatable):
    """The normal law, with density ``exp(-q / 2) / sqrt(det(2 pi cov))`` at squared distance q.

    Parameters
    ----------
    mean : array_like, shape (..., d)
    cov : array_like, shape (..., d, d)
        Symmetric and positive semi-definite. It may be a `Diagonal`, `LowRank` or `Kronecker`.
    allow_singular : bool, optional
        Give a singular law a density on its support. It samples either way.

    Examples
    --------
    >>> law = MultivariateNormal([0.5, -0.3], [[1.5, 0.8], [0.8, 1.0]])
    >>> law.sample(1000, rng=1).shape
    (1000, 2)
    >>> law.conditional([1], [1.5]).mean.round(2)
    array([1.94])
    """

    _loc_name = "mean"

    def __init__(self, mean: ArrayLike, cov: MatrixLike, *, allow_singular: bool = False) -> None:
        if not type(mean) is type(cov) is np.ndarray:  # a call would show in a small draw
            self._labels, (mean, cov) = labelling.match({"mean": mean, "cov": cov}, "cov")
        self._allow_singular = allow_singular
        self._set_up(mean, dense.as_factor("cov", cov))
        self._prepare(prepare_normal)
        if self._dim >= ALONE_FROM and not self._batch_shape:
            self._draws_alone = self._factor.draws_alone

    @classmethod
    def from_cholesky(cls, mean: ArrayLike, factor: ArrayLike) -> Self:
        """The law with covariance ``factor @ factor.T``, for a lower triangular `factor`."""
        # Only its rows stand for components, and moving those needs a new triangle.
        rows = labelling.of(factor, -2) if hasattr(factor, "iloc") else None
        labels, (mean,) = labelling.match({"mean": mean})
        if (places := labelling.order("factor", rows, labels)) is None:
            return cls(mean, dense.from_cholesky("factor", factor))._labelled(labels or rows)
        return cls(mean, dense.from_cholesky("factor", factor).marginal(np.array(places)))

    @classmethod
    def from_precision(cls, mean: ArrayLike, precision: ArrayLike | Structure) -> Self:
        """The law whose covariance is the inverse of the positive definite `precision`."""
        labels, (mean, precision) = labelling.match(
            {"mean": mean, "precision": precision}, "precision"
        )
        return cls(mean, dense.from_precision("precision", precision))._labelled(labels)

    @classmethod
    def from_canonical(cls, b: ArrayLike, precision: ArrayLike | Structure) -> Self:
        """The law with the given precision whose mean solves ``precision @ mean = b``."""
        labels, (b, precision) = labelling.match({"b": b, "precision": precision}, "precision")
        factor = dense.from_precision("precision", precision)
        b = checks.vectors("b", b, factor.dim, "precision")
        checks.batch_shape(b=b.shape[:-1], precision=factor.batch_shape)
        if (
            type(factor) is InverseLowRank
            and cls is MultivariateNormal
            and b.ndim == 1
            and compiled(is_within)(b, -1e100, 1e100)  # or the mean might overflow unnoticed
        ):
            return cast(Self, CanonicalNormal(b, factor)._labelled(labels))
        return cls(factor.times(b), factor)._labelled(labels)

    @property
    def mean(self) -> Array:
        return self.loc

    @property
    def var(self) -> Array:
        return self._broadcast(self._factor.variances, self._dim)

    @property
    def cov(self) -> Array:
        return self._broadcast(self._factor.covariance, self._dim, self._dim)

    def _with(self, loc: Array, factor: Factored) -> Self:
        return type(self)(loc, factor, allow_singular=self._allow_singular)

    def _half_square_radius(self, log_outside: float) -> float:
        return -log_outside


class CanonicalNormal(MultivariateNormal):
    """A wide regression's posterior. Its mean waits, since that costs as much as a Gibbs step's draw."""

    _draws_alone = True
    # They must not call this class's own constructor.
    from_cholesky: Any = MultivariateNormal.from_cholesky
    from_precision: Any = MultivariateNormal.from_precision
    from_canonical: Any = MultivariateNormal.from_canonical

    def __init__(self, b: Array, factor: InverseLowRank) -> None:
        self._b, self._factor, self._dim = b, factor, factor.dim
        self._sampler = Normal(np.zeros(factor.dim), factor.pulled_by(b))

    @lazy
    def _loc(self) -> Array:
        return self._factor.times(self._b)

    @property
    def _loc_rows(self) -> Array:
        return self._loc

    def _with(self, loc: Array, factor: Factored) -> Any:
        return MultivariateNormal(loc, factor)


class MultivariateT(Truncatable):
    """Student's t law: ``loc + z / sqrt(w / df)``, for z normal and w chi-square with `df`.

    Parameters
    ----------
    loc : array_like, shape (..., d)
    shape : array_like, shape (..., d, d)
        The covariance of z. The law's own is ``shape * df / (df - 2)``.
    df : array_like, shape (...)
        Positive degrees of freedom; ``inf`` gives the normal law.
    allow_singular : bool, optional
        Give a singular law a density on its support. It samples either way.

    Examples
    --------
    >>> MultivariateT([0, 0], [[1, 0.6], [0.6, 1]], df=4).var
    array([2., 2.])
    """

    def __init__(
        self, loc: ArrayLike, shape: MatrixLike, df: ArrayLike, *, allow_singular: bool = False
    ) -> None:
        self._labels, (loc, shape) = labelling.match({"loc": loc, "shape": shape}, "shape")
        self._allow_singular, self._df = allow_singular, checks.floats("df", df)
        self._set_up(loc, dense.as_factor("shape", shape), {"df": self._df.shape})
        df = driver.rows_of(self._df, self._batch_shape, 0) if self._df.ndim else self._df
        self._prepare(prepare_student, df, self._spread)

    def _explain(self) -> None:
        super()._explain()
        checks.degrees_of_freedom(self._df)

    def _rebuilt(self, loc: Array, factor: Factored, df: Array, spread: Array) -> Self:
        if spread.ndim:
            loc = np.broadcast_to(
                loc, (*np.broadcast_shapes(loc.shape[:-1], spread.shape), factor.dim)
            )
        law = type(self)(loc, factor, df, allow_singular=self._allow_singular)
        if spread is not law._spread:
            law._spread = spread
            law._sampler = law._sampler._replace(spread=driver.rows_of(spread, law._batch_shape, 0))
        return law

    def _with(self, loc: Array, factor: Factored) -> Self:
        return self._rebuilt(loc, factor, self._df, self._spread)

    @property
    def df(self) -> Array:
        """The degrees of freedom, of shape `batch_shape`."""
        return self._broadcast(self._df)[()]

    @property
    def shape(self) -> Array:
        """The shape matrix, of shape ``batch_shape + (dim, dim)``."""
        spread = self._spread[..., None, None]
        return self._broadcast(spread * self._factor.covariance * spread, self._dim, self._dim)

    def mahalanobis(self, x: ArrayLike) -> Array:
        return super().mahalanobis(x) / self._spread

    @property
    def mean(self) -> Array:
        """NaN for df <= 1."""
        return self._broadcast(np.where(self._df[..., None] > 1, self._loc, np.nan), self._dim)

    def _second_moments(self, df: Array, shape: Array, diagonal: Any) -> Array:
        with np.errstate(all="ignore"):
            infinite = np.where(diagonal & (df > 1), np.inf, np.nan)
            return np.where(df > 2, shape / (1 - 2 / df), infinite)

    @property
    def var(self) -> Array:
        """Infinite for 1 < df <= 2, and NaN below."""
        variances = self._spread[..., None] * self._factor.variances * self._spread[..., None]
        moments = self._second_moments(self._df[..., None], variances, True)
        return self._broadcast(np.where(variances > 0, moments, 0.0), self._dim)

    @property
    def cov(self) -> Array:
        """For df <= 2, `var` on the diagonal and NaN off it."""
        varies = self._factor.variances > 0
        moments = self._second_moments(
            self._df[..., None, None], self.shape, np.eye(self._dim, dtype=bool)
        )
        return self._broadcast(
            np.where(varies[..., :, None] & varies[..., None, :], moments, 0.0),
            self._dim,
            self._dim,
        )

    def _half_square_radius(self, log_outside: float) -> float:
        half_df = self._sampler.half_df.item()
        return half_df * math.expm1(min(-log_outside / half_df, 700))

    def _conditioned(self, loc: Array, split: Split, observed: IndexArray, values: Array) -> Self:
        """It has a degree of freedom more for each observed component (Ding 2016)."""
        seen = self._restricted(observed)
        distance = seen.mahalanobis(values)
        rank = seen._factor.rank
        df = np.minimum(self._df, LARGEST_DF)
        growth = np.where(
            self._df < np.inf, np.hypot(np.sqrt(df), distance) / np.sqrt(df + rank), 1.0
        )
        return self._rebuilt(
            loc, split.residual, self._df + rank, np.asarray(growth * self._spread)
        )
