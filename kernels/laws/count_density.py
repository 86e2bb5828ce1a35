"""Log-probabilities of the multinomial and the Dirichlet-multinomial, and the Dirichlet's density.

Each has a plain form, a sum of log-gammas, and a careful form in which their leading terms are
cancelled by hand (Loader 2000). The caller chooses by `PLAIN_BELOW`.
"""

import math

import numpy as np

from ..blocks import (
    BLOCK_ROWS,
    END_BLOCK,
    FIRST_BLOCK,
    Block,
    Span,
    load_points,
    locate,
    pick,
    store_values,
    varies,
)
from ..compiler.memory import Tile, gather, part, scatter, tile_of
from ..compiler.options import (
    Indices,
    Matrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    inline,
    kernel,
    subroutine,
)
from ..compiler.vectors import (
    LANES,
    Floats,
    any_lane,
    as_words,
    floats,
    floor,
    fma,
    lane_numbers,
    maximum,
    minimum,
    to_floats,
    where,
)
from ..maths.elementary import TINY, add_exactly, log, log_any, to_words
from ..maths.special import deviance, gamma_remainder, log_gamma

# The plain form's terms grow like n log n. For n and sum(alpha) below this, it is good to 3e-11.
PLAIN_BELOW = 4096
_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(PLAIN_BELOW)])


def scratch_rows(dim: int) -> int:
    return BLOCK_ROWS + 1 + dim


@inline
def _carve(tile: Tile, dim: int) -> tuple[Tile, Tile]:
    return part(tile, BLOCK_ROWS + 1, dim), part(tile, BLOCK_ROWS, 1)


@kernel
def gamma_terms(values: Vector, careful: bool, out: OutVector) -> None:
    """log Gamma of each value, or with `careful` its `gamma_remainder`. Both are inf at 0."""
    for vector in range((len(values) + LANES - 1) // LANES):
        offsets = lane_numbers() + vector * LANES
        offsets = where(offsets < len(values), offsets, 0)
        a = gather(values, offsets, 0)
        term = gamma_remainder(a, log_any(a)) if careful else log_gamma(a)
        scatter(out, offsets, where(a > 0.0, term, math.inf))


@subroutine
def _check_counts(n: Matrix, integers: bool, block: Block, x: Tile, result: Tile) -> None:
    """Make `x` floats from 0 to n. Start `result` at 0, at -inf off the support, or at NaN."""
    for s in range(x.strips):
        trials = pick(n, block, 0, s)
        left, verdict, limit = trials, floats(0.0), to_words(trials)
        for k in range(x.rows):
            count = x[k, s]
            if integers:
                valid, count = as_words(count) <= limit, to_floats(as_words(count))
            else:
                valid = (count >= 0.0) & (count <= trials) & (count == floor(count))
                verdict = where(count != count, count, verdict)
            x[k, s] = where(valid, count, 0.0)
            left = where(valid, left - count, -1.0)
        result[s] = verdict + where(left == 0.0, 0.0, -math.inf)


@inline
def _log_factorial(count: Floats) -> Floats:
    return gather(_LOG_FACTORIALS, as_words(count + 2.0**52) & (PLAIN_BELOW - 1), 0)


@inline
def _factorial_remainder(count: Floats) -> tuple[Floats, Floats]:
    """log(k!) - k log(k) + k, and log(max(k, 1))."""
    positive = maximum(count, 1.0)
    log_count = log(positive)
    return where(count > 0.0, gamma_remainder(positive, log_count) + log_count, 0.0), log_count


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
def _careful_multinomial(
    n: Floats, p: Matrix, log_p: Matrix, sums: Matrix, block: Block, x: Tile, s: int
) -> Floats:
    total, log_n = _factorial_remainder(n)
    scale = n / pick(sums, block, 0, s)  # p stays as given: dividing it would round each entry
    for k in range(x.rows):
        count, chance = x[k, s], pick(p, block, k, s)
        remainder, log_count = _factorial_remainder(count)
        log_ratio = log_count - log_n - pick(log_p, block, k, s)
        total -= remainder + deviance(count, scale * chance, fma(-scale, chance, count), log_ratio)
    return total


@kernel
def multinomial_logpmf(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    integers: bool, n: Matrix, careful: bool, p: Matrix, log_p: Matrix, sums: Matrix,
) -> None:  # fmt: skip
    """`log_p` is log(p / sums). With `integers`, the bits of `points` are int64."""
    tile = tile_of(scratch)
    x, result = _carve(tile, points.shape[2])
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, x)
        _check_counts(n, integers, block, x, result)
        for s in range(x.strips):
            trials = pick(n, block, 0, s)
            if careful:
                result[s] = result[s] + _careful_multinomial(trials, p, log_p, sums, block, x, s)
            else:
                result[s] = result[s] + _plain_multinomial(trials, log_p, block, x, s)
        store_values(result, block, out)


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
    n: Floats, alpha: Matrix, terms: Matrix, mass: Floats, block: Block, x: Tile, s: int
) -> Floats:
    """By Bayes' rule at the posterior mean of p: a multinomial times a ratio of two Dirichlets."""
    total, log_n = _factorial_remainder(n)
    log_mass, log_both = log_any(mass), log_any(mass + n)
    total += gamma_remainder(mass, log_mass) - gamma_remainder(mass + n, log_both)
    prior_share, data_share = mass / (mass + n), n / (mass + n)
    for k in range(x.rows):
        count, shape = x[k, s], pick(alpha, block, k, s)
        remainder, log_count = _factorial_remainder(count)
        log_sum = log_any(shape + count)
        product = shape * data_share
        excess = fma(count, prior_share, -product) - fma(shape, data_share, -product)
        log_p = log_sum - log_both
        log_shape, shape_remainder = pick(terms, block, k, s), pick(terms, block, x.rows + k, s)
        total -= deviance(count, (shape + count) * data_share, excess, log_count - log_n - log_p)
        total -= deviance(
            shape, (shape + count) * prior_share, -excess, log_shape - log_mass - log_p
        )
        rising = gamma_remainder(shape + count, log_sum) - shape_remainder
        total += where(count > 0.0, rising - remainder, 0.0)
    return total


