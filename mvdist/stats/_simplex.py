"""The laws of `stats` on categories: the Dirichlet, and those of counts."""

import contextlib
import math
import warnings
from typing import Any

import numpy as np

from .._core import checks, labelling
from .._core.checks import Array
from .._core.driver import at_once
from ..kernels import once
from ..laws.counts import (
    DirichletMultinomial,
    Multinomial,
    MultivariateHypergeometric,
    sample_of_shape,
)
from ..laws.dirichlet import Dirichlet
from . import _entropy
from ._frozen import SCIPY, Frozen, Seeded, squeezed


def _any_infinite(values: Any) -> bool:
    return bool(np.isinf(values).any()) if values.ndim else math.isinf(values)


def _positive(alpha: Array) -> Array:
    if np.count_nonzero(alpha) < alpha.size:
        checks.require(alpha > 0, "alpha", "be positive", alpha)
    return alpha


class dirichlet_frozen(Frozen):
    _name, _parameters = "dirichlet", {"alpha": "alpha"}

    def __init__(self, alpha: Any, seed: Any = None) -> None:
        law = Dirichlet(alpha)
        checks.unbatched(law.batch_shape, self._name)
        self._freeze(law, law.labels, seed)

    def _points(self, x: Any) -> Any:
        dim = self._law.dim
        if self._labels and len(labelling.of(x, 0) or ()) == dim - 1:
            x = checks.numbers("x", labelling.aligned("x", x, self._labels[:-1], 0))
        x = self._aligned(x, "x", 0)
        if x.shape != (dim,) and x.ndim < 3 and len(x := np.atleast_1d(x)) == dim - 1:
            x = np.concatenate([x, 1 - x.sum(axis=0, keepdims=True, dtype=np.float64)])
        return np.moveaxis(x, 0, -1) if x.ndim > 1 else x

    def logpdf(self, x: Any) -> Any:
        """Components are on the first axis of `x`, and the last one may be left out."""
        points, alpha = self._points(x), _positive(self._law.alpha)
        values = self._law.logpdf(points)
        if _any_infinite(values):  # SciPy refuses poles, and points off the simplex
            checks.require(
                (points != 0) | (alpha >= 1), "x", "be positive where alpha is below 1", points
            )
            inside = Dirichlet(np.ones(len(alpha))).logpdf(points) != -np.inf
            checks.require(
                inside, "sum(x)", "be 1, with no negative term", np.asarray(points.sum(axis=-1))
            )
        return squeezed(values)

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def rvs(self, size: Any = 1, random_state: Any = None) -> Any:
        return self._law.sample(size, rng=self._rng(random_state))

    def mean(self) -> Any:
        return squeezed(self._law.mean)

    def var(self) -> Any:
        return squeezed(self._law.var)

    def cov(self) -> Any:
        return squeezed(self._law.cov)

    def entropy(self) -> Any:
        return _entropy.dirichlet(_positive(self._law.alpha))


class _Counts(Frozen):
    def mean(self) -> Any:
        return self._law.mean

    def var(self) -> Any:
        return self._law.var

    def cov(self) -> Any:
        return self._law.cov

    def logpmf(self, x: Any) -> Any:
        return self._law.logpmf(self._aligned(x))

    def pmf(self, x: Any) -> Any:
        return np.exp(self.logpmf(x))

    def rvs(self, size: Any = 1, random_state: Any = None) -> Any:
        return sample_of_shape(self._law, size, self._rng(random_state))


class multinomial_frozen(_Counts):
    _name, _parameters = "multinomial", {"n": "n", "p": "p"}

    def __init__(self, n: Any, p: Any, seed: Any = None) -> None:
        law = Multinomial(n, p)
        self._freeze(law, law.labels, seed)

    def entropy(self) -> Any:
        return _entropy.multinomial(np.asarray(self._law.n), self._law.p)


class dirichlet_multinomial_frozen(_Counts):
    _name, _parameters = "dirichlet_multinomial", {"alpha": "alpha", "n": "n"}

    def __init__(self, alpha: Any, n: Any, seed: Any = None) -> None:
        law = DirichletMultinomial(n, alpha)
        _positive(checks.numbers("alpha", alpha))
        self._freeze(law, law.labels, seed)

    def logpmf(self, x: Any) -> Any:
        values = super().logpmf(x)
        if _any_infinite(values):
            checks.counts("x", x)  # SciPy refuses negative and fractional counts
        return values


def _integers(name: str, value: Any) -> Any:
    array = checks.numbers(name, value)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    return array


class multivariate_hypergeom_frozen(_Counts):
    _name, _parameters = "multivariate_hypergeom", {"m": "colors", "n": "n"}

    def __init__(self, m: Any, n: Any, seed: Any = None) -> None:
        _integers("m", m)
        law = MultivariateHypergeometric(m, _integers("n", n))
        self._freeze(law, law.labels, seed)

    def logpmf(self, x: Any) -> Any:
        return super().logpmf(_integers("x", self._aligned(x)))


