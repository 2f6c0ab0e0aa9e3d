"""What is sent of a conversation: the newest exchanges that fit, with each piece of context shown once.

An exchange is a prompt with all that follows it, up to the next prompt. What is sent depends on the history alone, so
each request starts with the one before, in any process, until the window moves.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from nola_core.engine.prompt import Prompt, as_before, with_context
from nola_core.engine.state import through_last_call
from nola_core.errors import Misuse
from nola_core.schema.answers import answer_for
from nola_core.schema.problems import Invalid
from nola_core.values.messages import Message, Statement, UserMessage, estimate_tokens, is_prompt

_SHORT_VALUE_TOKENS = 50


class Draft(list[Message]):
    """A history as one attempt sees it. What the attempt adds reaches the original only when the attempt ends."""

    def __init__(self, original: list[Message]) -> None:
        self._original = original
        self._seen: list[Message] = []
        self._added: list[Message] = []
        self._merged = False
        self.refresh()

    def refresh(self) -> None:
        """Take in what has happened to the original meanwhile, such as a compaction or another ask's turns."""
        if isinstance(self._original, Draft):
            self._original.refresh()
        if self._original != self._seen:
            self._seen, self._added = self._original[:], moved(self._added)
            self[:] = [*self._seen, *self._added]

    def extend(self, messages: Iterable[Message]) -> None:
        super().extend(turns := list(messages))
        (self._original if self._merged else self._added).extend(turns)

    def __iadd__(self, messages: Iterable[Message]) -> Self:  # type: ignore[override, misc]
        self.extend(messages)
        return self

    def merge(self, failed: bool = False) -> None:
        """End the attempt. One that failed adds its turns only if a tool ran in them.

        A stream that a successful one returned may still add turns, and those go straight to the original.
        """
        self.refresh()
        added, self._added, self._merged = self._added, [], not failed
        self._original.extend(through_last_call(added) if failed else added)


def continued(history: Sequence[Message], prompt: Prompt, max_tokens: int | None) -> list[Message]:
    """The transcript of an ask that goes on from `history`. The last message is its prompt."""
    if isinstance(history, Draft):
        history.refresh()
    _check(history)
    new = prompt.message
    if prompt.context or any(message.role == "user" and message.context for message in history):
        new = replace(new, context=tuple(prompt.context), task=prompt.task)
    messages = shown([*history, new])
    if max_tokens is None:
        return messages
    start, moved_at = _window(messages, max_tokens)
    return shown([*moved(messages[start:moved_at]), *messages[moved_at:]]) if start else messages


def shown(messages: Sequence[Message]) -> list[Message]:
    """The messages, with each prompt showing only how its context differs from the prompt before."""
    in_force: Sequence[Statement] = ()
    result: list[Message] = []
    for message in messages:
        if message.role == "user" and message.context is not None:
            before, in_force = in_force, message.context
            message = _shown_after(before, message)
        result.append(message)
    return result


def exchange_starts(messages: Sequence[Message]) -> list[int]:
    return [at for at, message in enumerate(messages) if at == 0 or is_prompt(message)]


def moved(messages: Sequence[Message]) -> list[Message]:
    """Mark replies whose earlier turns have changed. Some vendors refuse their own reasoning state after that."""
    return [
        replace(each, native={**each.native, "moved": True}) if each.role == "assistant" and each.native else each
        for each in messages
    ]


def without_empty_replies(turns: Sequence[Message]) -> Sequence[Message]:
    """One ask's turns, less each rejected reply that held nothing or only reasoning, and less its correction."""
    for at in reversed(range(1, len(turns))):
        if turns[at].role == "user" and _says_nothing(turns[at - 1].text):
            turns = [*turns[: at - 1], *moved(turns[at + 1 :])]
    return turns


def _says_nothing(text: str) -> bool:
    try:
        answer_for(str).parse(text)
    except Invalid:
        return True
    return False


def _shown_after(before: Sequence[Statement], message: UserMessage) -> UserMessage:
    now = message.context or ()
    new = [statement for statement in now if statement not in before]
    replaced = {_binding(statement) for statement in new} - {None}
    ended = [statement for statement in before if statement not in now and _binding(statement) not in replaced]
    task_has_values = any(isinstance(part, dict) and "name" in part for part in (message.data or {}).get("task", ()))
    # A user who says "yes" twice must not seem to have said nothing, so a function's short values are named again.
    is_bare = not new and not task_has_values
    showing = [
        each if each in new else as_before(each)
        for each in now
        if each in new or (_binding(each) and each.scope[0] == "function" and (is_bare or _is_short(each)))
    ]
    content = with_context(showing, message.task, ended)
    return message if content == message.content else replace(message, content=content)


def _is_short(statement: Statement) -> bool:
    return estimate_tokens([UserMessage(statement.content)]) <= _SHORT_VALUE_TOKENS


def _binding(statement: Statement) -> tuple[object, str] | None:
    """The scope and name of a statement that is one named value. A new value under them replaces the old."""
    first, *more = statement.parts
    return (statement.scope, first["name"]) if not more and isinstance(first, dict) and "name" in first else None


def _window(messages: Sequence[Message], max_tokens: int) -> tuple[int, int]:
    """Where the window starts, and where the prompt stands at which it last moved.

    It goes through the conversation turn by turn. Whenever the window is full it drops half of the exchanges' share,
    so the start stays the same for many turns, and prompt caches still hit.
    """
    starts = exchange_starts(messages)
    totals = [0, *itertools.accumulate(estimate_tokens([message]) for message in messages)]
    # How many more tokens each prompt takes when it stands first, and so has to show all of its context.
    context_sizes = [estimate_tokens(shown([messages[at]])) - (totals[at + 1] - totals[at]) for at in starts]
    first = moved_at = 0
    for last, at in enumerate(starts):

        def size(index: int, end: int = at + 1) -> int:
            return context_sizes[index] + totals[end] - totals[starts[index]]

        # Context that is larger than the limit by itself cannot be left out, so then the limit is for the rest.
        limit = max_tokens + (context_sizes[last] if context_sizes[last] >= max_tokens else 0)
        if size(first) > limit:
            half = (size(last) + limit) // 2
            while first < last and size(first) > (limit if first == last - 1 else half):
                first += 1
            moved_at = at
    return starts[first], moved_at


def _check(history: Sequence[Message]) -> None:
    """Vendors refuse a tool's result without its call, and a call without its result."""
    awaited: set[str] = set()
    for at, message in enumerate(history):
        if message.role == "tool":
            if message.call_id not in awaited:
                raise _unsendable(f"message {at} is a result of `{message.name}`, but its call is not before it")
            awaited.discard(message.call_id)
        elif awaited:
            break
        elif message.role == "assistant":
            awaited = {call.id for call in message.tool_calls}
    if awaited:
        raise _unsendable(f"the tool call `{min(awaited)}` has no result after it")


def _unsendable(problem: str) -> Misuse:
    return Misuse(
        "NOLA3035",
        f"the conversation cannot be sent: {problem}",
        hint="trim it by whole exchanges, with .with_conversation(chat, max_tokens=...) or chat.compact()",
    )
