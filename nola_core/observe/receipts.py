"""What an ask leaves behind: events as it runs, and a receipt at its end."""

from __future__ import annotations

import contextvars
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from nola_core.diagnostic import printable
from nola_core.models.protocol import Request, Usage


@dataclass(slots=True)
class Call:
    """One call of a tool or of a call intent's function. Unless `outcome` is "ok", `error` says what went wrong."""

    name: str
    args: dict[str, Any]
    result: Any = None
    duration: float = 0.0
    outcome: Literal["ok", "retry", "invalid", "denied", "raised"] = "ok"
    error: str | None = None


class Turn(NamedTuple):
    """One reply, and the calls that ran because of it."""

    model: str
    usage: Usage
    calls: list[Call]
    replayed: bool = False


@dataclass(eq=False)
class Receipt:
    """The record of one ask, over all its attempts. `site` is `path:line`, and durations are in seconds."""

    site: str
    prompt: str = ""
    turns: list[Turn] = field(default_factory=list)
    duration: float = 0.0
    value: Any = None
    error: BaseException | None = None
    _first: Request | str = field(default="", repr=False)

    @property
    def fingerprint(self) -> str:
        """That of the first request, as a ledger has it. Empty if the ask needed no request."""
        if isinstance(self._first, Request):
            from nola_core.models.fingerprint import fingerprint

            self._first = fingerprint(self._first)
        return self._first

    @property
    def model(self) -> str | None:
        """Who gave the last reply."""
        return self.turns[-1].model if self.turns else None

    @property
    def replayed(self) -> bool:
        return bool(self.turns) and all(turn.replayed for turn in self.turns)

    @property
    def usage(self) -> Usage:
        return Usage(*map(sum, zip(*(turn.usage for turn in self.turns), strict=True)))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_first": self.fingerprint}

    def __str__(self) -> str:
        usage = self.usage
        source = f"{self.model or 'no model'}{', replayed' if self.replayed else ''}"
        lines = [f"ask at {self.site} ({source})", *(f"  | {line}" for line in self.prompt.splitlines())]
        for call in (call for turn in self.turns for call in turn.calls):
            args = ", ".join(f"{name}={value!r}" for name, value in call.args.items())
            lines.append(f"  {call.name}({args}) -> {call.error or repr(call.result)}")
        lines.append(f"  = {self.value!r}" if self.error is None else f"  failed: {self.error!r}")
        lines.append(f"  {usage.input_tokens} tokens in, {usage.output_tokens} out, {self.duration:.2f} s")
        return printable("\n".join(lines))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


Kind = Literal[
    "invocation_start",
    "invocation_end",
    "ask_start",
    "ask_end",
    "request",
    "reply",
    "invalid",
    "tool_start",
    "tool_end",
    "text",
    "partial",
    "reset",
]


class Event(NamedTuple):
    """Something that happened in an invocation, an ask or a tool call, which `id` names within this process.

    kind              name               value
    invocation_start  the function's     None
    invocation_end    the function's     its result
    ask_start         the ask's words    None
    request           the model's        the Request
    text, partial     the ask's words    new text; the answer so far (only while the ask is streamed)
    reply             the model's        the Reply
    invalid           the ask's words    the problems with the answer, as a list of str
    reset             the ask's words    None: what was streamed so far is void
    tool_start, _end  the tool's         the Call
    ask_end           the ask's words    the answer
    """

    kind: Kind
    id: int
    parent: int | None
    name: str = ""
    value: Any = None
    receipt: Receipt | None = None
    error: BaseException | None = None


Observer = Callable[[Event], object]

next_id = itertools.count(1).__next__
_observing: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar("nola_observing", default=())
_failed_observers: dict[int, Observer] = {}


def notify(observers: Sequence[Observer], event: Event) -> None:
    for observer in observers:
        busy = _observing.get()
        if id(observer) in busy:  # It made this ask itself, and would make another on hearing of it.
            continue
        token = _observing.set((*busy, id(observer)))
        try:
            observer(event)
        except Exception:
            if id(observer) not in _failed_observers:
                import logging

                _failed_observers[id(observer)] = observer
                logging.getLogger("nola").exception("an observer raised; its later errors are not logged")
        finally:
            _observing.reset(token)
