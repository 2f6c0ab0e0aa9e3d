"""The one loop behind every ask: blocking, awaited or streamed.

It sends a request, runs the calls that come back, and goes round until there is a valid answer. It waits only
through its IO and knows no vendor. All that it remembers from step to step is in an `AskState`.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from nola_core.concurrency.jobs import check_cancelled
from nola_core.engine.ask_run import AskRun
from nola_core.engine.budgets import admit
from nola_core.engine.prompt import SYSTEM, Prompt
from nola_core.engine.relay import Relay
from nola_core.engine.run_context import RunContext
from nola_core.engine.state import AskState, through_last_call
from nola_core.engine.tool_calls import Finish, run_calls
from nola_core.errors import CutOff, InvalidAnswer, LimitExceeded, NolaError, OutOfTurns, Refused
from nola_core.models.protocol import Attempt, Fault, Outcome, Reply, Request, respond, why_unsupported
from nola_core.observe.receipts import Turn
from nola_core.schema.answers import Answer
from nola_core.schema.problems import Invalid
from nola_core.schema.tool_lists import by_name
from nola_core.values.messages import Message, ToolCall

MAX_CALLS_IN_A_TURN = 1000
_PROBLEMS_SHOWN = 20


class Loop:
    """The requests and tool calls of one ask, over all its attempts."""

    def __init__(self, run: AskRun, prompt: Prompt, answer: Answer) -> None:
        self._run, self._prompt, self._answer = run, prompt, answer
        run.receipt.prompt = prompt.message.text
        self._tools = by_name(prompt.tools) if prompt.tools else {}
        self._model, self._model_name = run.config.pick(run.context.model)
        self._state: AskState | None = None
        self._attempts = 0

    async def attempt(self, context: RunContext) -> Any:
        """Get a valid answer. After a failure, the next attempt goes on from the last tool result."""
        run = self._run
        self._attempts += 1
        if self._attempts > 1:
            run.event("reset")
        state = self._state = self._state or AskState.opening(context.history or (), self._prompt.message)
        attempt = Attempt(
            run.id, self._attempts, self._model_name, run.layer.session, context.intent_state, self._report_fault
        )
        outcome: Outcome = "failed"
        try:
            value = await self._until_answered(state, attempt)
            outcome = "answered"
        except _StillInvalid as invalid:
            outcome = "invalid"
            raise InvalidAnswer(
                "the model's answer does not fit the type",
                detail=_listed(invalid.args[0]),
                hint="describe the fields more closely, loosen the type, or try again with .with_retry(n)",
            ) from None
        finally:
            if outcome != "answered":
                state.rewind()
            for callback in attempt.on_end:
                callback(outcome)
        self._state = None
        if context.history is not None:
            context.history.extend(state.transcript[state.start :])
        return value

    def unanswered_turns(self) -> Sequence[Message]:
        """What a conversation keeps of an ask that failed: its turns, if a tool ran in them."""
        return () if self._state is None else through_last_call(self._state.transcript[self._state.start :])

    async def _until_answered(self, state: AskState, attempt: Attempt) -> Any:
        run = self._run
        while True:
            was_corrected = state.correction is not None
            reply = await self._send(self._request(state, attempt))
            state.add_reply(reply)
            if state.calls:
                _check_calls(state.calls, state.turn, run.context.max_turns or run.config.max_turns)
                try:
                    await run_calls(run, self._tools, state, reply.tool_results)
                except Finish as finish:
                    return finish.value
                continue
            try:
                return run.context.validate(self._parse, reply)
            except Invalid as invalid:
                problems = invalid.problems
            if reply.draft and not was_corrected and not reply.bad_call:
                state.add_correction("Now give the answer to the task, as JSON alone.")
            else:
                run.event("invalid", problems)
                if state.corrections >= run.config.max_corrections:
                    raise _StillInvalid(problems)
                state.corrections += 1
                state.add_correction(
                    f"That answer is not valid:\n{_listed(problems)}\nGive the whole answer again, corrected."
                )
            await run.stream("reset")

    def _parse(self, reply: Reply) -> Any:
        if reply.bad_call:
            raise Invalid([f"the tool call was rejected: {reply.bad_call}"])
        return self._answer.parse(reply.text, self._tools, self._prompt.values)

    def _request(self, state: AskState, attempt: Attempt) -> Request:
        run, added = self._run, self._run.config.system
        needs = {"tools": bool(self._tools), "media": state.has_media, "decisions": self._answer.decisions}
        request = Request(
            transcript=tuple(state.transcript),
            system=f"{SYSTEM}\n\n{added}" if added else SYSTEM,
            schema=self._answer.schema,
            tools=tuple(self._tools.values()),
            params=dict(run.context.params),
            correction=state.correction,
            config_system=added,
            needs=frozenset([need for need, needed in needs.items() if needed]),
            timeout=run.context.timeout or run.config.timeout,
            attempt=attempt,
        )
        run.receipt._first = run.receipt._first or request
        if (error := why_unsupported(self._model, request)) is not None:
            raise error
        return request

    async def _send(self, request: Request) -> Reply:
        run = self._run
        settle, relay, reply = None, None, None
        check_cancelled()
        if run.context.budgets:
            settle = await admit(run.context, run.io)
        try:
            if run.context.listener is not None:
                request.on_text = relay = Relay(self._answer, run.stream)
            if run.observers:
                run.event("request", request, self._model.name)
            request.deadline = time.monotonic() + request.timeout
            reply = await respond(self._model, request, run.io)
        finally:
            request.on_text = None
            if settle is not None:
                settle(None if reply is None else reply.usage)
        faults, run.receipt.faults = tuple(run.receipt.faults), []
        run.receipt.turns.append(
            Turn(
                reply.model,
                reply.usage,
                [],
                reply.replayed,
                reply.response_id,
                faults,
                reply.dropped_params,
                reply.pricing,
            )
        )
        if relay is not None:
            await relay.finish(reply)
        if run.observers:
            run.event("reply", reply, reply.model)
        if reply.stop != "end":
            raise _stopped(reply)
        return reply

    def _report_fault(self, fault: Fault) -> None:
        self._run.receipt.faults.append(fault)
        self._run.event("fault", fault, fault.model, fault.error)


class _StillInvalid(Exception):
    """This ask's own invalid answer, as opposed to an InvalidAnswer that comes out of the user's code."""


def _check_calls(calls: Sequence[ToolCall], turn: int, max_turns: int) -> None:
    if len(calls) > MAX_CALLS_IN_A_TURN:
        raise LimitExceeded(
            f"the model asked for {len(calls)} calls in one turn, and the limit is {MAX_CALLS_IN_A_TURN}",
            hint="offer a tool that takes a list, or split the task over several asks",
        )
    if turn >= max_turns:
        raise OutOfTurns(
            f"the model was still calling tools on turn {turn}, its last",
            detail=f"These calls did not run: {', '.join(call.name for call in calls[:_PROBLEMS_SHOWN])}.",
            hint="allow more turns with .with_max_turns(n), or say in the ask when to stop",
        )


def _stopped(reply: Reply) -> NolaError:
    if reply.stop == "refusal":
        return Refused("the model refused to answer", detail=reply.text[:500], hint="reword the ask or its values")
    return CutOff(
        "the reply was cut off at the model's limit on tokens",
        hint="raise the limit with .with_params(max_output_tokens=...), or ask for less",
    )


def _listed(problems: Sequence[str]) -> str:
    lines = [f"- {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
    if len(problems) > _PROBLEMS_SHOWN:
        lines.append(f"- and {len(problems) - _PROBLEMS_SHOWN} more")
    return "\n".join(lines)
