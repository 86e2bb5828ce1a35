"""Running a kernel over many rows: shapes, seeds, scratch memory, pieces and threads."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import config
from numpy.typing import ArrayLike, NDArray

from ..kernels.compiler.options import compiled
from ..kernels.compiler.vectors import LANES
from . import checks
from . import threads as _threads
from .checks import Array, Shape

_CACHED_VALUES = 4096  # 32 KB of scratch stays in any L1 cache
_MOST_VALUES = 400_000  # 3 MB of scratch a thread, unless a single strip needs more
_WIDEST_BLOCK = 256  # rows; wider blocks save no more overhead
# In nanoseconds of `Task.cost`. Waking a thread takes about 50 microseconds, and Ctrl-C has to
# wait for the end of a piece.
_SHORTEST_PIECE, _LONGEST_PIECE = 100_000, 10_000_000
_PIECES_A_THREAD = 4  # so that a thread that starts late or runs slowly holds nobody up
_MOST_ROWS = 2**63 - 1  # rows are numbered in an int64
_FEW_DRAWS = 3  # a strip of long rows costs about as much as this many drawn one by one
# Their quick `random_raw` gives 64 bits a word. MT19937's gives 32.
_WHOLE_WORDS = {np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64}
_NO_SOURCES = np.empty(0, np.int64)


class Task(NamedTuple):
    """A kernel with a law's parameters. Only `kernel` and `parameters` affect its results."""

    kernel: Callable[..., Any]
    parameters: tuple[Any, ...]
    scratch_rows: int
    cost: float  # rough nanoseconds a row, on a fast core
    width: int = LANES  # rows a block should have even if they overflow the L1 cache
    by_member: bool = False  # whether it is much faster when all lanes share their parameters
    one_by_one: "Task | None" = None  # the same draws without lanes, for a call of very few


def rows_of(parameter: Array, batch_shape: Shape) -> Array:
    """A batch of vectors as kernels take it: one shared row, or a row for each member."""
    columns = parameter.shape[-1]
    if parameter.size != columns and parameter.shape[:-1] != batch_shape:
        parameter = np.broadcast_to(parameter, (*batch_shape, columns))
    return parameter.ravel().reshape(-1, columns)


def columns_of(batch_shape: Shape, *scalars: Any) -> Array:
    """`rows_of` for batches of scalars, with a column for each."""
    if not batch_shape:
        return np.array([scalars], np.float64)
    return rows_of(np.stack(np.broadcast_arrays(*scalars), axis=-1, dtype=np.float64), batch_shape)


