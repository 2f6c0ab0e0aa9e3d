"""A transcript in a wire format, whichever models wrote it. Each message is encoded once for each exchange.

A reply's native state goes back only to the model that made it, which `signature` names. Any other model gets the
text and the calls alone.
"""

from collections.abc import Sequence
from itertools import groupby

from nola_core.messages import AssistantMessage, Message, ToolMessage, UserMessage
from nola_providers.vendors.codec import Call, Codec, Result
from nola_providers.vendors.nodes import Json
from nola_providers.vendors.toolset import checksum
from nola_providers.vendors.turn import Turn


class Encoded:
    """The items for a transcript's first messages."""

    def __init__(self, codec: Codec, signature: str) -> None:
        self._codec, self._signature = codec, signature
        self._messages: Sequence[Message] = ()
        self._items: list[Json] = []

    def items(self, messages: Sequence[Message], turn: Turn) -> list[Json]:
        done = len(self._messages)
        if messages[:done] != self._messages:  # Equal objects compare by identity, so this is quick.
            done, self._items = 0, []
        codec, items = self._codec, self._items.copy()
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
        self._messages, self._items = messages, items
        return items

    def _assistant(self, message: AssistantMessage, turn: Turn) -> list[Json]:
        native = message.native
        state = native.get("state") if native and native.get("by") == self._signature else None
        calls = []
        for call in message.tool_calls:
            args = call.args
            calls.append(
                Call(self._id(call.id), turn.toolset.sent_name(call.name), call.arguments if args else "{}", args)
            )
        return self._codec.assistant(message.text, calls, state, turn)

    def _result(self, message: ToolMessage, turn: Turn) -> Result:
        return Result(self._id(message.call_id), turn.toolset.sent_name(message.name), message)

    def _id(self, call_id: str) -> str:
        return call_id if self._codec.takes_id(call_id) else f"call_{checksum(call_id)}"
