"""Running numbered intents, a limited number at once. A gather and an executor's worker both do it this way."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import AsyncGenerator, Iterable
from typing import Any

from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import Cleanup, Done
from nola_core.engine.history import Draft
from nola_core.engine.run_context import RunContext
from nola_core.errors import BudgetExceeded, ProviderError, nola_errors
from nola_core.intents.base import Intent


async def run_all(
    items: Iterable[tuple[int, Any]], limit: int, context: RunContext, variables: contextvars.Context, io: IO
) -> AsyncGenerator[Done, None]:
    """Yield how each numbered item ended, as it does."""

    # Items that run at once each go on from the same history, and add to it in their own order, so a replay matches.
    drafts: list[Draft] = []

    def merge(error: BaseException | None = None) -> None:
        for draft in drafts:
            draft.merge()

    async def run(intent: Intent[Any], index: int, inside: RunContext, io: IO) -> Any:
        return await intent._within(inside._replace(place=inside.place.item(index)) if inside.place else inside, io)

    running = 0
    with Cleanup(merge):
        async with io.group() as group:
            for index, item in items:
                while group.has_news():  # The input may be slow, and after a failure no further item must start.
                    yield await group.next()
                    running -= 1
                if not isinstance(item, Intent):
                    yield Done(index, item)
                    continue
                inside = context
                if context.history is not None and limit > 1:
                    drafts.append(Draft(context.history))
                    inside = context._replace(history=drafts[-1])
                variables.run(group.start, index, functools.partial(run, item, index, inside))
                running += 1
                if running == limit:
                    yield await group.next()
                    running -= 1
            for _ in range(running):
                yield await group.next()
    merge()


def stops_all(error: BaseException | None, return_exceptions: bool) -> bool:
    if error is None:
        return False
    if not return_exceptions or not isinstance(error, Exception):
        return True
    return any(
        isinstance(e, BudgetExceeded) or (isinstance(e, ProviderError) and e.refused_key) for e in nola_errors(error)
    )
