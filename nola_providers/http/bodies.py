"""Reading a response's body, whole or as a stream, within the limits on its size."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from nola_core.concurrency.jobs import check_cancelled
from nola_providers.http import faults
from nola_providers.http.events import EventReader
from nola_providers.http.senders import Exchange

OnEvent = Callable[[dict[str, Any]], Awaitable[None]]


async def read_reply(exchange: Exchange, on_event: OnEvent | None, json_lines: bool) -> dict[str, Any] | None:
    """Send the request. Return the reply as an object, or None if it came as events."""
    status = await exchange.start()
    if on_event is None or not 200 <= status < 300:
        return faults.read_object(status, exchange.header, await read_whole(exchange))
    reader = EventReader(status, exchange.header, json_lines)
    while chunk := await exchange.read():
        check_cancelled()
        for event in reader.feed(chunk):
            await on_event(event)
    for event in reader.flush():
        await on_event(event)
    return reader.plain_reply()


async def read_whole(exchange: Exchange) -> bytes:
    length = exchange.header("content-length") or ""
    if length.isdecimal() and float(length) > faults.MAX_REPLY:
        raise faults.too_large(faults.MAX_REPLY)
    body = bytearray()
    while chunk := await exchange.read():
        body += chunk
        if len(body) > faults.MAX_REPLY:
            raise faults.too_large(faults.MAX_REPLY)
    return bytes(body)
