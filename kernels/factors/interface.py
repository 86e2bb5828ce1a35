"""What the elliptical laws and copulas ask of a covariance matrix S.

A factor is a record with a field `dim`, and with `plan` and some of these operations. One that is
drawn from needs `colour`. One that gives a density needs `measure` and `log_peak`.
"""

from typing import Any

from ..blocks import Block, store_shifted
from ..compiler.functions import generic, inline
from ..compiler.hints import Factor, Floats, Matrix, OutRows, Tile
from ..compiler.vectors import floats, fma

OFF_SUPPORT = -1.0


@generic
def normal_count(factor: Factor) -> int:
    """The standard normals behind a draw."""
    return factor.dim


@generic
def colour(factor: Factor, block: Any, z: Tile) -> Tile:
    """Draws with covariance S, from the first `normal_count` rows of z, which it may overwrite."""
    raise NotImplementedError


@generic
def store_coloured(factor: Factor, block: Any, loc: Matrix, z: Tile, out: OutRows) -> None:
    """Store loc plus the draws. A factor may do it in fewer passes, with the same rounding."""
    store_shifted(block, loc, colour(factor, block, z), out)


@generic
def measure(factor: Factor, block: Block, x: Tile, q: Tile) -> None:
    """Put x' S^-1 x in q, or `OFF_SUPPORT` where x is not in the range of S. It may overwrite x."""
    raise NotImplementedError


@generic
def log_peak(factor: Factor, block: Block, strip: int) -> Floats:
    """The log-density of the normal law at its mean."""
    raise NotImplementedError


@generic
def rank(factor: Factor, block: Block, strip: int) -> Floats:
    return floats(factor.dim)


@inline
def squared_length(x: Tile, s: int) -> Floats:
    total = floats(0.0)
    for k in range(x.rows):
        total = fma(x[k, s], x[k, s], total)
    return total
