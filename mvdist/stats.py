"""SciPy's five multivariate laws, with its calling conventions, on mvdist's kernels.

Draws, densities and moments are mvdist's. Everything else, such as `cdf`, `entropy` and `fit`,
is passed to SciPy. So are the errors: where mvdist refuses what SciPy also does, the exception
has SciPy's type and text as well as mvdist's.

Examples
--------
>>> from mvdist import stats
>>> stats.multivariate_normal([0, 0], 2).rvs(5, random_state=1).shape
(5, 2)
>>> stats.dirichlet_multinomial.rvs([2, 5, 3], 20, size=4).sum(axis=1)
array([20, 20, 20, 20])
"""

import copy
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import scipy.stats

from . import _direct
from ._core import checks
from ._factors.dense import DenseFactor
from ._factors.spectrum import triangle
from .laws.counts import DirichletMultinomial, Multinomial, sample_of_shape
from .laws.dirichlet import Dirichlet
from .laws.elliptical import MultivariateNormal, MultivariateT

__all__ = [
    "dirichlet",
    "dirichlet_multinomial",
    "multinomial",
    "multivariate_normal",
    "multivariate_t",
]
_SCIPY = {name: getattr(scipy.stats, name) for name in __all__}  # before anyone patches ours in
_global_bits = np.random.get_bit_generator  # type: ignore[attr-defined]


def _second_opinion(call: Callable[[], Any], error: Exception | None = None) -> Any:
    """Raise SciPy's error for the same call, with ours added, if it has one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return call()
    except ValueError as theirs:
        raise type(theirs)(f"{theirs} ({error})" if error else str(theirs)) from error
    except (TypeError, IndexError, OverflowError):
        return None


def _private(argument: Any) -> Any:
    return argument.copy() if isinstance(argument, np.ndarray) else copy.deepcopy(argument)


def _squeezed(values: Any) -> Any:
    return values.squeeze()[()]


def _random_state(seed: Any) -> Any:
    """As in SciPy, an integer seeds a RandomState, and None stands for the global one."""
    if seed is None or seed is np.random:
        return None
    return np.random.RandomState(seed) if isinstance(seed, int | np.integer) else seed


class _Seeded:
    _name: ClassVar[str]
    _state: Any = None

    @property
    def random_state(self) -> Any:
        """The generator that `rvs` uses by default."""
        return self._state or np.random.RandomState(_global_bits())

    @random_state.setter
    def random_state(self, seed: Any) -> None:
        self._state = _random_state(seed)

    def _rng(self, seed: Any) -> Any:
        """The bit generator to draw from."""
        state = (self._state if seed is None else _random_state(seed)) or _global_bits()
        if isinstance(state, np.random.BitGenerator):
            return state
        return (
            state if isinstance(state, np.random.Generator) else np.random.default_rng(state)
        ).bit_generator

    def _counterpart(self) -> Any:
        return _SCIPY[self._name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self._counterpart(), name)


class _Frozen(_Seeded):
    _law: Any

    def _freeze(self, make: Callable[[], Any], seed: Any, *arguments: Any, **options: Any) -> None:
        """`arguments` and `options` freeze SciPy's counterpart."""
        self._state, self._options = _random_state(seed), options
        self._arguments = tuple(map(_private, arguments))
        self._law = self._checked(make, self._first_use)

    @staticmethod
    def _first_use(theirs: Any) -> None:
        """What makes SciPy's frozen law check its parameters, beyond freezing it."""

    def _counterpart(self) -> Any:
        return _SCIPY[self._name](*self._arguments, seed=self._state, **self._options)

    def _checked(self, ours: Callable[[], Any], theirs: Callable[[Any], Any]) -> Any:
        try:
            return ours()
        except (ValueError, TypeError) as error:
            _second_opinion(lambda: theirs(self._counterpart()), error)
            raise


def _location_scale(name: str, loc: Any, matrix_name: str, matrix: Any) -> tuple[Any, DenseFactor]:
    """Fill in SciPy's defaults, and expand a scalar or diagonal matrix."""
    if hasattr(matrix, "colorize"):
        loc = np.broadcast_to(checks.numbers(name, 0 if loc is None else loc), matrix.shape[-1])
        factor = DenseFactor.from_noisy_covariance(matrix_name, matrix.covariance)
        if (
            factor.doubtful
            and matrix.rank == len(loc)
            and np.isfinite(matrix.log_pdet)
            and type(matrix).__name__ != "CovViaPSD"
        ):
            # Multiplying the object's own root out has cost digits.
            factor = DenseFactor.from_cholesky(
                matrix_name, triangle(matrix.colorize(np.eye(len(loc)))).T
            )
        return loc, factor
    matrix = checks.numbers(matrix_name, 1 if matrix is None else matrix)
    loc = (
        np.zeros(len(matrix) if matrix.ndim > 1 else 1)
        if loc is None
        else checks.numbers(name, loc)
    )
    if loc.size == 1 == matrix.size:
        loc, matrix = loc.reshape(1), matrix.reshape(1, 1)
    elif matrix.ndim < 2:
        matrix = np.diag(matrix if matrix.ndim else np.full(loc.size, matrix))
    return loc, DenseFactor.from_noisy_covariance(matrix_name, matrix)


