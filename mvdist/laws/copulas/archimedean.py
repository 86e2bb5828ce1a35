"""The Clayton, Gumbel and Frank copulas (Nelsen 2006, "An introduction to copulas", chapter 4)."""

import abc
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..._core import checks, driver
from ..._core.checks import Array
from ..._core.driver import Task
from ...kernels.laws import archimedean as draws
from ...kernels.laws import archimedean_density as densities
from ...kernels.laws import elliptical, elliptical_density
from ...kernels.laws.cube import CDF
from .copula import Copula

_WEAKEST = 1e-30  # a theta this close to independence changes no probability by a rounding error
_STRONGEST = 1e15  # at which the components of a draw already agree to rounding
_NO_POLYNOMIAL = np.zeros(1)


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
    def _dependent_sampler(self) -> Task: ...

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
        return np.where(np.eye(self._dim, dtype=bool), 1 / 12, self._pair(0, 1)._pair_covariance())

    def _pair(self, i: int, j: int) -> Copula:
        return type(self)(self._theta)

    def _draw_task(self, kernel: Callable[..., None], *parameters: Any) -> Task:
        return Task(kernel, parameters, elliptical.scratch_rows(self._dim), 4 * self._dim, 32)

    def _sampler(self) -> Task:
        return (
            self._draw_task(draws.draw_independent)
            if self._independent
            else self._dependent_sampler()
        )

    @cached_property
    def _terms(self) -> tuple[float, Array]:
        return self._density_terms()

    def _log_density(self, u: Array, mode: int) -> Array:
        family = densities.INDEPENDENT if self._independent else self._family
        terms = (0.0, _NO_POLYNOMIAL) if self._independent or mode == CDF else self._terms
        rows = elliptical_density.scratch_rows(self._dim)
        task = Task(densities.evaluate, (mode, family, self._theta, *terms), rows, 4 * self._dim)
        return driver.evaluate(task, u, ())[0]

    def _cdf(self, u: Array) -> Array:
        return self._log_density(u, CDF)


def _log_triangle(
    rows: int, stay: Callable[[int, Array], Array], rise: Callable[[int, Array], Array]
) -> Array:
    """The logs of the last row of a triangle of numbers that starts with c[1, 0] = 1.

    ``c[n + 1, k] = stay(n, k) c[n, k] + rise(n, k - 1) c[n, k - 1]``.
    """
    logs = np.zeros(1)
    for n in range(1, rows):
        k = np.arange(float(n))
        logs = np.logaddexp(
            np.append(logs + np.log(stay(n, k)), -np.inf),
            np.append(-np.inf, logs + np.log(rise(n, k))),
        )
    return logs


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

    def _dependent_sampler(self) -> Task:
        if self._dim == 2:
            return self._draw_task(draws.draw_clayton_pair, self._theta)
        return self._draw_task(draws.draw_clayton, self._theta, np.array([[1 / self._theta]]))

    def _density_terms(self) -> tuple[float, Array]:
        if self._theta == -1:
            raise ValueError("theta must be above -1 for a density: at -1, the draws lie on a line")
        return float(np.log1p(self._theta * np.arange(self._dim)).sum()), _NO_POLYNOMIAL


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

    _family, _independent_theta, _least_pair_theta, _least_pair_tau = (
        densities.GUMBEL,
        1.0,
        1.0,
        0.0,
    )

    @staticmethod
    def _theta_for(tau: float) -> float:
        return 1 / (1 - tau)

    @property
    def kendall_tau(self) -> float:
        return (self._theta - 1) / self._theta

    @property
    def tail_dependence(self) -> tuple[float, float]:
        return 0.0, 2 - 2 ** (1 / self._theta)

    def _dependent_sampler(self) -> Task:
        return self._draw_task(draws.draw_gumbel, self._theta)

    def _density_terms(self) -> tuple[float, Array]:
        # Differentiating the generator once more gives this recurrence, whose terms never cancel.
        excess = self._theta - 1
        return 0.0, _log_triangle(
            self._dim, lambda n, k: n * excess + (n - 1 - k), lambda n, k: np.ones(n)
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

    @property
    def kendall_tau(self) -> float:
        return _frank_tau(self._theta)

    @property
    def tail_dependence(self) -> tuple[float, float]:
        return 0.0, 0.0

    def _dependent_sampler(self) -> Task:
        return self._draw_task(
            draws.draw_frank_pair if self._dim == 2 else draws.draw_frank, self._theta
        )

    def _density_terms(self) -> tuple[float, Array]:
        # A polylogarithm of negative order is an Eulerian polynomial over a power.
        size = abs(self._theta)
        if self._dim == 2:
            return math.log(size * -math.expm1(-size)), _NO_POLYNOMIAL
        eulerian = _log_triangle(self._dim - 1, lambda n, k: k + 1, lambda n, k: n - k)
        return (self._dim - 1) * math.log(size / -math.expm1(-size)), eulerian
