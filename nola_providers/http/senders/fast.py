"""The awaited sender of the `fast` extra. pyqwest keeps connections on its own threads, so all loops share them."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any

import pyqwest

from nola_core.models.protocol import Request
from nola_providers.http.address import Route
from nola_providers.http.senders import CONNECT_TIMEOUT, KEEP_ALIVE, Outgoing, bad_certificates, failure
from nola_providers.http.senders.loops import LoopExchange

FAILURES = (OSError, pyqwest.ReadError, pyqwest.WriteError, pyqwest.RemoteProtocolError, RuntimeError)


@functools.cache
def _transport(route: Route) -> pyqwest.HTTPTransport:
    if proxy := route.proxy:
        proxy_rule = pyqwest.Proxy(proxy.origin, auth=proxy.login)
    else:
        # With no rule at all pyqwest would read the proxy variables itself. This one matches no request.
        proxy_rule = pyqwest.Proxy("http://localhost", scheme="http" if route.server.scheme == "https" else "https")
    try:
        return pyqwest.HTTPTransport(
            tls_ca_cert=Path(route.ca_file).read_bytes() if route.ca_file else None,
            tls_include_system_certs=bool(route.ca_folder),  # It finds SSL_CERT_DIR itself.
            proxy=proxy_rule,
            connect_timeout=CONNECT_TIMEOUT,
            pool_idle_timeout=KEEP_ALIVE,
            pool_max_idle_per_host=4096,
            use_system_dns=True,
            follow_redirects=False,
            enable_otel=False,
        )
    except (OSError, ValueError, RuntimeError):
        raise bad_certificates(route) from None


class PyqwestExchange(LoopExchange):
    def __init__(self, route: Route, outgoing: Outgoing, request: Request) -> None:
        super().__init__(request)
        self._transport = _transport(route)
        method, server, target, headers, body = outgoing
        self._outgoing = pyqwest.Request(method, server.origin + target, pyqwest.Headers(headers.items()), body)
        self._unread = 0.0

    async def start(self) -> int:
        await self.take_slot()
        try:
            self._response: pyqwest.Response = await self.in_time(self._transport.execute, self._outgoing)
        except FAILURES as error:
            raise failure(error, self.request) from None
        self._chunks: AsyncIterator[Any] = self._response.content
        length = self.header("content-length") or ""
        self._unread = float(length) if length.isdecimal() else float("inf")
        return self._response.status

    def headers(self) -> Iterable[tuple[str, str]]:
        return self._response.headers.items()

    def header(self, name: str) -> str | None:
        return self._response.headers.get(name)

    async def read(self) -> bytes:
        try:
            # Each read is a trip to another thread, so skip the one that would only find the end.
            while self._unread > 0 and (chunk := await self.in_time(anext, self._chunks, None)) is not None:
                if len(chunk):
                    self._unread -= len(chunk)
                    return bytes(chunk)
        except FAILURES as error:
            raise failure(error, self.request) from None
        self._unread = 0
        return b""

    async def close(self) -> None:
        self.release_slot()
        if self._unread > 0:
            self._response.aclose()  # Takes effect without being awaited.
