"""Banded Cholesky factors of a precision (Rue 2001)."""

import math
from typing import NamedTuple

from ...compiler.functions import implements, kernel, subroutine
from ...compiler.hints import Indices, Matrix, OutMatrix, OutVector, Tile
from ...compiler.memory import load, store
from ...compiler.types import LANES
from ...compiler.vectors import fma, lane_numbers, where
from .field import back_substitute, forward_substitute
from .patterns import SparseMatrix


class Band(NamedTuple):
    values: Matrix  # ``values[i, j]`` is ``L[i + j, i]``


@kernel
def factor(matrix: SparseMatrix, position: Indices, band: OutMatrix) -> bool:
    """Factor the matrix into the zeroed `band`, and say whether every pivot was positive.

    `band` has `LANES` rows to spare, for whole vectors.
    """
    nodes, width = len(position), band.shape[1]
    for i in range(nodes):
        for entry in range(matrix.starts[i], matrix.starts[i + 1]):
            other = position[matrix.columns[entry]]  # each entry comes twice, which spares a branch
            band[min(position[i], other), abs(other - position[i])] = matrix.values[entry]
    for i in range(nodes):
        pivot = band[i, 0]
        for j in range(min(width - 1, i), 0, -1):
            pivot = fma(-band[i - j, j], band[i - j, j], pivot)
        if not pivot > 0.0:
            return False
        for first in range(1, width, LANES):
            places = lane_numbers() + first
            column = given = load(band, i * width + first)
            for j in range(min(width - 1 - first, i), 0, -1):
                earlier = where(places < width - j, load(band, (i - j) * width + j + first), 0.0)
                column = fma(-band[i - j, j], earlier, column)
            store(
                band,
                i * width + first,
                where(places < width, column * (1.0 / math.sqrt(pivot)), given),
            )
        band[i, 0] = math.sqrt(pivot)
    return True


@subroutine
def _solve_four_strips(band: Matrix, x: Tile, s: int) -> None:
    """They share each entry, and hide the latency of each other's sums."""
    nodes, width = band.shape
    for back in range(nodes):
        i = nodes - 1 - back
        a, b, c, d = -x[i, s], -x[i, s + 1], -x[i, s + 2], -x[i, s + 3]
        # The farthest entries come first, so that only the last product waits for row i + 1.
        j = min(width - 1, back)
        while j:
            entry, at = band[i, j], (i + j) * x.strips + s
            a, b = fma(entry, x[at], a), fma(entry, x[at + 1], b)
            c, d = fma(entry, x[at + 2], c), fma(entry, x[at + 3], d)
            j -= 1
        scale = -1.0 / band[i, 0]
        x[i, s], x[i, s + 1], x[i, s + 2], x[i, s + 3] = a * scale, b * scale, c * scale, d * scale


@implements(back_substitute)
def _back_substitute(triangle: Band, x: Tile) -> None:
    band, (nodes, width) = triangle.values, triangle.values.shape
    for four in range(x.strips // 4):
        _solve_four_strips(band, x, 4 * four)
    for back in range(nodes if x.strips % 4 else 0):
        i = nodes - 1 - back
        below, scale = min(width - 1, back), -1.0 / band[i, 0]
        for s in range(x.strips & ~3, x.strips):
            total = -x[i, s]
            for step in range(below):
                total = fma(band[i, below - step], x[i + below - step, s], total)
            x[i, s] = total * scale


@implements(forward_substitute)
def _forward_substitute(triangle: Band, x: Tile) -> None:
    band = triangle.values
    nodes, width = band.shape
    for i in range(nodes):  # as in the other direction, only the last product waits for row i - 1
        total = x[i]
        for j in range(min(width - 1, i), 0, -1):
            total = fma(-band[i - j, j], x[i - j], total)
        x[i] = total * (1.0 / band[i, 0])


@kernel
def invert_within_band(band: Matrix, inverse: OutMatrix, column: OutVector) -> None:
    """The covariance's entries within the band (Takahashi et al. 1973)."""
    nodes, width = band.shape
    for i in range(nodes - 1, -1, -1):
        length = min(width, nodes - i)
        for j in range(length):
            column[j] = 0.0
        for j in range(1, length):
            total = band[i, j] * inverse[i + j, 0]
            for k in range(j + 1, length):
                total += band[i, k] * inverse[i + j, k - j]
                column[k] += band[i, j] * inverse[i + j, k - j]
            column[j] += total
        total = 1.0 / band[i, 0]
        for j in range(1, length):
            inverse[i, j] = -column[j] / band[i, 0]
            total -= band[i, j] * inverse[i, j]
        inverse[i, 0] = total / band[i, 0]
