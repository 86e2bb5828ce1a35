"""A normal or t law with few of its components bounded: those are drawn first, and the rest given them."""

import math
from typing import NamedTuple

from ..blocks import Block, pick, store_rows, take, take_points
from ..compiler.functions import implements
from ..compiler.hints import Indices, Matrix, OutRows, Record, Stack, Vector
from ..compiler.types import LANES
from ..compiler.vectors import fma, sqrt, where
from ..maths.elementary import hypot
from ..run import Plan, drawn_points, fill, log_density, plan, scratch_rows
from ..variates.bits import Stream

_OTHER_KEY = 0x5851F42D4C957F2D  # any change of Philox's key gives an independent stream


class Regressed(NamedTuple):
    """Each array has one row, or a row for each member."""

    truncated: Record  # draws the bounded components
    distance: Record  # their Mahalanobis distance, by which a t's residuals grow
    residual: Record  # draws the free components around 0, at a distance of 0
    bounded: Indices
    free: Indices
    loc: Matrix
    gain: Stack  # of each free component on the bounded ones
    df: Vector
    spread: Vector


@implements(plan)
def _plan(law: Regressed, dim: int) -> Plan:
    first, rest = plan(law.truncated, len(law.bounded)), plan(law.residual, len(law.free))
    cost = first.cost + rest.cost + 0.1 * len(law.free) * len(law.bounded)
    return Plan(cost, 3 * dim + rest.values, LANES, False, 0)


@implements(fill)
def _fill(law: Regressed, stream: Stream, block: Block, out: OutRows) -> None:
    count, x, growth = len(law.bounded), take(block, out.shape[1]), take(block, 1)
    rows, inner = scratch_rows(block, count)
    points = drawn_points(law.truncated, stream, inner, rows)
    log_density(law.distance, points, inner, growth)
    gaps = take_points(points, inner)
    other = Stream(stream.key ^ _OTHER_KEY, stream.offset, stream.number, stream.step)
    rows = scratch_rows(block, len(law.free))[0]
    residuals = take_points(drawn_points(law.residual, other, inner, rows), inner)
    for s in range(x.strips):
        df, spread = pick(law.df, block, 0, s), pick(law.spread, block, 0, s)
        scale = where(df < math.inf, hypot(spread, growth[s] / sqrt(df)), spread)
        for j in range(count):
            x[law.bounded[j], s] = gaps[j, s]
            gaps[j, s] -= pick(law.loc, block, law.bounded[j], s)
        for i in range(len(law.free)):
            value = fma(residuals[i, s], scale, pick(law.loc, block, law.free[i], s))
            for j in range(count):
                value = fma(pick(law.gain, block, i * count + j, s), gaps[j, s], value)
            x[law.free[i], s] = value
    store_rows(x, block, out)
