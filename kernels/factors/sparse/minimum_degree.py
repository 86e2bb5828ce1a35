"""A fill-reducing order: approximate minimum degree (Amestoy, Davis and Duff 1996).

Elimination is simulated on a quotient graph. An eliminated node becomes an *element*, which
stands for the clique of its remaining neighbours. Every other node is a *variable*, whose list
in the pool holds its elements and then the variables that no element covers. Variables with the
same list merge, and `weight` counts the nodes that one stands for.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from ...compiler.functions import inline, kernel, subroutine
from ...compiler.hints import Indices, Layout, OutIndices

NODE = np.dtype([
    ("start", np.int64),  # of its list in the pool
    ("mark", np.int64),  # 0 for an absorbed element; otherwise, see `_measure_elements`
    ("length", np.int32),
    ("elements", np.int32),  # how many entries of a variable's list are elements
    ("weight", np.int32),  # 0 once merged or eliminated; negated while in the pivot's clique
    ("degree", np.int32),  # a bound on a variable's outside degree, or an element's size
    ("next", np.int32), ("previous", np.int32),  # in a degree list; or in a hash bucket, and which
    ("follower", np.int32), ("last", np.int32),  # the chain of nodes merged into this one
])  # fmt: skip
STATE = np.dtype(
    [(name, np.int64) for name in ("ordered", "sparse", "least", "used", "stamp", "fill")]
)
Nodes = Annotated[NDArray[Any], Layout(NODE, 1, writable=True)]
States = Annotated[NDArray[Any], Layout(STATE, 1, writable=True)]
Links = Annotated[NDArray[np.int32], Layout(np.int32, 1, writable=True)]
NONE = -1


@inline
def _link(nodes: Nodes, heads: Links, i: int) -> None:
    node = nodes[i]
    node.next, node.previous = heads[node.degree], NONE
    if node.next != NONE:
        nodes[node.next].previous = i
    heads[node.degree] = i


@inline
def _unlink(nodes: Nodes, heads: Links, node: Any) -> None:
    if node.next != NONE:
        nodes[node.next].previous = node.previous
    if node.previous != NONE:
        nodes[node.previous].next = node.next
    else:
        heads[node.degree] = node.next


@kernel
def begin(
    starts: Indices,
    columns: Indices,
    hub_degree: int,
    states: States,
    nodes: Nodes,
    pool: Links,
    heads: Links,
    order: OutIndices,
) -> None:
    """Set up the zeroed graph. Hubs, whose lists would be scanned at every step, are put last."""
    state = states[0]
    state.sparse, state.stamp = len(nodes), 2
    for i in range(len(nodes)):
        nodes[i].weight = starts[i + 1] - starts[i] <= hub_degree
    for i in range(len(nodes)):
        node = nodes[i]
        if node.weight == 0:
            state.sparse -= 1
            order[state.sparse] = i
            continue
        node.start, node.mark, node.follower, node.last = state.used, 1, NONE, i
        for entry in range(starts[i], starts[i + 1]):
            if columns[entry] != i and nodes[columns[entry]].weight:
                pool[state.used] = columns[entry]
                state.used += 1
        node.length = node.degree = state.used - node.start
        _link(nodes, heads, i)


@inline
def _emit(state: Any, nodes: Nodes, i: int, order: OutIndices) -> None:
    while i != NONE:
        order[state.ordered] = i
        state.ordered += 1
        i = nodes[i].follower


@inline
def _form_clique(state: Any, nodes: Nodes, pool: Links, heads: Links, pivot: Any) -> None:
    """Make the pivot an element, whose list at the pool's end absorbs those of its elements."""
    end, size = state.used, 0
    for k in range(pivot.elements + 1):
        first, stop = pivot.start + pivot.elements, pivot.start + pivot.length
        if k < pivot.elements:
            element = nodes[pool[pivot.start + k]]
            first, stop = element.start, element.start + element.length
            element.mark = element.length = 0
        for entry in range(first, stop):
            node = nodes[pool[entry]]
            if node.weight > 0:
                size += node.weight
                node.weight = -node.weight
                _unlink(nodes, heads, node)
                pool[end] = pool[entry]
                end += 1
    pivot.start, pivot.length, pivot.degree = state.used, end - state.used, size


@inline
def _measure_elements(stamp: int, nodes: Nodes, pool: Links, pivot: Any) -> None:
    """Set the mark of each element that meets the clique to `stamp` plus its weight outside it."""
    for member in range(pivot.start, pivot.start + pivot.length):
        node = nodes[pool[member]]
        for entry in range(node.start, node.start + node.elements):
            element = nodes[pool[entry]]
            if element.mark:
                element.mark = (
                    element.mark if element.mark >= stamp else stamp + element.degree
                ) + node.weight


