"""Reading the records of an INLA graph file. As in INLA, line breaks are spaces like any other."""

import bisect
import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from .._core.checks import IndexArray

_LARGEST = 2**53
_BINARY_MARK = b"\xff" * 4  # the int32 -1, before the same numbers as int32
_COMPRESSED_MARKS = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"PK\x03\x04")  # gzip, bzip2, xz and zip


def _whole_number(word: str) -> int | None:
    try:
        number = float(word)  # R writes node 100000 as 1e+05
    except ValueError:
        return None
    return int(number) if number.is_integer() and 0 <= number <= _LARGEST else None


class _Numbers:
    """A file's numbers, up to the first word that is not one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.stray = os.fspath(path), ""
        self.values: list[int] = []
        self._line_starts: list[int] = []
        content = Path(self.path).read_bytes()
        if content.startswith(_COMPRESSED_MARKS):
            raise ValueError(f"{self.path} is compressed; unpack it first, as with gunzip")
        if content.startswith(_BINARY_MARK):
            self._take(map(str, np.frombuffer(content, "<i4", len(content) // 4)[1:].tolist()))
            return
        for line in io.StringIO(content.decode("utf-8-sig", "replace"), None):
            self._line_starts.append(len(self.values))
            self._take(line.partition("#")[0].split())
            if self.stray:
                return

    def _take(self, words: Iterable[str]) -> None:
        for word in words:
            if (number := _whole_number(word)) is None:
                self.stray = word
                return
            self.values.append(number)

    def place(self, index: int) -> str:
        if not self._line_starts and self.values:
            return f"{self.path}, byte {4 * index + 4}"
        return f"{self.path}, line {max(1, bisect.bisect(self._line_starts, index))}"

    def require(self, count: int, what: str) -> None:
        if count > len(self.values):
            found = f"{self.stray[:40]!r} is not a whole number" if self.stray else "the file ends"
            raise ValueError(f"{self.place(len(self.values))}: {found}, in {what}")


def _record_starts(numbers: _Numbers) -> list[int]:
    """Where each record starts, and then where the last one ends."""
    numbers.require(1, "place of the number of nodes")
    values, nodes, starts, seen = numbers.values, numbers.values[0], [1], set()
    if nodes == 0:
        raise ValueError(f"{numbers.place(0)}: a graph must have at least one node")
    for record in range(1, nodes + 1):
        at = starts[-1]
        if at + 2 > len(values) or at + 2 + values[at + 1] > len(values):
            numbers.require(
                len(values) + 1,
                f"record {record} of the {nodes:,} nodes that the file starts by giving",
            )
        if values[at] > nodes or values[at] in seen:
            fault = (
                "has two records" if values[at] in seen else f"is beyond the graph's {nodes} nodes"
            )
            raise ValueError(
                f"{numbers.place(at)}: node {values[at]} {fault}; check the counts of neighbours up to here"
            )
        seen.add(values[at])
        starts.append(at + 2 + values[at + 1])
    return starts


def _further_node(rest: list[int], first_unused: int) -> int:
    """If what follows the last record starts as a whole record of a further node, its number; or 0."""
    is_record = len(rest) > 1 and first_unused <= rest[0] and rest[1] <= len(rest) - 2
    return rest[0] if is_record else 0


def read(
    path: str | os.PathLike[str],
) -> tuple[IndexArray, IndexArray, int, int, Callable[[int], str]]:
    """The links (i, j) from 0, the number of nodes, the file's first number, and each link's place."""
    numbers = _Numbers(path)
    *starts, end = _record_starts(numbers)
    values, records, nodes = np.array(numbers.values[:end]), np.array(starts), len(starts)
    names = values[records]
    base = int(names.min() > 0)
    if names.max() >= nodes + base:
        place = numbers.place(records[names.argmax()])
        raise ValueError(
            f"{place}: node {nodes} is beyond a graph of {nodes} nodes that starts at node 0"
        )
    if further := _further_node(numbers.values[end:], nodes + base):
        raise ValueError(
            f"{numbers.place(end)}: a record for node {further} follows all {nodes} nodes"
        )
    links = np.delete(np.arange(end), np.r_[0, records, records + 1])
    i = np.repeat(names - base, values[records + 1])
    return i, values[links] - base, nodes, base, lambda k: numbers.place(links[k])
