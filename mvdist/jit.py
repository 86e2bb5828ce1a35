"""Single draws that can be called inside ``@njit``, with new parameters every time.

`rng` is a NumPy Generator, and each function returns what its law's ``sample(rng=rng)`` would.
Parameters are one vector or matrix each. Bad ones raise the law's own error. That, and a singular
covariance, go through Python and are slow. Like Numba's own Generator methods, these take no lock:
give each thread a generator of its own. Numba loses any exception raised in a `prange` loop.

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

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, objmode
from numba.core import cgutils
from numba.extending import intrinsic, overload

from ._core.checks import Array, IndexArray
from .kernels import direct
from .kernels.compiler.options import compiled, numba_type
from .kernels.laws.simplex import MAX_TRIALS
from .laws.counts import DirichletMultinomial, Multinomial
from .laws.dirichlet import Dirichlet
from .laws.elliptical import MultivariateNormal, MultivariateT
from .laws.skew_normal import MultivariateSkewNormal

__all__ = [
    "dirichlet",
    "dirichlet_multinomial",
    "multinomial",
    "multivariate_normal",
    "multivariate_normal_canonical",
    "multivariate_normal_cholesky",
    "multivariate_skew_normal",
    "multivariate_t",
]
Generator = np.random.Generator
_LAWS: list[Callable[..., Any]] = []


@intrinsic
def _source(_: Any, bit_generator: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        fields = cgutils.create_struct_proxy(bit_generator)(context, builder, args[0])
        return cgutils.pack_array(builder, [fields.state, fields.fnptr_next_uint64])

    return numba_type(direct.Source)(bit_generator), generate


@njit
def _clean(values: Any) -> Array:
    return np.ascontiguousarray(np.asarray(values, np.float64))


@njit
def _trials(n: Any) -> int:
    """n as an integer, or -1 for the law to refuse it."""
    return np.int64(n) if 0 <= n <= MAX_TRIALS and n == np.int64(n) else -1  # type: ignore[return-value]


def _draw_in_python(law: int, rng: Generator, out: Any, parameters: tuple[Any, ...]) -> None:
    _LAWS[law](*parameters).sample(rng=rng, out=out)


def _sampler(
    kernel: Any, work_size: Callable[[int], int], dtype: type, law: Callable[..., Any]
) -> Any:
    """A compiled function of (rng, dim, the kernel's parameters, the law's) that returns one draw."""
    number = len(_LAWS)  # compiled code can hold a number, and still be cached, but not a class
    _LAWS.append(law)

    @njit
    def through_law(rng: Generator, out: Any, parameters: tuple[Any, ...]) -> None:
        index = number
        with objmode():
            _draw_in_python(index, rng, out, parameters)

    def draw(rng: Generator, dim: int, prepared: tuple[Any, ...], given: tuple[Any, ...]):  # type: ignore[no-untyped-def]
        out: Any = np.empty((1, dim), dtype)
        if not kernel(_source(rng.bit_generator), np.empty(work_size(dim)), out, *prepared):
            through_law(rng, out[0], given)
        return out[0]

    @overload(draw, strict=False)
    def _(rng, dim, prepared, given):  # type: ignore[no-untyped-def]
        compiled(kernel)  # from the disk cache, when a user's function first needs it
        return draw

    return draw


_normal = _sampler(direct.normal, direct.elliptical_work, np.float64, MultivariateNormal)
_cholesky = _sampler(
    direct.normal_cholesky, direct.elliptical_work, np.float64, MultivariateNormal.from_cholesky
)
_canonical = _sampler(
    direct.normal_canonical, direct.elliptical_work, np.float64, MultivariateNormal.from_canonical
)
_student = _sampler(direct.student, direct.elliptical_work, np.float64, MultivariateT)
_skew_normal = _sampler(
    direct.skew_normal, direct.elliptical_work, np.float64, MultivariateSkewNormal
)
_multinomial = _sampler(direct.multinomial, direct.simplex_work, np.int64, Multinomial)
_dirichlet = _sampler(direct.proportions, direct.simplex_work, np.float64, Dirichlet)
_compound = _sampler(
    direct.dirichlet_multinomial, direct.simplex_work, np.int64, DirichletMultinomial
)


@njit
def multivariate_normal(rng: Generator, mean: Array, cov: Array) -> Array:
    """One draw from ``MultivariateNormal(mean, cov)``."""
    parameters = _clean(mean), _clean(cov)
    return _normal(rng, len(mean), parameters, parameters)


@njit
def multivariate_normal_cholesky(rng: Generator, mean: Array, factor: Array) -> Array:
    """One draw from ``MultivariateNormal.from_cholesky(mean, factor)``."""
    parameters = _clean(mean), _clean(factor)
    return _cholesky(rng, len(mean), parameters, parameters)


@njit
def multivariate_normal_canonical(rng: Generator, b: Array, precision: Array) -> Array:
    """One draw from ``MultivariateNormal.from_canonical(b, precision)``: a Gibbs step."""
    parameters = _clean(b), _clean(precision)
    return _canonical(rng, len(b), parameters, parameters)


@njit
def multivariate_t(rng: Generator, loc: Array, shape: Array, df: float) -> Array:
    """One draw from ``MultivariateT(loc, shape, df)``."""
    parameters = _clean(loc), _clean(shape), np.float64(df)
    return _student(rng, len(loc), parameters, parameters)


@njit
def multivariate_skew_normal(rng: Generator, loc: Array, scale: Array, alpha: Array) -> Array:
    """One draw from ``MultivariateSkewNormal(loc, scale, alpha)``."""
    parameters = _clean(loc), _clean(scale), _clean(alpha)
    return _skew_normal(rng, len(loc), parameters, parameters)


@njit
def multinomial(rng: Generator, n: int, p: Array) -> IndexArray:
    """One draw from ``Multinomial(n, p)``."""
    weights = _clean(p)
    return _multinomial(rng, len(p), (_trials(n), weights), (n, weights))


@njit
def dirichlet(rng: Generator, alpha: Array) -> Array:
    """One draw from ``Dirichlet(alpha)``."""
    parameters = (_clean(alpha),)
    return _dirichlet(rng, len(alpha), parameters, parameters)


@njit
def dirichlet_multinomial(rng: Generator, n: int, alpha: Array) -> IndexArray:
    """One draw from ``DirichletMultinomial(n, alpha)``."""
    weights = _clean(alpha)
    return _compound(rng, len(alpha), (_trials(n), weights), (n, weights))
