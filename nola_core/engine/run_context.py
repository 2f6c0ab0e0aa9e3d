"""What flows down from an intent to everything that runs under it."""

from __future__ import annotations

import contextvars
import functools
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from nola_core.concurrency.io import IO
from nola_core.config.settings import Config
from nola_core.models.protocol import Model
from nola_core.observe.events import Event, Observer

if TYPE_CHECKING:
    from nola_core.engine.approvals import Approval
    from nola_core.engine.budgets import Budget
    from nola_core.engine.scopes import Scope
    from nola_core.values.messages import Message

T = TypeVar("T")


class RunContext(NamedTuple):
    scopes: tuple[Scope, ...] = ()
    """The context of the infer functions that are running, outermost first."""
    model: Model | str | None = None
    params: dict[str, Any] = {}  # noqa: RUF012 - never changed in place
    timeout: float | None = None
    max_turns: int | None = None
    parallel_tools: bool = False
    approvals: tuple[Approval, ...] = ()
    budgets: tuple[Budget, ...] = ()
    blocks_loop: bool = False
    """Whether an event loop stands still until this ends. It is looked into only under a budget."""
    history: list[Message] | None = None
    """The conversation that asks go on from, and add to."""
    listener: Callable[[Event], Awaitable[None]] | None = None
    """Where the events of a stream go."""
    parent: int | None = None
    """The id of the invocation or tool call that this is inside."""
    intent_state: dict[Any, Any] | None = None
    """Made anew for each run of an outermost `gather` or infer function. See `Attempt.intent_state`."""
    main_scope: Scope | None = None
    """In an executor's worker, the module context of the program's entry script."""

    def under(self, options: dict[str, Any]) -> RunContext:
        """The context inside an intent with these options. The nearest setting wins; guards add up."""
        changes = {key: value for key, value in options.items() if key in self._fields}
        if "params" in options:
            changes["params"] = merge_params(self.params, options["params"])
        if "approvals" in options:
            changes["approvals"] = (*options["approvals"], *self.approvals)
        if "budgets" in options:
            changes["budgets"] = (*(budget() for budget in options["budgets"]), *self.budgets)
        return self._replace(**changes)

    def grouped(self) -> RunContext:
        """The context inside a `gather` or an infer function."""
        return self if self.intent_state is not None else self._replace(intent_state={})

    def in_tool(self, parent: int | None) -> RunContext:
        """Context, the conversation and a stream stop at a tool. Settings and guards go on into it."""
        return self._replace(scopes=(), history=None, listener=None, parent=parent)

    async def call(self, io: IO, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the user's function with this context in force."""
        token = current.set(self)
        try:
            return await io.call(function, *args, **kwargs)
        finally:
            current.reset(token)

    def validate(self, parse: Callable[[Any], T], text: Any) -> T:
        """Run what calls the user's validators. One may make an ask, and the guards cover that too."""
        if not (self.budgets or self.approvals):
            return parse(text)
        token = current.set(current.get()._replace(budgets=self.budgets, approvals=self.approvals))
        try:
            return parse(text)
        finally:
            current.reset(token)


current: contextvars.ContextVar[RunContext] = contextvars.ContextVar("nola_run_context", default=RunContext())  # noqa: B039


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

    return (observer(os.environ["NOLA_TRACE"]),)
