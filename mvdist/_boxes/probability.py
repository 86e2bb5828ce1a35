"""The log-probability of boxes: by quadrature where that will do, and otherwise on a lattice."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import checks
from .._core.checks import Array, IndexArray
from .._factors.base import Factored
from .._factors.structured.diagonal import DiagonalFactor
from .._factors.structured.low_rank import LowRankFactor
from ..kernels.boxes.lattice import common_factor
from ..kernels.boxes.quadrature import Quadrature
from ..kernels.boxes.standard import EMPTY, SIDE, WIDTH, Boxes, is_identity
from ..kernels.compiler.build import compiled
from ..kernels.maths.student import NORMAL_DF
from . import standard, union
from .integration import ATOL, RTOL, Integrand, Tolerance, integrate

_MOST_VALUES = 1 << 22  # of the recipes that are held at once
_MOST_FOR_COMPLEMENTS = 200  # components; each has a recipe or two, which take d^3 steps
# The product of the sides' chances. From here on the complement is quicker, by up to 100 times.
_LIKELY_FROM = 0.14
_SURE_FROM = 0.9  # and from here, a box's own integrand has dips that a first few points can miss
# The rules for one or two components err by 1e-15, and so keep 1e-10 of a complement down to this one.
_LEAST_PLANE_OUTSIDE = 1e-5
_UNBOUNDED = np.array([-np.inf, np.inf, np.inf])
_LEAST_OWN = 1e-3  # of a variance, that common factors must leave, or its side would be a step


def log_probability(
    factor: Factored,
    loc: Array,
    spread: Array,
    df: Any,
    lower: Array,
    upper: Array,
    tolerance: Tolerance,
) -> Array:
    """Of the t law with this df, or the normal, whose shape is the factor's times ``spread^2``."""
    shapes = {"loc": loc.shape[:-1], factor.name: factor.batch_shape, "df": np.shape(df)}
    shape = checks.batch_shape(limits=upper.shape[:-1], lower=lower.shape[:-1], **shapes)
    if not math.prod(shape):
        return np.empty(shape)
    if factor.dim > 3 and len(kept := standard.bounded_components(lower, upper)) < factor.dim:
        factor = factor.marginal(kept)
        loc, lower, upper = loc[..., kept], lower[..., kept], upper[..., kept]
    limits, _ = standard.limits_for(factor, loc, spread, lower, upper, shape)
    sides, counts = standard.sides_for(limits, shape, closed=False)
    is_normal = np.min(df) >= NORMAL_DF if factor.dim > 2 else False
    if is_normal and isinstance(factor, DiagonalFactor):
        return _log_product(sides, counts).reshape(shape)
    boxes, logs = standard.boxes_for(factor, df, sides, shape), np.empty((len(sides), 1))
    if is_normal and compiled(is_identity)(boxes.corr):
        return _log_product(sides, counts).reshape(shape)
    if factor.dim <= 3 or counts.min() <= 3:
        standard.run(Quadrature(boxes, counts, *tolerance[:2]), logs, len(sides))
        if tolerance.of_complement:
            _refine_likely(boxes, counts, tolerance, logs[:, 0])
    else:
        logs[:] = np.nan
    if factor.dim > 2 and len(rows := np.flatnonzero((logs[:, 0] != logs[:, 0]) & (counts > 0))):
        logs[rows, 0] = _on_a_lattice(standard.chosen(boxes, rows), factor, tolerance)
    return logs.reshape(shape)


def _log_product(sides: Array, counts: IndexArray) -> Array:
    """For independent normal components, however many."""
    lines, dim = sides.reshape(-1, SIDE), sides.shape[1] // SIDE
    boxes = Boxes(lines, np.ones((1, 1, 1)), np.zeros(1, np.int64), np.full(1, np.inf))
    job = Quadrature(boxes, np.repeat(np.minimum(counts, 1), dim), ATOL, RTOL)
    logs = standard.run(job, np.empty((len(lines), 1)), len(lines))[:, 0]
    if len(rows := np.flatnonzero((logs > -_LEAST_PLANE_OUTSIDE) & (job.counts > 0))):
        logs[rows] = np.log1p(-_outside(standard.chosen(boxes, rows)).sum(axis=(1, 2)))
    return logs.reshape(-1, dim).sum(axis=1)


def _refine_likely(boxes: Boxes, counts: IndexArray, tolerance: Tolerance, logs: Array) -> None:
    """Find again, from their complements, the results of quadrature that leave too little outside."""
    dim = boxes.corr.shape[-1]
    least: Any = _LEAST_PLANE_OUTSIDE
    if dim > 2:
        least = np.where(counts > 2, tolerance.least_outside, least)
    if np.count_nonzero(likely := logs > -least):
        for rows in _pieces(likely & (counts > 0), 2 * SIDE * dim * dim):
            logs[rows] = _by_small_complements(standard.chosen(boxes, rows), tolerance)


@np.errstate(under="ignore")
def _by_small_complements(boxes: Boxes, tolerance: Tolerance) -> Array:
    """Return the logs for likely boxes that bound up to three components; NaN if quadrature fails."""
    terms, counted = _complements(boxes, _outside(boxes))
    if not counted.size:
        return np.zeros(len(counted))
    limits = terms.sides.reshape(counted.size, -1, SIDE)[..., :WIDTH]
    counts = np.where(counted.ravel(), np.isfinite(limits).any(axis=2).sum(axis=1), EMPTY)
    job = Quadrature(terms, counts, tolerance.atol / 2, tolerance.rtol)  # two terms bound three
    logs = standard.run(job, np.empty((counted.size, 1)), counted.size)
    return np.log1p(-np.exp(logs).reshape(counted.shape).sum(axis=1))


