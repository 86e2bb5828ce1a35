"""Banded Cholesky factors of a precision (Rue 2001, "Fast sampling of GMRFs")."""

import math
from typing import NamedTuple

from ...compiler.functions import implements, kernel
from ...compiler.hints import Indices, Matrix, OutMatrix, OutVector, Tile
from ...compiler.vectors import fma
from .field import back_substitute, forward_substitute
from .patterns import SparseMatrix


class Band(NamedTuple):
    values: OutMatrix  # ``values[i, j]`` is ``L[i + j, i]``


@kernel
def factor(matrix: SparseMatrix, position: Indices, band: OutMatrix) -> bool:
    """Factor the matrix into the zeroed `band`, and say whether every pivot was positive."""
    nodes, width = band.shape
    for i in range(nodes):
        for entry in range(matrix.starts[i], matrix.starts[i + 1]):
            distance = position[matrix.columns[entry]] - position[i]
            if distance >= 0:
                band[position[i], distance] = matrix.values[entry]
    for i in range(nodes):
        if not band[i, 0] > 0.0:
            return False
        band[i, 0] = math.sqrt(band[i, 0])
        length, inverse = min(width, nodes - i), 1.0 / band[i, 0]
        for j in range(1, length):
            band[i, j] *= inverse
        for j in range(1, length):
            for k in range(length - j):
                band[i + j, k] = fma(-band[i, j], band[i, j + k], band[i + j, k])
    return True


@implements(back_substitute)
def _back_substitute(triangle: Band, x: Tile) -> None:
    """Two strips at a time, to hide the latency of each sum."""
    band = triangle.values
    nodes, width = band.shape
    for back in range(nodes):
        i = nodes - 1 - back
        below, inverse = min(width - 1, back), 1.0 / band[i, 0]
        for pair in range((x.strips + 1) // 2):
            s, t = 2 * pair, min(2 * pair + 1, x.strips - 1)
            left, right = x[i, s], x[i, t]
            # The farthest entries come first, so that only the last product waits for row i + 1.
            for step in range(below):
                entry = -band[i, below - step]
                left = fma(entry, x[i + below - step, s], left)
                right = fma(entry, x[i + below - step, t], right)
            x[i, s], x[i, t] = left * inverse, right * inverse


@implements(forward_substitute)
def _forward_substitute(triangle: Band, x: Tile) -> None:
    band = triangle.values
    nodes, width = band.shape
    for i in range(nodes):
        value = x[i] = x[i] / band[i, 0]
        for j in range(1, min(width, nodes - i)):
            x[i + j] = fma(-band[i, j], value, x[i + j])


@kernel
def invert_within_band(band: Matrix, inverse: OutMatrix, column: OutVector) -> None:
    """The covariance's entries within the band (Takahashi, Fagan and Chen 1973)."""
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
