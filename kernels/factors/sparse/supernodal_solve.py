"""Solves with a supernodal factor."""

from typing import NamedTuple

from ...compiler.functions import implements, inline
from ...compiler.hints import Indices, Table, Tile, Vector
from ...compiler.memory import read, read_index
from ...compiler.vectors import fma
from .field import back_substitute, forward_substitute
from .symbolic import extent

_GROUP = 4  # columns that share each load of x


class Supernodal(NamedTuple):
    """See `symbolic`."""

    layout: Table
    rows: Indices
    values: Vector


@inline
def _subtract_below(
    rows: Indices, listed: int, values: Vector, panel: int, height: int, j: int, x: Tile, s: int
) -> None:
    """Apply the rows below columns j to j + 3 of a panel to those columns' x."""
    first, column = read_index(rows, listed + j), panel + j * height
    a, b, c, d = x[first, s], x[first + 1, s], x[first + 2, s], x[first + 3, s]
    for back in range(height - j - _GROUP):
        i = height - 1 - back
        known = x[read_index(rows, listed + i), s]
        a = fma(-read(values, column + i), known, a)
        b = fma(-read(values, column + height + i), known, b)
        c = fma(-read(values, column + 2 * height + i), known, c)
        d = fma(-read(values, column + 3 * height + i), known, d)
    x[first, s], x[first + 1, s], x[first + 2, s], x[first + 3, s] = a, b, c, d


@inline
def _finish_column(
    rows: Indices, listed: int, values: Vector, column: int, j: int, end: int, x: Tile
) -> None:
    """Solve for column j of a panel, from its rows up to `end`. Two sums halve the wait for each."""
    own, inverse = read_index(rows, listed + j), 1.0 / read(values, column + j)
    for s in range(x.strips):
        total, other, i = x[own, s], 0.0 * x[own, s], end - 1
        while i > j + 1:
            other = fma(-read(values, column + i), x[read_index(rows, listed + i), s], other)
            total = fma(
                -read(values, column + i - 1), x[read_index(rows, listed + i - 1), s], total
            )
            i -= 2
        # With no row left over, this reads the diagonal and gives it no weight.
        last = read(values, column + i) * (i - j)
        x[own, s] = fma(-last, x[read_index(rows, listed + i), s], total + other) * inverse


@implements(back_substitute)
def _back_substitute(triangle: Supernodal, x: Tile) -> None:
    """Sums run upwards, so that only their last terms wait for the latest results."""
    layout, rows, values = triangle
    for back in range(len(layout) - 1):
        _, j, listed, height, panel = extent(layout, len(layout) - 2 - back)
        while j >= _GROUP:
            for s in range(x.strips):
                _subtract_below(rows, listed, values, panel, height, j - _GROUP, x, s)
            for k in range(1, _GROUP + 1):
                _finish_column(rows, listed, values, panel + (j - k) * height, j - k, j, x)
            j -= _GROUP
        while j:
            j -= 1
            _finish_column(rows, listed, values, panel + j * height, j, height, x)


@implements(forward_substitute)
def _forward_substitute(triangle: Supernodal, x: Tile) -> None:
    """It skips zeros, which most of a unit vector's solve is."""
    layout, rows, values = triangle
    for supernode in range(len(layout) - 1):
        first, width, listed, height, panel = extent(layout, supernode)
        for j in range(width):
            if x[first + j] != 0.0:
                column = panel + j * height
                value = x[first + j] = x[first + j] / read(values, column + j)
                for i in range(j + 1, height):
                    row = read_index(rows, listed + i)
                    x[row] = fma(-read(values, column + i), value, x[row])
