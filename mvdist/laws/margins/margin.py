"""A user's univariate law, of SciPy's older or newer kind or of any other, as `Joint` needs it."""

import copy
import copyreg
import math
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ..._core.checks import Array, Shape
from ..._core.elementwise import NUMBERS
from ..._core.lazy import HasLazy, lazy
from ...kernels.maths.elementary import TINY
from .. import folding
from ..folding import BOTTOM, LEAST_TAIL
from . import log_tails
from .data import Atoms, Data
from .far_quantiles import FAR, FarTail

# SciPy's newer distribution objects have these names for the same methods.
_NEWER_NAMES = {"ppf": "icdf", "isf": "iccdf", "sf": "ccdf", "logsf": "logccdf", "var": "variance"}
_QUARTILES = np.array([0.25, 0.5, 0.75])
_COARSE_BELOW = 1e-5  # a tail that was found as a difference has lost five digits by here
_MOST_ATOMS = 1 << 14  # on each side of a discrete law's median
# An atom is a rise over a few ulps of this share of its tail, and of this many times the next such rises.
_LEAST_JUMP, _JUMP_RATIO = 1e-6, 100


def _reduce_whole(law: Any) -> tuple[Any, ...]:
    return copyreg._reconstructor, (type(law), object, None), vars(law)  # type: ignore[attr-defined]


def _mend_scipys_pickles() -> None:
    """`scipy.stats.Normal.__new__` turns a copy into a standard normal, wherever one is nested."""
    if normal := getattr(sys.modules.get("scipy.stats"), "Normal", None):
        copyreg.pickle(normal, _reduce_whole)


def _plain_parameters(law: Any) -> tuple[list[Any], Any, Any] | None:
    """A frozen law's shapes, loc and scale, if they are valid numbers, and its `ppf` is SciPy's own."""
    scipy: Any = sys.modules["scipy.stats.distributions"]
    family, names = law.dist, (law.dist.shapes or "").replace(",", " ").split()
    given = dict(zip((*names, "loc", "scale"), law.args, strict=False), **law.kwds)
    if not (
        type(law).ppf is scipy.rv_frozen.ppf
        and type(family).ppf in (scipy.rv_continuous.ppf, scipy.rv_discrete.ppf)
        and NUMBERS.issuperset(map(type, given.values()))
        and given.keys() >= set(names)
    ):
        return None
    shapes, loc, scale = [given[name] for name in names], given.get("loc", 0), given.get("scale", 1)
    is_valid = scale > 0 and loc == loc and family._argcheck(*map(np.asarray, shapes))
    return (shapes, loc, scale) if is_valid else None


