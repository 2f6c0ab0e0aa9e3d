"""A value as a short text for a person, with its secrets hidden.

It reads plain data, dataclasses and pydantic models, and names any other object by its type alone: an unknown `repr`
may query a database or hold a password. The work is bounded by the limit, not by the value.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Collection, Iterable, Iterator
from enum import Enum
from typing import Any

from nola_core.redaction import HIDDEN, MARGIN, is_exempt, is_secret_field, mask_keys

_MAX_DEPTH = 20
_BRACKETS: dict[Any, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}"}
_WRITTEN_AS_STR = frozenset({"datetime", "decimal", "fractions", "pathlib", "uuid"})
_quoted = json.JSONEncoder(ensure_ascii=False).encode

Exempt = Collection[str] | None
"""The config's `send_secrets`, or None to hide nothing: for data that was masked already, on its way to the model."""


def preview(value: Any, limit: int, exempt: Exempt = ()) -> str:
    return _joined(_pieces(value, limit, 0, exempt), limit)


def preview_fields(fields: Iterable[tuple[Any, Any]], limit: int, sign: str = "=", exempt: Exempt = ()) -> str:
    """Such as `city="Oslo", days=3`."""
    return _joined(_fields(fields, sign, limit, 0, exempt), limit)


def _joined(pieces: Iterator[str], limit: int) -> str:
    kept, length = [], 0
    try:
        for piece in pieces:
            kept.append(piece)
            if (length := length + len(piece)) > limit:
                return "".join(kept)[:limit] + "…"
    except Exception:  # Another thread changed the value, or a property of the user's raised.
        kept.append("…")
    return "".join(kept)


def _pieces(value: Any, limit: int, depth: int, exempt: Exempt) -> Iterator[str]:
    kind = type(value)
    if value is None or kind in (bool, int, float):
        yield repr(value)
    elif issubclass(kind, Enum):
        yield f"{kind.__name__}.{value.name}"
    elif issubclass(kind, str):
        yield _quoted(_without_keys(value[: limit + MARGIN], exempt))
    elif depth >= _MAX_DEPTH:
        yield "…"
    elif issubclass(kind, dict):
        yield "{"
        yield from _fields(value.items(), ": ", limit, depth, exempt)
        yield "}"
    elif (fields := _record_fields(value)) is not None:
        yield f"{kind.__name__}("
        yield from _fields(fields, "=", limit, depth, exempt, dataclasses.is_dataclass(kind))
        yield ")"
    elif brackets := next((_BRACKETS[base] for base in kind.__mro__ if base in _BRACKETS), None):
        yield brackets[0]
        yield from _fields(((None, item) for item in value), "", limit, depth, exempt)
        yield brackets[1]
    elif issubclass(kind, int | float) or kind.__module__.partition(".")[0] in _WRITTEN_AS_STR:
        yield _without_keys(str(value), exempt)
    elif kind.__module__ in ("nola_core.values.media", "nola_core.values.decisions"):
        yield _without_keys(repr(value), exempt)
    else:
        yield f"<{kind.__name__}>"


def _without_keys(text: str, exempt: Exempt) -> str:
    return text if exempt is None else mask_keys(text, exempt, HIDDEN)


def _record_fields(value: Any) -> Iterable[tuple[Any, Any]] | None:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(kind) if field.repr]
    if hasattr(kind, "__pydantic_fields__"):
        return [(name, getattr(value, name)) for name, field in kind.__pydantic_fields__.items() if field.repr]
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return zip(value._fields, value, strict=False)
    return None


def _fields(
    fields: Iterable[tuple[Any, Any]], sign: str, limit: int, depth: int, exempt: Exempt, are_attributes: bool = False
) -> Iterator[str]:
    for index, (name, value) in enumerate(fields):
        if index:
            yield ", "
        if sign:
            yield from _pieces(name, limit, depth + 1, exempt) if sign == ": " else (_without_keys(str(name), exempt),)
            yield sign
        if exempt is None or not isinstance(name, str):
            yield from _pieces(value, limit, depth + 1, exempt)
        elif is_secret_field(name, value, exempt, are_attributes):
            yield HIDDEN
        else:
            yield from _pieces(value, limit, depth + 1, None if is_exempt(name, exempt) else exempt)
