"""A centred Gaussian field: a factored sparse precision Q, under sums that are constrained to 0."""

from typing import Any

import numpy as np

from ..._core.checks import Array
from ..._core.lazy import HasLazy, lazy
from ...kernels.factors.sparse.symbolic import Supernodes
from ..spectrum import probe
from . import analysis, cholesky
from .constraints import NO_GROUP, Groups
from .symmetric import Compressed, Precision

# An eigenvalue, at unit diagonal, that rounding alone could have lifted from zero.
_SINGULAR_BELOW = 1e-14
_ROW_SUM = 1e-13  # relative to the diagonal: what rounding leaves in an intrinsic precision
_PINNED_BELOW = 1e-6  # a level's relative precision, under which kriging would lose six digits


class NotDefiniteError(ValueError):
    """A precision that is singular or indefinite."""


class Field(HasLazy):
    """Each `cluster` of nodes that Q or a group joins has one sum, `a @ x`, over all its groups.

    ``x -= (a @ x) g`` imposes it, for gains g within the cluster, so the cost is linear.

    Where Q leaves a cluster's level free, or nearly so, its factor is that of ``Q + p e e'``, which
    doubles the diagonal entry p of one node e. With F for the inverse of that, ``u = F a`` and
    ``w = F e``, kriging has ``g = u / (a @ u)``. The multiple of ``w - g u[e]`` that is added here
    takes the pin out again, by Sherman and Morrison's formula. So there is no jitter, and for an
    intrinsic Q the correction is exactly a centring.
    """

    structure: analysis.Band | Supernodes

    def __init__(
        self, precision: Precision, groups: Groups, previous: "Field | None" = None
    ) -> None:
        self.matrix, self.diagonal = precision.matrix, precision.diagonal
        reusable = previous and self.matrix.has_pattern_of(previous.matrix)
        self.structure = (
            previous.structure if previous and reusable else analysis.analyse(self.matrix)
        )
        self.clusters = groups.linked_by(self.matrix) if groups else groups
        self.log_det_change = 0.0  # from the factor's determinant to that within the sums' plane
        if groups:
            self._factor_under_sums(precision, 1.0 * (groups.labels != NO_GROUP))
        else:
            self._factor(self.matrix, precision)

    def _factor(self, matrix: Compressed, precision: Precision) -> None:
        self.factor = cholesky.factor(matrix, self.structure)
        self._require(self.factor.definite and self._is_well_above_singular(precision))

    def _require(self, definite: Any) -> None:
        if not definite:
            mend = (
                "an update of an ICAR may leave only one level free among the components that it links"
                if self.clusters
                else "for an intrinsic field, whose rows sum to zero, use ICAR"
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

    def _factor_under_sums(self, precision: Precision, a: Array) -> None:
        clusters, pull = self.clusters, self.matrix.times(a)
        pull[abs(pull) <= _ROW_SUM * self.diagonal] = 0
        anchors = clusters.largest(self.diagonal * a)
        pins, sizes = self.diagonal[anchors], clusters.sums(a)
        whole_pull = pull if a[clusters.nodes].all() else self.matrix.times(np.ones(len(a)))
        self.forms, self.pull, self.pinned = (
            a,
            pull,
            np.minimum(clusters.sums(whole_pull), clusters.sums(a * pull)) < _PINNED_BELOW * pins,
        )
        self._factor(self.matrix.with_doubled_diagonal(anchors[self.pinned]), precision)
        # With no pull, u has no weight in the gains, and so needs no solve.
        u = self._response if pull.any() else a
        sums_variance = clusters.sums(a * u)
        self.gains, determinants = u * clusters.at_nodes(1 / sums_variance), sums_variance
        if self.pinned.any():
            # Then p w = a - h, which never cancels.
            h = self.factor.solve(pull.copy()) if pull.any() else pull
            u_at_anchor = clusters.sums(a * (a - h)) / pins
            determinants = np.where(
                self.pinned,
                sums_variance * h[anchors] + pins * u_at_anchor * u_at_anchor,
                sums_variance,
            )
            self._require((determinants > 0).all())
            step = self.pinned / np.sqrt(pins) / np.sqrt(determinants)
            self.gains = self.gains * clusters.at_nodes(1 - pins * u_at_anchor * step) + (
                a - h
            ) * clusters.at_nodes(step)
        self.log_det_change = float(np.log(determinants / sizes).sum())

    @lazy
    def _response(self) -> Array:
        """u."""
        return self.factor.solve(self.forms.copy())

    def _subtract(self, rows: Array, along: Array, weights: Array) -> None:
        for row in np.atleast_2d(rows) if self.clusters else ():  # one at a time, to spare memory
            row -= along * self.clusters.at_nodes(self.clusters.sums(weights * row))

    def solve(self, rows: Array) -> Array:
        """The covariance times each row, or times one vector, in place."""
        if not self.clusters:
            return self.factor.solve(rows)
        self._subtract(rows, self.forms, self.gains)
        self._subtract(self.factor.solve(rows), self.gains, self.forms)
        return rows

    def solve_freely(self, b: Array) -> Array:
        """Q^-1 b, except that a level that Q leaves nearly free is 0."""
        free = self.factor.solve(b.copy())
        return (
            np.where(self.clusters.at_nodes(self.pinned), self.solve(b.copy()), free)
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
