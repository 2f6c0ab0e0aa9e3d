"""One attempt at one request: JSON out, and JSON, events or a coded error back.

Keys and header values go only to a sender. Whatever a server or a library says is redacted, and raised as a new error
with no cause, no context and none of the frames that handled it.
"""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from nola_core import jsontext
from nola_core.concurrency.io import IO
from nola_core.config.settings import is_offline
from nola_core.errors import NolaError, ProviderError
from nola_core.models.protocol import Request, call_in_time
from nola_core.redaction import HIDDEN, keys_in_use, mask_keys, scrub, use_keys
from nola_providers.http import keys
from nola_providers.http.address import Address, parse
from nola_providers.http.bodies import OnEvent, read_reply
from nola_providers.http.faults import ErrorReport, HttpFault
from nola_providers.http.keys import UNSET, Host, Unset
from nola_providers.http.logs import hide_keys_in_logs
from nola_providers.http.senders import Network, Outgoing, Sender
from nola_providers.wrapping import misuse

KeyFunction = Callable[[], str | Awaitable[str]]

_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "nola-python"}
_EXCERPT = 600


class Endpoint:
    """Where a model's requests go. It reads the environment at the first request.

    `explain` is asked first about each error that the host reports, and returns the error to raise, or None.
    """

    def __init__(
        self,
        host: Host,
        *,
        api_key: str | KeyFunction | Unset | None = UNSET,
        api_key_env: str | None = None,
        base_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        transport: Any = None,
        auth: Any = None,
        explain: Callable[[ErrorReport], NolaError | None] | None = None,
    ) -> None:
        self.host = host
        self._api_key, self._api_key_env, self._auth = api_key, api_key_env, auth
        self._base_url, self._transport, self._explain = base_url, transport, explain
        self._headers = dict(headers or {})
        # Not cached properties: an error raised in one would be placed in functools, and not at the user's ask.
        self._parsed: tuple[str, Address] | None = None
        self._resolution: ResolvedEndpoint | None = None

    def __repr__(self) -> str:
        return f"<endpoint of {self.host.label}>"

    @property
    def base_url(self) -> str:
        """The argument, or else the host's variable, or else the vendor's own. It may hold a password."""
        return self._location[0]

    @property
    def _location(self) -> tuple[str, Address]:
        self._parsed = self._parsed or self._parse_base_url()
        return self._parsed

    def _parse_base_url(self) -> tuple[str, Address]:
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
        return keys.same_origin(self._location[1], self.host.base_url)

    def scrub(self, text: str) -> str:
        """What a server said of the last request, made fit for an error: free of secrets, on one line, and short."""
        # An ask that an observer makes during a stream replaces `secrets_in_use`, so that is not relied on alone.
        secrets = (*keys.secrets_in_use.get(), *(self._resolution.secrets if self._resolution else ()))
        text = " ".join(mask_keys(scrub(text[: 20 * _EXCERPT], secrets), mask=HIDDEN).split())
        return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "..."

    def refuse_echo(self, text: str, sent: bytes) -> None:
        """Refuse a reply that holds a key. It cannot be the model's own words, and would end up in a ledger."""
        for key in keys_in_use.get():
            # A placeholder, such as "sk-no-key-required" or a row of x's, is a thing that a model may well write.
            if key in text and len(key) >= 20 and len(set(key)) >= 12 and key.encode("utf-8") not in sent:
                hint = "it is most likely a gateway's complaint about the key: check the key, and `base_url`"
                raise ProviderError("the reply holds your key", status=200, detail=self.scrub(text), hint=hint)

    async def post(
        self,
        path: str,
        body: dict[str, Any] | bytes,
        request: Request,
        io: IO,
        on_event: OnEvent | None = None,
        *,
        json_lines: bool = False,
    ) -> dict[str, Any] | None:
        """The reply as an object. With `on_event`, None once a stream has ended, unless the server did not stream.

        A stream is of server-sent events or, with `json_lines`, has one JSON object on each line.
        """
        resolved = self._resolved
        if resolved.is_remote:
            _refuse_if_offline(resolved.server)
        headers = resolved.headers
        use_keys(resolved.keys)
        keys.secrets_in_use.set(resolved.secrets)
        if callable(self._api_key):
            headers = await self._with_token(self._api_key, request, io)
        content = body if isinstance(body, bytes) else jsontext.dumps(body).encode("utf-8")
        request.time_left()
        outgoing = Outgoing("POST", resolved.server, resolved.target(path), headers, content)
        exchange = resolved.sender.open(outgoing, request, io)
        try:
            try:
                return await read_reply(exchange, on_event, json_lines)
            finally:
                await exchange.close()
        except HttpFault as fault:
            error = self._as_error(fault)
        except TimeoutError:
            error = request.timed_out()
        raise error

    @property
    def _resolved(self) -> ResolvedEndpoint:
        self._resolution = self._resolution or self._resolve()
        return self._resolution

    def _resolve(self) -> ResolvedEndpoint:
        host, address = self.host, self._location[1]
        is_remote = self._transport is None and not address.is_loopback
        if is_remote:
            _refuse_if_offline(address)  # Before the key, which an offline machine is right not to have.
        own = keys.checked_headers(self._headers, "`headers`")
        brings_own = callable(self._api_key) or (self._auth and self._api_key is UNSET and not self._api_key_env)
        key = "" if brings_own else self._find_key(self._api_key)
        headers = _HEADERS | {name.lower(): value for name, value in host.headers.items()}
        if address.login:
            headers["authorization"] = keys.basic(address.login)
        if key:
            headers[host.auth_header.lower()] = host.auth_prefix + key
        headers |= own
        has_key = bool(brings_own) or host.auth_header.lower() in headers or "authorization" in headers
        secrets = [key, *own.values(), *keys.secrets_in(address)]
        server = Address(address.scheme, address.host, address.port)
        sender: Sender
        if self._transport is not None:
            from nola_providers.http.senders.transport import TransportSender

            sender = TransportSender(self._transport)
        elif self.is_vendor and host.needs_key and not has_key:
            raise self._no_key()
        else:
            sender = Network()
            secrets += keys.secrets_in(sender.route(server).proxy)
        if self._auth is not None:
            from nola_providers.http.auth import AuthSender

            sender = AuthSender(self._auth, sender, self._before_auth_sends)
        hide_keys_in_logs()
        return ResolvedEndpoint(address, server, sender, headers, tuple(secrets), has_key, is_remote)

    def _find_key(self, passed: object) -> str:
        return keys.find_key(self.host, self._location[1], passed, self._api_key_env, self._base_url is not None)

    async def _with_token(self, get_token: KeyFunction, request: Request, io: IO) -> dict[str, str]:
        token = self._find_key(await call_in_time(lambda _: get_token(), request, io))
        keys.hide_too((token,), (token,))
        host = self.host
        name, prefix = ("authorization", "Bearer ") if host.bearer_tokens else (host.auth_header, host.auth_prefix)
        return self._resolved.headers | {name.lower(): prefix + token}

    def _before_auth_sends(self, outgoing: Outgoing) -> None:
        if self._transport is None and not outgoing.server.is_loopback:
            _refuse_if_offline(outgoing.server)
        ours = self._resolved.headers
        added = {name: value for name, value in outgoing.headers.items() if value != ours.get(name)}
        address = outgoing.server._replace(query=outgoing.target.partition("?")[2])
        values = [value for name, value in added.items() if not name.endswith(("host", "date", "content-type"))]
        query = keys.secrets_in(address) if outgoing.target not in self._resolved.targets.values() else []
        keys.hide_too(keys.keys_among(added, address), (*values, *query))

    def _as_error(self, fault: HttpFault) -> NolaError:
        if self._explain and fault.status and fault.codes is not None:
            report = ErrorReport(fault.status, tuple(map(self.scrub, fault.codes)), self.scrub(fault.said))
            if error := self._explain(report):
                return error
        if fault.status in (401, 403):
            has_key = self._resolved.has_key
            fault.hint = "check that the key is right, and may use this model" if has_key else self._why_no_key()
        who = self.host.label if self.is_vendor else f"the server at {self._resolved.server.authority}"
        return fault.as_error(who, self.scrub)

    def _no_key(self) -> NolaError:
        label, names = self.host.label, self.host.key_envs
        if not names:
            return misuse(f"there is no key for {label}", "pass api_key= or auth=")
        return misuse(
            f"there is no key for {label}: {' or '.join(names)} is not set",
            f"set {names[0]} in the environment or in a .env file beside nola.config.py, or pass api_key=",
        )

    def _why_no_key(self) -> str:
        hint = "no key was sent: pass api_key= or api_key_env="
        if self._base_url is None and not self.is_vendor and self.host.key_envs:
            return f"{hint}, or set {self.host.key_envs[0]} in the same place as {self.host.base_url_env}"
        return hint


class ResolvedEndpoint:
    """The URL, headers and proxy, resolved at the first request."""

    def __init__(
        self,
        address: Address,
        server: Address,
        sender: Sender,
        headers: dict[str, str],
        secrets: tuple[str, ...],
        has_key: bool,
        is_remote: bool,
    ) -> None:
        self.address, self.server, self.sender = address, server, sender
        self.headers, self.secrets, self.has_key, self.is_remote = headers, secrets, has_key, is_remote
        self.keys = keys.keys_among(headers, address)
        self.targets: dict[str, str] = {}

    def target(self, path: str) -> str:
        return self.targets.get(path) or self.targets.setdefault(path, self.address.target(path))


def _refuse_if_offline(address: Address) -> None:
    if is_offline():
        raise misuse(
            f"NOLA_OFFLINE is set, so no request goes to {address.authority}",
            "use replay(...), mock_provider(...) or a server on localhost, or unset NOLA_OFFLINE",
        )
