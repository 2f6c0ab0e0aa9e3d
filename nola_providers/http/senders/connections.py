"""What the blocking and the awaited sender share. Both use httpcore, the connection layer of httpx.

Using it directly spares each request httpx's models, and each process `import httpx`, which loads click and rich.
An httpcore pool costs each request more the more connections it holds. So a pool here only makes connections, and a
request borrows one from a stack of idle ones, which all models share.
"""

from __future__ import annotations

import functools
import ssl
import time
from collections import deque
from importlib.util import find_spec
from typing import Any, Generic, Protocol, TypeVar

import httpcore

from nola_core.models.protocol import Request
from nola_providers.http.address import Address, Route
from nola_providers.http.senders import KEEP_ALIVE, Outgoing, bad_certificates
from nola_providers.wrapping import misuse

FAILURES = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError, httpcore.TimeoutException, OSError)
NO_REQUEST = Request(())
"""What an idle connection holds, so that it does not keep a finished ask in memory."""


def make_request(outgoing: Outgoing) -> httpcore.Request:
    method, server, target, headers, body = outgoing
    url, host = _url(server, target)
    request = httpcore.Request(method.encode(), url, content=body)
    named = {"host": host, **headers, "content-length": str(len(body))}
    request.headers = [(name.encode(), value.encode()) for name, value in named.items()]
    return request


@functools.lru_cache(256)
def _url(server: Address, target: str) -> tuple[httpcore.URL, str]:
    """The URL, and the value of the Host header."""
    return httpcore.URL(scheme=server.scheme, host=server.host, port=server.port, target=target), server.authority


def pool_options(route: Route) -> dict[str, Any]:
    trust = _ssl_context(route.ca_file, route.ca_folder) if route.ca_file or route.ca_folder else None
    if route.ca_file and trust is None:
        raise bad_certificates(route)
    options: dict[str, Any] = {"ssl_context": trust, "keepalive_expiry": KEEP_ALIVE}
    if proxy := route.proxy:
        if proxy.scheme.startswith("socks"):
            _require_socks()
        options["proxy"] = httpcore.Proxy(
            httpcore.URL(scheme=proxy.scheme, host=proxy.host, port=proxy.port, target="/"),
            auth=(proxy.login[0].encode("utf-8"), proxy.login[1].encode("utf-8")) if proxy.login else None,
            ssl_context=trust if proxy.scheme == "https" else None,
        )
    return options


@functools.cache
def _ssl_context(ca_file: str, ca_folder: str) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=ca_file or None, capath=ca_folder or None)
    except OSError:
        return None


def _require_socks() -> None:
    if find_spec("socksio") is None:
        raise misuse("a SOCKS proxy needs the socksio package", 'install it, as in: pip install "httpx[socks]"')


class Connection(Protocol):
    core: Any
    request: Request

    def drop(self) -> None: ...


C = TypeVar("C", bound=Connection)


class IdleConnections(Generic[C]):
    """Connections that no request is using. Each step is one atomic operation on a deque, so threads need no lock."""

    def __init__(self) -> None:
        self._stacks: dict[Route, deque[tuple[float, C]]] = {}

    def take(self, route: Route) -> C | None:
        """The most recently used connection that the server has not closed."""
        while True:
            try:
                connection = self._stacks[route].pop()[1]
            except LookupError:
                return None
            if connection.core.is_available() and not connection.core.has_expired():
                return connection
            connection.drop()

    def give(self, route: Route, connection: C) -> None:
        connection.request = NO_REQUEST
        now = time.monotonic()
        if route not in self._stacks:
            self.drop(before=now - KEEP_ALIVE)
        stack = self._stacks.setdefault(route, deque())
        stack.append((now, connection))
        self._trim(stack, now - KEEP_ALIVE)

    def drop(self, before: float = float("inf")) -> None:
        for stack in list(self._stacks.values()):
            self._trim(stack, before)

    def _trim(self, stack: deque[tuple[float, C]], before: float) -> None:
        try:
            while stack[0][0] < before:
                stack.popleft()[1].drop()
        except IndexError:
            pass


def refuse_leftover_response(response: httpcore.Response) -> None:
    """Bytes that a server sent after its last response stay in httpcore's buffer, and may answer another ask."""
    if response.extensions["network_stream"].get_extra_info("unsent"):
        raise httpcore.RemoteProtocolError("it answered before the request was sent")


class ResponseHeaders:
    """Reads the headers of an exchange's httpcore response."""

    _response: httpcore.Response

    def headers(self) -> list[tuple[str, str]]:
        return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in self._response.headers]

    def header(self, name: str) -> str | None:
        wanted = name.encode("ascii")
        for key, value in self._response.headers:
            if key.lower() == wanted:
                return value.decode("latin-1")
        return None
