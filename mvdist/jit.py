"""Single draws and densities that can be called inside ``@njit``.

`rng` is a NumPy Generator, and each function returns what its law's ``sample(rng=rng)`` would.
Parameters are one vector or matrix each. Bad ones raise the law's own error; in a `prange` loop,
where Numba would lose that, their draw alone is NaN, or -1 for counts. Those, a singular covariance
and a rounded p go through Python, and are slow. Like Numba's own Generator methods, these take no
lock: give each thread a generator of its own.

Examples
--------
>>> import numba
>>> from mvdist import jit
>>> @numba.njit
... def walk(rng, steps):
...     x = np.zeros(2)
...     for step in range(1, steps + 1):
...         x = jit.multivariate_normal(rng, x, np.eye(2) / step)
...     return x
>>> walk(np.random.default_rng(1), 100).shape
(2,)
"""

import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from ._core import checks
from ._core.checks import Array, IndexArray
from ._core.law import Discrete, Law
from .kernels import once
from .kernels.compiler.njit import announce_overloads, attempt, in_parallel_region, refuse_masked
from .kernels.laws.simplex import MAX_TRIALS
from .kernels.laws.wishart import DIRECT, INVERSE
from .laws.counts import DirichletMultinomial, Multinomial
from .laws.dirichlet import Dirichlet
from .laws.elliptical import MultivariateNormal, MultivariateT
from .laws.matrices.wishart import InverseWishart, Wishart
from .laws.skew_normal import MultivariateSkewNormal

__all__ = [
    "dirichlet",
    "dirichlet_multinomial",
    "inverse_wishart",
    "logpdf",
    "multinomial",
    "multivariate_normal",
    "multivariate_normal_canonical",
    "multivariate_normal_cholesky",
    "multivariate_skew_normal",
    "multivariate_t",
    "sample",
    "truncated_normal",
    "wishart",
]
Generator = np.random.Generator
# Compiled code can hold a number, and still be cached, but not a class.
_LAWS: tuple[Callable[..., Law], ...] = (
    MultivariateNormal, MultivariateNormal.from_cholesky, MultivariateNormal.from_canonical,
    MultivariateT, MultivariateSkewNormal, Multinomial, Dirichlet, DirichletMultinomial,
    Wishart, InverseWishart,
    lambda mean, cov, *limits: MultivariateNormal(mean, cov).truncate(*limits),
)  # fmt: skip
_NORMAL, _CHOLESKY, _CANONICAL, _T, _SKEW, _MULTINOMIAL, _DIRICHLET, _COMPOUND = range(8)
_WISHART, _INVERSE_WISHART, _TRUNCATED = range(8, len(_LAWS))


def _fill_in_python(out: NDArray[Any], call: Callable[[], Any]) -> None:
    try:
        out[:] = call()
    except (ValueError, TypeError):
        if not in_parallel_region(sys._getframe(1)):
            raise
        out[:] = np.nan if out.dtype == np.float64 else -1


def _draw_in_python(
    law: int, rng: Generator, out: NDArray[Any], parameters: tuple[Any, ...]
) -> None:
    def draw() -> NDArray[Any]:
        built = _LAWS[law](*parameters)
        checks.unbatched(built.batch_shape, "mvdist.jit")
        return built.sample(rng=rng)

    _fill_in_python(out, draw)


@numba.njit
def _through_law(law: int, rng: Generator, out: NDArray[Any], parameters: tuple[Any, ...]) -> None:
    with numba.objmode():
        _draw_in_python(law, rng, out, parameters)


@numba.njit
def _clean(values: Any) -> Array:
    refuse_masked(values)
    return np.ascontiguousarray(np.asarray(values, np.float64))


@numba.njit
def _trials(n: Any) -> Any:
    """n as an integer, or -1 for the kernel to refuse it."""
    return np.int64(n) if 0 <= n <= MAX_TRIALS and n == np.int64(n) else -1


@numba.njit
def multivariate_normal(rng: Generator, mean: Array, cov: Array) -> Array:
    """One draw from ``MultivariateNormal(mean, cov)``."""
    out, given = np.empty(len(mean)), (_clean(mean), _clean(cov))
    if not attempt(once.normal, rng.bit_generator, out, *given):
        _through_law(_NORMAL, rng, out, given)
    return out


@numba.njit
def multivariate_normal_cholesky(rng: Generator, mean: Array, factor: Array) -> Array:
    """One draw from ``MultivariateNormal.from_cholesky(mean, factor)``."""
    out, given = np.empty(len(mean)), (_clean(mean), _clean(factor))
    if not attempt(once.normal_cholesky, rng.bit_generator, out, *given):
        _through_law(_CHOLESKY, rng, out, given)
    return out


@numba.njit
def multivariate_normal_canonical(rng: Generator, b: Array, precision: Array) -> Array:
    """One draw from ``MultivariateNormal.from_canonical(b, precision)``."""
    out, given = np.empty(len(b)), (_clean(b), _clean(precision))
    if not attempt(once.normal_canonical, rng.bit_generator, out, *given):
        _through_law(_CANONICAL, rng, out, given)
    return out


