"""The Gaussian and t copulas: draws and log-densities."""

from ..blocks import END_BLOCK, FIRST_BLOCK, Span, load_points, locate, store_rows, store_values
from ..compiler.memory import Tile, gather, part, read, scatter, tile_of
from ..compiler.options import (
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Seed,
    Stack,
    Vector,
    inline,
    kernel,
    subroutine,
)
from ..compiler.vectors import (
    LANES,
    Floats,
    floats,
    fma,
    lane_numbers,
    maximum,
    minimum,
    sqrt,
    where,
)
from ..factors.products import multiply, solve
from ..maths import student
from ..maths.elementary import exp_moderate, expm1, log1p
from ..maths.special import normal_quantile, normal_tail
from ..variates.bits import Stream, open_stream
from ..variates.gamma import gamma_row, log_power_base
from ..variates.normal import fill_normals
from .cube import HUGE_LOG, fold, inside
from .elliptical import carve
from .elliptical_density import carve as carve_points
from .elliptical_density import squared_length, t_correction


@inline
def _from_tail(x: Floats, tail: Floats) -> Floats:
    return inside(where(x < 0.0, tail, 1.0 - tail))


@kernel
def draw_gaussian(
    span: Span,
    scratch: OutStack,
    seed: Seed,
    out: OutMatrix,
    roots: Stack,
    which: Indices,
    reach: int,
) -> None:
    dim, tile = out.shape[1], tile_of(scratch)
    x, z = carve(tile, dim)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        fill_normals(open_stream(seed, span, block), block, 0, dim, part(z, 0, dim))
        multiply(roots, which, reach, block, z, x)
        for i in range(x.size):
            x[i] = _from_tail(x[i], normal_tail(x[i]))
        store_rows(x, block, out, 0)


@subroutine
def _through_t(stream: Stream, table: Vector, gammas: Tile, x: Tile) -> None:
    """Replace normals by the t's distribution function at x / sqrt(chi2 / df), which may overflow."""
    shape = 0.5 * read(table, student.DF)
    for s in range(x.strips):
        scale, beyond = 0.5 / gammas[s], floats(0.0)
        if shape < 1.0:
            power = log_power_base(stream, s) / -shape
            scale, beyond = (
                scale * exp_moderate(minimum(power, HUGE_LOG)),
                maximum(power - HUGE_LOG, 0.0),
            )
        for k in range(x.rows):
            q = x[k, s] * x[k, s] * scale
            x[k, s] = _from_tail(x[k, s], student.tail(table, q, log1p(q) + beyond))


@kernel
def draw_student(
    span: Span, scratch: OutStack, seed: Seed, out: OutMatrix,
    roots: Stack, which: Indices, reach: int, half_df: Matrix, table: Vector,
) -> None:  # fmt: skip
    dim, tile = out.shape[1], tile_of(scratch)
    x, z = carve(tile, dim)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        stream = open_stream(seed, span, block)
        fill_normals(stream, block, 0, dim + 1, part(z, 0, dim + 2))
        multiply(roots, which, reach, block, z, x)
        _through_t(stream, table, gamma_row(stream, block, half_df, z, dim), x)
        store_rows(x, block, out, 0)


@kernel
def gaussian_logpdf(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    mode: int, lower: Stack, which: Indices, log_det: float,
) -> None:  # fmt: skip
    tile = tile_of(scratch)
    x, sums, result = carve_points(tile, points.shape[2])
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, x)
        fold(mode, x, result)
        for i in range(x.size):
            x[i] = normal_quantile(abs(x[i])) * where(x[i] < 0.0, -1.0, 1.0)
        for s in range(x.strips):
            result[s] = result[s] + squared_length(x, s)
        solve(lower, which, block, x, sums)
        for s in range(x.strips):
            result[s] = fma(result[s] - squared_length(x, s), 0.5, -0.5 * log_det)
        store_values(result, block, out)


@subroutine
def _signed_logs(table: Vector, folded: Floats) -> Floats:
    """log(1 + t^2 / df) at the quantile t, with the sign of t."""
    w = student.inverse_tail(table, abs(folded))
    return w * w / where(folded < 0.0, read(table, student.DF), -read(table, student.DF))


@kernel
def signed_logs(table: Vector, folded: Vector, out: OutVector) -> None:
    for vector in range((len(out) + LANES - 1) // LANES):
        offsets = lane_numbers() + vector * LANES
        offsets = where(offsets < len(out), offsets, 0)
        scatter(out, offsets, _signed_logs(table, gather(folded, offsets, 0)))


@subroutine
def _to_scaled_quantiles(table: Vector, x: Tile, largest: Tile, result: Tile) -> None:
    """Replace points by t / sqrt(df exp(m)), where m is the `largest` log(1 + t^2 / df) of the point."""
    df = read(table, student.DF)
    for i in range(x.size):
        x[i] = _signed_logs(table, x[i])
    for s in range(x.strips):
        top = floats(0.0)
        for k in range(x.rows):
            top = maximum(top, abs(x[k, s]))
        total = -df * top
        for k in range(x.rows):
            size = abs(x[k, s])
            total += fma(df, size, size - top)
            x[k, s] = (
                sqrt(-expm1(-size))
                * exp_moderate(0.5 * (size - top))
                * where(x[k, s] < 0.0, -1.0, 1.0)
            )
        largest[s], result[s] = top, fma(total, 0.5, result[s])


@kernel
def student_logpdf(
    span: Span, scratch: OutStack, points: Stack, sources: Indices, out: OutVector,
    mode: int, lower: Stack, which: Indices, log_det: float, table: Vector,
) -> None:  # fmt: skip
    """It needs one scratch row more than `elliptical_density` does."""
    dim, df, tile = points.shape[2], read(table, student.DF), tile_of(scratch)
    (x, sums, result), largest = carve_points(tile, dim), part(tile, tile.rows - 1, 1)
    peak = (
        t_correction(floats(df), floats(dim))
        - dim * t_correction(floats(df), floats(1.0))
        - 0.5 * log_det
    )
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        load_points(points, sources, block, x)
        fold(mode, x, result)
        _to_scaled_quantiles(table, x, largest, result)
        solve(lower, which, block, x, sums)
        for s in range(x.strips):
            rest = log1p(squared_length(x, s) + expm1(-largest[s]))
            result[s] = result[s] + fma(rest, -0.5 * (df + dim), peak)
        store_values(result, block, out)
