"""An intent: work that has been described and not yet run. This file has what all kinds share."""

from __future__ import annotations

import functools
import math
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn, Self, TypeVar

from nola_core.concurrency.io import BLOCKING, IO, Resolvable, drive
from nola_core.concurrency.jobs import Cleanup
from nola_core.concurrency.threads import loop_is_running
from nola_core.config.settings import is_model
from nola_core.engine import run_context
from nola_core.engine.approvals import Approval, Approver
from nola_core.engine.budgets import Budget, Spending
from nola_core.engine.history import Draft
from nola_core.engine.run_context import NO_RUN, Listener, RunContext
from nola_core.engine.scopes import Scope
from nola_core.engine.workers import check_no_guards_were_left, guard_workers
from nola_core.errors import Misuse, hide_our_frames, worth_retrying
from nola_core.intents.streaming import Stream, stream_of
from nola_core.models.prices import dollars
from nola_core.models.protocol import Model
from nola_core.observe.events import Event, is_observing
from nola_core.options import is_count, is_duration, is_number, require
from nola_core.values.messages import Message

if TYPE_CHECKING:
    import re
    from contextlib import AbstractAsyncContextManager
    from decimal import Decimal

    from nola_core.durable.journalling import Journal
    from nola_core.intents.conversation import Conversation
    from nola_core.intents.examples import Examples

T_co = TypeVar("T_co", covariant=True)
_GUARDS = frozenset({"approvals", "budgets", "journal"})


class _HasAttributes:
    pass


attributes_of: Callable[[object], dict[str, Any]] = vars(_HasAttributes)["__dict__"].__get__
"""What `vars` would give for an intent, if an intent allowed that."""


