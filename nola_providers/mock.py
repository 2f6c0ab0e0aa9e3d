"""A model that follows a script, for tests."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from nola_core import jsontext
from nola_core.concurrency.io import IO
from nola_core.errors import NolaError
from nola_core.models.prices import Price, Usage
from nola_core.models.protocol import Provider, Reply, Request, call_in_time
from nola_core.schema.answers import tagged_form
from nola_core.schema.serialize import plain
from nola_core.values.messages import ToolCall


class Mock(Provider):
    name = "scripted"

    def __init__(self, script: Iterable[Any] | Callable[[Request], Any], tools: bool, price: Price | None) -> None:
        if isinstance(script, str | dict | Reply) or not (callable(script) or isinstance(script, Iterable)):
            raise TypeError("mock_provider takes a list with one item for each request, or a function of the request")
        self.supports = frozenset({"media", "decisions", *(["tools"] if tools else [])})
        self._price = price
        self.requests: list[Request] = []
        self._script = script if callable(script) else list(script)
        self._next = itertools.count().__next__

    def __reduce__(self) -> tuple[Any, ...]:
        return Mock, (self._script, "tools" in self.supports, self._price)

    def pricings(self) -> list[Price | None]:
        return [self._price]

    async def respond(self, request: Request, io: IO) -> Reply:
        self.requests.append(request)
        if callable(self._script):
            item = await call_in_time(self._script, request, io)
        elif (index := self._next()) < len(self._script):
            item = self._script[index]
        else:
            raise NolaError(
                "NOLA3003",
                f"this is request {index + 1} to a mock whose script has {len(self._script)}",
                detail=request.correction or "",
                hint="add an item for each request: a tool turn and a correction each take one",
            )
        if isinstance(item, BaseException) or (isinstance(item, type) and issubclass(item, BaseException)):
            raise item
        if isinstance(item, Reply):
            reply = replace(item)
        elif isinstance(item, str) and request.schema is None:
            reply = Reply(item)
        else:
            answer = item if request.schema is None else tagged_form(request.schema, item)
            reply = Reply(jsontext.dumps(plain(answer, "a mock's answer")))
        if not any(reply.usage):
            # Four characters to a token, so that budgets and receipts have something to count.
            written = len(reply.text) + sum([len(call.arguments) for call in reply.tool_calls])
            reply.usage = Usage(sum([len(message.text) for message in request.transcript]) // 4 + 1, written // 4 + 1)
        reply.pricing = reply.pricing or self._price
        if request.on_text is not None:
            for piece in re.finditer(r"(?s)\S{1,12}\s?|.", reply.text):
                await request.on_text(piece[0])
        return reply


def mock_provider(
    script: Iterable[Any] | Callable[[Request], Any], tools: bool = True, price: Price | None = None
) -> Mock:
    """A model that gives a list's items in turn, or what a function makes of each request. It keeps `.requests`.

    An item is the answer, or `tool_calls(...)`, `raw_text(...)`, a `Reply`, or an exception to raise.
    """
    return Mock(script, tools, price)


def tool_calls(*calls: tuple[str, Any]) -> Reply:
    """A script item that asks for calls, each `(name, args)`. A str for `args` is sent as it is written."""
    return Reply(tool_calls=tuple(ToolCall(name, a if isinstance(a, str) else plain(a, name)) for name, a in calls))


def raw_text(text: str) -> Reply:
    """A script item that is the reply's very text, whatever type was asked for."""
    return Reply(text)
