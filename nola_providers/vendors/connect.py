"""Puts a model's parts together: its host, credentials, wire format and profile."""

import os
from functools import cache
from importlib import import_module
from urllib.parse import urlsplit

from nola_providers.formats.codec import Codec
from nola_providers.formats.profiles import profile_for
from nola_providers.http.endpoint import Endpoint
from nola_providers.vendors.connection import HostedModel
from nola_providers.vendors.hosts import HOSTS, LOCATORS, GivenOptions, HostLocation
from nola_providers.vendors.ollama_window import CompatibleModel, OllamaModel, explain_ollama
from nola_providers.vendors.writer import TextModel

CODECS = {"chat": "Chat", "responses": "Responses", "messages": "Messages", "gemini": "Gemini", "ollama": "Ollama"}
"""Each codec's class, by its module in `formats`, which is also the value of `api=`."""

_APIS = {"anthropic": "messages", "google": "gemini", "typesafe": "systemone"}
_ENDPOINT_OPTIONS = ("api_key", "api_key_env", "auth", "base_url", "headers", "transport")
_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}


def connect(vendor: str, model: str, options: GivenOptions) -> HostedModel:
    access = {key: options[key] for key in _ENDPOINT_OPTIONS if key in options}
    if vendor in LOCATORS:
        location = LOCATORS[vendor](model, options)
        access.pop("base_url", None)
        if vendor == "ollama":
            access["explain"] = lambda report: explain_ollama(model, report)
        elif not _has_credentials(location, options):
            from nola_providers.vendors.cloud_auth import CloudAuth

            access["auth"] = CloudAuth(vendor, location, options)
    else:
        is_vendor = Endpoint(HOSTS[vendor], **access).is_vendor
        location = HostLocation(
            HOSTS[vendor], _APIS.get(vendor) or options.get("api") or ("responses" if is_vendor else "chat")
        )
    endpoint = Endpoint(location.host, **access)
    hostname = location.hostname or urlsplit(endpoint.base_url).hostname or ""
    profile = profile_for(location.api, hostname, model, options.get("structured_outputs", True))
    if profile.auth_header:
        host = location.host._replace(auth_header=profile.auth_header, auth_prefix="", bearer_tokens=True)
        endpoint = Endpoint(host, **access)
    if vendor == "typesafe":
        from nola_providers.vendors.decider import DecisionModel

        return DecisionModel(endpoint, model, options, profile)
    codec = codec_for(location.api)
    if vendor == "ollama":
        return OllamaModel(endpoint, model, options, profile, codec, location)
    if profile.prices:  # A host that we know.
        return TextModel(endpoint, model, options, profile, codec, location)

    def as_ollama() -> OllamaModel:
        native = connect("ollama", model, {**options, "base_url": endpoint.base_url, "params": {}})
        assert isinstance(native, OllamaModel)
        return native

    return CompatibleModel(endpoint, model, options, profile, codec, location, as_ollama=as_ollama)


@cache
def codec_for(api: str) -> Codec:
    """Only the codecs in use are imported."""
    codec: Codec = getattr(import_module(f"nola_providers.formats.{api}"), CODECS[api])()
    return codec


def _has_credentials(location: HostLocation, options: GivenOptions) -> bool:
    if "api_key" in options or options.get("api_key_env") or options.get("auth"):
        return True
    in_headers = any(str(name).lower() in _KEY_HEADERS for name in options.get("headers") or ())
    return in_headers or any(os.environ.get(name, "").strip() for name in location.host.key_envs)