class _Elliptical(_Frozen):
    dim: int
    allow_singular: bool

    def _require_one(self, law: Any) -> Any:
        checks.unbatched(law.batch_shape, self._name)
        if not self.allow_singular:
            law._factor.require_definite(", unless allow_singular=True", np.linalg.LinAlgError)
        self.dim = law.dim
        return law

    def logpdf(self, x: Any) -> Any:
        x = checks.numbers("x", x)
        if x.ndim < 2 and self.dim == 1:
            x = x[..., None]
        elif x.shape[-1:] in ((), (1,)):  # SciPy broadcasts it against the location
            x = np.broadcast_to(x, (*x.shape[:-1], self.dim))
        values = self._law.logpdf(x)
        return _squeezed(values) if values.ndim else values

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def rvs(self, size: Any = 1, random_state: Any = None) -> Any:
        return _squeezed(self._law.sample(size, rng=self._rng(random_state)))

    def _is_beyond_scipy(self) -> bool:
        """Whether SciPy would take this definite matrix's very unequal scales for a lower rank."""
        try:
            _SCIPY[self._name](*self._arguments[:2])
        except np.linalg.LinAlgError:
            return not self._law._factor.singular
        return False

    def entropy(self) -> Any:
        if self._is_beyond_scipy():
            standard = _SCIPY[self._name](None, np.eye(self.dim), *self._arguments[2:])
            return standard.entropy() + self._law._factor.log_det / 2
        return self._counterpart().entropy()

    def _marginal_law(self, dimensions: Any) -> Any:
        return self._checked(
            lambda: self._law.marginal(dimensions), lambda theirs: theirs.marginal(dimensions)
        )


class multivariate_normal_frozen(_Elliptical):
    _name = "multivariate_normal"

    def __init__(
        self,
        mean: Any = None,
        cov: Any = 1,
        allow_singular: bool = False,
        seed: Any = None,
        **options: Any,
    ) -> None:
        def make() -> Any:
            return self._require_one(
                MultivariateNormal._from_factor(*_location_scale("mean", mean, "cov", cov), True)
            )

        self.allow_singular = allow_singular or hasattr(cov, "colorize")
        self._freeze(make, seed, mean, cov, allow_singular, **options)

    def rvs(self, size: Any = 1, random_state: Any = None) -> Any:
        draws = self._law.sample(size, rng=self._rng(random_state))
        return (
            draws if hasattr(self._arguments[1], "colorize") else _squeezed(draws)
        )  # as SciPy does

    @property
    def mean(self) -> Any:
        return self._law.mean

    @mean.setter
    def mean(self, mean: Any) -> None:
        _, cov, allow_singular = self._arguments
        type(self).__init__(self, mean, cov, allow_singular, self._state, **self._options)

    @property
    def cov(self) -> Any:
        return self._law.cov

    def _counterpart(self) -> Any:
        if "_law" in vars(self) and self._law._factor.reach == 1 and self._is_beyond_scipy():
            cov = scipy.stats.Covariance.from_cholesky(self._law._factor.root)
            return _SCIPY[self._name](self.mean, cov, seed=self._state, **self._options)
        return super()._counterpart()

    def marginal(self, dimensions: Any) -> "multivariate_normal_frozen":
        law = self._marginal_law(dimensions)
        return type(self)(law.mean, law.cov, self.allow_singular)


class multivariate_t_frozen(_Elliptical):
    _name = "multivariate_t"

    def __init__(
        self,
        loc: Any = None,
        shape: Any = 1,
        df: Any = 1,
        allow_singular: bool = False,
        seed: Any = None,
    ) -> None:
        def make() -> Any:
            return self._require_one(
                MultivariateT._from_factor(
                    *_location_scale("loc", loc, "shape", shape), self.df, True
                )
            )

        self.allow_singular, self.df = allow_singular, 1 if df is None else df
        self._freeze(make, seed, loc, shape, df, allow_singular)

    @property
    def loc(self) -> Any:
        return self._law._loc.copy()

    @property
    def shape(self) -> Any:
        return self._law._factor.covariance

    def marginal(self, dimensions: Any) -> "multivariate_t_frozen":
        law = self._marginal_law(dimensions)
        return type(self)(law._loc, law._factor.covariance, self.df, self.allow_singular)


