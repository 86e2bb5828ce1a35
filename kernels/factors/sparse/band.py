"""Banded Cholesky factors of a precision (Rue 2001, "Fast sampling of GMRFs").

A band is an array with ``band[i, j] = L[i + j, i]``.
"""

import math

from ...blocks import END_BLOCK, FIRST_BLOCK, Span, locate
from ...compiler.memory import Tile, column_of, read, tile_of, write
from ...compiler.options import (
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Seed,
    Vector,
    kernel,
    subroutine,
)
from ...compiler.vectors import fma
from .field import Corrections, correct, finish_block, finish_single, start_block, start_single


@kernel
def factor(
    starts: Indices, columns: Indices, values: Vector, position: Indices, band: OutMatrix
) -> bool:
    """Factor the matrix into the zeroed `band`, and say whether every pivot was positive."""
    nodes, width = band.shape
    for i in range(nodes):
        for entry in range(starts[i], starts[i + 1]):
            if position[columns[entry]] >= position[i]:
                band[position[i], position[columns[entry]] - position[i]] = values[entry]
    for i in range(nodes):
        if not band[i, 0] > 0.0:
            return False
        band[i, 0] = math.sqrt(band[i, 0])
        reach, inverse = min(width, nodes - i), 1.0 / band[i, 0]
        for j in range(1, reach):
            band[i, j] *= inverse
        for j in range(1, reach):
            source, target = i * width + j, (i + j) * width
            for k in range(reach - j):
                write(
                    band,
                    target + k,
                    fma(-read(band, source), read(band, source + k), read(band, target + k)),
                )
    return True


@subroutine
def _back_substitute(band: Matrix, x: Tile) -> None:
    """x = L'^-1 x, two strips at a time to hide the latency of each sum."""
    nodes, width = band.shape
    for back in range(nodes):
        i = nodes - 1 - back
        reach, inverse = min(width - 1, back), 1.0 / read(band, i * width)
        for pair in range((x.strips + 1) // 2):
            s, t = 2 * pair, min(2 * pair + 1, x.strips - 1)
            left, right = x[i, s], x[i, t]
            # The farthest entries come first, so that only the last product waits for row i + 1.
            for step in range(reach):
                entry = -read(band, i * width + reach - step)
                left = fma(entry, x[i + reach - step, s], left)
                right = fma(entry, x[i + reach - step, t], right)
            x[i, s], x[i, t] = left * inverse, right * inverse


@kernel
def solve(x: OutMatrix, band: Matrix) -> None:
    """Replace each row of x by (L L')^-1 times it."""
    nodes, width = band.shape
    for row in range(len(x)):
        column = column_of(x, row * nodes, nodes)
        for i in range(nodes):
            value = column[i] = column[i] / band[i, 0]
            for j in range(1, min(width, nodes - i)):
                column[i + j] = fma(-read(band, i * width + j), value, column[i + j])
        _back_substitute(band, column)


@kernel
def draw(
    span: Span, scratch: OutStack, seed: Seed, out: OutMatrix,
    mean: Vector, position: Indices, corrections: Corrections, band: Matrix,
) -> None:  # fmt: skip
    tile = tile_of(scratch)
    for index in range(span[FIRST_BLOCK], span[END_BLOCK]):
        block = locate(span, index, tile)
        x = start_block(seed, span, block, tile, len(mean))
        _back_substitute(band, x)
        correct(corrections, x)
        finish_block(mean, position, x, block, tile, out)


@kernel
def draw_singly(
    span: Span, scratch: OutStack, seed: Seed, out: OutMatrix,
    mean: Vector, position: Indices, corrections: Corrections, band: Matrix,
) -> None:  # fmt: skip
    for row in range(len(out)):
        x = start_single(seed, span, row, tile_of(scratch), len(mean))
        _back_substitute(band, x)
        correct(corrections, x)
        finish_single(mean, position, x, row, out)


@kernel
def invert_within_band(band: Matrix, inverse: OutMatrix, column: OutVector) -> None:
    """The covariance's entries within the band (Takahashi, Fagan and Chen 1973)."""
    nodes, width = band.shape
    for i in range(nodes - 1, -1, -1):
        reach = min(width, nodes - i)
        for j in range(reach):
            column[j] = 0.0
        for j in range(1, reach):
            total = band[i, j] * inverse[i + j, 0]
            for k in range(j + 1, reach):
                total += band[i, k] * inverse[i + j, k - j]
                column[k] += band[i, j] * inverse[i + j, k - j]
            column[j] += total
        total = 1.0 / band[i, 0]
        for j in range(1, reach):
            inverse[i, j] = -column[j] / band[i, 0]
            total -= band[i, j] * inverse[i, j]
        inverse[i, 0] = total / band[i, 0]
