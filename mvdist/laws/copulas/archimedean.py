"""The Clayton, Gumbel and Frank copulas (Nelsen 2006, "An introduction to copulas", chapter 4)."""

import abc
import math
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._boxes.integration import DEFAULT, Tolerance
from ..._core import checks, driver, memory
from ..._core.checks import Array, IndexArray
from ..._core.lazy import lazy
from ...kernels.blocks import FOLDED
from ...kernels.compiler.build import compiled
from ...kernels.compiler.hints import Record
from ...kernels.laws.copulas import archimedean as draws
from ...kernels.laws.copulas import archimedean_density as densities
from ...kernels.laws.copulas.archimedean_chain import ArchimedeanChain, ArchimedeanOrthant
from ...kernels.run import Mapped
from .. import folding
from . import archimedean_boxes, fitting
from .copula import Copula
from .cube import FORWARD, INVERSE, INVERSE_TAILS, Evidence
from .elliptical import GaussianCopula

_WEAKEST = 1e-30  # a theta this close to independence changes no probability by a rounding error
_STRONGEST = 1e15  # at which the components of a draw already agree to rounding
_NO_POLYNOMIAL, _NOTHING = np.zeros(1), np.empty(0)
_LONGEST_CHAIN = 2000  # which needs a polynomial of each degree
_LONGEST_POLYNOMIAL = 50_000  # its coefficients take quadratic time: a few seconds here


