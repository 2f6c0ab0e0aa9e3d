"""A value as a short text for a person, with keys hidden.

It reads plain data, dataclasses and pydantic models, and names any other object by its type alone: an unknown `repr`
may query a database or hold a password. The work is bounded by the limit, not by the value.
"""

from __future__ import annotations

import dataclasses
import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from enum import Enum
from typing import Any

HIDDEN = "[hidden]"
_SECRET_VARIABLE = re.compile(r"(?i)(key|token|secret|password)$")
_SECRET_FIELD = re.compile(r"(?i)(api[_-]?key|(access|auth|api)[_-]?token|secret|password|authorization)$")
_VENDOR_KEY = re.compile(r"sk-(?<!\wsk-)[\w-]{20,}")
_SHORTEST_SECRET = 8
_MARGIN = 4096  # Read past a limit, so that a key which straddles it is still known.
_MAX_DEPTH = 20
_BRACKETS: dict[Any, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}"}
_WRITTEN_AS_STR = frozenset({"datetime", "decimal", "fractions", "pathlib", "uuid"})
_quoted = json.JSONEncoder(ensure_ascii=False).encode
_known: tuple[object, list[str]] = (None, [])

keys_in_use: ContextVar[tuple[str, ...]] = ContextVar("nola_keys_in_use", default=())
"""Those of the last request that went out from this thread or task. They may be in no variable."""


def secrets() -> list[str]:
    """The keys in use, and variables that are named like keys, read again each second and when one is added."""
    global _known
    state = len(os.environ), int(time.monotonic())
    if _known[0] != state:
        values = [os.environ.get(name, "").strip() for name in os.environ if _SECRET_VARIABLE.search(name)]
        found = {form for value in values if len(value) >= _SHORTEST_SECRET for form in (value, _quoted(value)[1:-1])}
        _known = state, sorted(found, key=len, reverse=True)
    return [*_known[1], *(key for key in keys_in_use.get() if len(key) >= _SHORTEST_SECRET)]


def clean(text: str, limit: int) -> str:
    """The text without keys, and cut at `limit` characters."""
    head = text[: limit + _MARGIN]
    for secret in secrets():
        head = head.replace(secret, HIDDEN)
    if "sk-" in head:
        head = _VENDOR_KEY.sub(HIDDEN, head)
    return head if max(len(text), len(head)) <= limit else head[:limit] + "…"


def settled(text: str) -> int:
    """How much of a stream's text can be cleaned now. The rest may be the start of a key."""
    end = len(text)
    if found := re.search(r"\b(sk-[\w-]*|sk?)\Z", text[-_MARGIN:]):
        end -= len(found[0])
    for secret in secrets():
        start = max(len(text) - len(secret) + 1, 0)
        while 0 <= (start := text.find(secret[0], start)) < end:
            if secret.startswith(text[start:]):
                end = start
            start += 1
    # Never cut through a key that is already whole.
    for secret in secrets():
        if 0 <= (start := text.find(secret, max(end - len(secret) + 1, 0))) < end:
            end = start
    return end


def without_secrets(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: HIDDEN if _SECRET_FIELD.search(name) else value for name, value in arguments.items()}


def preview(value: Any, limit: int) -> str:
    return _joined(_pieces(value, limit, 0), limit)


def preview_fields(fields: Iterable[tuple[Any, Any]], limit: int, sign: str = "=") -> str:
    """Such as `city="Oslo", days=3`."""
    return _joined(_fields(fields, sign, limit, 0), limit)


def _joined(pieces: Iterator[str], limit: int) -> str:
    kept, length = [], 0
    try:
        for piece in pieces:
            kept.append(piece)
            if (length := length + len(piece)) > limit:
                break
    except Exception:  # Another thread changed the value, or a property of the user's raised.
        kept.append("…")
    return clean("".join(kept), limit)


def _pieces(value: Any, limit: int, depth: int) -> Iterator[str]:
    kind = type(value)
    if value is None or kind in (bool, int, float):
        yield repr(value)
    elif issubclass(kind, Enum):
        yield f"{kind.__name__}.{value.name}"
    elif issubclass(kind, str):
        yield _quoted(value[: limit + _MARGIN])
    elif depth >= _MAX_DEPTH:
        yield "…"
    elif issubclass(kind, dict):
        yield "{"
        yield from _fields(value.items(), ": ", limit, depth)
        yield "}"
    elif (fields := _record_fields(value)) is not None:
        yield f"{kind.__name__}("
        yield from _fields(fields, "=", limit, depth)
        yield ")"
    elif brackets := next((_BRACKETS[base] for base in kind.__mro__ if base in _BRACKETS), None):
        yield brackets[0]
        yield from _fields(((None, item) for item in value), "", limit, depth)
        yield brackets[1]
    elif issubclass(kind, int | float) or kind.__module__.partition(".")[0] in _WRITTEN_AS_STR:
        yield str(value)
    elif kind.__module__ in ("nola_core.media", "nola_core.decisions"):
        yield repr(value)
    else:
        yield f"<{kind.__name__}>"


def _record_fields(value: Any) -> Iterable[tuple[Any, Any]] | None:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(kind) if field.repr]
    if hasattr(kind, "__pydantic_fields__"):
        return [(name, getattr(value, name)) for name, field in kind.__pydantic_fields__.items() if field.repr]
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return zip(value._fields, value, strict=False)
    return None


def _fields(fields: Iterable[tuple[Any, Any]], sign: str, limit: int, depth: int) -> Iterator[str]:
    for index, (name, value) in enumerate(fields):
        if index:
            yield ", "
        if sign:
            yield from _pieces(name, limit, depth + 1) if sign == ": " else (str(name),)
            yield sign
        if isinstance(name, str) and _SECRET_FIELD.search(name):
            yield HIDDEN
        else:
            yield from _pieces(value, limit, depth + 1)
