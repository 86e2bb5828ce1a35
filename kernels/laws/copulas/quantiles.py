"""Margins' quantile functions, from tables that `mvdist.laws.margins.tables` builds and checks.

*Polynomials* cover the octaves of the smaller tail p, first below the median and then above it. The
table starts with a pair for each: a scale, and an offset. The whole part of ``scale * p`` numbers
a piece, whose `TERMS` coefficients are for the fraction.

*Steps* start with a guide (Chen and Asau 1974): for equal cells of u, the offset of the first step
that reaches each. A step holds the last u of a value, the first, and the value.

*Sorted* data have one value for each of their equal cells.

A point is plain or a signed tail. Where a table gives NaN, it stays and is marked, for the margin's
own function.
"""

import math
from typing import NamedTuple

from ...blocks import Block, Points, take, take_points
from ...compiler.functions import implements, subroutine
from ...compiler.hints import OutFlags, Table, Tile, Vector
from ...compiler.memory import gather, gather_pair, part
from ...compiler.types import LANES
from ...compiler.vectors import (
    any_lane,
    as_words,
    floor,
    fma,
    mask_bits,
    maximum,
    minimum,
    where,
    words,
)
from ...maths.elementary import small_to_words
from ...run import Plan, log_density, plan

OCTAVES = 20  # on each side, with one more entry for all beyond, where two draws in a million fall
TERMS = 6
KIND, START, CELLS = range(3)
POLYNOMIALS, STEPS, SORTED = range(3)
EDGE = 1e-6  # of a datum's cell, in which rounding might choose its neighbour


class Quantiles(NamedTuple):
    """It maps points of the cube."""

    tables: Vector
    layout: Table  # a row for each component
    missed: OutFlags  # for each value


@implements(plan)
def _plan(job: Quantiles, dim: int) -> Plan:
    return Plan(3.0 * dim, 2 * dim, 4 * LANES, False, 0)


@subroutine
def _by_polynomials(tables: Vector, start: int, u: Tile, work: Tile, x: Tile) -> None:
    for s in range(u.strips):
        tail = minimum(minimum(u[s], 1.0 - u[s]), 0.5 - 2.0**-54)
        octave = words(1021) - (as_words(maximum(tail, 2.0 ** -(OCTAVES + 2))) >> 52)
        entry = octave + where(u[s] > 0.5, words(OCTAVES + 1), 0)
        scale, offset = gather_pair(tables, entry << 1, start)
        piece = floor(tail * scale)
        work[s], x[s] = small_to_words(fma(piece, TERMS, offset)), fma(tail, scale, -piece)
    for s in range(u.strips):
        at, t = as_words(work[s]), x[s]
        (a, b), (c, d) = gather_pair(tables, at, start), gather_pair(tables, at, start + 2)
        e, f = gather_pair(tables, at, start + 4)
        x[s] = fma(fma(fma(fma(fma(f, t, e), t, d), t, c), t, b), t, a)


@subroutine
def _by_steps(tables: Vector, start: int, cells: int, u: Tile, x: Tile) -> None:
    for s in range(u.strips):
        at = small_to_words(gather(tables, small_to_words(floor(u[s] * cells)), start))
        at += where(u[s] > gather(tables, at, start), words(3), 0)
        while True:
            beyond = u[s] > gather(tables, at, start)
            if not any_lane(beyond):
                break
            at += where(beyond, words(3), 0)
        first, value = gather_pair(tables, at, start + 1)
        x[s] = where(u[s] < first, math.nan, value)


@subroutine
def _by_rank(tables: Vector, start: int, cells: int, u: Tile, x: Tile) -> None:
    for s in range(u.strips):
        rank = floor(u[s] * cells)
        inside = abs(fma(u[s], cells, -0.5) - rank) < 0.5 - EDGE
        x[s] = where(inside, gather(tables, small_to_words(rank), start), math.nan)


@implements(log_density)
def _map(job: Quantiles, points: Points, block: Block, x: Tile) -> None:
    u, own = take_points(points, block), take(block, 1)
    for k in range(x.rows):
        found, start = part(x, k, 1), job.layout[k, START]
        for s in range(x.strips):
            own[s] = where(u[k, s] < 0.0, u[k, s] + 1.0, u[k, s])
        if job.layout[k, KIND] == STEPS:
            _by_steps(job.tables, start, job.layout[k, CELLS], own, found)
        elif job.layout[k, KIND] == SORTED:
            _by_rank(job.tables, start, job.layout[k, CELLS], own, found)
        else:
            _by_polynomials(job.tables, start, own, block.spare, found)
        for s in range(x.strips):
            missed = found[s] != found[s]
            if any_lane(missed):
                found[s] = where(missed, u[k, s], found[s])
                for i in range(min(LANES, block.used - s * LANES)):
                    job.missed[block.row + s * LANES + i, k] = mask_bits(missed) >> i & 1
