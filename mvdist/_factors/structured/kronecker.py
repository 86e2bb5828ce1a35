"""A Kronecker product of two factors. A vector is a table, with a row for each of the first's components."""

from collections.abc import Callable

import numpy as np

from ..._core import checks, memory
from ..._core.checks import Array, IndexArray, Shape
from ...kernels.compiler.hints import Factor
from ...kernels.factors.composite import Product
from ..base import Factored, Split, embedded
from ..dense import as_factor
from .conditioning import split_anywhere
from .diagonal import DiagonalFactor

Operation = Callable[[Array], Array]


def kron(first: Array, second: Array) -> Array:
    """`numpy.kron` of each pair of matrices in two stacks."""
    cells = first[..., :, None, :, None] * second[..., None, :, None, :]
    return cells.reshape(*cells.shape[:-4], *[first.shape[-1] * second.shape[-1]] * 2)


def outer(first: Array, second: Array) -> Array:
    """The same for vectors."""
    memory.require(first.shape[-1] * second.shape[-1], "a vector of the product's components")
    cells = first[..., :, None] * second[..., None, :]
    return cells.reshape(*cells.shape[:-2], first.shape[-1] * second.shape[-1])


def as_grid(cells: IndexArray, columns: int) -> tuple[IndexArray, IndexArray] | None:
    """Rows and columns, if the cells list all their crossings, row by row."""
    rows, within = np.divmod(cells, columns)
    length = np.count_nonzero(rows == rows[0])
    grid = rows[::length].copy(), within[:length]
    return grid if np.array_equal(np.add.outer(grid[0] * columns, grid[1]).ravel(), cells) else None


def _part(factor: Factored, kept: IndexArray) -> Factored:
    return factor if np.array_equal(kept, np.arange(factor.dim)) else factor.marginal(kept)


def _entries(factor: Factored, lines: IndexArray) -> Array:
    """Its dense matrix for components that may repeat."""
    distinct, which = np.unique(lines, return_inverse=True)
    return _part(factor, distinct).covariance[..., which[:, None], which]


class KroneckerFactor(Factored):
    draws_alone = True

    def __init__(self, name: str, first: Factored, second: Factored) -> None:
        self.name, self.first, self.second, self.dim = name, first, second, first.dim * second.dim
        shapes = {first.name: first.batch_shape, second.name: second.batch_shape}
        self.batch_shape = checks.batch_shape(**shapes)
        self.singular = first.singular or second.singular

    @property
    def tolerance(self) -> float:  # type: ignore[override]
        return max(self.first.tolerance, self.second.tolerance)

    def require_definite(self, purpose: str) -> None:
        self.first.require_definite(purpose)
        self.second.require_definite(purpose)

    def for_draws(self, batch_shape: Shape) -> Factor:
        return Product(
            self.dim, self.first.for_draws(batch_shape), self.second.for_draws(batch_shape)
        )

    def for_whitening(self, batch_shape: Shape, slack: Array) -> Factor:
        table = self._table(slack)
        # The first sees the points once the second has whitened them.
        down = (table * self.second.inverse_scales[..., None, :]).sum(axis=-1)
        first = self.first.for_whitening(batch_shape, down)
        return Product(self.dim, first, self.second.for_whitening(batch_shape, table.max(axis=-2)))

    @property
    def log_det(self) -> Array:
        return self.first.log_det * self.second.rank + self.second.log_det * self.first.rank

    @property
    def rank(self) -> IndexArray:
        return np.asarray(self.first.rank * self.second.rank)

    @property
    def covariance(self) -> Array:
        memory.require_dense((*self.batch_shape, self.dim, self.dim))
        return kron(self.first.covariance, self.second.covariance)

    @property
    def variances(self) -> Array:
        return outer(self.first.variances, self.second.variances)

    def _table(self, vectors: Array) -> Array:
        return vectors.reshape(*vectors.shape[:-1], self.first.dim, self.second.dim)

    def _along(self, axis: int, operation: Operation, table: Array) -> Array:
        """The table's other axis goes first, where it broadcasts against any batch."""
        other, missing = -3 - axis, len(self.batch_shape) + 2 - table.ndim
        lines = np.moveaxis(table[(None,) * missing], other, 0)
        return np.moveaxis(operation(lines), 0, other)

    def _on_both_axes(self, down: Operation, across: Operation, vectors: Array) -> Array:
        table = self._along(-2, down, self._along(-1, across, self._table(vectors)))
        return table.reshape(*table.shape[:-2], self.dim)

    def times(self, vectors: Array) -> Array:
        return self._on_both_axes(self.first.times, self.second.times, vectors)

    def solve(self, vectors: Array) -> Array:
        return self._on_both_axes(self.first.solve, self.second.solve, vectors)

    def marginal(self, kept: IndexArray) -> Factored:
        first, second = self.first, self.second
        if grid := as_grid(kept, second.dim):
            return KroneckerFactor(self.name, _part(first, grid[0]), _part(second, grid[1]))
        memory.require_dense((*self.batch_shape, len(kept), len(kept)))
        rows, columns = np.divmod(kept, second.dim)
        return as_factor(self.name, _entries(first, rows) * _entries(second, columns))

    def split(self, observed: IndexArray, free: IndexArray) -> Split:
        grid = as_grid(free, self.second.dim)
        if grid and len(grid[1]) == self.second.dim:
            return self._split_lines(-2, observed, grid[0])
        if grid and len(grid[0]) == self.first.dim:
            return self._split_lines(-1, observed, grid[1])
        if self.singular or self.batch_shape:
            return as_factor(self.name, self.covariance).split(observed, free)
        return split_anywhere(self, _leaves(self), observed, free)

    def _split_lines(self, axis: int, observed: IndexArray, lines: IndexArray) -> Split:
        """For whole rows, or whole columns, of which `lines` are free."""
        parts = [self.first, self.second]
        seen = np.delete(np.arange(parts[axis].dim), lines)
        split = parts[axis].split(seen, lines)
        parts[axis] = split.residual

        def predict(gaps: Array) -> Array:
            table = self._table(embedded(gaps, observed, self.dim)).take(seen, axis)
            moves = self._along(axis, split.predict, table)
            return moves.reshape(*moves.shape[:-2], parts[0].dim * parts[1].dim)

        return Split(predict, KroneckerFactor(self.name, *parts))


def _leaves(factor: Factored) -> list[Factored]:
    if isinstance(factor, KroneckerFactor):
        return _leaves(factor.first) + _leaves(factor.second)
    return [factor]


def product(name: str, first: Factored, second: Factored) -> Factored:
    if isinstance(first, DiagonalFactor) and isinstance(second, DiagonalFactor):
        return DiagonalFactor(name, outer(first.variances, second.variances))
    return KroneckerFactor(name, first, second)