def _on_a_lattice(boxes: Boxes, factor: Factored, tolerance: Tolerance) -> Array:
    dim, logs, outside = factor.dim, np.full(len(boxes.sides), np.nan), _outside(boxes)
    loadings, chances = _common_factors(boxes.corr, factor), (1 - outside.sum(axis=2)).prod(axis=1)
    is_easy = 0 < loadings.shape[1] <= 2  # whose smooth rule reaches far into the tails
    split = (chances > _LIKELY_FROM) & (dim <= _MOST_FOR_COMPLEMENTS and not is_easy)
    # The sum of the sides' chances bounds the complement from above.
    is_sure = outside.sum(axis=(1, 2)) < tolerance.least_outside
    _from_outside(split | is_sure, boxes, outside, loadings, tolerance, logs)
    direct = np.isnan(logs)
    for rows in _pieces(direct, standard.recipe_length(dim)):
        proposal = standard.tilted(
            _with_factors(standard.chosen(boxes, rows), loadings), loadings.shape[1]
        )
        unseen = (chances[rows] > _SURE_FROM) * float(not is_easy)
        logs[rows] = integrate(
            Integrand.of(proposal, loadings.shape[1] or dim - 1, unseen), tolerance
        )
    again = direct & (-np.expm1(logs) < tolerance.least_outside)
    _from_outside(again, boxes, outside, loadings, tolerance, logs)
    return logs


def _from_outside(
    mask: Any, boxes: Boxes, outside: Array, loadings: Array, tolerance: Tolerance, logs: Array
) -> None:
    """Set these rows of `logs` from the chance outside their boxes."""
    dim, is_easy = outside.shape[1], 0 < loadings.shape[1] <= 2
    logs[mask] = 0
    mask = mask & outside.any(axis=(1, 2))
    if dim > _MOST_FOR_COMPLEMENTS:
        for row in np.flatnonzero(mask):
            own = standard.chosen(boxes, [row])
            logs[row] = np.log1p(-union.probability(own, outside[row], loadings, tolerance))
        return
    factors = loadings if is_easy else loadings[:, :0]
    for rows in _pieces(mask, 2 * dim * standard.recipe_length(dim)):
        terms, counted = _complements(standard.chosen(boxes, rows), outside[rows])
        proposal = standard.tilted(_with_factors(terms, factors), factors.shape[1])
        integrand = Integrand.of_complements(proposal, factors.shape[1] or dim - 1, counted)
        logs[rows] = integrate(integrand, tolerance)


def _pieces(mask: Any, values_each: int) -> Iterator[IndexArray]:
    rows, most = np.flatnonzero(mask), max(1, _MOST_VALUES // values_each)
    return (rows[first : first + most] for first in range(0, len(rows), most))


def _outside(boxes: Boxes) -> Array:
    """The chance that each component is below its side, and above it."""
    from scipy.special import ndtr, stdtr

    limits = boxes.sides.reshape(len(boxes.sides), -1, SIDE)[..., :WIDTH] * [1, -1]
    if boxes.df.min() >= NORMAL_DF:
        return ndtr(limits)
    return stdtr(np.minimum(boxes.df, NORMAL_DF)[:, None, None], limits)


def _complements(boxes: Boxes, outside: Array) -> tuple[Boxes, NDArray[np.bool_]]:
    """Disjoint boxes that fill the rest of space, as many for each; and which of them are not empty.

    In each, one component is the first to be outside. A likely box's own integrand would be 1 but
    for rare dips, which a lattice can miss, while these are all small and even.
    """
    count, dim, _ = outside.shape
    ranks = np.argsort(np.argsort(-outside.sum(axis=2), axis=1, kind="stable"), axis=1)
    components, is_above = np.nonzero(outside.any(axis=0))
    sides, counted = boxes.sides.reshape(count, 1, dim, SIDE), outside[:, components, is_above] > 0
    earlier = ranks[:, None, :] < ranks[:, components, None]
    terms = np.where(earlier[..., None], sides, _UNBOUNDED)
    edges = sides[:, 0, components, is_above]
    terms[:, range(len(components)), components, 1 - is_above] = np.where(counted, edges, 0)
    repeated = standard.chosen(boxes, np.repeat(np.arange(count), len(components)))
    return repeated._replace(sides=terms.reshape(-1, dim * SIDE)), counted


def _common_factors(corr: Array, factor: Factored) -> Array:
    """Loadings, if given a few factors the components are independent. Then only those need axes."""
    none = np.empty((factor.dim, 0))
    if isinstance(factor, LowRankFactor) and 2 * factor.loadings.shape[1] < factor.dim:
        loadings = factor.loadings * factor.inverse_scales[:, None]
    else:
        loadings = compiled(common_factor)(corr[0])[:, None]
    rest = corr[0] - loadings @ loadings.T
    is_diagonal = np.count_nonzero(abs(rest) > 1e-13) == factor.dim
    return (
        loadings if len(corr) == 1 and is_diagonal and rest.diagonal().min() > _LEAST_OWN else none
    )


def _with_factors(boxes: Boxes, loadings: Array) -> Boxes:
    """They come first, as unbounded components."""
    if not (count := loadings.shape[1]):
        return boxes
    corr = np.eye(sum(loadings.shape))
    corr[count:, :count] = loadings
    corr[:count, count:] = loadings.T
    corr[count:, count:] = boxes.corr[0]
    free = np.full((len(boxes.sides), count, SIDE), _UNBOUNDED).reshape(-1, count * SIDE)
    return boxes._replace(sides=np.concatenate((free, boxes.sides), axis=1), corr=corr[None])
