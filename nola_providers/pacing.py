"""`rate_limit`: requests spaced evenly, across the threads and tasks of one process."""

from __future__ import annotations

import functools
import os
import threading
import time
from typing import Any

from nola_core.concurrency import threads
from nola_core.concurrency.io import IO
from nola_core.models.protocol import Model, Reply, Request, respond
from nola_core.options import is_number, require
from nola_providers.retry import PACERS
from nola_providers.wrapping import Wrapper

_lock = threading.Lock()
_PAST = float("-inf")


def rate_limit(model: Model, requests_per_minute: float) -> Model:
    """Send at most this many requests a minute, retries included. Waiting for a turn does not use up the timeout."""
    require(is_number(requests_per_minute, least=1e-6), "requests_per_minute", "a number above 0", "NOLA3003")
    return _Paced(model, _Schedule(60 / requests_per_minute, os.urandom(16)))


class _Schedule:
    """Each request books the next free moment. One that is cancelled while it waits gives its moment back."""

    def __init__(self, interval: float, identity: bytes) -> None:
        self.interval = interval
        self.identity = identity
        self.booked: dict[object, float] = {}
        self.last_used = _PAST

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.interval, self.identity)

    async def wait(self, request: Request, io: IO) -> None:
        ticket, used = object(), _PAST
        with _lock:
            now = time.monotonic()
            latest = max(next(reversed(self.booked.values()), _PAST), self.last_used)
            moment = self.booked[ticket] = max(now, latest + self.interval)
        try:
            if moment > now:
                await io.sleep(moment - now)
                request.deadline += time.monotonic() - now
            used = moment
        finally:
            with _lock:
                del self.booked[ticket]
                self.last_used = max(self.last_used, used)


@functools.cache
def _unpickled(interval: float, identity: bytes) -> _Schedule:
    """A worker is sent the model anew with each chunk of work, and all those copies must share one schedule."""
    return _Schedule(interval, identity)


class _Paced(Wrapper):
    def __init__(self, model: Model, schedule: _Schedule) -> None:
        super().__init__("rate_limit", model)
        self.schedule = schedule

    async def respond(self, request: Request, io: IO) -> Reply:
        await self.schedule.wait(request, io)
        state = request.attempt.state
        outer = state.get(PACERS, ())
        state[PACERS] = (*outer, self.schedule.wait)
        try:
            return await respond(self.model, request, io)
        finally:
            state[PACERS] = outer


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


threads.after_fork(_renew_lock)
