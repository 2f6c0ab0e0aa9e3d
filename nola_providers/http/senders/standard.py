"""The default sender: httpcore, the layer that does the work under httpx.

Going to it directly spares each request httpx's models, and each process `import httpx`, which loads click and rich.
A pool's cost for each request grows with its size, so a pool here only makes connections, and a request borrows one
from a stack of idle ones. All models share those stacks, and a forked child starts with none.
"""

from __future__ import annotations

import atexit
import functools
import ssl
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, Generic, Protocol, TypeVar

import httpcore

from nola_core.concurrency import threads
from nola_providers.http.address import Route
from nola_providers.http.senders import CONNECT_TIMEOUT, KEEP_ALIVE, bad_certificates, failure, time_left
from nola_providers.wrapping import misuse

FAILURES = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError, httpcore.TimeoutException, OSError)
_PIECE = 2**16


def make_request(route: Route, target: str, headers: dict[str, str], body: bytes) -> httpcore.Request:
    server = route.server
    url = httpcore.URL(scheme=server.scheme, host=server.host, port=server.port, target=target)
    request = httpcore.Request(b"POST", url, content=body)
    named = {"host": server.authority, **headers, "content-length": str(len(body))}
    request.headers = [(name.encode("ascii"), value.encode("ascii")) for name, value in named.items()]
    return request


def pool_options(route: Route) -> dict[str, Any]:
    trust = _trust(route.ca_file, route.ca_folder) if route.ca_file or route.ca_folder else None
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
def _trust(ca_file: str, ca_folder: str) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=ca_file or None, capath=ca_folder or None)
    except OSError:
        return None


def _require_socks() -> None:
    from importlib.util import find_spec

    if find_spec("socksio") is None:
        raise misuse("a SOCKS proxy needs the socksio package", 'install it, as in: pip install "httpx[socks]"')


class Link(Protocol):
    core: Any

    def drop(self) -> None: ...


L = TypeVar("L", bound=Link)


class Idle(Generic[L]):
    """Connections that no request is using. Each step is one atomic operation on a deque, so threads need no lock."""

    def __init__(self) -> None:
        self._stacks: dict[Route, deque[tuple[float, L]]] = {}

    def take(self, route: Route) -> L | None:
        """The newest that the server has not closed."""
        while True:
            try:
                link = self._stacks[route].pop()[1]
            except LookupError:
                return None
            if link.core.is_available() and not link.core.has_expired():
                return link
            link.drop()

    def give(self, route: Route, link: L) -> None:
        now = time.monotonic()
        if route not in self._stacks:
            self.drop(before=now - KEEP_ALIVE)
        stack = self._stacks.setdefault(route, deque())
        stack.append((now, link))
        self._trim(stack, now - KEEP_ALIVE)

    def drop(self, before: float = float("inf")) -> None:
        for stack in list(self._stacks.values()):
            self._trim(stack, before)

    def _trim(self, stack: deque[tuple[float, L]], before: float) -> None:
        try:
            while stack[0][0] < before:
                stack.popleft()[1].drop()
        except IndexError:
            pass


def refuse_if_unasked(response: httpcore.Response) -> None:
    """What a server sent past the end of its last response is still in httpcore's buffer, and may be another ask's."""
    if response.extensions["network_stream"].get_extra_info("unsent"):
        raise httpcore.RemoteProtocolError("it answered before the request was sent")


def find_header(response: httpcore.Response, name: str) -> str | None:
    wanted = name.encode("ascii")
    for key, value in response.headers:
        if key.lower() == wanted:
            return value.decode("latin-1")
    return None


class _Link(httpcore.NetworkBackend):
    """One connection, whose every wait ends at the deadline of the request that has borrowed it."""

    def __init__(self, route: Route, origin: httpcore.Origin) -> None:
        self.deadline = 0.0
        self.core = httpcore.ConnectionPool(network_backend=self, **pool_options(route)).create_connection(origin)

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        timeout = min(time_left(self.deadline), CONNECT_TIMEOUT)
        return _TimedStream(httpcore.SyncBackend().connect_tcp(host, port, timeout), self)

    def drop(self) -> None:
        self.core.close()


class _TimedStream(httpcore.NetworkStream):
    """httpcore's own timeouts start again at each read, so a server that drips bytes would never trip them."""

    def __init__(self, stream: httpcore.NetworkStream, link: _Link) -> None:
        self._stream, self._link = stream, link
        self._unsent = b""

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent += buffer  # Head and body leave in one packet, when the response is first asked for.

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if unsent := self._unsent:
            self._unsent = b""
            try:
                for start in range(0, len(unsent), _PIECE):
                    self._stream.write(unsent[start : start + _PIECE], time_left(self._link.deadline))
            except httpcore.WriteError:
                pass  # A server that refuses a request early may still have said why.
        while True:
            try:
                return self._stream.read(max_bytes, min(time_left(self._link.deadline), threads.LONGEST_WAIT))
            except httpcore.ReadTimeout as error:
                if getattr(error.__cause__, "errno", None):  # The system gave the connection up.
                    raise

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        self._stream = self._stream.start_tls(ssl_context, server_hostname, time_left(self._link.deadline))
        return self

    def get_extra_info(self, info: str) -> Any:
        return self._unsent if info == "unsent" else self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()


_idle: Idle[_Link] = Idle()
atexit.register(_idle.drop)
threads.after_fork(_idle.drop)  # Closing the child's copy of a socket sends nothing.


class BlockingCall:
    def __init__(self, route: Route, target: str, headers: dict[str, str], body: bytes, deadline: float) -> None:
        self._route, self._request = route, make_request(route, target, headers, body)
        self._link = _idle.take(route) or _Link(route, self._request.url.origin)
        self._link.deadline = deadline
        self._response: httpcore.Response | None = None
        self._ended = False

    async def start(self) -> int:
        try:
            self._response = self._link.core.handle_request(self._request)
            refuse_if_unasked(self._response)
        except FAILURES as error:
            raise failure(error, self._link.deadline) from None
        self._chunks: Iterator[bytes] = self._response.iter_stream()
        return self._response.status

    def header(self, name: str) -> str | None:
        return find_header(self._response, name) if self._response else None

    async def read(self) -> bytes:
        try:
            chunk = next(self._chunks, b"")
        except FAILURES as error:
            raise failure(error, self._link.deadline) from None
        self._ended = not chunk
        return chunk

    async def close(self) -> None:
        if self._response:
            self._response.close()
        if self._ended:
            _idle.give(self._route, self._link)
        else:
            self._link.drop()