class _Generic(Seeded):
    __call__: Any

    def mean(self, *parameters: Any, **named: Any) -> Any:
        return self(*parameters, **named).mean()

    def var(self, *parameters: Any, **named: Any) -> Any:
        return self(*parameters, **named).var()

    def cov(self, *parameters: Any, **named: Any) -> Any:
        return self(*parameters, **named).cov()


class dirichlet_gen(_Generic):
    """`scipy.stats.dirichlet`. Call it to freeze its parameters."""

    __call__ = staticmethod(dirichlet_frozen)

    def logpdf(self, x: Any, alpha: Any) -> Any:
        return self(alpha).logpdf(x)

    def pdf(self, x: Any, alpha: Any) -> Any:
        return self(alpha).pdf(x)

    def entropy(self, alpha: Any) -> Any:
        return self(alpha).entropy()

    def rvs(self, alpha: Any, size: Any = 1, random_state: Any = None) -> Any:
        rng = self._rng(random_state)
        draws = at_once(once.dirichlet, rng, size, alpha)
        return self(alpha).rvs(size, rng) if draws is None else draws


class multinomial_gen(_Generic):
    """`scipy.stats.multinomial`. Call it to freeze its parameters."""

    __call__ = staticmethod(multinomial_frozen)

    def _or_nan(self, method: str, n: Any, p: Any, *x: Any) -> Any:
        """For some bad parameters SciPy's answer is NaN, which misleads nobody, and so is ours."""
        try:
            law = self(n, p)
        except ValueError:
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                theirs = getattr(SCIPY["multinomial"], method)(*x, n, p)
                if np.isnan(theirs).all():
                    return theirs
            raise
        return getattr(law, method)(*x)

    def logpmf(self, x: Any, n: Any, p: Any) -> Any:
        return self._or_nan("logpmf", n, p, x)

    def pmf(self, x: Any, n: Any, p: Any) -> Any:
        return np.exp(self.logpmf(x, n, p))

    def mean(self, n: Any, p: Any) -> Any:
        return self._or_nan("mean", n, p)

    def cov(self, n: Any, p: Any) -> Any:
        return self._or_nan("cov", n, p)

    def entropy(self, n: Any, p: Any) -> Any:
        return self._or_nan("entropy", n, p)

    def rvs(self, n: Any, p: Any, size: Any = None, random_state: Any = None) -> Any:
        rng = self._rng(random_state)
        draws = at_once(once.multinomial, rng, size, n, p)
        return self(n, p).rvs(size, rng) if draws is None else draws


class dirichlet_multinomial_gen(_Generic):
    """`scipy.stats.dirichlet_multinomial`, with `rvs` as for the multinomial."""

    __call__ = staticmethod(dirichlet_multinomial_frozen)

    def logpmf(self, x: Any, alpha: Any, n: Any) -> Any:
        return self(alpha, n).logpmf(x)

    def pmf(self, x: Any, alpha: Any, n: Any) -> Any:
        return self(alpha, n).pmf(x)

    def rvs(self, alpha: Any, n: Any, size: Any = None, random_state: Any = None) -> Any:
        return self(alpha, n).rvs(size, self._rng(random_state))


class multivariate_hypergeom_gen(_Generic):
    """`scipy.stats.multivariate_hypergeom`. Call it to freeze its parameters."""

    __call__ = staticmethod(multivariate_hypergeom_frozen)

    def _or_nan(self, method: str, m: Any, n: Any, *x: Any) -> Any:
        """As in SciPy, it is NaN for each member of a batch that has no law."""
        colors, drawn = _integers("m", m), _integers("n", n)
        if not colors.size:
            return getattr(SCIPY["multivariate_hypergeom"], method)(*x, m, n)
        valid = (colors >= 0).all(axis=-1) & (drawn >= 0) & (drawn <= colors.sum(axis=-1))
        if valid.all():
            return getattr(self(m, n), method)(*x)
        x = tuple(labelling.aligned("x", points, labelling.of(m)) for points in x)
        values = getattr(self(colors.clip(0), drawn * valid), method)(*x)
        axes = 0 if x else values.ndim - valid.ndim
        return np.where(valid.reshape(valid.shape + (1,) * axes), values, np.nan)[()]

    def logpmf(self, x: Any, m: Any, n: Any) -> Any:
        return self._or_nan("logpmf", m, n, x)

    def pmf(self, x: Any, m: Any, n: Any) -> Any:
        return np.exp(self.logpmf(x, m, n))

    def mean(self, m: Any, n: Any) -> Any:
        return self._or_nan("mean", m, n)

    def var(self, m: Any, n: Any) -> Any:
        return self._or_nan("var", m, n)

    def cov(self, m: Any, n: Any) -> Any:
        return self._or_nan("cov", m, n)

    def rvs(self, m: Any, n: Any, size: Any = None, random_state: Any = None) -> Any:
        return self(m, n).rvs(size, self._rng(random_state))
