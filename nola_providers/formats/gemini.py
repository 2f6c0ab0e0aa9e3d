"""Google's generateContent format."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import quote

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
    output_tokens,
    present,
    summed,
)
from nola_providers.formats.turn import TurnPlan
from nola_providers.schemas.nodes import Json

_FOREIGN_CALL = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
"""Base64 of "skip_thought_signature_validator": the signature that Gemini takes on another model's call."""

_REFUSALS = frozenset(
    {"SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE", "ESCALATION", "MODEL_ARMOR"}
    | {"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"}
)
_CUT_OFF = ("MAX_TOKENS", "CONTINUATION")


class _Accumulator(StreamAccumulator):
    def __init__(self) -> None:
        self.top: Json = {}
        self.candidate: Json = {}
        self.parts: list[Json | list[str]] = []

    def add(self, event: Json) -> str | None:
        self.top |= event
        candidate = (event.get("candidates") or [{}])[0]
        self.candidate |= candidate
        text = ""
        for part in _parts(candidate):
            text += "" if part.get("thought") else part.get("text", "")
            if part.keys() != {"text"}:
                self.parts.append(part)  # A part with a signature must go back as it came.
            elif self.parts and isinstance(self.parts[-1], list):
                self.parts[-1].append(part["text"])
            elif part["text"]:
                self.parts.append([part["text"]])
        return text

    def whole(self) -> Json | None:
        if not self.candidate.get("finishReason"):
            return {**self.top, "candidates": []} if _block_reason(self.top) else None
        parts = [{"text": "".join(part)} if isinstance(part, list) else part for part in self.parts]
        return {**self.top, "candidates": [{**self.candidate, "content": {"parts": parts}}]}


class Gemini(Codec):
    name = "generateContent"
    accumulator = _Accumulator

    def path(self, model: str, streamed: bool) -> str:
        return _model_path(model) + (":streamGenerateContent?alt=sse" if streamed else ":generateContent")

    def tool(self, described: Json, parameters: Json, strict: bool) -> Json:
        return {**described, "parametersJsonSchema": parameters}

    def user(self, content: Sequence[str | Attachment], turn: TurnPlan) -> list[Json]:
        return [{"role": "user", "parts": [_part(part) for part in content if part]}]

    def assistant(self, text: str, calls: Sequence[EchoedCall], native: Any, turn: TurnPlan) -> list[Json]:
        if native:
            return [{"role": "model", "parts": native}]
        parts: list[Json] = [{"functionCall": {"id": c.id, "name": c.name, "args": c.args}} for c in calls]
        if parts:
            parts[0]["thoughtSignature"] = _FOREIGN_CALL
        return [{"role": "model", "parts": [{"text": text}, *parts] if text else parts or [{"text": NO_TEXT}]}]

    def results(self, results: Sequence[Result], before: Json, turn: TurnPlan) -> list[Json]:
        calls = (part["functionCall"] for part in before["parts"] if "functionCall" in part)
        parts: list[Json] = []
        separate: list[Result] = []
        for result in results:
            message, call = result.message, next(calls, {"name": result.name})
            response = {"output" if message.outcome == "ok" else "error": message.text}
            sent = present(id=call.get("id"), name=call["name"], response=response)  # An id only if its call had one.
            if turn.profile.media_in_results and message.attachments and not any(a.url for a in message.attachments):
                sent["parts"] = [_part(attachment) for attachment in message.attachments]
            else:
                separate.append(result)
            parts.append({"functionResponse": sent})
        media = media_after(separate)  # A turn of function responses may hold nothing else.
        return [{"role": "user", "parts": parts}, *(self.user(media, turn) if media else ())]

    def body(self, turn: TurnPlan, transcript: list[Json]) -> Json:
        config = present(
            responseMimeType="application/json" if turn.answer or turn.json_only else None,
            responseJsonSchema=turn.answer and turn.answer.schema,
            temperature=turn.temperature,
            maxOutputTokens=turn.max_output_tokens,
            thinkingConfig=_thinking(turn.reasoning) if turn.reasoning else None,
        )
        return present(
            systemInstruction={"parts": [{"text": turn.system}]} if turn.system else None,
            contents=transcript,
            tools=[{"functionDeclarations": turn.tools}] if turn.tools else None,
            generationConfig=config or None,
        )

    def usage(self, data: Json) -> Usage:
        usage = data.get("usageMetadata")
        read = count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount")
        reported = count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")
        written = output_tokens(usage, "totalTokenCount", read, reported)
        return Usage(read, written, count(usage, "cachedContentTokenCount"))

    def decode(self, data: Json, turn: TurnPlan) -> Reply:
        reply = Reply(usage=self.usage(data), model=data.get("modelVersion") or "")
        reply.response_id = data.get("responseId") or ""
        if not data.get("candidates") and (blocked := _block_reason(data)):
            reply.text, reply.stop = f"the prompt was blocked: {blocked}", "refusal"
            return reply
        candidate = data["candidates"][0]
        reason = candidate.get("finishReason") or "STOP"
        if reason in _REFUSALS:
            reply.text, reply.stop = candidate.get("finishMessage") or f"the reply was blocked: {reason}", "refusal"
            return reply
        if reason != "STOP" and reason not in _CUT_OFF:
            message = f"the reply ended with {reason}. {candidate.get('finishMessage') or ''}"
            raise NoAnswer(message.strip(), retryable=reason != "MISSING_THOUGHT_SIGNATURE")
        parts = _parts(candidate)
        text, calls, keep = "", [], False
        for part in parts:
            if call := part.get("functionCall"):
                calls.append(ToolCall(call["name"], call.get("args"), call.get("id") or ""))
            elif not part.get("thought"):
                text += part.get("text", "")
            keep = keep or bool(call) or "thoughtSignature" in part
        reply.text, reply.tool_calls, reply.stop = text, calls, "end" if reason == "STOP" else "length"
        reply.native = {"state": parts} if keep else None
        return reply

    def resume(self, body: Json, data: Json) -> Json | None:
        candidate = (data.get("candidates") or [{}])[0]
        if candidate.get("finishReason") != "CONTINUATION" or not candidate.get("continuationToken"):
            return None
        return {**body, "continuationToken": candidate["continuationToken"]}

    def join(self, earlier: Json, later: Json) -> Json:
        first, last = earlier["candidates"][0], later["candidates"][0]
        candidate = {**last, "content": {"parts": _parts(first) + _parts(last)}}
        usage = summed(earlier.get("usageMetadata"), later.get("usageMetadata"))
        return {**later, "candidates": [candidate], "usageMetadata": usage}


@lru_cache(maxsize=64)
def _model_path(model: str) -> str:
    version = "v1beta" if {"latest", "preview", "exp"}.intersection(model.split("-")) else "v1"
    return f"/{version}/models/{quote(model.removeprefix('models/'), safe='')}"


def _thinking(reasoning: str | int) -> Json:
    return {"thinkingBudget": reasoning} if isinstance(reasoning, int) else {"thinkingLevel": reasoning.upper()}


def _parts(candidate: Json) -> list[Json]:
    return (candidate.get("content") or {}).get("parts") or []


def _block_reason(data: Json) -> str | None:
    return (data.get("promptFeedback") or {}).get("blockReason")


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"text": part}
    if part.url:
        media_type = None if "*" in part.media_type else part.media_type
        return {"fileData": present(mimeType=media_type, fileUri=part.url)}
    return {"inlineData": {"mimeType": part.media_type, "data": part.base64}}
