"""One attempt at one request: JSON out, and JSON, events or a coded error back.

Keys and header values live in a `ResolvedEndpoint` and go only to a sender. Whatever a server or a library says is
scrubbed, and raised afresh with no cause, no context and none of the frames that handled it.
"""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any

from nola_core import jsontext
from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import check_cancelled
from nola_core.config.settings import is_offline
from nola_core.errors import NolaError, ProviderError
from nola_core.models.protocol import Request
from nola_core.redaction import keys_in_use
from nola_providers.http import faults, keys
from nola_providers.http.address import Address, parse, route_to
from nola_providers.http.events import EventReader
from nola_providers.http.faults import Fault
from nola_providers.http.keys import UNSET, Host, Unset
from nola_providers.http.logs import hide_keys_in_logs
from nola_providers.http.senders import Call, Sender, sender_for, through
from nola_providers.wrapping import misuse

__all__ = ["UNSET", "Endpoint", "Host", "Unset"]

OnEvent = Callable[[dict[str, Any]], Awaitable[None]]

_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "nola-python"}
_EXCERPT = 600


class Endpoint:
    """Where a model's requests go. It reads the environment at the first request, and again after it is unpickled."""

    def __init__(
        self,
        host: Host,
        *,
        api_key: str | Unset | None = UNSET,
        api_key_env: str | None = None,
        base_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        transport: Any = None,
    ) -> None:
        self.host = host
        self._api_key, self._api_key_env = api_key, api_key_env
        self._base_url, self._transport = base_url, transport
        self._headers = dict(headers or {})
        self._line: ResolvedEndpoint | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_place"}
        return state | {"_line": None}

    def __repr__(self) -> str:
        return f"<endpoint of {self.host.label}>"

    @property
    def base_url(self) -> str:
        """The argument, or else the host's variable, or else the vendor's own. It may hold a password."""
        return self._place[0]

    @cached_property
    def _place(self) -> tuple[str, Address]:
        if self._base_url is None:
            source = self.host.base_url_env
            url = os.environ.get(source, "").strip() or self.host.base_url
        else:
            source, url = "`base_url`", str(self._base_url).strip()
        if (address := parse(url)) is None:
            raise misuse(f"{source} is not an http or https URL", "write it whole, such as http://localhost:11434/v1")
        return url, address

    @property
    def is_vendor(self) -> bool:
        return keys.same_origin(self._place[1], self.host.base_url)

    def scrub(self, text: str) -> str:
        """A server's words, made fit for an error: free of secrets, on one line, and short."""
        text = " ".join(keys.scrub(text[: 20 * _EXCERPT], self._line.secrets if self._line else ()).split())
        return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "..."

    def refuse_echo(self, text: str, sent: bytes) -> None:
        """No model can know a key that it was not told. Taken as its words, this would go on into a ledger."""
        for key in self._line.keys if self._line else ():
            # A placeholder, such as "sk-no-key-required" or a row of x's, is a thing that a model may well write.
            if key in text and len(key) >= 20 and len(set(key)) >= 12 and key.encode("utf-8") not in sent:
                hint = "it is most likely a gateway's complaint about the key: check the key, and `base_url`"
                raise ProviderError("the reply holds your key", status=200, detail=self.scrub(text), hint=hint)

    async def post(
        self, path: str, body: dict[str, Any] | bytes, request: Request, io: IO, on_event: OnEvent | None = None
    ) -> dict[str, Any] | None:
        """The reply as an object. With `on_event`, None once a stream has ended, unless the server did not stream."""
        line = self._line = self._line or self._open()
        if line.is_remote:
            _refuse_if_offline(line.address)
        content = body if isinstance(body, bytes) else jsontext.dumps(body).encode("utf-8")
        request.time_left()
        keys_in_use.set(line.keys)
        call = line.sender.call(line.target(path), content, request.deadline, io)
        try:
            try:
                return await _exchange(call, on_event)
            finally:
                await call.close()
        except Fault as fault:
            error: NolaError = self._explain(fault, line)
        except TimeoutError:
            error = request.timed_out()
        raise error

    def _open(self) -> ResolvedEndpoint:
        host, address = self.host, self._place[1]
        is_remote = self._transport is None and not address.is_loopback
        if is_remote:
            _refuse_if_offline(address)  # Before the key, which an offline machine is right not to have.
        own = keys.checked_headers(self._headers)
        key = keys.find_key(host, address, self._api_key, self._api_key_env, self._base_url is not None)
        auth_header = host.auth_header.lower()
        headers = _HEADERS | {name.lower(): value for name, value in host.headers.items()}
        if address.login:
            headers["authorization"] = keys.basic(address.login)
        if key:
            headers[auth_header] = host.auth_prefix + key
        headers |= own
        has_key = auth_header in headers or "authorization" in headers
        secrets = [key, *own.values(), *keys.secrets_in(address)]
        used = keys.keys_among(headers, address)
        hide_keys_in_logs()
        if self._transport is not None:
            return ResolvedEndpoint(
                address, through(self._transport, address, headers), secrets, used, has_key, is_remote
            )
        if self.is_vendor and not has_key:
            raise misuse(
                f"there is no key for {host.label}: {' or '.join(host.key_envs)} is not set",
                f"set {host.key_envs[0]} in the environment or in a .env file beside nola.config.py, or pass api_key=",
            )
        route = route_to(address)
        secrets += keys.secrets_in(route.proxy)
        return ResolvedEndpoint(address, sender_for(route, headers), secrets, used, has_key, is_remote)

    def _explain(self, fault: Fault, line: ResolvedEndpoint) -> ProviderError:
        who = self.host.label if self.is_vendor else f"the server at {line.address.authority}"
        said, hint = self.scrub(fault.said), fault.hint
        if fault.status in (401, 403):
            hint = "check that the key is right, and may use this model" if line.has_key else self._why_no_key()
        return ProviderError(
            f"{who} {fault.what}{said and ': '}{said}",
            status=fault.status,
            retryable=fault.retryable,
            retry_after=fault.retry_after,
            hint=hint,
        )

    def _why_no_key(self) -> str:
        hint = "no key was sent: pass api_key= or api_key_env="
        if self._base_url is None and not self.is_vendor:
            return f"{hint}, or set {self.host.key_envs[0]} in the same place as {self.host.base_url_env}"
        return hint


