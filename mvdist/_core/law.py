"""What every law has."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import driver, streaming
from .checks import Array, Shape

Size = int | Sequence[int] | None


class Law(abc.ABC):
    """An immutable, picklable distribution of vectors. It holds no random state."""

    _dim: int
    _batch_shape: Shape = ()
    _dtype: ClassVar[type] = np.float64
    _chosen_sampler: driver.Task | None = None

    @property
    def dim(self) -> int:
        """The number of components."""
        return self._dim

    @property
    def batch_shape(self) -> Shape:
        """The broadcast shape of the parameters' leading axes; ``()`` for a single law."""
        return self._batch_shape

    def __repr__(self) -> str:
        batch = f", batch_shape={self.batch_shape}" if self.batch_shape else ""
        return f"<{type(self).__name__}: dim={self.dim}{batch}>"

    def _broadcast(self, values: Any, *axes: int) -> Array:
        """A copy of `values` for each member of the batch."""
        return np.broadcast_to(values, self._batch_shape + axes).copy()

    def sample(
        self,
        size: Size = None,
        *,
        rng: Any = None,
        out: NDArray[Any] | None = None,
        start: int = 0,
        threads: int | None = None,
    ) -> NDArray[Any]:
        """Draw from the law.

        Parameters
        ----------
        size : int or tuple of int, optional
            The number of draws. By default, one.
        rng : optional
            Anything that `numpy.random.default_rng` accepts. A call takes 128 bits from it.
        out : ndarray, optional
            A C-contiguous array of the result's shape and dtype, to fill.
        start : int, optional
            The number of the first draw: ``sample(n, rng=7, start=k)`` equals
            ``sample(k + n, rng=7)[k:]``.
        threads : int, optional
            The most threads to use; ``NUMBA_NUM_THREADS`` by default. It never changes a draw.

        Returns
        -------
        ndarray
            Of shape ``size + batch_shape + (dim,)``: int64 for counts, and otherwise float64.

        Examples
        --------
        >>> import mvdist
        >>> law = mvdist.Multinomial(20, [0.2, 0.5, 0.3])
        >>> bool((law.sample(3, rng=7, start=2) == law.sample(5, rng=7)[2:]).all())
        True
        """
        if self._chosen_sampler is None:
            self._chosen_sampler = self._sampler()
        shape = (*self._batch_shape, self._dim)
        return driver.sample(
            self._chosen_sampler, size, shape, self._dtype, rng, out, start, threads
        )

    def chunks(self, size: int, chunk: int, *, rng: Any = None) -> streaming.Chunks:
        """The draws of ``sample(size, rng=rng)``, `chunk` at a time, in constant memory.

        The result has a length, so tqdm shows progress. Each pass over it gives the same draws.

        Examples
        --------
        >>> import mvdist
        >>> [len(x) for x in mvdist.Dirichlet([1, 2]).chunks(250, 100, rng=1)]
        [100, 100, 50]
        """
        return streaming.Chunks(self, size, chunk, rng)

    def to_dask(self, size: Size, *, rng: Any = None, chunks: Any = "auto") -> Any:
        """``sample(size, rng=rng)`` as a lazy Dask array, which is the same under any `chunks`.

        `chunks` is as in Dask. Axes that it leaves out stay whole, and a single value applies
        to the axes of `size` alone. It needs the ``dask`` extra.

        Examples
        --------
        >>> import mvdist
        >>> mvdist.Dirichlet([1, 2]).to_dask(250, rng=1, chunks=100).chunks
        ((100, 100, 50), (2,))
        """
        return streaming.to_dask(self, size, rng, chunks)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle carries parameters and factors. Kernels and their tiling belong to the machine.
        return {**vars(self), "_chosen_sampler": None}

    @abc.abstractmethod
    def _sampler(self) -> driver.Task:
        """The kernel that draws from this law, chosen from its parameters alone."""

    @abc.abstractmethod
    def _margin_density(self, k: int, values: Array) -> Array:
        """The density of component k alone, or its probabilities."""

    @property
    @abc.abstractmethod
    def mean(self) -> Array:
        """The mean, of shape ``batch_shape + (dim,)``."""

    @property
    @abc.abstractmethod
    def var(self) -> Array:
        """The variance of each component, of shape ``batch_shape + (dim,)``."""

    @property
    @abc.abstractmethod
    def cov(self) -> Array:
        """The covariance, of shape ``batch_shape + (dim, dim)``."""


class Continuous(Law):
    """A law with a density."""

    def logpdf(self, x: ArrayLike) -> Array:
        """The log-density at `x`, whose last axis holds the components.

        Its other axes broadcast against `batch_shape`. The result is ``-inf`` off the support,
        and NaN for a point with a NaN.
        """
        return self._logpdf(driver.points(x, self._dim))[()]

    def pdf(self, x: ArrayLike) -> Array:
        """The density at `x`; see `logpdf`."""
        return _exp(self._logpdf(driver.points(x, self._dim)))

    @abc.abstractmethod
    def _logpdf(self, x: Array) -> Array: ...


class Discrete(Law):
    """A law of count vectors."""

    _dtype = np.int64

    def logpmf(self, x: ArrayLike) -> Array:
        """The log-probability of the counts `x`, whose last axis holds the categories.

        Its other axes broadcast against `batch_shape`. The result is ``-inf`` for counts that are
        negative, fractional or do not sum to n, and NaN for a row with a NaN.
        """
        return self._logpmf(driver.points(x, self._dim, keep_integers=True))[()]

    def pmf(self, x: ArrayLike) -> Array:
        """The probability of the counts `x`; see `logpmf`."""
        return _exp(self._logpmf(driver.points(x, self._dim, keep_integers=True)))

    @abc.abstractmethod
    def _logpmf(self, x: NDArray[Any]) -> Array: ...


def _exp(values: Array) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        return np.exp(values, out=values)[()]
