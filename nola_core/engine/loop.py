"""The one loop behind every ask: blocking, awaited or streamed.

It sends a request, runs the calls that come back, and goes round until there is a valid answer. It waits only
through its IO and knows no vendor. All that it remembers from step to step is in an `AskState`.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nola_core.concurrency.jobs import check_cancelled
from nola_core.engine.ask_run import AskRun
from nola_core.engine.budgets import Admission, admit, charge, usage_of
from nola_core.engine.execution import Finish
from nola_core.engine.history import continued, moved, without_empty_replies
from nola_core.engine.masks import refuse_returned_mask
from nola_core.engine.matching import offered_as
from nola_core.engine.prompt import SYSTEM, Prompt
from nola_core.engine.relay import Relay
from nola_core.engine.run_context import NO_RUN, Listener, RunContext, current
from nola_core.engine.state import AskState
from nola_core.engine.tool_calls import run_calls
from nola_core.errors import (
    CutOff,
    InvalidAnswer,
    LimitExceeded,
    ModelTimeout,
    NolaError,
    OutOfTurns,
    ProviderError,
    Refused,
)
from nola_core.models.protocol import Attempt, Fault, Outcome, Reply, Request, pricings, respond, why_unsupported
from nola_core.observe.events import Kind
from nola_core.observe.receipts import Turn
from nola_core.redaction import mask_keys
from nola_core.schema.answers import Answer
from nola_core.schema.problems import Invalid
from nola_core.schema.tool_lists import by_name
from nola_core.values.messages import Message, ToolCall

if TYPE_CHECKING:
    from nola_core.durable.steps import AskStep

MAX_CALLS_IN_A_TURN = 1000
_PROBLEMS_SHOWN = 20


class Loop:
    """The requests and tool calls of one ask, over all its attempts."""

    def __init__(
        self,
        run: AskRun,
        prompt: Prompt,
        answer: Answer,
        examples: Sequence[Message] = (),
        required: Sequence[Any] = (),
    ) -> None:
        self._run, self._prompt, self._answer, self._examples = run, prompt, answer, examples
        run.receipt.prompt = prompt.message.text
        self._tools = by_name(prompt.tools) if prompt.tools else {}
        self._required = [offered_as(target, self._tools) for target in required]
        for approval in run.context.approvals:
            for tool in self._tools.values():
                approval.notice(tool.name, tool.execute)
        self._model, self._model_name = run.config.pick(run.context.model)
        self._state: AskState | None = None
        self._step: AskStep | None = None
        self._attempts = 0
        self._failure: Exception | None = None
        self._notes: dict[Any, Any] = {}

    async def attempt(self, context: RunContext) -> Any:
        """Get a valid answer. After a failure, the next attempt goes on from the last tool result."""
        run = self._run
        self._attempts += 1
        if self._attempts > 1:
            if isinstance(self._failure, ProviderError | ModelTimeout):
                self._report_fault(Fault(self._model.name, self._failure))
            self._failure = None
            run.event("reset")
        attempt = Attempt(
            run.id,
            self._attempts,
            self._model_name,
            run.layer.session,
            context.intent_state,
            self._report_fault,
            ask_state=self._notes,
        )
        if self._state is None or context.place is not None:
            self._state = self._opening(context)
        state, reply = self._state, None
        attempt.replies = state.replies
        if context.place is not None:
            self._step = await context.place.ask(
                self._request(AskState.opening([self._prompt.message]), attempt), run.io
            )
            reply = self._step.resume(state, run)
        outcome: Outcome = "failed"
        try:
            with self._step or contextlib.nullcontext():
                try:
                    value = await self._until_answered(state, attempt, reply)
                except _StillInvalid as invalid:
                    outcome = "invalid"
                    raise InvalidAnswer(
                        "the model's answer does not fit the type",
                        detail=_listed(invalid.args[0]),
                        hint="describe the fields more closely, loosen the type, or try again with .with_retry(n)",
                    ) from None
            outcome = "answered"
        except Exception as error:
            self._failure = error
            state.rewind()
            raise
        finally:
            for callback in attempt.on_end:
                callback(outcome)
            attempt.close()
        self._state = None
        if context.history is not None:
            context.history.extend(self._for_history(state.transcript[state.start :]))
        return value

    def finished_turns(self) -> Sequence[Message]:
        return () if self._state is None else self._for_history(self._state.finished_turns())

    def _for_history(self, turns: Sequence[Message]) -> Sequence[Message]:
        return without_empty_replies(moved(turns) if self._examples else turns)  # Later asks have other examples.

    def _opening(self, context: RunContext) -> AskState:
        if context.history is None:
            return AskState.opening([*self._examples, self._prompt.message])
        messages = continued(context.history, self._prompt, context.history_tokens)
        self._run.receipt.prompt = messages[-1].text
        return AskState.opening([*self._examples, *(moved(messages) if self._examples else messages)])

    async def _until_answered(self, state: AskState, attempt: Attempt, journalled: Reply | None) -> Any:
        """`journalled` is a reply from the journal that has not been acted on yet."""
        run = self._run
        if journalled is not None and run.context.listener is not None:
            await Relay(self._answer, run.stream).finish(journalled)
        while True:
            reply, journalled = journalled or await self._send(self._request(state, attempt), state), None
            if reply.stop != "end":
                raise _stopped(reply)
            refuse_returned_mask(reply, state.transcript, self._answer.schema is not None)
            was_corrected = state.correction is not None and not state.expects_call
            state.add_reply(reply)
            if state.calls:
                _check_calls(state.calls, state.turn, run.context.max_turns or run.config.max_turns)
                try:
                    await run_calls(run, self._tools, state, reply.tool_results, self._step)
                except Finish as finish:
                    return finish.value
                continue
            problems = self._calls_missing(reply, state)
            expects_call = bool(problems)
            if not problems:
                try:
                    return run.context.validate(
                        self._parse, reply.text, self._step.validators() if self._step else None
                    )
                except Invalid as invalid:
                    problems, expects_call = invalid.problems, invalid.expects_call
            if reply.draft and not was_corrected and not expects_call:
                state.add_correction("Now give the answer to the task, as JSON alone.")
            else:
                run.event("invalid", problems)
                if state.corrections >= run.config.max_corrections:
                    raise _StillInvalid(problems)
                state.corrections += 1
                todo = "Call the tool first." if expects_call else "Give the whole answer again, corrected."
                complaint = mask_keys(_listed(problems), run.config.send_secrets)
                state.add_correction(f"That answer is not valid:\n{complaint}\n{todo}", expects_call)
            await run.stream("reset")

    def _calls_missing(self, reply: Reply, state: AskState) -> list[str]:
        if reply.bad_call:
            return [f"the tool call was rejected: {reply.bad_call}"]
        if not self._required:
            return []
        ran = {each.name for each in state.transcript[state.start :] if each.role == "tool" and each.outcome == "ok"}
        missing = [" or ".join(f"`{name}`" for name in names) for names in self._required if ran.isdisjoint(names)]
        return [f"the tool {names} must run before you answer" for names in missing]

    def _parse(self, text: str) -> Any:
        return self._answer.parse(text, self._tools, self._prompt.values)

    def _request(self, state: AskState, attempt: Attempt) -> Request:
        run = self._run
        added = run.config.system and mask_keys(run.config.system, run.config.send_secrets)
        needs = {"tools": bool(self._tools), "media": state.has_media, "decisions": self._answer.decisions}
        return Request(
            transcript=tuple(state.transcript),
            system=f"{SYSTEM}\n\n{added}" if added else SYSTEM,
            schema=self._answer.schema,
            tools=tuple(self._tools.values()),
            params=dict(run.context.params),
            correction=state.correction,
            expects_call=state.expects_call and state.correction is not None,
            config_system=added,
            needs=frozenset([need for need, needed in needs.items() if needed]),
            timeout=run.context.timeout or run.config.timeout,
            attempt=attempt,
        )

    async def _send(self, request: Request, state: AskState) -> Reply:
        run, context = self._run, self._run.context
        run.receipt._first = run.receipt._first or request
        if (error := why_unsupported(self._model, request)) is not None:
            raise error
        check_cancelled()
        if self._step is not None:
            self._step.check_can_go_on()
        admission = await admit(context, run.io, self._model, request) if context.budgets else None
        relay = None
        if context.listener is not None:
            request.on_text = relay = Relay(
                self._answer, functools.partial(self._stream, request, admission, context.listener)
            )
        token = None
        if (outer := current.get()) is not NO_RUN or context.approvals:
            # An ask that a custom model makes is a part of this request: an aside, and neither budgeted nor a step.
            inside = outer._replace(approvals=context.approvals, budgets=(), history=None, listener=None, place=None)
            token = current.set(inside)
        try:
            if run.observers:
                run.event("request", request, self._model.name)
            request.deadline = time.monotonic() + request.timeout
            try:
                reply = await respond(self._model, request, run.io)
            except BaseException as error:
                if isinstance(error, ModelTimeout) or not isinstance(error, Exception):
                    self._account_for_unanswered(request)
                raise
            await self._account_for(request, reply, state)
        finally:
            request.on_text = None
            if admission is not None:
                admission.release()
            if token is not None:
                current.reset(token)
        if relay is not None:
            await relay.finish(reply)
        if run.observers:
            run.event("reply", reply, reply.model)
        return reply

    async def _stream(
        self, request: Request, admission: Admission | None, listener: Listener, kind: Kind, value: Any
    ) -> None:
        """The request's clock stops while the stream's reader holds an event."""
        handed_over = time.monotonic()
        if admission is not None:
            admission.held = threading.get_ident(), handed_over
        await listener(self._run.event(kind, value))
        if admission is not None:
            admission.held = None
        request.deadline += time.monotonic() - handed_over

    async def _account_for(self, request: Request, reply: Reply, state: AskState) -> None:
        run = self._run
        faults, run.receipt.faults = tuple(run.receipt.faults), []
        run.receipt.turns.append(Turn.of(reply, faults))
        if self._step is not None:
            await self._step.save(reply, usage_of(request, reply), faults, state, run.io)
        if run.context.budgets:
            charge(run.context.budgets, usage_of(request, reply), reply.pricing, reply.model)

    def _account_for_unanswered(self, request: Request) -> None:
        """A host charges for a request that we stopped waiting for, and never says how much."""
        self._run.receipt.has_unanswered = True
        if budgets := self._run.context.budgets:
            for pricing in pricings(self._model)[:1]:
                charge(budgets, usage_of(request, Reply()), pricing, self._model.name)

    def _report_fault(self, fault: Fault) -> None:
        run = self._run
        run.receipt.faults.append(fault)
        run.event("fault", fault, fault.model, fault.error)
        if run.context.budgets and any(fault.usage):
            charge(run.context.budgets, fault.usage, fault.pricing, fault.model)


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