class ResolvedEndpoint:
    """The URL, headers and proxy, resolved at the first request."""

    def __init__(
        self,
        address: Address,
        sender: Sender,
        secrets: list[str],
        used: tuple[str, ...],
        has_key: bool,
        is_remote: bool,
    ) -> None:
        self.address, self.sender, self.secrets, self.keys = address, sender, secrets, used
        self.has_key, self.is_remote = has_key, is_remote
        self._targets: dict[str, str] = {}

    def target(self, path: str) -> str:
        return self._targets.get(path) or self._targets.setdefault(path, self.address.target(path))


def _refuse_if_offline(address: Address) -> None:
    if is_offline():
        raise misuse(
            f"NOLA_OFFLINE is set, so no request goes to {address.authority}",
            "use replay(...), mock_provider(...) or a server on localhost, or unset NOLA_OFFLINE",
        )


async def _exchange(call: Call, on_event: OnEvent | None) -> dict[str, Any] | None:
    status = await call.start()
    length = call.header("content-length") or ""
    if length.isdecimal() and float(length) > faults.MAX_REPLY:
        raise faults.too_large(faults.MAX_REPLY)
    if on_event is None or not 200 <= status < 300:
        body = bytearray()
        while chunk := await call.read():
            body += chunk
            if len(body) > faults.MAX_REPLY:
                raise faults.too_large(faults.MAX_REPLY)
        return faults.read_object(status, call.header, bytes(body))
    reader = EventReader(status, call.header)
    while chunk := await call.read():
        check_cancelled()
        for event in reader.feed(chunk):
            await on_event(event)
    for event in reader.flush():
        await on_event(event)
    return reader.plain_reply()
