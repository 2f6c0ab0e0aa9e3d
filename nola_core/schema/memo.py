"""Build once for each type.

Types cannot be their own keys: `int | str` equals `str | int`, a default of 1 equals one of True, and `Annotated` may
hold what does not hash. Programs may make types without end, so a cache has a size.
"""

from collections.abc import Hashable
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

T = TypeVar("T")
_SIZE = 4096


def remember(cache: dict[Any, T], key: Hashable, value: T) -> T:
    """Store a value and return it, or the one that another thread stored first."""
    if len(cache) >= _SIZE:
        for oldest in list(cache)[: _SIZE // 4]:
            cache.pop(oldest, None)
    return cache.setdefault(key, value)


def key_of(thing: Any) -> Hashable:
    """Equal for two types, or two defaults, only if they mean the same."""
    kind: Any = type(thing)
    if isinstance(thing, type) or thing is None:
        return thing
    if kind is tuple or kind is list:
        return kind, *map(key_of, thing)
    if kind is dict:
        return kind, *thing, *map(key_of, thing.values())
    if kind is FieldInfo:
        return kind, key_of(thing.asdict())
    if (arguments := getattr(thing, "__args__", None)) is not None:
        metadata = getattr(thing, "__metadata__", None)
        return kind, getattr(thing, "__origin__", None), key_of(metadata), *map(key_of, arguments)
    try:
        hash(thing)
    except TypeError:
        return _Same(thing)
    return kind, thing


class _Same:
    """Compares by identity, and keeps the object alive so that its id is not used again."""

    def __init__(self, thing: object) -> None:
        self.thing = thing

    def __hash__(self) -> int:
        return id(self.thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.thing is self.thing
