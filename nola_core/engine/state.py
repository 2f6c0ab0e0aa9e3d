"""Where an ask stands, as plain data. The loop decides its next step from this alone, so it can be picked up again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nola_core.jsontext import encodable
from nola_core.models.protocol import Reply
from nola_core.values.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage, is_prompt

UNFINISHED = "This call did not finish. If it had begun, it may have had its effect."


@dataclass(slots=True)
class AskState:
    transcript: list[Message] = field(default_factory=list)
    """What came before the ask, then its prompt, then its turns."""
    start: int = 0
    """Where the prompt stands in the transcript."""
    turn: int = 0
    """How many replies this attempt has had."""
    corrections: int = 0
    """How many of them were sent back as invalid."""
    correction: str | None = None
    """The last message's text, if it asks the model to answer again."""
    expects_call: bool = False
    """Whether that correction asks for a tool call."""
    calls: tuple[ToolCall, ...] = ()
    """The calls of the last reply, until all have a result."""
    results: dict[int, ToolMessage] = field(default_factory=dict)
    """The results of `calls` so far, by position."""
    replies: dict[int, Reply] = field(default_factory=dict)
    """This ask's replies, by their position in the transcript."""
    call_ids: set[str] = field(default_factory=set)
    has_media: bool = False

    @classmethod
    def opening(cls, messages: Sequence[Message]) -> AskState:
        """The state before the first request. The last message is the prompt."""
        state = cls(start=len(messages) - 1)
        state._extend(messages)
        return state

    def add_reply(self, reply: Reply) -> None:
        self.turn += 1
        self.replies[len(self.transcript)] = reply
        self.correction, self.calls = None, tuple(map(self._with_unique_id, reply.tool_calls))
        self.transcript.append(AssistantMessage(encodable(reply.text), self.calls, reply.native))

    def add_correction(self, text: str, expects_call: bool = False) -> None:
        self.correction, self.expects_call = encodable(text), expects_call
        self.transcript.append(UserMessage((self.correction,)))

    def close_calls(self) -> None:
        """Put the results in the transcript, in the order of their calls. Vendors want one for every call."""
        self._extend(
            [
                self.results.get(position) or ToolMessage(call.id, call.name, UNFINISHED, outcome="failed")
                for position, call in enumerate(self.calls)
            ]
        )
        self.calls, self.results = (), {}

    def rewind(self) -> None:
        """After a failure, go back to the last turn in which a tool ran, or to the prompt if none did."""
        self.close_calls()
        end = max(
            (at for at in range(self.start, len(self.transcript)) if _ran(self.transcript[at])), default=self.start
        )
        while end + 1 < len(self.transcript) and self.transcript[end + 1].role == "tool":
            end += 1
        del self.transcript[end + 1 :]
        self.turn, self.corrections, self.correction = 0, 0, None

    def finished_turns(self) -> Sequence[Message]:
        """What a conversation keeps of an ask that failed: its turns up to the last one in which a tool ran."""
        copy = replace(self, transcript=self.transcript[:], results=dict(self.results))  # Its thread may be running.
        copy.rewind()
        return through_last_call(copy.transcript[copy.start :])

    def _extend(self, messages: Sequence[Message]) -> None:
        self.transcript += messages
        for message in messages:
            if isinstance(message, AssistantMessage):
                self.call_ids.update(call.id for call in message.tool_calls)
            elif message.attachments if isinstance(message, ToolMessage) else len(message.content) > 1:
                self.has_media = True

    def _with_unique_id(self, call: ToolCall) -> ToolCall:
        name, number = call.id, len(self.call_ids)
        while not name or name in self.call_ids:
            number += 1
            name = f"call_{number}"
        self.call_ids.add(name)
        return ToolCall(encodable(call.name), encodable(call.arguments), name)


def through_last_call(messages: Sequence[Message]) -> Sequence[Message]:
    """The messages up to the end of the last ask in which a tool ran."""
    end = len(messages)
    for at in reversed(range(end)):
        message = messages[at]
        if _ran(message):
            return messages[:end]
        if is_prompt(message):
            end = at
    return ()


def _ran(message: Message) -> bool:
    return message.role == "tool" and message.outcome in ("ok", "retry", "unknown")
