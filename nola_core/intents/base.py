"""An intent: work that has been described and not yet run. This file has what all kinds share."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn, Self, TypeVar

from nola_core.concurrency.io import BLOCKING, IO, Resolvable, drive
from nola_core.concurrency.threads import loop_is_running
from nola_core.config.settings import is_count, is_duration, is_model
from nola_core.engine import run_context
from nola_core.engine.approvals import Approval
from nola_core.engine.budgets import Budget
from nola_core.engine.run_context import RunContext
from nola_core.engine.state import through_last_call
from nola_core.errors import Misuse, hide_our_frames, nola_errors
from nola_core.intents.streaming import Stream, stream_of
from nola_core.models.protocol import Model
from nola_core.observe.events import Event
from nola_core.values.messages import Message

if TYPE_CHECKING:
    from nola_core.values.conversation import Conversation

T_co = TypeVar("T_co", covariant=True)


class Intent(Resolvable, Generic[T_co]):
    """Immutable and reusable: `.run()` or `await` runs it again each time, and each method returns a changed copy."""

    _options: dict[str, Any] = {}  # noqa: RUF012 - never changed in place
    _runs_user_code = False
    """Whether the user's own code makes the asks, so that a stream cannot pause it on the consumer's thread."""

    async def _perform(self, context: RunContext, io: IO) -> T_co:
        """Do the work of this kind of intent, passing what `with_retry` repeats to `_attempts`."""
        raise NotImplementedError

    async def resolve(self, io: IO) -> T_co:
        return await self._within(run_context.current.get(), io)

    def _within(self, outer: RunContext, io: IO) -> Awaitable[T_co]:
        if outer.budgets and io.blocking and loop_is_running():
            outer = outer._replace(blocks_loop=True)
        return self._perform(outer.under(self._options) if self._options else outer, io)

    def _history(self, context: RunContext) -> list[Message] | None:
        chat: Conversation | None = self._options.get("conversation")
        return context.history if chat is None else chat.messages

    async def _attempts(self, attempt: Callable[[RunContext], Awaitable[T_co]], context: RunContext) -> T_co:
        """Make attempts until one succeeds. One that fails adds to a conversation only if a tool ran in it."""
        history = self._history(context)
        retries = self._options.get("retries", 0)
        while True:
            known = len(history or ())
            draft = None if history is None else history[:known]
            try:
                value = await attempt(context if draft is None else context._replace(history=draft))
            except BaseException as error:
                if history is not None and draft is not None:
                    history += through_last_call(draft[known:])
                if not retries or not _worth_retrying(error):
                    raise
                retries -= 1
                if context.listener is not None:
                    await context.listener(Event("reset", context.parent or 0, None, error=error))
            else:
                if history is not None and draft is not None:
                    history += draft[known:]
                return value

    def run(self) -> T_co:
        """Block until it is done. Sync code runs on this thread, and an event loop may be running or not."""
        try:
            return drive(self.resolve(BLOCKING))
        except BaseException as error:
            hide_our_frames(error)
            raise

    def __await__(self) -> Generator[Any, None, T_co]:
        from nola_core.concurrency.asyncio_io import AWAITED

        try:
            return (yield from self.resolve(AWAITED).__await__())
        except Exception as error:
            hide_our_frames(error)
            raise

    def stream(self) -> Stream[Event, T_co]:
        """Run it, and get its events by `for` or `async for`. Afterwards the answer is the stream's `.result`."""
        return stream_of(self._within, pausable=not self._runs_user_code)

    def __bool__(self) -> NoReturn:
        raise Misuse(
            "NOLA3035",
            "an intent is neither true nor false until it has run",
            hint="put `ask` before it; in plain Python, call .run() or await it",
        )

    def _changed(self, **attributes: Any) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **attributes)
        return copy

    def _with(self, **options: Any) -> Self:
        return self._changed(_options={**self._options, **options})

    def with_model(self, name_or_model: str | Model) -> Self:
        """For this intent and all asks under it. The config's `force_model` beats it."""
        require(isinstance(name_or_model, str) or is_model(name_or_model), "with_model", "a model or its name")
        return self._with(model=name_or_model)

    def with_params(
        self,
        *,
        temperature: float | None = None,
        max_output_tokens: int | None = None,
        reasoning: Literal["low", "medium", "high"] | None = None,
        provider_options: Mapping[str, Any] | None = None,
    ) -> Self:
        """Sent to the vendor, and only when set. The nearest wins, and `provider_options` merge by key."""
        require(temperature in (None, 0) or is_duration(temperature), "temperature", "a number, 0 or more")
        require(max_output_tokens is None or is_count(max_output_tokens, 1), "max_output_tokens", "1 or more")
        require(reasoning in (None, "low", "medium", "high"), "reasoning", '"low", "medium" or "high"')
        require(isinstance(provider_options, Mapping | None), "provider_options", "a mapping")
        given = {
            "temperature": temperature,
            "max_output_tokens": max_output_tokens,
            "reasoning": reasoning,
            "provider_options": dict(provider_options) if provider_options else None,
        }
        params = {key: value for key, value in given.items() if value is not None}
        return self._with(params=run_context.merge_params(self._options.get("params", {}), params))

    def with_retry(self, n: int) -> Self:
        """Make up to `n` more attempts. An ask goes on from its last tool result; any other intent starts again."""
        require(is_count(n, 0), "with_retry", "a whole number, 0 or more")
        return self._with(retries=n)

    def with_timeout(self, seconds: float) -> Self:
        """Limit each model's round trip, its retries included. Tools are never interrupted."""
        require(is_duration(seconds), "with_timeout", "a number of seconds above 0")
        return self._with(timeout=seconds)

    def with_max_turns(self, n: int) -> Self:
        require(is_count(n, 1), "with_max_turns", "a whole number, 1 or more")
        return self._with(max_turns=n)

    def with_parallel_tools(self) -> Self:
        """Run the calls of one turn at once. Their results still go back in the order listed."""
        return self._with(parallel_tools=True)

    def with_approval(
        self, fn: Callable[[str, dict[str, Any]], bool | Awaitable[bool]], only: Iterable[Any] | None = None
    ) -> Self:
        """Ask `fn(name, args)` before each tool call and call intent under this one. Only `True` lets it run."""
        require(callable(fn), "with_approval", "a function of (name, args)")
        return self._with(approvals=(*self._options.get("approvals", ()), Approval(fn, only)))

    def with_budget(self, *, tokens: int | None = None, requests: int | None = None) -> Self:
        """Cap what one run of this intent spends, with everything under it. It is checked before each request."""
        caps = [cap for cap in (tokens, requests) if cap is not None]
        require(bool(caps) and all(is_count(cap, 0) for cap in caps), "with_budget", "tokens= or requests=, 0 or more")
        return self._with(budgets=(*self._options.get("budgets", ()), functools.partial(Budget, tokens, requests)))

    def with_conversation(self, chat: Conversation) -> Self:
        """Go on from a conversation and, on success, add to it."""
        from nola_core.values.conversation import Conversation

        require(isinstance(chat, Conversation), "with_conversation", "a Conversation")
        return self._with(conversation=chat)

    def detached(self) -> Self:
        """Leave out the context of the infer functions that it is run from."""
        return self._with(scopes=())


def _worth_retrying(error: BaseException) -> bool:
    return isinstance(error, Exception) and all(inner.worth_retrying for inner in nola_errors(error))


class BadOption(Misuse, ValueError):
    """NOLA3035, for an argument that is out of range."""


def require(holds: bool, option: str, wanted: str) -> None:
    if not holds:
        raise BadOption("NOLA3035", f"the value given to `{option}` is not valid", hint=f"it takes {wanted}")
