"""Turns that no ask made: a history in the form of OpenAI's Chat Completions, or words from outside."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any

from nola_core.engine.prompt import input_block
from nola_core.errors import Misuse
from nola_core.schema.serialize import show
from nola_core.values.media import Image
from nola_core.values.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage

_LOOKS_LIKE_OURS = re.compile(r"(?i)</?\s*(task|context|input)")


def user_turn(said: Any, name: str | None = None) -> UserMessage:
    """Plain words stand as they were said. What could pass for one of our own blocks goes inside an input block."""
    shown = show(said, name or "message")
    if name or shown.attachments or _LOOKS_LIKE_OURS.search(shown.text):
        content = input_block(name or "message", shown.text, shown.attachments)
    else:
        content = (shown.text,)
    return UserMessage(content, {"task": [{"name": name or "message", "value": shown.data}]})


def imported(messages: Iterable[Mapping[str, Any]]) -> list[Message]:
    turns: list[Message] = []
    names: dict[str, str] = {}
    for number, message in enumerate(messages):
        try:
            turn = _turn(message, names)
            if turn.text.strip() or turn.role == "tool" or (turn.role == "assistant" and turn.tool_calls):
                turns.append(turn)  # An empty turn is left out, as vendors refuse one.
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else error
            raise Misuse(
                "NOLA3035",
                f"message {number} cannot be brought into a conversation: {problem}",
                hint='each is a mapping such as {"role": "user", "content": "Hello"}',
            ) from None
    return turns


def _turn(message: Mapping[str, Any], names: dict[str, str]) -> Message:
    role, content = message["role"], message.get("content") or message.get("refusal") or ""
    parts = [content] if isinstance(content, str) else list(map(_part, content))
    is_text = all(isinstance(part, str) for part in parts)
    text = show("\n".join(parts), role).text if is_text else ""
    if role in ("user", "system", "developer"):
        return user_turn(text if is_text else parts)
    if not is_text:
        raise ValueError("only a user's message may hold an image")
    if role == "assistant":
        calls = [(call["function"], call["id"]) for call in message.get("tool_calls") or ()]
        names.update((id, function["name"]) for function, id in calls)
        return AssistantMessage(text, tuple(ToolCall(each["name"], each["arguments"], id) for each, id in calls))
    if role != "tool":
        raise ValueError(f"the role {role!r} is none of user, assistant, tool, system and developer")
    if (id := message["tool_call_id"]) not in names:
        raise ValueError(f"it is the result of the call {id!r}, which no message before it makes")
    shown = show(text, names[id])
    return ToolMessage(id, names[id], shown.text, shown.data)


def _part(part: Mapping[str, Any]) -> Any:
    if part["type"] == "image_url":
        url = part["image_url"]["url"]
        if url.startswith("data:"):
            return Image(base64.b64decode(url.partition(",")[2]))
        if url.startswith(("https://", "http://")):  # Anything else would be read as a path on this machine.
            return Image(url)
    if part["type"] != "text":
        raise ValueError(f"a part of type {part['type']!r} is neither text nor an image with a URL")
    return part["text"]
