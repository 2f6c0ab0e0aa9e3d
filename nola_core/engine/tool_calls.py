"""Running the calls of one turn. A function gets only valid, converted and approved arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import Done
from nola_core.engine.ask_run import AskRun
from nola_core.engine.execution import Execution, Finish
from nola_core.engine.state import UNFINISHED, AskState
from nola_core.errors import BudgetExceeded, Retry, Suspended, ToolFailed
from nola_core.jsontext import encodable
from nola_core.redaction import mask_keys
from nola_core.schema.problems import Invalid
from nola_core.schema.serialize import show
from nola_core.schema.tools import Tool
from nola_core.values.messages import ToolMessage

if TYPE_CHECKING:
    from nola_core.durable.steps import AskStep


class _ToolRun(Execution):
    """One of a turn's calls. Its result enters the state as soon as it is known."""

    def __init__(self, ask_run: AskRun, state: AskState, position: int, step: AskStep | None) -> None:
        self._asked, self._results, self._position = state.calls[position], state.results, position
        super().__init__(ask_run, self._asked.name, {}, step.call(position) if step else None)
        self._function: Callable[[], Any] | None = None
        self._known: ToolMessage | None = None
        self.finish: Finish | None = None

    async def prepare(self, tools: Mapping[str, Tool], recorded: ToolMessage | None) -> None:
        call, step = self.call, self.step
        if step is not None and (journalled := step.tool_message(self._asked, self.ask_run)):
            call.args, self._known = self._asked.args, journalled
            return
        if step is not None:
            step.open_tool_call(self._asked)
        try:
            if call.name not in tools:
                raise Invalid([f"there is no tool `{call.name}`; the tools are: {', '.join(tools) or 'none'}"])
            tool = tools[call.name]
            place = step.place("validators") if step else None
            args, kwargs = self.ask_run.context.validate(tool.bind, self._asked.arguments, place)
        except Invalid as invalid:
            call.args, call.outcome = self._asked.args, "invalid"
            call.error = "The call did not run:\n" + "\n".join(f"- {problem}" for problem in invalid.problems[:20])
            return
        call.args = tool.named(args, kwargs)
        if step is not None and (error := step.handled_error()):
            self.record(ended := Done(None, error=error))
            self._check(ended)
        if await self.approve(tool.execute):
            self._function, self._known = functools.partial(tool.execute, *args, **kwargs), recorded

    async def execute(self, io: IO) -> None:
        if self._known is not None:
            self.call.describe_by(self._known)
        with self.effect():
            try:
                if self._function is None or self._known is not None:
                    self.skip()
                elif (ended := await self._run_tool(self._function, io)) is None:
                    return
                else:
                    self._check(ended)
                message = self._results[self._position] = self._message()
                if self.step is not None:
                    await self.step.end_with_message(message, io)
            finally:
                if self.cancellation is not None:
                    raise self.cancellation

    async def _run_tool(self, function: Callable[[], Any], io: IO) -> Done | None:
        # Should a cancellation give up on the call, this is what a conversation keeps.
        self._results[self._position] = ToolMessage(self._asked.id, self.call.name, UNFINISHED, outcome="unknown")
        try:
            return await self.run(function, io)
        finally:
            if self.call.outcome in ("pending", "raised"):
                del self._results[self._position]

    def _check(self, ended: Done) -> None:
        """Raise unless the model is to be told how the call ended."""
        error = ended.error
        if isinstance(error, Finish):
            self.finish = error
        elif isinstance(error, Exception) and not isinstance(error, Retry | BudgetExceeded):
            hint = 'to let the model try something else, catch it in the tool and raise Retry("why")'
            if "same thread" in (self.call.error or ""):  # sqlite3's words, and Django's
                hint = "in a gather or an awaited ask, tools run on other threads: open the connection inside the tool"
            raise ToolFailed(f"the tool `{self.call.name}` raised {self.call.error}", hint=hint) from error
        elif error is not None and not isinstance(error, Retry):
            raise error

    def _message(self) -> ToolMessage:
        call, id, send_secrets = self.call, self._asked.id, self.ask_run.config.send_secrets
        if self._known is not None:
            return replace(self._known, call_id=id)
        if self.finish is not None:
            return ToolMessage(id, call.name, "")
        if call.outcome in ("retry", "invalid", "denied"):
            text = mask_keys(encodable(call.error or ""), send_secrets)
            return ToolMessage(id, call.name, text, text if call.outcome == "retry" else None, call.outcome)
        shown = show(call.result, f"the result of the tool `{call.name}`", False, send_secrets)
        return ToolMessage(id, call.name, shown.text, shown.data, "ok", shown.attachments)


async def run_calls(
    ask_run: AskRun,
    tools: Mapping[str, Tool],
    state: AskState,
    recorded: Mapping[int, ToolMessage] | None,
    step: AskStep | None,
) -> None:
    """Run the calls of the last reply, and put their results in the transcript.

    Once a call waits for a decision, those after it are only prepared, so that all that wait are reported together.
    """
    runs: list[_ToolRun] = []
    parallel, waits = ask_run.context.parallel_tools and len(state.calls) > 1, False
    for position in range(len(state.calls)):
        runs.append(run := _ToolRun(ask_run, state, position, step))
        await run.prepare(tools, recorded.get(position) if recorded else None)
        waits = waits or run.waits
        if not parallel and not waits:
            await run.stream("tool_start")
            await run.execute(ask_run.io)
            await run.stream("tool_end")
    if parallel:
        await _run_at_once([run for run in runs if not run.waits], ask_run.io)
    if waits:
        raise Suspended("a call waits for a decision")
    state.close_calls()
    for run in runs:
        if run.finish is not None:
            raise run.finish


async def _run_at_once(runs: list[_ToolRun], io: IO) -> None:
    for run in runs:
        await run.stream("tool_start")
    failures = {}
    async with io.group() as group:
        for run in runs:
            group.start(run, run.execute)
        # A call that has begun may have side effects, so all of them end, and reach the receipt, before one fails.
        for _ in runs:
            done = await group.next()
            if done.error is None:
                await done.key.stream("tool_end")
            else:
                failures[done.key] = done.error
    if failures:
        raise next(failures[run] for run in runs if run in failures)
