"""Sending through the user's transport, of httpx or httpx2, sync or async, from blocking or awaited code.

We cannot make a transport keep to a deadline. So it runs as a job that posts what it reads, and is left behind when
time is up. An async one under `await` needs no thread and no ssl module, which a browser lacks.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from nola_core.concurrency.io import IO, GroupTimeout
from nola_core.concurrency.jobs import Done
from nola_core.concurrency.threads import HAS_THREADS
from nola_core.models.protocol import Request
from nola_providers.http import faults
from nola_providers.http.senders import Outgoing, time_left
from nola_providers.wrapping import misuse


def library_of(plugin: object) -> Any:
    """httpx2 if this transport or auth was written for it, or else httpx. Neither takes the other's requests."""
    packages = {kind.__module__.partition(".")[0] for kind in type(plugin).__mro__}
    return import_module("httpx2" if "httpx2" in packages else "httpx")


def as_httpx(library: Any, outgoing: Outgoing) -> Any:
    method, server, target, headers, body = outgoing
    return library.Request(method, server.origin + target, headers=headers, content=body)


class TransportSender:
    def __init__(self, transport: Any) -> None:
        self.transport, self.library = transport, library_of(transport)
        self.is_sync = hasattr(transport, "handle_request")
        if inspect.iscoroutinefunction(getattr(transport, "handler", None)):
            self.is_sync = False  # A MockTransport has both methods, whatever its handler is.
        self.is_async = hasattr(transport, "handle_async_request")
        if not self.is_sync and not self.is_async:
            raise misuse(
                f"`transport` is a {type(transport).__name__}, not an httpx transport",
                "pass one such as httpx.HTTPTransport(...) or httpx.MockTransport(handler)",
            )

    def open(self, outgoing: Outgoing, request: Request, io: IO) -> TransportExchange:
        if io.blocking and not self.is_sync and not HAS_THREADS:
            from nola_core.concurrency.bridge import cannot_block

            raise cannot_block()  # Before the request goes out and is paid for.
        return TransportExchange(self, outgoing, request, io)


class TransportExchange:
    def __init__(self, sender: TransportSender, outgoing: Outgoing, request: Request, io: IO) -> None:
        self._transport, self._library, self._request = sender.transport, sender.library, request
        self._outgoing = as_httpx(sender.library, outgoing)
        self._pump = self._pump_async if sender.is_async and not (io.blocking and sender.is_sync) else self._pump_sync
        self._group = io.group().__enter__()
        self._size = 0

    async def start(self) -> int:
        self._outgoing.extensions["timeout"] = self._library.Timeout(time_left(self._request)).as_dict()
        self._group.start(None, lambda io: io.call(self._pump))
        self._response = await self._next()
        return int(self._response.status_code)

    def headers(self) -> Iterable[tuple[str, str]]:
        return list(self._response.headers.multi_items())

    def header(self, name: str) -> str | None:
        value: str | None = self._response.headers.get(name)
        return value

    async def read(self) -> bytes:
        return await self._next() or b""

    async def close(self) -> None:
        self._group.__exit__(None, None, None)

    async def _next(self) -> Any:
        try:
            done = await self._group.next(time_left(self._request))
        except GroupTimeout:
            raise TimeoutError from None
        time_left(self._request)
        if isinstance(done.error, self._library.HTTPError | OSError):
            raise faults.broken_connection(done.error)
        return done.result()

    def _pump_sync(self) -> None:
        response = self._transport.handle_request(self._outgoing)
        try:
            self._group.post(Done(None, response))
            for chunk in response.iter_bytes():
                if not self._pass_on(chunk):
                    break
        finally:
            response.close()

    async def _pump_async(self) -> None:
        import asyncio

        response = await self._transport.handle_async_request(self._outgoing)
        try:
            self._group.post(Done(None, response))
            async for chunk in response.aiter_bytes():
                if not self._pass_on(chunk):
                    break
                await asyncio.sleep(0)  # A body that is always ready must not starve its reader.
        finally:
            await response.aclose()

    def _pass_on(self, chunk: bytes) -> bool:
        """Hand a chunk to the reader, and say whether it wants more."""
        self._size += len(chunk)
        if self._size > faults.MAX_STREAM:
            raise faults.too_large(faults.MAX_STREAM)
        if chunk and not self._group.cancelled:
            self._group.post(Done(None, chunk))
        return not self._group.cancelled
