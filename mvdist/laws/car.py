"""Conditional autoregressions on a graph of neighbours (Besag, York and Mollié 1991)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import graphs
from .._core import checks, labelling
from .._core.checks import Array
from .._factors.sparse import symmetric
from .._factors.sparse.constraints import NO_GROUP, Groups, Sums
from .._factors.sparse.field import Field, NotDefiniteError
from .gmrf import GMRF, Terms


def _precision(graph: Any, tau: Any, rho: float) -> Any:
    from scipy.sparse import diags_array

    degrees = graph.sum(axis=1)
    precision = diags_array(np.where(degrees > 0, degrees, 1.0), format="csr") - rho * graph
    with np.errstate(over="ignore"):  # and then the matrix is refused
        precision.data *= np.repeat(tau, np.diff(precision.indptr)) if np.ndim(tau) else tau
    return precision


def _tau(value: float) -> float:
    tau = checks.scalar("tau", value)
    if tau <= 0:
        raise ValueError(f"tau must be positive, but is {tau}")
    return tau


def car_precision(W: Any, tau: float, rho: float) -> Any:
    """``tau * (D - rho * W)``, where the diagonal D holds W's row sums, or 1 for an island.

    It is dense if `W` is, and otherwise a CSR array. It is positive definite for ``abs(rho) < 1``.

    Examples
    --------
    >>> car_precision([[0, 1], [1, 0]], tau=2.0, rho=0.5)
    array([[ 2., -1.],
           [-1.,  2.]])
    """
    _, (W,) = labelling.match({"W": W}, "W")
    precision = _precision(graphs.weights(W), _tau(tau), checks.scalar("rho", rho))
    return precision if symmetric.is_sparse(graphs.unwrapped(W)) else precision.toarray()


class CAR(GMRF):
    """The proper conditional autoregression: a GMRF with precision ``tau * (D - rho * W)``.

    Parameters
    ----------
    W : array_like, scipy.sparse or libpysal weights, shape (n, n)
        Symmetric, non-negative weights with a zero diagonal. D holds their row sums. A node
        without neighbours is independent of the others, with variance ``1 / tau``.
    tau : float
        Positive.
    rho : float
        Below 1. Any value above -1 is valid, and on some graphs lower ones are too.
    mean : array_like, shape (n,), optional

    Examples
    --------
    >>> from mvdist.graphs import from_edges
    >>> CAR(from_edges([0, 0, 0], [1, 2, 3]), tau=1.0, rho=0.8).var.round(3)
    array([0.926, 1.593, 1.593, 1.593])
    """

    def __init__(self, W: Any, tau: float, rho: float, mean: ArrayLike | None = None) -> None:
        tau, rho = _tau(tau), checks.scalar("rho", rho)
        if rho >= 1:
            raise ValueError(f"rho must be below 1, but is {rho}; for rho = 1, use ICAR")
        labels, (W, mean) = labelling.match({"W": W, "mean": mean}, "W")
        try:
            super().__init__(
                _precision(graphs.weights(W), tau, rho),
                checks.numbers("mean", mean) if mean is not None else None,
            )
            self._labels = labels
        except NotDefiniteError:
            advice = "for rho = 1, use ICAR" if rho > 0 else "any rho between -1 and 1 does"
            raise ValueError(
                f"rho must leave the precision positive definite, but is {rho}; {advice}"
            ) from None


class ICAR(GMRF):
    """The intrinsic autoregression, with precision ``tau * (D - W)``, summing to zero in each component.

    Draws are exact, and the density is normalised on that subspace.

    Parameters
    ----------
    W : array_like, scipy.sparse or libpysal weights, shape (n, n)
        As for `CAR`. A node without neighbours has variance ``1 / tau``, and no constraint.
    tau : float, optional
        Positive.
    scale : bool, optional
        Multiply each component's precision by its scaling factor, as BYM2 does, so that the
        geometric mean of its variances is ``1 / tau`` (Riebler et al. 2016).

    Examples
    --------
    >>> from mvdist.graphs import from_edges
    >>> ICAR(from_edges([0, 1, 3], [1, 2, 4])).var.round(3)
    array([0.556, 0.222, 0.556, 0.25 , 0.25 ])
    """

    def __init__(self, W: Any, tau: float = 1.0, *, scale: bool = False) -> None:
        from scipy.sparse.csgraph import connected_components

        self._labels, (W,) = labelling.match({"W": W}, "W")
        self._tau, graph = _tau(tau), graphs.weights(W)
        # SciPy numbers components in the order of their first nodes.
        self._components = connected_components(graph, directed=False)[1].astype(np.int64)
        groups = Groups(np.where(np.diff(graph.indptr) > 0, self._components, NO_GROUP))
        try:
            field = Field(symmetric.precision(_precision(graph, self._tau, 1.0)), groups)
        except NotDefiniteError:
            weakest = f"{graph.data.min():g} beside {graph.data.max():g}"
            raise ValueError(
                f"W must not hang together by links too weak for float64, such as {weakest}"
            ) from None
        self._scaling_factors = self._geometric_means(field) if scale else None
        if self._scaling_factors is not None:
            taus = self._tau * self._scaling_factors[self._components]
            field = Field(symmetric.precision(_precision(graph, taus, 1.0)), groups, field)
        self._set_up(field, Terms(sums=Sums(groups, np.zeros(len(groups)))))

    def _geometric_means(self, field: Field) -> Array:
        logs = np.bincount(self._components, np.log(field.variances[0] * self._tau))
        sizes = np.bincount(self._components)
        return np.where(sizes > 1, np.exp(logs / sizes), 1.0)

    @property
    def scaling_factors(self) -> Array:
        """For each component, by its first node, the geometric mean variance at tau 1, unscaled."""
        factors = self._scaling_factors
        return self._geometric_means(self._field) if factors is None else factors.copy()
