"""NumPy's Generator, with its three multivariate methods on mvdist's kernels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._core import checks, labelling
from ._core.driver import source_of
from ._core.law import Size
from ._core.lazy import lazy
from ._factors.dense import as_factor
from .kernels import once
from .kernels.compiler.build import compiled
from .kernels.compiler.python import Refused
from .laws.counts import Multinomial, sample_of_shape
from .laws.dirichlet import Dirichlet
from .laws.elliptical import MultivariateNormal

# Each draws from raw parameters in one call, and refuses those that need a law; see `kernels.once`.
_compiled: Any = compiled


class Generator(np.random.Generator):
    """A `numpy.random.Generator` whose multivariate draws are mvdist's. See `default_rng`.

    For a given seed they have NumPy's law and shapes, but other numbers. Every other method is
    NumPy's own.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.bit_generator,)

    @lazy
    def _source(self) -> Any:
        return source_of(self)

    def multivariate_normal(  # type: ignore[override]
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> NDArray[np.float64]:
        """Draws from `MultivariateNormal`. All three methods give the same ones.

        `tol` is the absolute error in `cov` that counts as rounding, beside the relative ones that
        every law allows. Beyond those the law does not exist, so ``check_valid="warn"`` raises as
        ``"raise"`` does, while ``"ignore"`` takes the nearest covariance.
        """
        checks.one_of("check_valid", check_valid, ("warn", "raise", "ignore"))
        checks.one_of("method", method, ("svd", "eigh", "cholesky"))
        try:
            return _compiled(once.normal)(self._source, size, mean, cov)
        except Refused:
            pass
        _, (mean, cov) = labelling.match({"mean": mean, "cov": cov}, "cov")
        if check_valid == "ignore" or tol == np.inf:
            tol = np.inf
        elif type(tol) is not float or tol != tol:
            tol = checks.scalar("tol", tol)
        return MultivariateNormal(mean, as_factor("cov", cov, tol)).sample(size, rng=self)

    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> NDArray[np.int64]:  # type: ignore[override]
        """Draws from `Multinomial`, of shape ``size + (K,)``, to which `n` and `pvals` broadcast."""
        try:
            return _compiled(once.multinomial)(self._source, size, n, pvals)
        except Refused:
            pass
        return sample_of_shape(Multinomial(n, pvals), size, self)

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> NDArray[np.float64]:  # type: ignore[override]
        """Draws from `Dirichlet`."""
        try:
            return _compiled(once.dirichlet)(self._source, size, alpha)
        except Refused:
            pass
        return Dirichlet(alpha).sample(size, rng=self)


def default_rng(seed: Any = None) -> Generator:
    """`numpy.random.default_rng`, for a `Generator` of mvdist's.

    Examples
    --------
    >>> rng = default_rng(1)
    >>> rng.multinomial([5, 50], [0.2, 0.8], size=(3, 2)).sum(axis=-1)[0]
    array([ 5, 50])
    """
    return (
        seed
        if isinstance(seed, Generator)
        else Generator(np.random.default_rng(seed).bit_generator)
    )
