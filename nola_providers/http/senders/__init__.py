"""The only code that opens a socket.

blocking.py     blocking requests, on httpcore, the connection layer of httpx
awaited.py      awaited requests, on httpcore
fast.py         awaited requests on pyqwest, if the `fast` extra is installed
transport.py    any request, through the user's own httpx transport
connections.py  what the first two share: TLS, proxies and idle connections
loops.py        what each event loop owns: its idle connections, and a cap on open ones

A sender follows no redirect and repeats nothing. It raises `TimeoutError` at the deadline, and an `HttpFault` for
whatever else goes wrong on the way. It reads `request.deadline` afresh at each wait, because the deadline moves while a
stream's reader holds it. Each library is imported when a request first needs it.
"""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import NamedTuple, Protocol

from nola_core.concurrency import threads
from nola_core.concurrency.io import IO
from nola_core.errors import NolaError
from nola_core.models.protocol import Request
from nola_providers.http.address import Address, Route, route_to
from nola_providers.http.faults import broken_connection
from nola_providers.wrapping import misuse

KEEP_ALIVE = 30.0
CONNECT_TIMEOUT = 30.0
"""A host that takes no connection in this time is tried again, rather than awaited until the deadline."""


class Outgoing(NamedTuple):
    """An HTTP request. `target` is its path and query, and the names of its headers are in lower case."""

    method: str
    server: Address
    target: str
    headers: dict[str, str]
    body: bytes


class Exchange(Protocol):
    """One HTTP request and its response. Whoever opens one closes it, whatever happens."""

    async def start(self) -> int:
        """Send the request, and return the response's status."""

    def headers(self) -> Iterable[tuple[str, str]]:
        """The response's headers, in order."""

    def header(self, name: str) -> str | None:
        """One of the response's headers, by its name in lower case."""

    async def read(self) -> bytes:
        """The next piece of the body, which is empty at its end."""

    async def close(self) -> None:
        """Give up the connection. Never suspends, so it also works while a coroutine is being closed."""


class Sender(Protocol):
    def open(self, outgoing: Outgoing, request: Request, io: IO) -> Exchange: ...


class Network:
    """The default sender. It reads a server's proxy and certificates from the environment once."""

    def __init__(self) -> None:
        if sys.platform == "emscripten":
            hint = "pass transport=, an httpx transport over fetch"
            raise misuse("a browser has no sockets to reach a model with", hint)
        self._routes: dict[Address, Route] = {}
        self._use_pyqwest = os.environ.get("NOLA_HTTP", "").strip().lower() != "httpx"

    def route(self, server: Address) -> Route:
        return self._routes.get(server) or self._routes.setdefault(server, route_to(server))

    def open(self, outgoing: Outgoing, request: Request, io: IO) -> Exchange:
        kind = _exchange_class(io.blocking, self._use_pyqwest and not _forked_with_pyqwest)
        return kind(self.route(outgoing.server), outgoing, request)


@functools.cache
def _exchange_class(blocking: bool, use_pyqwest: bool) -> Callable[[Route, Outgoing, Request], Exchange]:
    if blocking:
        from nola_providers.http.senders.blocking import BlockingExchange

        return BlockingExchange
    if use_pyqwest and find_spec("pyqwest"):
        from nola_providers.http.senders.fast import PyqwestExchange

        return PyqwestExchange
    from nola_providers.http.senders.awaited import AwaitedExchange

    return AwaitedExchange


def _note_fork() -> None:
    """pyqwest's threads do not survive a fork, and cannot be started again."""
    global _forked_with_pyqwest
    _forked_with_pyqwest = "pyqwest" in sys.modules


_forked_with_pyqwest = False
threads.after_fork(_note_fork)


def time_left(request: Request) -> float:
    left = request.deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return min(left, 1e6)  # Sockets take no endless timeout.


def bad_certificates(route: Route) -> NolaError:
    return misuse(
        f"no certificates could be read from {route.ca_file or route.ca_folder}",
        "point SSL_CERT_FILE at a PEM file, or unset it",
    )


def failure(error: Exception, request: Request) -> Exception:
    """What an exchange raises when its library fails. A timer may fire one tick of the clock early."""
    return TimeoutError() if time.monotonic() >= request.deadline - 0.02 else broken_connection(error)
