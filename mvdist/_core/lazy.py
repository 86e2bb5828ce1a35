"""Attributes that are derived on first use."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """`functools.cached_property`, without the lock that it has in Python 3.11 and that a fork can strand."""

    def __init__(self, derive: Callable[[Any], Value]) -> None:
        self._derive, self.__doc__ = derive, derive.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return cast(Value, self)
        return vars(instance).setdefault(self._derive.__name__, self._derive(instance))


class HasLazy:
    """Its pickle leaves out what is `lazy`, and so is the same before and after any use."""

    def __getstate__(self) -> dict[str, Any]:
        kept = (
            name for name in vars(self) if not isinstance(getattr(type(self), name, None), lazy)
        )
        return {name: vars(self)[name] for name in kept}
