"""Requests, replies, and the two ways to implement a model.

`Model` is the protocol for users: one `complete` method, sync or async. `Provider` is the base of our own models and
wrappers, whose one `respond` serves blocking and awaited use alike. Whoever has a model calls it through `respond()`.
"""

from __future__ import annotations

import inspect
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from nola_core.concurrency.io import BLOCKING, IO, GroupTimeout, drive
from nola_core.errors import ModelTimeout, NolaError
from nola_core.models.prices import Pricing, Usage
from nola_core.values.messages import Message, ToolCall, ToolMessage, UserMessage

if TYPE_CHECKING:
    from nola_core.schema.tools import Tool

DEFAULT_TIMEOUT = 300.0

Outcome = Literal["answered", "invalid", "failed"]
"""How an attempt ended: with a valid answer, with NOLA3024, or in any other way."""


class Fault(NamedTuple):
    """A request that failed and was then repeated, or passed to another model."""

    model: str
    error: NolaError
    usage: Usage = Usage()
    """What the host charged for it, if a reply came and was discarded."""
    pricing: Pricing | None = None


def _ignore(fault: Fault) -> None:
    pass


@dataclass(slots=True, eq=False)
class Attempt:
    """One attempt at one ask. All its requests share this, so a wrapper can follow them from first to last.

    An attempt that goes on from earlier tool results, after a retry or from a journal, has them in its first request.
    """

    ask_id: int = 0
    number: int = 1
    model_name: str = "default"
    """The model's name in the config."""
    session: dict[Any, Any] = field(default_factory=dict)
    """Wrappers keep notes here that last as long as the config or the `using` block."""
    intent_state: dict[Any, Any] | None = None
    """Notes that last for one run of the outermost `gather` or infer function around this ask, if there is one."""
    report_fault: Callable[[Fault], None] = _ignore
    """Call this before a request is repeated or passed on. Receipts, observers and budgets learn of it."""
    state: dict[Any, Any] = field(default_factory=dict)
    """Notes that last for this attempt."""
    on_end: list[Callable[[Outcome], None]] = field(default_factory=list)
    """Each is called once, when the attempt ends."""
    ask_state: dict[Any, Any] = field(default_factory=dict)
    """Notes that last for all the attempts of this ask."""
    replies: Mapping[int, Reply] = field(default_factory=dict)
    """This ask's replies so far, by their position in the transcript, whichever model or journal gave them."""

    def close(self) -> None:
        """A receipt keeps this through its request. Drop the references back to the ask, to avoid a cycle."""
        self.report_fault, self.state, self.on_end, self.replies = _ignore, {}, [], {}


@dataclass(slots=True)
class Request:
    """One turn's question. The schema and the tools are the same objects each time, and must not be changed."""

    transcript: tuple[Message, ...]
    system: str = ""
    schema: dict[str, Any] | None = None
    """The answer's JSON Schema, with any type at its root. None asks for plain text."""
    tools: Sequence[Tool] = ()
    params: dict[str, Any] = field(default_factory=dict)
    correction: str | None = None
    """Set when the last message asks the model to answer again, and equal to its text."""
    expects_call: bool = False
    """Whether that correction asks for a tool call, so that the tools must stay on offer."""
    config_system: str | None = None
    """The part of `system` that the config added."""
    needs: frozenset[str] = frozenset()
    """Which of "tools", "media" and "decisions" the model must support."""
    timeout: float = DEFAULT_TIMEOUT
    deadline: float = float("inf")
    """When `timeout` runs out, on `time.monotonic`. A fallback sets it anew for each member."""
    attempt: Attempt = field(default_factory=Attempt, repr=False)
    on_text: Callable[[str | None], Awaitable[None]] | None = field(default=None, repr=False)
    """Set when the ask is streamed. Await it with each new piece of the reply's text, or with None to take back what
    was sent. The engine sends the text itself if a provider sends none."""

    @property
    def prompt(self) -> str:
        """This ask's first user turn."""
        return next(m.text for m in reversed(self.transcript) if isinstance(m, UserMessage) and m.data is not None)

    def time_left(self) -> float:
        """Seconds until the deadline. Raises NOLA3027 once it has passed."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise self.timed_out()
        return left

    def timed_out(self) -> NolaError:
        return ModelTimeout(
            f"the model did not answer within {self.timeout:g} s",
            hint="allow more time with .with_timeout(seconds), or `timeout` in the config",
        )


@dataclass(slots=True)
class Reply:
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage = Usage()
    stop: Literal["end", "length", "refusal"] = "end"
    model: str = ""
    """Who really answered. Left empty, it becomes the model's name."""
    native: dict[str, Any] | None = field(default=None, repr=False)
    """Plain JSON that comes back in the transcript, such as reasoning state."""
    replayed: bool = False
    draft: bool = False
    """The schema was held back so that tools could be called. If the text is no valid answer, the engine asks for one
    without counting a correction."""
    bad_call: str = ""
    """The host's complaint, if it rejected a tool call that the model wrote. The engine sends it as a correction."""
    response_id: str = ""
    dropped_params: tuple[str, ...] = ()
    """The params that were left out of the request, because the model does not take them."""
    pricing: Pricing | None = None
    tool_results: Mapping[int, ToolMessage] | None = field(default=None, repr=False)
    """Recorded results, by the call's position. The engine uses them in place of running those calls."""


