"""Randomised quasi-Monte Carlo, until its own estimate of the error is within the tolerances."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._core import checks
from .._core.checks import Array, IndexArray
from ..kernels.boxes.lattice import MOST_BITS, SHIFTS, Lattice
from ..kernels.boxes.ordering import BOUND, DF, HEADER, MERGED, SCALE, STEP, step_at
from ..kernels.boxes.proposal import Proposal
from ..kernels.boxes.standard import HIGH, LOW
from ..kernels.boxes.truncated import FARTHEST
from ..kernels.compiler.build import compiled
from ..kernels.run import row_cost
from . import standard

ATOL, RTOL = 1e-5, 1e-3
# Standard errors in the error that is claimed. Student's law for 16 shifts passes it once in 860.
SAFETY = 4.0
_FIRST_POINTS = 64  # under each shift; with fewer, the estimates are too skewed for that
# A singular law's integrand has kinks and narrow spikes, which every shift can miss with fewer points.
_FIRST_SINGULAR_POINTS = 1024
_MOST_WORK = 6e10  # rough nanoseconds for a box; see `kernels.run.Plan`
_LEAST_LEFT = 0.02  # of a probability that is found from its complement
_LEAST_LOG = -4e299  # below, the kernels have cut a limit short so that it has a square
_MOST_VALUES = 1 << 18  # weights at a time
_MOST_SMOOTH_AXES = 5  # with more, the variance of the transform's own weights outweighs its gain


class Tolerance(NamedTuple):
    atol: float
    rtol: float
    of_complement: bool = True  # whether `rtol` also holds for 1 less the probability

    @property
    def least_outside(self) -> float:
        """Return the chance outside a box, below which `rtol` of that is the tightest of the tolerances."""
        return min(self.atol / self.rtol, 0.5) if self.of_complement else 0.0

    @classmethod
    def checked(cls, atol: Any, rtol: Any) -> Self:
        if atol is ATOL and rtol is RTOL:
            return cls(atol, rtol)
        for name, value in (("atol", atol), ("rtol", rtol)):
            number = checks.floats(name, value)
            checks.require(number > 0, name, "be positive, since both tolerances must hold", number)
        return cls(
            checks.scalar("atol", np.minimum(atol, 1)), checks.scalar("rtol", np.minimum(rtol, 0.5))
        )


DEFAULT = Tolerance(ATOL, RTOL)


class Integrand(NamedTuple):
    """Each box's probability, or its complement, is ``exp(unit) * factors @ its members' mean weights``."""

    proposal: Proposal
    drawn: int  # see `kernels.boxes.proposal.propose`
    units: Array
    factors: Array
    is_complement: bool
    unseen: Array  # points' worth of error, for parts too rare for the spread of shifts to show

    @classmethod
    def of(cls, proposal: Proposal, drawn: int, unseen: Array) -> Self:
        units = proposal.recipes[:, BOUND]
        return cls(proposal, drawn, units, np.ones((len(units), 1)), False, unseen)

    @classmethod
    def of_complements(cls, proposal: Proposal, drawn: int, counted: NDArray[np.bool_]) -> Self:
        bounds = np.where(counted, proposal.recipes[:, BOUND].reshape(counted.shape), -np.inf)
        units = bounds.max(axis=1, initial=_LEAST_LOG)
        with np.errstate(under="ignore"):
            factors = np.exp(bounds - units[:, None])
        return cls(proposal, drawn, units, factors, True, np.zeros(len(counted)))


def lattice_for(proposal: Proposal, drawn: int, keys: IndexArray, lift: float = 0.0) -> Lattice:
    radial = proposal.mixed * (1 + (lift > 0 or proposal.recipes[:, DF].min() < 1))
    return Lattice(
        proposal, keys, drawn, lift, drawn + radial <= _MOST_SMOOTH_AXES and not proposal.merged
    )


def some_of(lattice: Lattice, members: Any) -> Lattice:
    proposal = lattice.proposal._replace(recipes=lattice.proposal.recipes[members])
    return lattice._replace(proposal=proposal, keys=lattice.keys[members])


def rows_between(lattice: Lattice, first: int, end: int, columns: int) -> Iterator[Array]:
    """For these points, in pieces of shape (points, shifts, members, columns)."""
    members = len(lattice.keys)
    step = 1 << max(0, (_MOST_VALUES // (SHIFTS * members * columns)).bit_length() - 1)
    for start in range(first, end, step):
        rows = np.empty((min(step, end - start), SHIFTS, members, columns))
        yield standard.run(lattice, rows, members, start * SHIFTS)


def most_points(lattice: Lattice, terms: int = 1) -> int:
    """The limit on the work, as points under each shift."""
    cost = SHIFTS * terms * compiled(row_cost, Lattice)(1, lattice)
    return 1 << min(MOST_BITS, max(8, round(math.log2(_MOST_WORK / cost))))


@np.errstate(all="ignore")
def integrate(integrand: Integrand, tolerance: Tolerance) -> Array:
    """Log-probabilities. Each box takes the points that it needs, whatever the others do.

    The result is NaN where complements turn out to leave too little for a relative error.
    """
    (count, terms), units = integrand.factors.shape, integrand.units
    lattice = lattice_for(integrand.proposal, integrand.drawn, np.arange(count * terms) % terms)
    is_singular = integrand.proposal.merged
    first = _FIRST_SINGULAR_POINTS if is_singular else _FIRST_POINTS
    sums, means, due = np.zeros((count, SHIFTS)), np.ones(count), np.full(count, first)
    # The error falls about as fast as this power of the points grows, at best.
    order, limit, done = 4 if lattice.smooth else 1, most_points(lattice, terms), 0
    absolute = tolerance.atol * np.exp(-units.clip(-600))
    relative = np.maximum(tolerance.rtol, 1e-13 * abs(units))  # beyond, the log has no such digits
    rows = np.flatnonzero(units > FARTHEST)
    while len(rows):
        points = int(due[rows].min())
        some = some_of(lattice, (rows[:, None] * terms + np.arange(terms)).ravel())
        for piece in rows_between(some, done, points, 1):
            weights = piece.sum(axis=0).reshape(SHIFTS, -1, terms)
            sums[rows] += np.vecdot(weights, integrand.factors[rows]).T
        done, now = points, rows[due[rows] == points]
        means[now], errors = _estimates(sums[now], integrand.unseen[now], points)
        rest = np.exp(-units[now]) - means[now]  # 1 less the estimate, in its unit
        held = _held_size(means[now], rest, integrand.is_complement, tolerance)
        excess = errors / np.minimum(absolute[now], relative[now] * held.clip(0))
        if points == first and is_singular and not integrand.is_complement:
            for i in np.flatnonzero(means[now] == 0):
                excess[i] = 0 if is_empty(integrand.proposal, now[i]) else np.inf
        if integrand.is_complement:
            cancelled = means[now] * np.exp(units[now]) > 1 - _LEAST_LEFT
            means[now[cancelled]], excess[cancelled | (means[now] == 0)] = np.nan, 0
        wanted = points * np.fmin(excess, np.inf) ** (1 / order)
        if points >= limit / 32 and (wanted > limit).any():
            worst = np.argmax(wanted)
            row = now[worst]
            name = "atol" if absolute[row] < relative[row] * held[worst] else "rtol"
            raise ValueError(
                shortfall(units[row], means[row], errors[worst], name, integrand.is_complement)
            )
        steps = 2 ** np.log2(wanted.clip(2 * points, 8 * points)).astype(np.int64)
        due[now] = np.where(excess <= 1, 0, np.minimum(steps, limit))
        rows = rows[due[rows] > 0]
    if integrand.is_complement:
        return np.log1p(-np.exp(units) * means)
    return np.where(units > _LEAST_LOG, np.minimum(units + np.log(means), 0), -np.inf)


def _held_size(means: Array, rest: Array, is_complement: bool, tolerance: Tolerance) -> Array:
    """Return what `rtol` is a share of. A box's own integrand leaves a small complement to a second pass."""
    if not is_complement:
        return means
    return np.minimum(means, rest) if tolerance.of_complement else rest


