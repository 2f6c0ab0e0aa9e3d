"""The awaited IO, and the event loops that run async code for a caller who blocks."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from nola_core.concurrency.io import IO, Done, Group, GroupTimeout, Job, Resolvable, check_cancelled, loop_is_running
from nola_core.concurrency.threads import HAS_THREADS
from nola_core.errors import NolaError


class Awaited:
    blocking = False

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if inspect.iscoroutinefunction(function) or not HAS_THREADS:
            result = function(*args, **kwargs)
        else:
            loop = asyncio.get_running_loop()

            async def job(io: IO) -> Any:
                _waiting_loop.set(loop)
                return function(*args, **kwargs)

            with _Tasks() as group:
                group.start_thread(None, job)
                result = (await group.next()).result()
        while isinstance(result, Awaitable):
            if isinstance(result, Resolvable):
                return await result.resolve(self)
            result = await result
        return result

    def group(self) -> Group:
        return _Tasks()


AWAITED: IO = Awaited()


class _Tasks(Group):
    def __init__(self) -> None:
        super().__init__()
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._tasks: set[asyncio.Task[None]] = set()
        self._done: deque[Done] = deque()
        self._waiter: asyncio.Future[None] | None = None

    def start(self, key: Any, job: Job) -> None:
        self._running.append(None)
        task = self._loop.create_task(self._run(key, job, AWAITED))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def post(self, done: Done) -> None:
        self._done.append(done)
        if threading.get_ident() == self._thread:
            self._wake()
        else:
            with contextlib.suppress(RuntimeError):  # The loop has closed, so no one waits.
                self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def next(self, timeout: float | None = None) -> Done:
        if timeout is not None:
            try:
                async with asyncio.timeout(timeout):
                    return await self.next()
            except TimeoutError:
                raise GroupTimeout from None
        while not self._done:
            self._waiter = self._loop.create_future()
            await self._waiter
        return self._done.popleft()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        for task in self._tasks if self.cancelled else ():
            task.cancel()


# Code on background loop n that blocks in its turn gets loop n + 1, so no loop ever waits for itself.
_depth = contextvars.ContextVar("nola_loop_depth", default=0)
_loops: dict[tuple[int, int], asyncio.AbstractEventLoop] = {}
_own = threading.local()
_waiting_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None]
_waiting_loop = contextvars.ContextVar("nola_waiting_loop", default=None)
_SECONDS_BETWEEN_CHECKS = 0.05


def wait_for(awaitable: Awaitable[Any]) -> Any:
    """Block until an awaitable ends, or until no one waits for this thread any more.

    If a loop awaits this thread, it runs there, since the user's connections and locks belong to that loop. Else it
    runs on a lasting loop, so what it opens there is still good the next time.
    """
    depth = max(_depth.get(), getattr(_own, "depth", 0))
    loop = _waiting_loop.get()
    if loop is not None and (loop_is_running() or not loop.is_running()):  # A copy of the context has strayed.
        loop = None

    async def run() -> Done:
        _depth.set(depth if loop else depth + 1)
        _waiting_loop.set(None)
        try:
            return Done(None, await awaitable)
        except BaseException as error:  # SystemExit would otherwise end the loop, and leave the caller waiting.
            return Done(None, error=error)

    if not HAS_THREADS:
        return _without_waiting(run()).result()
    future = asyncio.run_coroutine_threadsafe(run(), loop or _background_loop(depth))
    try:
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future.exception(_SECONDS_BETWEEN_CHECKS)
                break
            check_cancelled()
        return future.result().result()
    finally:
        future.cancel()


def _without_waiting(work: Coroutine[Any, Any, Done]) -> Done:
    """Where there are no threads, async code can run for a caller who blocks only if it never has to wait."""
    try:
        work.send(None)
    except StopIteration as end:
        done: Done = end.value
        return done
    work.close()
    raise cannot_block()


def cannot_block() -> NolaError:
    return NolaError(
        "NOLA3035",
        "a browser has no threads, so a blocking ask cannot wait for async code",
        hint="make the ask in an `async def`; in plain Python, await it",
    )


def _background_loop(depth: int) -> asyncio.AbstractEventLoop:
    key = os.getpid(), depth
    if key not in _loops:
        loop = asyncio.new_event_loop()

        def serve() -> None:
            _own.depth = depth + 1
            loop.run_forever()

        if _loops.setdefault(key, loop) is loop:
            threading.Thread(target=serve, name="nola-loop", daemon=True).start()
        else:
            loop.close()
    return _loops[key]
