"""NumPy's Generator, with its three multivariate methods on mvdist's kernels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _direct
from ._core import checks
from ._core.law import Size
from ._factors.dense import DenseFactor
from .laws.counts import Multinomial, sample_of_shape
from .laws.dirichlet import Dirichlet
from .laws.elliptical import MultivariateNormal


class Generator(np.random.Generator):
    """A `numpy.random.Generator` whose multivariate draws are mvdist's. See `default_rng`.

    For a given seed they have NumPy's law and shapes, but other numbers. Every other method is
    NumPy's own.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.bit_generator,)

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

        Negative eigenvalues of `cov` count as zero down to `-tol`, or `-tol` times the largest
        variance if that is below 1. Beyond that the law does not exist, so ``check_valid="warn"``
        raises as ``"raise"`` does, while ``"ignore"`` sets them all to zero.
        """
        checks.one_of("check_valid", check_valid, ("warn", "raise", "ignore"))
        checks.one_of("method", method, ("svd", "eigh", "cholesky"))
        if (draws := _direct.normal(self.bit_generator, size, mean, cov)) is not None:
            return draws
        factor = DenseFactor.from_noisy_covariance(
            "cov", cov, np.inf if check_valid == "ignore" else tol
        )
        return MultivariateNormal._from_factor(mean, factor).sample(size, rng=self)

    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> NDArray[np.int64]:  # type: ignore[override]
        """Draws from `Multinomial`, of shape ``size + (K,)``, to which `n` and `pvals` broadcast."""
        if (draws := _direct.multinomial(self.bit_generator, size, n, pvals)) is not None:
            return draws
        return sample_of_shape(Multinomial(n, pvals), size, self)

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> NDArray[np.float64]:  # type: ignore[override]
        """Draws from `Dirichlet`."""
        if (draws := _direct.dirichlet(self.bit_generator, size, alpha)) is not None:
            return draws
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