class Margin(HasLazy):
    """It keeps a copy of a law that could change. A deep one takes longer than a small call's draws."""

    _plain: tuple[list[Any], Any, Any] | None = None

    def __init__(self, name: str, law: Any) -> None:
        self.name, self._law = name, law
        frozen: Any = getattr(sys.modules.get("scipy.stats.distributions"), "rv_frozen", ())
        if issubclass(type(law), frozen):
            self._law, self._plain = copy.copy(law), _plain_parameters(law)
            self._law.kwds = dict(law.kwds)
            if not self._plain:
                self._law.args, self._law.kwds = copy.deepcopy((law.args, law.kwds))
                self._require_valid(np.asarray(law.support()), (2,), "support")
        elif hasattr(law, "icdf") and type(law).__module__.startswith("scipy.stats."):
            self._require_valid(np.asarray(law.support()), (2,), "support")
        elif not self.has("ppf") and (
            np.iterable(law) or hasattr(getattr(law, "cdf", law), "quantiles")
        ):
            self._law = Data(name, law)
        else:
            ppf = self.method("ppf", "draws")
            try:
                self._require_valid(np.asarray(ppf(np.array([0.5]))), (1,), "median")
            except TypeError as error:
                raise TypeError(f"{name} must be frozen with its parameters: {error}") from None
            self.__setstate__(copy.deepcopy(self.__getstate__()))

    def _require_valid(self, values: Array, shape: Shape, what: str) -> None:
        if values.shape != shape or np.isnan(values).any():
            raise ValueError(
                f"{self.name} must be one law with valid parameters, but its {what} is {values}"
            )

    def quantiles(self, u: Array) -> Array:
        """At a vector inside (0, 1). SciPy's `ppf` checks its arguments for as long as 300 values take.

        So this goes to `_ppf`, the method that SciPy documents for subclasses.
        """
        if not self._plain:
            return np.asarray(self.method("ppf", "draws")(u), np.float64)
        shapes, loc, scale = self._plain
        unit = self._law.dist._ppf(u, *(np.full(len(u), shape) for shape in shapes))
        return np.asarray(unit, np.float64) * scale + loc

    @lazy
    def _quartiles(self) -> Array:
        return self.quantiles(_QUARTILES.copy())

    @lazy
    def variance(self) -> float:
        return float(self.method("var", "moments")())

    def __getstate__(self) -> dict[str, Any]:
        _mend_scipys_pickles()
        return super().__getstate__() | {"witness": self._quartiles}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        witness, found = vars(self).pop("witness"), self.quantiles(_QUARTILES.copy())
        if not (abs(found - witness) <= 1e-6 * abs(witness)).all():
            raise TypeError(
                f"{self.name} must survive copying and pickling, but became {self._law!r}"
            )

    def _find(self, name: str) -> Any:
        method = getattr(self._law, name, None)
        return (
            method if callable(method) else getattr(self._law, _NEWER_NAMES.get(name, name), None)
        )

    def has(self, name: str) -> bool:
        return callable(self._find(name))

    def method(self, name: str, purpose: str) -> Callable[..., Any]:
        if not callable(method := self._find(name)):
            raise TypeError(
                f"{self.name} must have a method {name} for {purpose}, but {self._law!r} has none"
            )
        return method

    @property
    def is_data(self) -> bool:
        return type(self._law) is Data

    @lazy
    def atoms(self) -> Atoms | None:
        """Of a discrete law: the values that it lists, or whole steps from its median."""
        if self.is_data:
            return self._law.atoms
        if not (self.is_discrete and self.has("cdf") and self.has("logpmf")):
            return None
        median, family = self._quartiles[1], getattr(self._law, "dist", self._law)
        for reach in (64, 1024, _MOST_ATOMS):
            values = (
                family.xk + (median - family.median())
                if hasattr(family, "xk")
                else median + np.arange(-reach, reach + 1.0)
            )
            masses = np.exp(self._law.logpmf(values))
            if masses.sum() > 1 - 1e-7 and (hasattr(family, "xk") or masses[[0, -1]].max() < 1e-18):
                break
        below = masses.cumsum() + self._law.cdf(values[0]) - masses[0]
        kept = masses > 1e-30
        return Atoms(values[kept], masses[kept], below[kept])

    @lazy
    def _is_scipys(self) -> bool:
        return type(getattr(self._law, "dist", self._law)).__module__.startswith("scipy.")

    @lazy
    def _is_listed(self) -> bool:
        return self.is_data or hasattr(getattr(self._law, "dist", self._law), "xk")

    @lazy
    def _lattice(self) -> tuple[Any, float] | None:
        """Split one of SciPy's laws on whole steps into a law on the integers and a shift."""
        if not (self.is_discrete and (self._is_scipys or self._plain)) or self._is_listed:
            return None
        if not hasattr(self._law, "kwds"):
            return self._law, 0.0
        law, count = copy.copy(self._law), self._law.dist.numargs
        law.args, law.kwds = law.args[:count], dict(law.kwds)
        return law, float((*self._law.args[count:], law.kwds.pop("loc", 0))[0])

    @property
    def is_lattice(self) -> bool:
        return self._lattice is not None

    def nearest_atom(self, x: Array) -> Array:
        """Round to the lattice, if there is one."""
        return np.round(x - self._lattice[1]) + self._lattice[1] if self._lattice else x

    def _step_below(self, x: Array) -> Array:
        """Return the integer behind the last atom up to x. A floor would misplace shifted atoms."""
        shift = cast(tuple[Any, float], self._lattice)[1]
        return np.round(x - shift) - (self.nearest_atom(x) > x)

    def probabilities(self, name: str, x: Array) -> Array:
        """Call `cdf`, `sf` or a log of them. Between a lattice's atoms, SciPy's are not always flat."""
        method = self.method(name, "probabilities")
        if self._lattice:
            law, x = self._lattice[0], self._step_below(x)
            method = getattr(law, name, None) or getattr(law, _NEWER_NAMES[name])
        return np.array(method(x), np.float64)

    def end(self, side: int) -> float:
        """Return the lower or the upper end of the support."""
        if self.has("support"):
            return float(self._law.support()[side > 0])
        try:
            end = float(self.quantiles(np.array([float(side > 0)]))[0])
        except Exception:  # a user's ppf need not take 0 or 1
            end = math.nan
        return side * math.inf if math.isnan(end) else end

    def knows_tail(self, side: int) -> bool:
        """Tell whether `folded` can tell small probabilities on this side."""
        return self.has("cdf") and (side < 0 or self.has("sf") or self.has("logpdf"))

    @lazy
    def _far_tails(self) -> dict[int, FarTail]:
        return {}

    @np.errstate(all="ignore")
    def quantiles_at_tails(self, signed: Array, plain_from: Any = FAR) -> Array:
        """Return the quantiles at signed tails, or NaN where they are out of reach; see `cube.as_result`.

        Tails from `plain_from` on go to the `ppf` as plain probabilities.
        """
        tails, upper = abs(signed), np.signbit(signed)
        u, x = np.where(upper, 1 - tails, tails), np.empty(len(signed))
        if self._is_listed and self.atoms is not None:
            values, masses, below = self.atoms
            from_top = values[::-1][np.searchsorted(masses[:0:-1].cumsum(), tails, "right")]
            return np.where(upper & (tails < FAR), from_top, values[np.searchsorted(below[:-1], u)])
        if (plain := tails >= plain_from).any():
            x[plain] = self.quantiles(u[plain])
        for side, chosen in ((-1, ~plain & ~upper), (1, ~plain & upper)):
            if chosen.any():
                if side not in self._far_tails:
                    self._far_tails[side] = FarTail(self, side)
                x[chosen] = self._far_tails[side].quantiles(tails[chosen])
        return x

    def is_vague_near_one(self) -> bool:
        """Tell whether a `cdf` of 1 may stand for any upper tail below its rounding."""
        return not self.knows_tail(1) or math.isnan(self.quantiles_at_tails(np.array([-1e-20]))[0])

    def out_of_reach(self, what: str) -> ValueError:
        """Return the error for a result that needs more of a tail than can be had."""
        limit = "that is smaller than 1e-307, or than its own methods can tell"
        if not (self.knows_tail(1) or self.has("isf")):
            limit = "beyond its ppf, which ends at 1 - 1e-16; give it an isf, or a cdf and an sf"
        return ValueError(f"{self.name} is out of reach: {what} needs a tail {limit}")

    @np.errstate(all="ignore")
    def jumps(self, x: Array) -> Array:
        """Return rows of the folded distribution function below x and above it; NaN if x is no atom."""
        if self.is_discrete:
            high, mass = self.folded(x), np.exp(self._law.logpmf(x))
            below, above = folding.unfold(high) - mass, folding.unfold(-high) + mass
            low = np.where(below > above, -above, np.where(below > 1e-13 * mass, below, BOTTOM))
            return np.where(mass > LEAST_TAIL, [low, high], np.nan)
        if self._is_scipys:
            return np.full((2, len(x)), np.nan)
        ulps = np.maximum(4 * np.spacing(abs(x)), TINY)
        levels = self.folded((x + ulps * np.array([[-3], [-1], [1], [3]])).ravel()).reshape(4, -1)
        before, jump, after = folding.width(levels[:-1], levels[1:])
        tail = np.exp(folding.log_tail(levels[1:3]).max(axis=0))
        is_atom = (jump > _LEAST_JUMP * tail) & (jump > _JUMP_RATIO * (before + after))
        return np.where(is_atom & (jump > LEAST_TAIL), levels[1:3], np.nan)

    @lazy
    def is_discrete(self) -> bool:
        """SciPy's newer discrete laws have a logpdf too, which is infinite at every outcome."""
        if not self.has("logpdf"):
            return self.has("logpmf")
        if hasattr(family := getattr(self._law, "dist", None), "ppf"):
            return hasattr(family, "pmf")
        return bool(np.isposinf(self._law.logpdf(self._quartiles)).all())

    @np.errstate(all="ignore")
    def folded(self, x: Array, log_density: Array | None = None) -> Array:
        """Return the distribution function at x, in the form of `folding`. It reuses a known log-density."""
        below = self.probabilities("cdf", x)
        upper, tail = below > 0.5, np.minimum(below, 1 - below)
        if self.has("sf"):  # the cdf rounds to 1 long before the upper tail ends
            tail[upper] = self.probabilities("sf", x[upper])
        coarse = (tail < _COARSE_BELOW) & ((tail * 2.0**56 % 1 == 0) | (tail < 0))
        lost = ((tail < LEAST_TAIL) | coarse) & np.isfinite(x)
        if self.is_discrete or not self.has("logpdf"):
            lost &= self.is_lattice
        elif lost.any():
            lost &= (self._law.logpdf(x) if log_density is None else log_density) > -np.inf
        for side, chosen in ((1, lost & upper), (-1, lost & ~upper)):
            if chosen.any():
                logs = self._log_tail(x[chosen], side)
                tail[chosen] = np.where(logs == logs, folding.from_log_tail(logs), tail[chosen])
        tail[tail <= 0] = np.inf
        return np.where(upper, -tail, tail)

    def _log_tail(self, x: Array, side: int) -> Array:
        """Return the log of the probability beyond x, or NaN where it cannot be told."""
        if self._lattice:
            return log_tails.by_summing(
                self._lattice[0].logpmf, self._step_below(x) + (side > 0), side
            )
        name = "logsf" if side > 0 else "logcdf"
        logs = self.probabilities(name, x) if self.has(name) else np.full(len(x), -np.inf)
        # Only a law that works in logs itself gives one that is below the least float's.
        if (unknown := ~((logs > -np.inf) & (logs < math.log(5e-324)))).any():
            median, end = self._quartiles[1], self.end(side)
            logs[unknown] = log_tails.by_integrating(
                self._law.logpdf, x[unknown], median, end, side
            )
        return logs