@kernel
def dirichlet_multinomial_logpmf(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    integers: bool, n: Matrix, careful: bool, alpha: Matrix, terms: Matrix, sums: Matrix,
) -> None:  # fmt: skip
    """`terms` is `gamma_terms` of alpha, after log(alpha) if `careful`. `sums` is sum(alpha)."""
    tile, offset = tile_of(scratch), floats(0.0)
    x, result = _carve(tile, points.shape[2])
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, x)
        _check_counts(n, integers, block, x, result)
        for s in range(x.strips):
            trials, mass = pick(n, block, 0, s), pick(sums, block, 0, s)
            if careful:
                result[s] = result[s] + _careful_compound(trials, alpha, terms, mass, block, x, s)
            else:
                if s == 0 or varies(n, block) or varies(sums, block):
                    offset = _log_factorial(trials) - (log_gamma(mass + trials) - log_gamma(mass))
                result[s] = result[s] + offset + _plain_compound(alpha, terms, block, x, s)
        store_values(result, block, out)


@inline
def _check_simplex(tolerance: float, x: Tile, s: int) -> tuple[Floats, Floats]:
    """Return the sum of each point, or 1 off the simplex, and 0, -inf or NaN as for counts."""
    total, least = floats(0.0), floats(0.0)
    missing = floats(0.0)
    for k in range(x.rows):
        value = x[k, s]
        total, least, missing = (
            total + value,
            minimum(value, least),
            where(value != value, value, missing),
        )
    inside = (abs(total - 1.0) <= tolerance) & (least >= 0.0)
    if any_lane(~inside):
        for k in range(x.rows):
            x[k, s] = where(inside, x[k, s], 0.0)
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


@kernel
def dirichlet_logpdf(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    tolerance: float, careful: bool, alpha: Matrix, log_alpha: Matrix, terms: Matrix,
) -> None:  # fmt: skip
    """Points are divided by their sum, which may miss 1 by `tolerance`.

    The columns of `terms` are the log of the normalising constant, in the form's own
    `gamma_terms`; sum(alpha); and the number of categories with a positive alpha.
    """
    tile = tile_of(scratch)
    x, result = _carve(tile, points.shape[2])
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, x)
        for s in range(x.strips):
            length, verdict = _check_simplex(tolerance, x, s)
            total, mass = pick(terms, block, 0, s), pick(terms, block, 1, s)
            scale, least = mass / length, floats(1.0)
            log_scale = log_any(scale) if careful else scale
            for k in range(x.rows):
                shape, value = pick(alpha, block, k, s), x[k, s]
                least = minimum(least, minimum(shape, value))
                log_value = log_any(where(value > 0.0, value, TINY))
                if careful:
                    log_ratio = pick(log_alpha, block, k, s) - log_scale - log_value
                    term = (
                        -deviance(shape, scale * value, fma(-scale, value, shape), log_ratio)
                        - log_value
                    )
                else:
                    term = (shape - 1.0) * log_value
                total += where(shape > 0.0, term, 0.0)
            power = pick(terms, block, 2, s) - (floats(0.0) if careful else mass)
            total = fma(power, log(length), total)
            if any_lane(least == 0.0):
                total += _edge_term(alpha, block, x, s)
            result[s] = where(verdict == 0.0, total, verdict)
        store_values(result, block, out)
