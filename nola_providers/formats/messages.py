"""Anthropic's Messages format."""

from collections.abc import Sequence
from typing import Any

from nola_core import jsontext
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
    WindowFull,
    count,
    is_image,
    only_text,
    present,
    summed,
)
from nola_providers.formats.turn import TurnPlan
from nola_providers.schemas.nodes import Json

DEFAULT_CAP = 16_000
"""The format requires a cap, and this one is low enough for a reply that is not streamed."""

_CACHED = {"type": "ephemeral"}
_FINISHED = (None, "end_turn", "stop_sequence", "tool_use")
_CUT_OFF = ("max_tokens", "pause_turn")
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class _Accumulator(StreamAccumulator):
    def __init__(self) -> None:
        self.message: Json = {}
        self.blocks: dict[int, Json] = {}
        self.pieces: dict[tuple[int, str], list[str]] = {}
        self.ended = False

    def add(self, event: Json) -> str | None:
        kind = event.get("type")
        if kind == "content_block_delta":
            if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                piece: str = event["delta"][field]
                self.pieces.setdefault((event["index"], field), []).append(piece)
                return piece if field == "text" else None
        elif kind == "content_block_start":
            self.blocks[event["index"]] = event["content_block"]
            return event["content_block"].get("text") or None
        elif kind == "message_start":
            self.message = event["message"]
        elif kind == "message_delta":
            usage = (self.message.get("usage") or {}) | present(**event.get("usage") or {})
            self.message |= {**event["delta"], "usage": usage}
        elif kind == "message_stop":
            self.ended = True
        return None

    def whole(self) -> Json | None:
        if not self.ended:
            return None
        for (index, field), pieces in self.pieces.items():
            block, text = self.blocks[index], "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + text
            elif text:
                try:
                    block["input"] = jsontext.loads(text)
                except ValueError:
                    block["input"] = text  # Cut off or malformed: the engine says which.
        return {**self.message, "content": list(self.blocks.values())}


class Messages(Codec):
    name = "Messages"
    accumulator = _Accumulator
    has_json_mode = False

    def path(self, model: str, streamed: bool) -> str:
        return "/v1/messages"

    def tool(self, described: Json, parameters: Json, strict: bool) -> Json:
        return described | present(input_schema=parameters, strict=strict or None)

    def user(self, content: Sequence[str | Attachment], turn: TurnPlan) -> list[Json]:
        return [{"role": "user", "content": only_text(content) or _blocks(content)}]

    def assistant(self, text: str, calls: Sequence[EchoedCall], native: Any, turn: TurnPlan) -> list[Json]:
        uses = [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.args} for call in calls]
        if native:
            each = iter(uses)  # The same calls, with ids and arguments made valid.
            blocks = [
                block | next(each, {}) if block["type"] == "tool_use" else block
                for block in native
                if block["type"] != "text" or block["text"].strip()
            ]
        else:
            blocks = _blocks([text]) + uses
        return [{"role": "assistant", "content": blocks or NO_TEXT}]

    def results(self, results: Sequence[Result], before: Json, turn: TurnPlan) -> list[Json]:
        blocks = []
        for call_id, _, message in results:
            content = _blocks((message.text, *message.attachments)) if message.attachments else message.text
            block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": content}
            if message.outcome != "ok":  # An error with no content is refused.
                block |= {
                    "is_error": True,
                    "content": content if message.attachments or message.text.strip() else NO_TEXT,
                }
            blocks.append(block)
        return [{"role": "user", "content": blocks}]

    def body(self, turn: TurnPlan, transcript: list[Json]) -> Json:
        budget = turn.reasoning if isinstance(turn.reasoning, int) else 0
        effort = None if budget else turn.reasoning
        thinking: Json | None = None
        if budget:
            thinking = {"type": "enabled", "budget_tokens": budget}
        elif effort and turn.profile.default_reasoning == "none":
            thinking = {"type": "adaptive"}
        output = present(format=turn.answer and {"type": "json_schema", "schema": turn.answer.schema}, effort=effort)
        return present(
            model=turn.model,
            max_tokens=turn.max_output_tokens or DEFAULT_CAP + budget,
            system=turn.system or None,
            messages=transcript if turn.tools else _with_history_cached(transcript),
            tools=turn.tools,
            output_config=output or None,
            thinking=thinking,
            temperature=turn.temperature,
            # Writing the cache costs extra, so the whole request is cached only where another turn is likely.
            cache_control=_CACHED if turn.tools else None,
            stream=turn.streamed or None,
        )

    def usage(self, data: Json) -> Usage:
        usage = data.get("usage")
        cached, cache_write = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        return Usage(
            count(usage, "input_tokens") + cached + cache_write, count(usage, "output_tokens"), cached, cache_write
        )

    def decode(self, data: Json, turn: TurnPlan) -> Reply:
        reason = data.get("stop_reason")
        if reason == "model_context_window_exceeded":
            raise WindowFull(reason)
        if reason not in _FINISHED and reason not in _CUT_OFF and reason != "refusal":
            raise NoAnswer(f"the reply ended with `{reason}`", retryable=reason == "schema_enforcement_failed")
        text, calls, keep = "", [], False
        for block in data["content"]:
            if block["type"] == "text":
                text += block["text"]
            elif block["type"] == "tool_use":
                calls.append(ToolCall(block["name"], block.get("input"), block.get("id") or ""))
            else:
                keep = True
        if reason == "refusal":
            text = (data.get("stop_details") or {}).get("explanation") or text
        return Reply(
            text,
            calls,
            self.usage(data),
            "refusal" if reason == "refusal" else "length" if reason in _CUT_OFF else "end",
            data.get("model") or "",
            {"state": data["content"]} if keep else None,
            response_id=data.get("id") or "",
        )

    def resume(self, body: Json, data: Json) -> Json | None:
        if data.get("stop_reason") != "pause_turn":
            return None
        return {**body, "messages": [*body["messages"], {"role": "assistant", "content": data["content"]}]}

    def join(self, earlier: Json, later: Json) -> Json:
        usage = summed(earlier.get("usage"), later.get("usage"))
        return {**later, "content": earlier["content"] + later["content"], "usage": usage}


def _with_history_cached(transcript: list[Json]) -> list[Json]:
    """Cache up to the last reply. The next ask shares that much, in a conversation or with the same examples."""
    if len(transcript) < 2 or transcript[-2]["role"] != "assistant" or isinstance(transcript[-2]["content"], str):
        return transcript
    *earlier, reply, last = transcript
    *blocks, final = reply["content"]
    if final["type"] != "text":
        return transcript
    return [*earlier, {**reply, "content": [*blocks, {**final, "cache_control": _CACHED}]}, last]


def _blocks(content: Sequence[str | Attachment]) -> list[Json]:
    blocks: list[Json] = []
    for part in content:
        if isinstance(part, Attachment):
            inline = {"type": "base64", "media_type": part.media_type, "data": part.base64}
            source = {"type": "url", "url": part.url} if part.url else inline
            blocks.append({"type": "image" if is_image(part) else "document", "source": source})
        elif part.strip():  # A blank text block is refused.
            blocks.append({"type": "text", "text": part})
    return blocks
