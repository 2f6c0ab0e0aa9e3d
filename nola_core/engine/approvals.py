"""Approvals. They add up: every one that encloses a call and covers it must say yes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from nola_core.concurrency.io import IO
from nola_core.engine.run_context import RunContext
from nola_core.schema.tool_lists import members
from nola_core.schema.tools import Tool


class Approval:
    def __init__(self, function: Callable[[str, dict[str, Any]], Any], only: Iterable[Any] | None) -> None:
        self.function = function
        self.only = (
            None if only is None else list(_targets([only] if isinstance(only, str) or callable(only) else only))
        )

    def covers(self, name: str, function: Callable[..., Any]) -> bool:
        return self.only is None or any(target in self.only for target in (name, *_layers(function)))


async def approved(context: RunContext, io: IO, name: str, function: Callable[..., Any], args: dict[str, Any]) -> bool:
    for approval in context.approvals:
        if approval.covers(name, function):
            outside = context._replace(approvals=(), history=None, listener=None)
            if await outside.call(io, approval.function, name, dict(args)) is not True:
                return False
    return True


def _targets(entries: Iterable[Any]) -> Iterable[Any]:
    for entry in entries:
        if isinstance(entry, str):
            yield entry
        elif isinstance(entry, Tool):
            yield entry.execute
        elif callable(entry):
            yield from _layers(entry)
        else:
            yield from _targets(entry.values() if isinstance(entry, Mapping) else members(entry))


def _layers(function: Any) -> Iterable[Any]:
    """A function and all that it wraps, so that a partial, a bound method or a decorator cannot slip past `only`."""
    for _ in range(100):
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif hasattr(function, "__func__") or hasattr(function, "__wrapped__"):
            function = getattr(function, "__func__", None) or function.__wrapped__
        else:
            return
