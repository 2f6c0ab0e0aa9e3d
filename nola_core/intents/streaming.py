"""`stream()`: the same engine, with a listener in its context."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import threading
import types
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Any, Generic, Self, TypeVar

from nola_core.concurrency.io import BLOCKING, IO, closing_at_once, drive
from nola_core.concurrency.jobs import Done, check_cancelled
from nola_core.engine import run_context
from nola_core.engine.run_context import Listener, RunContext
from nola_core.errors import Misuse, hide_our_frames
from nola_core.observe.events import Event

E_co = TypeVar("E_co", covariant=True)
T_co = TypeVar("T_co", covariant=True)


class Stream(Generic[E_co, T_co]):
    """Read it once, by `for` or `async for`. `close()`, `aclose()` or leaving the loop cancels what is left.

    Its source yields the events and, if it has a result, a `Done` last.
    """

    def __init__(self, source: Callable[[IO], AsyncGenerator[Any, None]]) -> None:
        self._source = source
        self._events: AsyncGenerator[Any, None] | None = None
        self._blocking = True
        self._closed = self._in_block = False
        self._end: Done | None = None
        self._busy = threading.Lock()  # Held by whoever is reading or closing the source.
        self._wake: Callable[[], object] | None = None

    @property
    def result(self) -> T_co:
        """The validated answer. If events are left and no `async for` has begun, this blocks until they are over."""
        if self._blocking:
            for _event in self:
                pass
        if self._end is None:
            raise Misuse(
                "NOLA3035", "this stream has no result", hint="read a single ask's stream to its end, then its .result"
            )
        result: T_co = self._end.result()
        return result

    async def _next(self, io: IO) -> Any:
        if self._closed or not self._busy.acquire(blocking=False):
            if self._closed:
                raise StopAsyncIteration
            raise Misuse("NOLA3035", "this stream is already being read", hint="read it in one place at a time")
        try:
            if self._events is None:
                self._events, self._blocking = self._source(io), io.blocking
            event = await (anext(self._events) if io.blocking else self._unless_closed(anext(self._events)))
        except StopAsyncIteration:
            raise
        except Exception as error:
            self._end = Done(None, error=error)
            raise
        finally:
            self._busy.release()
        if isinstance(event, Done):
            self._end, self._closed = event, True
        if self._closed:
            await self.aclose()
            raise StopAsyncIteration
        return event

    async def _unless_closed(self, event: Awaitable[Any]) -> Any:
        """Another task or thread may close the stream while its reader waits."""
        import asyncio

        def expire() -> None:
            if self._wake is wake and not scope.expired():
                scope.reschedule(0)

        wake = self._wake = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, expire)
        try:
            async with asyncio.timeout(None) as scope:
                return await event
        except TimeoutError:
            if not scope.expired():
                raise
        finally:
            self._wake = None

    def __next__(self) -> E_co:
        try:
            event: E_co = drive(self._next(BLOCKING))
        except StopAsyncIteration:
            raise StopIteration from None
        except Exception as error:
            hide_our_frames(error)
            raise
        return event

    async def __anext__(self) -> E_co:
        from nola_core.concurrency.asyncio_io import awaited_io

        try:
            event: E_co = await self._next(awaited_io())
        except Exception as error:
            hide_our_frames(error)
            raise
        return event

    # A loop gets an iterator of its own, which it drops when it is left. That is what cancels the stream.
    def __iter__(self) -> Iterator[E_co]:
        return _Loop(self)

    def __aiter__(self) -> AsyncIterator[E_co]:
        return _Loop(self)

    async def aclose(self) -> None:
        self._closed = True
        if self._busy.acquire(blocking=False):
            try:
                if self._events is not None:
                    await self._events.aclose()
            finally:
                self._busy.release()
        elif (wake := self._wake) is not None:  # The reader closes the source, as soon as it wakes.
            with contextlib.suppress(RuntimeError):  # Its loop has closed.
                wake()

    def close(self) -> None:
        self._close(at_once=not self._blocking)

    def _close(self, at_once: bool) -> None:
        token = closing_at_once.set(at_once)
        try:
            drive(self.aclose())
        finally:
            closing_at_once.reset(token)

    def __enter__(self) -> Self:
        self._in_block = True
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._close(at_once=not self._blocking or isinstance(error, KeyboardInterrupt))

    async def __aenter__(self) -> Self:
        self._in_block = True
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _Loop(Generic[E_co]):
    def __init__(self, stream: Stream[E_co, Any]) -> None:
        self._stream = stream

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> E_co:
        try:
            return next(self._stream)
        except Exception as error:
            hide_our_frames(error)
            raise

    def __anext__(self) -> Awaitable[E_co]:
        return anext(self._stream)

    def __del__(self) -> None:
        if self._stream._in_block:  # Its exit closes the stream, and unlike this it can wait for a running tool.
            self._stream._closed = True
        else:
            self._stream.close()


def stream_of(run: Callable[[RunContext, IO, Listener], Awaitable[T_co]], pausable: bool) -> Stream[Event, T_co]:
    """The stream of an intent's run. It is `pausable` if none of the user's frames stand between its events."""
    variables, context = contextvars.copy_context(), run_context.in_force().pinned()

    async def paused(io: IO) -> AsyncGenerator[Any, None]:
        """The ask runs on the consumer's thread, and stands still between events."""
        work = run(context, io, _pause).__await__()
        try:
            while True:
                yield variables.run(work.send, None)
        except StopIteration as end:
            yield Done(None, end.value)
        finally:
            variables.run(work.close)

    async def alongside(io: IO) -> AsyncGenerator[Any, None]:
        """The intent runs as a task or on a thread, and posts its events."""

        async def post(event: Event) -> None:
            check_cancelled()
            group.post(Done("event", event))

        async def work(io: IO) -> T_co:
            return await run(context, io, post)

        async with io.group() as group:
            variables.run(group.start, "end", work)
            while (done := await group.next()).key == "event":
                yield done.value
        yield Done(None, done.result())

    return Stream(lambda io: paused(io) if io.blocking and pausable else alongside(io))


@types.coroutine
def _pause(event: Event) -> Generator[Event, None, None]:
    yield event
