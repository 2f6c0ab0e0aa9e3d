"""The seam to the HTTP libraries, and the only code that opens a socket.

standard.py   httpcore, which is httpx's own connection layer: the default
fast.py       pyqwest, from the `fast` extra
custom.py     the user's httpx transport
*_awaited.py  the first two under `await`, on what looping.py keeps for each event loop

A sender follows no redirect and repeats nothing. It raises `TimeoutError` at the deadline, and a `Fault` for whatever
else goes wrong on the way. Each library is imported when a request first needs it.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from nola_core.concurrency import threads
from nola_core.concurrency.io import IO
from nola_core.errors import NolaError, missing_extra
from nola_providers.http.address import Address, Route
from nola_providers.http.faults import broken_connection
from nola_providers.wrapping import misuse

KEEP_ALIVE = 30.0
CONNECT_TIMEOUT = 30.0
"""A host that takes no connection in this time is tried again, rather than awaited until the deadline."""


class Call(Protocol):
    """One request and its response. Whoever makes one closes it, whatever happens."""

    async def start(self) -> int:
        """Send the request, and return the response's status."""

    def header(self, name: str) -> str | None: ...

    async def read(self) -> bytes:
        """The next piece of the body, which is empty at its end."""

    async def close(self) -> None:
        """Give up the connection. Never suspends, so it also works while a coroutine is being closed."""


class Sender(Protocol):
    def call(self, target: str, body: bytes, deadline: float, io: IO) -> Call: ...


def sender_for(route: Route, headers: dict[str, str]) -> Sender:
    named = os.environ.get("NOLA_HTTP", "").strip().lower()
    choice = named or ("pyqwest" if _has_pyqwest() else "httpx")
    if choice not in ("httpx", "pyqwest"):
        raise misuse(f"NOLA_HTTP cannot be {choice!r}", "set it to httpx or pyqwest, or unset it")
    if choice == "pyqwest" and not _has_pyqwest():
        raise missing_extra("fast", "NOLA_HTTP=pyqwest")
    if sys.platform == "emscripten":
        raise misuse("a browser has no sockets to reach a model with", "pass transport=, an httpx transport over fetch")
    return _Network(route, headers, fast=choice == "pyqwest", named=bool(named))


class _Network:
    """Picks the library for each call. Two kinds of call never go to pyqwest:

    - A blocking one on the main thread, as pyqwest would hold back Ctrl-C until the server answers.
    - Any in a process that was forked after pyqwest was loaded, as its threads are gone and cannot be started again.

    Its trips between threads pay off only when calls share them. So unless it was named, an awaited call goes there
    only if its loop has others in flight.
    """

    def __init__(self, route: Route, headers: dict[str, str], fast: bool, named: bool) -> None:
        self._route, self._headers, self._fast, self._named = route, headers, fast, named

    def call(self, target: str, body: bytes, deadline: float, io: IO) -> Call:
        kind = _kind_of_call(self._fast and not _pyqwest_lost and self._suits_pyqwest(io), io.blocking)
        return kind(self._route, target, self._headers, body, deadline)

    def _suits_pyqwest(self, io: IO) -> bool:
        if io.blocking:
            return threading.current_thread() is not threading.main_thread()
        from nola_providers.http.senders.looping import calls_in_flight

        return self._named or calls_in_flight() > 0


@functools.cache
def _kind_of_call(pyqwest: bool, blocking: bool) -> Callable[[Route, str, dict[str, str], bytes, float], Call]:
    if pyqwest and blocking:
        from nola_providers.http.senders import fast

        return fast.BlockingCall
    if pyqwest:
        from nola_providers.http.senders import fast_awaited

        return fast_awaited.AwaitedCall
    if blocking:
        from nola_providers.http.senders import standard

        return standard.BlockingCall
    from nola_providers.http.senders import standard_awaited

    return standard_awaited.AwaitedCall


def _lose_pyqwest() -> None:
    global _pyqwest_lost
    _pyqwest_lost = "pyqwest" in sys.modules


_pyqwest_lost = False
threads.after_fork(_lose_pyqwest)


def through(transport: Any, address: Address, headers: dict[str, str]) -> Sender:
    from nola_providers.http.senders.custom import CustomSender

    return CustomSender(transport, address, headers)


@functools.cache
def _has_pyqwest() -> bool:
    from importlib.util import find_spec

    return find_spec("pyqwest") is not None


def time_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return min(left, 1e6)  # Sockets take no endless timeout.


def bad_certificates(route: Route) -> NolaError:
    return misuse(
        f"no certificates could be read from {route.ca_file or route.ca_folder}",
        "point SSL_CERT_FILE at a PEM file, or unset it",
    )


def failure(error: Exception, deadline: float) -> Exception:
    """What a call raises when its library fails. A timer may fire one tick of the clock early."""
    return TimeoutError() if time.monotonic() >= deadline - 0.02 else broken_connection(error)
