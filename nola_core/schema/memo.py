"""Caches that stay bounded, since a program may make any number of types and tools.

- What is worked out from a type's schema is stored on that schema, and goes when it does.
- What is worked out from a class that was made at run time is stored on that class, and goes when it does.
- All else is in a `Cache` of a fixed size.
"""

import random
import sys
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType
from typing import Any, Generic, TypeVar

from pydantic.fields import FieldInfo

T = TypeVar("T")
_ON_CLASS = "__nola_cache__"
_random = random.Random(0)


class Cache(Generic[T]):
    """When full it drops entries at random, so that a few keys too many cost only a few misses."""

    def __init__(self, size: int = 1024) -> None:
        self._size = size
        self._entries: dict[Hashable, tuple[T, object]] = {}

    def get(self, key: Hashable, make: Callable[[], T], keep: object = None) -> T:
        """The value for `key`, made if need be. If the key holds an object's id, pass that object as `keep`."""
        entry = self._entries.get(key)
        if entry is None:
            entry = make(), keep
            if len(self._entries) >= self._size:
                keys = list(self._entries)
                for dropped in _random.sample(keys, min(len(keys), self._size // 16 + 1)):
                    self._entries.pop(dropped, None)
            entry = self._entries.setdefault(key, entry)  # Another thread may have been first.
        return entry[0]

    def get_by_type(self, key: Hashable, make: Callable[[], T]) -> T:
        """As `get`, for a key from `key_of`. It does not keep alive the classes that were made at run time."""
        if (entry := self._entries.get(key)) is not None:
            return entry[0]
        owner = next(_temporary_parts(key), None)
        if owner is None:
            return self.get(key, make)
        if _ON_CLASS not in vars(owner):
            (type if isinstance(owner, type) else object).__setattr__(owner, _ON_CLASS, Cache(32))
        cache: Cache[T] = vars(owner)[_ON_CLASS]
        return cache.get((id(self), key), make)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self._size,)


def _temporary_parts(key: Any) -> Iterator[Any]:
    """The classes in a key that their module does not hold, and the validators that are closures."""
    if isinstance(key, tuple):
        for part in key:
            yield from _temporary_parts(part)
    elif isinstance(function := getattr(key, "func", None), FunctionType) and function.__closure__:
        yield function
    elif isinstance(key, type):
        if (generic := vars(key).get("__pydantic_generic_metadata__")) and generic["origin"]:
            yield from _temporary_parts((generic["origin"], key_of(generic["args"])))
            return
        found: Any = sys.modules.get(key.__module__)
        for name in key.__qualname__.split("."):
            found = getattr(found, "__dict__", {}).get(name)
        is_mutable = key.__flags__ & (1 << 9) and not key.__flags__ & (1 << 8)  # A heap type, and not immutable.
        if found is not key and is_mutable:
            yield key


class CachingSchema(dict[str, Any]):
    """A JSON Schema that holds what `derived` has worked out from it. A copy or a pickle of it is a plain dict."""

    __slots__ = ("derived",)

    def __init__(self, schema: dict[str, Any]) -> None:
        super().__init__(schema)
        self.derived: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


_from_plain_schemas: Cache[Any] = Cache(4096)


def derived(schema: dict[str, Any], key: Hashable, make: Callable[[], T]) -> T:
    """What `make` works out from this very schema, once. `key` tells it apart from all else that is derived from it."""
    value: T
    if not isinstance(schema, CachingSchema):
        value = _from_plain_schemas.get((id(schema), key), make, schema)
    elif key in schema.derived:
        value = schema.derived[key]
    else:
        value = schema.derived.setdefault(key, make())
    return value


def key_of(thing: Any) -> Hashable:
    """A cache key that is equal for two types only if they mean the same.

    Types cannot be their own keys: `int | str` equals `str | int`, `Literal[1]` may equal `Literal[True]`, and
    `Annotated` may hold what does not hash.
    """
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
