"""The vendors that `--model` and `--provider` can name."""

import os
from typing import TYPE_CHECKING

from nola_core.errors import NolaError

if TYPE_CHECKING:
    from nola_core.models.protocol import Model

SUGGESTED = {
    "openai": "gpt-6.2-sol",
    "anthropic": "claude-sonnet-5-6",
    "google": "gemini-4-hydrogen",
    "ollama": "llama3.2",
}
KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "google": "GOOGLE_API_KEY"}
OLLAMA_URL = "http://127.0.0.1:11434/v1"


def split_model(spec: str) -> tuple[str, str]:
    """The two halves of VENDOR:NAME. The name may hold colons, as Ollama's do."""
    vendor, _, name = (part.strip() for part in spec.partition(":"))
    vendor = vendor.lower()
    if vendor in SUGGESTED and name:
        return vendor, name
    example = vendor if vendor in SUGGESTED else "openai"
    raise NolaError(
        "NOLA3004",
        f"`{spec}` names no {'model' if vendor in SUGGESTED else 'known vendor'}",
        hint=f"write VENDOR:NAME, such as {example}:{SUGGESTED[example]}; the vendors are {', '.join(SUGGESTED)}",
    )


def make_model(spec: str) -> "Model":
    import nola_providers

    vendor, name = split_model(spec)
    if vendor == "ollama":
        return nola_providers.openai(name, base_url=ollama_url())
    model: Model = getattr(nola_providers, vendor)(name)
    return model


def ollama_url() -> str:
    """Where Ollama listens. Its own OLLAMA_HOST is a URL, or a host with or without a port."""
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/")
    if not host:
        return OLLAMA_URL
    if "://" not in host:
        host = f"http://{host}" if host.rpartition(":")[2].isdigit() else f"http://{host}:11434"
    return host.removesuffix("/v1") + "/v1"
