"""Sparse precision matrices, factored as ``L L'`` once node i is moved to ``position[i]``."""

import abc
import itertools
import math
from types import ModuleType
from typing import Any

import numpy as np

from ..._core import memory
from ..._core.checks import Array, IndexArray
from ..._core.driver import Task
from ...kernels.compiler.options import compiled
from ...kernels.compiler.vectors import LANES
from ...kernels.factors.sparse import band, supernodal, supernodal_solve
from ...kernels.factors.sparse import field as gmrf
from ...kernels.factors.sparse.symbolic import COLUMN, NONE, PANEL, ROWS
from .analysis import Band, Supernodes
from .symmetric import Compressed

_PIECE_FLOPS = 1e8  # between chances for Ctrl-C
_SOLVE_WIDTH = 32  # draws that share each pass over the factor
_SINGLE_FROM = 200  # nodes; below, a draw in spare lanes takes less time than the call around it


class SparseFactor(abc.ABC):
    """`definite` says whether every pivot was positive. If not, nothing else may be used."""

    position: IndexArray
    definite: bool
    _arrays: tuple[Any, ...]  # the factor as its kernels take it, ending with its values

    @property
    @abc.abstractmethod
    def _kernels(self) -> ModuleType:
        """A module with `solve`, `draw` and `draw_singly`."""

    @abc.abstractmethod
    def _pivots(self) -> Array: ...

    @abc.abstractmethod
    def variances(self) -> Array:
        """The diagonal of Q^-1, by selected inversion."""

    def logdet(self) -> float:
        return 2 * float(np.log(self._pivots()).sum())

    def solve(self, b: Array) -> Array:
        """Replace each row of `b` by Q^-1 times it, and return `b`."""
        piece = math.ceil(_PIECE_FLOPS / (4 * self._arrays[-1].size))
        for first in range(0, len(b), piece):
            rows = b[first : first + piece]
            ordered = np.empty(rows.shape)
            ordered[:, self.position] = rows
            compiled(self._kernels.solve)(ordered, *self._arrays)
            rows[:] = ordered.take(self.position, axis=1)
        return b

    def sampler(self, mean: Array, corrections: gmrf.Corrections) -> Task:
        nodes, parameters = len(mean), (mean, self.position, corrections, *self._arrays)
        cost = 2 * nodes + 0.05 * self._arrays[-1].size + 0.2 * len(corrections[1])
        single = Task(self._kernels.draw_singly, parameters, gmrf.single_scratch_rows(nodes), cost)
        task = Task(self._kernels.draw, parameters, gmrf.scratch_rows(nodes), cost, _SOLVE_WIDTH)
        return task._replace(one_by_one=single) if nodes >= _SINGLE_FROM else task


class BandFactor(SparseFactor):
    def __init__(self, matrix: Compressed, structure: Band) -> None:
        self.position, self._band = structure.position, np.zeros((matrix.size, structure.width + 1))
        self._arrays = (self._band,)
        self.definite = compiled(band.factor)(*matrix, self.position, self._band)

    @property
    def _kernels(self) -> ModuleType:
        return band

    def _pivots(self) -> Array:
        return self._band[:, 0]

    def variances(self) -> Array:
        inverse = np.zeros(self._band.shape)
        compiled(band.invert_within_band)(self._band, inverse, np.empty(inverse.shape[1]))
        return inverse[self.position, 0]


class SupernodalFactor(SparseFactor):
    def __init__(self, matrix: Compressed, structure: Supernodes) -> None:
        self.position, self._structure = structure.position, structure
        layout = structure.layout
        self._heights = np.diff(layout[:, ROWS])
        self._values = np.zeros(layout[-1, PANEL] + supernodal.PADDING)
        self._arrays = (layout, structure.rows, self._values)
        identity = np.arange(self._heights.max())
        work: Any = (
            np.full(layout.shape, NONE),
            np.empty_like(self.position),
            np.empty_like(identity),
            _sums(),
        )
        arguments: Any = (*matrix, *structure, identity, *work, self._values)
        self.definite = all(
            compiled(supernodal.factor)(begin, end, *arguments) for begin, end in self._pieces()
        )

    def _pieces(self) -> list[tuple[int, int]]:
        flops = np.cumsum(np.diff(self._structure.layout[:, PANEL]) * (self._heights + 100.0))
        cuts = np.unique(np.searchsorted(flops, np.arange(_PIECE_FLOPS, flops[-1], _PIECE_FLOPS)))
        return list(itertools.pairwise([0, *cuts.tolist(), len(flops)]))

    @property
    def _kernels(self) -> ModuleType:
        return supernodal_solve

    def _diagonal(self, values: Array) -> Array:
        layout, owner = self._structure.layout, self._structure.owner
        within = np.arange(len(owner)) - layout[owner, COLUMN]
        return values[layout[owner, PANEL] + within * (self._heights[owner] + 1)]

    def _pivots(self) -> Array:
        return self._diagonal(self._values)

    def variances(self) -> Array:
        tallest = int(self._heights.max())
        memory.require(2 * self._values.size + tallest**2, "finding the variances")
        inverse, front = np.empty_like(self._values), np.zeros(tallest**2 + supernodal.PADDING)
        work: Any = np.empty(tallest, np.int64), _sums(), front, inverse
        for begin, end in reversed(self._pieces()):
            compiled(supernodal.invert_within_pattern)(
                begin, end, self._structure.owner, *self._arrays, *work
            )
        return self._diagonal(inverse)[self.position]


def _sums() -> Array:
    return np.empty(supernodal.GROUP * LANES)


def factor(matrix: Compressed, structure: Band | Supernodes) -> SparseFactor:
    return (
        BandFactor(matrix, structure)
        if isinstance(structure, Band)
        else SupernodalFactor(matrix, structure)
    )
