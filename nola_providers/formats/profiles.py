"""What each host and model can do. A new host or quirk is a row here, not an `if` in a codec."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from nola_providers.http.endpoint import Host
from nola_providers.schemas import dialects
from nola_providers.schemas.dialects import MANY, Dialect

HOSTS = {
    "openai": Host(
        "OpenAI", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "Authorization", "Bearer "
    ),
    "anthropic": Host(
        "Anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        "ANTHROPIC_BASE_URL",
        "x-api-key",
        headers={"anthropic-version": "2026-10-21"},
    ),
    "google": Host(
        "Google",
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "x-goog-api-key",
    ),
    "typesafe": Host(
        "typesafe", "https://api.typesafe.ai", ("TYPESAFE_API_KEY",), "TYPESAFE_BASE_URL", "Authorization", "Bearer "
    ),
}


class Profile(NamedTuple):
    """The defaults are for a host that we know nothing about: right on all of them, and the cheapest on none."""

    strict: Dialect = dialects.PORTABLE
    loose: Dialect = dialects.PORTABLE_OPEN
    loose_answers: bool = True
    """It takes an answer's schema that its strict mode cannot say. If not, the system turn alone holds the type."""
    enforces: str = "schema"
    """What it can hold an answer to: "schema", "json" (any object) or "nothing"."""
    shows_schema: bool = False
    """The model reads the schema, and is not only held to it."""
    schema_with_tools: bool = False
    """The model can still call tools in a request that has a schema."""
    guesses: bool = True
    """The model may be a small one, which makes up an answer and calls no tool once it has read the answer's type."""
    strict_tools: int = 0
    """How many tools of a request may be strict."""
    shared_limits: bool = False
    """The dialect's limits are for all the schemas of a request together."""
    binds_reasoning: bool = False
    """Reasoning state is refused once the system turn or the tools have changed."""
    sampling: bool = True
    """It takes `temperature`."""
    cap: str = "max_tokens"
    """What Chat Completions calls `max_output_tokens` here."""
    system_role: str = "system"
    """What Responses calls the system turn here."""
    call_fields: tuple[tuple[str, str], ...] = ()
    """What a Chat Completions message with tool calls must hold, even if another model wrote it."""
    refused_media: tuple[str, ...] = ()
    auth_header: str = ""
    """Where the key goes, if not where the wire format's own vendor takes it."""


_PDF = ("application/pdf",)
_OPENAI = {
    "strict": dialects.OPENAI,
    "loose": dialects.OPEN,
    "shows_schema": True,
    "schema_with_tools": True,
    "guesses": False,
    "strict_tools": MANY,
    "cap": "max_completion_tokens",
    "system_role": "developer",
}
_AZURE = r".*\.(openai\.azure|services\.ai\.azure|cognitiveservices\.azure)\.com"

# Every row whose wire format, host name and model all match applies, in this order.
_ROWS: list[tuple[str, str, str, dict[str, Any]]] = [
    ("chat|responses", r"(.*\.)?api\.openai\.com", ".*", _OPENAI),
    ("chat|responses", _AZURE, ".*", {**_OPENAI, "auth_header": "api-key"}),
    ("chat", _AZURE, ".*", {"refused_media": _PDF}),
    ("chat|responses", ".*", r"(gpt-([5-9]|\d\d)|o\d)(\W.*)?", {"sampling": False, "cap": "max_completion_tokens"}),
    ("chat", r"api\.groq\.com", ".*", {"refused_media": _PDF}),
    (
        "chat",
        r"api\.deepseek\.com",
        ".*",
        {"enforces": "json", "guesses": False, "call_fields": (("reasoning_content", ""),), "refused_media": _PDF},
    ),
    (
        "messages",
        ".*",
        ".*",
        {
            "strict": dialects.ANTHROPIC,
            "loose_answers": False,
            "shared_limits": True,
            "binds_reasoning": True,
        },
    ),
    (
        "messages",
        r"api\.anthropic\.com",
        ".*",
        {
            "loose": dialects.OPEN,
            "shows_schema": True,
            "schema_with_tools": True,
            "guesses": False,
            "strict_tools": 20,
            "sampling": False,
        },
    ),
    ("messages", ".*", ".*claude.*", {"sampling": False, "guesses": False}),
    (
        "gemini",
        ".*",
        ".*",
        {
            "strict": dialects.GEMINI,
            "loose": dialects.GEMINI_OPEN,
            "loose_answers": False,
            "shows_schema": True,
            "schema_with_tools": True,
            "guesses": False,
            "refused_media": ("image/gif",),
        },
    ),
    ("gemini", ".*", r"(models/)?gemini-[12]\..*", {"schema_with_tools": False}),
]

_STRUCTURED_OUTPUTS: dict[object, dict[str, Any]] = {
    True: {},
    False: {"enforces": "nothing"},
    "json": {"enforces": "json"},
    "native": {"enforces": "schema", "shows_schema": True, "schema_with_tools": True},
}


@lru_cache(maxsize=256)
def profile_for(api: str, hostname: str, model: str, structured_outputs: bool | str) -> Profile:
    fields: dict[str, Any] = {}
    for apis, hostnames, models, row in _ROWS:
        if api in apis.split("|") and re.fullmatch(hostnames, hostname) and re.fullmatch(models, model):
            fields |= row
    return Profile(**fields | _STRUCTURED_OUTPUTS[structured_outputs])
