"""The seam to the HTTP libraries, and the only code that opens a socket.

standard.py   httpcore, which is httpx's own connection layer: the default
fast.py       pyqwest, from the `fast` extra
custom.py     the user's httpx transport

A sender follows no redirect and repeats nothing. It raises `TimeoutError` at the deadline, and a `Fault` for whatever
else goes wrong on the way. Each library is imported when a request first needs it.
"""

from __future__ import annotations

import functools
import os
import sys
import time
from typing import Any, Protocol

from nola_core.drivers import IO
from nola_core.errors import NolaError, missing_extra
from nola_providers.http.address import Address, Route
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
    choice = os.environ.get("NOLA_HTTP", "").strip().lower() or ("pyqwest" if _has_pyqwest() else "httpx")
    if choice not in ("httpx", "pyqwest"):
        raise misuse(f"NOLA_HTTP cannot be {choice!r}", "set it to httpx or pyqwest, or unset it")
    if choice == "pyqwest" and not _has_pyqwest():
        raise missing_extra("fast", "NOLA_HTTP=pyqwest")
    if sys.platform == "emscripten":
        raise misuse("a browser has no sockets to reach a model with", "pass transport=, an httpx transport over fetch")
    if choice == "httpx":
        from nola_providers.http.senders.standard import StandardSender

        return StandardSender(route, headers)
    from nola_providers.http.senders.fast import FastSender

    return FastSender(route, headers)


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
