"""The multinomial and Dirichlet-multinomial laws."""

import abc
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import checks, driver
from .._core.checks import Array, IndexArray
from .._core.driver import Task
from .._core.law import Discrete, Size
from ..kernels.compiler.options import compiled
from ..kernels.laws import count_density, counts, urn
from . import simplex as _simplex

_RETRY_WIDTH = 128  # draws at a time, so that the few binomials that fail still fill a vector


class _Counts(Discrete):
    """n trials among categories with the given weights."""

    def _place(self, n: ArrayLike, name: str, weights: _simplex.Weights) -> Self:
        self._n = checks.whole_numbers("n", n)
        self._weights, self._sums, self._least_weight = weights
        self._dim = self._weights.shape[-1]
        self._batch_shape = checks.batch_shape(n=self._n.shape, **{name: self._sums.shape})
        self._n_rows = driver.rows_of(self._n[..., None], self._batch_shape)
        self._weight_rows = driver.rows_of(self._weights, self._batch_shape)
        self._largest_n = int(self._n.max(initial=0) if self._n.ndim else self._n)
        return self

    @abc.abstractmethod
    def _derived(self, n: Array, weights: Array) -> Self:
        """A law of this kind on other categories."""

    @property
    @abc.abstractmethod
    def _spread(self) -> Array:
        """The covariance, as a multiple of one trial's."""

    @property
    def mean(self) -> Array:
        return self._n[..., None] * (self._weights / self._sums[..., None])

    @property
    def var(self) -> Array:
        return self._spread[..., None] * _simplex.trial_variances(self._weights, self._sums)

    @property
    def cov(self) -> Array:
        return self._spread[..., None, None] * _simplex.trial_covariance(self._weights, self._sums)

    def marginal(self, idx: ArrayLike) -> Self:
        """The law of the categories `idx`, in that order, and of a last one that pools the rest."""
        return self._derived(self._n, _simplex.pooled(self._weights, idx))

    def conditional(self, idx: ArrayLike, values: ArrayLike) -> Self:
        """The law of the other categories, given that those at `idx` have the counts `values`."""
        observed, free, _ = checks.observation(idx, values, self._dim)
        counts = np.atleast_1d(checks.whole_numbers("values", values))
        checks.batch_shape(values=counts.shape[:-1], law=self._batch_shape)
        return self._among(free, self._trials_left(observed, free, counts))

    def _among(self, free: IndexArray, n: Array) -> Self:
        # Where only observed categories have weight, no trial is left, and any weights will do.
        weights = self._weights[..., free]
        return self._derived(n, np.where(weights.any(axis=-1, keepdims=True), weights, 1.0))

    @property
    def _possible(self) -> NDArray[np.bool_]:
        return self._weights > 0

    def _margin_density(self, k: int, values: Array) -> Array:
        return self.marginal([k]).pmf(np.c_[values, self._n - values])

    def _trials_left(self, observed: IndexArray, free: IndexArray, values: Array) -> Array:
        # Taking counts off n one at a time is exact, where their sum might pass 2^53.
        left = np.subtract.reduce(
            np.concatenate(_same_batch(self._n[..., None], values), axis=-1), axis=-1
        )
        faults = {
            "sum to at most n": left < 0,
            "be 0 in categories that have no weight": (
                (values > 0) & ~self._possible[..., observed]
            ).any(axis=-1),
            "sum to n when the other categories have no weight": (left > 0)
            & ~self._possible[..., free].any(axis=-1),
        }
        for rule, fault in faults.items():
            if fault.any():
                index = checks.first_index(fault)
                row = np.broadcast_to(values, (*fault.shape, len(observed)))[index].astype(np.int64)
                raise ValueError(
                    f"values must {rule}, but {checks.entry('values', index)} is {row}"
                )
        return left

    def _urn_task(self, total_alpha: float) -> Task | None:
        """The sampler that draws trial by trial, if the weights are shared and it is the faster."""
        n, repeats = self._largest_n, total_alpha > 0
        if len(self._weight_rows) != 1 or not urn.is_faster(n, self._dim, repeats):
            return None
        bits = urn.table_bits(self._dim)
        table = np.empty(1 << bits, np.int64)
        compiled(urn.build_table)(
            self._weight_rows[0],
            self._sums.item(),
            bits,
            np.empty(len(table)),
            np.empty_like(table),
            table,
        )
        parameters = (self._n_rows, n, table, bits, total_alpha)
        return Task(
            urn.draw_by_trial,
            parameters,
            urn.scratch_rows(n, repeats),
            1 + 1.5 * n + 0.5 * self._dim,
        )

    def _evaluate(
        self, kernel: Callable[..., None], parameters: tuple[Any, ...], x: NDArray[Any]
    ) -> Array:
        parameters = (x.dtype == np.int64, self._n_rows, *parameters)
        task = Task(kernel, parameters, count_density.scratch_rows(self._dim), 2 * self._dim)
        return driver.evaluate(task, x, self._batch_shape)[0]


