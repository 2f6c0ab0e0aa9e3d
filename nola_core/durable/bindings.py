"""Whom a function acts for: what a `partial`, a bound method or a closure holds besides the call's own arguments.

That is a part of a step's content, so that an approval for one customer cannot pay another. Only what identifies may
count, as a call can change the rest, such as a balance. Journals store the result, so this rule may never change.
"""

from __future__ import annotations

import contextlib
import functools
import re
import uuid
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

from pydantic import SecretStr

_IDENTIFIES = re.compile(r"_*(\w+_)?(id|pk|uuid|email|username|customer|user|account|tenant|owner)|_*name", re.I)
_DEEPEST = 3


def bindings(function: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each identifying value, with a name for it."""
    if depth > _DEEPEST:
        return
    if isinstance(function, functools.partial):
        for name, value in (
            *((f"partial[{at}]", arg) for at, arg in enumerate(function.args)),
            *function.keywords.items(),
        ):
            yield from _identity(name, value, 0)
        yield from bindings(function.func, depth + 1)
    elif isinstance(function, MethodType):
        yield from _identity("self", function.__self__, 0)
    elif isinstance(function, FunctionType):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                if _IDENTIFIES.fullmatch(name):
                    yield from _identity(name, cell.cell_contents, 0)
        yield from bindings(getattr(function, "__wrapped__", None), depth + 1)
    elif function is not None:
        yield from _identity("self", function, 0)


def _identity(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """A plain value counts whole. An object or a dict counts by its fields that are named like an id."""
    if isinstance(value, str | int | float | uuid.UUID | SecretStr):
        yield name, value
    elif depth < _DEEPEST:
        for field, inner in sorted(_fields(value), key=lambda pair: pair[0]):
            yield from _identity(f"{name}.{field}", inner, depth + 1)


def _fields(value: Any) -> Iterable[tuple[str, Any]]:
    """Only stored fields are read, as a property may query a database."""
    if isinstance(value, dict):
        stored = dict(value)
    else:
        names = (
            getattr(type(value), "_fields", ()) if isinstance(value, tuple) else getattr(type(value), "__slots__", ())
        )
        stored = {**{name: getattr(value, name, None) for name in names}, **getattr(value, "__dict__", {})}
    return [(name, inner) for name, inner in stored.items() if isinstance(name, str) and _IDENTIFIES.fullmatch(name)]
