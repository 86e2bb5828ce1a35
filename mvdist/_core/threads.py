"""Running the pieces of a call on several threads.

Numba's own threading layers do not survive both a fork and calls from several Python threads.
Kernels that release the GIL, on a plain thread pool, do.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    # The pool starts a thread only when none is idle, so it grows to what callers ask for.
    _pool = ThreadPoolExecutor(sys.maxsize, thread_name_prefix="mvdist")


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # a child inherits the pool without its threads


def share(work: Callable[[Iterator[int]], bool], pieces: range, threads: int) -> bool:
    """Call `work` on `threads` threads, this one included, with one shared iterator of pieces.

    Returns whether any call returned true. After Ctrl-C or an error, each thread finishes only
    its current piece, and none is still running when this returns.
    """
    waiting = list(reversed(pieces))

    def take() -> Iterator[int]:
        with contextlib.suppress(IndexError):
            while True:
                yield waiting.pop()

    helpers: list[Future[bool]] = []
    try:
        with contextlib.suppress(RuntimeError):  # no new threads at exit: this one does it all
            for _ in range(threads - 1):
                helpers.append(_pool.submit(work, take()))
        result = work(take())
    finally:
        waiting.clear()
        results = [helper.result() for helper in helpers if not helper.cancel()]
    return result or any(results)
