"""`gather`: one intent for many. The input is read on the caller's thread, only as fast as there is room."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping, Sized
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from nola_core.batches.running import run_all, stops_all
from nola_core.concurrency.io import IO
from nola_core.config.settings import interceptors
from nola_core.engine import run_context
from nola_core.engine.run_context import RunContext
from nola_core.errors import Misuse, Suspended, hide_our_frames
from nola_core.intents.base import Intent
from nola_core.intents.streaming import Stream
from nola_core.options import is_count, require

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")


class Gather(Intent[list[T]]):
    def __init__(
        self, items: Iterable[Any], limit: int, return_exceptions: bool, progress: bool, executor: Executor | None
    ) -> None:
        super().__init__()
        self._items, self._limit, self._executor = items, limit, executor
        self._return_exceptions, self._progress = return_exceptions, progress
        self._reads: list[None] = []  # Shared with every copy of this intent.

    def _take_items(self) -> Iterator[Any]:
        self._reads.append(None)
        if len(self._reads) > 1 and isinstance(self._items, Iterator):
            raise Misuse(
                "NOLA3035",
                "this gather has already read its iterator, so it cannot run again",
                hint="give gather a list; to retry, put .with_retry(n) on each intent inside it",
            )
        return map(_checked, self._items)

    async def _perform(self, context: RunContext, io: IO) -> list[T]:
        failure: Exception | None = None

        async def attempt(context: RunContext) -> list[T]:
            nonlocal failure
            try:
                async with contextlib.aclosing(self._results(context, contextvars.copy_context(), io)) as results:
                    found = {index: result async for index, result in results}
            except Exception as error:
                if failure is not None and isinstance(self._items, Iterator):
                    raise error from failure  # The retry met a spent iterator. Say why there was one.
                failure = error
                raise
            return [found[index] for index in range(len(found))]

        return await self._attempts(attempt, context.grouped())

    def stream(self) -> Stream[tuple[int, T], list[T]]:  # type: ignore[override]
        """Get `(index, result)` for each item as it ends. Nothing is kept, so there is no `.result`."""
        require("retries" not in self._options, "with_retry", "effect on a streamed gather only on the intents inside")
        outer, variables = run_context.in_force().pinned(), contextvars.copy_context()

        async def results(io: IO) -> AsyncGenerator[tuple[int, Any], None]:
            context = variables.run(self._context_under, outer, io).grouped()
            journalled = context.place is not None or "journal" in self._options
            async with (
                self._journalling(context, io) if journalled else contextlib.nullcontext(context) as inside,
                contextlib.aclosing(self._results(inside, variables, io)) as pairs,
            ):
                async for pair in pairs:
                    yield pair

        return Stream(results)

    async def _results(
        self, context: RunContext, variables: contextvars.Context, io: IO
    ) -> AsyncGenerator[tuple[int, Any], None]:
        items, context = enumerate(self._take_items()), context._replace(listener=None)
        if self._executor is None or interceptors:  # A dry run or a test's ledger would not reach the workers.
            outcomes = run_all(items, self._limit, context, variables, io)
        else:
            from nola_core.batches.executor import run_on

            outcomes = run_on(self._executor, items, self._limit, self._return_exceptions, context, variables, io)
        suspended = None
        with self._progress_bar(context) as advance:
            async with contextlib.aclosing(outcomes):
                async for done in outcomes:
                    if isinstance(done.error, Suspended):  # The other items go on, until they end or wait too.
                        suspended = done.error
                        continue
                    if stops_all(done.error, self._return_exceptions):
                        done.result()
                    advance(done.error is not None)
                    if done.error is not None:
                        hide_our_frames(done.error)
                    yield done.key, done.value if done.error is None else done.error
        if suspended is not None:
            raise suspended

    def _progress_bar(self, context: RunContext) -> contextlib.AbstractContextManager[Callable[[bool], None]]:
        total = len(self._items) if isinstance(self._items, Sized) else None
        if run_context.console():
            from nola_core.observe.trace import gathering

            return gathering(context.parent, total)
        if not self._progress:
            return contextlib.nullcontext(lambda failed: None)
        from nola_core.observe.progress import progress_bar

        return progress_bar(total)


def _checked(item: Any) -> Any:
    if isinstance(item, CoroutineType):  # It would pass for a finished value.
        item.close()
        raise Misuse(
            "NOLA3035",
            f"gather got a coroutine of `{item.__name__}`, not an intent",
            hint=f"make it an infer function, or write call({item.__name__}, ...)",
        )
    return item


@overload
def gather(
    intents: Iterable[Intent[T]],
    limit: int = 64,
    return_exceptions: Literal[False] = False,
    progress: bool = False,
    executor: Executor | None = None,
) -> Gather[T]: ...
@overload
def gather(
    intents: Iterable[Intent[T]],
    limit: int = 64,
    return_exceptions: bool = False,
    progress: bool = False,
    executor: Executor | None = None,
) -> Gather[T | Exception]: ...
@overload
def gather(
    intents: Iterable[Any],
    limit: int = 64,
    return_exceptions: bool = False,
    progress: bool = False,
    executor: Executor | None = None,
) -> Gather[Any]: ...
def gather(
    intents: Iterable[Any],
    limit: int = 64,
    return_exceptions: bool = False,
    progress: bool = False,
    executor: Executor | None = None,
) -> Gather[Any]:
    """Run many intents, at most `limit` at once. Results come in order, and finished values pass through."""
    require(isinstance(intents, Iterable) and not isinstance(intents, str), "gather", "one list or iterator of intents")
    require(not isinstance(intents, Mapping), "gather", "a list of intents; for a dict, its .values()")
    require(is_count(limit, 1), "limit", "a whole number, 1 or more; the intents go in one list")
    return Gather(intents, limit, return_exceptions, progress, executor)