class _ArchimedeanCopula(Copula):
    _family: ClassVar[int]
    _independent_theta: ClassVar[float] = 0.0
    _least_pair_theta: ClassVar[float]
    _least_pair_tau: ClassVar[float]

    def __init__(self, theta: float, dim: int = 2) -> None:
        self._dim, self._theta = checks.whole_number("dim", dim, 2), checks.scalar("theta", theta)
        least = self._least_pair_theta if self._dim == 2 else self._independent_theta
        if not least <= self._theta <= _STRONGEST:
            raise ValueError(
                f"theta must lie in [{least:g}, {_STRONGEST:g}] for dim={dim}, but is {theta}"
            )
        self._independent = abs(self._theta - self._independent_theta) < _WEAKEST
        self._sampler = (draws.Independent if self._independent else self._sampler_class())(
            self._theta
        )

    @classmethod
    def from_tau(cls, tau: float, dim: int = 2) -> Self:
        """The copula in which every pair has the given Kendall's tau."""
        tau, least = checks.scalar("tau", tau), cls._least_pair_tau if dim == 2 else 0
        if not least <= tau < 1:
            raise ValueError(f"tau must lie in [{least:g}, 1) for dim={dim}, but is {tau}")
        return cls(cls._theta_for(tau), dim)

    @staticmethod
    @abc.abstractmethod
    def _theta_for(tau: float) -> float: ...

    @abc.abstractmethod
    def _sampler_class(self) -> Callable[[float], Record]: ...

    @abc.abstractmethod
    def _density_terms(self) -> tuple[float, Array]:
        """The log-density's constant, and the logs of its polynomial's coefficients."""

    @property
    def theta(self) -> float:
        """The strength of dependence."""
        return self._theta

    @property
    def cov(self) -> Array:
        """By quadrature."""
        memory.require_dense((self._dim, self._dim))
        return np.where(
            np.eye(self._dim, dtype=bool), 1 / 12, type(self)(self._theta)._pair_covariance()
        )

    @classmethod
    def fit(cls, data: ArrayLike) -> Self:
        """The copula that best fits the ranks of the columns of `data`, which may have ties and NaNs."""
        ranks = fitting.Ranks(data)
        least = cls._least_pair_tau if ranks.dim == 2 else 0
        strength = fitting.archimedean(ranks, lambda x, dim: cls(cls._roughly_at(x), dim), least)
        if least < 0 and cls._family == densities.CLAYTON:
            strength = fitting.on_a_bounded_support(ranks, strength)
        return cls(cls._roughly_at(strength), ranks.dim)._labelled(ranks.labels)

    @classmethod
    def _roughly_at(cls, tau: float) -> float:
        """A theta that has about this tau, as a scale to search on."""
        return cls._theta_for(tau)

    def _restricted(self, kept: IndexArray) -> Copula:
        return type(self)(self._theta, len(kept)) if len(kept) > 1 else GaussianCopula([[1]])

    @lazy
    def _polynomials(self) -> Array:
        """Of the generator's derivatives, from the first to the last that a chain needs."""
        if self._family == densities.CLAYTON:
            return _NO_POLYNOMIAL
        if self._dim > _LONGEST_CHAIN:
            raise ValueError(
                f"dim must be at most {_LONGEST_CHAIN:,} to condition, but is {self._dim:,}"
            )
        logs = np.zeros((self._dim - 1, self._dim - 1))
        for m in range(1, self._dim):
            count = m if self._family == densities.GUMBEL else max(m - 1, 1)
            logs[m - 1, :count] = self._log_coefficients(count)
        return logs

    @property
    def _kernel_family(self) -> int:
        return densities.INDEPENDENT if self._independent else self._family

    def _chain(self, known: Array, direction: int, within: Array = _NOTHING) -> ArchimedeanChain:
        generator = self._kernel_family, self._theta, self._polynomials
        return ArchimedeanChain(
            *generator, known, direction != FORWARD, within, direction == INVERSE_TAILS
        )

    def _chained(self, values: Array, encoding: int, direction: int) -> Array:
        chain = self._chain(_NOTHING, direction)
        return driver.Evaluator(chain, (), values.shape[-1:])(values, encoding)

    def _chained_given(
        self, evidence: Evidence, free: IndexArray, values: Array, encoding: int, direction: int
    ) -> Array:
        chain = self._chain(evidence.values, direction)
        return driver.Evaluator(chain, (), free.shape)(values, encoding)

    def _surprises(self, known: Array, corner: Array) -> Array:
        """Apply `ArchimedeanOrthant` to rows of folded values."""
        job = ArchimedeanOrthant(
            self._kernel_family, self._theta, self._polynomials, known.shape[1]
        )
        points = np.c_[known, corner].clip(-folding.FARTHEST, folding.FARTHEST)
        found = driver.Evaluator(job, (), corner.shape[1:])(np.ascontiguousarray(points), FOLDED)
        return np.where(corner == folding.BOTTOM, np.inf, found)

    def _log_chance(self, evidence: Evidence, tolerance: Tolerance) -> Array:
        def log_density(rows: Array) -> Array:
            return self._log_density_of(np.arange(rows.shape[1]), rows)

        parts = evidence.values, evidence.low, evidence.high
        shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        known, low, high = (
            np.broadcast_to(part, shape + part.shape[-1:]).reshape(math.prod(shape), part.shape[-1])
            for part in parts
        )
        logs = archimedean_boxes.log_chance(self._surprises, log_density, known, low, high)
        return np.where(np.isnan(high).any(axis=1), np.nan, logs).reshape(shape)

    def _samplers_given(self, evidence: Evidence, free: IndexArray) -> list[Record]:
        if (count := len(evidence.ranged)) > 1:
            raise ValueError(
                f"idx may name one discrete component of a {type(self).__name__}, not {count}"
            )
        within = _NOTHING
        if count:
            known, ends = np.tile(evidence.values, (2, 1)), np.array([evidence.low, evidence.high])
            within = folding.from_log(-self._surprises(known, ends)[:, 0])
            if not folding.width(*within) > folding.LEAST_TAIL:
                raise ValueError(
                    "values are out of reach: given the others, the discrete one has a chance below "
                    f"{folding.LEAST_TAIL}"
                )
        chains = (self._chain(evidence.values, way, within) for way in (INVERSE, INVERSE_TAILS))
        return [Mapped(draws.Independent(0.0), len(free) + count, chain) for chain in chains]

    def _record(self, is_cdf: bool) -> Record:
        terms = (0.0, _NO_POLYNOMIAL) if self._independent or is_cdf else self._density_terms()
        return densities.Archimedean(self._kernel_family, is_cdf, self._theta, *terms)

    def _density_record(self) -> Record:
        return self._record(False)

    def _log_coefficients(self, count: int) -> Array:
        if self._dim > _LONGEST_POLYNOMIAL:
            raise ValueError(
                f"dim must be at most {_LONGEST_POLYNOMIAL:,} for this density, but is {self._dim:,}"
            )
        return compiled(densities.log_coefficients)(self._family, self._theta, count)

    def _cdf(self, u: Array, tolerance: Tolerance = DEFAULT) -> Array:
        return driver.Evaluator(self._record(True))(u)


def _minus_logs(first: Array, second: Array) -> tuple[Array, Array]:
    from scipy.special import log_ndtr

    return -log_ndtr(first)[:, None], -log_ndtr(second)


def _from_log_ratio(minus_log: Array, log_ratio: Array) -> Array:
    """C - u v, from -log(u v) and log(C / (u v))."""
    return -np.sign(log_ratio) * np.exp(log_ratio.clip(0) - minus_log) * np.expm1(-abs(log_ratio))


