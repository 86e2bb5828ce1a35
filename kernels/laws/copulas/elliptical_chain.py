"""Rosenblatt's (1952) transform of the normal and t laws and of their copulas, and its inverse.

For the whitened point z, a t's component k given the earlier ones is a t with df + k degrees of
freedom, scaled by the root of df plus their squares. All of z is held in units of that root after
the first component, whose own size is a log, since a small df can take it beyond any float.
"""

import math
from typing import Any, NamedTuple

from ...blocks import Block, Points, clear, pick, shift, take, take_points
from ...compiler.functions import implements, inline, subroutine
from ...compiler.hints import Factor, Floats, Matrix, Record, Tile, Vector
from ...compiler.memory import column_of
from ...compiler.vectors import floats, fma, maximum, minimum, sqrt, where
from ...factors.interface import colour, whiten
from ...maths import student
from ...maths.elementary import TINY, exp, exp_moderate, expm1, hypot, log, log1p
from ...maths.special import normal_tail
from ...run import Plan, log_density, plan
from ..elliptical import plan_beside
from .cube import HUGE_LOG, Edges, as_result, take_folded
from .elliptical import from_tail, normal_score, quantile_logs


class Chain(NamedTuple):
    loc: Matrix
    factor: Factor  # a triangular one
    spread: Vector
    tables: Matrix  # of df, df + 1 and so on; or none, for the normal
    is_copula: bool


class Forward(NamedTuple):
    chain: Record


class Inverse(NamedTuple):
    chain: Record
    signed: bool = False  # whether a copula's results are signed tails; see `cube.as_result`


class ToCube(NamedTuple):
    """It maps the first components of a point through the distribution function of one t."""

    table: Vector
    signed: bool


@implements(plan)
def _plan(job: Forward | Inverse, dim: int) -> Plan:
    chain: Any = job.chain
    return plan_beside(chain.factor, 40.0 if len(chain.tables) else 5.0)


@inline
def _table(tables: Matrix, k: int) -> Any:
    return column_of(tables, k * tables.shape[1], tables.shape[1])


@inline
def _with_sign(size: Floats, sign: Floats) -> Floats:
    return where(sign < 0.0, -size, size)


@inline
def _from_tail(x: Floats, tail: Floats, signed: bool) -> Floats:
    return as_result(_with_sign(maximum(tail, TINY), where(x < 0.0, 1.0, -1.0)), signed)


@subroutine
def _t_tail(table: Vector, y: Floats, log_unit: Floats) -> Floats:
    """Return the smaller tail where t^2 / df is ``y^2 exp(log_unit)``."""
    size = minimum(abs(y), 1e40)
    beyond = maximum(log_unit - HUGE_LOG, 0.0) + 2.0 * log(maximum(abs(y) * 1e-40, 1.0))
    q = size * size * exp_moderate(minimum(log_unit, HUGE_LOG))
    return student.tail(table, q, log1p(q) + beyond)


@inline
def _in_units(logs: Floats, log_unit: Floats) -> Floats:
    """The y whose log(1 + t^2 / df), with its sign, is `logs`."""
    size = sqrt(-expm1(-abs(logs))) * exp_moderate(minimum(0.5 * (abs(logs) - log_unit), 300.0))
    return _with_sign(size, logs)


@subroutine
def _centre(chain: Any, points: Points, block: Block, log_units: Tile) -> Tile:
    """The points as draws of the law at 0. A t's are y, in the given units."""
    if not chain.is_copula:
        x = take_points(points, block)
        shift(chain.loc, -1.0, block, x)
        clear(log_units)
        for s in range(x.strips):
            scale = pick(chain.spread, block, 0, s)
            scale *= math.sqrt(chain.tables[0, student.DF]) if len(chain.tables) else 1.0
            for k in range(x.rows):
                x[k, s] /= scale
        return x
    x = take_folded(points, block, Edges(True, True), False, log_units)
    for k in range(x.rows):
        for s in range(x.strips):
            if len(chain.tables):
                logs = quantile_logs(_table(chain.tables, 0), x[k, s])
                log_units[s] = log_units[s] if k else abs(logs)
                x[k, s] = _in_units(logs, log_units[s])
            else:
                x[k, s] = normal_score(x[k, s])
    return x


@implements(log_density)
def _forward(job: Forward, points: Points, block: Block, u: Tile) -> None:
    chain: Any = job.chain
    log_units = take(block, 1)
    y = whiten(chain.factor, block, _centre(chain, points, block, log_units))
    for s in range(u.strips):
        root = maximum(exp(-0.5 * log_units[s]), TINY)
        for k in range(u.rows):
            if not len(chain.tables):
                u[k, s] = from_tail(y[k, s], normal_tail(y[k, s]))
                continue
            given = (y[k, s] / root, floats(0.0)) if k else (y[k, s], log_units[s])
            u[k, s] = from_tail(given[0], _t_tail(_table(chain.tables, k), given[0], given[1]))
            root = hypot(root, abs(y[k, s]))


@subroutine
def _to_white(tables: Matrix, u: Tile, log_units: Tile) -> None:
    for s in range(u.strips):
        grown = floats(0.0)  # the log of df plus the squares so far, in the units
        for k in range(u.rows):
            folded = where(u[k, s] > 0.5, u[k, s] - 1.0, u[k, s])
            if not len(tables):
                u[k, s] = normal_score(folded)
                continue
            logs = quantile_logs(_table(tables, k), folded)
            u[k, s] = _in_units(logs, -grown if k else abs(logs))
            log_units[s], grown = (log_units[s], grown + abs(logs)) if k else (abs(logs), grown)


@implements(log_density)
def _inverse(job: Inverse, points: Points, block: Block, result: Tile) -> None:
    chain: Any = job.chain
    u, log_units, is_t = take_points(points, block), clear(take(block, 1)), len(chain.tables) > 0
    _to_white(chain.tables, u, log_units)
    y = colour(chain.factor, block, u)
    for s in range(y.strips):
        scale = pick(chain.spread, block, 0, s) * exp(0.5 * log_units[s])
        scale *= math.sqrt(chain.tables[0, student.DF]) if is_t else 1.0
        for k in range(y.rows):
            if not chain.is_copula:
                result[k, s] = fma(y[k, s], scale, pick(chain.loc, block, k, s))
            elif is_t:
                tail = _t_tail(_table(chain.tables, 0), y[k, s], log_units[s])
                result[k, s] = _from_tail(y[k, s], tail, job.signed)
            else:
                result[k, s] = _from_tail(y[k, s], normal_tail(y[k, s]), job.signed)


@implements(log_density)
def _to_cube(job: ToCube, points: Points, block: Block, u: Tile) -> None:
    x, df = take_points(points, block), job.table[student.DF]
    for i in range(u.size):
        if df < student.NORMAL_DF:
            tail = _t_tail(job.table, x[i] / math.sqrt(df), floats(0.0))
        else:
            tail = normal_tail(x[i])
        u[i] = _from_tail(x[i], tail, job.signed)