def sample_of_shape(law: _Counts, size: Size, rng: Any) -> NDArray[Any]:
    """Draws by NumPy's rule for counts, where the batch broadcasts to `size` and does not extend it."""
    if size is None or not law.batch_shape:
        return law.sample(size, rng=rng)
    shape = checks.shape_of(size)
    if checks.batch_shape(size=shape, parameters=law.batch_shape) != shape:
        raise ValueError(
            f"size must include the parameters' shape {law.batch_shape}, but is {shape}"
        )
    outer, weights = (
        len(shape) - len(law.batch_shape),
        _simplex.Weights(law._weights, law._sums, law._least_weight),
    )
    if shape[outer:] != law.batch_shape:
        law = (
            type(law)
            .__new__(type(law))
            ._place(np.broadcast_to(law._n, shape[outer:]), "weights", weights)
        )
    return law.sample(shape[:outer], rng=rng)


def _same_batch(*arrays: Array) -> list[Array]:
    batch = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    return [np.broadcast_to(array, (*batch, array.shape[-1])) for array in arrays]


class Multinomial(_Counts):
    """The counts of `n` independent trials, each of which falls in category k with chance ``p[k]``.

    Parameters
    ----------
    n : array_like, shape (...)
        Whole numbers from 0 to 2**53.
    p : array_like, shape (..., K)
        Probabilities. Their sum may miss 1 by float32 rounding, and is divided out.

    Examples
    --------
    >>> law = Multinomial([10, 1000], [0.2, 0.5, 0.3])
    >>> law.sample(rng=1).sum(axis=-1)
    array([  10, 1000])
    """

    _logits: Array | None = None  # kept where they were given, since p may underflow

    def __init__(self, n: ArrayLike, p: ArrayLike) -> None:
        self._place(n, "p", _simplex.probabilities(p))

    @classmethod
    def from_logits(cls, n: ArrayLike, logits: ArrayLike) -> Self:
        """The law with p proportional to ``exp(logits)``. A logit of ``-inf`` gives p = 0."""
        array = _simplex.vectors("logits", logits)
        checks.require(array < np.inf, "logits", "be finite or -inf", array)
        top = array.max(axis=-1, keepdims=True)
        if (empty := top[..., 0] == -np.inf).any():
            row = checks.entry("logits", checks.first_index(empty))
            raise ValueError(f"logits must have a finite entry, but {row} is all -inf")
        with np.errstate(over="ignore", under="ignore"):
            logits = array - top
            weights = _simplex.weights("logits", np.exp(logits), 0.0, np.inf, "")
        law = cls.__new__(cls)._place(n, "logits", weights)
        law._logits = logits
        return law

    @property
    def _possible(self) -> NDArray[np.bool_]:
        return super()._possible if self._logits is None else self._logits > -np.inf

    def marginal(self, idx: ArrayLike) -> Self:
        """The law of the categories `idx`, in that order, and of a last one that pools the rest."""
        if self._logits is None:
            return super().marginal(idx)
        return self.from_logits(self._n, _simplex.pooled(self._logits, idx, np.logaddexp))

    def _among(self, free: IndexArray, n: Array) -> Self:
        if self._logits is None:
            return super()._among(free, n)
        any_possible = self._possible[..., free].any(axis=-1, keepdims=True)
        return self.from_logits(n, np.where(any_possible, self._logits[..., free], 0.0))

    def _derived(self, n: Array, weights: Array) -> Self:
        return type(self)(n, weights / weights.sum(axis=-1, keepdims=True))

    @property
    def _spread(self) -> Array:
        return self._n

    def _sampler(self) -> Task:
        if task := self._urn_task(0.0):
            return task
        weights, shared = self._weight_rows, len(self._weight_rows) == 1
        if shared:
            weights = weights.copy()
            compiled(counts.prepare)(weights[0])
        parameters = (self._n_rows, counts.words_each(self._largest_n), weights, shared)
        return Task(
            counts.draw_multinomial,
            parameters,
            counts.scratch_rows(self._dim, shared),
            4 * self._dim,
            _RETRY_WIDTH,
        )

    @cached_property
    def _density_parameters(self) -> tuple[Any, ...]:
        sums = driver.rows_of(self._sums[..., None], self._batch_shape)
        logs = _simplex.log(self._weights) if self._logits is None else self._logits
        log_p = driver.rows_of(logs, self._batch_shape) - np.log(sums)
        return self._largest_n >= count_density.PLAIN_BELOW, self._weight_rows, log_p, sums

    def _logpmf(self, x: NDArray[Any]) -> Array:
        return self._evaluate(count_density.multinomial_logpmf, self._density_parameters, x)


