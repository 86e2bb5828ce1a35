"""One long stream of draws, in chunks that are made on demand."""

import hashlib
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import checks, driver
from .checks import Shape


class Chunks:
    """The draws of ``law.sample(size)``, `chunk` at a time. Each pass over it gives the same."""

    def __init__(self, law: Any, size: int, chunk: int, rng: Any) -> None:
        size, chunk = checks.whole_number("size", size), checks.whole_number("chunk", chunk, 1)
        driver.require_countable(size, math.prod(law.batch_shape))
        self._law, self._starts, self._seed = law, range(0, size, chunk), driver.fix_seed(rng)

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        for start in self._starts:
            count = min(self._starts.step, self._starts.stop - start)
            yield self._law.sample(count, rng=self._seed, start=start)


@dataclass(frozen=True, eq=False, repr=False)
class _Source:
    law: Any
    seed: driver.FixedSeed
    size: Shape
    token: str

    def __repr__(self) -> str:
        """Under query planning, Dask names an array of objects by their text alone."""
        return f"<draws {self.token}>"

    def __dask_tokenize__(self) -> str:
        return self.token


def _token(*parts: Any) -> str:
    """Hash all that a draw depends on, alike in every process."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, thing: Any) -> Any:
            """Leave out SciPy's random states, which we never use, and whether equal strings are one."""
            if isinstance(thing, np.random.RandomState | np.random.Generator):
                return b"random state"
            return thing.encode(errors="surrogatepass") if type(thing) is str else None

    Pickler(content := io.BytesIO(), protocol=4).dump(parts)
    return hashlib.sha256(content.getbuffer()).hexdigest()[:32]


def _block(held: NDArray[Any], block_info: Any = None) -> NDArray[Any]:
    source: _Source = held.item()
    law, seed, size = source.law, source.seed, source.size
    box = block_info[None]["array-location"]
    lows, lengths = [low for low, _ in box], [high - low for low, high in box]
    draws = np.empty((*lengths[: len(size)], *law.batch_shape, *law.event_shape), law._dtype)
    # From the last axis of `size` that the block cuts, its draws are consecutive in the stream.
    cut = max((axis for axis in range(len(size)) if lengths[axis] < size[axis]), default=0)
    for outer in np.ndindex(*lengths[:cut]) if draws.size else ():
        corner = [low + i for low, i in zip(lows, outer, strict=False)] + lows[cut : len(size)]
        start = int(np.ravel_multi_index(corner, size)) if size else 0
        # Dask runs a task on each core already.
        law.sample(lengths[cut : len(size)], rng=seed, out=draws[outer], start=start, threads=1)
    within_a_draw: Any = (..., *(slice(*ends) for ends in box[len(size) :]))
    return draws[within_a_draw]


def to_dask(law: Any, size: Any, rng: Any, chunks: Any) -> Any:
    try:
        import dask.array
    except ImportError as error:
        raise ImportError('to_dask needs Dask: install mvdist with its "dask" extra') from error

    size = checks.shape_of(size)
    driver.require_countable(math.prod(size), math.prod(law.batch_shape))
    shape = (*size, *law.batch_shape, *law.event_shape)
    if not isinstance(chunks, dict):
        given = tuple(chunks) if isinstance(chunks, tuple | list) else (chunks,) * len(size)
        chunks = given + (-1,) * (len(shape) - len(given))
    layout = dask.array.core.normalize_chunks(chunks if all(shape) else -1, shape, dtype=law._dtype)
    token = _token(law, seed := driver.fix_seed(rng), size)
    held = np.array(_Source(law, seed, size, token), object)
    # As an array of its own, the law reaches each worker once.
    source = dask.array.from_array(held, chunks=(), name=f"mvdist-law-{token}")
    name = f"mvdist-{dask.base.tokenize(token, layout)}"
    meta = np.empty((0,) * len(shape), law._dtype)
    return dask.array.map_blocks(
        _block, source, name=name, chunks=layout, dtype=law._dtype, meta=meta
    )
