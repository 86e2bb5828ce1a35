"""NumPy's Generator, with its multivariate and its commonest univariate methods on mvdist's kernels."""

# mypy: disable-error-code="override, operator"
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._core import checks, extremes, labelling
from ._core.driver import source_of
from ._core.elementwise import FEWEST, NUMBERS, draw
from ._core.extremes import LARGE_COUNT, LARGE_SHAPE, SMALL_DF, through_numpy
from ._core.law import Size
from ._core.lazy import lazy
from ._factors.base import MatrixLike
from ._factors.dense import as_factor
from .kernels import once
from .kernels.compiler.build import compiled
from .kernels.compiler.python import Refused
from .kernels.laws import univariate
from .kernels.laws.elliptical import LARGEST_DF
from .laws.counts import Multinomial, MultivariateHypergeometric, sample_of_shape
from .laws.dirichlet import Dirichlet
from .laws.elliptical import MultivariateNormal

# Each draws from raw parameters in one call, and refuses those that need a law; see `kernels.once`.
_compiled: Any = compiled
_NUMPY: Any = np.random.Generator
_FLOAT, _LARGEST_DF = np.float64, np.float64(LARGEST_DF)
_SAFE_INTEGERS = {code for code in np.typecodes["AllInteger"] + "?" if np.can_cast(code, np.int64)}


def _draw_into(
    rng: Any, law: type, size: Size, parameters: tuple[Any, ...], dtype: Any, out: Any
) -> Any:
    """`draw`, for the methods that take `dtype` and `out`."""
    if dtype is not _FLOAT and np.dtype(dtype) != _FLOAT:
        return None
    return draw(
        rng, law, getattr(out, "shape", None) if size is None else size, parameters, _FLOAT, out
    )


