"""Checks of request bodies and fake replies against the vendors' own SDK types. Each SDK loads on first use."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

from pydantic import ConfigDict, TypeAdapter

_CREATE = {
    "chat": "openai.types.chat.completion_create_params:CompletionCreateParams",
    "responses": "openai.types.responses.response_create_params:ResponseCreateParams",
    "messages": "anthropic.types.message_create_params:MessageCreateParams",
}
_REPLIES = {
    "chat": "openai.types.chat:ChatCompletion",
    "responses": "openai.types.responses:Response",
    "messages": "anthropic.types:Message",
    "gemini": "google.genai.types:GenerateContentResponse",
    "ollama": "ollama:ChatResponse",
    "systemone": "typesafe_sdk._schemas.models:SystemOneResponse",
}
_EVENTS = {
    "chat": "openai.types.chat:ChatCompletionChunk",
    "responses": "openai.types.responses:ResponseStreamEvent",
    "messages": "anthropic.types:RawMessageStreamEvent",
    "gemini": _REPLIES["gemini"],
    "ollama": _REPLIES["ollama"],
}


def _load(place):
    module, name = place.split(":")
    return getattr(import_module(module), name)


@cache
def _adapter(place, forbid=False):
    config = ConfigDict(extra="forbid", arbitrary_types_allowed=True) if forbid else None
    return TypeAdapter(list[_load(place)], config=config)


def _exhaust(value):
    """Fields typed as Iterable are only validated as they are read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            _exhaust(item)


def check_request(api, body):
    if api in _CREATE:
        adapter = _adapter(_CREATE[api] + ("Streaming" if body.get("stream") else "NonStreaming"), forbid=True)
        _exhaust(adapter.validate_python([body]))
    elif api == "gemini":
        assert body.keys() <= {"systemInstruction", "contents", "tools", "generationConfig", "continuationToken"}
        types = import_module("google.genai.types")
        for content in [*body["contents"], body.get("systemInstruction", {})]:
            types.Content.model_validate(content)
        for tool in body.get("tools", ()):
            types.Tool.model_validate(tool)
        types.GenerationConfig.model_validate(body.get("generationConfig", {}))
    elif api == "ollama":
        request = _load("ollama._types:ChatRequest")
        assert body.keys() <= request.model_fields.keys()
        assert body.get("options", {}).keys() <= _load("ollama:Options").model_fields.keys()
        request.model_validate(body)
    else:
        _load("typesafe_sdk._schemas.models:SystemOneRequest").model_validate(body, extra="forbid")


def check_reply(api, reply):
    _adapter(_REPLIES[api]).validate_python([reply])


def check_events(api, events):
    _adapter(_EVENTS[api]).validate_python(events)
