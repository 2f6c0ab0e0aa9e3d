"""Which tools and functions an entry of `only=` or `with_required` stands for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

from nola_core.errors import NolaError
from nola_core.schema.tool_lists import members
from nola_core.schema.tools import Tool

_DEEPEST_WRAPPING = 100


def targets(entries: Any) -> list[Any]:
    """The entries as strings, functions and classes. A group stands for itself and for each of its members."""
    if isinstance(entries, str) or callable(entries):
        return [entries]
    if isinstance(entries, Tool):
        return [entries.execute, _Named(entries.name)]
    if isinstance(entries, ModuleType):  # A package may define nothing itself.
        defined = [each for name, each in vars(entries).items() if not name.startswith("_")]
        own = [each for each in defined if getattr(each, "__module__", None) == entries.__name__ and callable(each)]
        return [entries, *targets([*own, *(each for each in defined if isinstance(each, Tool))])]
    if isinstance(entries, Mapping):
        return targets(list(entries.values()))
    if isinstance(entries, list | tuple | set | frozenset | Iterator):
        return [target for entry in entries for target in targets(entry)]
    return [entries, *targets(list(entries) if isinstance(entries, Iterable) else members(entries))]


class _Named:
    """A name that is known to be right, unlike a string that the user typed."""

    def __init__(self, name: str) -> None:
        self.__name__ = name


def matches(target: Any, offered: str, function: Callable[..., Any]) -> bool:
    """Whether a target stands for this function, which the model knows as `offered`, or for one of the same name."""
    if _is_exactly(target, offered, function):
        return True
    names = {offered, offered.rpartition(".")[2], *filter(None, map(_own_name, unwrapped(function)))}
    if isinstance(target, str):
        return target in names
    if isinstance(target, type):
        return any(callable(getattr(target, name, None)) for name in names if not name.startswith("_"))
    return not isinstance(target, ModuleType) and any(_own_name(layer) in names for layer in unwrapped(target))


def _is_exactly(target: Any, offered: str, function: Callable[..., Any]) -> bool:
    layers = list(unwrapped(function))
    owners = [layer.__self__ for layer in layers if hasattr(layer, "__self__")]
    classes = [base for owner in [*owners, *layers] for base in _class_of(owner).__mro__]
    if isinstance(target, str):
        paths = [offered, *(getattr(layer, "__qualname__", "") for layer in layers)]
        return any(f".{target}." in f".{path}." for path in paths) or any(target == base.__name__ for base in classes)
    if isinstance(target, type):
        defined = [layer for base in target.__mro__ for member in vars(base).values() for layer in unwrapped(member)]
        return target in classes or _share_one(defined, layers)
    if isinstance(target, ModuleType):
        inside = any(f"{getattr(layer, '__module__', '')}.".startswith(f"{target.__name__}.") for layer in layers)
        return inside or _share_one(_attributes([target]), layers)
    if callable(target):
        return _share_one(list(unwrapped(target)), [*layers, *owners])
    parts = _attributes([target])  # As the `refunds` of `client.refunds.create`
    return _share_one([target, *parts, *_attributes(parts)], owners)


def _attributes(objects: list[Any]) -> list[Any]:
    return [value for each in objects for value in getattr(each, "__dict__", {}).values()]


def offered_as(entry: Any, tools: Mapping[str, Tool]) -> list[str]:
    """The names under which an ask offers what an entry of `with_required` stands for."""
    wanted = targets(entry)
    for test in (_is_exactly, matches):  # A namesake counts only if the tool itself is not offered.
        if names := [name for name, tool in tools.items() if any(test(each, name, tool.execute) for each in wanted)]:
            break
    if not names:
        raise NolaError(
            "NOLA3035",
            f"the ask requires `{entry if isinstance(entry, str) else _own_name(wanted[-1])}`, but does not offer it",
            hint=f"put it in the ask's tool list, which has: {', '.join(tools) or 'nothing'}",
        )
    return names


def unwrapped(function: Any) -> Iterator[Any]:
    """A function and all that it wraps, so that a partial, a bound method or a decorator hides nothing."""
    for _ in range(_DEEPEST_WRAPPING):
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif hasattr(function, "__func__") or hasattr(function, "__wrapped__"):
            function = getattr(function, "__func__", None) or function.__wrapped__
        else:
            return


def _own_name(function: Any) -> str | None:
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) and name != "<lambda>" else None


def _class_of(value: Any) -> type:
    return value if isinstance(value, type) else type(value)


def _share_one(these: list[Any], those: list[Any]) -> bool:
    return not set(map(id, these)).isdisjoint(map(id, those))
