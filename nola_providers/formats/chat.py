"""OpenAI's Chat Completions format, which most other hosts speak too, each a little loosely."""

from collections.abc import Sequence
from typing import Any, Literal

from nola_core.models.prices import Usage
from nola_core.models.protocol import Reply
from nola_core.values.messages import Attachment, ToolCall
from nola_providers.formats.chat_stream import ChatAccumulator, arguments_of, text_of
from nola_providers.formats.codec import (
    ACKNOWLEDGEMENT,
    NO_TEXT,
    Codec,
    EchoedCall,
    NoAnswer,
    Result,
    WindowFull,
    count,
    data_url,
    is_image,
    media_after,
    only_text,
    output_tokens,
    present,
)
from nola_providers.formats.turn import TurnPlan
from nola_providers.schemas.nodes import Json

_REASONING = {"reasoning_content", "reasoning", "reasoning_details"}
_CACHE_READS = {"prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens", "cache_read_input_tokens"}
"""Where other hosts count the tokens that were read from their cache."""
_WINDOW_FULL = ("model_length", "model_context_window_exceeded")
_TRANSIENT_FAULTS = ("error", "network_error", "insufficient_system_resource", "abort")
_STOPS: dict[str, Literal["end", "length", "refusal"]] = {
    **dict.fromkeys(("", "stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete"), "end"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "end"),
    **dict.fromkeys(("length", "max_tokens"), "length"),
    **dict.fromkeys(("content_filter", "content_filtered", "guardrail_intervened", "refusal"), "refusal"),
    **dict.fromkeys(("sensitive", "safety", "recitation", "prohibited_content"), "refusal"),
}
"""By finish reason, in lower case. Any other reason is a fault."""


class Chat(Codec):
    name = "Chat Completions"
    accumulator = ChatAccumulator

    def path(self, model: str, streamed: bool) -> str:
        return "/chat/completions"

    def tool(self, described: Json, parameters: Json, strict: bool) -> Json:
        return {"type": "function", "function": described | present(parameters=parameters, strict=strict or None)}

    def user(self, content: Sequence[str | Attachment], turn: TurnPlan) -> list[Json]:
        return [{"role": "user", "content": only_text(content) or [_part(part, turn) for part in content if part]}]

    def assistant(self, text: str, calls: Sequence[EchoedCall], native: Any, turn: TurnPlan) -> list[Json]:
        fields, extras = (native["message"], native["calls"]) if native else ({}, ())
        if not calls:
            return [{"role": "assistant", "content": text or NO_TEXT, **fields}]
        sent = [{"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}} for c in calls]
        for call, extra in zip(sent, extras, strict=False):
            call |= present(extra_content=extra)
        needed = dict(turn.profile.call_fields)
        return [{"role": "assistant", "content": text or None, "tool_calls": sent, **needed, **fields}]

    def results(self, results: Sequence[Result], before: Json, turn: TurnPlan) -> list[Json]:
        items = [{"role": "tool", "tool_call_id": result.id, "content": result.message.text} for result in results]
        if media := media_after(results):
            if not turn.profile.user_after_result:
                items += self.assistant(ACKNOWLEDGEMENT, (), None, turn)
            items += self.user(media, turn)
        return items

    def body(self, turn: TurnPlan, transcript: list[Json]) -> Json:
        system = [{"role": "system", "content": turn.system}] if turn.system else []
        body = present(
            model=turn.model,
            messages=[*system, *transcript],
            tools=turn.tools,
            temperature=turn.temperature,
            reasoning_effort=turn.reasoning,
        )
        if turn.max_output_tokens is not None:
            body[turn.profile.max_tokens_field] = turn.max_output_tokens
        if turn.answer:
            schema = {"name": "answer", "strict": turn.strict, "schema": turn.answer.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif turn.json_only:
            body["response_format"] = {"type": "json_object"}
        if turn.streamed:
            body["stream"] = True
            if turn.profile.stream_options:
                body["stream_options"] = {"include_usage": True}
        return body

    def usage(self, data: Json) -> Usage:
        usage = data.get("usage") or (data.get("x_groq") or {}).get("usage")
        if not usage:
            return Usage()
        read, details = count(usage, "prompt_tokens"), usage.get("prompt_tokens_details")
        written = output_tokens(usage, "total_tokens", read, count(usage, "completion_tokens"))
        cached = count(details, "cached_tokens")
        cache_write = count(details, "cache_write_tokens")
        for key in usage.keys() & _CACHE_READS:
            cached = max(cached, count(usage, key))
        return Usage(read, written, cached, cache_write or count(usage, "cache_creation_input_tokens"))

    def decode(self, data: Json, turn: TurnPlan) -> Reply:
        # Some gateways spread one reply over several choices. Those that `n` asks for are alternatives instead.
        choices = data["choices"][:1] if turn.options.get("n", 1) != 1 else data["choices"]
        stop, message = _stop(choices[0]), choices[0]["message"]
        calls = message.get("tool_calls") or []
        for choice in choices[1:]:
            stop = _stop(choice) if stop == "end" else stop
            calls = [*calls, *(choice["message"].get("tool_calls") or ())]
        refusal = message.get("refusal")
        text = refusal or text_of(message.get("content"))
        reply = Reply(text, (), self.usage(data), "refusal" if refusal else stop, data.get("model") or "")
        reply.response_id = data.get("id") or ""
        if calls or not _REASONING.isdisjoint(message):
            reply.tool_calls = [
                ToolCall(call["function"]["name"], arguments_of(call["function"]), call.get("id") or "")
                for call in calls
            ]
            fields = {key: value for key, value in message.items() if value and key in _REASONING}
            extras = [call.get("extra_content") for call in calls]
            reply.native = {"state": {"message": fields, "calls": extras}} if fields or any(extras) else None
        return reply


def _stop(choice: Json) -> Literal["end", "length", "refusal"]:
    reason = (choice.get("finish_reason") or "").lower()
    if reason in _STOPS:
        return _STOPS[reason]
    if reason in _WINDOW_FULL:
        raise WindowFull(reason)
    message = (choice.get("error") or {}).get("message") or f"the reply ended with `{reason}`"
    raise NoAnswer(message, retryable=reason in _TRANSIENT_FAULTS)


def _part(part: str | Attachment, turn: TurnPlan) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if is_image(part):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    if turn.profile.document_url:
        return {"type": "document_url", "document_url": data_url(part)}
    return {"type": "file", "file": {"filename": part.name or "file.pdf", "file_data": data_url(part)}}
