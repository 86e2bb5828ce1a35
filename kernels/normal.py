"""Standard normal variates, by the transform of Box and Muller (1958). They reach 8.57 sigma."""

import math

from .bits import uniform
from .coefficients import COS, SIN
from .elementary import SIGN_BIT, log
from .options import inline, subroutine
from .simd import Floats, Words, as_floats, as_words, polynomial, sqrt, where
from .tiles import Tile


@inline
def radius(word: Words) -> Floats:
    return sqrt(-2.0 * log(uniform(word)))


@inline
def rotate(length: Floats, word: Words) -> tuple[Floats, Floats]:
    """The point at the given distance in a uniform direction.

    The top 52 bits give an angle within pi/4 of an axis, where short polynomials are exact to
    rounding. The two lowest bits choose among the four half-axes.
    """
    angle = (uniform(word) - 0.5) * (math.pi / 2)
    square = angle * angle
    signed = as_floats(as_words(length) ^ (word << 63))
    sine, cosine = signed * angle * polynomial(square, SIN), signed * polynomial(square, COS)
    swap = (word << 62) >= SIGN_BIT
    return where(swap, sine, cosine), where(swap, cosine, sine)


@subroutine
def to_normals(tile: Tile) -> None:
    """Turn a tile of words, with an even number of rows, into standard normals."""
    for pair in range(tile.rows // 2):
        first, second = 2 * pair * tile.strips, (2 * pair + 1) * tile.strips
        # Two short loops let the CPU overlap more iterations than one long loop would.
        for s in range(tile.strips):
            tile[first + s] = radius(as_words(tile[first + s]))
        for s in range(tile.strips):
            tile[first + s], tile[second + s] = rotate(tile[first + s], as_words(tile[second + s]))


@inline
def even(count: int) -> int:
    """The rows that `count` normals take."""
    return count + (count & 1)
