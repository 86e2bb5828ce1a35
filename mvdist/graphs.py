"""Neighbourhood graphs, as symmetric matrices of non-negative weights."""

from typing import Any

import numpy as np

from . import _checks
from ._symmetric import Compressed, is_sparse


def grid_adjacency(rows: int, cols: int, *, sparse: bool = False) -> Any:
    """The 0/1 matrix of rook neighbours on a lattice, whose cell (r, c) is node ``r * cols + c``.

    Examples
    --------
    >>> grid_adjacency(2, 3).sum(axis=1)
    array([2., 3., 2., 2., 3., 2.])
    """
    from scipy.sparse import csr_array

    rows, cols = _checks.whole_number("rows", rows, 1), _checks.whole_number("cols", cols, 1)
    nodes = np.arange(rows * cols).reshape(rows, cols)
    i = np.concatenate([nodes[:-1].ravel(), nodes[:, :-1].ravel()])
    j = np.concatenate([nodes[1:].ravel(), nodes[:, 1:].ravel()])
    graph = csr_array((np.ones(2 * len(i)), (np.r_[i, j], np.r_[j, i])), (nodes.size, nodes.size))
    return graph if sparse else graph.toarray()


def _weights(W: Any) -> Compressed:
    graph = Compressed.of("W", W)
    graph.require(graph.rows != graph.columns, "W", "have no self-loops", "; set its diagonal to 0")
    graph.require(graph.values > 0, "W", "have no negative weights")
    mirrored = graph.transposed_values()
    if np.array_equal(graph.values, mirrored):
        return graph
    return graph.symmetrised("W", mirrored, graph.values)


def car_precision(W: Any, tau: float, rho: float) -> Any:
    """``tau * (D - rho * W)``, where the diagonal D holds W's row sums, or 1 for an island.

    It is a CSR array if `W` is sparse, and positive definite for ``abs(rho) < 1``.

    Examples
    --------
    >>> car_precision([[0, 1], [1, 0]], tau=2.0, rho=0.5)
    array([[ 2., -1.],
           [-1.,  2.]])
    """
    from scipy.sparse import diags_array

    tau, rho = _checks.scalar("tau", tau), _checks.scalar("rho", rho)
    if tau <= 0:
        raise ValueError(f"tau must be positive, but is {tau}")
    graph = _weights(W).to_scipy()
    degrees = graph.sum(axis=1)
    precision = (tau * (diags_array(np.where(degrees > 0, degrees, 1.0)) - rho * graph)).tocsr()
    return precision if is_sparse(W) else precision.toarray()
