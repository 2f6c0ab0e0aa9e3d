"""The sender of the `fast` extra: pyqwest, which keeps its connections on threads of its own, in Rust."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyqwest

from nola_providers.http.address import Route
from nola_providers.http.senders import CONNECT_TIMEOUT, KEEP_ALIVE, bad_certificates, failure, time_left

FAILURES = (OSError, pyqwest.ReadError, pyqwest.WriteError, pyqwest.RemoteProtocolError, RuntimeError)


def make_transport(kind: Any, route: Route) -> Any:
    if proxy := route.proxy:
        way = pyqwest.Proxy(proxy.origin, auth=proxy.login)
    else:
        # With no rule at all pyqwest would read the proxy variables itself. This one matches no request.
        way = pyqwest.Proxy("http://localhost", scheme="http" if route.server.scheme == "https" else "https")
    try:
        return kind(
            tls_ca_cert=Path(route.ca_file).read_bytes() if route.ca_file else None,
            tls_include_system_certs=bool(route.ca_folder),  # It finds SSL_CERT_DIR itself.
            proxy=way,
            connect_timeout=CONNECT_TIMEOUT,
            pool_idle_timeout=KEEP_ALIVE,
            pool_max_idle_per_host=4096,
            use_system_dns=True,
            follow_redirects=False,
            enable_otel=False,
        )
    except (OSError, ValueError, RuntimeError):
        raise bad_certificates(route) from None


@functools.cache
def _client(route: Route) -> pyqwest.SyncClient:
    return pyqwest.SyncClient(make_transport(pyqwest.SyncHTTPTransport, route))


class BlockingCall:
    def __init__(self, route: Route, target: str, headers: dict[str, str], body: bytes, deadline: float) -> None:
        self._client, self._deadline = _client(route), deadline
        self._request = ("POST", route.server.origin + target, headers, body)
        self._open = ExitStack()

    async def start(self) -> int:
        try:
            opening = self._client.stream(*self._request, timeout=time_left(self._deadline))
            self._response = self._open.enter_context(opening)
        except FAILURES as error:
            raise failure(error, self._deadline) from None
        self._chunks: Iterator[Any] = self._response.content
        return self._response.status

    def header(self, name: str) -> str | None:
        return self._response.headers.get(name)

    async def read(self) -> bytes:
        try:
            return bytes(next(filter(len, self._chunks), b""))
        except FAILURES as error:
            raise failure(error, self._deadline) from None

    async def close(self) -> None:
        self._open.close()
