"""Running async code for a caller who blocks."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
import threading
from collections.abc import Awaitable, Coroutine
from queue import Queue
from typing import Any

from nola_core.concurrency.jobs import Done, check_cancelled
from nola_core.concurrency.threads import HAS_THREADS, loop_is_running
from nola_core.errors import NolaError

# Code on background loop n that blocks in its turn gets loop n + 1, so no loop ever waits for itself.
_depth = contextvars.ContextVar("nola_loop_depth", default=0)
_loops: dict[tuple[int, int], asyncio.AbstractEventLoop] = {}
_own = threading.local()
waiting_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None]
waiting_loop = contextvars.ContextVar("nola_waiting_loop", default=None)
_SECONDS_BETWEEN_CHECKS = 0.05


def wait_for(awaitable: Awaitable[Any]) -> Any:
    """Block until an awaitable ends, or until no one waits for this thread any more.

    If a loop awaits this thread, it runs there, since the user's connections and locks belong to that loop. Else it
    runs on a lasting loop, so what it opens there is still good the next time.
    """
    depth = max(_depth.get(), getattr(_own, "depth", 0))
    loop = waiting_loop.get()
    if loop is not None and (loop_is_running() or not loop.is_running()):  # The context was copied elsewhere.
        loop = None

    async def run() -> Done:
        _depth.set(depth if loop else depth + 1)
        waiting_loop.set(None)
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
        started: Queue[bool] = Queue()

        def serve() -> None:
            _own.depth = depth + 1
            loop.call_soon(started.put, True)
            try:
                loop.run_forever()
            except RuntimeError:  # Under gevent a thread is a greenlet, and shares its real thread's one loop.
                started.put(False)
            loop.close()

        threading.Thread(target=serve, name="nola-loop", daemon=True).start()
        if not started.get():
            raise NolaError(
                "NOLA3035",
                "a blocking ask cannot wait for async code here: under gevent, another event loop is already running",
                hint="make the tool or model a plain function, or await the ask on that loop",
            )
        if _loops.setdefault(key, loop) is not loop:
            loop.call_soon_threadsafe(loop.stop)
    return _loops[key]
