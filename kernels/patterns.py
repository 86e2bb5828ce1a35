"""Walks over the pattern of a sparse matrix in compressed rows."""

from .options import Indices, OutIndices, OutVector, Vector, kernel, subroutine


@kernel
def mirror(
    starts: Indices, columns: Indices, values: Vector, cursors: OutIndices, out: OutVector
) -> None:
    """For the entry at (i, j), write the value at (j, i) if there is one. `cursors` copies `starts`."""
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            j = columns[entry]
            while cursors[j] < starts[j + 1] and columns[cursors[j]] < i:
                cursors[j] += 1
            if cursors[j] < starts[j + 1] and columns[cursors[j]] == i:
                out[entry] = values[cursors[j]]


@subroutine
def _search(
    starts: Indices,
    neighbours: Indices,
    root: int,
    first: int,
    mark: int,
    marks: OutIndices,
    order: OutIndices,
) -> int:
    """List the root's component breadth first from ``order[first]`` on, and return where it ends."""
    order[first], marks[root] = root, mark
    head, end = first, first + 1
    while head < end:
        for entry in range(starts[order[head]], starts[order[head] + 1]):
            if marks[neighbours[entry]] != mark:
                order[end], marks[neighbours[entry]] = neighbours[entry], mark
                end += 1
        head += 1
    return end


@kernel
def narrow_order(
    starts: Indices, neighbours: Indices, marks: OutIndices, order: OutIndices
) -> None:
    """Order nodes by level from a far end of each component (Cuthill and McKee 1969).

    `marks` starts at zero. SciPy's version breaks ties with an unstable sort, whose result
    depends on the CPU, and so would the draws.
    """
    first = 0
    for node in range(len(order)):
        if marks[node] == 0:
            root = node
            for mark in range(
                1, 4
            ):  # two sweeps find an end (George and Liu 1979); the third stays
                end = _search(starts, neighbours, root, first, mark, marks, order)
                root = order[end - 1]
            first = end
