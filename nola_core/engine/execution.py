"""One call of the user's function, by the model's choice or by a call intent: its approval, its run and its record."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import Done, Effect, check_cancelled, run_uninterrupted
from nola_core.engine import run_context
from nola_core.engine.approvals import LATER, approved, decide
from nola_core.engine.ask_run import AskRun
from nola_core.errors import Misuse, NolaError, Retry
from nola_core.observe.events import Event, Kind, next_id, notify
from nola_core.observe.receipts import Call

if TYPE_CHECKING:
    from nola_core.durable.steps import CallStep

F = TypeVar("F", bound=Callable[..., Any])
NOT_APPROVED = "This call was not approved, so it did not run."
_DID_NOT_RUN = "This call did not run."


def call_key() -> str:
    """Inside a tool or a call intent's function, a string that differs for every call: an idempotency key.

    Under a journal it is the same each time that call runs.
    """
    key = run_context.current.get().call_key
    if key is None:
        raise Misuse(
            "NOLA3035",
            "call_key() is called outside a tool or a call intent's function",
            hint="run this function through a tool list or call(...), and read the key on the thread that runs it",
        )
    return key


def idempotent(function: F) -> F:
    """Mark a function as safe to run again, so that a journal repeats an interrupted call of it without asking."""
    target = getattr(function, "__func__", function)
    target.__nola_idempotent__ = True  # type: ignore[union-attr]
    return function


class Finish(BaseException):
    """A tool raises this to end the ask with `value`, once the turn's other calls have run. The router needs it."""

    def __init__(self, value: Any = None) -> None:
        self.value = value


class Execution:
    def __init__(self, ask_run: AskRun, name: str, args: dict[str, Any], step: CallStep | None) -> None:
        self.id = next_id()
        self.ask_run, self.step = ask_run, step
        self.call = Call(name, args, outcome="pending", error=_DID_NOT_RUN)
        self.waits = False
        """Whether the call waits in the journal for a decision."""
        self.cancellation: BaseException | None = None
        """What stopped the wait for a function on a thread. Raise it once the call is recorded."""
        self._started = self._on_thread = False
        self._ended: Done | None = None
        ask_run.receipt.add_call(self.call)

    async def approve(self, function: Callable[..., Any]) -> bool:
        """Whether the call may run now. If not, it either was denied or `waits`."""
        context, io, call, step = self.ask_run.context, self.ask_run.io, self.call, self.step
        if step is None and not context.approvals:
            return True
        call.outcome, call.error = "denied", NOT_APPROVED
        if step is None:
            allowed = await approved(context, io, call.name, function, call.args)
        else:
            allowed = await self._approve_in_journal(step, function)
        if allowed or self.waits:
            call.outcome, call.error = "pending", "This call waits for a decision." if self.waits else None
        return allowed

    async def _approve_in_journal(self, step: CallStep, function: Callable[..., Any]) -> bool:
        call, io = self.call, self.ask_run.io
        if step.has_begun:
            self.waits = not step.may_run_again(function)
        else:
            context = self.ask_run.context._replace(place=step.place("approvers"))
            verdict = await decide(context, io, call.name, function, call.args)
            if verdict is False:
                step.deny()
                return False
            self.waits = verdict is LATER and not step.is_approved
        if self.waits:
            step.wait()
        return not self.waits

    def effect(self) -> Effect:
        """The block in which the call runs and is recorded. A cancellation waits for it, and so does a journal."""
        return Effect(self.step.sitting.effects) if self.step else Effect()

    async def run(self, function: Callable[[], Any], io: IO, key: str | None = None) -> Done | None:
        """How the function ended, or None if a cancellation gave up on it. Call this inside `effect()`."""
        call, step = self.call, self.step
        check_cancelled()
        if step is not None:
            await step.begin(function, io)
        context = self.ask_run.context.in_tool(
            self.id, step.call_key if step else key, step.place("body") if step else None
        )
        call.outcome, call.error = "unknown", None
        self.notify("tool_start")
        started = time.perf_counter()
        try:
            if inspect.iscoroutinefunction(function):
                self._started = True
                self._ended = Done(None, await context.call(io, function))
            else:
                self._ended = Done(None, await context.call(io, self._run_sync, function))
        except BaseException as error:
            if not self._started:  # It was cancelled on its way to a thread.
                call.outcome, call.error = "pending", _DID_NOT_RUN
                if step is not None:
                    step.never_started()
                self.notify("tool_end")
                raise
            if not self._on_thread:
                self._ended = Done(None, error=error)
            elif self._ended is None or self._ended.error is not error:
                self.cancellation = error
        ended = self._ended
        call.duration = time.perf_counter() - started
        self.record(ended)
        failed = call.outcome in ("raised", "unknown")
        self.notify("tool_end", (ended.error if ended else self.cancellation) if failed else None)
        return ended

    def _run_sync(self, function: Callable[[], Any]) -> Any:
        """Under `await` this is on another thread, which goes on when the task is cancelled."""
        with Effect():
            check_cancelled()
            if place := run_context.current.get().place:
                place.enter()
            self._started = self._on_thread = True
            try:
                result = run_uninterrupted(function)
            except BaseException as error:
                self._ended = Done(None, error=error)
                raise
            if inspect.isawaitable(result):
                self._on_thread = False
            else:
                self._ended = Done(None, result)
            return result

    def record(self, ended: Done | None) -> None:
        call = self.call
        if ended is None:
            call.error = "This call was still running when the wait for it ended."
        elif ended.error is None or isinstance(ended.error, Finish):
            call.outcome, call.error, call.result = "ok", None, ended.error.value if ended.error else ended.value
        elif isinstance(ended.error, Retry):
            call.outcome, call.error = "retry", str(ended.error)
        elif not isinstance(ended.error, Exception | SystemExit):
            call.outcome, call.error = "unknown", "This call was stopped midway, and may have had its effect."
        else:
            call.outcome, call.error = "raised", f"{type(ended.error).__name__}: {_summary(ended.error)}"
            if self.step is not None:
                self.step.raised(ended.error)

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
        run = self.ask_run
        return Event(kind, self.id, run.id, self.call.name, self.call, run.receipt, error, run.context.tags)


def _summary(error: BaseException) -> str:
    return f"{error.code}: {error.message}" if isinstance(error, NolaError) else str(error)
