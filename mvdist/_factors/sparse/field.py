"""A centred Gaussian field: a factored sparse precision, which may leave groups' levels free."""

from functools import cached_property

import numpy as np

from ..._core.checks import Array
from . import analysis
from . import cholesky as _sparse
from .constraints import Groups
from .symmetric import Precision

# An eigenvalue, at unit diagonal, that rounding alone could have lifted from zero.
_SINGULAR_BELOW = 1e-14
_NO_GROUPS = Groups(np.empty(0, np.int64))


class NotDefiniteError(ValueError):
    """A precision that is singular or indefinite."""


class Field:
    """The precision's null space is spanned by the indicators of `groups`, which sum to zero.

    Doubling one diagonal entry in a group gives its level a law of its own, independent of the
    differences. Centring a draw then removes that level exactly, so there is no jitter.
    """

    structure: analysis.Band | analysis.Supernodes

    def __init__(
        self, precision: Precision, groups: Groups = _NO_GROUPS, like: "Field | None" = None
    ) -> None:
        self.matrix, self.groups = precision.matrix, groups
        reusable = like and self.matrix.has_pattern_of(like.matrix)
        self.structure = like.structure if like and reusable else analysis.analyse(self.matrix)
        pinned, self._log_pins = self.matrix, 0.0
        if groups:
            anchors = groups.anchors(precision.diagonal)
            pinned = pinned.with_doubled_diagonal(anchors)
            # By Kirchhoff's theorem, each pin multiplies the pseudo-determinant by this.
            self._log_pins = (np.log(precision.diagonal[anchors]) - np.log(groups.sizes)).sum()
        self.factor = _sparse.factor(pinned, self.structure)
        if not (self.factor.definite and self._is_well_above_singular(precision)):
            raise NotDefiniteError(
                "precision must be positive definite, but is singular or indefinite; "
                "for an intrinsic field, whose rows sum to zero, use ICAR"
            )

    def _is_well_above_singular(self, precision: Precision) -> bool:
        """Cholesky can succeed on a singular matrix by rounding; a step of inverse iteration tells."""
        if precision.dominance > 100 * _SINGULAR_BELOW:
            return True
        scales = np.sqrt(precision.diagonal)
        probe = 1 + np.cos(np.arange(len(scales)) ** 2)  # irregular, so no null vector misses it
        with np.errstate(all="ignore"):
            image = self.factor.solve((scales * probe)[None])[0] * scales
            return bool((image * probe).sum() > _SINGULAR_BELOW * (image * image).sum())

    def solve(self, rows: Array) -> Array:
        """The covariance times each row, or times one vector, in place."""
        self.groups.centre(self.factor.solve(self.groups.centre(np.atleast_2d(rows))))
        return rows

    @cached_property
    def logdet(self) -> float:
        return float(self.factor.logdet() - self._log_pins)

    @cached_property
    def variances(self) -> Array:
        variances, groups = self.factor.variances(), self.groups
        if groups:
            shares = np.zeros((1, len(variances)))
            shares[0, groups.nodes] = groups.shares
            with_mean = self.factor.solve(shares)[0]  # each node's covariance with its group's mean
            variances[groups.nodes] += groups.means(with_mean) - 2 * with_mean[groups.nodes]
        return variances
