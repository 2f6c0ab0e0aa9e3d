"""Ollama's own chat format. Unlike its copy of Chat Completions, it can be told never to cut a prompt."""

from collections.abc import Sequence
from typing import Any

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
    media_after,
    present,
)
from nola_providers.formats.turn import TurnPlan
from nola_providers.schemas.nodes import Json


class _Accumulator(StreamAccumulator):
    def __init__(self) -> None:
        self.last: Json | None = None
        self.texts: dict[str, list[str]] = {"content": [], "thinking": []}
        self.calls: list[Json] = []

    def add(self, event: Json) -> str | None:
        message = event.get("message") or {}
        for key, pieces in self.texts.items():
            pieces.append(message.get(key) or "")
        self.calls += message.get("tool_calls") or ()
        if event.get("done"):
            self.last = event
        return self.texts["content"][-1]

    def whole(self) -> Json | None:
        texts = {key: "".join(pieces) for key, pieces in self.texts.items()}
        return self.last and {**self.last, "message": {**texts, "tool_calls": self.calls}}


class Ollama(Codec):
    name = "Ollama"
    accumulator = _Accumulator
    streams_json_lines = True

    def path(self, model: str, streamed: bool) -> str:
        return "/api/chat"

    def tool(self, described: Json, parameters: Json, strict: bool) -> Json:
        # Ollama drops the description of the parameters as a whole, so it joins the tool's own.
        parameters = {"properties": {}, **parameters}
        description = "\n".join(filter(None, [described.get("description"), parameters.pop("description", "")]))
        return {"type": "function", "function": {**described, "description": description, "parameters": parameters}}

    def user(self, content: Sequence[str | Attachment], turn: TurnPlan) -> list[Json]:
        images = [part.base64 for part in content if isinstance(part, Attachment)]
        text = "".join(part if isinstance(part, str) else "[img]" for part in content)  # Its mark for an image's place.
        return [present(role="user", content=text, images=images or None)]

    def assistant(self, text: str, calls: Sequence[EchoedCall], native: Any, turn: TurnPlan) -> list[Json]:
        sent = [{"id": call.id, "function": {"name": call.name, "arguments": call.args}} for call in calls]
        # Many templates show a message's calls only if it has no text.
        content = "" if calls else text or NO_TEXT
        return [present(role="assistant", content=content, thinking=native, tool_calls=sent or None)]

    def results(self, results: Sequence[Result], before: Json, turn: TurnPlan) -> list[Json]:
        items = [
            {"role": "tool", "tool_call_id": call_id, "tool_name": name, "content": message.text}
            for call_id, name, message in results
        ]
        media = media_after(results)
        return items + self.user(media, turn) if media else items

    def body(self, turn: TurnPlan, transcript: list[Json]) -> Json:
        system = [{"role": "system", "content": turn.system}] if turn.system else []
        return present(
            model=turn.model,
            messages=[*system, *transcript],
            tools=turn.tools,
            format=turn.answer.schema if turn.answer else "json" if turn.json_only else None,
            think=False if turn.reasoning == "none" else turn.reasoning,
            options=present(temperature=turn.temperature, num_predict=turn.max_output_tokens) or None,
            stream=turn.streamed,
            truncate=False,  # Refuse a prompt that does not fit the window,
            shift=False,  # and stop a reply that fills it, where the default is to forget the prompt's start.
        )

    def usage(self, data: Json) -> Usage:
        return Usage(count(data, "prompt_eval_count"), count(data, "eval_count"))

    def decode(self, data: Json, turn: TurnPlan) -> Reply:
        message, reason = data["message"], data.get("done_reason") or "stop"
        if not data["done"]:  # As when it stops a model that repeats one token.
            raise NoAnswer("Ollama stopped the model before the reply was complete")
        if reason not in ("stop", "length"):
            raise NoAnswer(f"the reply ended with `{reason}`", retryable=False)
        calls = [
            ToolCall(call["function"]["name"], call["function"].get("arguments"), call.get("id") or "")
            for call in message.get("tool_calls") or ()
        ]
        thinking = message.get("thinking")
        reply = Reply(message.get("content") or "", calls, self.usage(data), "end" if reason == "stop" else "length")
        reply.model = data.get("model") or ""
        reply.native = {"state": thinking} if thinking and calls else None
        if turn.tools and not (reply.text or calls or thinking) and reply.usage.output_tokens > 2:
            # The model wrote something, and Ollama dropped it: a call that it could not read or match to a tool.
            names = ", ".join(tool["function"]["name"] for tool in turn.tools[:20])
            reply.bad_call = f"it was malformed, or its tool does not exist. The tools include {names}"
        return reply
