"""Log-probabilities of the multinomial and the Dirichlet-multinomial, and the Dirichlet's density.

Each has a plain form, a sum of log-gammas, and a careful form in which their leading terms are
cancelled by hand (Loader 2000).
"""

import math
from typing import NamedTuple

import numpy as np

from ..blocks import INTEGERS, Block, Points, pick, take_points, varies
from ..compiler.arena import Arena, new_floats
from ..compiler.functions import implements, inline, kernel, subroutine
from ..compiler.hints import Floats, Indices, Mask, Matrix, Tile, Vector, Walk, Words
from ..compiler.memory import gather, reshape, scatter, write
from ..compiler.types import LANES
from ..compiler.vectors import (
    any_lane,
    as_words,
    floats,
    floor,
    fma,
    lane,
    lane_numbers,
    maximum,
    minimum,
    to_floats,
    where,
)
from ..maths.elementary import TINY, add_exactly, log, log_any, to_words
from ..maths.special import deviance, factorial_remainder, gamma_remainder, log_gamma
from ..run import Plan, log_density, plan
from .simplex import (
    LARGEST_MASS,
    LEAST_MASS,
    WIDEST_MISS,
    most_trials,
    pick_trials,
    sum_tolerance,
    sums_to_one_as_typed,
    survey,
)

# The plain form's terms grow like n log n. For n and sum(alpha) below this, it is good to 3e-11.
_PLAIN_BELOW = 4096
_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(_PLAIN_BELOW)])


class MultinomialTerms(NamedTuple):
    n: Indices
    careful: bool
    p: Matrix
    sums: Vector
    log_p: Matrix  # of p / sums


class CompoundTerms(NamedTuple):
    n: Indices
    careful: bool
    alpha: Matrix
    sums: Vector
    log_alpha: Matrix
    gammas: Matrix  # `gamma_terms` of alpha


class DirichletTerms(NamedTuple):
    careful: bool
    alpha: Matrix
    sums: Vector
    log_alpha: Matrix
    constants: Vector  # the log of the normalising constant, in `gamma_terms`
    present: Vector  # the number of categories with a positive alpha


@inline
def _offsets(first: int, size: int) -> Words:
    """For a pass along an array. Lanes past its end repeat the first."""
    return where(lane_numbers() + first < size, lane_numbers() + first, first)


@subroutine
def _logs(arena: Arena, values: Matrix) -> Matrix:
    logs = new_floats(arena, values.shape)
    for first in range(0, values.size, LANES):
        offsets = _offsets(first, values.size)
        scatter(logs, offsets, log_any(gather(values, offsets, 0)))
    return logs


@subroutine
def _masses(arena: Arena, alpha: Matrix) -> tuple[Vector, bool]:
    """sum(alpha), and whether any needs the careful form."""
    sums, large = survey(arena, alpha, LEAST_MASS, LARGEST_MASS)[0], False
    for row in range(len(sums)):
        large |= sums[row] >= _PLAIN_BELOW
    return sums, large


@kernel
def multinomial_terms(arena: Arena, n: Indices, p: Matrix) -> MultinomialTerms:
    sums, log_p = survey(arena, p, 0.0, 2.0)[0], _logs(arena, p)
    for row in range(len(p)):
        excess = sums[row] - 1.0  # so small that two terms give its log
        for k in range(p.shape[1]):
            log_p[row, k] -= excess * (1.0 - 0.5 * excess)
    return MultinomialTerms(n, most_trials(n) >= _PLAIN_BELOW, p, sums, log_p)


@kernel
def compound_terms(arena: Arena, n: Indices, alpha: Matrix) -> CompoundTerms:
    sums, careful = _masses(arena, alpha)
    careful |= most_trials(n) >= _PLAIN_BELOW
    log_alpha = _logs(arena, alpha) if careful else alpha
    return CompoundTerms(n, careful, alpha, sums, log_alpha, gamma_terms(arena, alpha, careful))


@kernel
def dirichlet_terms(arena: Arena, alpha: Matrix) -> DirichletTerms:
    sums, careful = _masses(arena, alpha)
    each, present = gamma_terms(arena, alpha, careful), new_floats(arena, sums.shape)
    constants = gamma_terms(arena, reshape(sums, (len(sums), 1)), careful)
    for row in range(len(alpha)):
        total, lost, count = constants[row, 0], 0.0, 0
        for k in range(alpha.shape[1]):
            if alpha[row, k] > 0.0:
                total, lost = add_exactly(total, lost, -each[row, k])
                count += 1
        constants[row, 0], present[row] = total + lost, count
    log_alpha = _logs(arena, alpha) if careful else alpha
    return DirichletTerms(careful, alpha, sums, log_alpha, reshape(constants, sums.shape), present)


