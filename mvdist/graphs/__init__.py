"""Neighbourhood graphs, as symmetric matrices of non-negative weights."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks, memory
from .._core.checks import IndexArray
from .._factors.sparse.symmetric import Compressed, is_sparse
from . import _inla

__all__ = ["from_edges", "from_num_adj", "grid_adjacency", "read_inla"]
_VALUES_A_NODE = 40  # what the simplest field needs, so a graph too large for any is refused early


def unwrapped(W: Any) -> Any:
    """The matrix inside libpysal's weights, or `W` itself."""
    return W.sparse if is_sparse(getattr(W, "sparse", None)) else W


def weights(W: Any) -> Any:
    """`W` as a CSR array, once it is known to be a graph of neighbours."""
    graph = Compressed.of("W", unwrapped(W))
    graph.require(graph.rows != graph.columns, "W", "have no self-loops", "; set its diagonal to 0")
    graph.require(
        graph.values > 0, "W", "have no negative weights", "; pass the weights, not a precision"
    )
    mirrored = graph.transposed_values()
    if not np.array_equal(graph.values, mirrored):
        graph = graph.symmetrised("W", mirrored, graph.values, _asymmetry_advice(graph, mirrored))
    return graph.to_scipy()


def _asymmetry_advice(graph: Compressed, mirrored: checks.Array) -> str:
    if not mirrored.all():
        return "; some links run one way, as nearest neighbours do, so use (W + W.T) > 0"
    if np.allclose(np.bincount(graph.rows, graph.values)[graph.rows], 1):
        return "; it is row-standardised, so use the weights from before that, such as W > 0"
    return "; use (W + W.T) / 2"


def _linked(i: IndexArray, j: IndexArray, nodes: int) -> Any:
    """The 0/1 matrix with a link from each i to its j."""
    from scipy.sparse import csr_array

    graph = csr_array((np.ones(len(i)), (i, j)), (nodes, nodes))
    graph.data[:] = 1
    return graph


def _node_numbers(name: str, value: ArrayLike) -> IndexArray:
    numbers = checks.counts(name, value)
    if numbers.ndim != 1:
        raise ValueError(f"{name} must be one list of numbers, but has shape {numbers.shape}")
    return numbers


def from_edges(i: ArrayLike, j: ArrayLike, n: int | None = None) -> Any:
    """The 0/1 CSR array that joins each node ``i[k]`` to ``j[k]``.

    Nodes are numbered from 0, and an edge may be given once or both ways. Pass `n`, the number
    of nodes, if the last ones may have no neighbours.

    Examples
    --------
    >>> from_edges([0, 1], [1, 2], n=4).sum(axis=1)
    array([1., 2., 1., 0.])
    """
    i, j = _node_numbers("i", i), _node_numbers("j", j)
    if len(i) != len(j):
        raise ValueError(f"i and j must have the same length, but have {len(i)} and {len(j)}")
    n = checks.whole_number("n", int(np.r_[i, j].max(initial=-1)) + 1 if n is None else n, 1)
    memory.require(_VALUES_A_NODE * n, f"a field on {n:,} nodes", "; number the nodes 0, 1, 2, ...")
    for name, ends in (("i", i), ("j", j)):
        checks.require(ends < n, name, f"number nodes from 0 to {n - 1}", ends)
    checks.require(i != j, "j", "differ from i, since a node is not its own neighbour", j)
    return _linked(np.r_[i, j], np.r_[j, i], n)


def _from_lists(i: IndexArray, j: IndexArray, nodes: int, base: int, place: Any) -> Any:
    """The graph in which each node i lists its j. ``place(k)`` says where entry k was given."""

    def refuse(faulty: Any, fault: str) -> None:
        if faulty.any():
            k = int(np.argmax(faulty))
            raise ValueError(f"{place(k)}: node {i[k] + base} lists node {j[k] + base}{fault}")

    refuse((j < 0) | (j >= nodes), f", but nodes run from {base} to {nodes - 1 + base}")
    refuse(i == j, ", itself")
    graph = _linked(i, j, nodes)
    if graph.nnz < len(i):
        refuse(
            ~np.isin(np.arange(len(i)), np.unique(i * nodes + j, return_index=True)[1]), " twice"
        )
    if (graph != graph.T).nnz:
        refuse(graph[j, i] == 0, ", which does not list it in turn")
    return graph


def from_num_adj(num: ArrayLike, adj: ArrayLike) -> Any:
    """The 0/1 CSR array for BUGS's form: node k has the next ``num[k]`` entries of `adj` as neighbours.

    Nodes are numbered from 1.

    Examples
    --------
    >>> from_num_adj([1, 2, 1], [2, 1, 3, 2]).toarray()[1]
    array([1., 0., 1.])
    """
    num, adj = _node_numbers("num", num), _node_numbers("adj", adj)
    checks.require_vectors("num", num.shape)
    if (total := num.sum(dtype=np.float64)) != len(adj):
        raise ValueError(f"adj must have sum(num) = {total:.0f} entries, but has {len(adj)}")
    return _from_lists(np.repeat(np.arange(len(num)), num), adj - 1, len(num), 1, "adj[{}]".format)


def read_inla(path: str | os.PathLike[str]) -> Any:
    """The 0/1 CSR array in an INLA graph file, as text or in INLA's binary form.

    The file gives the number of nodes, and then for each node, in any order, its number, how
    many neighbours it has, and their numbers. Nodes are numbered from 0 or from 1. Text after
    a ``#`` is ignored, as is other data after the last record.
    """
    return _from_lists(*_inla.read(path))


def grid_adjacency(
    rows: int, cols: int, *, sparse: bool = False, queen: bool = False, torus: bool = False
) -> Any:
    """The 0/1 matrix of neighbours on a lattice, whose cell (r, c) is node ``r * cols + c``.

    Cells that share a side are neighbours, and with `queen` so are those that share a corner.
    `torus` joins opposite edges. With `sparse`, the result is a CSR array.

    Examples
    --------
    >>> grid_adjacency(2, 3).sum(axis=1)
    array([2., 3., 2., 2., 3., 2.])
    """
    rows, cols = checks.whole_number("rows", rows, 1), checks.whole_number("cols", cols, 1)
    size = rows * cols
    memory.require(_VALUES_A_NODE * size, f"a field on {size:,} nodes")
    memory.require(0 if sparse else size**2, "the dense matrix", "; pass sparse=True")
    row, col = np.divmod(np.arange(size), cols)
    steps = np.array([(0, 1), (1, 0), (1, 1), (1, -1)][: 4 if queen else 2])
    to_row, to_col = row + steps[:, :1], col + steps[:, 1:]
    i, j = np.broadcast_arrays(np.arange(size), to_row % rows * cols + to_col % cols)
    joined = (i != j) & (bool(torus) | ((to_row < rows) & (to_col >= 0) & (to_col < cols)))
    graph = from_edges(i[joined], j[joined], size)
    return graph if sparse else graph.toarray()
