"""The disk cache of machine code.

Numba's own misses an edit to a callee, trusts a damaged file, and lets two CPUs share a name. Here
a file's name covers all that its code depends on, and its checksum covers its name and content.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import sys
import uuid
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path

import llvmlite
import numba
from numba import config
from numba.misc.appdirs import AppDirs

from .pipeline import target
from .types import LANES

_KERNELS = Path(__file__).parents[1]
_CHECKSUM_BYTES = 32


def _code_in(folder: Traversable) -> Iterator[bytes]:
    """Yield each module's source, or its bytecode if it is installed without, also from a zip."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _code_in(entry)


# They are read at import, so that this describes the code in memory even if files change later.
# A frozen program may have no files to read, and then no other process matches it.
_CODE = b"".join(_code_in(importlib.resources.files(__name__.rpartition(".compiler")[0])))
_SOURCES = hashlib.sha256(_CODE or uuid.uuid4().bytes)
del _CODE


@functools.cache
def fingerprint() -> str:
    """Of the kernels' source, the CPU, the compiler and its options."""
    versions = (
        sys.implementation.cache_tag,
        object.__basicsize__,
        numba.__version__,
        llvmlite.__version__,
    )
    options = (
        LANES,
        bool(config.BOUNDSCHECK),
        config.OPT,
        config.LOOP_VECTORIZE,
        config.SLP_VECTORIZE,
    )
    machine = target().codegen().magic_tuple()
    return hashlib.sha256(
        repr((_SOURCES.digest(), versions, options, machine)).encode()
    ).hexdigest()


def _paths(name: str) -> Iterator[Path]:
    if config.CACHE_DIR:
        yield Path(config.CACHE_DIR, "mvdist", name)
    else:
        yield _KERNELS / "__pycache__" / name
    yield Path(AppDirs("mvdist", False).user_cache_dir, name)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def read(name: str) -> bytes | None:
    for path in _paths(name):
        with contextlib.suppress(OSError):
            stored = path.read_bytes()
            if stored[:_CHECKSUM_BYTES] == _checksum(name, stored[_CHECKSUM_BYTES:]):
                return stored[_CHECKSUM_BYTES:]
    return None


def write(name: str, content: bytes) -> None:
    """To the first folder that takes it. With a full disk or none, each process compiles."""
    for path in _paths(name):
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(name, content) + content)
            os.replace(draft, path)
            return
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