@implements(plan)
def _plan(law: MultinomialTerms | CompoundTerms | DirichletTerms, dim: int) -> Plan:
    return Plan(2.0 * dim, dim + 4, LANES, False, 0)


@kernel
def gamma_terms(arena: Arena, values: Matrix, careful: bool) -> Matrix:
    """log Gamma of each value, or with `careful` its `gamma_remainder`. Both are inf at 0."""
    terms = new_floats(arena, values.shape)
    for first in range(0, values.size, LANES):
        offsets = _offsets(first, values.size)
        a = gather(values, offsets, 0)
        term = gamma_remainder(a, log_any(a)) if careful else log_gamma(a)
        scatter(terms, offsets, where(a > 0.0, term, math.inf))
    return terms


@subroutine
def take_counts(n: Indices, points: Points, block: Block, result: Tile) -> Tile:
    """The points, as floats from 0 to n. Start `result` at 0, at -inf off the support, or at NaN."""
    x = take_points(points, block)
    for s in range(x.strips):
        trials = pick_trials(n, block, s)
        left, verdict, limit = trials, floats(0.0), to_words(trials)
        for k in range(x.rows):
            count = x[k, s]
            if points.encoding == INTEGERS:
                valid, count = as_words(count) <= limit, to_floats(as_words(count))
            else:
                valid = (count >= 0.0) & (count <= trials) & (count == floor(count))
                verdict = where(count != count, count, verdict)
            x[k, s] = where(valid, count, 0.0)
            left = where(valid, left - count, -1.0)
        result[s] = verdict + where(left == 0.0, 0.0, -math.inf)
    return x


@inline
def _log_factorial(count: Floats) -> Floats:
    return gather(_LOG_FACTORIALS, as_words(count + 2.0**52) & (_PLAIN_BELOW - 1), 0)


@inline
def _plain_multinomial(n: Floats, log_p: Matrix, block: Block, x: Tile, s: int) -> Floats:
    """The sum is compensated, so that the order of the categories does not show in it."""
    total, lost = _log_factorial(n), floats(0.0)
    for k in range(x.rows):
        count = x[k, s]
        term = where(count > 0.0, count * pick(log_p, block, k, s), 0.0) - _log_factorial(count)
        total, lost = add_exactly(total, lost, term)
    return where(total > -math.inf, total + lost, total)


@inline
def _careful_multinomial(n: Floats, law: MultinomialTerms, block: Block, x: Tile, s: int) -> Floats:
    _, _, p, sums, log_p = law
    total, log_n = factorial_remainder(n)
    scale = n / pick(sums, block, 0, s)  # p stays as given: dividing it would round each entry
    for k in range(x.rows):
        count, chance = x[k, s], pick(p, block, k, s)
        remainder, log_count = factorial_remainder(count)
        log_ratio = log_count - log_n - pick(log_p, block, k, s)
        total -= remainder + deviance(count, scale * chance, fma(-scale, chance, count), log_ratio)
    return total


@implements(log_density)
def _multinomial(law: MultinomialTerms, points: Points, block: Block, result: Tile) -> None:
    x = take_counts(law.n, points, block, result)
    for s in range(x.strips):
        trials = pick_trials(law.n, block, s)
        if law.careful:
            result[s] += _careful_multinomial(trials, law, block, x, s)
        else:
            result[s] += _plain_multinomial(trials, law.log_p, block, x, s)


@inline
def _plain_compound(alpha: Matrix, terms: Matrix, block: Block, x: Tile, s: int) -> Floats:
    total = floats(0.0)
    for k in range(x.rows):
        count = x[k, s]
        if any_lane(count > 0.0):
            rising = log_gamma(count + pick(alpha, block, k, s)) - pick(terms, block, k, s)
            total += where(count > 0.0, rising - _log_factorial(count), 0.0)
    return total


@inline
def _careful_compound(
    n: Floats, law: CompoundTerms, mass: Floats, block: Block, x: Tile, s: int
) -> Floats:
    """By Bayes' rule at the posterior mean of p: a multinomial times a ratio of two Dirichlets."""
    total, log_n = factorial_remainder(n)
    log_mass, log_both = log_any(mass), log_any(mass + n)
    total += gamma_remainder(mass, log_mass) - gamma_remainder(mass + n, log_both)
    prior_share, data_share = mass / (mass + n), n / (mass + n)
    for k in range(x.rows):
        count, shape = x[k, s], pick(law.alpha, block, k, s)
        remainder, log_count = factorial_remainder(count)
        log_sum = log_any(shape + count)
        product = shape * data_share
        excess = fma(count, prior_share, -product) - fma(shape, data_share, -product)
        log_p = log_sum - log_both
        log_shape, shape_remainder = pick(law.log_alpha, block, k, s), pick(law.gammas, block, k, s)
        total -= deviance(count, (shape + count) * data_share, excess, log_count - log_n - log_p)
        total -= deviance(
            shape, (shape + count) * prior_share, -excess, log_shape - log_mass - log_p
        )
        rising = gamma_remainder(shape + count, log_sum) - shape_remainder
        total += where(count > 0.0, rising - remainder, 0.0)
    return total


