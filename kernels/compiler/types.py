"""The Numba types behind `hints`.

A *kind* names a type: it is a hint, or a record's class, or for a record that holds others of any
class, a tuple of its class and their kinds.
"""

import os
import typing
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, from_dtype, types
from numba.core import codegen
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, models, register_model

from .hints import Factor, Floats, Layout, Mask, Real, Record, Tile, Whole, Words

Kind: TypeAlias = Any


def _vector_width() -> int:
    """A vector fills two registers, whose independent chains hide the latency of Horner's rule and Philox.

    `MVDIST_LANES` forces either width on any CPU, so that one machine can test both.
    """
    if forced := os.environ.get("MVDIST_LANES"):
        if forced not in ("8", "16"):
            raise ValueError(f"MVDIST_LANES must be 8 or 16, but is {forced!r}")
        return int(forced)
    features = config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    return 16 if "+avx512f" in features else 8


LANES = _vector_width()
DOUBLE, INT64, INT32 = ir.DoubleType(), ir.IntType(64), ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, scalar: types.Type, element: ir.Type) -> None:
        self.scalar, self.llvm = scalar, ir.VectorType(element, LANES)
        super().__init__(f"{scalar}x{LANES}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


FLOATS = VectorType(types.float64, DOUBLE)
WORDS = VectorType(types.uint64, INT64)
MASK = VectorType(types.boolean, ir.IntType(1))


class StructType(types.Type):
    """A value whose `members` are its attributes."""

    def __init__(self, name: str, **members: types.Type) -> None:
        self.members = members
        super().__init__(name)


class TileType(StructType):
    def __init__(self, lanes: int) -> None:
        self.lanes, self.item = lanes, FLOATS if lanes > 1 else types.float64
        counts = dict.fromkeys(("rows", "strips", "size"), types.int64)
        super().__init__(f"tile{lanes}", data=types.CPointer(types.float64), **counts)


class BufferType(StructType):
    """A C-contiguous array that it does not keep alive. `owner` is the address of its ndarray, or 0.

    It compiles faster than Numba's arrays, and takes no negative indices.
    """

    def __init__(self, dtype: Any, ndim: int) -> None:
        self.item, self.ndim = from_dtype(np.dtype(dtype or np.float64)), ndim
        super().__init__(
            f"buffer({self.item}, {ndim})",
            data=types.CPointer(self.item),
            owner=types.int64,
            size=types.int64,
            shape=types.UniTuple(types.int64, ndim),
        )


class StructModel(models.StructModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, list(struct.members.items()))


register_model(TileType)(StructModel)
register_model(BufferType)(StructModel)
TILE, COLUMN = TileType(LANES), TileType(1)


@infer_getattr
class _Members(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:
        return struct.members.get(name)


@lower_getattr_generic(StructType)
def _member(_context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    return builder.extract_value(value, list(struct.members).index(name))


_SIMPLE = {
    None: types.none, int: types.int64, float: types.float64, bool: types.boolean,
    Floats: FLOATS, Real: FLOATS, Words: WORDS, Whole: WORDS, Mask: MASK, Tile: TILE,
}  # fmt: skip
OPEN = (Record, Factor)  # hints that stand for any class


def layout_of(hint: Any) -> Layout | None:
    return getattr(hint, "__metadata__", [None])[0]


def record_class(kind: Kind) -> Any:
    """The NamedTuple that a kind names, if any."""
    cls = kind[0] if isinstance(kind, tuple) else kind
    return cls if hasattr(cls, "_fields") else None


def filled_in(hints: Any, kinds: Any) -> Iterator[Kind]:
    """`hints`, with the next of `kinds` in place of each open one."""
    remaining = iter(kinds)
    return (next(remaining) if hint in OPEN else hint for hint in hints)


def field_kinds(kind: Kind) -> Iterator[Kind]:
    nested = kind[1:] if isinstance(kind, tuple) else ()
    return filled_in(record_class(kind).__annotations__.values(), nested)


_OPEN_FIELDS: dict[type, list[int]] = {}


def kind_of(record: Any) -> Kind:
    cls = type(record)
    if (fields := _OPEN_FIELDS.get(cls)) is None:
        hints = cls.__annotations__.values()
        fields = _OPEN_FIELDS[cls] = [i for i, hint in enumerate(hints) if hint in OPEN]
    if not fields:
        return cls
    if len(fields) == 1:  # which is quicker alone
        return cls, kind_of(record[fields[0]])
    return cls, *map(kind_of, map(record.__getitem__, fields))


def numba_type(kind: Kind) -> Any:
    """None for a hint that names no single type."""
    if layout := layout_of(kind):
        return BufferType(layout.dtype, layout.ndim)
    if getattr(kind, "__origin__", None) is tuple:
        members = [numba_type(member) for member in typing.get_args(kind)]
        return types.BaseTuple.from_types(members) if all(members) else None
    if cls := record_class(kind):
        return types.BaseTuple.from_types([numba_type(field) for field in field_kinds(kind)], cls)
    return _SIMPLE.get(kind)
