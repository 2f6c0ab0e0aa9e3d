"""Where each vendor's requests go. Nothing here opens a connection or loads a credential."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from nola_providers.formats.profiles import OPEN_MODELS
from nola_providers.http.address import parse
from nola_providers.http.keys import Host
from nola_providers.wrapping import misuse

GivenOptions = Mapping[str, Any]
"""The keyword arguments that a function such as `bedrock(...)` was given."""

_BEARER = ("Authorization", "Bearer ")
_MESSAGES_VERSION = "2026-10-21"
_CLAUDE_BEFORE_4_7 = r".*claude-([a-z]+-)?(3|4(?!-[7-9](\D|$)))(\D.*)?"

HOSTS = {
    "openai": Host("OpenAI", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", *_BEARER),
    "anthropic": Host(
        "Anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        "ANTHROPIC_BASE_URL",
        "x-api-key",
        headers={"anthropic-version": _MESSAGES_VERSION},
    ),
    "google": Host(
        "Google",
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "x-goog-api-key",
    ),
    "typesafe": Host("typesafe", "https://api.typesafe.ai", ("TYPESAFE_API_KEY",), "TYPESAFE_BASE_URL", *_BEARER),
}
"""The vendors that have one address for everyone."""

_VARIABLES = {
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "project": ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"),
    "location": ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
    "resource": ("AZURE_OPENAI_ENDPOINT", "ANTHROPIC_FOUNDRY_RESOURCE"),
}
_AZURE_URL = r"https://([^./]+)\.(openai|services\.ai|cognitiveservices)\.azure\.com(/.*)?"


class HostLocation(NamedTuple):
    """The address of a vendor that has many. The `base_url` option, if any, is already in `host`."""

    host: Host
    api: str
    hostname: str = ""
    """What picks the profile, if not the URL's own host name. A cloud behaves alike behind a private address."""
    paths: tuple[str, str] | None = None
    """The path of a plain request and of a streamed one, if they are not the format's own."""
    body: Mapping[str, Any] | None = None
    """What the host wants changed in the format's body, written as `provider_options` are."""


def setting(name: str, options: GivenOptions, default: str = "") -> str:
    """A cloud's region, project, location or resource: the option, or else the cloud's usual variables."""
    sources = [(f"`{name}`", options.get(name)), *((each, os.environ.get(each)) for each in _VARIABLES[name])]
    for source, value in sources:
        if text := str(value or "").strip():
            text = url[1] if name == "resource" and (url := re.fullmatch(_AZURE_URL, text)) else text
            # It becomes part of a URL, where other characters could send the credentials elsewhere.
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.:-]*" if name == "project" else r"[A-Za-z0-9-]+", text):
                raise misuse(f"{source} does not name a {name}", f"give the {name}'s name alone, or pass base_url=")
            return text
    if default:
        return default
    raise misuse(f"no {name} is set for this model", f"pass {name}=, or set {_VARIABLES[name][0]}")


def _given_url(options: GivenOptions) -> str:
    url = str(options.get("base_url") or "").strip().rstrip("/")
    if options.get("base_url") is not None and parse(url) is None:
        raise misuse("`base_url` is not an http or https URL", "write it whole, such as https://gateway.example/v1")
    return url


def _ollama(model: str, options: GivenOptions) -> HostLocation:
    url = re.sub(r"/(v1|api)$", "", _given_url(options) or _ollama_host())
    if (address := parse(url)) is None:
        raise misuse("OLLAMA_HOST is not an address", "set it to something like 127.0.0.1:11434, or unset it")
    keys = ("OLLAMA_API_KEY",) if address.origin == "https://ollama.com" else ()
    return HostLocation(Host(f"Ollama at {address.authority}", url, keys, "", *_BEARER, needs_key=bool(keys)), "ollama")


