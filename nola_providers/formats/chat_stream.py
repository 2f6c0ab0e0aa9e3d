"""Gathers a streamed Chat Completions reply.

The format says that a call comes in fragments under one index. Hosts also send it whole more than once, send all of
it so far in each piece, give every call the same index, or give one call several. Each call must come out once.
"""

from dataclasses import dataclass, field
from typing import Any

from nola_core import jsontext
from nola_providers.formats.codec import StreamAccumulator
from nola_providers.schemas.nodes import Json

_TOP_FIELDS = ("id", "model", "usage", "x_groq", "system_fingerprint")
_TEXT_FIELDS = ("refusal", "reasoning_content", "reasoning")
_DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def arguments_of(function: Json) -> str:
    arguments = function.get("arguments")
    return arguments if isinstance(arguments, str) else "" if arguments is None else jsontext.dumps(arguments)


class ChatAccumulator(StreamAccumulator):
    def __init__(self) -> None:
        self.top: Json = {}
        self.choices: dict[int, _Choice] = {0: _Choice()}
        self.saw_end_marker = False

    def add(self, event: Json) -> str | None:
        if event.get("type") == "[DONE]":
            self.saw_end_marker = True
        for key in _TOP_FIELDS:
            if event.get(key):
                self.top[key] = event[key]
        text = ""
        for choice in event.get("choices") or ():
            index = choice.get("index") or 0
            if index not in self.choices:
                self.choices[index] = _Choice()
            added = self.choices[index].add(choice)
            text += "" if index else added
            if choice.get("usage"):
                self.top["usage"] = choice["usage"]
        return text

    def whole(self) -> Json | None:
        choices = [choice.whole() for choice in self.choices.values()]
        has_usage = self.top.get("usage") or self.top.get("x_groq", {}).get("usage")
        if any(choice["finish_reason"] for choice in choices) or (self.saw_end_marker and has_usage):
            return {**self.top, "choices": choices}
        return None


@dataclass
class _Pieces:
    """The pieces that share an id and a name. They may hold more than one call."""

    name: str = ""
    id: str = ""
    extra_content: Any = None
    arguments: list[tuple[bool, str]] = field(default_factory=list)
    """For each piece, whether it named the tool, and its text."""

    def calls(self) -> list[str]:
        """The arguments of each call."""
        joined = "".join(text for _, text in self.arguments)
        if _parsed(joined) is not None:
            return [joined]
        calls, named = [""], False
        for has_name, text in self.arguments:
            named = named or has_name
            if not text:
                continue
            so_far = calls[-1]
            after_whole = text.lstrip().startswith("{") and so_far.rstrip().endswith("}") and _parsed(so_far)
            if text.startswith(so_far) or so_far == "{}":  # Restated, or the real arguments after a placeholder.
                calls[-1] = text
            elif after_whole and (text == "{}" or _parsed(text) == after_whole):
                pass
            elif after_whole and named:
                calls.append(text)
            else:
                calls[-1] += text
            named = False
        return calls


class _Choice:
    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self.texts: dict[str, list[str]] = {}
        self.details: list[Json] = []
        self.pieces: list[_Pieces] = []
        self.by_index: dict[Any, _Pieces] = {}

    def add(self, choice: Json) -> str:
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        delta = choice.get("delta") or {}
        if text := text_of(delta.get("content")):
            self.texts.setdefault("content", []).append(text)
        for key in _TEXT_FIELDS:
            if delta.get(key):
                self.texts.setdefault(key, []).append(delta[key])
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for piece in delta.get("tool_calls") or ():
            self._add_piece(piece)
        return text

    def _add_detail(self, detail: Json) -> None:
        """A block of reasoning must go back whole, as its signature is over all of its text."""
        last, key = self.details[-1] if self.details else {}, _DETAIL_TEXTS.get(detail.get("type", ""))
        same_block = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if key and same_block and not (last.get("signature") and detail.get(key)):
            text = (last.get(key) or "") + (detail.get(key) or "")
            last |= {name: value for name, value in detail.items() if value} | {key: text}
        else:
            self.details.append(dict(detail))

    def _add_piece(self, piece: Json) -> None:
        function = piece.get("function") or {}
        name, call_id = function.get("name") or "", piece.get("id") or ""
        call = self.by_index.get(piece.get("index"))
        if call is None and self.pieces and (call_id == self.pieces[-1].id != "" or not (name or call_id)):
            call = self.pieces[-1]  # This host's index counts pieces, not calls.
        if call is None or (name and call.name and (name != call.name or call_id not in ("", call.id))):
            call = _Pieces()
            self.pieces.append(call)
        self.by_index[piece.get("index")] = call
        call.name, call.id = call.name or name, call.id or call_id
        call.extra_content = piece.get("extra_content") or call.extra_content
        call.arguments.append((bool(name), arguments_of(function)))

    def whole(self) -> Json:
        calls: list[Json] = []
        alike: dict[object, list[Json]] = {}
        for pieces in self.pieces:
            earlier = alike.setdefault((str(pieces.id), str(pieces.name)) if pieces.id else id(pieces), [])
            for arguments in pieces.calls():
                if not any(_merge_if_restated(function, arguments) for function in earlier[-8:]):
                    earlier.append({"name": pieces.name, "arguments": arguments})
                    calls.append({"id": pieces.id, "function": earlier[-1], "extra_content": pieces.extra_content})
        message: Json = {key: "".join(texts) for key, texts in self.texts.items()}
        message |= {"reasoning_details": self.details, "tool_calls": calls}
        return {"finish_reason": self.finish_reason, "message": message}


def _merge_if_restated(function: Json, arguments: str) -> bool:
    """Whether these arguments are the same call's again. If so, the function keeps the fuller text."""
    before = function["arguments"]
    if arguments.startswith(before) or before == "{}":
        function["arguments"] = arguments
        return True
    parsed = _parsed(arguments)
    return not arguments or parsed == {} or (parsed is not None and parsed == _parsed(before))


def _parsed(text: str) -> Any:
    try:
        return jsontext.loads(text)
    except ValueError:
        return None
