"""Dirichlet draws: independent gammas, divided by their sum."""

import math
from typing import NamedTuple

from ..blocks import Block, pick, store_rows, take
from ..compiler.arena import Arena, mark, rewind
from ..compiler.functions import implements, kernel, subroutine
from ..compiler.hints import Matrix, OutRows, Tile
from ..compiler.memory import part
from ..compiler.vectors import as_words, floats, maximum, minimum, where
from ..maths.elementary import exp, log
from ..run import Plan, fill, plain_plan, plan
from ..variates.bits import POWERS, RUN, Stream, fill_words, uniform
from ..variates.gamma import to_gammas
from ..variates.normal import fill_normals
from .simplex import LARGEST_MASS, LEAST_MASS, survey

_CHUNK = RUN // 2  # categories at a time: their normals and their words make one run


class Gammas(NamedTuple):
    alpha: Matrix
    any_small: bool  # whether an alpha is below 1


@kernel
def prepare_dirichlet(arena: Arena, alpha: Matrix) -> Gammas:
    return Gammas(alpha, survey(arena, alpha, LEAST_MASS, LARGEST_MASS)[1] < 1.0)


@implements(plan)
def _plan(law: Gammas, dim: int) -> Plan:
    return plain_plan(3.0 * dim, dim if law.any_small else (dim + 3 * min(dim, _CHUNK)) // 2)


@subroutine
def _apply_powers(alpha: Matrix, block: Block, bits: Tile, weights: Tile) -> None:
    """Multiply by U^(1/alpha) where alpha < 1, relative to the largest such factor of the draw.

    The logs are held in units of 1 / min(1, max alpha), so that one of them is always finite.
    """
    for s in range(weights.strips):
        unit = floats(0.0)
        for k in range(weights.rows):
            unit = maximum(unit, pick(alpha, block, k, s))
        unit = minimum(unit, 1.0)
        top = floats(-math.inf)
        for k in range(weights.rows):
            shape = pick(alpha, block, k, s)
            power = where(shape < 1.0, log(uniform(as_words(bits[k, s]))) * (unit / shape), 0.0)
            bits[k, s], top = power, maximum(top, power)
        scale = minimum(1.0 / unit, 1e308)
        for k in range(weights.rows):
            weights[k, s] = weights[k, s] * exp((bits[k, s] - top) * scale)


@subroutine
def take_weights(law: Gammas, stream: Stream, block: Block) -> Tile:
    """Dirichlet draws, each up to a positive factor."""
    dim = law.alpha.shape[1]
    weights, start = take(block, dim), mark(block.arena)
    for first in range(0, dim, _CHUNK):
        count = min(_CHUNK, dim - first)
        variates, queue = take(block, 2 * count), take(block, count + 1)
        fill_normals(stream, block, 2 * first, count, variates)
        normals, bits = part(variates, 0, count), part(variates, count, count)
        to_gammas(
            stream, block, law.alpha, first, normals, bits, queue, part(weights, first, count)
        )
        rewind(block.arena, start)
    if law.any_small:
        bits = take(block, dim)
        fill_words(stream, POWERS, bits)
        _apply_powers(law.alpha, block, bits, weights)
        rewind(block.arena, start)
    return weights


@implements(fill)
def _fill(law: Gammas, stream: Stream, block: Block, out: OutRows) -> None:
    weights = take_weights(law, stream, block)
    for s in range(weights.strips):
        total = floats(0.0)
        for k in range(weights.rows):
            total += weights[k, s]
        inverse = 1.0 / total
        for k in range(weights.rows):
            # A weight that is the whole sum gives exactly 1, which the reciprocal may miss.
            weights[k, s] = where(weights[k, s] < total, weights[k, s] * inverse, 1.0)
    store_rows(weights, block, out, 0)
