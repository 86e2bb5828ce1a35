"""The Cholesky factorisation with pivoting, which takes d r^2 steps for a matrix of rank r.

See Higham (1990), "Analysis of the Cholesky decomposition of a semi-definite matrix".
"""

import math

from ..compiler.arena import Arena, new_scratch, release_gil
from ..compiler.functions import inline, kernel
from ..compiler.hints import Matrix, OutMatrix, Vector
from ..compiler.python import tally
from ..compiler.vectors import fma

# The pivot is the first variance above this share of the largest. So rounding in the matrix cannot
# break a tie, which would change every draw; and no simple matrix has this ratio itself.
_LARGE_SHARE = 0.7183


@inline
def _pivot(remaining: Vector, noise: float) -> int:
    """-1 if only noise remains."""
    largest = 0.0
    for i in range(len(remaining)):
        largest = max(largest, remaining[i])
    for i in range(len(remaining) if largest > noise else 0):
        if remaining[i] >= _LARGE_SHARE * largest:
            return i
    return -1


@kernel
def unit_columns(
    arena: Arena, matrix: Matrix, inverse_scales: Vector, noise: float, columns: OutMatrix
) -> int:
    """Fill rows of `columns` with the columns of a root at unit diagonal, and return how many.

    It reads only the pivots' rows, so the caller must check the rest of the matrix.
    """
    release_gil(arena)
    dim, operations = len(matrix), 0.0
    remaining = new_scratch(arena, dim)
    for i in range(dim):
        remaining[i] = 1.0 if matrix[i, i] > 0.0 else 0.0
    for rank in range(dim):
        operations, pivot = tally(operations + 4 * dim * rank), _pivot(remaining, noise)
        if pivot < 0:
            return rank
        for i in range(dim):
            columns[rank, i] = matrix[pivot, i] * inverse_scales[pivot] * inverse_scales[i]
        for k in range(rank):
            entry = -columns[k, pivot]
            for i in range(dim):
                columns[rank, i] = fma(entry, columns[k, i], columns[rank, i])
        inverse = 1.0 / math.sqrt(remaining[pivot])
        for i in range(dim):
            value = columns[rank, i] = columns[rank, i] * inverse
            remaining[i] = fma(-value, value, remaining[i])
        remaining[pivot] = 0.0
    return dim
