"""Numbering equal asks, so that under `cached` five votes are five answers and a retry asks again."""

from __future__ import annotations

import heapq
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from nola_core.concurrency import threads
from nola_core.models.protocol import Model, Request
from nola_providers.ledger.indexing import CompactTable
from nola_providers.ledger.recording import innermost

REPEAT = "repeat"
"""A key of `Attempt.intent_state`. Whoever runs the same work several times sets it to 0, 1, 2 and so on, each time in
a new dict. Each repeat then has its own answers, whatever the order in which they run."""

_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


threads.after_fork(_renew_lock)


class SampleNumbers:
    """Hands out 0, 1, 2 and so on for each key. Most keys come only once, and take 16 bytes."""

    def __init__(self) -> None:
        self._seen = CompactTable()
        self._highest: dict[int, int] = {}
        self._given_back: dict[int, list[int]] = {}

    def take(self, key: int) -> int:
        with _lock:
            if free := self._given_back.get(key):
                return heapq.heappop(free)
            if key not in self._seen:
                self._seen.add(key)
                return 0
            number = self._highest[key] = self._highest.get(key, 0) + 1
            return number

    def give_back(self, key: int, number: int) -> None:
        with _lock:
            heapq.heappush(self._given_back.setdefault(key, []), number)


def counted_within(request: Request, model: Model) -> dict[Any, Any]:
    """The state in which equal asks are counted: that of the session, the outermost intent or this ask."""
    attempt = request.attempt
    if REPEAT not in (attempt.intent_state or ()) and any(_above_zero(t) for t in _temperatures(request, model)):
        return attempt.session
    return attempt.ask_state if attempt.intent_state is None else attempt.intent_state


def _temperatures(request: Request, model: Model) -> Iterator[object]:
    if request.params.get("temperature") is not None:
        yield request.params["temperature"]
    else:
        for member in innermost(model):
            params = getattr(member, "params", None)
            yield params.get("temperature") if isinstance(params, Mapping) else None


def _above_zero(temperature: object) -> bool:
    return isinstance(temperature, int | float) and temperature > 0
