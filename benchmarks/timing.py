"""Timing ours beside a peer, in one run, and printing the results."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
from threadpoolctl import threadpool_limits

Work = Callable[[], Any]
ALL_THREADS = numba.config.NUMBA_NUM_THREADS
_SHORTEST_TIMING = 2e-4  # seconds; shorter calls are timed in a loop


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    """Set mvdist's default thread count, and that of every BLAS and OpenMP that is loaded."""
    before, numba.config.NUMBA_NUM_THREADS = numba.config.NUMBA_NUM_THREADS, count
    try:
        with threadpool_limits(count):
            yield
    finally:
        numba.config.NUMBA_NUM_THREADS = before


def _seconds(work: Work, calls: int) -> float:
    begin = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - begin) / calls


def best_times(works: Sequence[Work], budget: float) -> list[float]:
    """Each work's best time a call. They take turns, so a noisy moment hits them all alike."""
    for work in works:
        work()  # compile, and load libraries
    calls = [math.ceil(_SHORTEST_TIMING / _seconds(work, 1)) for work in works]
    best, rounds, deadline = [math.inf] * len(works), 0, time.perf_counter() + budget
    while rounds < 2 or time.perf_counter() < deadline:
        for i, work in enumerate(works):
            # A quick work runs twice, so that it finds the caches and the heap as it left them.
            for _ in range(2 if best[i] < budget / 8 or not rounds else 1):
                best[i] = min(best[i], _seconds(work, calls[i]))
        rounds += 1
    return best


def layout(
    header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: set[int]
) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if i in text_columns else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in (header, *rows)
    ]