class Intent(_HasAttributes, Resolvable, Generic[T_co]):
    """Immutable and reusable: `.run()` or `await` runs it again each time, and each method returns a changed copy."""

    _options: dict[str, Any] = {}  # noqa: RUF012 - never changed in place
    _runs_user_code = False
    """Whether the user's own code makes the asks, so that a stream cannot pause it on the consumer's thread."""
    _built_under: RunContext | None = None
    """The guards that were in force when it was built. They apply if it runs where no run is, as on a thread pool."""
    _built_in: tuple[Scope, RunContext] | None = None
    """The infer function that built it, and its settings. Those apply there too, for as long as the function runs."""

    def __init__(self) -> None:
        self._note_where_built()

    def _note_where_built(self) -> None:
        context = run_context.current.get()
        if context.is_guarded:
            self._built_under = NO_RUN.with_guards_of(context)
        if context.scopes:
            self._built_in = context.scopes[-1], context

    def __getstate__(self) -> dict[str, Any]:
        return {**attributes_of(self), "_built_in": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes_of(self).update(state)

    if not TYPE_CHECKING:

        @property
        def __dict__(self):
            """Given an intent that was never run, FastAPI would send its attributes, a model's key among them."""
            raise AttributeError("an intent is not its result: put `ask` before it, or call .run() or await it")

    async def _perform(self, context: RunContext, io: IO) -> T_co:
        """Do the work of this kind of intent, passing what `with_retry` repeats to `_attempts`."""
        raise NotImplementedError

    def _describe(self) -> Any:
        """What tells this intent apart from others that a journalled run starts at the same time."""
        return type(self).__name__

    async def resolve(self, io: IO) -> T_co:
        return await self._within(run_context.current.get(), io)

    def _within(self, outer: RunContext, io: IO, listener: Listener | None = None) -> Awaitable[T_co]:
        context = self._context_under(outer, io)
        if listener is not None:
            context = context._replace(listener=listener)
        if context.place is None and "journal" not in self._options:
            return self._perform(context, io)
        return self._perform_journalled(context, io)

    def _context_under(self, outer: RunContext, io: IO) -> RunContext:
        outer = outer.without_ended()
        if run_context.current.get() is NO_RUN:
            if self._built_in is not None and outer is NO_RUN and not self._built_in[0].ended:
                outer = self._built_in[1].carried_on()
            if self._built_under is not None:
                outer = outer.with_guards_of(self._built_under)
            if outer is NO_RUN:
                check_no_guards_were_left()
        if outer is not NO_RUN and is_observing():  # An observer's ask is no part of what it observes.
            outer = outer._replace(history=None, listener=None, place=None)
        if outer.place is not None:
            outer = outer._replace(place=outer.place.here())
        if outer.budgets and io.blocking and loop_is_running():
            outer = outer._replace(blocks_loop=True)
        if not self._options:
            return outer
        if not _GUARDS.isdisjoint(self._options):
            guard_workers()
        return outer.under(self._options)

    async def _perform_journalled(self, context: RunContext, io: IO) -> T_co:
        async with self._journalling(context, io) as inside:
            return await self._perform(inside, io)

    def _journalling(self, context: RunContext, io: IO) -> AbstractAsyncContextManager[RunContext]:
        from nola_core.durable.journalling import Journalling  # It loads pydantic.

        return Journalling(context, io, self._options.get("journal"), "conversation" in self._options, self._describe)

    async def _attempts(self, attempt: Callable[[RunContext], Awaitable[T_co]], context: RunContext) -> T_co:
        """Make attempts until one succeeds."""
        retries = self._options.get("retries", 0)
        while True:
            inside = context._replace(place=context.place.tracked()) if retries and context.place else context
            try:
                return await (
                    attempt(inside) if inside.history is None else _in_conversation(attempt, inside, inside.history)
                )
            except Exception as error:
                if not retries or not worth_retrying(error):
                    raise
                retries -= 1
                if inside.place is not None:
                    inside.place.prepare_retry()
                if context.listener is not None:
                    await context.listener(Event("reset", context.parent or 0, None, error=error))

    def run(self) -> T_co:
        """Block until it is done. Sync code runs on this thread, and an event loop may be running or not."""
        try:
            return drive(self.resolve(BLOCKING))
        except BaseException as error:
            hide_our_frames(error)
            raise

    def __await__(self) -> Generator[Any, None, T_co]:
        from nola_core.concurrency.asyncio_io import awaited_io

        try:
            return (yield from self.resolve(awaited_io()).__await__())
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
        attributes_of(copy).update(attributes_of(self), **attributes)
        copy._note_where_built()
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
        require(temperature is None or is_number(temperature), "temperature", "a number, 0 or more")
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

    def with_approval(self, fn: Approver, only: Iterable[Any] | None = None) -> Self:
        """Ask `fn(name, args)` before each tool call and call intent under this one. Only `True` lets it run."""
        require(callable(fn), "with_approval", "a function of (name, args)")
        return self._with(approvals=(*self._options.get("approvals", ()), Approval(fn, only)))

    def with_budget(
        self, *, tokens: int | None = None, requests: int | None = None, cost: float | Decimal | None = None
    ) -> Self:
        """Cap what one run of this intent spends, with everything under it. `cost` is in US dollars."""
        counts = [cap for cap in (tokens, requests) if cap is not None]
        valid = (bool(counts) or cost is not None) and all(is_count(cap, 0) for cap in counts)
        require(valid, "with_budget", "tokens=, requests= or cost=, each 0 or more")
        caps = Spending(tokens, requests, None if cost is None else dollars("cost", cost))
        return self._with(budgets=(*self._options.get("budgets", ()), functools.partial(Budget, caps)))

    def with_conversation(self, chat: Conversation, max_tokens: int | None = None) -> Self:
        """Go on from a conversation, and add to it. With `max_tokens`, send only the newest exchanges that fit."""
        require(hasattr(chat, "compact"), "with_conversation", "a Conversation")
        require(max_tokens is None or is_count(max_tokens, 1), "max_tokens", "a whole number, 1 or more")
        return self._with(conversation=chat, history_tokens=max_tokens)

    def with_journal(self, runs: Journal, key: str, volatile: Iterable[str | re.Pattern[str]] = ()) -> Self:
        """Write each reply and call down under `key`. Running the intent again then goes on from where it stopped."""
        require(hasattr(runs, "opener"), "with_journal", 'what journal("runs.db") returns')
        return self._with(journal=runs.opener(key, volatile))

    def with_tags(self, **tags: str | int | float | bool) -> Self:
        """Label the receipts, spans and journal of everything under this intent. Tags are never sent to a model."""
        plain = all(isinstance(value, str | bool) or is_number(value, -math.inf) for value in tags.values())
        require(plain, "with_tags", "strings, numbers and bools")
        return self._with(tags={**self._options.get("tags", {}), **tags})

    def with_examples(self, examples: Iterable[tuple[Any, Any]] | Examples) -> Self:
        """Show an ask worked examples, each `(values, answer)`, as earlier turns."""
        raise _only_for_an_ask("with_examples")

    def with_required(self, *tools: Any) -> Self:
        """Send an ask's answer back if it comes before each of these tools has run."""
        raise _only_for_an_ask("with_required")

    def aside(self) -> Self:
        """Keep this out of the enclosing conversation and stream, as for a triage or a guard."""
        return self._with(history=None, listener=None)

    def detached(self) -> Self:
        """Leave out the context of the infer functions that it is run from."""
        return self._with(scopes=())


async def _in_conversation(
    attempt: Callable[[RunContext], Awaitable[T_co]], context: RunContext, history: list[Message]
) -> T_co:
    """Make one attempt on a copy of the history. If it fails, it adds to the history only if a tool ran in it."""
    draft = Draft(history)

    def keep_finished_calls(error: BaseException) -> None:
        if context.place is None:  # A journal keeps them itself, and its run will add them when it finishes.
            draft.merge(failed=True)

    with Cleanup(keep_finished_calls):
        value = await attempt(context._replace(history=draft))
    draft.merge()
    return value


def _only_for_an_ask(method: str) -> Misuse:
    return Misuse(
        "NOLA3035",
        f"`{method}` is for a single ask, and is not handed down to the asks under another intent",
        hint=f"put it on the ask itself: ask (..`the team for` message: Team).{method}(...)",
    )
