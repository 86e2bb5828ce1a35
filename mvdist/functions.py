"""One-call forms of the laws. Each builds its law afresh, so build it yourself to reuse a factor."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from . import _checks
from ._checks import Array, IndexArray
from ._law import Size
from .counts import DirichletMultinomial, Multinomial
from .elliptical import MultivariateNormal, MultivariateT
from .gmrf import GMRF
from .skew_normal import MultivariateSkewNormal


def mvn_rng(mean: ArrayLike, cov: ArrayLike, size: Size = None, rng: Any = None) -> Array:
    """Draws from `MultivariateNormal`."""
    return MultivariateNormal(mean, cov).sample(size, rng=rng)


def mvn_pdf(x: ArrayLike, mean: ArrayLike, cov: ArrayLike) -> Array:
    """The density of `MultivariateNormal`."""
    return MultivariateNormal(mean, cov).pdf(x)


def mvn_conditional(
    mean: ArrayLike, cov: ArrayLike, idx: ArrayLike, values: ArrayLike
) -> tuple[IndexArray, Array, Array]:
    """The free components, and their mean and covariance given that those at `idx` equal `values`."""
    law = MultivariateNormal(mean, cov)
    given = law.conditional(idx, values)
    return _checks.components(idx, law.dim)[1], given.mean, given.cov


def mvt_rng(
    loc: ArrayLike, shape: ArrayLike, df: ArrayLike, size: Size = None, rng: Any = None
) -> Array:
    """Draws from `MultivariateT`."""
    return MultivariateT(loc, shape, df).sample(size, rng=rng)


def mvt_pdf(x: ArrayLike, loc: ArrayLike, shape: ArrayLike, df: ArrayLike) -> Array:
    """The density of `MultivariateT`."""
    return MultivariateT(loc, shape, df).pdf(x)


def mvskewnorm_rng(
    loc: ArrayLike, scale: ArrayLike, alpha: ArrayLike, size: Size = None, rng: Any = None
) -> Array:
    """Draws from `MultivariateSkewNormal`."""
    return MultivariateSkewNormal(loc, scale, alpha).sample(size, rng=rng)


def mvskewnorm_pdf(x: ArrayLike, loc: ArrayLike, scale: ArrayLike, alpha: ArrayLike) -> Array:
    """The density of `MultivariateSkewNormal`."""
    return MultivariateSkewNormal(loc, scale, alpha).pdf(x)


def multinomial_rng(n: ArrayLike, p: ArrayLike, size: Size = None, rng: Any = None) -> NDArray[Any]:
    """Draws from `Multinomial`."""
    return Multinomial(n, p).sample(size, rng=rng)


def multinomial_pmf(x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Array:
    """The probabilities of `Multinomial`."""
    return Multinomial(n, p).pmf(x)


def dirmult_rng(n: ArrayLike, alpha: ArrayLike, size: Size = None, rng: Any = None) -> NDArray[Any]:
    """Draws from `DirichletMultinomial`."""
    return DirichletMultinomial(n, alpha).sample(size, rng=rng)


def dirmult_pmf(x: ArrayLike, n: ArrayLike, alpha: ArrayLike) -> Array:
    """The probabilities of `DirichletMultinomial`."""
    return DirichletMultinomial(n, alpha).pmf(x)


def gmrf_rng(precision: Any, size: Size = None, rng: Any = None) -> Array:
    """Draws from `GMRF`, with mean zero."""
    return GMRF(precision).sample(size, rng=rng)