class Model(Protocol):
    """A custom provider."""

    @property
    def name(self) -> str: ...

    @property
    def supports(self) -> Collection[str]: ...

    def complete(self, request: Request) -> Reply | Awaitable[Reply]: ...


class Provider:
    """A model written once for blocking and awaited use. Its `respond` must keep to `request.deadline`."""

    name: str = "model"
    supports: Collection[str] = frozenset()

    async def respond(self, request: Request, io: IO) -> Reply:
        raise NotImplementedError

    def why_unsupported(self, request: Request) -> NolaError | None:
        """Why this model cannot take the request, known without sending it."""
        return _missing_support(self, request)

    def pricings(self) -> Sequence[Pricing | None]:
        """The prices of every model that may answer, with None for one that has none. A budget in money needs them."""
        return [None]

    def complete(self, request: Request) -> Reply:
        return drive(respond(self, request, BLOCKING))

    def __repr__(self) -> str:
        return f"<model {self.name}>"


def why_unsupported(model: Model, request: Request) -> NolaError | None:
    return model.why_unsupported(request) if isinstance(model, Provider) else _missing_support(model, request)


def pricings(model: Model) -> Sequence[Pricing | None]:
    return model.pricings() if isinstance(model, Provider) else [getattr(model, "price", None)]


async def respond(model: Model, request: Request, io: IO) -> Reply:
    if isinstance(model, Provider):
        reply = await model.respond(request, io)
    else:
        reply = await call_in_time(model.complete, request, io)
        if not isinstance(reply, Reply):
            raise NolaError(
                "NOLA3003",
                f"the model `{model.name}` returned a {type(reply).__name__}, not a Reply",
                hint="return nola_core.Reply(text=...) from its `complete`",
            )
        reply.pricing = reply.pricing or pricings(model)[0]
    reply.model = reply.model or model.name
    return reply


async def call_in_time(function: Callable[[Request], Any], request: Request, io: IO) -> Any:
    """Call a user's function of the request, and give up on it at the deadline."""
    if io.blocking and request.timeout >= DEFAULT_TIMEOUT and not inspect.iscoroutinefunction(function):
        # Timing out blocking code takes another thread, so do that only if the user set a shorter timeout.
        result = await io.call(function, request)
        request.time_left()
        return result
    async with io.group() as group:
        group.start(None, lambda io: io.call(function, request))
        try:
            done = await group.next(request.time_left())
        except GroupTimeout:
            raise request.timed_out() from None
    return done.result()


def _missing_support(model: Model, request: Request) -> NolaError | None:
    for need in sorted(request.needs):
        if need in model.supports:
            continue
        if need == "decisions":
            return NolaError(
                "NOLA3018",
                f"the model `{model.name}` cannot answer Choice, Scale or Prob",
                hint="ask a decision model such as typesafe(), or ask for a plain Literal or bool",
            )
        return NolaError(
            "NOLA3019",
            f"the model `{model.name}` cannot use {need}",
            hint="pick a model that can, with `ask with NAME` or .with_model(...)",
        )
    return None
