"""The left-looking supernodal Cholesky factorisation (Ng and Peyton 1993), and selected inversion.

Products run on whole vectors, past the ends of columns, and their spare results are dropped. So
every array of values ends with `PADDING` more entries.
"""

import math

from ...compiler.memory import load, read, read_index, store, write
from ...compiler.options import (
    Indices,
    OutIndices,
    OutTable,
    OutVector,
    Table,
    Vector,
    inline,
    kernel,
    subroutine,
)
from ...compiler.vectors import LANES, Floats, fma
from ..products import PANEL, panel_sums
from .symbolic import NONE, extent

GROUP = PANEL  # columns a product makes at once
PADDING = LANES + GROUP
# Columns of the queue table: the first supernode that waits to update this one, the next that
# waits for the same one as this, and the first of this one's rows that it has not yet applied.
_WAITING, _NEXT, _CURSOR = 0, 1, 2


@inline
def _keep(found: tuple[Floats, ...], sums: OutVector) -> None:
    for c in range(GROUP):
        store(sums, c * LANES, found[c])


@subroutine
def _subtract(
    values: OutVector,
    source: int,
    step: int,
    depth: int,
    rows: int,
    columns: int,
    places: Indices,
    target: int,
    height: int,
    sums: OutVector,
) -> None:
    """Subtract S S[:columns]', for the `rows` by `depth` matrix S, at the `places` of a panel."""
    for strip in range((rows + LANES - 1) // LANES):
        i, count = strip * LANES, min(LANES, rows - strip * LANES)
        top = read_index(places, i)
        together = count == LANES and read_index(places, i + count - 1) - top == LANES - 1
        for group in range((min(columns, i + count) + GROUP - 1) // GROUP):
            j = group * GROUP
            _keep(panel_sums(values, source + i, step, values, source + j, step, 1, depth), sums)
            for c in range(min(GROUP, columns - j)):
                column = target + read_index(places, j + c) * height
                if together:
                    store(values, column + top, load(values, column + top) - load(sums, c * LANES))
                    continue
                for r in range(count):
                    at = column + read_index(places, i + r)
                    write(values, at, read(values, at) - read(sums, c * LANES + r))


@inline
def _add_multiple(values: OutVector, target: int, scale: float, source: int, count: int) -> None:
    for i in range(count):
        write(values, target + i, fma(scale, read(values, source + i), read(values, target + i)))


@subroutine
def _factor_panel(
    values: OutVector, panel: int, width: int, height: int, identity: Indices, sums: OutVector
) -> bool:
    for j in range(width):
        first, corner = j - j % GROUP, panel + j * height + j
        if j and j == first:
            _subtract(
                values,
                panel + j,
                height,
                j,
                height - j,
                min(GROUP, width - j),
                identity,
                corner,
                height,
                sums,
            )
        for k in range(first, j):
            source = panel + k * height + j
            _add_multiple(values, corner, -read(values, source), source, height - j)
        pivot = read(values, corner)
        if not pivot > 0.0:
            return False
        write(values, corner, math.sqrt(pivot))
        inverse = 1.0 / math.sqrt(pivot)
        for i in range(corner + 1, corner + height - j):
            write(values, i, read(values, i) * inverse)
    return True


@inline
def _enqueue(
    layout: Table, rows: Indices, owner: Indices, s: int, cursor: int, queue: OutTable
) -> None:
    """Make supernode s wait for the one that owns its row at `cursor`, if it has such a row."""
    _, _, listed, height, _ = extent(layout, s)
    if cursor < height:
        later = owner[rows[listed + cursor]]
        queue[s, _CURSOR], queue[s, _NEXT], queue[later, _WAITING] = (
            cursor,
            queue[later, _WAITING],
            s,
        )


@kernel
def factor(
    begin: int, end: int, starts: Indices, columns: Indices, entries: Vector,
    order: Indices, position: Indices, owner: Indices, layout: Table, rows: Indices, identity: Indices,
    queue: OutTable, place: OutIndices, places: OutIndices, sums: OutVector, values: OutVector,
) -> bool:  # fmt: skip
    """Compute supernodes `begin` to `end` in the zeroed `values`. `queue` starts at NONE."""
    for s in range(begin, end):
        first, width, listed, height, panel = extent(layout, s)
        for i in range(height):
            write(place, read_index(rows, listed + i), i)
        for j in range(width):
            for entry in range(starts[order[first + j]], starts[order[first + j] + 1]):
                i = read_index(position, read_index(columns, entry))
                if i >= first + j:
                    write(values, panel + j * height + read_index(place, i), read(entries, entry))
        earlier = queue[s, _WAITING]
        while earlier != NONE:
            _, depth, its_rows, step, its_panel = extent(layout, earlier)
            cursor, following, shared = queue[earlier, _CURSOR], queue[earlier, _NEXT], 0
            for i in range(step - cursor):
                row = read_index(rows, its_rows + cursor + i)
                write(places, i, read_index(place, row))
                shared += row < first + width
            _subtract(
                values,
                its_panel + cursor,
                step,
                depth,
                step - cursor,
                shared,
                places,
                panel,
                height,
                sums,
            )
            _enqueue(layout, rows, owner, earlier, cursor + shared, queue)
            earlier = following
        if not _factor_panel(values, panel, width, height, identity, sums):
            return False
        _enqueue(layout, rows, owner, s, width, queue)
    return True


@inline
def _find(rows: Indices, low: int, high: int, row: int) -> int:
    while read_index(rows, low) != row:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if read_index(rows, middle) <= row else (low, middle - 1)
    return low


@subroutine
def _gather_known(
    layout: Table,
    rows: Indices,
    owner: Indices,
    s: int,
    inverse: Vector,
    places: OutIndices,
    front: OutVector,
) -> None:
    """Copy the covariances among the rows below supernode s into its square `front`."""
    _, width, listed, height, _ = extent(layout, s)
    later = s
    for j in range(width, height):
        column = read_index(rows, listed + j)
        first, _, its_rows, step, panel = extent(layout, owner[column])
        if owner[column] != later:
            later, at = owner[column], its_rows + column - first - 1
            for i in range(j, height):
                at = _find(rows, at + 1, its_rows + step - 1, read_index(rows, listed + i))
                write(places, i, at - its_rows)
        for i in range(j, height):
            value = read(inverse, panel + (column - first) * step + read_index(places, i))
            write(front, j * height + i, value)
            write(front, i * height + j, value)


@inline
def _dot(left: Vector, at: int, right: Vector, start: int, count: int) -> float:
    """In four sums, which do not wait for each other."""
    a = b = c = d = 0.0
    for k in range(0, count - 3, 4):
        a = fma(read(left, at + k), read(right, start + k), a)
        b = fma(read(left, at + k + 1), read(right, start + k + 1), b)
        c = fma(read(left, at + k + 2), read(right, start + k + 2), c)
        d = fma(read(left, at + k + 3), read(right, start + k + 3), d)
    for k in range(count - count % 4, count):
        a = fma(read(left, at + k), read(right, start + k), a)
    return (a + b) + (c + d)


@subroutine
def _extend_front(
    values: Vector, panel: int, height: int, low: int, high: int, sums: OutVector, front: OutVector
) -> None:
    """Add columns `low` to `high` to the covariances in `front`, from Z L = L'^-1."""
    for i in range(high, height, LANES):
        gap = height if high - low == GROUP else 0
        for j in range(low, high, GROUP if gap else 1):
            _keep(
                panel_sums(
                    front,
                    high * height + i,
                    height,
                    values,
                    panel + j * height + high,
                    1,
                    gap,
                    height - high,
                ),
                sums,
            )
            for c in range(GROUP if gap else 1):
                for r in range(min(LANES, height - i)):
                    write(front, (j + c) * height + i + r, read(sums, c * LANES + r))
    for j in range(high - 1, low - 1, -1):
        column, inverse = panel + j * height, 1.0 / read(values, panel + j * height + j)
        for k in range(j + 1, high):
            _add_multiple(
                front, j * height + high, read(values, column + k), k * height + high, height - high
            )
        for i in range(height - 1, j - 1, -1):
            total = read(front, j * height + i)
            if i < high:
                total = _dot(front, i * height + j + 1, values, column + j + 1, height - j - 1)
            value = ((inverse if i == j else 0.0) - total) * inverse
            write(front, j * height + i, value)
            write(front, i * height + j, value)


@kernel
def invert_within_pattern(
    begin: int, end: int, owner: Indices, layout: Table, rows: Indices, values: Vector,
    places: OutIndices, sums: OutVector, front: OutVector, inverse: OutVector,
) -> None:  # fmt: skip
    """The covariance Z on the factor's pattern, last supernode first (Takahashi, Fagan and Chen 1973)."""
    for s in range(end - 1, begin - 1, -1):
        _, width, _, height, panel = extent(layout, s)
        _gather_known(layout, rows, owner, s, inverse, places, front)
        for high in range(width, 0, -GROUP):
            _extend_front(values, panel, height, max(0, high - GROUP), high, sums, front)
        for i in range(width * height):
            write(inverse, panel + i, read(front, i))
