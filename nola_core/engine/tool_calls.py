"""Running the calls of one turn. A function gets only valid, converted and approved arguments."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import check_cancelled
from nola_core.engine.approvals import approved
from nola_core.engine.ask_run import AskRun
from nola_core.engine.state import AskState
from nola_core.errors import BudgetExceeded, NolaError, Retry, ToolFailed
from nola_core.jsontext import encodable
from nola_core.observe.events import Event, Kind, next_id, notify
from nola_core.observe.receipts import Call
from nola_core.schema.problems import Invalid
from nola_core.schema.serialize import show
from nola_core.schema.tools import Tool
from nola_core.values.messages import ToolCall, ToolMessage


class Finish(BaseException):
    """A tool raises this to end the ask with `value`, once the turn's other calls have run. The router needs it."""

    def __init__(self, value: Any = None) -> None:
        self.value = value


class Execution:
    """One call of the user's function, by the model's choice or by a call intent."""

    def __init__(self, ask_run: AskRun, name: str, args: dict[str, Any]) -> None:
        self.id = next_id()
        self.ask_run = ask_run
        self.call = Call(name, args)
        if ask_run.receipt.turns:
            ask_run.receipt.turns[-1].calls.append(self.call)

    async def approve(self, function: Callable[..., Any]) -> bool:
        context, call = self.ask_run.context, self.call
        if not context.approvals:
            return True
        call.outcome, call.error = "denied", "This call was not approved, so it did not run."
        if not await approved(context, self.ask_run.io, call.name, function, call.args):
            return False
        call.outcome, call.error = "ok", None
        return True

    async def run(self, function: Callable[[], Any], io: IO) -> Any:
        check_cancelled()
        call, failure = self.call, None
        self.notify("tool_start")
        started = time.perf_counter()
        try:
            call.result = await self.ask_run.context.in_tool(self.id).call(io, function)
            return call.result
        except Finish as finish:
            call.result = finish.value
            raise
        except Retry as retry:
            call.outcome, call.error = "retry", str(retry)
            raise
        except BaseException as error:
            call.outcome, call.error, failure = "raised", f"{type(error).__name__}: {_summary(error)}", error
            raise
        finally:
            call.duration = time.perf_counter() - started
            self.notify("tool_end", failure)

    def skip(self) -> None:
        """Observers also learn of the calls that did not run."""
        self.notify("tool_start")
        self.notify("tool_end")

    def notify(self, kind: Kind, error: BaseException | None = None) -> None:
        if self.ask_run.observers:
            notify(self.ask_run.observers, self._event(kind, error))

    async def stream(self, kind: Kind) -> None:
        """Only the ask's own coroutine may call this, as a stream pauses it here."""
        if self.ask_run.context.listener is not None:
            await self.ask_run.context.listener(self._event(kind))

    def _event(self, kind: Kind, error: BaseException | None = None) -> Event:
        return Event(kind, self.id, self.ask_run.id, self.call.name, self.call, self.ask_run.receipt, error)


class _ToolRun(Execution):
    def __init__(self, ask_run: AskRun, asked: ToolCall, recorded: ToolMessage | None) -> None:
        super().__init__(ask_run, asked.name, {})
        self.asked, self.recorded = asked, recorded
        self.function: Callable[[], Any] | None = None
        self.finish: Finish | None = None

    async def prepare(self, tools: Mapping[str, Tool]) -> None:
        call = self.call
        try:
            if call.name not in tools:
                raise Invalid([f"there is no tool `{call.name}`; the tools are: {', '.join(tools) or 'none'}"])
            tool = tools[call.name]
            args, kwargs = self.ask_run.context.validate(tool.bind, self.asked.arguments)
        except Invalid as invalid:
            call.args, call.outcome = self.asked.args, "invalid"
            call.error = "The call did not run:\n" + "\n".join(f"- {problem}" for problem in invalid.problems[:20])
        else:
            call.args = tool.named(args, kwargs)
            if await self.approve(tool.execute):
                self.function = functools.partial(tool.execute, *args, **kwargs)
        await self.stream("tool_start")

    async def execute(self, io: IO) -> ToolMessage:
        call = self.call
        if self.function is not None and self.recorded is not None:
            if self.recorded.outcome == "ok":
                call.result = self.recorded.data
            else:
                call.outcome, call.error = "retry", self.recorded.text
            self.skip()
            return replace(self.recorded, call_id=self.asked.id)
        try:
            if self.function is None:
                self.skip()
            else:
                await self.run(self.function, io)
        except Retry:
            pass
        except Finish as finish:
            self.finish = finish
            return ToolMessage(self.asked.id, call.name, "")
        except Exception as error:
            if isinstance(error, BudgetExceeded):
                raise
            hint = 'to let the model try something else, catch it in the tool and raise Retry("why")'
            if "same thread" in (call.error or ""):  # sqlite3's words, and Django's
                hint = "in a gather or an awaited ask, tools run on other threads: open the connection inside the tool"
            raise ToolFailed(f"the tool `{call.name}` raised {call.error}", hint=hint) from error
        if call.outcome == "ok" or call.outcome == "raised":
            shown = show(call.result, f"the result of the tool `{call.name}`", False, self.ask_run.config.send_secrets)
            return ToolMessage(self.asked.id, call.name, shown.text, shown.data, "ok", shown.attachments)
        text = encodable(call.error or "")
        return ToolMessage(self.asked.id, call.name, text, text if call.outcome == "retry" else None, call.outcome)


async def run_calls(
    ask_run: AskRun, tools: Mapping[str, Tool], state: AskState, recorded: Mapping[int, ToolMessage] | None
) -> None:
    """Run the calls of the last reply. Each result enters the state as soon as its call ends."""
    runs: list[_ToolRun] = []
    parallel = ask_run.context.parallel_tools and len(state.calls) > 1

    async def execute(position: int, io: IO) -> None:
        state.results[position] = await runs[position].execute(io)

    for position, asked in enumerate(state.calls):
        runs.append(run := _ToolRun(ask_run, asked, recorded.get(position) if recorded else None))
        await run.prepare(tools)
        if not parallel:
            await execute(position, ask_run.io)
            await run.stream("tool_end")
    if parallel:
        failures = {}
        with ask_run.io.group() as group:
            for position in range(len(runs)):
                group.start(position, functools.partial(execute, position))
            # A call that has begun may have side effects, so all of them end, and reach the receipt, before one fails.
            for _ in runs:
                done = await group.next()
                if done.error is None:
                    await runs[done.key].stream("tool_end")
                else:
                    failures[done.key] = done.error
        if failures:
            raise failures[min(failures)]
    state.close_calls()
    for run in runs:
        if run.finish is not None:
            raise run.finish


def _summary(error: BaseException) -> str:
    return f"{error.code}: {error.message}" if isinstance(error, NolaError) else str(error)
