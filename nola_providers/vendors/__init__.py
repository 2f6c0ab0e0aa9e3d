"""The vendors' models, over HTTP with no vendor SDK.

A config that replays imports this too, so nothing else here loads before a model's first request.

    hosts.py           where each vendor's requests go; cloud_auth.py signs those of the clouds
    connect.py         picks a model's wire format and profile, which are in `formats`
    connection.py      what all models at a host share
    writer.py          sends a request and reads its reply; decider.py does so for a decision model
    ollama_window.py   keeps Ollama from cutting a prompt
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nola_core.errors import NolaError, ProviderError
from nola_core.models.prices import Price, Pricing
from nola_core.models.protocol import Provider, Reply, Request
from nola_core.redaction import register_keys

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Literal, TypedDict, Unpack

    from nola_core.concurrency.io import IO
    from nola_providers.vendors.connection import HostedModel

    class Access(TypedDict, total=False):
        api_key: str | Callable[[], str | Awaitable[str]] | None
        api_key_env: str
        auth: Any
        base_url: str | None
        headers: Mapping[str, str]
        transport: Any
        params: Mapping[str, Any]
        price: Price | None

    class Options(Access, total=False):
        tool_use: bool
        structured_outputs: bool | Literal["json", "native"]


_ACCESS = ("api_key", "api_key_env", "auth", "base_url", "headers", "transport", "params", "price")
_OPTIONS = (*_ACCESS, "tool_use", "structured_outputs")
_OWN_OPTIONS = {
    "openai": ("api",),
    "bedrock": ("api", "region"),
    "vertex": ("api", "project", "location"),
    "azure": ("api", "resource"),
}
_APIS = {
    "openai": (None, "responses", "chat"),
    "bedrock": (None, "messages", "responses", "chat"),
    "vertex": (None, "gemini", "messages", "chat"),
    "azure": (None, "responses", "chat", "messages"),
}
_CHOICES: dict[str, tuple[object, ...]] = {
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
    return Vendor("openai", model, {"api": api, **options})


def anthropic(model: str, **options: Unpack[Options]) -> Provider:
    """A Claude model, over Messages."""
    return Vendor("anthropic", model, options)


def google(model: str, **options: Unpack[Options]) -> Provider:
    """A Gemini model, over generateContent."""
    return Vendor("google", model, options)


def ollama(model: str, **options: Unpack[Options]) -> Provider:
    """A model on Ollama, at `base_url`, OLLAMA_HOST or this machine. Its window grows to fit each request."""
    return Vendor("ollama", model, options)


def bedrock(
    model: str,
    *,
    region: str | None = None,
    api: Literal["messages", "responses", "chat"] | None = None,
    **options: Unpack[Options],
) -> Provider:
    """A model on Amazon Bedrock. With no key, requests are signed with the credentials that botocore finds."""
    return Vendor("bedrock", model, {"region": region, "api": api, **options})


def vertex(
    model: str,
    *,
    project: str | None = None,
    location: str | None = None,
    api: Literal["gemini", "messages", "chat"] | None = None,
    **options: Unpack[Options],
) -> Provider:
    """A model on Google's Vertex AI. With no key, it uses the credentials that google-auth finds."""
    return Vendor("vertex", model, {"project": project, "location": location, "api": api, **options})


def azure(
    model: str,
    *,
    resource: str | None = None,
    api: Literal["responses", "chat", "messages"] | None = None,
    **options: Unpack[Options],
) -> Provider:
    """A deployment on Azure. With no key, it uses the credentials that azure-identity finds."""
    return Vendor("azure", model, {"resource": resource, "api": api, **options})


def typesafe(model: str = "jev-latest", **options: Unpack[Access]) -> Provider:
    """A decision model. It answers Choice, Scale, Prob, Literal, enum and bool, and objects of those."""
    return Vendor("typesafe", model, options)


_KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "typesafe": ("TYPESAFE_API_KEY",),
    "ollama": ("OLLAMA_API_KEY",),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK",),
    "azure": ("AZURE_OPENAI_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY"),
}
"""Where each vendor's key may be, as in hosts.py, which is not loaded before the first request."""


