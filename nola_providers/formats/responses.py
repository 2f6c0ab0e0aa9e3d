"""OpenAI's Responses format. Nothing is stored at the vendor, so each request holds the whole transcript."""

from collections.abc import Sequence
from typing import Any, Literal

from nola_core.models.prices import Usage
from nola_core.models.protocol import Reply
from nola_core.values.messages import Attachment, ToolCall
from nola_providers.formats.codec import (
    NO_TEXT,
    Codec,
    EchoedCall,
    NoAnswer,
    Result,
    StreamAccumulator,
    count,
    data_url,
    is_image,
    only_text,
    output_tokens,
    present,
)
from nola_providers.formats.turn import TurnPlan
from nola_providers.schemas.nodes import Json


class _Accumulator(StreamAccumulator):
    def __init__(self) -> None:
        self.response: Json | None = None
        self.items: list[Json] = []
        self.commentary: set[str | None] = set()

    def add(self, event: Json) -> str | None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            return None if event.get("item_id") in self.commentary else event["delta"]
        if kind == "response.output_item.added" and event["item"].get("phase") == "commentary":
            self.commentary.add(event["item"].get("id"))
        elif kind == "response.output_item.done":
            self.items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self.response = event["response"]
        elif kind == "error":
            raise NoAnswer(event.get("message") or "the stream held an error")
        return None

    def whole(self) -> Json | None:
        return self.response and {**self.response, "output": self.response.get("output") or self.items}


class Responses(Codec):
    name = "Responses"
    accumulator = _Accumulator

    def path(self, model: str, streamed: bool) -> str:
        return "/responses"

    def tool(self, described: Json, parameters: Json, strict: bool) -> Json:
        return {"type": "function", **described, "parameters": parameters, "strict": strict}

    def user(self, content: Sequence[str | Attachment], turn: TurnPlan) -> list[Json]:
        return [{"role": "user", "content": only_text(content) or [_part(part) for part in content if part]}]

    def assistant(self, text: str, calls: Sequence[EchoedCall], native: Any, turn: TurnPlan) -> list[Json]:
        sent = [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in calls]
        if native:
            each = iter(sent)  # The same calls, with ids and arguments made valid.
            return [_echo(item, next(each, {})) if item["type"] == "function_call" else item for item in native]
        return (
            [{"type": "message", "role": "assistant", "content": text or NO_TEXT}, *sent] if text or not calls else sent
        )

    def results(self, results: Sequence[Result], before: Json, turn: TurnPlan) -> list[Json]:
        items = []
        for call_id, _, message in results:
            output = [_part(message.text), *map(_part, message.attachments)] if message.attachments else message.text
            items.append({"type": "function_call_output", "call_id": call_id, "output": output})
        return items

    def body(self, turn: TurnPlan, transcript: list[Json]) -> Json:
        # The system turn is a message, since newer models do not cache `instructions`.
        system = [{"role": turn.profile.system_role, "content": turn.system}] if turn.system else []
        body = present(
            model=turn.model,
            store=False,
            input=[*system, *transcript],
            tools=turn.tools,
            temperature=turn.temperature,
            max_output_tokens=turn.max_output_tokens,
            reasoning=turn.reasoning and {"effort": turn.reasoning},
            stream=turn.streamed or None,
        )
        if turn.answer:
            schema = {"type": "json_schema", "name": "answer", "strict": turn.strict, "schema": turn.answer.schema}
            body["text"] = {"format": schema}
        elif turn.json_only:
            body["text"] = {"format": {"type": "json_object"}}
        return body

    def usage(self, data: Json) -> Usage:
        usage = data.get("usage") or {}
        read, details = count(usage, "input_tokens"), usage.get("input_tokens_details")
        written = output_tokens(usage, "total_tokens", read, count(usage, "output_tokens"))
        return Usage(read, written, count(details, "cached_tokens"), count(details, "cache_write_tokens"))

    def decode(self, data: Json, turn: TurnPlan) -> Reply:
        status = data.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            error = data.get("error") or {}
            retryable = error.get("code") in (None, "server_error", "rate_limit_exceeded")
            raise NoAnswer(error.get("message") or f"the response is `{status}`", retryable=retryable)
        stop: Literal["end", "length", "refusal"] = "end"
        if status == "incomplete":
            stop = "refusal" if (data.get("incomplete_details") or {}).get("reason") == "content_filter" else "length"
        text, calls, keep = "", [], False
        for item in data["output"]:
            kind = item["type"]
            if kind == "function_call":
                calls.append(ToolCall(item["name"], item.get("arguments") or "", item.get("call_id") or ""))
                continue
            keep = keep or kind != "message" or bool(item.get("phase"))
            if kind == "message" and item.get("phase") != "commentary":
                for part in item["content"]:
                    if part["type"] == "refusal":
                        stop = "refusal"
                    text += part.get("text") or part.get("refusal") or ""
        return Reply(
            text,
            calls,
            self.usage(data),
            stop,
            data.get("model") or "",
            {"state": data["output"]} if keep else None,
            response_id=data.get("id") or "",
        )


def _echo(item: Json, sent: Json) -> Json:
    as_written = ToolCall("", item.get("arguments") or "")
    return item | sent | ({"arguments": as_written.arguments} if as_written.args else {})


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if is_image(part):
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": part.name or "file.pdf", "file_data": data_url(part)}