@implements(log_density)
def _compound(law: CompoundTerms, points: Points, block: Block, result: Tile) -> None:
    x, offset = take_counts(law.n, points, block, result), floats(0.0)
    for s in range(x.strips):
        trials, mass = pick_trials(law.n, block, s), pick(law.sums, block, 0, s)
        if law.careful:
            result[s] += _careful_compound(trials, law, mass, block, x, s)
        else:
            if s == 0 or varies(law.n, block) or varies(law.sums, block):
                offset = _log_factorial(trials) - (log_gamma(mass + trials) - log_gamma(mass))
            result[s] = result[s] + offset + _plain_compound(law.alpha, law.gammas, block, x, s)


@subroutine
def _mend_points(x: Tile, s: int, sums: Floats, block: Block) -> Mask:
    """Say which points are on the simplex but for rounding. Clear the others, and negative noise."""
    tolerance, verdicts = sum_tolerance(x.rows), block.spare
    for i in range(LANES):
        entries, miss = Walk(s * LANES + i, x.strips * LANES), abs(lane(sums, i) - 1.0)
        write(verdicts, i, 1.0 * (miss <= WIDEST_MISS and sums_to_one_as_typed(x, entries, x.rows)))
    inside = (verdicts[0] > 0.0) | (abs(sums - 1.0) <= tolerance)
    for k in range(x.rows):
        inside &= x[k, s] >= -tolerance
    for k in range(x.rows):
        x[k, s] = where(inside, maximum(x[k, s], 0.0), 0.0)
    return inside


@inline
def _check_simplex(x: Tile, s: int, block: Block) -> tuple[Floats, Floats]:
    """Return the sum of each point, or 1 off the simplex, and 0, -inf or NaN as for counts."""
    total = least = missing = floats(0.0)
    for k in range(x.rows):
        value = x[k, s]
        total, least = total + value, minimum(value, least)
        missing = where(value != value, value, missing)
    inside = (abs(total - 1.0) <= sum_tolerance(x.rows)) & (least >= 0.0)
    if any_lane(~inside):
        inside = _mend_points(x, s, total, block)
    return where(inside, total, 1.0), missing + where(inside, 0.0, -math.inf)


@subroutine
def _edge_term(alpha: Matrix, block: Block, x: Tile, s: int) -> Floats:
    """The infinity, or 0, that components at 0 and categories with alpha 0 contribute.

    Where one factor of the density vanishes and another diverges, it is taken to be 0.
    """
    term = floats(0.0)
    for k in range(x.rows):
        shape, zero = pick(alpha, block, k, s), x[k, s] == 0.0
        term = where(zero & (shape > 0.0) & (shape < 1.0) & (term == 0.0), math.inf, term)
        term = where((zero & (shape > 1.0)) | (~zero & (shape == 0.0)), -math.inf, term)
    return term


@implements(log_density)
def _dirichlet(law: DirichletTerms, points: Points, block: Block, result: Tile) -> None:
    """Points are divided by their sum."""
    x = take_points(points, block)
    for s in range(x.strips):
        length, verdict = _check_simplex(x, s, block)
        total, mass = pick(law.constants, block, 0, s), pick(law.sums, block, 0, s)
        scale, least = mass / length, floats(1.0)
        log_scale = log_any(scale) if law.careful else scale
        for k in range(x.rows):
            shape, value = pick(law.alpha, block, k, s), x[k, s]
            least = minimum(least, minimum(shape, value))
            log_value = log_any(where(value > 0.0, value, TINY))
            if law.careful:
                log_ratio = pick(law.log_alpha, block, k, s) - log_scale - log_value
                term = (
                    -deviance(shape, scale * value, fma(-scale, value, shape), log_ratio)
                    - log_value
                )
            else:
                term = (shape - 1.0) * log_value
            total += where(shape > 0.0, term, 0.0)
        power = pick(law.present, block, 0, s) - (floats(0.0) if law.careful else mass)
        total = fma(power, log(length), total)
        if any_lane(least == 0.0):
            total += _edge_term(law.alpha, block, x, s)
        result[s] = where(verdict == 0.0, total, verdict)