@numba.njit
def multivariate_t(rng: Generator, loc: Array, shape: Array, df: float) -> Array:
    """One draw from ``MultivariateT(loc, shape, df)``."""
    out, given = np.empty(len(loc)), (_clean(loc), _clean(shape), np.float64(df))
    if not attempt(once.student, rng.bit_generator, out, *given):
        _through_law(_T, rng, out, given)
    return out


@numba.njit
def multivariate_skew_normal(rng: Generator, loc: Array, scale: Array, alpha: Array) -> Array:
    """One draw from ``MultivariateSkewNormal(loc, scale, alpha)``."""
    out, given = np.empty(len(loc)), (_clean(loc), _clean(scale), _clean(alpha))
    if not attempt(once.skew_normal, rng.bit_generator, out, *given):
        _through_law(_SKEW, rng, out, given)
    return out


@numba.njit
def multinomial(rng: Generator, n: int, p: Array) -> IndexArray:
    """One draw from ``Multinomial(n, p)``."""
    out, given = np.empty(len(p), np.int64), (n, _clean(p))
    if not attempt(once.multinomial, rng.bit_generator, out, _trials(n), given[1]):
        _through_law(_MULTINOMIAL, rng, out, given)
    return out


@numba.njit
def dirichlet(rng: Generator, alpha: Array) -> Array:
    """One draw from ``Dirichlet(alpha)``."""
    out, given = np.empty(len(alpha)), (_clean(alpha),)
    if not attempt(once.dirichlet, rng.bit_generator, out, *given):
        _through_law(_DIRICHLET, rng, out, given)
    return out


@numba.njit
def dirichlet_multinomial(rng: Generator, n: int, alpha: Array) -> IndexArray:
    """One draw from ``DirichletMultinomial(n, alpha)``."""
    out, given = np.empty(len(alpha), np.int64), (n, _clean(alpha))
    if not attempt(once.dirichlet_multinomial, rng.bit_generator, out, _trials(n), given[1]):
        _through_law(_COMPOUND, rng, out, given)
    return out


@numba.njit
def wishart(rng: Generator, df: float, scale: Array) -> Array:
    """One draw from ``Wishart(df, scale)``."""
    out, given = np.empty((len(scale), len(scale))), (np.float64(df), _clean(scale))
    if not attempt(once.wishart, rng.bit_generator, out, given[0], given[1], DIRECT):
        _through_law(_WISHART, rng, out, given)
    return out


@numba.njit
def inverse_wishart(rng: Generator, df: float, scale: Array) -> Array:
    """One draw from ``InverseWishart(df, scale)``."""
    out, given = np.empty((len(scale), len(scale))), (np.float64(df), _clean(scale))
    if not attempt(once.wishart, rng.bit_generator, out, given[0], given[1], INVERSE):
        _through_law(_INVERSE_WISHART, rng, out, given)
    return out


@numba.njit
def _limit(values: Any, dim: int) -> Array:
    """A number stands for all components."""
    limits = _clean(values)
    return np.full(dim, limits[0]) if len(limits) == 1 else limits


@numba.njit
def truncated_normal(rng: Generator, mean: Array, cov: Array, lower: Array, upper: Array) -> Array:
    """One draw from ``MultivariateNormal(mean, cov).truncate(lower, upper)``."""
    out = np.empty(len(mean))
    given = (_clean(mean), _clean(cov), _limit(lower, len(mean)), _limit(upper, len(mean)))
    if not attempt(once.truncated_normal, rng.bit_generator, out, *given):
        _through_law(_TRUNCATED, rng, out, given)
    return out


def sample(rng: Generator, law: Law) -> NDArray[Any]:
    """One draw from a built law, which is an argument of the compiled function.

    Any law without a batch will do, except `Joint`. Nothing is checked or factored again.
    """
    return law.sample(rng=rng)


def logpdf(law: Any, x: Array) -> float:
    """The log-density of a built law at one point, or for counts the log-probability; see `sample`."""
    value = law.logpmf(x) if isinstance(law, Discrete) else law.logpdf(x)
    if value.ndim:
        raise ValueError(
            f"jit.logpdf takes one point and one law, but these give the shape {value.shape}"
        )
    return float(value)


def _sample(rng: Any, law: Any) -> NDArray[Any]:
    out = np.empty(law.shape, law.dtype)
    if not attempt(once.built, rng.bit_generator, out, law.sampler):
        raise RuntimeError("the draw failed; law.sample, from Python, gives the cause")
    return out


def _evaluate_in_python(law: Law, x: Array, out: Array) -> None:
    _fill_in_python(out, lambda: logpdf(law, x))


@numba.njit
def _explain_density(law: Any, x: Array, out: Array) -> None:
    with numba.objmode():
        _evaluate_in_python(law, x, out)


def _logpdf(law: Any, x: Array) -> float:
    out, point = np.empty(1), _clean(x)
    if point.shape != law.shape or not attempt(once.log_density_at, out, law.density, point):
        _explain_density(law, point, out)
    return out[0]


@overload(sample, strict=False)
def _type_sample(rng: Any, law: Any) -> Any:
    return _sample


@overload(logpdf, strict=False)
def _type_logpdf(law: Any, x: Any) -> Any:
    return _logpdf


announce_overloads()
