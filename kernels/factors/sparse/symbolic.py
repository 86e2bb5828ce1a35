"""The structure of a sparse Cholesky factor, from the matrix's pattern and an order.

Column j of the factor is node ``order[j]``, and node i is column ``position[i]``. A *supernode*
is a run of columns stored as one dense, column-major panel. Row s of the `layout` table gives
its first column, where its list of rows starts, and where its panel starts; one more row ends
the table. A supernode's rows are its own columns, and then the rest in increasing order.
"""

from typing import NamedTuple

from ...compiler.functions import inline, kernel
from ...compiler.hints import Indices, OutIndices, OutTable, Table
from ...compiler.memory import read_index, write

COLUMN, ROWS, VALUES = 0, 1, 2
NONE = -1
WIDEST = 96  # columns of a supernode: wide enough to amortise a scatter, and a strip fits in L1
# A supernode may store zeros for up to this share of its entries, to be wider.
_ZEROS = 0.15


class Supernodes(NamedTuple):
    order: Indices
    position: Indices
    owner: Indices  # the supernode of each column
    layout: Table
    rows: Indices


class Supernode(NamedTuple):
    first: int  # column
    width: int
    listed: int  # where its rows start in the list of all rows
    height: int
    panel: int  # where its values start


@inline
def extent(layout: Table, s: int) -> Supernode:
    first, listed = layout[s, COLUMN], layout[s, ROWS]
    width, height = layout[s + 1, COLUMN] - first, layout[s + 1, ROWS] - listed
    return Supernode(first, width, listed, height, layout[s, VALUES])


@kernel
def elimination_tree(
    starts: Indices,
    columns: Indices,
    order: Indices,
    position: OutIndices,
    parent: OutIndices,
    ancestor: OutIndices,
) -> None:
    """Liu (1986), with path compression."""
    for j in range(len(order)):
        position[order[j]] = j
    for j in range(len(order)):
        parent[j] = ancestor[j] = NONE
        for entry in range(starts[order[j]], starts[order[j] + 1]):
            i = read_index(position, read_index(columns, entry))
            while NONE < i < j:
                above = read_index(ancestor, i)
                write(ancestor, i, j)
                if above == NONE:
                    write(parent, i, j)
                i = above


@kernel
def postorder(parent: Indices, sizes: OutIndices, label: OutIndices) -> None:
    """Relabel so that each subtree is a run that ends at its root. `sizes` starts at 1."""
    for j in range(len(parent)):
        if parent[j] != NONE:
            sizes[parent[j]] += sizes[j]
    unused = len(parent)
    for j in range(len(parent) - 1, -1, -1):
        # Once j is labelled, sizes[j] becomes the end of the labels left for its other children.
        if parent[j] == NONE:
            label[j], unused = unused - 1, unused - sizes[j]
        else:
            label[j] = sizes[parent[j]] - 1
            sizes[parent[j]] -= sizes[j]
        sizes[j] = label[j]


@kernel
def column_counts(
    starts: Indices, columns: Indices, order: Indices, position: Indices, parent: Indices,
    previous: OutIndices, ancestor: OutIndices, counts: OutIndices,
) -> None:  # fmt: skip
    """Entries in each column, for a postordered tree (Gilbert, Ng and Peyton 1994).

    Row i of the factor is a subtree. Weights of +1 at its entries, and -1 where their paths meet
    and above i, sum to 1 under exactly its nodes. `previous` starts at NONE, `ancestor` at each
    column's own number, and `counts` at 0.
    """
    for j in range(len(order)):
        for entry in range(starts[order[j]], starts[order[j] + 1]):
            i = read_index(position, read_index(columns, entry))
            if i >= j:
                counts[j] += 1
                meeting = previous[i]
                if meeting != NONE:
                    while ancestor[meeting] != meeting:
                        ancestor[meeting] = ancestor[ancestor[meeting]]
                        meeting = ancestor[meeting]
                    counts[meeting] -= 1
                previous[i] = j
        if parent[j] != NONE:
            ancestor[j] = parent[j]
            counts[parent[j]] += counts[j] - 1


@kernel
def find_supernodes(parent: Indices, counts: Indices, owner: OutIndices, layout: OutTable) -> int:
    """Fill the zeroed `layout`, and each column's supernode. Return the number of supernodes."""
    s = first = entries = 0
    for j in range(len(parent)):
        owner[j], width, entries = s, j + 1 - first, entries + counts[j]
        if parent[j] == j + 1 and width < WIDEST:
            stored = (width + 1) * counts[j + 1] + width * (width + 1) // 2
            if stored - (entries + counts[j + 1]) <= _ZEROS * stored:
                continue
        height = width - 1 + counts[j]
        layout[s + 1, COLUMN], layout[s + 1, ROWS] = j + 1, layout[s, ROWS] + height
        layout[s + 1, VALUES] = layout[s, VALUES] + height * width
        s, first, entries = s + 1, j + 1, 0
    return s


@kernel
def list_rows(
    starts: Indices, columns: Indices, order: Indices, position: Indices, parent: Indices,
    owner: Indices, layout: Table, ends: OutIndices, rows: OutIndices,
) -> None:  # fmt: skip
    """Add each row to the supernodes on the paths from its entries up to its own."""
    for i in range(len(order)):
        own = owner[i]
        if i == layout[own, COLUMN]:
            ends[own] = layout[own, ROWS]
        rows[ends[own]] = i
        ends[own] += 1
        for entry in range(starts[order[i]], starts[order[i] + 1]):
            j = read_index(position, read_index(columns, entry))
            while j < i and rows[ends[owner[j]] - 1] != i:
                s = owner[j]
                rows[ends[s]] = i
                ends[s] += 1
                j = parent[layout[s + 1, COLUMN] - 1]