def _ollama_host() -> str:
    """OLLAMA_HOST as Ollama reads it: a URL, a host, a host and port, or a port alone."""
    value = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'").rstrip("/")
    if "://" in value or value == "ollama.com":
        return value if "://" in value else f"https://{value}"
    authority, slash, path = value.partition("/")
    if authority.count(":") > 1 and not authority.startswith("["):
        authority = f"[{authority}]"
    host, port = found.groups() if (found := re.fullmatch(r"(.*):(\d+)", authority)) else (authority, "11434")
    host = "127.0.0.1" if host in ("", "0.0.0.0") else host  # Those tell a server to listen everywhere.
    return f"http://{host}:{port}{slash}{path}"


def _bedrock(model: str, options: GivenOptions) -> HostLocation:
    name = model.lower()
    api = options.get("api") or (
        "messages" if "claude" in name else "responses" if re.search(r"gpt-\d", name) else "chat"
    )
    path = "anthropic" if api == "messages" else "openai/v1"
    url = _given_url(options) or f"https://bedrock-mantle.{setting('region', options)}.api.aws/{path}"
    version = "2023-06-01" if re.fullmatch(_CLAUDE_BEFORE_4_7, name) else _MESSAGES_VERSION
    headers = {"anthropic-version": version} if api == "messages" else {}
    host = Host("Bedrock", url, ("AWS_BEARER_TOKEN_BEDROCK",), "", *_BEARER, headers)
    return HostLocation(host, api, "bedrock-mantle.any.api.aws")


def _vertex(model: str, options: GivenOptions) -> HostLocation:
    name = model.lower()
    api = options.get("api") or (
        "messages" if "claude" in name else "chat" if re.match(r"(?!models/).*/", name) else "gemini"
    )
    project, location = setting("project", options), setting("location", options, "global")
    hostname = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}.get(location)
    origin = _given_url(options) or f"https://{hostname or f'{location}-aiplatform'}.googleapis.com"
    version, service, methods = {
        "gemini": ("v1beta1", "publishers/google", ("generateContent", "streamGenerateContent?alt=sse")),
        "messages": ("v1", "publishers/anthropic", ("rawPredict", "streamRawPredict")),
        "chat": ("v1", "endpoints/openapi", None),
    }[api]
    url = f"{re.sub(r'/v1(beta1)?$', '', origin)}/{version}/projects/{project}/locations/{location}/{service}"
    path = f"/models/{quote(model.removeprefix('models/'), safe='@')}"
    return HostLocation(
        Host("Vertex AI", url, (), "", *_BEARER),
        api,
        "aiplatform.googleapis.com",
        methods and (f"{path}:{methods[0]}", f"{path}:{methods[1]}"),
        {"model": None, "anthropic_version": _MESSAGES_VERSION} if api == "messages" else None,
    )


def _azure(model: str, options: GivenOptions) -> HostLocation:
    name = model.lower()
    api = options.get("api") or (
        "messages" if "claude" in name else "chat" if re.fullmatch(OPEN_MODELS, name) else "responses"
    )
    if api == "messages":
        url = _given_url(options) or f"https://{setting('resource', options)}.services.ai.azure.com/anthropic"
        keys, headers = ("ANTHROPIC_FOUNDRY_API_KEY", "AZURE_OPENAI_API_KEY"), {"anthropic-version": _MESSAGES_VERSION}
        host = Host("Azure", url, keys, "", "x-api-key", headers=headers, bearer_tokens=True)
    else:
        url = _given_url(options) or f"https://{setting('resource', options)}.openai.azure.com/openai/v1"
        host = Host("Azure", url, ("AZURE_OPENAI_API_KEY",), "", "api-key", bearer_tokens=True)
    return HostLocation(host, api, "any.openai.azure.com")


LOCATORS: dict[str, Callable[[str, GivenOptions], HostLocation]] = {
    "ollama": _ollama,
    "bedrock": _bedrock,
    "vertex": _vertex,
    "azure": _azure,
}
"""The vendors whose address comes from the model's options."""
