"""A transcript in a wire format, whichever models wrote it. Each message is encoded once for each attempt.

A reply's native state goes back only to the model that made it, which its signature names. Any other model gets the
text and the calls alone.
"""

from collections.abc import Sequence
from itertools import groupby

from nola_core.values.messages import AssistantMessage, Message, ToolMessage, UserMessage
from nola_providers.formats.codec import Codec, EchoedCall, Result
from nola_providers.formats.prewritten import written
from nola_providers.formats.toolset import checksum
from nola_providers.formats.turn import TurnPlan
from nola_providers.schemas.nodes import Json


class Encoded:
    """The items for a transcript's first messages, as JSON. A reply and its calls' results are added together."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._messages: Sequence[Message] = ()
        self._written = b""

    def written(self, messages: Sequence[Message], turn: TurnPlan) -> bytes:
        done = len(self._messages)
        if messages[:done] != self._messages:  # The same objects compare by identity, so this is quick.
            done, self._written = 0, b""
        codec = self._codec
        items: list[Json] = []
        for _, group in groupby(messages[done:], type):
            results = []
            for message in group:
                if isinstance(message, UserMessage):
                    items += codec.user(message.content)
                elif isinstance(message, AssistantMessage):
                    items += self._assistant(message, turn)
                else:
                    results.append(self._result(message, turn))
            if results:
                items += codec.results(results, items[-1])
        self._messages = messages
        self._written = b",".join(filter(None, (self._written, written(*items))))
        return self._written

    def _assistant(self, message: AssistantMessage, turn: TurnPlan) -> list[Json]:
        native = message.native
        state = native.get("state") if native and native.get("by") == turn.signature else None
        calls = []
        for call in message.tool_calls:
            args = call.args
            calls.append(
                EchoedCall(self._id(call.id), turn.toolset.sent_name(call.name), call.arguments if args else "{}", args)
            )
        return self._codec.assistant(message.text, calls, state, turn)

    def _result(self, message: ToolMessage, turn: TurnPlan) -> Result:
        return Result(self._id(message.call_id), turn.toolset.sent_name(message.name), message)

    def _id(self, call_id: str) -> str:
        return call_id if self._codec.takes_id(call_id) else f"call_{checksum(call_id)}"