def _estimates(sums: Array, unseen: Array, points: int) -> tuple[Array, Array]:
    """And their errors, in the boxes' units."""
    means = sums.sum(axis=1) / SHIFTS
    gaps = sums - means[:, None]
    errors = SAFETY * np.sqrt(np.vecdot(gaps, gaps) / (SHIFTS * (SHIFTS - 1)))
    return means / points, (errors + unseen / SHIFTS) / points


def shortfall(unit: float, mean: float, error: float, name: str, is_complement: bool) -> str:
    scale = "" if unit > -600 else f" times exp({unit:.6g})"
    mean, error = (value * math.exp(0 if scale else unit) for value in (mean, error))
    return (
        f"the probability {'outside' if is_complement else 'of'} a box is {mean:.6g}{scale}, "
        f"with an error of up to {error:.2g}{scale}, "
        f"and cannot reach its tolerances within the limit on work; loosen {name}"
    )


def is_empty(proposal: Proposal, member: int) -> bool:
    """Whether the support of a singular law misses the box's inside, by linear programming."""
    from scipy.optimize import linprog

    recipe, dim = proposal.recipes[member], proposal.dim
    steps = recipe[HEADER : step_at(dim)].reshape(dim, STEP)
    rows = recipe[step_at(dim) :].reshape(dim, dim).copy()
    own = np.flatnonzero(steps[:, MERGED] == 0)
    rows[range(dim), own[np.searchsorted(own, range(dim))]] = 1
    scales = np.tile(abs(steps[:, SCALE]), 2)
    faces = np.vstack((rows, -rows)) * scales[:, None]
    limits = np.r_[steps[:, HIGH], -steps[:, LOW]] * scales
    margins = np.c_[faces, np.ones(2 * dim)][np.isfinite(limits)]
    best = linprog(
        -np.eye(dim + 1)[-1],
        margins,
        limits[np.isfinite(limits)],
        bounds=[(None, None)] * dim + [(None, 1)],
    )
    return best.status == 0 and -best.fun < 1e-12
