"""The vendors, over HTTP with no vendor SDK.

A config that replays imports this too, so nothing else here loads before a model's first request.

    profiles.py, dialects.py   what each host and model can do, as data
    rewrite.py, notation.py    the user's JSON Schema, as a vendor takes it and as a prompt shows it
    restore.py                 the way back, to the user's own schema
    turn.py, toolset.py        what one request holds, in no vendor's form
    transcript.py              messages as a format's items; prewritten.py spares writing them on every turn
    codec.py                   what a wire format is; chat, responses, messages and gemini are the four that write text
    systemone.py               the format of decision models
    connection.py              sends a request and reads its reply; decider.py does so for a decision model
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from nola_core.errors import NolaError, ProviderError
from nola_core.models.protocol import Provider, Reply, Request

if TYPE_CHECKING:
    from typing import Literal, TypedDict, Unpack

    from nola_core.concurrency.io import IO
    from nola_providers.vendors.connection import Connection

    class Access(TypedDict, total=False):
        api_key: str | None
        api_key_env: str
        base_url: str | None
        headers: Mapping[str, str]
        transport: Any
        params: Mapping[str, Any]

    class Options(Access, total=False):
        tool_use: bool
        structured_outputs: bool | Literal["json", "native"]


ACCESS = ("api_key", "api_key_env", "base_url", "headers", "transport")
_CHOICES: dict[str, tuple[object, ...]] = {
    "api": (None, "responses", "chat"),
    "tool_use": (True, False),
    "structured_outputs": (True, False, "json", "native"),
}
_PARAMS: dict[str, Any] = {
    "temperature": int | float,
    "max_output_tokens": int,
    "reasoning": str,
    "provider_options": Mapping,
}


def openai(model: str, *, api: Literal["responses", "chat"] | None = None, **options: Unpack[Options]) -> Provider:
    """An OpenAI model over Responses or, with another `base_url`, a compatible host's over Chat Completions."""
    return Vendor("openai", model, {"api": api, **options}, ("api", "tool_use", "structured_outputs"))


def anthropic(model: str, **options: Unpack[Options]) -> Provider:
    """A Claude model, over Messages."""
    return Vendor("anthropic", model, options, ("tool_use", "structured_outputs"))


def google(model: str, **options: Unpack[Options]) -> Provider:
    """A Gemini model, over generateContent."""
    return Vendor("google", model, options, ("tool_use", "structured_outputs"))


def typesafe(model: str = "jev-latest", **options: Unpack[Access]) -> Provider:
    """A decision model. It answers Choice, Scale, Prob, Literal, enum and bool, and objects of those."""
    return Vendor("typesafe", model, options, ())


class Vendor(Provider):
    def __init__(self, vendor: str, model: str, options: Mapping[str, Any], own_keys: tuple[str, ...]) -> None:
        _check(vendor, model, options, (*ACCESS, "params", *own_keys))
        self.name = model
        if vendor == "typesafe":
            self.supports = frozenset({"decisions"})
        else:
            self.supports = frozenset({"tools", "media"} if options.get("tool_use", True) else {"media"})
        self._vendor = vendor
        self._options = options
        self._connection: Connection | None = None

    def _connect(self) -> Connection:
        if self._connection is None:
            from nola_providers.vendors.connection import connect

            self._connection = connect(self._vendor, self.name, self._options)
        return self._connection

    def why_unsupported(self, request: Request) -> NolaError | None:
        return super().why_unsupported(request) or self._connect().why_unsupported(request)

    async def respond(self, request: Request, io: IO) -> Reply:
        request.attempt.state["vendor"] = self._vendor  # For observers, which see no model.
        try:
            return await self._connect().respond(request, io)
        except ProviderError as error:
            error.__context__ = None  # It may quote a key, and `from None` only keeps it from being printed.
            raise

    @property
    def identity(self) -> str:
        """What `cached` tells models apart by. It is written to a ledger, so a URL's login and query stay out."""
        import hashlib
        import json
        import os

        from nola_providers.formats.profiles import HOSTS

        url = self._options.get("base_url") or os.environ.get(HOSTS[self._vendor].base_url_env, "")
        place = str(url).strip().partition("?")[0].rpartition("@")[2].split("://")[-1]
        params = {key: value for key, value in (self._options.get("params") or {}).items() if value is not None}
        if not place and not params:
            return f"{self._vendor}:{self.name}"
        settings = json.dumps([place.rstrip("/"), params], sort_keys=True, default=str)
        return f"{self._vendor}:{self.name}#{hashlib.sha256(settings.encode()).hexdigest()[:12]}"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_connection": None}

    def __repr__(self) -> str:
        return f"{self._vendor}({self.name!r})"


def _check(vendor: str, model: object, options: Mapping[str, Any], keys: tuple[str, ...]) -> None:
    def refuse(problem: str, hint: str) -> NolaError:
        return NolaError("NOLA3003", f"{vendor}() {problem}", hint=hint)

    if not isinstance(model, str) or not model.strip():
        raise refuse("needs the name of a model", f'pass it first, as in {vendor}("NAME")')
    for key, value in options.items():
        if key not in keys:
            raise refuse(f"has no option `{key}`", f"use one of: {', '.join(keys)}")
        if key in _CHOICES and value not in _CHOICES[key]:
            raise refuse(f"cannot take {key}={value!r}", f"use one of: {', '.join(map(repr, _CHOICES[key]))}")
    params = options.get("params") or {}
    if not isinstance(params, Mapping):
        raise refuse("takes `params` as a mapping", 'write params={"max_output_tokens": 500}')
    for key, value in params.items():
        if key not in _PARAMS:
            raise refuse(f"has no param `{key}`", f"use one of: {', '.join(_PARAMS)}; the last takes a vendor's own")
        if not isinstance(value, _PARAMS[key] | None):
            raise refuse(f"cannot take a {type(value).__name__} as `{key}`", "give what .with_params(...) takes")
