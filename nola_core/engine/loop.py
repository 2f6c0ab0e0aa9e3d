"""The one loop behind every ask: blocking, awaited or streamed.

It sends a request, runs the calls that come back, and goes round until there is a valid answer. It waits only
through its IO and knows no vendor. The transcript only grows.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nola_core.concurrency.io import IO, check_cancelled
from nola_core.config.settings import current_layer
from nola_core.engine.prompt import SYSTEM, Prompt
from nola_core.engine.run_context import RunContext, observers_of
from nola_core.engine.tool_calls import Finish, run_calls
from nola_core.errors import NolaError
from nola_core.jsontext import encodable
from nola_core.models.protocol import Attempt, Outcome, Reply, Request, respond, why_unsupported
from nola_core.observe.receipts import Event, Kind, Receipt, Turn, next_id, notify
from nola_core.schema.answers import Answer
from nola_core.schema.problems import Invalid
from nola_core.schema.tool_lists import by_name
from nola_core.values.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage

if TYPE_CHECKING:
    from nola_core.schema.tools import Tool

MAX_CALLS_IN_A_TURN = 1000
_PROBLEMS_SHOWN = 20


class AskRun:
    """One ask as it runs, over all its attempts."""

    def __init__(self, site: str, title: str, context: RunContext, io: IO) -> None:
        self.id = next_id()
        self.title, self.context, self.io = title, context, io
        self.receipt = Receipt(site)
        self.layer = current_layer()
        self.config = self.layer.config()
        self.observers = observers_of(self.config)
        self._started = False
        self._attempts = 0

    def pose(self, prompt: Prompt, answer: Answer) -> None:
        self.message, self.answer = prompt.message, answer
        self.receipt.prompt = prompt.message.text
        self.tools: dict[str, Tool] = by_name(prompt.tools) if prompt.tools else {}
        self.model, self.model_name = self.config.pick(self.context.model)

    def event(
        self, kind: Kind, value: Any = None, name: str | None = None, error: BaseException | None = None
    ) -> Event:
        event = Event(kind, self.id, self.context.parent, name or self.title, value, self.receipt, error)
        notify(self.observers, event)
        return event

    def start(self) -> None:
        self._started = True
        if self.observers:
            self.event("ask_start")

    def end(self, duration: float, value: Any, error: BaseException | None) -> None:
        receipt = self.receipt
        if not self._started:
            self.start()
        receipt.duration, receipt.value, receipt.error = duration, value, error
        if isinstance(error, NolaError) and error.receipt is None:
            error.receipt = receipt
        for receipts in self.layer.collectors:
            receipts.append(receipt)
        if self.observers:
            self.event("ask_end", value, error=error)

    async def attempt(self, context: RunContext) -> Any:
        self._attempts += 1
        if self._attempts > 1:
            self.event("reset")
        attempt = Attempt(self.id, self._attempts, self.model_name, self.layer.session)
        known = len(context.history or ())
        transcript: list[Message] = [*(context.history or ()), self.message]
        outcome: Outcome = "failed"
        try:
            value = await self._converse(transcript, attempt)
            outcome = "answered"
        except _StillInvalid as invalid:
            outcome = "invalid"
            raise NolaError(
                "NOLA3024",
                "the model's answer does not fit the type",
                detail=_listed(invalid.args[0]),
                hint="describe the fields more closely, loosen the type, or try again with .with_retry(n)",
            ) from None
        finally:
            for callback in attempt.on_end:
                callback(outcome)
        if context.history is not None:
            context.history.extend(transcript[known:])
        return value

    async def _converse(self, transcript: list[Message], attempt: Attempt) -> Any:
        corrections_left = self.config.max_corrections
        max_turns = self.context.max_turns or self.config.max_turns
        correction: str | None = None
        needs = {"tools"} if self.tools else set()
        if self.answer.decisions:
            needs.add("decisions")
        tools = tuple(self.tools.values())
        call_ids: set[str] = set()
        turn = seen = 0
        while True:
            turn += 1
            _take_stock(transcript[seen:], needs, call_ids)
            seen = len(transcript)
            reply = await self._send(self._request(transcript, tools, needs, correction, attempt))
            calls = _with_ids(reply.tool_calls, call_ids) if reply.tool_calls else ()
            transcript.append(AssistantMessage(encodable(reply.text), calls, reply.native))
            if calls:
                _check_calls(calls, turn, max_turns)
                try:
                    transcript += await run_calls(self, calls)
                except Finish as finish:
                    return finish.value
                correction = None
                continue
            try:
                return self.context.validate(self.answer.parse, reply.text)
            except Invalid as invalid:
                problems = invalid.problems
            if reply.draft and correction is None:
                correction = "Now give the answer to the task, as JSON alone."
            else:
                self.event("invalid", problems)
                if not corrections_left:
                    raise _StillInvalid(problems)
                corrections_left -= 1
                correction = f"That answer is not valid:\n{_listed(problems)}\nGive the whole answer again, corrected."
            transcript.append(UserMessage((encodable(correction),)))
            if self.context.listener is not None:
                await self.context.listener(self.event("reset"))

    def _request(
        self,
        transcript: list[Message],
        tools: Sequence[Tool],
        needs: set[str],
        correction: str | None,
        attempt: Attempt,
    ) -> Request:
        added = self.config.system
        request = Request(
            transcript=tuple(transcript),
            system=f"{SYSTEM}\n\n{added}" if added else SYSTEM,
            schema=self.answer.schema,
            tools=tools,
            params=dict(self.context.params),
            correction=correction,
            config_system=added,
            needs=frozenset(needs),
            timeout=self.context.timeout or self.config.timeout,
            attempt=attempt,
        )
        self.receipt._first = self.receipt._first or request
        if (error := why_unsupported(self.model, request)) is not None:
            raise error
        return request

    async def _send(self, request: Request) -> Reply:
        settle, relay, reply = None, None, None
        check_cancelled()
        if self.context.budgets:
            from nola_core.engine.budgets import admit

            settle = await admit(self.context, self.io)
        try:
            if self.context.listener is not None:
                from nola_core.intents.streaming import Relay

                request.on_text = relay = Relay(self, self.context.listener)
            if self.observers:
                self.event("request", request, self.model.name)
            request.deadline = time.monotonic() + request.timeout
            reply = await respond(self.model, request, self.io)
        finally:
            request.on_text = None
            if settle is not None:
                settle(None if reply is None else reply.usage)
        self.receipt.turns.append(Turn(reply.model, reply.usage, [], reply.replayed))
        if relay is not None:
            await relay.finish(reply)
        if self.observers:
            self.event("reply", reply, reply.model)
        if reply.stop != "end":
            raise _stopped(reply)
        return reply


class _StillInvalid(Exception):
    """This ask's own NOLA3024, as opposed to one that comes out of the user's code."""


def _take_stock(messages: Sequence[Message], needs: set[str], call_ids: set[str]) -> None:
    for message in messages:
        if isinstance(message, AssistantMessage):
            call_ids.update(call.id for call in message.tool_calls)
        elif message.attachments if isinstance(message, ToolMessage) else len(message.content) > 1:
            needs.add("media")


def _with_ids(calls: Sequence[ToolCall], taken: set[str]) -> tuple[ToolCall, ...]:
    """Give an id of its own to each call whose id is blank or has been used before."""
    named = []
    for call in calls:
        name, number = call.id, len(taken)
        while not name or name in taken:
            number += 1
            name = f"call_{number}"
        taken.add(name)
        named.append(ToolCall(encodable(call.name), encodable(call.arguments), name))
    return tuple(named)


def _check_calls(calls: Sequence[ToolCall], turn: int, max_turns: int) -> None:
    if len(calls) > MAX_CALLS_IN_A_TURN:
        raise NolaError(
            "NOLA3032",
            f"the model asked for {len(calls)} calls in one turn, and the limit is {MAX_CALLS_IN_A_TURN}",
            hint="offer a tool that takes a list, or split the task over several asks",
        )
    if turn >= max_turns:
        raise NolaError(
            "NOLA3020",
            f"the model was still calling tools on turn {turn}, its last",
            detail=f"These calls did not run: {', '.join(call.name for call in calls[:_PROBLEMS_SHOWN])}.",
            hint="allow more turns with .with_max_turns(n), or say in the ask when to stop",
        )


def _stopped(reply: Reply) -> NolaError:
    if reply.stop == "refusal":
        return NolaError(
            "NOLA3028", "the model refused to answer", detail=reply.text[:500], hint="reword the ask or its values"
        )
    return NolaError(
        "NOLA3029",
        "the reply was cut off at the model's limit on tokens",
        hint="raise the limit with .with_params(max_output_tokens=...), or ask for less",
    )


def _listed(problems: Sequence[str]) -> str:
    lines = [f"- {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
    if len(problems) > _PROBLEMS_SHOWN:
        lines.append(f"- and {len(problems) - _PROBLEMS_SHOWN} more")
    return "\n".join(lines)
