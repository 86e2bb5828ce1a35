"""Linear constraints on a field: groups of nodes that sum to zero, and rows of ``A x = e``."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..._core import memory
from ..._core.checks import Array, IndexArray
from .symmetric import Compressed

NO_GROUP = -1
# Relative sizes that count as rounding: of a row sum in an intrinsic precision; of a singular
# value among constraints; and of a point's miss of a constraint, which must allow for float32.
_ROW_SUM, _DEPENDENT, _MISS = 1e-13, 1e-10, 1e-7


class Groups:
    """Disjoint sets of nodes, each of which sums to zero. A node in none has the label `NO_GROUP`."""

    def __init__(self, labels: IndexArray) -> None:
        members = np.flatnonzero(labels != NO_GROUP)
        self.labels, self.nodes = labels, members[np.argsort(labels[members], kind="stable")]
        self.firsts = np.flatnonzero(np.diff(labels[self.nodes], prepend=NO_GROUP))
        self.sizes = np.diff(self.firsts, append=len(members))

    def __len__(self) -> int:
        return len(self.firsts)

    @property
    def shares(self) -> Array:
        """For each of `nodes`, one over the size of its group."""
        return np.repeat(1 / self.sizes, self.sizes)

    def sums(self, x: Array) -> Array:
        return np.add.reduceat(x.take(self.nodes, axis=-1), self.firsts, axis=-1)

    def means(self, x: Array) -> Array:
        """For each of `nodes`, the mean over its group."""
        return np.repeat(self.sums(x) / self.sizes, self.sizes, axis=-1)

    def centre(self, rows: Array) -> Array:
        """Centre each row in place, one at a time to spare memory."""
        for row in rows if self else ():
            row[self.nodes] -= self.means(row)
        return rows

    def split(self, chosen: NDArray[np.bool_]) -> tuple["Groups", Array]:
        """The groups that have none of the chosen nodes, and the others as rows of a matrix A."""
        touched = np.unique(self.labels[chosen & (self.labels != NO_GROUP)])
        memory.require(4 * len(touched) * len(self.labels), "imposing the sums to zero")
        rest = Groups(np.where(np.isin(self.labels, touched), NO_GROUP, self.labels))
        return rest, (self.labels == touched[:, None]).astype(np.float64)

    def proper_nodes(self, matrix: Compressed, diagonal: Array) -> NDArray[np.bool_]:
        """Nodes whose row shows that their group's level is not in the precision's null space."""
        proper = abs(np.add.reduceat(matrix.values, matrix.starts[:-1])) > _ROW_SUM * diagonal
        proper[matrix.columns[self.labels[matrix.rows] != self.labels[matrix.columns]]] = True
        return proper

    def anchors(self, diagonal: Array) -> IndexArray:
        """The node of each group with the largest precision, at which it is best pinned."""
        return self.nodes[np.lexsort((-diagonal[self.nodes], self.labels[self.nodes]))[self.firsts]]

    def missed_by(self, x: Array, noise: Array) -> NDArray[np.bool_]:
        return np.asarray(
            (abs(self.sums(x)) > _MISS * self.sums(abs(x)) + self.sums(noise)).any(axis=-1)
        )


class Planes(NamedTuple):
    """The constraints ``rows @ x = targets``."""

    rows: Array
    targets: Array

    def joined(self, rows: Array, targets: Array) -> Self:
        return type(self)(np.vstack([self.rows, rows]), np.concatenate([self.targets, targets]))

    def _unit(self) -> Self:
        scales = np.hypot.reduce(self.rows, axis=1)
        scales[scales == 0] = 1
        return type(self)(self.rows / scales[:, None], self.targets / scales)

    def _orthonormal(self, groups: Groups) -> tuple[Self, Array]:
        """For rows no longer than 1; and the part of the targets that no x can reach."""
        if not len(self.rows):
            return self, self.targets
        left, values, right = np.linalg.svd(groups.centre(self.rows.copy()), full_matrices=False)
        kept = values > _DEPENDENT
        along = left[:, kept].T @ self.targets
        return type(self)(right[kept], along / values[kept]), self.targets - left[:, kept] @ along

    def reduced(self, groups: Groups) -> Self:
        """Orthonormal rows that add the same constraints to those of the groups."""
        return self._unit()._orthonormal(groups)[0]

    def given(
        self, observed: IndexArray, free: IndexArray, values: Array, groups: Groups, noise: Array
    ) -> Self:
        """The reduced constraints that remain on the free nodes."""
        rows, targets = self._unit()
        remaining = type(self)(rows[:, free], targets - rows[:, observed] @ values)
        planes, unreachable = remaining._orthonormal(groups)
        allowed = _MISS * (abs(rows[:, observed]) @ abs(values) + abs(targets)) + abs(rows) @ noise
        if (abs(unreachable) > allowed.max(initial=0)).any():
            raise ValueError(
                "values must meet the field's constraints, but break one that they alone decide"
            )
        return planes

    def missed_by(self, x: Array, noise: Array) -> NDArray[np.bool_]:
        """`noise` is each node's absolute rounding, which is all there is of one that is pinned at 0."""
        if not len(self.rows):
            return np.zeros(x.shape[:-1], bool)
        allowed = _MISS * (abs(x) @ abs(self.rows).T) + abs(self.rows) @ noise
        return np.asarray((abs(x @ self.rows.T - self.targets) > allowed).any(axis=-1))
