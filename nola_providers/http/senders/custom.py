"""Sending through the user's httpx transport, sync or async, from blocking or awaited code.

We cannot make a transport keep to a deadline. So it runs as a job that posts what it reads, and is left behind when
time is up. An async one under `await` needs no thread and no ssl module, which a browser lacks.
"""

from __future__ import annotations

import inspect
from typing import Any

import httpx

from nola_core.concurrency.io import IO, GroupTimeout
from nola_core.concurrency.jobs import Done
from nola_core.concurrency.threads import HAS_THREADS
from nola_providers.http import faults
from nola_providers.http.address import Address
from nola_providers.http.senders import time_left
from nola_providers.wrapping import misuse


class CustomSender:
    def __init__(self, transport: Any, address: Address, headers: dict[str, str]) -> None:
        self.transport, self.origin, self.headers = transport, address.origin, headers
        self.is_sync = hasattr(transport, "handle_request")
        if inspect.iscoroutinefunction(getattr(transport, "handler", None)):
            self.is_sync = False  # A MockTransport has both methods, whatever its handler is.
        self.is_async = hasattr(transport, "handle_async_request")
        if not self.is_sync and not self.is_async:
            raise misuse(
                f"`transport` is a {type(transport).__name__}, not an httpx transport",
                "pass one such as httpx.HTTPTransport(...) or httpx.MockTransport(handler)",
            )

    def call(self, target: str, body: bytes, deadline: float, io: IO) -> _Call:
        if io.blocking and not self.is_sync and not HAS_THREADS:
            from nola_core.concurrency.bridge import cannot_block

            raise cannot_block()  # before the request goes out, and is paid for
        return _Call(self, target, body, deadline, io)


class _Call:
    def __init__(self, sender: CustomSender, target: str, body: bytes, deadline: float, io: IO) -> None:
        self._transport, self._deadline, self._blocking = sender.transport, deadline, io.blocking
        self._request = httpx.Request("POST", sender.origin + target, headers=sender.headers, content=body)
        self._pump = self._pump_async if sender.is_async and not (io.blocking and sender.is_sync) else self._pump_sync
        self._group = io.group().__enter__()
        self._size = 0

    async def start(self) -> int:
        self._request.extensions["timeout"] = httpx.Timeout(time_left(self._deadline)).as_dict()
        self._group.start(None, lambda io: io.call(self._pump))
        response: httpx.Response = await self._next()
        self._headers = response.headers
        return response.status_code

    def header(self, name: str) -> str | None:
        value: str | None = self._headers.get(name)
        return value

    async def read(self) -> bytes:
        return await self._next() or b""

    async def close(self) -> None:
        self._group.__exit__(None, None, None)

    async def _next(self) -> Any:
        try:
            done = await self._group.next(time_left(self._deadline))
        except GroupTimeout:
            raise TimeoutError from None
        time_left(self._deadline)
        if isinstance(done.error, httpx.HTTPError | OSError):
            raise faults.broken_connection(done.error)
        return done.result()

    def _pump_sync(self) -> None:
        response = self._transport.handle_request(self._request)
        try:
            self._group.post(Done(None, response))
            for chunk in response.iter_bytes():
                if not self._pass_on(chunk):
                    break
        finally:
            response.close()

    async def _pump_async(self) -> None:
        import asyncio

        # Under `await` the group cancels this job. A second cancellation would cut the transport's clean-up short.
        async with asyncio.timeout(time_left(self._deadline) if self._blocking else None):
            response = await self._transport.handle_async_request(self._request)
            try:
                self._group.post(Done(None, response))
                async for chunk in response.aiter_bytes():
                    if not self._pass_on(chunk):
                        break
                    await asyncio.sleep(0)  # A body that is always ready must not keep the reader from its turn.
            finally:
                await response.aclose()

    def _pass_on(self, chunk: bytes) -> bool:
        """Whether anyone wants more."""
        self._size += len(chunk)
        if self._size > faults.MAX_STREAM:
            raise faults.too_large(faults.MAX_STREAM)
        if chunk and not self._group.cancelled:
            self._group.post(Done(None, chunk))
        return not self._group.cancelled
