"""Keeping keys out of the text that observers pass on. A server's own words are scrubbed in the providers' `http/`."""

from __future__ import annotations

import json
import os
import re
import time
from contextvars import ContextVar
from typing import Any

HIDDEN = "[hidden]"
_SECRET_VARIABLE = re.compile(r"(?i)(key|token|secret|password)$")
_SECRET_FIELD = re.compile(r"(?i)(api[_-]?key|(access|auth|api)[_-]?token|secret|password|authorization)$")
_VENDOR_KEY = re.compile(r"sk-(?<!\wsk-)[\w-]{20,}")
_SHORTEST_SECRET = 8
MARGIN = 4096  # Read past a limit, so that a key which straddles it is still known.

_known: tuple[object, list[str]] = (None, [])
keys_in_use: ContextVar[tuple[str, ...]] = ContextVar("nola_keys_in_use", default=())
"""Those of the last request that went out from this thread or task. They may be in no variable."""


def secrets() -> list[str]:
    """The keys in use, and variables that are named like keys, read again each second and when one is added."""
    global _known
    state = len(os.environ), int(time.monotonic())
    if _known[0] != state:
        values = [os.environ.get(name, "").strip() for name in os.environ if _SECRET_VARIABLE.search(name)]
        keys = [value for value in values if len(value) >= _SHORTEST_SECRET]
        found = {*keys, *(json.dumps(key, ensure_ascii=False)[1:-1] for key in keys)}
        _known = state, sorted(found, key=len, reverse=True)
    return [*_known[1], *(key for key in keys_in_use.get() if len(key) >= _SHORTEST_SECRET)]


def clean(text: str, limit: int) -> str:
    """The text without keys, and cut at `limit` characters."""
    head = text[: limit + MARGIN]
    for secret in secrets():
        head = head.replace(secret, HIDDEN)
    if "sk-" in head:
        head = _VENDOR_KEY.sub(HIDDEN, head)
    return head if max(len(text), len(head)) <= limit else head[:limit] + "…"


def settled(text: str) -> int:
    """How much of a stream's text can be cleaned now. The rest may be the start of a key."""
    end = len(text)
    if found := re.search(r"\b(sk-[\w-]*|sk?)\Z", text[-MARGIN:]):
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


def is_secret_field(name: str) -> bool:
    return _SECRET_FIELD.search(name) is not None


def without_secrets(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: HIDDEN if is_secret_field(name) else value for name, value in arguments.items()}
