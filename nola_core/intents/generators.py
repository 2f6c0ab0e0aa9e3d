"""A generator that a function returns runs after the function has ended. Its asks keep the settings and guards."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import AsyncGenerator, Generator, Iterator
from typing import Any, TypeVar, cast

from nola_core.engine.run_context import NO_RUN, RunContext, current

T = TypeVar("T")


def keeping_guards(result: T, context: RunContext) -> T:
    """The result as it is, unless it is a generator."""
    if not inspect.isgenerator(result) and not inspect.isasyncgen(result):
        return result

    @contextlib.contextmanager
    def guarded() -> Iterator[None]:
        reader = current.get()
        token = current.set(context.carried_on() if reader is NO_RUN else reader.with_guards_of(context))
        try:
            yield
        finally:
            current.reset(token)

    def items(generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        sent = None
        with contextlib.closing(generator):
            while True:
                try:
                    with guarded():
                        item = generator.send(sent)
                except StopIteration as end:
                    return end.value
                sent = yield item

    async def async_items(generator: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
        sent = None
        async with contextlib.aclosing(generator):
            while True:
                try:
                    with guarded():
                        item = await generator.asend(sent)
                except StopAsyncIteration:
                    return
                sent = yield item

    return cast(T, async_items(result) if inspect.isasyncgen(result) else items(cast(Any, result)))
