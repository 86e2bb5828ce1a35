"""Ranks, and Kendall's rank correlations, of columns of data that may have ties and NaNs."""

import math

from ...compiler.arena import Arena, new_floats, new_integers, release_gil
from ...compiler.functions import inline, kernel, subroutine
from ...compiler.hints import Indices, Matrix, OutIndices, Table, Vector
from ...compiler.python import tally

_LOGIT_VARIANCE = math.pi**2 / 3


@kernel
def mid_ranks(arena: Arena, columns: Matrix, orders: Table) -> tuple[Table, Matrix, Vector, int]:
    """Twice each value's mean rank from 1, and that rank over one more than its column's values.

    Both are 0 for a NaN. `orders` sort the columns, with NaNs last. Next comes each column's *blur*:
    about the share of its logits' variance that ties hide, or 1 if it does not vary. Last is the
    count of NaNs.
    """
    (dim, count), missing = columns.shape, 0
    ranks, uniforms = new_integers(arena, (dim, count)), new_floats(arena, (dim, count))
    blurs = new_floats(arena, (dim,))
    for k in range(dim):
        first, size, hidden = 0, count, 0.0
        while size and math.isnan(columns[k, orders[k, size - 1]]):
            size -= 1
            ranks[k, orders[k, size]] = 0
        while first < size:
            value, end = columns[k, orders[k, first]], first + 1
            while end < size and columns[k, orders[k, end]] == value:
                end += 1
            for i in range(first, end):
                ranks[k, orders[k, i]] = first + end + 1
            if end - first > 1:
                share, u = (end - first) / size, 0.5 * (first + end) / size
                width = (end - first - 1) / size / (u * (1.0 - u))
                hidden += share * width * width / 12
            first = end
        for i in range(count):
            uniforms[k, i] = ranks[k, i] / (2.0 * size + 2.0)
        varies = size > 0 and ranks[k, orders[k, 0]] < size + 1
        blurs[k] = hidden / _LOGIT_VARIANCE if varies else 1.0
        missing += count - size
    return ranks, uniforms, blurs, missing


@inline
def _count_up_to(tree: Indices, rank: int) -> int:
    total = 0
    while rank:
        total, rank = total + tree[rank], rank & (rank - 1)
    return total


@subroutine
def _concordance(
    ranks: Table, orders: Table, a: int, b: int, tree: OutIndices, equal: OutIndices
) -> tuple[float, float]:
    """Return the mean concordance of the pairs of rows that neither column ties, and their share.

    In the order of column a, a Fenwick tree counts the lower ranks in column b.
    """
    for i in range(len(tree)):
        tree[i], equal[i] = 0, 0
    count, first, seen, score, untied = ranks.shape[1], 0, 0, 0, 0
    while first < count and ranks[a, orders[a, first]]:
        end = first
        while end < count and ranks[a, orders[a, end]] == ranks[a, orders[a, first]]:
            rank = ranks[b, orders[a, end]] // 2  # still distinct for distinct values
            if rank:
                score = score + 2 * _count_up_to(tree, rank - 1) + equal[rank] - seen
                untied = untied + seen - equal[rank]
            end += 1
        for i in range(first, end):
            rank = ranks[b, orders[a, i]] // 2
            if rank:
                seen += 1
                equal[rank] += 1
            while 0 < rank < len(tree):
                tree[rank] += 1
                rank += rank & -rank
        first = end
    return score / untied, untied / (0.5 * seen * (seen - 1))


@kernel
def concordances(arena: Arena, ranks: Table, orders: Table) -> tuple[Matrix, Matrix]:
    """Return Goodman and Kruskal's gammas, which without ties are Kendall's taus, and untied shares.

    Each is over the rows that have both columns. A gamma is NaN if either is constant there.
    """
    (dim, count), operations = ranks.shape, 0.0
    gammas, shares = new_floats(arena, (dim, dim)), new_floats(arena, (dim, dim))
    tree, equal = new_integers(arena, (count + 1,)), new_integers(arena, (count + 1,))
    release_gil(arena)
    for a in range(dim):
        gammas[a, a] = shares[a, a] = 1.0
        for b in range(a):
            operations = tally(operations + 200 * count)
            gamma, share = _concordance(ranks, orders, a, b, tree, equal)
            gammas[a, b] = gammas[b, a] = gamma
            shares[a, b] = shares[b, a] = share
    return gammas, shares
