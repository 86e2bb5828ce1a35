"""Numba's disk cache, made safe against edits and upgrades."""

import contextlib
import hashlib
from pathlib import Path
from typing import Any

from numba import config
from numba.core import caching


def _fingerprint() -> str:
    digest = hashlib.sha256(repr(config.BOUNDSCHECK).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


# Taken at import, so that it describes the code in memory even if files change later.
_FINGERPRINT = _fingerprint()


class _CacheFiles(caching.CompileResultCacheImpl):
    """Names files after all kernel sources: Numba alone misses an edit to a callee's file."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{_FINGERPRINT}"


class DiskCache(caching.FunctionCache):
    _impl_class = _CacheFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base method first imports the whole compiler and scipy.linalg, which doubles the
        # start-up time. Machine code that allocates nothing needs neither.
        with contextlib.suppress(OSError):
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk must not fail a draw
            super().save_overload(sig, data)