class Vendor(Provider):
    def __init__(self, vendor: str, model: str, options: Mapping[str, Any]) -> None:
        _check(vendor, model, options)
        self.name = model
        self.params: Mapping[str, Any] = options.get("params") or {}
        # Now, as a prompt or a journal's record may be written before the first request.
        variables = options.get("api_key_env") or "", *_KEY_VARIABLES.get(vendor, ())
        keys = options.get("api_key"), *(os.environ.get(name) for name in variables if isinstance(name, str))
        register_keys(key.strip() for key in keys if isinstance(key, str))
        if vendor == "typesafe":
            self.supports = frozenset({"decisions"})
        else:
            self.supports = frozenset({"tools", "media"} if options.get("tool_use", True) else {"media"})
        self._vendor = vendor
        self._options = options
        self._connection: HostedModel | None = None

    def _connect(self) -> HostedModel:
        if self._connection is None:
            from nola_providers.vendors.connect import connect

            self._connection = connect(self._vendor, self.name, self._options)
        return self._connection

    def why_unsupported(self, request: Request) -> NolaError | None:
        return super().why_unsupported(request) or self._connect().why_unsupported(request)

    def pricings(self) -> Sequence[Pricing | None]:
        return [self._options.get("price") or self._connect().pricing()]

    def request_body(self, request: Request) -> dict[str, Any]:
        """The JSON that `respond` would post for this request. It needs no key, and sends nothing."""
        return self._connect().request_body(request)

    async def respond(self, request: Request, io: IO) -> Reply:
        request.attempt.state["vendor"] = self._vendor  # For observers, which are not given the model.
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

        from nola_providers.vendors.hosts import HOSTS, LOCATORS

        url = ""
        if self._vendor in HOSTS:
            url = self._options.get("base_url") or os.environ.get(HOSTS[self._vendor].base_url_env, "")
        else:
            with suppress(NolaError):  # The first request will say what is missing.
                url = LOCATORS[self._vendor](self.name, self._options).host.base_url
        place = str(url).strip().partition("?")[0].rpartition("@")[2].split("://")[-1]
        params = {key: value for key, value in self.params.items() if value is not None}
        headers = [self._headers_digest] if self._options.get("headers") else []
        if not (place or params or headers):
            return f"{self._vendor}:{self.name}"
        settings = json.dumps([place.rstrip("/"), params, *headers], sort_keys=True, default=str)
        return f"{self._vendor}:{self.name}#{hashlib.sha256(settings.encode()).hexdigest()[:12]}"

    @cached_property
    def _headers_digest(self) -> str:
        """A header may hold a password, so this hash is one that is slow to guess at."""
        import hashlib

        headers = sorted((str(name).lower(), str(value).strip()) for name, value in self._options["headers"].items())
        return hashlib.pbkdf2_hmac("sha256", ascii(headers).encode(), ascii(self.name).encode(), 50_000).hex()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_connection": None}

    def __repr__(self) -> str:
        return f"{self._vendor}({self.name!r})"


def _check(vendor: str, model: object, options: Mapping[str, Any]) -> None:
    keys = _ACCESS if vendor == "typesafe" else (*_OWN_OPTIONS.get(vendor, ()), *_OPTIONS)
    choices = _CHOICES | {"api": _APIS.get(vendor, ())}

    def refuse(problem: str, hint: str) -> NolaError:
        return NolaError("NOLA3003", f"{vendor}() {problem}", hint=hint)

    if not isinstance(model, str) or not model.strip():
        raise refuse("needs the name of a model", f'pass it first, as in {vendor}("NAME")')
    for key, value in options.items():
        if key not in keys:
            raise refuse(f"has no option `{key}`", f"use one of: {', '.join(keys)}")
        if key in choices and value not in choices[key]:
            raise refuse(f"cannot take {key}={value!r}", f"use one of: {', '.join(map(repr, choices[key]))}")
    if not isinstance(options.get("price"), Price | None):
        raise refuse(
            "takes `price` as a Price", "write price=Price(input=1.25, output=10), in dollars for a million tokens"
        )
    if not isinstance(options.get("headers"), Mapping | None):
        raise refuse("takes `headers` as a mapping", 'write headers={"X-Name": "value"}')
    params = options.get("params") or {}
    if not isinstance(params, Mapping):
        raise refuse("takes `params` as a mapping", 'write params={"max_output_tokens": 500}')
    for key, value in params.items():
        if key not in _PARAMS:
            raise refuse(f"has no param `{key}`", f"use one of: {', '.join(_PARAMS)}; the last holds any other")
        if not isinstance(value, _PARAMS[key] | None):
            raise refuse(f"cannot take a {type(value).__name__} as `{key}`", "give what .with_params(...) takes")
