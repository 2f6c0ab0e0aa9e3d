"""What flows down from an intent to everything that runs under it.

It lives in a context variable, so a task that user code starts takes it along. Settings and guards then go on with
that task. Context, the conversation and the stream belong to an infer function, and end when it does.
"""

from __future__ import annotations

import contextvars
import functools
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from nola_core.concurrency.io import IO
from nola_core.config.settings import Config, secrets_to_send
from nola_core.models.protocol import Model
from nola_core.observe.events import Event, Observer

if TYPE_CHECKING:
    from nola_core.durable.places import Place
    from nola_core.engine.approvals import Approval
    from nola_core.engine.budgets import Budget
    from nola_core.engine.scopes import Scope
    from nola_core.values.messages import Message

T = TypeVar("T")
Listener = Callable[[Event], Awaitable[None]]


class RunContext(NamedTuple):
    scopes: tuple[Scope, ...] = ()
    """The context of the infer functions that are running, outermost first."""
    model: Model | str | None = None
    params: dict[str, Any] = {}  # noqa: RUF012 - never changed in place
    tags: dict[str, Any] = {}  # noqa: RUF012 - never changed in place
    timeout: float | None = None
    max_turns: int | None = None
    parallel_tools: bool = False
    approvals: tuple[Approval, ...] = ()
    budgets: tuple[Budget, ...] = ()
    blocks_loop: bool = False
    """Whether this is blocking code on an event loop's thread. It is worked out only under a budget."""
    history: list[Message] | None = None
    """The conversation that asks go on from, and add to."""
    history_tokens: int | None = None
    """How much of it may be sent."""
    listener: Listener | None = None
    """Where the events of a stream go."""
    parent: int | None = None
    """The id of the invocation or tool call that this is inside."""
    call_key: str | None = None
    """What `call_key()` gives in the tool or call intent's function that this is inside."""
    place: Place | None = None
    """Where this stands in a journalled run."""
    intent_state: dict[Any, Any] | None = None
    """Made anew for each run of an outermost `gather` or infer function. See `Attempt.intent_state`."""
    evaluating: bool = False
    """Set under `evaluate`, where a worked example that equals the case is left out."""
    main_scope: Scope | None = None
    """In an executor's worker, the module context of the program's entry script."""

    def under(self, options: dict[str, Any]) -> RunContext:
        """The context inside an intent with these options. The nearest setting wins; guards add up."""
        changes = {key: value for key, value in options.items() if key in self._fields}
        if "params" in options:
            changes["params"] = merge_params(self.params, options["params"])
        if "tags" in options:
            changes["tags"] = {**self.tags, **options["tags"]}
        if "approvals" in options:
            changes["approvals"] = (*options["approvals"], *self.approvals)
        if "budgets" in options:
            changes["budgets"] = (*(budget() for budget in options["budgets"]), *self.budgets)
        if "conversation" in options:
            changes["history"] = options["conversation"].messages
        return self._replace(**changes)

    @property
    def is_guarded(self) -> bool:
        return bool(self.approvals or self.budgets or self.place)

    def with_guards_of(self, other: RunContext) -> RunContext:
        """This context, with the other's approvals, budgets and journal added."""
        return self._replace(
            approvals=tuple(dict.fromkeys((*self.approvals, *other.approvals))),
            budgets=tuple(dict.fromkeys((*self.budgets, *other.budgets))),
            place=self.place or other.place,
        )

    def without_ended(self) -> RunContext:
        """Without what belonged to infer functions that have returned since."""
        for scope in self.scopes:
            if scope.ended:
                running = tuple(each for each in self.scopes if not each.ended)
                return self._replace(scopes=running, history=None, listener=None, intent_state=None)
        return self

    def carried_on(self) -> RunContext:
        """The settings and guards alone, for work that goes on outside the function."""
        return self._replace(scopes=(), history=None, listener=None, blocks_loop=False)

    def grouped(self) -> RunContext:
        """The context inside a `gather` or an infer function."""
        return self if self.intent_state is not None else self._replace(intent_state={})

    def pinned(self) -> RunContext:
        """For a stream, which starts here and now, though it may be read after its infer function has returned."""
        return self._replace(scopes=tuple(scope.pinned() for scope in self.scopes))

    def in_tool(self, parent: int | None, call_key: str | None = None, place: Place | None = None) -> RunContext:
        """Context, the conversation and a stream stop at a tool. Settings and guards go on into it."""
        call_key = call_key or os.urandom(16).hex()
        return self._replace(scopes=(), history=None, listener=None, parent=parent, call_key=call_key, place=place)

    async def call(self, io: IO, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the user's function with this context in force."""
        token = current.set(self)
        try:
            return await io.call(function, *args, **kwargs)
        finally:
            current.reset(token)

    def validate(self, parse: Callable[[Any], T], text: Any, place: Place | None = None) -> T:
        """Run what calls the user's validators. An ask that one makes is an aside, with these settings and guards."""
        token = current.set(self._replace(history=None, listener=None, place=place))
        try:
            return parse(text)
        finally:
            current.reset(token)


NO_RUN = RunContext()
current = contextvars.ContextVar("nola_run_context", default=NO_RUN)


def in_force() -> RunContext:
    return current.get().without_ended()


def merge_params(outer: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    merged = {**outer, **inner}
    if "provider_options" in outer and "provider_options" in inner:
        merged["provider_options"] = {**outer["provider_options"], **inner["provider_options"]}
    return merged


def observers_of(config: Config) -> tuple[Observer, ...]:
    return config.observers + console()


@functools.cache
def console() -> tuple[Observer, ...]:
    """`nola console` watches a program by naming a folder for its trace in the environment."""
    if not os.environ.get("NOLA_TRACE"):
        return ()
    from nola_core.observe.trace import observer

    return (observer(os.environ["NOLA_TRACE"], secrets_to_send),)
