"""From a law and limits to the kernels' boxes, and on to their tilted proposals."""

import math
from typing import Any

import numpy as np

from .._core import driver, memory
from .._core.checks import Array, IndexArray, Shape
from .._core.driver import FixedSeed
from .._factors.base import Factored
from ..kernels.boxes import standard
from ..kernels.boxes.ordering import step_at
from ..kernels.boxes.proposal import Proposal, prepare_proposal
from ..kernels.boxes.standard import SIDE, Boxes, Limits
from ..kernels.boxes.tilting import Tilting
from ..kernels.compiler.build import compiled
from ..kernels.compiler.hints import Record
from ..kernels.run import OneByOne

MOST_DIM = 2000  # where a recipe takes seconds, and a point a tenth of a millisecond
_ALONE_FROM = 24  # the dimension from which a strip of recipes overflows the cache
_NO_SEED = FixedSeed((0, 0))


def run(job: Record, out: Array, members: int, first: int = 0) -> Array:
    """Fill `out` by the loop over blocks, for a record that takes no random bits from it."""
    driver.draw(job, _NO_SEED, first * members, out, members, None)
    return out


def limits_for(
    factor: Factored, loc: Array, spread: Array, lower: Array, upper: Array, shape: Shape
) -> tuple[Limits, bool]:
    """See `kernels.boxes.standard.prepare_limits`."""
    vectors = loc, factor.variances, lower, upper
    loc, variances, lower, upper = [driver.rows_of(each, shape) for each in vectors]
    spread = driver.rows_of(spread, shape, 0)
    return compiled(standard.prepare_limits)(loc, variances, spread, lower, upper)


def sides_for(limits: Limits, shape: Shape, *, closed: bool) -> tuple[Array, IndexArray]:
    """And each box's count of bounded components; see `kernels.boxes.standard.standardise`."""
    sides = np.empty((math.prod(shape), SIDE * limits.loc.shape[-1]))
    return sides, compiled(standard.standardise)(limits, closed, sides)


def bounded_components(lower: Array, upper: Array) -> IndexArray:
    """Return the components that any of the boxes bounds; or the first, if there are none."""
    bounded = (lower != -np.inf).reshape(-1, lower.shape[-1]).any(axis=0)
    bounded |= (upper != np.inf).reshape(-1, upper.shape[-1]).any(axis=0)
    return np.flatnonzero(bounded) if bounded.any() else np.zeros(1, np.int64)


def require_few(count: int) -> None:
    if count > MOST_DIM:
        raise ValueError(f"a box may bound up to {MOST_DIM:,} components, but this has {count:,}")


def boxes_for(factor: Factored, df: Any, sides: Array, shape: Shape) -> Boxes:
    require_few(factor.dim)
    corr = compiled(standard.correlations)(factor.covariance)[0]
    which = np.arange(len(corr)).reshape(factor.batch_shape)
    which, df = (driver.rows_of(np.asarray(each), shape, 0).reshape(-1) for each in (which, df))
    return Boxes(sides, corr, which, df)


def chosen(boxes: Boxes, rows: Any) -> Boxes:
    which = boxes.which if len(boxes.which) == 1 else boxes.which[rows]
    df = boxes.df if len(boxes.df) == 1 else boxes.df[rows]
    return Boxes(boxes.sides[rows], boxes.corr, which, df)


def recipe_length(dim: int) -> int:
    return step_at(dim) + dim * dim


def tilted(boxes: Boxes, latent: int = 0) -> Proposal:
    count, dim = len(boxes.sides), boxes.corr.shape[-1]
    memory.require(count * recipe_length(dim), f"a factor for each of {count:,} boxes")
    job, recipes = Tilting(boxes, latent), np.empty((count, recipe_length(dim)))
    run(OneByOne(job) if dim >= _ALONE_FROM else job, recipes, count)
    return compiled(prepare_proposal)(recipes, dim)
