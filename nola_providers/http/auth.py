"""`auth=`: running an `httpx.Auth` around a request, as an httpx client would.

Its flow yields requests and is sent their responses. It may sign ours, fetch a token first, or send ours again after
a 401. The response to its last request is the model's reply.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from nola_core.concurrency.io import IO
from nola_core.models.protocol import Request, call_in_time
from nola_providers.http import keys
from nola_providers.http.address import Address, parse
from nola_providers.http.bodies import read_whole
from nola_providers.http.senders import Exchange, Outgoing, Sender
from nola_providers.http.senders.transport import as_httpx, library_of
from nola_providers.wrapping import misuse

MAX_REQUESTS = 20
"""In one run of a flow, which could otherwise send until the deadline."""
_SET_BY_SENDER = ("content-length", "transfer-encoding")


class AuthSender:
    """Wraps another sender. `before_send` sees each request that the flow yields."""

    def __init__(self, auth: Any, sender: Sender, before_send: Callable[[Outgoing], None]) -> None:
        self.auth, self.sender, self.before_send = auth, sender, before_send
        self.library = library_of(auth)
        if not isinstance(auth, self.library.Auth):
            raise misuse(
                f"`auth` is a {type(auth).__name__}, not an httpx.Auth",
                "pass an instance of a subclass of httpx.Auth; a function that returns a token goes in api_key=",
            )
        self.has_sync_flow = type(auth).sync_auth_flow is not self.library.Auth.sync_auth_flow
        self.has_async_flow = type(auth).async_auth_flow is not self.library.Auth.async_auth_flow

    def open(self, outgoing: Outgoing, request: Request, io: IO) -> AuthExchange:
        return AuthExchange(self, outgoing, request, io)


class AuthExchange:
    def __init__(self, owner: AuthSender, outgoing: Outgoing, request: Request, io: IO) -> None:
        self._owner, self._outgoing, self._request, self._io = owner, outgoing, request, io
        self._last: Exchange
        self._is_open = False
        self._body: bytes | None = None

    async def start(self) -> int:
        owner = self._owner
        # A sync flow may block, say to renew a token. Under `await` each of its steps runs on a thread.
        is_async = owner.has_async_flow and not (self._io.blocking and owner.has_sync_flow)
        first = as_httpx(owner.library, self._outgoing)
        flow = owner.auth.async_auth_flow(first) if is_async else owner.auth.sync_auth_flow(first)
        response: Any = None

        def sync_step(_: Request) -> Any:
            try:
                wanted = flow.send(response)
            except StopIteration:
                return None
            wanted.read()
            return wanted

        async def async_step(_: Request) -> Any:
            try:
                wanted = await flow.asend(response)
            except StopAsyncIteration:
                return None
            await wanted.aread()
            return wanted

        sent = 0
        while wanted := await call_in_time(async_step if is_async else sync_step, self._request, self._io):
            if (sent := sent + 1) > MAX_REQUESTS:
                raise misuse(f"`auth` made over {MAX_REQUESTS} requests for one", "end its flow when a 401 repeats")
            try:
                response = await self._send(wanted)
            except Exception:
                await self._io.call(flow.aclose if is_async else flow.close)  # It may hold a lock.
                raise
        if response is None:
            raise misuse("`auth` sent no request", "end its `auth_flow` with `yield request`")
        return int(response.status_code)

    async def _send(self, wanted: Any) -> Any:
        await self.close()
        outgoing = self._from_httpx(wanted)
        self._owner.before_send(outgoing)
        self._last = self._owner.sender.open(outgoing, self._request, self._io)
        self._is_open = True
        status = await self._last.start()
        is_reply = 200 <= status < 300 and outgoing.body == self._outgoing.body
        # The model's reply may be a stream, so it is left unread unless the flow asks for bodies.
        self._body = None if is_reply and not self._owner.auth.requires_response_body else await read_whole(self._last)
        headers = [(name, value) for name, value in self.headers() if name.lower() != "content-encoding"]
        encoded = [(name.encode(), value.encode()) for name, value in headers]
        return self._owner.library.Response(status, headers=encoded, content=self._body or b"", request=wanted)

    def _from_httpx(self, wanted: Any) -> Outgoing:
        if (address := parse(wanted.url)) is None:
            raise misuse("`auth` made a request that is not to an http or https URL", "give it a whole URL")
        headers = {name: value for name, value in wanted.headers.items() if name not in _SET_BY_SENDER}
        server = Address(address.scheme, address.host, address.port)
        target = wanted.url.raw_path.decode("ascii")
        return Outgoing(wanted.method, server, target, keys.checked_headers(headers, "`auth`"), wanted.content)

    def headers(self) -> Iterable[tuple[str, str]]:
        return self._last.headers()

    def header(self, name: str) -> str | None:
        return self._last.header(name)

    async def read(self) -> bytes:
        if self._body is None:
            return await self._last.read()
        body, self._body = self._body, b""
        return body

    async def close(self) -> None:
        if self._is_open:
            self._is_open = False
            await self._last.close()
