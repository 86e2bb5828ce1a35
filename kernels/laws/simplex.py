"""Parameter checks in one pass. They say only whether all is well; the caller finds out why not."""

import math

from ..compiler.memory import read, write
from ..compiler.options import Matrix, OutVector, inline, kernel
from ..maths.elementary import add_exactly

MAX_TRIALS = 2**53  # beyond it, float64 cannot count
# Bounds on df and on sum(alpha). They leave room to square, invert and take log-gammas.
SMALLEST, LARGEST = 1e-300, 1e300
_FLOAT32_EPS = 2.0**-23


@inline
def sum_tolerance(dim: int) -> float:
    """How far a sum may miss 1: float32 rounding, which a later cast to float64 keeps."""
    return _FLOAT32_EPS * (2 + math.sqrt(dim))


@kernel
def least_weight(weights: Matrix, low: float, high: float, sums: OutVector) -> float:
    """Sum each row, and return the least entry; or -1 if one is negative or a sum out of range."""
    rows, columns = weights.shape
    least, valid = math.inf, True
    for row in range(rows):
        total = lost = 0.0
        for k in range(row * columns, (row + 1) * columns):
            weight = read(weights, k)
            least = weight if weight < least else least
            total, lost = add_exactly(total, lost, weight)  # many tiny weights must not vanish
        write(sums, row, total + lost)
        valid &= (total + lost >= low) & (total + lost <= high)
    return least if valid and least >= 0.0 else -1.0
