"""Univariate calls that go to NumPy, with our own draws for the parameters at which NumPy's are wrong.

A call goes there if it is short, asks for float32, or has a parameter that the kernels refuse.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels.laws import univariate
from ..kernels.laws.simplex import LEAST_MASS
from ..kernels.variates.poisson import LARGEST_MEAN
from .checks import Array, IndexArray
from .elementwise import NUMBERS, fill

# NumPy's tests of acceptance cancel. At these limits they err by about 1e-5, and at a Poisson mean
# of 1e14, an n of 1e15, or a shape of 1e28 (1e10 in float32), variances are off by 0.4% or more.
LARGE_COUNT, LARGE_SHAPE, _LARGE_SHAPE_32 = 1e10, 1e20, 1e5
_EXACT_SHAPE = 1e40  # from here on, a gamma's spread is below rounding
SMALL_DF = 0.2  # below, the chi-square behind NumPy's t can underflow, which makes the t infinite
_MOST_COUNT = 9.2e18  # a Poisson mean whose draws still fit in int64
_NUMPY: Any = np.random.Generator


def _floats(rng: Any, law: type, *parameters: Any) -> Array:
    return fill(rng, law, np.empty(len(parameters[0])), parameters)


def _summed(rng: Any, law: type, totals: NDArray[Any], *others: Array) -> IndexArray:
    """Poisson and binomial counts add up, so a mean or an n past the kernels' range comes in parts."""
    counts, left = np.zeros(len(totals), np.int64), totals.copy()
    while left.any():
        part = np.minimum(left, int(LARGEST_MEAN))
        counts += fill(rng, law, np.empty_like(counts), (part, *others))
        left -= part
    return counts


def _poissons(rng: Any, means: Any) -> IndexArray:
    return _summed(rng, univariate.Poissons, means.astype(float))


def _binomials(rng: Any, n: Any, p: Any) -> IndexArray:
    return _summed(rng, univariate.Binomials, n.astype(np.int64), p)


def _gammas(rng: Any, shape: Any, scale: Any = 1.0) -> Array:
    return _floats(rng, univariate.Gammas, shape, 1.0) * scale


def _negative_binomials(rng: Any, n: Any, p: Any) -> IndexArray:
    return _poissons(rng, _gammas(rng, n, (1 - p) / p))


@np.errstate(all="ignore")
def _has_large_counts(n: Any, p: Any) -> Any:
    """Find large negative binomials, and refuse any that might not fit in int64, as NumPy may not."""
    reach = (n + 10 * abs(n) ** 0.5 + 50) * (1 - p)  # over p, it fails once in 1e20 draws
    is_large = (reach > LARGE_COUNT * p) & (n >= LEAST_MASS)
    if np.any(is_large & (reach > _MOST_COUNT * p) & (p > 0)):
        raise ValueError(
            "n is too large or p too small for counts that fit in int64: "
            f"(n + 10 sqrt(n) + 50) (1 - p) / p must be at most {_MOST_COUNT:g}"
        )
    return is_large


def _is_large(shape: Any, least: float = LARGE_SHAPE) -> Any:
    return (shape > least) & (shape < _EXACT_SHAPE)


class Extreme(NamedTuple):
    """NumPy's `method` is wrong where `holds` is true, and `draw` takes those parameters as vectors."""

    method: Callable[..., Any]
    holds: Callable[..., Any]
    draw: Callable[..., Any]


POISSON = Extreme(_NUMPY.poisson, lambda mean: mean > LARGE_COUNT, _poissons)
BINOMIAL = Extreme(_NUMPY.binomial, lambda n, p: n > LARGE_COUNT, _binomials)
NEGATIVE_BINOMIAL = Extreme(_NUMPY.negative_binomial, _has_large_counts, _negative_binomials)
GAMMA = Extreme(_NUMPY.gamma, lambda shape, scale: _is_large(shape), _gammas)
STANDARD_GAMMA = Extreme(_NUMPY.standard_gamma, _is_large, _gammas)
STANDARD_GAMMA_32 = Extreme(_NUMPY.standard_gamma, lambda a: _is_large(a, _LARGE_SHAPE_32), _gammas)
CHI_SQUARE = Extreme(_NUMPY.chisquare, _is_large, lambda rng, df: _gammas(rng, df / 2, 2.0))
BETA = Extreme(
    _NUMPY.beta,
    lambda a, b: _is_large(a) & _is_large(b),
    lambda rng, a, b: _floats(rng, univariate.Betas, a, b),
)
STUDENT = Extreme(
    _NUMPY.standard_t,
    lambda df: (df < SMALL_DF) & (df >= LEAST_MASS),
    lambda rng, df: _floats(rng, univariate.Students, df),
)


def _is_beyond_int64(value: Any) -> bool:
    return type(value) is int and abs(value) >= 2**63


def through_numpy(
    rng: Any, extreme: Extreme, parameters: tuple[Any, ...], size: Any, *options: Any
) -> Any:
    """NumPy's method checks the call and draws it, and then the extreme entries are drawn again."""
    if NUMBERS.issuperset(map(type, parameters)) and not extreme.holds(*parameters):
        return extreme.method(rng, *parameters, size, *options)
    arrays = [np.asarray(float(each) if _is_beyond_int64(each) else each) for each in parameters]
    are_real = all(array.dtype.kind in "fiu" for array in arrays)  # or else NumPy explains them
    wrong = are_real and extreme.holds(*(array.astype(float, copy=False) for array in arrays))
    if not np.count_nonzero(wrong):
        return extreme.method(rng, *parameters, size, *options)
    arrays = [array.copy() for array in arrays]  # since one may be `out`
    result = extreme.method(rng, *parameters, size, *options)
    draws = np.asarray(result)
    wrong = np.broadcast_to(wrong, draws.shape)
    with np.errstate(over="ignore"):
        draws[wrong] = extreme.draw(rng, *(np.broadcast_to(a, draws.shape)[wrong] for a in arrays))
    return result if isinstance(result, np.ndarray) else draws.item()
