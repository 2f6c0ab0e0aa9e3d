"""What observers are told while an intent runs."""

from __future__ import annotations

import contextvars
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from nola_core.observe.receipts import Receipt

Kind = Literal[
    "invocation_start",
    "invocation_end",
    "ask_start",
    "ask_end",
    "request",
    "reply",
    "invalid",
    "fault",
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
    fault             the model's        the Fault, which was retried or fallen back from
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
    tags: Mapping[str, Any] = {}
    """Those of `with_tags`."""


Observer = Callable[[Event], object]

next_id = itertools.count(1).__next__
_observing: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar("nola_observing", default=())
_failed_observers: dict[int, Observer] = {}


def is_observing() -> bool:
    return bool(_observing.get())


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
