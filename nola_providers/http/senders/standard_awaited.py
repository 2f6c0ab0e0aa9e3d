"""The default sender under `await`: httpcore again, on asyncio's own sockets, which cost less than anyio's."""

from __future__ import annotations

import asyncio
import contextlib
import select
import ssl
import sys
from collections.abc import AsyncIterator
from typing import Any, cast

import httpcore

from nola_providers.http.address import Route
from nola_providers.http.senders import CONNECT_TIMEOUT, failure, time_left
from nola_providers.http.senders.looping import LoopCall
from nola_providers.http.senders.standard import (
    FAILURES,
    Idle,
    find_header,
    make_request,
    pool_options,
    refuse_if_unasked,
)

_READ_AHEAD = 2**18


class _Link(httpcore.AsyncNetworkBackend):
    """One connection, whose every wait ends at the deadline of the request that has borrowed it."""

    def __init__(self, route: Route, origin: httpcore.Origin) -> None:
        self.deadline = 0.0
        self.core = httpcore.AsyncConnectionPool(network_backend=self, **pool_options(route)).create_connection(origin)
        self._stream: _Stream | None = None

    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.AsyncNetworkStream:
        async with asyncio.timeout(min(time_left(self.deadline), CONNECT_TIMEOUT)):
            self._stream = stream = _Stream(self)
            await stream.loop.create_connection(lambda: stream, host, port)
        return stream

    def drop(self) -> None:
        if self._stream:
            self._stream.abort()


class _Stream(asyncio.Protocol, httpcore.AsyncNetworkStream):
    """Bytes between asyncio, which pushes them, and httpcore, which pulls them."""

    def __init__(self, link: _Link) -> None:
        self.loop = asyncio.get_running_loop()
        self._link = link
        self._transport: asyncio.Transport
        self._socket: Any = None
        self._unsent = self._unread = b""
        self._waiter: asyncio.Future[None] | None = None
        self._closed = False
        self._error: Exception | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._socket = transport.get_extra_info("socket")

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > _READ_AHEAD:
            self._transport.pause_reading()
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed, self._error = True, exc
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent += buffer  # Head and body leave in one packet, when the response is first asked for.

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent and not self._closed:
            self._transport.write(self._unsent)
        self._unsent = b""
        left = time_left(self._link.deadline)
        while not self._unread and not self._closed:
            self._waiter = self.loop.create_future()
            timer = self.loop.call_later(left, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
            left = time_left(self._link.deadline)
        if not self._unread and self._error:
            raise self._error
        data, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
        if not self._unread and not self._closed:
            self._transport.resume_reading()
        return data

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.AsyncNetworkStream:
        async with asyncio.timeout(time_left(self._link.deadline)):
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


class AwaitedCall(LoopCall):
    def __init__(self, route: Route, target: str, headers: dict[str, str], body: bytes, deadline: float) -> None:
        super().__init__(deadline)
        self._route, self._request = route, make_request(route, target, headers, body)
        self._link: _Link | None = None
        self._ended = False

    async def start(self) -> int:
        state = await self.begin()
        if state.idle is None:
            state.idle = Idle()
            state.on_end = state.idle.drop
        self._idle: Idle[_Link] = state.idle
        self._link = self._idle.take(self._route) or _Link(self._route, self._request.url.origin)
        self._link.deadline = self.deadline
        try:
            self._response = await self._link.core.handle_async_request(self._request)
            refuse_if_unasked(self._response)
        except FAILURES as error:
            raise failure(error, self.deadline) from None
        self._chunks: AsyncIterator[bytes] = self._response.aiter_stream()
        return self._response.status

    def header(self, name: str) -> str | None:
        return find_header(self._response, name)

    async def read(self) -> bytes:
        try:
            chunk = await anext(self._chunks, b"")
        except FAILURES as error:
            raise failure(error, self.deadline) from None
        if not chunk:
            await self._response.aclose()
            self._ended = True
        return chunk

    async def close(self) -> None:
        self.finish()
        if self._link and self._ended:
            self._idle.give(self._route, self._link)
        elif self._link:
            self._link.drop()
