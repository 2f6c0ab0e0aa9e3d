"""A transcript as a wire format's items, whichever models wrote it.

A reply's native state, such as its reasoning, goes back only to the model that made it, which its signature names.
Any other model gets the text and the calls alone.
"""

from collections.abc import Sequence

from nola_core.values.messages import AssistantMessage, Message, UserMessage
from nola_providers.formats.codec import ACKNOWLEDGEMENT, Codec, EchoedCall, Result
from nola_providers.formats.toolset import checksum
from nola_providers.formats.turn import TurnPlan
from nola_providers.schemas.nodes import WRAPPER, Json


class Transcript:
    """Keeps the items of one attempt's messages, so that each turn encodes only the messages that are new."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._messages: Sequence[Message] = ()
        self._items: list[Json] = []
        self._sent_ids: dict[str, str] = {}

    def items(self, messages: Sequence[Message], turn: TurnPlan) -> list[Json]:
        done = len(self._messages)
        if messages[:done] != self._messages:  # The same objects compare by identity, so this is quick.
            done, self._items = 0, []
        codec, items = self._codec, list(self._items)
        results: list[Result] = []
        for position in range(done, len(messages)):
            message = messages[position]
            if isinstance(message, UserMessage):
                if not turn.profile.user_after_result and items and items[-1].get("role") == "tool":
                    items += codec.assistant(ACKNOWLEDGEMENT, (), None, turn)
                items += codec.user(message.content, turn)
            elif isinstance(message, AssistantMessage):
                items += self._assistant(message, turn)
            else:
                call_id = self._sent_ids.get(message.call_id, message.call_id)
                results.append(Result(call_id, turn.toolset.sent_name(message.name), message))
                if position + 1 == len(messages) or messages[position + 1].role != "tool":
                    items += codec.results(results, items[-1], turn)
                    results = []
        self._messages, self._items = messages, items
        return items

    def _assistant(self, message: AssistantMessage, turn: TurnPlan) -> list[Json]:
        native = message.native if message.native and message.native.get("by") == turn.signature else {}
        if native.get("moved") and turn.profile.binds_reasoning:  # The turns before it have changed since.
            native = {}
        calls = []
        for call in message.tool_calls:
            # A host's own id goes back as it came, whatever its form, since some hosts keep state in it.
            fits = turn.profile.call_id.fullmatch(call.id) or call.id in native.get("ids", ())
            sent_id = self._sent_ids[call.id] = call.id if fits else turn.profile.call_id_prefix + checksum(call.id)
            args = call.args
            calls.append(EchoedCall(sent_id, turn.toolset.sent_name(call.name), call.arguments if args else "{}", args))
        text = message.text
        if turn.wrapped and message.native and message.native.get("example"):
            text = f'{{"{WRAPPER}":{text}}}'  # A worked example shows the form that the answer must take.
        return self._codec.assistant(text, calls, native.get("state"), turn)
