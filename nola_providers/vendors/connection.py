"""What every model at a host has in common, whatever its wire format."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from nola_core import jsontext
from nola_core.concurrency.io import IO
from nola_core.errors import ContextOverflow, NolaError, ProviderError
from nola_core.models.prices import ListPrice, Price, Pricing, Usage
from nola_core.models.protocol import Fault, Reply, Request
from nola_providers.formats.codec import NoAnswer, WindowFull
from nola_providers.formats.profiles import Profile
from nola_providers.http.endpoint import Endpoint
from nola_providers.retry import report_discarded
from nola_providers.schemas.nodes import Json

_FREE = Price(input=0, output=0)
SEND_LESS = "send less, such as fewer values or a shorter history, or pick a model with a larger window"


class HostedModel:
    format: str

    def __init__(self, endpoint: Endpoint, model: str, options: Mapping[str, Any], profile: Profile) -> None:
        self.endpoint, self.model, self.profile = endpoint, model, profile
        self.params: Mapping[str, Any] = options.get("params") or {}
        self._price: Price | None = options.get("price") or (_FREE if profile.prices == "free" else None)
        self._versioned = endpoint.base_url.rstrip("/").endswith(("/v1", "/v1beta"))

    def why_unsupported(self, request: Request) -> NolaError | None:
        raise NotImplementedError

    def request_body(self, request: Request) -> Json:
        raise NotImplementedError

    async def respond(self, request: Request, io: IO) -> Reply:
        raise NotImplementedError

    def pricing(self, answered_as: str = "") -> Pricing | None:
        """`answered_as` is the name that a reply gave, which tells the real model behind an alias or a deployment."""
        if self._price or not self.profile.prices:
            return self._price
        asked_as = self.model.removeprefix("models/")
        model = answered_as or asked_as
        return ListPrice(self.profile.prices, model, int(time.time()), None if model == asked_as else asked_as)

    def path(self, path: str) -> str:
        """The format's path, less its version if the base URL already ends in one."""
        return path[path.index("/", 1) :] if self._versioned and path.startswith("/v1") else path

    def with_options(self, body: Json, request: Request) -> Json:
        for params in (self.params, request.params):
            if options := params.get("provider_options"):
                body = overlaid(body, options)
        return body

    def discarded(self, error: NolaError, usage: Usage, request: Request) -> NolaError:
        """Count the tokens of a reply that cannot be used, and return the error that says why."""
        if any(usage):
            report_discarded(request, Fault(self.model, error, usage, self.pricing()))
        return error

    def fault(self, error: Exception, data: Json | None) -> NolaError:
        """The error for what a codec raised as it read `data`."""
        scrub = self.endpoint.scrub
        if isinstance(error, WindowFull):
            return ContextOverflow(f"the prompt and the reply filled the window of `{self.model}`", hint=SEND_LESS)
        if isinstance(error, NoAnswer):
            message = scrub(f"`{self.model}` gave no answer: {error}")
            return ProviderError(message, status=200, retryable=error.retryable)
        try:
            shown = jsontext.dumps(data)
        except RecursionError:
            shown = "It nests too deeply."
        return ProviderError(
            f"`{self.model}` sent a reply that is not in the {self.format} format",
            status=200,
            retryable=True,
            detail=scrub(shown)[:300],
            hint="check that `base_url` names a server that speaks this format",
        )


def overlaid(body: Json, options: Mapping[str, Any]) -> Json:
    """A copy with the options set, objects merged by key. None takes a key out."""
    merged = dict(body)
    for key, value in options.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(body.get(key), dict):
            merged[key] = overlaid(body[key], value)
        else:
            merged[key] = value
    return merged
