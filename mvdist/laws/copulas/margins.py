"""A user's univariate law, of SciPy's older or newer kind or of any other, as `Joint` needs it."""

import copy
import copyreg
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.checks import Array

# SciPy's newer distribution objects have these names for the same methods.
_NEWER_NAMES = {"ppf": "icdf", "sf": "ccdf", "logsf": "logccdf", "var": "variance"}
_QUARTILES = np.array([0.25, 0.5, 0.75])
_LEAST_TAIL = 1e-300  # below it, a tail is carried as its log
_COARSE_BELOW = 1e-5  # an upper tail that was found as 1 - cdf has lost five digits by here


def _reduce_whole(law: Any) -> tuple[Any, ...]:
    return copyreg._reconstructor, (type(law), object, None), vars(law)  # type: ignore[attr-defined]


def _mend_scipys_pickles() -> None:
    """`scipy.stats.Normal.__new__` turns a copy into a standard normal, wherever one is nested."""
    if normal := getattr(sys.modules.get("scipy.stats"), "Normal", None):
        copyreg.pickle(normal, _reduce_whole)


class Margin:
    def __init__(self, name: str, law: Any) -> None:
        _mend_scipys_pickles()
        self.name, self._law = name, law
        ppf = self.method("ppf", "draws")
        try:
            median = np.asarray(ppf(np.array([0.5])))
        except TypeError as error:
            raise TypeError(f"{name} must be frozen with its parameters: {error}") from None
        if median.shape != (1,) or not np.isfinite(median).all():
            raise ValueError(
                f"{name} must be one law with valid parameters, but its median is {median}"
            )
        self._quartiles, self._law = np.asarray(ppf(_QUARTILES.copy())), copy.deepcopy(law)
        self._require_intact()

    def _require_intact(self) -> None:
        if not np.allclose(
            self.method("ppf", "draws")(_QUARTILES.copy()), self._quartiles, 1e-6, 0
        ):
            raise TypeError(
                f"{self.name} must survive copying and pickling, but became {self._law!r}"
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        _mend_scipys_pickles()
        vars(self).update(state)
        self._require_intact()

    def has(self, name: str) -> bool:
        return any(
            callable(getattr(self._law, a, None)) for a in (name, _NEWER_NAMES.get(name, name))
        )

    def method(self, name: str, purpose: str) -> Callable[..., Any]:
        if not self.has(name):
            raise TypeError(
                f"{self.name} must have a method {name} for {purpose}, but {self._law!r} has none"
            )
        return getattr(self._law, name, None) or getattr(self._law, _NEWER_NAMES[name])

    @property
    def is_discrete(self) -> bool:
        """SciPy's newer discrete laws have a logpdf too, which is infinite at every outcome."""
        if not self.has("logpdf"):
            return self.has("logpmf")
        return bool(np.isposinf(self._law.logpdf(self._quartiles)).all())

    def folded(self, x: Array, log_density: Array) -> Array:
        """The distribution function at x, in the form of `kernels.laws.copulas.cube`."""
        below = np.array(self.method("cdf", "a density")(x), np.float64)
        upper, tail = below > 0.5, np.minimum(below, 1 - below)
        if self.has("sf"):  # the cdf rounds to 1 long before the upper tail ends
            tail[upper] = self.method("sf", "")(x[upper])
        coarse = (tail < _COARSE_BELOW) & (tail * 2.0**53 % 1 == 0)
        lost = ((tail < _LEAST_TAIL) | coarse) & (log_density > -np.inf)
        for side, chosen in ((1, lost & upper), (-1, lost & ~upper)):
            if chosen.any():
                logs = self._log_tail(x[chosen], side)
                tail[chosen] = np.where(logs < math.log(_LEAST_TAIL), -logs, np.exp(logs))
        tail[tail == 0] = np.inf
        return np.where(upper, -tail, tail)

    def _log_tail(self, x: Array, side: int) -> Array:
        """From the law itself where it works in logs, and otherwise by integrating its density in logs."""
        name = "logsf" if side > 0 else "logcdf"
        logs = (
            np.array(self.method(name, "")(x), np.float64)
            if self.has(name)
            else np.full(len(x), -np.inf)
        )
        unknown = ~((logs > -np.inf) & (logs < math.log(5e-324)))
        if unknown.any():
            from scipy.integrate import tanhsinh

            start, end = x[unknown], self.method("ppf", "")(np.array([float(side > 0)]))[0]
            # In this unit a heavy tail falls over about 1, and the rule finds a faster fall by itself.
            unit = np.minimum(abs(start - self._quartiles[1]), abs(end - start))
            found = tanhsinh(
                # The rule cannot add a log of -inf, where the margin's own density underflows.
                lambda t, start, unit: np.fmax(self._law.logpdf(start + side * unit * t), -1e300),
                0.0,
                np.where(unit > 0, abs(end - start) / unit, 1.0),
                args=(start, unit),
                log=True,
                rtol=math.log(1e-12),
                minlevel=4,
            )
            logs[unknown] = np.where(unit > 0, found.integral.real + np.log(unit), -np.inf)
        return logs