class Generator(np.random.Generator):
    """A `numpy.random.Generator` with faster draws. See `default_rng`.

    For a given seed the methods here have NumPy's laws, shapes and dtypes, but other numbers. The
    univariate ones pass few values, float32 and unusual parameters on to NumPy's, where that is right.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.bit_generator,)

    @lazy
    def _source(self) -> Any:
        return source_of(self)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: MatrixLike,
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

    @lazy
    def _multinomial(self) -> Any:
        """Looking the kernel up would take a twentieth of one draw."""
        return compiled(once.multinomial)

    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> NDArray[np.int64]:
        """Draws from `Multinomial`, of shape ``size + (K,)``, to which `n` and `pvals` broadcast."""
        try:
            return self._multinomial(self._source, size, n, pvals)
        except Refused:
            pass
        return sample_of_shape(Multinomial(n, pvals), size, self)

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> NDArray[np.float64]:
        """Draws from `Dirichlet`."""
        try:
            return _compiled(once.dirichlet)(self._source, size, alpha)
        except Refused:
            pass
        return Dirichlet(alpha).sample(size, rng=self)

    def multivariate_hypergeometric(
        self, colors: ArrayLike, nsample: int, size: Size = None, method: str = "marginals"
    ) -> NDArray[np.int64]:
        """Draws from `MultivariateHypergeometric`. Both methods give the same ones."""
        checks.one_of("method", method, ("count", "marginals"))
        try:
            return _compiled(once.hypergeometric)(
                self._source,
                size,
                nsample,
                np.array(colors) if isinstance(colors, list) else colors,
            )
        except Refused:
            array = checks.numbers("colors", colors)
        if (
            array.ndim != 1
            or array.dtype.kind not in "iu"
            or not isinstance(nsample, Integral)
            or not array.size
        ):
            return _NUMPY.multivariate_hypergeometric(self, colors, nsample, size, method)
        return MultivariateHypergeometric(array, nsample).sample(size, rng=self)

    # Each tests for a few draws from scalars itself, since a further call would take as long as those.

    def standard_normal(self, size: Size = None, dtype: Any = np.float64, out: Any = None) -> Any:
        """Standard normal draws."""
        if (
            out is None
            and dtype is _FLOAT
            and (size is None or (type(size) is int and size < FEWEST))
        ):
            return _NUMPY.standard_normal(self, size)
        x = _draw_into(self, univariate.Normals, size, (0.0, 1.0), dtype, out)
        return _NUMPY.standard_normal(self, size, dtype, out) if x is None else x

    def standard_gamma(
        self, shape: ArrayLike, size: Size = None, dtype: Any = np.float64, out: Any = None
    ) -> Any:
        """Gamma draws of scale 1."""
        is_few = size is None or (type(size) is int and size < FEWEST)
        if (
            is_few
            and dtype is _FLOAT
            and out is None
            and type(shape) in NUMBERS
            and shape < LARGE_SHAPE
        ):
            return _NUMPY.standard_gamma(self, shape, size)
        if (x := _draw_into(self, univariate.Gammas, size, (shape, 1.0), dtype, out)) is not None:
            return x
        is_double = dtype is _FLOAT or np.dtype(dtype) == _FLOAT
        extreme = extremes.STANDARD_GAMMA if is_double else extremes.STANDARD_GAMMA_32
        return through_numpy(self, extreme, (shape,), size, dtype, out)

    def standard_t(self, df: ArrayLike, size: Size = None) -> Any:
        """Student's t draws. An infinite `df` gives the normal."""
        is_plain = type(df) in NUMBERS and df < LARGEST_DF
        is_few = size is None or (type(size) is int and size < FEWEST)
        if is_few and is_plain and df >= SMALL_DF:
            return _NUMPY.standard_t(self, df, size)
        if (x := draw(self, univariate.Students, size, (df,))) is not None:
            return x
        if not is_plain and np.asarray(df).dtype.kind == "f":
            df = np.minimum(df, _LARGEST_DF)  # NumPy gives NaN for infinity
        return through_numpy(self, extremes.STUDENT, (df,), size)

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        """Binomial draws."""
        is_few = size is None or (type(size) is int and size < FEWEST)
        if is_few and type(n) is int and type(p) in NUMBERS and n < LARGE_COUNT:
            return _NUMPY.binomial(self, n, p, size)
        is_whole = type(n) is int or np.asarray(n).dtype.char in _SAFE_INTEGERS
        x = draw(self, univariate.Binomials, size, (n, p), np.int64) if is_whole else None
        return through_numpy(self, extremes.BINOMIAL, (n, p), size) if x is None else x

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        """Normal draws."""
        is_one = size is None and type(loc) in NUMBERS and type(scale) in NUMBERS
        x = None if is_one else draw(self, univariate.Normals, size, (loc, scale))
        return _NUMPY.normal(self, loc, scale, size) if x is None else x

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Any:
        """Draws whose log is normal."""
        is_one = size is None and type(mean) in NUMBERS and type(sigma) in NUMBERS
        x = None if is_one else draw(self, univariate.LogNormals, size, (mean, sigma))
        return _NUMPY.lognormal(self, mean, sigma, size) if x is None else x

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        """Gamma draws."""
        is_few = size is None or (type(size) is int and size < FEWEST)
        if is_few and type(shape) in NUMBERS and type(scale) in NUMBERS and shape < LARGE_SHAPE:
            return _NUMPY.gamma(self, shape, scale, size)
        x = draw(self, univariate.Gammas, size, (shape, scale))
        return through_numpy(self, extremes.GAMMA, (shape, scale), size) if x is None else x

    def chisquare(self, df: ArrayLike, size: Size = None) -> Any:
        """Chi-square draws."""
        is_few = size is None or (type(size) is int and size < FEWEST)
        if is_few and type(df) in NUMBERS and df < LARGE_SHAPE:
            return _NUMPY.chisquare(self, df, size)
        x = draw(self, univariate.ChiSquares, size, (df,))
        return through_numpy(self, extremes.CHI_SQUARE, (df,), size) if x is None else x

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Any:
        """Beta draws."""
        is_few = size is None or (type(size) is int and size < FEWEST)
        if is_few and type(a) in NUMBERS and type(b) in NUMBERS and a < LARGE_SHAPE:
            return _NUMPY.beta(self, a, b, size)
        x = draw(self, univariate.Betas, size, (a, b))
        return through_numpy(self, extremes.BETA, (a, b), size) if x is None else x

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Any:
        """Poisson draws."""
        is_few = size is None or (type(size) is int and size < FEWEST)
        if is_few and type(lam) in NUMBERS and lam < LARGE_COUNT:
            return _NUMPY.poisson(self, lam, size)
        x = draw(self, univariate.Poissons, size, (lam,), np.int64)
        return through_numpy(self, extremes.POISSON, (lam,), size) if x is None else x

    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        """The failures before the n-th success, for any real n > 0."""
        is_few = size is None or (type(size) is int and size < FEWEST)
        are_numbers = type(n) in NUMBERS and type(p) in NUMBERS
        if is_few and are_numbers and 2 * n + 100 < LARGE_COUNT * p:  # a quick bound on the counts
            return _NUMPY.negative_binomial(self, n, p, size)
        x = draw(self, univariate.NegativeBinomials, size, (n, p), np.int64)
        return through_numpy(self, extremes.NEGATIVE_BINOMIAL, (n, p), size) if x is None else x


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
