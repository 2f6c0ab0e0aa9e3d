"""The blocking sender. A forked child starts with no idle connections."""

from __future__ import annotations

import atexit
import ssl
from collections.abc import Iterator
from typing import Any

import httpcore

from nola_core.concurrency import threads
from nola_core.models.protocol import Request
from nola_providers.http.address import Route
from nola_providers.http.senders import CONNECT_TIMEOUT, Outgoing, failure, time_left
from nola_providers.http.senders.connections import (
    FAILURES,
    NO_REQUEST,
    IdleConnections,
    ResponseHeaders,
    make_request,
    pool_options,
    refuse_leftover_response,
)

_PIECE = 2**16


class _Connection(httpcore.NetworkBackend):
    """One connection, whose every wait ends at the deadline of the request that has borrowed it."""

    def __init__(self, route: Route, origin: httpcore.Origin) -> None:
        self.request: Request = NO_REQUEST
        self.core = httpcore.ConnectionPool(network_backend=self, **pool_options(route)).create_connection(origin)

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        timeout = min(time_left(self.request), CONNECT_TIMEOUT)
        return _TimedStream(httpcore.SyncBackend().connect_tcp(host, port, timeout), self)

    def drop(self) -> None:
        self.core.close()


class _TimedStream(httpcore.NetworkStream):
    """httpcore's own timeouts start again at each read, so a server that drips bytes would never trip them."""

    def __init__(self, stream: httpcore.NetworkStream, connection: _Connection) -> None:
        self._stream, self._connection = stream, connection
        self._unsent = b""

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent += buffer  # Head and body leave in one packet, when the response is first asked for.

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if unsent := self._unsent:
            self._unsent = b""
            try:
                for start in range(0, len(unsent), _PIECE):
                    self._stream.write(unsent[start : start + _PIECE], time_left(self._connection.request))
            except httpcore.WriteError:
                pass  # A server that refuses a request early may still have said why.
        while True:
            try:
                return self._stream.read(max_bytes, min(time_left(self._connection.request), threads.LONGEST_WAIT))
            except httpcore.ReadTimeout as error:
                if getattr(error.__cause__, "errno", None):  # The system gave the connection up.
                    raise

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        self._stream = self._stream.start_tls(ssl_context, server_hostname, time_left(self._connection.request))
        return self

    def get_extra_info(self, info: str) -> Any:
        return self._unsent if info == "unsent" else self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()


_idle: IdleConnections[_Connection] = IdleConnections()
atexit.register(_idle.drop)
threads.after_fork(_idle.drop)  # Closing the child's copy of a socket sends nothing.


class BlockingExchange(ResponseHeaders):
    def __init__(self, route: Route, outgoing: Outgoing, request: Request) -> None:
        self._route, self._outgoing, self._request = route, make_request(outgoing), request
        self._connection = _idle.take(route) or _Connection(route, self._outgoing.url.origin)
        self._connection.request = request
        self._ended = False

    async def start(self) -> int:
        try:
            self._response = self._connection.core.handle_request(self._outgoing)
            refuse_leftover_response(self._response)
        except FAILURES as error:
            raise failure(error, self._request) from None
        self._chunks: Iterator[bytes] = self._response.iter_stream()
        return self._response.status

    async def read(self) -> bytes:
        try:
            chunk = next(self._chunks, b"")
        except FAILURES as error:
            raise failure(error, self._request) from None
        if not chunk:
            self._response.close()
            self._ended = True
        return chunk

    async def close(self) -> None:
        if self._ended:
            _idle.give(self._route, self._connection)
        else:
            self._connection.drop()
