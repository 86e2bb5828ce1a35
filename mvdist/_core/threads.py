"""Running one call on several threads.

Numba's own threading layers do not survive both a fork and calls from several Python threads, and
`concurrent.futures` can lose a thread to Ctrl-C and then wait for it at exit. So kernels that
release the GIL run here on bare threads, which nothing waits for unless they are at work.
"""

import _thread
import contextlib
import ctypes
import functools
import inspect
import os
import sys
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

import numba

from ..kernels.compiler.python import shared_call
from ..kernels.run import Team

_STOPPED = 2**62  # past the last block of any call
_PAUSE = 1e-4  # seconds, in which a thread that is ending can end
_LONGEST_RETIREMENT = 0.2  # seconds that a fork waits; only a helper that is at work takes so long


def _forget_helpers() -> None:
    global _waiting, _retired, _helpers
    _waiting, _retired, _helpers = SimpleQueue(), SimpleQueue(), 0


def _retire_helpers() -> None:
    """End the idle threads, and wait until the system has let them go, since that is whom Python asks."""
    waiting, retired, count = _waiting, _retired, _helpers
    _forget_helpers()
    deadline = time.monotonic() + _LONGEST_RETIREMENT
    for _ in range(count):
        waiting.put(None)
    with contextlib.suppress(Empty):
        for _ in range(count):
            thread = retired.get(timeout=max(0, deadline - time.monotonic()))
            time.sleep(_PAUSE)
            while os.path.exists(f"/proc/self/task/{thread}") and time.monotonic() < deadline:
                time.sleep(_PAUSE)


_waiting: "SimpleQueue[Callable[[], None] | None]"  # None ends a helper
_retired: "SimpleQueue[int]"  # the system's numbers of those that have ended
_helpers: int
_forget_helpers()
if hasattr(os, "register_at_fork"):
    # Python warns of a fork beside other threads, and a child inherits none of them.
    os.register_at_fork(before=_retire_helpers, after_in_child=_forget_helpers)


def _serve(waiting: "SimpleQueue[Callable[[], None] | None]", retired: "SimpleQueue[int]") -> None:
    for work in iter(waiting.get, None):
        work()
    retired.put(threading.get_native_id())


def _hire(count: int) -> None:
    global _helpers
    with contextlib.suppress(RuntimeError):  # no new threads at exit, or past the system's limit
        while _helpers < count:
            _thread.start_new_thread(_serve, (_waiting, _retired))
            _helpers += 1


def _in_dask_task() -> bool:
    frame = inspect.currentframe() if "dask" in sys.modules else None
    while frame and not frame.f_globals.get("__name__", "").startswith(("dask.", "distributed.")):
        frame = frame.f_back
    return frame is not None


def default_count() -> int:
    """Numba's limit for this thread; or 1 in a Dask task, since Dask runs one on each core."""
    if _in_dask_task():
        return 1
    try:
        numba.threading_layer()
    except ValueError:  # nobody has set a limit, and asking for it would start Numba's threads
        return numba.config.NUMBA_NUM_THREADS
    return min(numba.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


class _Call:
    def __init__(self, work: Callable[[Team], None], size: int) -> None:
        self._progress, self._busy = ctypes.c_int64(0), [threading.RLock() for _ in range(size - 1)]
        self.team, self.errors = Team(size, ctypes.addressof(self._progress)), list[BaseException]()
        self._work: Callable[[Team], None] | None = work

    def help(self, place: int) -> None:
        shared_call.errors = self.errors
        with self._busy[place]:
            try:
                if work := self._work:
                    work(self.team)
            except BaseException as error:
                self.errors.append(error)
                self._progress.value = _STOPPED

    def finish(self) -> None:
        self._progress.value, self._work = _STOPPED, None
        for busy in self._busy:
            with busy:
                pass


def share(work: Callable[[Team], None], size: int) -> None:
    """Call `work` on `size` threads, this one included.

    After Ctrl-C or an error, each stops within some 10 ms. None is at work when this returns.
    """
    call = _Call(work, size)
    try:
        _hire(size - 1)
        for place in range(min(size - 1, _helpers)):
            _waiting.put(functools.partial(call.help, place))
        work(call.team)
        call.finish()
    except BaseException:  # and not `finally`, since Ctrl-C may land in `finish` itself
        call.errors.append(InterruptedError())
        call.finish()
        raise
    if call.errors:
        raise call.errors[0]
