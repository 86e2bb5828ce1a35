"""Gaussian Markov random fields (Rue and Held 2005, chapter 2)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks, driver, memory
from .._core.checks import Array
from .._core.driver import Task
from .._core.law import Continuous
from .._factors.sparse import symmetric
from .._factors.sparse.constraints import Groups, Planes
from .._factors.sparse.field import Field
from .._factors.sparse.kriging import Kriging
from ..kernels.factors.sparse import field as gmrf
from ..kernels.maths.special import HALF_LOG_2PI
from .elliptical import MultivariateNormal

_NO_CORRECTIONS = (np.zeros(1, np.int64), np.empty(0, np.int64), np.empty((0, 2)))


def _vector(name: str, value: ArrayLike, dim: int) -> Array:
    vector = checks.vectors(name, value, dim, "the field")
    if vector.ndim != 1:
        raise ValueError(f"{name} must be one vector, but has shape {vector.shape}")
    return vector


class GMRF(Continuous):
    """The normal law with a sparse precision Q, whose zeros are conditional independences.

    It factors Q within a band if some order makes that narrow, and otherwise under a
    fill-reducing order.

    Parameters
    ----------
    precision : array_like or scipy.sparse, shape (n, n)
        Symmetric and positive definite.
    mean : array_like, shape (n,), optional
        Zero by default.

    Examples
    --------
    >>> from mvdist import car_precision, grid_adjacency
    >>> field = GMRF(car_precision(grid_adjacency(8, 8, sparse=True), tau=1.0, rho=0.9))
    >>> field.constrain(np.ones(64), 3).sample(2, rng=1).sum(axis=1).round(9)
    array([3., 3.])
    """

    def __init__(self, precision: Any, mean: ArrayLike | None = None) -> None:
        checked = symmetric.precision(precision)
        centre = None if mean is None else _vector("mean", mean, checked.matrix.size)
        self._build(Field(checked), centre)

    def _build(
        self, field: Field, centre: Array | None = None, planes: Planes | None = None
    ) -> Self:
        """`centre` is the mean before kriging, and `planes` are orthonormal constraints to impose by it."""
        self._field, self._dim = field, field.matrix.size
        self._centre = np.zeros(self._dim) if centre is None else centre
        self._planes = planes or Planes(np.empty((0, self._dim)), np.empty(0))
        self._kriging = Kriging(field, self._planes, self._centre)
        self._mean = self._kriging.mean
        return self

    @staticmethod
    def _of(field: Field, centre: Array, planes: Planes | None = None) -> "GMRF":
        return GMRF.__new__(GMRF)._build(field, centre, planes)

    @staticmethod
    def from_canonical(b: ArrayLike, precision: Any) -> "GMRF":
        """The field with the given precision whose mean solves ``precision @ mean = b``."""
        field = Field(symmetric.precision(precision))
        return GMRF._of(field, field.solve(_vector("b", b, field.matrix.size)))

    def update(self, precision: Any, *, b: ArrayLike | None = None) -> "GMRF":
        """A field with another precision, and this one's constraints.

        If its pattern is the same, the order and the symbolic analysis are reused. Before
        constraints, the mean solves ``precision @ mean = b``; without `b` it stays as it is.
        """
        checked, groups, planes = symmetric.precision(precision), self._field.groups, self._planes
        if checked.matrix.size != self._dim:
            raise ValueError(
                f"precision must have {self._dim} rows like the field, but has {checked.matrix.size}"
            )
        if groups:
            groups, rows = groups.split(groups.proper_nodes(checked.matrix, checked.diagonal))
            planes = planes.joined(rows, np.zeros(len(rows))).reduced(groups)
        field = Field(checked, groups, like=self._field)
        return self._of(
            field, self._centre if b is None else field.solve(_vector("b", b, self._dim)), planes
        )

    def constrain(self, A: Any, e: ArrayLike) -> "GMRF":
        """The field given ``A @ x = e``, by kriging. Each row of A costs a solve and a dense vector.

        The density is that on the constraints' plane, and ``-inf`` off it.
        """
        if symmetric.is_sparse(A):
            memory.require(8 * A.shape[0] * self._dim, "imposing A")
            A = A.toarray()
        rows, targets = (
            np.atleast_2d(checks.vectors("A", A, self._dim, "the field")),
            checks.finite("e", e),
        )
        if rows.ndim != 2 or targets.shape not in ((), rows.shape[:1]):
            shapes = f"{rows.shape} and {targets.shape}"
            raise ValueError(
                f"A must have a row for each entry of e, but they have shapes {shapes}"
            )
        joined = self._planes.joined(rows, np.broadcast_to(targets, len(rows)))
        planes = joined.reduced(self._field.groups)
        if len(planes.rows) < len(joined.rows):
            raise ValueError(
                "the rows of A must be linearly independent of each other and of the field's own "
                f"constraints, but its {len(rows)} add the rank {len(planes.rows) - len(self._planes.rows)}"
            )
        return self._of(self._field, self._centre, planes)

    def conditional(self, idx: ArrayLike, values: ArrayLike) -> "GMRF":
        """The field on the other nodes, given that those at `idx` equal `values`."""
        observed, free, values = checks.observation(idx, values, self._dim)
        if values.ndim != 1:
            raise ValueError(f"values must be one vector, but has shape {values.shape}")
        groups, planes = self._field.groups, self._planes
        if groups:
            groups, rows = groups.split(np.isin(np.arange(self._dim), observed))
            groups, planes = Groups(groups.labels[free]), planes.joined(rows, np.zeros(len(rows)))
        planes = planes.given(observed, free, values, groups, self._kriging.noise)
        free_rows = self._field.matrix.to_scipy()[free]
        field = Field(symmetric.precision(free_rows[:, free]), groups)
        pull = free_rows[:, observed] @ (values - self._centre[observed])
        return self._of(field, self._centre[free] - field.solve(pull), planes)

    @property
    def precision(self) -> Any:
        """The precision matrix, before any constraints, as a CSR array."""
        return self._field.matrix.to_scipy().copy()

    @property
    def logdet(self) -> float:
        """The log-determinant of the precision; with constraints, of its part within their plane."""
        return self._field.logdet + self._kriging.logdet

    @property
    def mean(self) -> Array:
        return self._mean.copy()

    @property
    def var(self) -> Array:
        """By selected inversion, in about the time of the factorisation."""
        return self._kriging.variances()

    @property
    def cov(self) -> Array:
        """The dense covariance. Nothing else needs memory of this size."""
        memory.require(2 * self._dim**2, "the dense covariance", "; var gives its diagonal")
        covariance = self._kriging.covariance_times(np.eye(self._dim))
        covariance += covariance.T
        covariance /= 2
        return covariance

    def _margin_density(self, k: int, values: Array) -> Array:
        return MultivariateNormal(self._mean[[k]], [self.var[[k]]]).pdf(values[:, None])

    def _corrections(self) -> gmrf.Corrections:
        """Centring each group, and then kriging, as the kernels take them."""
        groups, rows = self._field.groups, self._kriging.forms
        if not (groups or len(rows)):
            return _NO_CORRECTIONS
        nodes = np.r_[groups.nodes, np.tile(np.arange(self._dim), len(rows))]
        starts = np.r_[groups.firsts, len(groups.nodes) + self._dim * np.arange(len(rows) + 1)]
        forms, gains = (
            np.r_[np.ones(len(groups.nodes)), rows.ravel()],
            np.r_[groups.shares, self._kriging.gains.ravel()],
        )
        return starts, self._field.factor.position[nodes], np.column_stack([forms, gains])

    def _sampler(self) -> Task:
        return self._field.factor.sampler(self._mean, self._corrections())

    def _logpdf(self, x: Array) -> Array:
        matrix, groups, planes = self._field.matrix, self._field.groups, self._planes
        peak = self.logdet / 2 - (self._dim - len(groups) - len(planes.rows)) * HALF_LOG_2PI
        task = Task(
            gmrf.logpdf,
            (self._mean, *matrix, peak),
            gmrf.scratch_rows(self._dim),
            len(matrix.values),
        )
        values = driver.evaluate(task, x, ())[0]
        if groups or len(planes.rows):
            with np.errstate(invalid="ignore", over="ignore"):
                missed = groups.missed_by(x, self._kriging.noise) | planes.missed_by(
                    x, self._kriging.noise
                )
            np.copyto(values, -np.inf, where=missed & ~np.isnan(values))
        return values