class DirichletMultinomial(_Counts):
    """The counts of `n` trials whose probabilities are one draw from ``Dirichlet(alpha)``.

    Parameters
    ----------
    n : array_like, shape (...)
        Whole numbers from 0 to 2**53.
    alpha : array_like, shape (..., K)
        Non-negative concentrations. A category with alpha 0 is always empty.

    Examples
    --------
    >>> DirichletMultinomial(20, [2, 5, 3]).var.round(1)
    array([ 8.7, 13.6, 11.5])
    """

    def __init__(self, n: ArrayLike, alpha: ArrayLike) -> None:
        self._place(n, "alpha", _simplex.concentrations(alpha))

    def _derived(self, n: Array, weights: Array) -> Self:
        return type(self)(n, weights)

    @property
    def _spread(self) -> Array:
        return np.asarray(self._n * ((self._n + self._sums) / (1 + self._sums)))

    def _sampler(self) -> Task:
        if self._sums.size == 1 and (task := self._urn_task(self._sums.item())):
            return task
        any_small = self._least_weight < 1
        parameters = (
            self._n_rows,
            counts.words_each(self._largest_n),
            self._weight_rows,
            any_small,
        )
        rows = counts.compound_scratch_rows(self._dim, any_small)
        return Task(
            counts.draw_dirichlet_multinomial, parameters, rows, 7 * self._dim, _RETRY_WIDTH
        )

    @cached_property
    def _density_parameters(self) -> tuple[Any, ...]:
        careful = bool(max(self._largest_n, self._sums.max(initial=0)) >= count_density.PLAIN_BELOW)
        terms = _simplex.gamma_terms(self._weight_rows, careful)
        if careful:
            terms = np.concatenate([_simplex.log(self._weight_rows), terms], axis=1)
        return (
            careful,
            self._weight_rows,
            terms,
            driver.rows_of(self._sums[..., None], self._batch_shape),
        )

    def _logpmf(self, x: NDArray[Any]) -> Array:
        return self._evaluate(
            count_density.dirichlet_multinomial_logpmf, self._density_parameters, x
        )
