"""The awaited sender: httpcore on asyncio's own sockets, which cost less than anyio's."""

from __future__ import annotations

import asyncio
import contextlib
import select
import ssl
import sys
from collections.abc import AsyncIterator
from typing import Any, cast

import httpcore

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
from nola_providers.http.senders.loops import LoopExchange

_READ_AHEAD = 2**18
_NO_LOCK = contextlib.nullcontext()


class _Connection(httpcore.AsyncNetworkBackend):
    """One connection, whose every wait ends at the deadline of the request that has borrowed it."""

    def __init__(self, route: Route, origin: httpcore.Origin, buffer: memoryview) -> None:
        self.buffer = buffer
        self.request: Request = NO_REQUEST
        self.core = httpcore.AsyncConnectionPool(network_backend=self, **pool_options(route)).create_connection(origin)
        self._stream: _Stream | None = None
        self._has_locks = True

    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.AsyncNetworkStream:
        async with asyncio.timeout(min(time_left(self.request), CONNECT_TIMEOUT)):
            self._stream = stream = _Stream(self)
            await stream.loop.create_connection(lambda: stream, host, port)
        return stream

    def remove_locks(self) -> None:
        """httpcore's locks cost each request three trips round the event loop, which is a fifth of its CPU time.

        They guard nothing here, as one request at a time borrows a connection. Should httpcore rename them, this does
        nothing.
        """
        layer: object = self.core
        while layer is not None and self._has_locks:
            for name in vars(layer).keys() & {"_request_lock", "_connect_lock", "_state_lock"}:
                setattr(layer, name, _NO_LOCK)
            layer = getattr(layer, "_connection", None)
        self._has_locks = False

    def drop(self) -> None:
        if self._stream:
            self._stream.abort()


class _Stream(asyncio.BufferedProtocol, httpcore.AsyncNetworkStream):
    """Bytes between asyncio, which pushes them, and httpcore, which pulls them."""

    def __init__(self, connection: _Connection) -> None:
        self.loop = asyncio.get_running_loop()
        self._connection = connection
        self._transport: asyncio.Transport
        self._socket: Any = None
        self._unsent = self._unread = b""
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._error: Exception | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._socket = transport.get_extra_info("socket")

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._connection.buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._unread += self._connection.buffer[:nbytes]
        if len(self._unread) > _READ_AHEAD:
            self._transport.pause_reading()
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed, self._error = True, exc
        self._cancel_timer()
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _wake_within(self, seconds: float) -> None:
        """One timer serves many reads: one that fires too early only makes the reader check its deadline."""
        moment = self.loop.time() + seconds
        if self._timer is None or self._timer.when() > moment + 0.01:
            self._cancel_timer()
            self._timer = self.loop.call_at(moment, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._wake()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent += buffer  # Head and body leave in one packet, when the response is first asked for.

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent and not self._closed:
            self._transport.write(self._unsent)
        self._unsent = b""
        left = time_left(self._connection.request)
        while not self._unread and not self._closed:
            self._waiter = self.loop.create_future()
            self._wake_within(left)
            await self._waiter
            left = time_left(self._connection.request)
        if not self._unread and self._error:
            raise self._error
        data, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
        if not self._unread and not self._closed:
            self._transport.resume_reading()
        return data

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.AsyncNetworkStream:
        async with asyncio.timeout(time_left(self._connection.request)):
            secure = await self.loop.start_tls(self._transport, self, ssl_context, server_hostname=server_hostname)
        self._transport = cast(asyncio.Transport, secure)
        return self

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":  # On an idle connection, this means that the server has hung up.
            return self._closed or bool(self._unread) or _is_readable(self._socket.fileno())
        return self._unsent if info == "unsent" else None

    async def aclose(self) -> None:
        self.abort()

    def abort(self) -> None:
        if self._socket and not self._closed:
            self._closed = True
            with contextlib.suppress(RuntimeError):  # The loop is closed, and the socket goes with its transport.
                self._transport.abort()


def _is_readable(descriptor: int) -> bool:
    """The loop may not have run since the server hung up, so ask the system."""
    if descriptor < 0:
        return True
    if sys.platform == "win32":
        return bool(select.select([descriptor], [], [], 0)[0])
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(0))


class AwaitedExchange(LoopExchange, ResponseHeaders):
    def __init__(self, route: Route, outgoing: Outgoing, request: Request) -> None:
        super().__init__(request)
        self._route, self._outgoing = route, make_request(outgoing)
        self._connection: _Connection | None = None
        self._ended = False

    async def start(self) -> int:
        state = await self.take_slot()
        if state.idle is None:
            state.idle = IdleConnections()
            state.on_end = state.idle.drop
        self._idle: IdleConnections[_Connection] = state.idle
        idle = self._idle.take(self._route)
        self._connection = idle or _Connection(self._route, self._outgoing.url.origin, state.buffer)
        self._connection.request = self.request
        try:
            self._response = await self._connection.core.handle_async_request(self._outgoing)
            refuse_leftover_response(self._response)
        except FAILURES as error:
            raise failure(error, self.request) from None
        self._connection.remove_locks()
        self._chunks: AsyncIterator[bytes] = self._response.aiter_stream()
        return self._response.status

    async def read(self) -> bytes:
        try:
            chunk = await anext(self._chunks, b"")
        except FAILURES as error:
            raise failure(error, self.request) from None
        if not chunk:
            await self._response.aclose()
            self._ended = True
        return chunk

    async def close(self) -> None:
        self.release_slot()
        if self._connection and self._ended:
            self._idle.give(self._route, self._connection)
        elif self._connection:
            self._connection.drop()
