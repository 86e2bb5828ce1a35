"""A centred Gaussian field: a factored sparse precision Q, under sums that are constrained to 0."""

import math
from typing import Any

import numpy as np

from ..._core.checks import Array, IndexArray
from ..._core.lazy import HasLazy, lazy
from ...kernels.compiler.build import compiled
from ...kernels.factors.sparse import patterns, sums
from ...kernels.factors.sparse.patterns import SparseMatrix
from ...kernels.factors.sparse.sums import UNPINNED, Clusters
from ..spectrum import probe
from . import analysis, cholesky
from .constraints import NO_GROUP, Groups
from .symmetric import Compressed, Precision

# An eigenvalue, at unit diagonal, that rounding alone could have lifted from zero.
_SINGULAR_BELOW = 1e-14


class NotDefiniteError(ValueError):
    """A precision that is singular or indefinite."""


class _Layout(HasLazy):
    """What follows from a precision's pattern and the groups alone, and so serves every update."""

    def __init__(self, matrix: Compressed, groups: Groups) -> None:
        self.structure = analysis.analyse(matrix)
        self.clusters = clusters = groups.linked_by(matrix) if groups else groups
        starts = np.append(clusters.firsts, len(clusters.nodes))
        self.record = Clusters(starts, clusters.nodes, 1.0 * (groups.labels != NO_GROUP))

    @lazy
    def sums(self) -> SparseMatrix:
        starts, nodes, forms = self.record
        return SparseMatrix(starts, nodes, forms[nodes])

    @lazy
    def swaps(self) -> IndexArray:
        position = self.structure.position
        held, place, swaps = (np.arange(len(position)) for _ in range(3))
        compiled(patterns.swaps_for)(position, held, place, swaps)
        return swaps


class Field(HasLazy):
    """Each `cluster` of nodes that Q or a group joins has one sum, `a @ x`, over all its groups.

    ``x -= (a @ x) g`` imposes it, for gains g within the cluster, so the cost is linear.

    Where Q leaves a cluster's level free, or nearly so, its factor is that of ``Q + p e e'``, which
    doubles the diagonal entry p of one node e. With F for the inverse of that, ``u = F a`` and
    ``w = F e``, kriging has ``g = u / (a @ u)``. The multiple of ``w - g u[e]`` that is added here
    takes the pin out again, by Sherman and Morrison's formula. So there is no jitter, and for an
    intrinsic Q the correction is exactly a centring.
    """

    layout: _Layout
    gains: Array

    def __init__(
        self, precision: Precision, groups: Groups, previous: "Field | None" = None
    ) -> None:
        self.matrix, self.diagonal = precision.matrix, precision.diagonal
        reusable = previous and self.matrix.has_pattern_of(previous.matrix)
        self.layout = previous.layout if previous and reusable else _Layout(self.matrix, groups)
        self.clusters, self.forms = self.layout.clusters, self.layout.record.forms
        self.log_det_change = 0.0  # from the factor's determinant to that within the sums' plane
        if groups:
            self._factor_under_sums(precision)
        else:
            self._factor(self.matrix, precision)

    def _factor(self, matrix: Compressed, precision: Precision) -> None:
        self.factor = cholesky.factor(matrix, self.layout.structure)
        self._require(self.factor.definite and self._is_well_above_singular(precision))

    def _require(self, definite: Any) -> None:
        if not definite:
            mend = (
                "an update of an ICAR may leave only one level free among the components that it links"
                if self.clusters
                else "for a graph's Laplacian, use ICAR; for another intrinsic field, such as a second-order "
                "walk, use GMRF(Q + N @ N.T).constrain(N.T, 0), for an orthonormal basis N of its null space"
            )
            raise NotDefiniteError(
                f"precision must be positive definite, but is singular or indefinite; {mend}"
            )

    def _is_well_above_singular(self, precision: Precision) -> bool:
        """Cholesky can succeed on a singular matrix by rounding; a step of inverse iteration tells."""
        if precision.dominance > 100 * _SINGULAR_BELOW:
            return True
        scales = np.sqrt(precision.diagonal)
        start = probe(len(scales))
        with np.errstate(all="ignore"):
            image = self.factor.solve(scales * start) * scales
            return bool((image * start).sum() > _SINGULAR_BELOW * (image * image).sum())

    def _factor_under_sums(self, precision: Precision) -> None:
        matrix, clusters = self.matrix, self.layout.record
        self.pins = compiled(sums.pin)(matrix, self.diagonal, clusters)
        self._factor(Compressed(matrix.starts, matrix.columns, self.pins.values), precision)
        self.gains, self.log_det_change = compiled(sums.gains_for, self.factor.kind)(
            self.factor.solver, self.diagonal, clusters, self.pins
        )
        self._require(math.isfinite(self.log_det_change))

    @lazy
    def _response(self) -> Array:
        """u."""
        return self.factor.solve(self.forms.copy())

    def solve(self, rows: Array) -> Array:
        """The covariance times each row, or times one vector, in place."""
        if not self.clusters:
            return self.factor.solve(rows)
        compiled(sums.solve_under_sums, self.factor.kind)(
            self.factor.solver, self.layout.record, self.gains, rows
        )
        return rows

    def solve_freely(self, b: Array) -> Array:
        """Q^-1 b, except that a level that Q leaves nearly free is 0."""
        free = self.factor.solve(b.copy())
        return (
            np.where(
                self.clusters.at_nodes(self.pins.anchors != UNPINNED), self.solve(b.copy()), free
            )
            if self.clusters
            else free
        )

    @lazy
    def log_det(self) -> float:
        return self.factor.log_det() + self.log_det_change

    @lazy
    def variances(self) -> tuple[Array, Array]:
        """The field's, and the size of the terms that each was summed from."""
        free, clusters = self.factor.variances(), self.clusters
        if not clusters:
            return free, free
        of_sums = clusters.at_nodes(clusters.sums(self.forms * self._response))
        # A node that is alone in its sum is fixed.
        alone = self.forms * clusters.at_nodes(clusters.sums(self.forms) == 1) > 0
        sizes = free + self.gains * self.gains * of_sums
        return (sizes - 2 * self.gains * self._response) * ~alone, sizes * ~alone
