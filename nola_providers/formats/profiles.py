"""What each host and model can do. A new host or quirk is a row here, not an `if` in a codec."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from nola_providers.schemas import dialects
from nola_providers.schemas.dialects import Dialect


class Profile(NamedTuple):
    """The defaults are for a host that we know nothing about, so they are the cautious choice."""

    strict: Dialect = dialects.PORTABLE
    """The JSON Schema that it can enforce."""
    loose: Dialect = dialects.PORTABLE_OPEN
    """The JSON Schema that it takes as guidance."""
    loose_answers: bool = True
    """It takes an answer's schema in the loose dialect. If not, the system turn alone holds such a type."""
    enforces: Literal["schema", "json", "nothing"] = "schema"
    """What it can hold an answer to. "json" is any object."""
    shows_schema: bool = False
    """The model reads the schema, and is not only held to it."""
    schema_with_tools: bool = False
    """The model can still call tools in a request that has a schema."""
    may_skip_tools: bool = True
    """The model may be a small one, which makes up an answer and calls no tool once it has read the answer's type."""

    strict_tools: bool = False
    tool_dialect: Dialect | None = None
    """The JSON Schema that it takes for a tool's parameters, if not `loose`."""
    call_id: re.Pattern[str] = re.compile(r".{1,40}")
    """The call ids that it takes from other models. Any other is replaced by `call_id_prefix` and 8 hex digits."""
    call_id_prefix: str = "call_"
    call_fields: tuple[tuple[str, str], ...] = ()
    """What a Chat Completions message with tool calls must hold, even if another model wrote it."""
    user_after_result: bool = True
    """A user turn may come straight after a tool's result."""

    temperature: Literal["always", "unless reasoning", "never"] = "always"
    """When it takes a temperature."""
    reasoning: Mapping[str, str | int] | None = None
    """What each level of `reasoning` is sent as: a level, or a budget in tokens. None sends every level as it is."""
    default_reasoning: Literal["none", "some"] = "some"
    """Whether it reasons when it is not asked to."""
    binds_reasoning: bool = False
    """Reasoning state is refused once the system turn or the tools have changed."""

    refused_media: tuple[str, ...] = ()
    """Media types, or "image" for all images."""
    fetches: tuple[str, ...] = ("image", "file")
    """What it can be sent by URL."""
    document_url: bool = False
    """Chat Completions takes a PDF as a `document_url` part here, in place of a `file` part."""
    media_in_results: bool = False
    """A Gemini function response can hold media."""

    max_tokens_field: str = "max_tokens"
    """What Chat Completions calls `max_output_tokens` here."""
    stream_options: bool = True
    """Chat Completions takes `stream_options` here."""
    system_role: str = "system"
    """What Responses calls the system turn here."""
    auth_header: str = ""
    """Where the key goes, if not where the wire format's own vendor takes it."""
    cuts_prompts: bool = False
    """Unless it is told not to, it drops part of a prompt that does not fit its window."""
    prices: str = ""
    """The host's id in genai-prices' table, or "free". Empty if its prices are not known."""


_ANY = ".*"
_OPENAI_APIS = "chat|responses"
_PDF = ("application/pdf",)

_AZURE = r".*\.(openai|services\.ai|cognitiveservices)\.azure\.com"
_BEDROCK = r"bedrock-(mantle|runtime)\..*\.(api\.aws|amazonaws\.com)"
_VERTEX = r"(.*-)?aiplatform\.(.*\.rep\.)?googleapis\.com"
_LOOPBACK = r"(localhost|127(\.\d+){3}|0\.0\.0\.0|::1)"

OPEN_MODELS = r".*(deepseek|llama|mistral|ministral|codestral|grok|phi-|cohere|kimi|qwen|gpt-oss).*"
"""The models that Azure serves beside OpenAI's and Anthropic's."""
_GPT = r"(.*openai\.)?gpt-"
_CLAUDE = r".*claude-([a-z]+-)?"
_GEMINI = r"(models/)?gemini-"
_MISTRAL = r"(open-)?(mistral|ministral|magistral|codestral|devstral|pixtral|voxtral|mixtral).*"