class dirichlet_frozen(_Frozen):
    _name = "dirichlet"

    def __init__(self, alpha: Any, seed: Any = None) -> None:
        def make() -> Dirichlet:
            law = Dirichlet(alpha)
            checks.unbatched(law.batch_shape, self._name)
            return law

        self._freeze(make, seed, alpha)

    def logpdf(self, x: Any) -> Any:
        """Components are on the first axis of `x`, and the last one may be left out."""
        points = np.atleast_1d(checks.numbers("x", x))
        if len(points) == self._law.dim - 1:
            points = np.concatenate(
                [points, 1 - points.sum(axis=0, keepdims=True, dtype=np.float64)]
            )
        values = self._checked(
            lambda: self._law.logpdf(np.moveaxis(points, 0, -1) if points.ndim > 1 else points),
            lambda theirs: theirs.logpdf(x),
        )
        # SciPy refuses a zero alpha, points off the simplex, poles, and some arrays of more axes.
        if self._law._least_weight == 0 or points.ndim > 2 or np.count_nonzero(np.isinf(values)):
            _second_opinion(lambda: self._counterpart().logpdf(x))
        return _squeezed(values)

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def rvs(self, size: Any = 1, random_state: Any = None) -> Any:
        return self._law.sample(size, rng=self._rng(random_state))

    def mean(self) -> Any:
        return _squeezed(self._law.mean)

    def var(self) -> Any:
        return _squeezed(self._law.var)

    def cov(self) -> Any:
        return _squeezed(self._law.cov)


class _Counts(_Frozen):
    def logpmf(self, x: Any) -> Any:
        return self._checked(lambda: self._law.logpmf(x), lambda theirs: theirs.logpmf(x))

    def pmf(self, x: Any) -> Any:
        return np.exp(self.logpmf(x))

    def rvs(self, size: Any = 1, random_state: Any = None) -> Any:
        return sample_of_shape(self._law, size, self._rng(random_state))

    def mean(self) -> Any:
        return self._law.mean

    def var(self) -> Any:
        return self._law.var

    def cov(self) -> Any:
        return self._law.cov


class multinomial_frozen(_Counts):
    _name = "multinomial"

    def __init__(self, n: Any, p: Any, seed: Any = None) -> None:
        self._freeze(lambda: Multinomial(n, p), seed, n, p)

    @staticmethod
    def _first_use(theirs: Any) -> None:
        theirs.rvs(random_state=0)  # SciPy's multinomial objects to its parameters only here


class dirichlet_multinomial_frozen(_Counts):
    _name = "dirichlet_multinomial"

    def __init__(self, alpha: Any, n: Any, seed: Any = None) -> None:
        self._freeze(lambda: DirichletMultinomial(n, alpha), seed, alpha, n)
        if self._law._least_weight == 0:
            _second_opinion(self._counterpart)

    def logpmf(self, x: Any) -> Any:
        values = super().logpmf(x)
        if np.count_nonzero(np.isinf(values)):  # SciPy refuses negative and fractional counts
            suspects = x if self._law.batch_shape else np.asarray(x)[np.isinf(values)]
            _second_opinion(lambda: self._counterpart().logpmf(suspects))
        return values


class multivariate_normal_gen(_Seeded):
    """`scipy.stats.multivariate_normal`. Call it to freeze its parameters."""

    _name = "multivariate_normal"
    __call__ = staticmethod(multivariate_normal_frozen)

    def logpdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
        return self(mean, cov, allow_singular).logpdf(x)

    def pdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
        return self(mean, cov, allow_singular).pdf(x)

    def rvs(self, mean: Any = None, cov: Any = 1, size: Any = 1, random_state: Any = None) -> Any:
        bits = self._rng(random_state)
        draws = _direct.normal(bits, size, mean, cov)
        return self(mean, cov, True).rvs(size, bits) if draws is None else _squeezed(draws)

    def entropy(self, mean: Any = None, cov: Any = 1) -> Any:
        return self(mean, cov, True).entropy()

    def marginal(
        self, dimensions: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False
    ) -> Any:
        return self(mean, cov, allow_singular).marginal(dimensions)


