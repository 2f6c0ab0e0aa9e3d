"""A chat that outlives one ask."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from nola_core.concurrency.io import IO
from nola_core.engine.history import exchange_starts, moved, shown
from nola_core.engine.run_context import RunContext
from nola_core.engine.saved_history import SavedHistory
from nola_core.errors import ContextOverflow
from nola_core.intents.asks import ask
from nola_core.intents.base import Intent
from nola_core.intents.importing import imported, user_turn
from nola_core.options import is_count, require
from nola_core.schema.serialize import show
from nola_core.values.messages import AssistantMessage, Message, Statement

_SUMMARIZE = (
    "Summarize this conversation for the assistant who will carry it on. Keep every fact, name, number, decision and "
    "open question, and say what each tool call did."
)


class Conversation(SavedHistory):
    """The turns so far, tool turns included, in no vendor's form.

    Save it with `model_dump_json()`, and load it with `Conversation.model_validate_json(text)`.
    """

    @classmethod
    def from_messages(cls, messages: Iterable[Mapping[str, Any]]) -> Self:
        """Bring in a history in the form of OpenAI's Chat Completions."""
        return cls(messages=imported(messages))

    def add(self, *, user: str | None = None, assistant: str | None = None) -> None:
        """Add what was said outside any ask, such as a colleague's answer."""
        given = [text for text in (user, assistant) if text is not None]
        require(
            bool(given) and all(isinstance(text, str) and text for text in given), "add", "user= or assistant= text"
        )
        if user is not None:
            self.messages.append(user_turn(user))
        if assistant is not None:
            self.messages.append(AssistantMessage(show(assistant, "assistant").text))

    def compact(self, keep: int = 4) -> Intent[str | None]:
        """An intent to replace all but the last `keep` exchanges with a summary. Its result is that summary, if any."""
        require(is_count(keep, 0), "compact", "a whole number of exchanges to keep, 0 or more")
        return _Compaction(self, keep)


class _Compaction(Intent[str | None]):
    def __init__(self, chat: Conversation, keep: int) -> None:
        super().__init__()
        self._chat, self._keep = chat, keep

    async def _perform(self, context: RunContext, io: IO) -> str | None:
        messages = first = self._chat.messages
        if context.place is not None:  # Each sitting summarizes what the first one found.
            from nola_core.durable.histories import first_history

            _, first = await first_history(context.place, messages, ["compact", self._keep], io)
        starts = [*exchange_starts(first), len(first)]
        old = first[: starts[max(len(starts) - 1 - self._keep, 0)]]
        if not old:
            return None
        # Inside a function that is streamed, the summary is not for the stream's reader.
        alone = context._replace(scopes=(), history=None, listener=None if context.scopes else context.listener)
        summary = await self._attempts(lambda context: _summary(_as_data(old), context, io), alone)
        if messages[: len(old)] == old:  # Otherwise another compaction came first.
            runs = tuple(run for message in old if message.role == "user" for run in message.journalled)
            turn = replace(user_turn(summary, "summary of the conversation so far"), journalled=runs)
            opening: list[Message] = [turn, AssistantMessage("Understood.")]
            messages[:] = shown([*opening, *moved(messages[len(old) :])])
        return summary


async def _summary(turns: list[Any], context: RunContext, io: IO) -> str:
    """Turns that do not fit the model's window are summarized half by half."""
    try:
        return await ask(_SUMMARIZE, {"conversation": turns})._within(context, io)
    except ContextOverflow:
        if (half := len(turns) // 2) < 2:
            raise
    earlier = await _summary(turns[:half], context._replace(listener=None), io)
    return await _summary([{"summary of the earlier turns": earlier}, *turns[half:]], context, io)


def _as_data(messages: list[Message]) -> list[Any]:
    """The turns without Nola's wording, and with each piece of context once."""
    turns: list[Any] = []
    before: tuple[Statement, ...] = ()
    for message in messages:
        if message.role == "assistant":
            calls = [{"call": call.name, "arguments": call.args} for call in message.tool_calls]
            turns.append({"assistant": [message.text, *calls] if calls else message.text})
        elif message.role == "tool":
            turns.append({"tool": message.name, message.outcome: message.data})
        elif message.data is not None and message.context is not None:
            new = [part for statement in message.context if statement not in before for part in statement.parts]
            turns.append({"user": [*new, *message.data["task"]]})
            before = message.context
        elif message.data is not None:
            turns.append({"user": message.data})
    return turns