_NATIVE = {"shows_schema": True, "schema_with_tools": True, "may_skip_tools": False}
_OPENAI = _NATIVE | {
    "strict": dialects.OPENAI,
    "loose": dialects.OPEN,
    "strict_tools": True,
    "max_tokens_field": "max_completion_tokens",
    "system_role": "developer",
}
_REASONING_GPT = {"temperature": "unless reasoning", "max_tokens_field": "max_completion_tokens"}
_MESSAGES = {
    "strict": dialects.ANTHROPIC,
    "loose_answers": False,
    "binds_reasoning": True,
    "call_id": re.compile(r"[A-Za-z0-9_-]{1,64}"),
}
_GENERATE_CONTENT = _NATIVE | {
    "strict": dialects.GEMINI,
    "loose": dialects.GEMINI_OPEN,
    "loose_answers": False,
    "refused_media": ("image/gif",),
    "media_in_results": True,
}
_MISTRAL_TEMPLATE = {"call_id": re.compile(r"[A-Za-z0-9]{9}"), "call_id_prefix": "c", "user_after_result": False}
_MISTRAL_API = {"document_url": True, "fetches": ("image", "file")}
_OLLAMA = {"tool_dialect": dialects.OLLAMA_TOOLS, "refused_media": _PDF, "fetches": (), "cuts_prompts": True}
_OLLAMA_CLOUD = {"enforces": "nothing", "cuts_prompts": False}

