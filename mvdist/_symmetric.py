"""Sparse symmetric matrices, from the dense or scipy.sparse forms that users hold."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from . import _checks
from ._checks import Array, IndexArray
from .kernels import patterns
from .kernels.cholesky import ASYMMETRY
from .kernels.options import compiled


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")  # scipy.sparse.issparse, without the import


class Compressed(NamedTuple):
    """A square matrix in compressed rows: sorted, finite, and with no zeros or repeats."""

    starts: IndexArray
    columns: IndexArray
    values: Array

    @classmethod
    def of(cls, name: str, value: Any) -> Self:
        matrix = value if is_sparse(value) else _checks.numbers(name, value)
        _checks.square(name, matrix.shape)
        if matrix.ndim != 2:
            raise ValueError(f"{name} must be one matrix, not a stack of shape {matrix.shape}")
        if is_sparse(matrix):
            result = cls._of_sparse(name, matrix)
        else:
            rows, columns = np.divmod(np.flatnonzero(matrix != 0), len(matrix))
            starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
            result = cls(starts, columns, matrix[rows, columns].astype(np.float64))
        result.require(np.isfinite(result.values), name, "be finite")
        return result

    @classmethod
    def _of_sparse(cls, name: str, matrix: Any) -> Self:
        if matrix.dtype.kind not in "fiub":
            raise TypeError(f"{name} must hold real numbers, not {matrix.dtype}")
        if hasattr(matrix, "check_format"):  # SciPy's own routines trust the indices, too
            matrix = matrix.copy()
            try:
                matrix.check_format(full_check=True)
            except ValueError as error:
                raise ValueError(f"{name} must be a valid sparse matrix: {error}") from None
        matrix = matrix.tocsr().astype(np.float64, copy=False)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return cls(
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int64),
            np.ascontiguousarray(matrix.data),
        )

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def rows(self) -> IndexArray:
        return np.repeat(np.arange(self.size), np.diff(self.starts))

    def diagonal(self) -> Array:
        diagonal, on_diagonal = np.zeros(self.size), self.rows == self.columns
        diagonal[self.columns[on_diagonal]] = self.values[on_diagonal]
        return diagonal

    def transposed_values(self) -> Array:
        """For the entry at (i, j), the value at (j, i)."""
        mirrored = np.zeros(len(self.values))
        compiled(patterns.mirror)(*self, self.starts.copy(), mirrored)
        return mirrored

    def to_scipy(self) -> Any:
        from scipy import sparse

        return sparse.csr_array((self.values, self.columns, self.starts), (self.size, self.size))

    def place(self, entry: int) -> tuple[int, int]:
        return int(np.searchsorted(self.starts, entry, side="right")) - 1, int(self.columns[entry])

    def require(self, holds: NDArray[np.bool_], name: str, rule: str, mend: str = "") -> None:
        """Raise for the first entry at which `holds` is false."""
        if not holds.all():
            entry = int(np.argmin(holds))
            where = _checks.entry(name, self.place(entry))
            raise ValueError(f"{name} must {rule}, but {where} is {self.values[entry]}{mend}")

    def symmetrised(self, name: str, mirrored: Array, scales: Array, mend: str = "") -> Self:
        """The mean with the transpose, if each entry is within rounding of its `mirrored` value."""
        skewed = abs(self.values - mirrored) > ASYMMETRY * scales
        if skewed.any():
            entry = int(np.argmax(skewed))
            i, j = self.place(entry)
            pair = f"{name}[{i}, {j}] is {self.values[entry]} and {name}[{j}, {i}] is {mirrored[entry]}"
            raise ValueError(f"{name} must be symmetric, but {pair}{mend}")
        half = self.to_scipy() / 2
        return self.of(name, half + half.T)


def precision(value: Any) -> tuple[Compressed, Array]:
    """A symmetric precision matrix, and its positive diagonal."""
    matrix = Compressed.of("precision", value)
    diagonal, mirrored = matrix.diagonal(), matrix.transposed_values()
    if (diagonal <= 0).any():
        i = int(np.argmax(diagonal <= 0))
        raise ValueError(
            f"precision must be positive definite, but precision[{i}, {i}] is {diagonal[i]}"
        )
    if not np.array_equal(matrix.values, mirrored):
        scales = np.sqrt(diagonal)
        matrix = matrix.symmetrised(
            "precision", mirrored, scales[matrix.rows] * scales[matrix.columns]
        )
    return matrix, diagonal
