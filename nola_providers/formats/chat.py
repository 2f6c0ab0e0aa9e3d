"""OpenAI's Chat Completions format, which most other hosts speak too, each a little loosely."""

from collections.abc import Sequence
from typing import Any

from nola_core import jsontext
from nola_core.models.prices import Usage
from nola_core.models.protocol import Reply
from nola_core.values.messages import Attachment, ToolCall
from nola_providers.formats.codec import (
    Codec,
    EchoedCall,
    NoAnswer,
    Result,
    StreamAccumulator,
    count,
    data_url,
    is_image,
    only_text,
    present,
)
from nola_providers.formats.prewritten import SCHEMA, TRANSCRIPT
from nola_providers.formats.turn import TurnPlan
from nola_providers.schemas.nodes import Json

_REASONING = ("reasoning_content", "reasoning", "reasoning_details")


class _Accumulator(StreamAccumulator):
    def __init__(self) -> None:
        self.top: Json = {}
        self.finish_reason: str | None = None
        self.texts: dict[str, list[str]] = {}
        self.details: list[Json] = []
        self.calls: list[Json] = []
        self.open_calls: dict[Any, Json] = {}

    def add(self, event: Json) -> str | None:
        for key in ("model", "usage"):
            if event.get(key):
                self.top[key] = event[key]
        choice = (event.get("choices") or [{}])[0]
        if choice.get("index"):
            return None
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        delta = choice.get("delta") or {}
        text = _text(delta.get("content"))
        for key, piece in {**delta, "content": text}.items():
            if piece and key in ("content", "refusal", "reasoning_content", "reasoning"):
                self.texts.setdefault(key, []).append(piece)
        self.details += delta.get("reasoning_details") or ()
        for piece in delta.get("tool_calls") or ():
            self._add_call(piece)
        return text

    def _add_call(self, piece: Json) -> None:
        index, function = piece.get("index"), piece.get("function") or {}
        call = self.open_calls.get(index)
        arguments = _arguments(function.get("arguments"))
        if call is None or (function.get("name") and call["name"] and _is_next(call, piece.get("id"), arguments)):
            call = self.open_calls[index] = {"id": None, "name": "", "arguments": []}
            self.calls.append(call)
        call.update({key: piece[key] for key in ("id", "extra_content") if piece.get(key)})
        call["name"] = call["name"] or function.get("name") or ""
        call["arguments"].append(arguments)

    def whole(self) -> Json | None:
        if self.finish_reason is None:
            return None
        message: Json = {key: "".join(pieces) for key, pieces in self.texts.items()}
        message["reasoning_details"] = self.details
        message["tool_calls"] = [
            {**call, "function": {"name": call["name"], "arguments": "".join(call["arguments"])}} for call in self.calls
        ]
        return {**self.top, "choices": [{"finish_reason": self.finish_reason, "message": message}]}


def _is_next(call: Json, call_id: str | None, arguments: str) -> bool:
    """Whether a piece with a name starts another call. Some hosts give all calls one index, and some repeat names."""
    if call_id and call_id != call["id"]:
        return True
    return arguments.startswith("{") and call["arguments"][-1].endswith("}")


class Chat(Codec):
    name = "Chat Completions"
    accumulator = _Accumulator
    fetches_files = False

    def path(self, model: str, streamed: bool) -> str:
        return "/chat/completions"

    def tool(self, described: Json, parameters: Json, strict: bool) -> Json:
        return {"type": "function", "function": described | present(parameters=parameters, strict=strict or None)}

    def user(self, content: Sequence[str | Attachment]) -> list[Json]:
        return [{"role": "user", "content": only_text(content) or [_part(part) for part in content if part]}]

    def assistant(self, text: str, calls: Sequence[EchoedCall], native: Any, turn: TurnPlan) -> list[Json]:
        fields, extras = (native["message"], native["calls"]) if native else ({}, ())
        if not calls:
            return [{"role": "assistant", "content": text, **fields}]
        sent = [{"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}} for c in calls]
        for call, extra in zip(sent, extras, strict=False):
            call |= present(extra_content=extra)
        needed = dict(turn.profile.call_fields)
        return [{"role": "assistant", "content": text or None, "tool_calls": sent, **needed, **fields}]

    def results(self, results: Sequence[Result], before: Json) -> list[Json]:
        items = [{"role": "tool", "tool_call_id": result.id, "content": result.message.text} for result in results]
        # A tool's message is text only, so its media follows in a user turn.
        media: list[str | Attachment] = []
        for result in results:
            if result.message.attachments:
                media += [f"Returned by {result.name} (call {result.id}), as data:", *result.message.attachments]
        return items + self.user(media) if media else items

    def body(self, turn: TurnPlan) -> Json:
        system = [{"role": "system", "content": turn.system}] if turn.system else []
        body = present(
            model=turn.model,
            messages=[*system, TRANSCRIPT],
            tools=turn.tools,
            temperature=turn.temperature,
            reasoning_effort=turn.reasoning,
        )
        if turn.max_output_tokens is not None:
            body[turn.profile.cap] = turn.max_output_tokens
        if turn.answer:
            schema = {"name": "answer", "strict": turn.strict, "schema": SCHEMA}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif turn.json_only:
            body["response_format"] = {"type": "json_object"}
        if turn.streamed:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body

    def decode(self, data: Json) -> Reply:
        choice = data["choices"][0]
        reason = choice.get("finish_reason")
        if reason in ("error", "insufficient_system_resource", "abort"):
            raise NoAnswer((choice.get("error") or {}).get("message") or f"the reply ended with `{reason}`")
        message = choice["message"]
        calls = message.get("tool_calls") or ()
        usage = data.get("usage") or {}
        cached = count(usage.get("prompt_tokens_details"), "cached_tokens") or count(usage, "prompt_cache_hit_tokens")
        fields = {key: message[key] for key in _REASONING if message.get(key)}
        extras = [call.get("extra_content") for call in calls]
        refused = message.get("refusal") or reason == "content_filter"
        return Reply(
            message.get("refusal") or _text(message.get("content")),
            [
                ToolCall(call["function"]["name"], _arguments(call["function"].get("arguments")), call.get("id") or "")
                for call in calls
            ],
            Usage(count(usage, "prompt_tokens"), count(usage, "completion_tokens"), cached),
            "refusal" if refused else "length" if reason in ("length", "model_length") else "end",
            data.get("model") or "",
            {"state": {"message": fields, "calls": extras}} if fields or any(extras) else None,
        )


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if is_image(part):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": {"filename": part.name or "file.pdf", "file_data": data_url(part)}}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _arguments(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else "" if arguments is None else jsontext.dumps(arguments)