@inline
def _prune(stamp: int, nodes: Nodes, pool: Links, node: Any, pivot: int) -> tuple[int, int]:
    """Put the pivot in a variable's list for all that it covers. Return the outside degree and a hash."""
    end, degree, total = node.start, 0, 0
    for entry in range(node.start, node.start + node.elements):
        e = pool[entry]
        element = nodes[e]
        if element.mark > stamp:
            pool[end] = e
            end, degree, total = end + 1, degree + element.mark - stamp, total + e
        else:
            element.mark = element.length = 0
    first_variable = end
    for entry in range(node.start + node.elements, node.start + node.length):
        j = pool[entry]
        if nodes[j].weight > 0:
            pool[end] = j
            end, degree, total = end + 1, degree + nodes[j].weight, total + j
    # There is room, since the list has lost the pivot itself or an element that it absorbed.
    pool[end] = pool[first_variable]
    pool[first_variable] = pool[node.start]
    pool[node.start] = pivot
    node.elements, node.length = first_variable - node.start + 1, end - node.start + 1
    return degree, total


@inline
def _is_twin(stamp: int, nodes: Nodes, pool: Links, node: Any, other: Any) -> bool:
    if other.weight == 0 or other.length != node.length or other.elements != node.elements:
        return False
    entry, end = other.start + 1, other.start + other.length
    while entry < end and nodes[pool[entry]].mark == stamp:
        entry += 1
    return entry == end


@inline
def _merge_twins(state: Any, nodes: Nodes, pool: Links, i: int) -> None:
    """Merge the variables with equal lists in the hash bucket that starts at i."""
    while i != NONE:
        node = nodes[i]
        j = node.next if node.weight else NONE
        if j != NONE:
            state.stamp += 1
            for entry in range(node.start + 1, node.start + node.length):
                nodes[pool[entry]].mark = state.stamp
        while j != NONE:
            other = nodes[j]
            if _is_twin(state.stamp, nodes, pool, node, other):
                nodes[node.last].follower, node.last = j, other.last
                node.weight += other.weight
                other.weight = other.length = 0
            j = other.next
        i = node.next


@inline
def _relink(state: Any, nodes: Nodes, pool: Links, heads: Links, pivot: Any) -> None:
    """Give the clique's surviving variables their new degrees, and drop the others from its list."""
    end = pivot.start
    for member in range(pivot.start, pivot.start + pivot.length):
        i = pool[member]
        node = nodes[i]
        if node.weight:
            node.weight = -node.weight
            node.degree = (
                min(node.degree + pivot.degree, state.sparse - state.ordered) - node.weight
            )
            state.least = min(state.least, node.degree)
            _link(nodes, heads, i)
            pool[end] = i
            end += 1
    pivot.length, state.used = end - pivot.start, end


@subroutine
def _eliminate(
    state: Any, nodes: Nodes, pool: Links, heads: Links, buckets: Links, order: OutIndices
) -> int:
    """Eliminate one variable of least degree, and return a measure of the work."""
    while heads[state.least] == NONE:
        state.least += 1
    p, before = heads[state.least], state.ordered
    pivot = nodes[p]
    _unlink(nodes, heads, pivot)
    _emit(state, nodes, p, order)
    pivot.weight, work = 0, 1
    _form_clique(state, nodes, pool, heads, pivot)
    _measure_elements(state.stamp, nodes, pool, pivot)
    for member in range(pivot.start, pivot.start + pivot.length):
        i = pool[member]
        node = nodes[i]
        work += node.length
        degree, total = _prune(state.stamp, nodes, pool, node, p)
        if degree == 0:  # nothing outside the clique: it goes with the pivot, at no cost in fill
            _emit(state, nodes, i, order)
            pivot.degree += node.weight
            node.weight = node.length = 0
        else:
            node.degree, node.previous = (min(node.degree, degree), total & (len(buckets) - 1))
            node.next, buckets[node.previous] = buckets[node.previous], i
    state.stamp += len(nodes)  # past every mark that `_measure_elements` set
    for member in range(pivot.start, pivot.start + pivot.length):
        node = nodes[pool[member]]
        if node.weight and buckets[node.previous] != NONE:
            _merge_twins(state, nodes, pool, buckets[node.previous])
            buckets[node.previous] = NONE
    state.stamp += 1
    state.fill += (state.ordered - before) * pivot.degree
    _relink(state, nodes, pool, heads, pivot)
    return work


@kernel
def advance(
    work: int,
    states: States,
    nodes: Nodes,
    pool: Links,
    heads: Links,
    buckets: Links,
    order: OutIndices,
) -> None:
    """Eliminate until about `work` list entries are scanned, or the pool may be too short."""
    state = states[0]
    while state.ordered < state.sparse and work > 0 and state.used + len(nodes) <= len(pool):
        work -= _eliminate(state, nodes, pool, heads, buckets, order)


@kernel
def compact(states: States, nodes: Nodes, pool: Links, fresh: Links) -> None:
    """Copy the live lists, which never outgrow the graph they started as."""
    end = 0
    for i in range(len(nodes)):
        node = nodes[i]
        for k in range(node.length):
            fresh[end + k] = pool[node.start + k]
        node.start, end = end, end + node.length
    states[0].used = end
