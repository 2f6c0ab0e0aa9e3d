"""The IO of awaited use."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import signal
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from nola_core.concurrency import io
from nola_core.concurrency.bridge import waiting_loop
from nola_core.concurrency.io import IO, Group, GroupTimeout, Job, Resolvable
from nola_core.concurrency.jobs import Done
from nola_core.concurrency.threads import HAS_THREADS, loop_is_running
from nola_core.errors import Misuse


class Awaited:
    blocking = False

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if inspect.iscoroutinefunction(function) or not HAS_THREADS:
            result = function(*args, **kwargs)
        else:
            loop = asyncio.get_running_loop()

            async def job(_: IO) -> Any:
                waiting_loop.set(loop)
                return function(*args, **kwargs)

            async with _Tasks() as group:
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


def awaited_io() -> IO:
    if not loop_is_running():
        raise Misuse(
            "NOLA3035",
            "an intent can be awaited only under asyncio, and no asyncio loop is running",
            hint="under trio, write: await trio.to_thread.run_sync(intent.run)",
        )
    return AWAITED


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

    def has_news(self) -> bool:
        return bool(self._done)

    def _cancel(self) -> None:
        super()._cancel()
        for task in self._tasks if self.cancelled else ():
            task.cancel()

    async def _wait_for_effects(self) -> None:
        """The loop goes on meanwhile. A second cancellation ends the wait."""
        if asyncio._get_running_loop() is not self._loop:  # The garbage collector is closing a coroutine.
            return
        # anyio, and so Starlette, repeats a cancellation on each turn of the loop, which would pass for a second one.
        anyio = sys.modules.get("anyio")
        try:
            with anyio.CancelScope(shield=True) if anyio else contextlib.nullcontext():
                for pause in io.pauses(io.GRACE_SECONDS):
                    if not (self.effects or self._tasks) or _interrupted():
                        return
                    await asyncio.sleep(pause)
        finally:
            for task in self._tasks:
                task.cancel()


def _interrupted() -> bool:
    """Whether Ctrl-C was pressed. `asyncio.run` turns that into a cancellation, and only its handler knows."""
    runner = getattr(getattr(signal.getsignal(signal.SIGINT), "func", None), "__self__", None)
    return bool(getattr(runner, "_interrupt_count", 0))