# Each row is: wire formats, host name, model name, fields. Every row that matches applies, in this order.
_ROWS: list[tuple[str, str, str, Mapping[str, Any]]] = [
    ("chat", _ANY, _ANY, {"fetches": ("image",)}),
    ("responses", _ANY, _ANY, {"call_id": re.compile(r".{1,64}")}),
    # OpenAI's models
    (_OPENAI_APIS, r"(.*\.)?api\.openai\.com", _ANY, _OPENAI),
    (_OPENAI_APIS, _AZURE, f"(?!{OPEN_MODELS}).*", _OPENAI),
    (_OPENAI_APIS, _AZURE, _ANY, {"auth_header": "api-key"}),
    (_OPENAI_APIS, _ANY, rf"({_GPT}([5-9]|\d\d)|o\d)(\W.*)?", _REASONING_GPT),
    (_OPENAI_APIS, _ANY, rf"{_GPT}5\.[1-4](?!\d|-pro|-chat|(?<=1)-codex).*", {"default_reasoning": "none"}),
    (
        _OPENAI_APIS,
        _ANY,
        rf"{_GPT}5\.\d-pro.*",
        {"reasoning": {"low": "medium", "medium": "medium", "high": "high", "xhigh": "xhigh"}},
    ),
    (_OPENAI_APIS, _ANY, rf"{_GPT}5-pro.*", {"reasoning": {"high": "high"}}),
    (_OPENAI_APIS, _ANY, rf"{_GPT}5\.\d-chat.*", {"reasoning": {"medium": "medium"}}),
    (_OPENAI_APIS, _ANY, rf"{_GPT}(3\.?5|4|5-chat).*", {"reasoning": {}, "temperature": "always"}),
    # Anthropic's models
    ("messages", _ANY, _ANY, _MESSAGES),
    (
        "messages",
        rf"api\.anthropic\.com|{_AZURE}|{_BEDROCK}|{_VERTEX}",
        _ANY,
        _NATIVE | {"loose": dialects.OPEN, "temperature": "never"},
    ),
    ("messages", _ANY, ".*claude.*", {"temperature": "never", "may_skip_tools": False}),
    ("messages", _ANY, rf"{_CLAUDE}4-[6-8](\D.*)?", {"default_reasoning": "none"}),
    (
        "messages",
        _ANY,
        rf"{_CLAUDE}(3-7|4(?!-[6-9](\D|$)))(\D.*)?",
        {"reasoning": {"low": 2048, "medium": 8192, "high": 16_000}},
    ),
    ("messages", _ANY, rf"{_CLAUDE}3(?!-7)(\D.*)?", {"reasoning": {}}),
    ("messages", _VERTEX, _ANY, {"fetches": ()}),
    # Google's models
    ("gemini", _ANY, _ANY, _GENERATE_CONTENT),
    ("gemini", _ANY, rf"{_GEMINI}[12]\..*", {"schema_with_tools": False, "media_in_results": False, "reasoning": {}}),
    ("gemini", _ANY, rf"{_GEMINI}2\.5.*", {"reasoning": {"low": 2048, "medium": 8192, "high": 24_576}}),
    ("gemini", _ANY, rf"{_GEMINI}(3\.[6-9]-flash|4).*", {"temperature": "never"}),
    ("gemini", f"(?!{_VERTEX}).*", rf"{_GEMINI}3\.5-flash.*", {"temperature": "never"}),
    ("gemini", _ANY, r"(models/)?gemma.*", {"media_in_results": False, "reasoning": {"high": "high"}}),
    # Other hosts and models
    ("chat", rf"api\.groq\.com|api\.deepseek\.com|{_AZURE}", _ANY, {"refused_media": _PDF}),
    (
        "chat",
        r"api\.deepseek\.com",
        _ANY,
        {"enforces": "json", "may_skip_tools": False, "call_fields": (("reasoning_content", ""),)},
    ),
    ("chat", _ANY, rf"(.*[./])?{_MISTRAL}", _MISTRAL_TEMPLATE),
    ("chat", _ANY, rf"{_MISTRAL}-(latest|\d{{4}})", _MISTRAL_API),
    ("chat", r"(api|codestral)\.mistral\.ai", _ANY, _MISTRAL_TEMPLATE | _MISTRAL_API | {"stream_options": False}),
    (_ANY, _BEDROCK, _ANY, {"fetches": ()}),
    ("ollama", _ANY, _ANY, _OLLAMA),
    ("ollama", _ANY, r".*[:-]cloud", _OLLAMA_CLOUD),
    ("ollama", r"ollama\.com", _ANY, _OLLAMA_CLOUD),
    # Prices
    ("ollama", _LOOPBACK, r"(?!.*[:-]cloud$).*", {"prices": "free"}),
    (_ANY, r".*\.api\.openai\.com", _ANY, {"prices": "openai"}),
    (_ANY, _BEDROCK, _ANY, {"prices": "aws"}),
    (_ANY, _VERTEX, _ANY, {"prices": "google"}),
    (_ANY, _AZURE, _ANY, {"prices": "azure"}),
]
_PRICES = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "google",
    "api.typesafe.ai": "typesafe",
    "api.cerebras.ai": "cerebras",
    "api.deepseek.com": "deepseek",
    "api.fireworks.ai": "fireworks",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral",
    "api.moonshot.ai": "moonshotai",
    "api.together.xyz": "together",
    "api.x.ai": "x-ai",
    "openrouter.ai": "openrouter",
}

_STRUCTURED_OUTPUTS: dict[object, dict[str, Any]] = {
    True: {},
    False: {"enforces": "nothing"},
    "json": {"enforces": "json"},
    "native": {"enforces": "schema", "shows_schema": True, "schema_with_tools": True},
}


@lru_cache(maxsize=256)
def profile_for(api: str, hostname: str, model: str, structured_outputs: bool | str = True) -> Profile:
    fields: dict[str, Any] = {"prices": _PRICES.get(hostname, "")}
    for apis, hostnames, models, row in _ROWS:
        if re.fullmatch(apis, api) and re.fullmatch(hostnames, hostname) and re.fullmatch(models, model.lower()):
            fields |= row
    return Profile(**fields | _STRUCTURED_OUTPUTS[structured_outputs])