class ClaytonCopula(_ArchimedeanCopula):
    """``C(u) = (sum(u ** -theta) - dim + 1) ** (-1 / theta)``, in which low values come together.

    Parameters
    ----------
    theta : float
        At least 0, which is independence; or at least -1 in two dimensions.
    dim : int, optional

    Examples
    --------
    >>> ClaytonCopula.from_tau(0.5).theta
    2.0
    """

    _family, _least_pair_theta, _least_pair_tau = densities.CLAYTON, -1.0, -1.0

    @staticmethod
    def _theta_for(tau: float) -> float:
        return 2 * tau / (1 - tau)

    @property
    def kendall_tau(self) -> float:
        return self._theta / (self._theta + 2)

    @property
    def tail_dependence(self) -> tuple[float, float]:
        return 2 ** (-1 / self._theta) if self._theta > 0 else 0.0, 0.0

    def _sampler_class(self) -> Callable[[float], Record]:
        return draws.ClaytonPair if self._dim == 2 else draws.Clayton

    def _density_terms(self) -> tuple[float, Array]:
        if self._theta == -1:
            raise ValueError("theta must be above -1 for a density: at -1, the draws lie on a line")
        return math.fsum(math.log1p(self._theta * k) for k in range(self._dim)), _NO_POLYNOMIAL

    @np.errstate(all="ignore")
    def _excess(self, first: Array, second: Array) -> Array:
        """``(C / (u v))^-theta`` is ``1 - (1 - u^theta) (1 - v^theta)``."""
        (x, y), theta = _minus_logs(first, second), self._theta or _WEAKEST
        product = np.expm1(-theta * x) * np.expm1(-theta * y)
        logs = np.log1p(-product.clip(max=1))
        if theta > 0:
            logs = np.where(
                product < 0.5,
                logs,
                np.logaddexp(-theta * x, np.log(-np.expm1(-theta * x)) - theta * y),
            )
        return _from_log_ratio(x + y, -logs / theta)


class GumbelCopula(_ArchimedeanCopula):
    """``C(u) = exp(-sum((-log(u)) ** theta) ** (1 / theta))``, in which high values come together.

    Parameters
    ----------
    theta : float
        At least 1, which is independence.
    dim : int, optional

    Examples
    --------
    >>> GumbelCopula(2, dim=5).kendall_tau
    0.5
    """

    _family, _least_pair_theta, _least_pair_tau = densities.GUMBEL, 1.0, 0.0
    _independent_theta = 1.0

    @staticmethod
    def _theta_for(tau: float) -> float:
        return 1 / (1 - tau)

    @property
    def kendall_tau(self) -> float:
        return (self._theta - 1) / self._theta

    @property
    def tail_dependence(self) -> tuple[float, float]:
        return 0.0, 2 - 2 ** (1 / self._theta)

    def _sampler_class(self) -> Callable[[float], Record]:
        return draws.Gumbel

    def _density_terms(self) -> tuple[float, Array]:
        return 0.0, self._log_coefficients(self._dim)

    @np.errstate(under="ignore")
    def _excess(self, first: Array, second: Array) -> Array:
        x, y = _minus_logs(first, second)
        least, most = np.minimum(x, y), np.maximum(x, y)
        return _from_log_ratio(
            x + y, least - most * np.expm1(np.log1p((least / most) ** self._theta) / self._theta)
        )


def _frank_tau(theta: float) -> float:
    from scipy.special import spence

    size = abs(theta)
    if size < 0.2:  # the closed form cancels here, and the series' next term is below rounding
        return theta * float(
            np.polyval([1 / 131725440, -1 / 2721600, 1 / 52920, -1 / 900, 1 / 9], theta**2)
        )
    rest = -math.expm1(-size)
    debye = math.pi**2 / 6 + size * math.log(rest) - float(spence(rest))
    return math.copysign(1 - 4 / size + 4 * debye / size**2, theta)


class FrankCopula(_ArchimedeanCopula):
    """The copula with generator ``-log1p(expm1(-theta) exp(-t)) / theta``, and no tail dependence.

    Parameters
    ----------
    theta : float
        At least 0, which is independence; or of either sign in two dimensions.
    dim : int, optional

    Examples
    --------
    >>> round(FrankCopula(-5).kendall_tau, 4)
    -0.4567
    """

    _family, _least_pair_theta, _least_pair_tau = densities.FRANK, -_STRONGEST, -1.0

    @staticmethod
    def _theta_for(tau: float) -> float:
        from scipy.optimize import brentq

        size = abs(tau)
        if size == 1:
            raise ValueError("tau must lie in (-1, 1), but is -1")
        if size < 1e-8:
            return 9 * tau
        return math.copysign(
            brentq(lambda t: _frank_tau(t) - size, 8 * size, 8 / (1 - size), xtol=1e-300), tau
        )

    @classmethod
    def _roughly_at(cls, tau: float) -> float:
        return tau * (9 - 8 * abs(tau) + 3 * tau * tau) / (1 - abs(tau))

    def _mirrored(self) -> Copula:
        return FrankCopula(-self._theta)

    @property
    def kendall_tau(self) -> float:
        return _frank_tau(self._theta)

    @property
    def tail_dependence(self) -> tuple[float, float]:
        return 0.0, 0.0

    def _sampler_class(self) -> Callable[[float], Record]:
        return draws.FrankPair if self._dim == 2 else draws.Frank

    def _density_terms(self) -> tuple[float, Array]:
        size = abs(self._theta)
        if self._dim == 2:
            return math.log(size * -math.expm1(-size)), _NO_POLYNOMIAL
        eulerian = self._log_coefficients(self._dim - 1)
        return (self._dim - 1) * math.log(size / -math.expm1(-size)), eulerian