def _tiling(task: Task, rows: int) -> tuple[int, int]:
    """The number of blocks for a run of rows, and the strips in each."""
    width = max(task.width, min(_CACHED_VALUES // task.scratch_rows, _WIDEST_BLOCK))
    strips = max(1, min(width, _MOST_VALUES // task.scratch_rows) // LANES)
    blocks = -(-rows // (strips * LANES))
    return blocks, -(-rows // (blocks * LANES))


def _run(
    task: Task, data: tuple[Any, ...], first: int, draws: int, batch: int, threads: int
) -> bool:
    """Run the task on ``draws * batch`` rows, and say whether any call of its kernel returned true."""
    kernel = compiled(task.kernel)
    if draws * batch <= LANES:
        scratch = np.empty((task.scratch_rows + 1, 1, LANES))
        return kernel((first, draws, batch, 0, 0, 1), scratch, *data, *task.parameters)

    by_member = int(task.by_member and draws >= LANES)
    blocks, strips = _tiling(task, draws if by_member else draws * batch)
    blocks *= batch if by_member else 1
    scratch_shape = (task.scratch_rows + 1, strips, LANES)
    cost = task.cost * draws * batch
    if blocks == 1 or cost < 2 * _SHORTEST_PIECE:
        span = (first, draws, batch, by_member, 0, blocks)
        return kernel(span, np.empty(scratch_shape), *data, *task.parameters)

    threads = min(threads, blocks, int(cost / _SHORTEST_PIECE))
    piece_cost = max(cost / (threads * _PIECES_A_THREAD), _SHORTEST_PIECE) if threads > 1 else cost
    piece = math.ceil(blocks * min(piece_cost, _LONGEST_PIECE) / cost)

    def work(pieces: Iterator[int]) -> bool:
        scratch, flagged = np.empty(scratch_shape), False
        for block in pieces:
            span = (first, draws, batch, by_member, block, min(block + piece, blocks))
            flagged |= bool(kernel(span, scratch, *data, *task.parameters))
        return flagged

    return _threads.share(work, range(0, blocks, piece), threads)


def _checked_output(out: Any, shape: Shape, dtype: type) -> NDArray[Any]:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.dtype != dtype:
        raise TypeError(f"out must have dtype {np.dtype(dtype)}, not {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, but has {out.shape}")
    if not out.flags.carray:
        raise ValueError("out must be writable, aligned and C-contiguous")
    return out


@dataclass(frozen=True, eq=False)
class FixedSeed:
    """What one call takes from a generator, kept so that many calls can continue one stream."""

    words: NDArray[np.uint64]


def take_seed(rng: Any) -> NDArray[np.uint64]:
    """Two 64-bit words from the user's generator, under its lock."""
    bits = rng.bit_generator if isinstance(rng, np.random.Generator) else rng
    if type(bits) in _WHOLE_WORDS:
        return bits.random_raw(2)
    if isinstance(bits, np.random.BitGenerator):
        interface = bits.ctypes
        with bits.lock:
            return np.array([interface.next_uint64(interface.state) for _ in range(2)], np.uint64)
    if isinstance(rng, FixedSeed):
        return rng.words
    try:
        return take_seed(np.random.default_rng(rng))
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a seed or a generator, not {rng!r}: {error}") from None


def fix_seed(rng: Any) -> FixedSeed:
    return FixedSeed(take_seed(rng))


def require_countable(draws: int, batch: int) -> None:
    if draws * batch > _MOST_ROWS:
        raise ValueError(
            f"start + size must stay below 2**63 rows, but is {draws} draws of {batch}"
        )


def sample(
    task: Task, size: Any, shape: Shape, dtype: type, rng: Any, out: Any, start: Any, threads: Any
) -> NDArray[Any]:
    """Draws of the given shape each. Every check comes before `rng` or `out` is touched."""
    size = checks.shape_of(size)
    if type(start) is not int or start < 0:
        start = checks.whole_number("start", start)
    threads = (
        config.NUMBA_NUM_THREADS if threads is None else checks.whole_number("threads", threads, 1)
    )
    draws, batch = math.prod(size), math.prod(shape[:-1])
    require_countable(start + draws, batch)
    out = (
        np.empty(size + shape, dtype) if out is None else _checked_output(out, size + shape, dtype)
    )
    seed = take_seed(rng)
    if task.one_by_one and draws <= _FEW_DRAWS:
        task = task.one_by_one
    if draws and batch:
        _run(
            task,
            (seed, np.asarray(out).reshape(-1, shape[-1])),
            start * batch,
            draws,
            batch,
            threads,
        )
    return out


def points(x: ArrayLike, dim: int, name: str = "x", *, keep_integers: bool = False) -> NDArray[Any]:
    """Points to evaluate, as float64 or, if they are integers and that is wanted, int64."""
    array = checks.numbers(name, x)
    if array.shape[-1:] != (dim,):
        raise ValueError(
            f"{name} must have {dim} components on its last axis, but has shape {array.shape}"
        )
    dtype = np.int64 if keep_integers and array.dtype.kind in "iu" else np.float64
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    return array.astype(dtype, order="C")


def evaluate(task: Task, x: NDArray[Any], batch_shape: Shape) -> tuple[Array, bool]:
    """A value for each point and member, as they broadcast, and whether the kernel flagged any."""
    if not batch_shape:
        return _evaluate_table(task, x.reshape(-1, 1, x.shape[-1]), _NO_SOURCES, x.shape[:-1], 1)
    shape = checks.batch_shape(x=x.shape[:-1], law=batch_shape)
    x = x.reshape((1,) * (len(shape) + 1 - x.ndim) + x.shape)
    # Kernels want the axes along which the members vary to come last.
    lengths = (1,) * (len(shape) - len(batch_shape)) + batch_shape
    axes = sorted(range(len(shape)), key=lambda axis: lengths[axis] != 1)
    outer = lengths.count(1)
    x, sorted_shape = x.transpose(*axes, -1), tuple(shape[axis] for axis in axes)
    inner, sources = x.shape[outer:-1], _NO_SOURCES
    if inner != sorted_shape[outer:]:
        sources = np.broadcast_to(
            np.arange(math.prod(inner)).reshape(inner), sorted_shape[outer:]
        ).flatten()
    table = np.ascontiguousarray(x).reshape(
        math.prod(x.shape[:outer]), math.prod(inner), x.shape[-1]
    )
    values, flagged = _evaluate_table(task, table, sources, sorted_shape, math.prod(batch_shape))
    return np.asarray(values.transpose(np.argsort(axes)), order="C"), flagged


def _evaluate_table(
    task: Task, table: NDArray[Any], sources: NDArray[np.int64], shape: Shape, batch: int
) -> tuple[Array, bool]:
    values = np.empty(shape)
    data = (table.view(np.float64), sources, values.reshape(-1))
    return values, values.size > 0 and _run(
        task, data, 0, len(table), batch, config.NUMBA_NUM_THREADS
    )
