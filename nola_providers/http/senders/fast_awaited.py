"""pyqwest under `await`. Its connections belong to no event loop, so every loop shares them."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator
from typing import Any

import pyqwest

from nola_providers.http.address import Route
from nola_providers.http.senders import failure
from nola_providers.http.senders.fast import FAILURES, make_transport
from nola_providers.http.senders.looping import LoopCall


@functools.cache
def _transport(route: Route) -> Any:
    return make_transport(pyqwest.HTTPTransport, route)


class AwaitedCall(LoopCall):
    def __init__(self, route: Route, target: str, headers: dict[str, str], body: bytes, deadline: float) -> None:
        super().__init__(deadline)
        self._transport = _transport(route)
        self._request = pyqwest.Request("POST", route.server.origin + target, pyqwest.Headers(headers.items()), body)
        self._response: pyqwest.Response | None = None
        self._chunks: AsyncIterator[Any]

    async def start(self) -> int:
        await self.begin()
        try:
            response: pyqwest.Response = await self.in_time(self._transport.execute, self._request)
        except FAILURES as error:
            raise failure(error, self.deadline) from None
        self._response, self._chunks = response, response.content
        length = response.headers.get("content-length") or ""
        self._to_come = float(length) if length.isdecimal() else float("inf")
        return response.status

    def header(self, name: str) -> str | None:
        return self._response.headers.get(name) if self._response else None

    async def read(self) -> bytes:
        try:
            # Each read is a trip to another thread, so spare the one that would only find the end.
            while self._to_come > 0 and (chunk := await self.in_time(anext, self._chunks, None)) is not None:
                if len(chunk):
                    self._to_come -= len(chunk)
                    return bytes(chunk)
        except FAILURES as error:
            raise failure(error, self.deadline) from None
        self._to_come = 0
        return b""

    async def close(self) -> None:
        self.finish()
        if self._response and self._to_come > 0:
            self._response.aclose()  # Takes effect without being awaited.
