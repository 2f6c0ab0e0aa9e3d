"""What a wire format is. A codec is pure: it writes a request as JSON, reads JSON as a reply, and holds no state.

A stream's events are gathered into the JSON of a reply that was not streamed, so one `decode` reads both.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from nola_core.models.prices import Usage
from nola_core.models.protocol import Reply
from nola_core.values.messages import Attachment, ToolMessage
from nola_providers.schemas.nodes import Json

if TYPE_CHECKING:
    from nola_providers.formats.turn import TurnPlan

NO_TEXT = "(nothing)"
"""Stands for an empty message, which vendors refuse."""

ACKNOWLEDGEMENT = "OK"
"""An assistant turn between a tool's result and a user turn, for a model that needs one there."""

WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
"""What a codec raises when it reads JSON of another shape than its format's."""


class NoAnswer(Exception):
    """A reply with status 200 that holds no answer."""

    def __init__(self, message: str, *, retryable: bool = True) -> None:
        super().__init__(message)
        self.retryable = retryable


class WindowFull(NoAnswer):
    """The reply stopped because it and the prompt filled the context window."""


class EchoedCall(NamedTuple):
    """A call as it is sent back in a transcript: with an id, a name and arguments that the vendor takes."""

    id: str
    name: str
    arguments: str
    args: Json


class Result(NamedTuple):
    """A tool's result, with the id and name under which its call was sent."""

    id: str
    name: str
    message: ToolMessage


class StreamAccumulator:
    """Gathers the events of one streamed reply."""

    def add(self, event: Json) -> str | None:
        """Take one event, and return the text that it adds to the answer."""
        raise NotImplementedError

    def whole(self) -> Json | None:
        """The reply, or None if the stream stopped before its end."""
        raise NotImplementedError


class Codec:
    name: str
    accumulator: type[StreamAccumulator]
    has_json_mode = True
    streams_json_lines = False
    """Its stream has one JSON object on each line, in place of server-sent events."""

    def path(self, model: str, streamed: bool) -> str:
        raise NotImplementedError

    def tool(self, described: Json, parameters: Json, strict: bool) -> Json:
        """Declare a tool. `described` holds its name and, if it has one, its description."""
        raise NotImplementedError

    def user(self, content: Sequence[str | Attachment], turn: TurnPlan) -> list[Json]:
        raise NotImplementedError

    def assistant(self, text: str, calls: Sequence[EchoedCall], native: Any, turn: TurnPlan) -> list[Json]:
        """`native` is the state that `decode` kept, if this model may have it back."""
        raise NotImplementedError

    def results(self, results: Sequence[Result], before: Json, turn: TurnPlan) -> list[Json]:
        """All the results of one turn. `before` is the last item sent before them."""
        raise NotImplementedError

    def body(self, turn: TurnPlan, transcript: list[Json]) -> Json:
        """The request. `transcript` holds the items that `user`, `assistant` and `results` returned."""
        raise NotImplementedError

    def usage(self, data: Json) -> Usage:
        """What a reply used, even one that holds no answer."""
        raise NotImplementedError

    def decode(self, data: Json, turn: TurnPlan) -> Reply:
        """Raises NoAnswer, or one of WRONG_SHAPE. State to send back on later turns goes in `native["state"]`."""
        raise NotImplementedError

    def resume(self, body: Json, data: Json) -> Json | None:
        """If the vendor paused this reply, the request that asks for the rest."""
        return None

    def join(self, earlier: Json, later: Json) -> Json:
        """A paused reply and its rest, as one."""
        raise NotImplementedError


def data_url(attachment: Attachment) -> str:
    return attachment.url or f"data:{attachment.media_type};base64,{attachment.base64}"


def is_image(attachment: Attachment) -> bool:
    return attachment.media_type.startswith("image/")


def only_text(content: Sequence[str | Attachment]) -> str | None:
    texts = [part for part in content if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(content) else None


def present(**fields: Any) -> Json:
    """The fields that are set."""
    return {key: value for key, value in fields.items() if value is not None}


def count(usage: Any, key: str) -> int:
    """A token count. Hosts leave them out, or send null."""
    value = usage.get(key) if usage else None
    return value if isinstance(value, int) else 0


def output_tokens(usage: Any, total: str, input_tokens: int, reported: int) -> int:
    """Some hosts count reasoning only in the total."""
    return max(reported, count(usage, total) - input_tokens)


def summed(earlier: Json | None, later: Json | None) -> Json:
    """The token counts of two requests."""
    return {key: count(earlier, key) + count(later, key) for key in (earlier or {}) | (later or {})}


def media_after(results: Sequence[Result]) -> list[str | Attachment]:
    """The content of a user turn that carries the results' media, for a format whose tool results are text only."""
    content: list[str | Attachment] = []
    for call_id, name, message in results:
        if message.attachments:
            content += [f"Returned by {name} (call {call_id}), as data:", *message.attachments]
    return content
