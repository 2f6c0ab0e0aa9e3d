"""Masking what changes from run to run, in an ask's values and in tool results. The author's words are left alone.

Journals store what `masked` gives, so its result may never change.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

from nola_core import jsontext
from nola_core.errors import Misuse

Patterns = tuple[re.Pattern[str], ...]
GivenPatterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]
_MASK = "<volatile>"
_UNMASKED = ("type", "tools", "params", "calls")


def compiled(given: GivenPatterns, option: str = "volatile") -> Patterns:
    try:
        patterns = tuple(re.compile(each) for each in ([given] if isinstance(given, str | re.Pattern) else given))
        for pattern in patterns:
            pattern.search("")  # A pattern of bytes fails only here.
    except (re.error, TypeError) as error:
        raise Misuse(
            "NOLA3003",
            f"`{option}` must be a list of regular expressions: {error}",
            hint=rf'write it as in {option}=[r"\d{{4}}-\d\d-\d\d"]',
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
            copy[key] = replace_in_value(functools.partial(_masked_text, patterns), item)
        elif key not in _UNMASKED:
            copy[key] = masked(patterns, item)
    return copy


def replace_in_value(replace: Callable[[str], str], value: Any) -> Any:
    """Apply `replace` to every string, number and key."""
    if isinstance(value, list):
        return [replace_in_value(replace, item) for item in value]
    if isinstance(value, dict):
        keys: dict[str, list[str]] = {}  # Several keys may become one, which then has a list of their values.
        items = {}
        for key, item in value.items():
            keys.setdefault(replace_in_value(replace, key), []).append(key)
            items[key] = replace_in_value(replace, item)
        return {new: items[old[0]] if len(old) == 1 else [items[k] for k in sorted(old)] for new, old in keys.items()}
    if isinstance(value, str):
        return replace(jsontext.encodable(value))
    text = jsontext.dumps(value)
    return value if (changed := replace(text)) == text else changed


def _masked_text(patterns: Patterns, text: str) -> str:
    for pattern in patterns:
        text = pattern.sub(_MASK, text)
    return text
