"""Masking what changes from run to run, in an ask's values and in tool results. The author's words are left alone."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from nola_core import jsontext
from nola_core.errors import NolaError

Patterns = tuple[re.Pattern[str], ...]
_MASK = "<volatile>"
_UNMASKED = ("type", "tools", "params", "calls")


def compiled(volatile: str | re.Pattern[str] | Iterable[str | re.Pattern[str]]) -> Patterns:
    try:
        given = [volatile] if isinstance(volatile, str | re.Pattern) else volatile
        patterns = tuple(re.compile(pattern) for pattern in given)
        for pattern in patterns:
            pattern.search("")
    except (re.error, TypeError) as error:
        raise NolaError(
            "NOLA3003",
            f"`volatile` must be a list of regular expressions: {error}",
            hint=r'write it as in volatile=[r"\d{4}-\d\d-\d\d"]',
        ) from None
    return patterns


def masked(patterns: Patterns, data: Any) -> Any:
    """A copy of an ask or a step, with its values and results masked."""
    if isinstance(data, list):
        return [masked(patterns, item) for item in data]
    if not isinstance(data, dict):
        return data
    copy = dict(data)
    for key, item in data.items():
        if key in ("value", "retry"):
            copy[key] = _value(patterns, item)
        elif key not in _UNMASKED:
            copy[key] = masked(patterns, item)
    return copy


def _value(patterns: Patterns, value: Any) -> Any:
    if isinstance(value, list):
        return [_value(patterns, item) for item in value]
    if isinstance(value, dict):
        fields: dict[str, list[Any]] = {}  # Several keys may mask to one.
        for key in sorted(value):
            fields.setdefault(_value(patterns, key), []).append(_value(patterns, value[key]))
        return {key: items[0] if len(items) == 1 else items for key, items in fields.items()}
    before = text = jsontext.encodable(value) if isinstance(value, str) else jsontext.dumps(value)
    for pattern in patterns:
        text = pattern.sub(_MASK, text)
    return text if isinstance(value, str) or text != before else value
