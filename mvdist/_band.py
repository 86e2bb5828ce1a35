"""A sparse precision, factored within its band (Rue 2001, "Fast sampling of GMRFs")."""

import math

import numpy as np

from . import _symmetric
from ._checks import Array, IndexArray
from ._driver import Task
from .kernels import band, gmrf, patterns
from .kernels.options import compiled

_NARROW = 8  # a solve within this band costs far less than its normals, so no order could help
_PIECE_FLOPS = 5e7  # between chances for Ctrl-C


def _bandwidth(matrix: _symmetric.Compressed, position: IndexArray) -> int:
    return int((position[matrix.rows] - position[matrix.columns]).max())


def narrowest_order(matrix: _symmetric.Compressed) -> tuple[IndexArray, int]:
    """Each node's position, in the given order or a narrower one, and the bandwidth there."""
    given = np.arange(matrix.size)
    width = _bandwidth(matrix, given)
    if width <= _NARROW:
        return given, width
    order, position = np.empty_like(given), np.empty_like(given)
    compiled(patterns.narrow_order)(matrix.starts, matrix.columns, np.zeros_like(given), order)
    position[order] = given
    return min((given, width), (position, _bandwidth(matrix, position)), key=lambda pair: pair[1])


class BandFactor:
    """L with ``L L' = Q``, once node i is moved to ``position[i]``."""

    def __init__(self, matrix: _symmetric.Compressed) -> None:
        from scipy.linalg import lapack

        self.position, width = narrowest_order(matrix)
        rows, columns = self.position[matrix.rows], self.position[matrix.columns]
        self._band = np.zeros((matrix.size, width + 1))
        self._band[np.minimum(rows, columns), abs(rows - columns)] = matrix.values
        self.definite = lapack.dpbtrf(self._band.T, lower=True, overwrite_ab=True)[1] == 0

    @property
    def logdet(self) -> float:
        return 2 * float(np.log(self._band[:, 0]).sum())

    def solve(self, b: Array) -> Array:
        """Q^-1 applied to each row of `b`."""
        from scipy.linalg import lapack

        ordered = np.empty(b.shape)
        ordered[:, self.position] = b
        solved = lapack.dpbtrs(self._band.T, ordered.T, lower=True, overwrite_b=True)[0]
        return solved.T[:, self.position]

    def variances(self) -> Array:
        nodes, width = self._band.shape
        inverse, piece = np.zeros((nodes, width)), math.ceil(_PIECE_FLOPS / width**2)
        for end in range(nodes, 0, -piece):
            compiled(band.invert_within_band)(
                self._band, max(0, end - piece), end, inverse, np.empty(width)
            )
        return inverse[self.position, 0]

    def sampler(self, mean: Array) -> Task:
        nodes, width = self._band.shape
        parameters = (mean, self.position, self._band)
        return Task(
            band.draw_banded, parameters, gmrf.scratch_rows(nodes), nodes * (1.5 + 0.05 * width), 32
        )
