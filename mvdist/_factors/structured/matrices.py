"""The structured matrices, as users give them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._core import checks, labelling, memory
from ..._core.checks import Array, IndexArray
from ..._core.labelling import Labels
from ..._core.lazy import lazy
from ...kernels.compiler.build import compiled
from ...kernels.inputs import LARGEST, is_within
from ..base import Factored, Structure
from ..dense import as_factor, from_precision
from ..spectrum import diagonal
from . import low_rank
from .diagonal import DiagonalFactor
from .kronecker import as_grid, kron, outer, product
from .low_rank import Parts


class Diagonal(Structure):
    """The matrix ``np.diag(variances)``. Leading axes of `variances` make a batch.

    Examples
    --------
    >>> from mvdist import MultivariateNormal
    >>> MultivariateNormal.from_precision([0, 0], Diagonal([4, 10])).var
    array([0.25, 0.1 ])
    """

    _is_diagonal = True

    def __init__(self, variances: ArrayLike) -> None:
        self.labels, (variances,) = labelling.match({"variances": variances})
        self._variances = checks.variances("variances", variances)
        checks.require_vectors("variances", self._variances.shape)
        self.shape = (*self._variances.shape, self._variances.shape[-1])

    def _dense(self) -> Array:
        return self._as_covariance("").covariance

    def _sparse(self) -> Any:
        from scipy import sparse

        checks.unbatched(self.shape[:-2], "a field")
        return sparse.diags_array(self._variances)

    def _diagonal(self) -> Array:
        return self._variances

    def _taken(self, kept: IndexArray) -> Structure:
        return Diagonal(self._variances[..., kept])

    def _at_unit_diagonal(self) -> Structure:
        return Diagonal(np.ones(self._variances.shape))

    def _as_covariance(self, name: str) -> Factored:
        return DiagonalFactor(name, self._variances)

    def _as_precision(self, name: str) -> Factored:
        self._as_covariance(name).require_definite("")
        with np.errstate(over="ignore"):
            return DiagonalFactor(name, checks.finite(f"1 / {name}", 1 / self._variances))


class LowRank(Structure):
    """The matrix ``loadings @ loadings.T + np.diag(diagonal)``.

    Parameters
    ----------
    loadings : array_like, shape (d, r)
        A vector is one column.
    diagonal : array_like, shape (d,) or ()
        Non-negative. It may hold zeros.

    Examples
    --------
    >>> LowRank([[1], [2]], [0.5, 0]).to_dense()
    array([[1.5, 2. ],
           [2. , 4. ]])
    """

    def __init__(self, loadings: ArrayLike, diagonal: ArrayLike) -> None:
        given = np.asarray(checks.numbers("loadings", loadings), np.float64)
        if given.ndim not in (1, 2) or not len(given):
            raise ValueError(f"loadings must be one d x r matrix, but has shape {given.shape}")
        dim, rows = len(given), None if given is loadings else labelling.of_rows(loadings)
        self.labels, (diagonal,) = labelling.match({"diagonal": diagonal}, first=rows)
        variances = checks.variances("diagonal", diagonal)
        if variances.shape not in ((), (dim,)):
            raise ValueError(
                f"diagonal must be a number, or have an entry for each of the {dim} rows of "
                f"loadings, but has shape {variances.shape}"
            )
        columns = given.reshape(dim, -1) if given.size else np.zeros((dim, 1))
        self._parts = Parts.of(columns, variances if variances.ndim else np.full(dim, variances))
        self.shape = (dim, dim)
        if not compiled(is_within)(self._parts.lengths, 0.0, LARGEST):
            checks.require(np.isfinite(given), "loadings", "be finite", given)
            checks.finite("the squared row lengths of loadings", self._parts.lengths)

    def _dense(self) -> Array:
        return self._parts.dense()

    def _diagonal(self) -> Array:
        return self._parts.lengths + self._parts.diagonal

    def _taken(self, kept: IndexArray) -> Structure:
        return LowRank(self._parts.loadings[kept], self._parts.diagonal[kept])

    def _at_unit_diagonal(self) -> Structure:
        (loadings, diagonal, _), variances = self._parts, self._diagonal()
        return LowRank(loadings / np.sqrt(variances)[:, None], diagonal / variances)

    def _as_covariance(self, name: str) -> Factored:
        return low_rank.as_covariance(name, self._parts)

    def _as_precision(self, name: str) -> Factored:
        return low_rank.as_precision(name, self._parts)


class _Array(Structure):
    """A dense part of a `Kronecker`."""

    def __init__(self, name: str, matrices: ArrayLike) -> None:
        self.labels, (matrices,) = labelling.match({name: matrices}, name)
        self._given = checks.numbers(name, matrices).copy()  # its dtype tells its rounding
        self.shape = self._given.shape
        checks.square(name, self.shape)

    def _dense(self) -> Array:
        return self._given.astype(np.float64)

    def _diagonal(self) -> Array:
        return diagonal(self._given).astype(np.float64)

    def _taken(self, kept: IndexArray) -> Structure:
        return _Array("", self._given[..., kept[:, None], kept])

    def _at_unit_diagonal(self) -> Structure:
        scales = np.sqrt(abs(self._diagonal()))
        return _Array("", self._given / scales / scales[:, None])

    def _as_covariance(self, name: str) -> Factored:
        return as_factor(name, self._given)

    def _as_precision(self, name: str) -> Factored:
        return from_precision(name, self._given)


class Kronecker(Structure):
    """The matrix ``np.kron(A, B)``: a covariance of tables, with A between rows and B between columns.

    Each is a dense matrix, a stack of them, or a `Diagonal`, `LowRank` or `Kronecker`. If both have
    labels, a component's is the pair.

    Examples
    --------
    >>> Kronecker([[2, 1], [1, 2]], Diagonal([1, 3])).to_dense()[1]
    array([0., 6., 0., 3.])
    """

    def __init__(self, A: Any, B: Any) -> None:
        self._first = first = A if isinstance(A, Structure) else _Array("A", A)
        self._second = second = B if isinstance(B, Structure) else _Array("B", B)
        dim = first.shape[-1] * second.shape[-1]
        self._is_diagonal = first._is_diagonal and second._is_diagonal
        self.shape = (*checks.batch_shape(A=first.shape[:-2], B=second.shape[:-2]), dim, dim)

    @lazy
    def labels(self) -> Labels:
        """A component's label is a pair, if both parts have labels."""
        return labelling.pairs(self._first.labels, self._second.labels)

    def _dense(self) -> Array:
        return kron(self._first._dense(), self._second._dense())

    def _sparse(self) -> Any:
        from scipy import sparse

        checks.unbatched(self.shape[:-2], "a field")
        first, second = (sparse.coo_array(part._sparse()) for part in (self._first, self._second))
        memory.require(4 * first.nnz * second.nnz, "the precision", "; use from_precision")
        return sparse.kron(first, second, "csr")

    def _diagonal(self) -> Array:
        return outer(self._first._diagonal(), self._second._diagonal())

    def _taken(self, kept: IndexArray) -> Structure:
        if grid := as_grid(kept, self._second.shape[-1]):
            return Kronecker(self._first._taken(grid[0]), self._second._taken(grid[1]))
        if self._is_diagonal:
            return Diagonal(self._diagonal()[..., kept])
        return _Array("", self.to_dense()[..., kept[:, None], kept])

    def _at_unit_diagonal(self) -> Structure:
        return Kronecker(self._first._at_unit_diagonal(), self._second._at_unit_diagonal())

    def _as_covariance(self, name: str) -> Factored:
        first, second = as_factor(f"{name}.A", self._first), as_factor(f"{name}.B", self._second)
        return product(name, first, second)

    def _as_precision(self, name: str) -> Factored:
        first = from_precision(f"{name}.A", self._first)
        return product(name, first, from_precision(f"{name}.B", self._second))