class multivariate_t_gen(_Seeded):
    """`scipy.stats.multivariate_t`. Call it to freeze its parameters."""

    _name = "multivariate_t"

    def __call__(
        self,
        loc: Any = None,
        shape: Any = 1,
        df: Any = 1,
        allow_singular: bool = False,
        seed: Any = None,
    ) -> Any:
        if isinstance(df, float) and df == np.inf:
            return multivariate_normal_frozen(loc, shape, allow_singular, seed)
        return multivariate_t_frozen(loc, shape, df, allow_singular, seed)

    def logpdf(self, x: Any, loc: Any = None, shape: Any = 1, df: Any = 1) -> Any:
        return self(loc, shape, df, True).logpdf(x)

    def pdf(
        self, x: Any, loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False
    ) -> Any:
        return self(loc, shape, df, allow_singular).pdf(x)

    def rvs(
        self, loc: Any = None, shape: Any = 1, df: Any = 1, size: Any = 1, random_state: Any = None
    ) -> Any:
        bits = self._rng(random_state)
        draws = _direct.student(bits, size, loc, shape, df)
        return self(loc, shape, df, True).rvs(size, bits) if draws is None else _squeezed(draws)

    def entropy(self, loc: Any = None, shape: Any = 1, df: Any = 1) -> Any:
        return self(None, shape, df, True).entropy()

    def marginal(
        self,
        dimensions: Any,
        loc: Any = None,
        shape: Any = 1,
        df: Any = 1,
        allow_singular: bool = False,
    ) -> Any:
        return self(loc, shape, df, allow_singular).marginal(dimensions)


class _WithMoments(_Seeded):
    __call__: Any

    def mean(self, *parameters: Any, **named: Any) -> Any:
        return self(*parameters, **named).mean()

    def var(self, *parameters: Any, **named: Any) -> Any:
        return self(*parameters, **named).var()

    def cov(self, *parameters: Any, **named: Any) -> Any:
        return self(*parameters, **named).cov()


class dirichlet_gen(_WithMoments):
    """`scipy.stats.dirichlet`. Call it to freeze its parameters."""

    _name = "dirichlet"
    __call__ = staticmethod(dirichlet_frozen)

    def logpdf(self, x: Any, alpha: Any) -> Any:
        return self(alpha).logpdf(x)

    def pdf(self, x: Any, alpha: Any) -> Any:
        return self(alpha).pdf(x)

    def rvs(self, alpha: Any, size: Any = 1, random_state: Any = None) -> Any:
        bits = self._rng(random_state)
        draws = _direct.dirichlet(bits, size, alpha)
        return self(alpha).rvs(size, bits) if draws is None else draws


class multinomial_gen(_WithMoments):
    """`scipy.stats.multinomial`. Call it to freeze its parameters."""

    _name = "multinomial"
    __call__ = staticmethod(multinomial_frozen)

    def _or_nan(self, method: str, n: Any, p: Any, *x: Any) -> Any:
        """For some bad parameters SciPy's answer is NaN, which misleads nobody, and so is ours."""
        try:
            law = self(n, p)
        except ValueError:
            theirs = _second_opinion(lambda: getattr(self._counterpart(), method)(*x, n, p))
            if theirs is None or not np.isnan(theirs).all():
                raise
            return theirs
        return getattr(law, method)(*x)

    def logpmf(self, x: Any, n: Any, p: Any) -> Any:
        return self._or_nan("logpmf", n, p, x)

    def pmf(self, x: Any, n: Any, p: Any) -> Any:
        return np.exp(self.logpmf(x, n, p))

    def mean(self, n: Any, p: Any) -> Any:
        return self._or_nan("mean", n, p)

    def cov(self, n: Any, p: Any) -> Any:
        return self._or_nan("cov", n, p)

    def rvs(self, n: Any, p: Any, size: Any = None, random_state: Any = None) -> Any:
        bits = self._rng(random_state)
        draws = _direct.multinomial(bits, size, n, p)
        return self(n, p).rvs(size, bits) if draws is None else draws


class dirichlet_multinomial_gen(_WithMoments):
    """`scipy.stats.dirichlet_multinomial`, with `rvs` as for the multinomial."""

    _name = "dirichlet_multinomial"
    __call__ = staticmethod(dirichlet_multinomial_frozen)

    def logpmf(self, x: Any, alpha: Any, n: Any) -> Any:
        return self(alpha, n).logpmf(x)

    def pmf(self, x: Any, alpha: Any, n: Any) -> Any:
        return self(alpha, n).pmf(x)

    def rvs(self, alpha: Any, n: Any, size: Any = None, random_state: Any = None) -> Any:
        return self(alpha, n).rvs(size, self._rng(random_state))


multivariate_normal, multivariate_t = multivariate_normal_gen(), multivariate_t_gen()
dirichlet, multinomial, dirichlet_multinomial = (
    dirichlet_gen(),
    multinomial_gen(),
    dirichlet_multinomial_gen(),
)
