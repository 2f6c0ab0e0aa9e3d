"""From the entries of a tool list to tools, each under the name that the model is offered."""

import dataclasses
import inspect
from collections.abc import Hashable, Iterable, Iterator, Mapping
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

from nola_core.errors import NolaError
from nola_core.schema.foreign import is_table_or_row
from nola_core.schema.memo import Cache
from nola_core.schema.tools import FunctionTool, Tool
from nola_core.values.media import Media

MAX_GROUP_DEPTH = 32
# A tool keeps its function alive, so tools made from closures and bound methods are cached only weakly.
_in_use: WeakValueDictionary[Hashable, Tool] = WeakValueDictionary()
_module_level_tools: Cache[Tool] = Cache(4096)


def offer(entries: Iterable[Any]) -> list[Tool]:
    """NOLA2002 for an entry that a model could not call, that offers nothing, or that is data."""
    tools: list[Tool] = []
    objects: dict[type, Any] = {}
    for entry in entries:
        _add(tools, objects, entry, "", None, 0)
    return tools


def by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    """NOLA3022 if two different tools have one name."""
    named: dict[str, Tool] = {}
    for tool in tools:
        first = named.setdefault(tool.name, tool)
        if first is not tool and (first.execute, first.parameters) != (tool.execute, tool.parameters):
            raise NolaError(
                "NOLA3022",
                f"two different tools are named `{tool.name}`",
                hint='offer each in a group of its own, as in [{"shop": [first], "supplier": [second]}]',
            )
    return named


def members(group: Any) -> list[Any]:
    """What a group offers, as entries for a tool list. Their names do not get the group's name as a prefix."""
    if isinstance(group, Iterator):
        return list(group)
    found = _members(group)
    if not found and not isinstance(group, list | tuple | Mapping):
        raise _nothing(group, "")
    return [
        entry
        if name is None or isinstance(entry, Tool) or (callable(entry) and name == _name(entry))
        else {name: entry}
        for name, entry in found
    ]


def _add(tools: list[Tool], objects: dict[type, Any], entry: Any, prefix: str, name: str | None, depth: int) -> None:
    """`objects` has the first group of each class that this list has offered."""
    if isinstance(entry, Tool):
        tools.append(_tool(entry, prefix + entry.name) if prefix else entry)
    elif _is_function(entry):
        tools.append(_tool(entry, prefix + (name or _name(entry))))
    else:
        if name is None and isinstance(entry, ModuleType):
            name = entry.__name__.rpartition(".")[2]
        if _is_data(entry) or (_has_fields(entry) and objects.setdefault(type(entry), entry) is not entry):
            raise _data_as_tools(entry, prefix + name if name else "")
        found = _members(entry)
        if not found:
            raise _nothing(entry, prefix + name if name else "")
        if depth > MAX_GROUP_DEPTH:
            raise NolaError("NOLA2002", "a group of tools holds itself", hint="take it out of its own entries")
        prefix = f"{prefix}{name}.".removeprefix("self.") if name else prefix
        for inner, member in found:
            _add(tools, objects, member, prefix, inner, depth + 1)


def _tool(source: Any, name: str) -> Tool:
    # The tool keeps its source alive, so these ids cannot pass to other objects while it is in a cache.
    key = (id(source.__self__), id(source.__func__), name) if isinstance(source, MethodType) else (id(source), name)
    if isinstance(source, FunctionType) and "<" not in source.__qualname__:
        return _module_level_tools.get(key, lambda: FunctionTool(name, source))
    tool = _in_use.get(key)
    if tool is None:
        if name.endswith("<lambda>"):
            raise NolaError("NOLA2002", "a lambda has no name to offer", hint='name it: [{"now": lambda: ...}]')
        tool = _in_use[key] = _Renamed(source, name) if isinstance(source, Tool) else FunctionTool(name, source)
    return tool


class _Renamed(Tool):
    """A Tool in a named group, whose companion is in that group too."""

    def __init__(self, tool: Tool, name: str) -> None:
        companion = tool.companion and name.removesuffix(tool.name) + tool.companion
        super().__init__(name, tool.description, tool.parameters, tool.execute, companion)
        self._tool = tool

    def bind(self, arguments: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return self._tool.bind(arguments)

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return self._tool.named(args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Renamed, (self._tool, self.name)


def _members(group: Any) -> list[tuple[str | None, Any]]:
    if isinstance(group, list | tuple):
        return [(None, entry) for entry in group]
    if isinstance(group, Mapping | SimpleNamespace):
        mapping = group if isinstance(group, Mapping) else vars(group)
        return [(str(name), entry) for name, entry in mapping.items()]
    if isinstance(group, ModuleType):
        if hasattr(group, "__all__"):
            listed = [(name, getattr(group, name, None)) for name in group.__all__ if not name.startswith("_")]
            return [(name, entry) for name, entry in listed if isinstance(entry, Tool) or _is_function(entry)]
        return [
            (name, entry)
            for name, entry in vars(group).items()
            if _is_defined(name, entry) and entry.__module__ == group.__name__
        ]
    if callable(group) or isinstance(group, Tool):
        return []
    return [(name, getattr(group, name)) for name, entry in vars(type(group)).items() if _is_defined(name, entry)]


def _is_data(entry: Any) -> bool:
    """Whether this is surely a value to send, whatever methods it has."""
    kind = type(entry)
    return (
        isinstance(entry, str | Number | Enum | PurePath | Media)
        or hasattr(kind, "__pydantic_fields_set__")
        or is_table_or_row(entry)
    )


def _has_fields(entry: Any) -> bool:
    """One such object may be a service. Two of one class are most likely records."""
    return dataclasses.is_dataclass(type(entry)) or hasattr(type(entry), "__attrs_attrs__")


def _is_function(entry: Any) -> bool:
    return callable(entry) and not isinstance(entry, type)


def _is_defined(name: str, entry: Any) -> bool:
    """Whether this is a public `def`, decorated or not. No property is run to find out."""
    if name.startswith("_"):
        return False
    if isinstance(entry, FunctionType | classmethod | staticmethod):
        return True
    return _is_function(entry) and inspect.getattr_static(entry, "__wrapped__", None) is not None


def _name(function: Any) -> str:
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def _data_as_tools(entry: Any, name: str) -> NolaError:
    hint = 'send data outside the brackets, as in `compare` a `with` b, or ask("compare", {"a": a, "b": b})'
    if not isinstance(entry, str | Number):
        hint += '; to offer an object\'s methods, write [*thing], or [{"name": members(thing)}]'
    return NolaError("NOLA2002", f"{_described(entry, name)} is data, but brackets hold tools", hint=hint)


def _nothing(group: Any, name: str) -> NolaError:
    return NolaError(
        "NOLA2002",
        f"{_described(group, name or getattr(group, '__name__', ''))} in the tool list offers no tools",
        hint="list functions, or a module or object that defines public ones itself; data goes outside the brackets",
    )


def _described(entry: Any, name: str) -> str:
    kind = "class" if isinstance(entry, type) else type(entry).__name__
    return f"`{name}` ({kind})" if name else f"an entry ({kind})"
