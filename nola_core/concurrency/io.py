"""How one body of `async def` code serves both blocking and awaited use.

The engine and every provider wait only through an `IO`. The blocking one, here, never suspends, so `drive` runs such
code to its end with no event loop and no thread. The awaited one is in `asyncio_io.py`. That and `bridge.py`
import asyncio, so they are loaded only when they are needed.
"""

from __future__ import annotations

import contextvars
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from queue import Empty, SimpleQueue
from typing import Any, Protocol, Self, TypeVar

from nola_core.concurrency import threads
from nola_core.concurrency.jobs import Cancellable, Cancelled, Done, check_cancelled

T = TypeVar("T")
Job = Callable[["IO"], Coroutine[Any, Any, Any]]

GRACE_SECONDS = 30.0
"""How long a cancellation waits for a function that is already running."""
closing_at_once = contextvars.ContextVar("nola_closing_at_once", default=False)
"""Set where nothing may wait: after Ctrl-C, and while sync code closes an awaited stream."""


def pauses(seconds: float) -> Iterator[float]:
    """How long to sleep between looks at something that others will change, until this much time has passed."""
    pause, end = 0.0005, time.monotonic() + seconds
    while time.monotonic() < end:
        yield pause
        pause = min(pause * 2, 0.05)


class Resolvable:
    """Awaitable work that can also run on any IO, with no event loop of its own: an intent."""

    __slots__ = ()

    async def resolve(self, io: IO) -> Any:
        raise NotImplementedError


class Group(Cancellable):
    """Jobs that run at once, each in a copy of the starter's context. Leaving the block cancels those still running.

    A task is cancelled outright. A thread cannot be, so it stops at its next `check_cancelled`. `async with` then waits
    for each `Effect` that is under way; a plain `with` does not.
    """

    def __init__(self) -> None:
        super().__init__()
        self._running: list[None] = []  # A count that threads can change without a lock.

    def start(self, key: Any, job: Job) -> None:
        raise NotImplementedError

    def start_thread(self, key: Any, job: Job) -> None:
        self._running.append(None)
        context = contextvars.copy_context()
        threads.start(lambda: context.run(drive, self._run(key, job, BLOCKING)))

    def post(self, done: Done) -> None:
        """Hand something to `next`, from any thread."""
        raise NotImplementedError

    async def next(self, timeout: float | None = None) -> Done:
        """Wait for the next job to end. Raises `GroupTimeout` if the timeout comes first."""
        raise NotImplementedError

    def has_news(self) -> bool:
        """Whether `next` would return at once."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancel()
        self.given_up = True

    def _cancel(self) -> None:
        self.cancelled = bool(self._running)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._cancel()
        if not self.cancelled or closing_at_once.get():
            self.given_up = True
            return
        try:
            if not isinstance(error, KeyboardInterrupt):
                await self._wait_for_effects()
        finally:
            self.given_up = True
            for cleanup in reversed(list(self.cleanups)):
                cleanup.run(Cancelled())

    async def _wait_for_effects(self) -> None:
        for pause in pauses(GRACE_SECONDS):
            if not self.effects:
                return
            time.sleep(pause)

    async def _run(self, key: Any, job: Job, io: IO) -> None:
        membership = self.enter_job()
        try:
            done = Done(key, await job(io))
        except BaseException as error:  # The starter raises it, on its own thread.
            done = Done(key, error=error)
        membership.end()
        self._running.pop()
        if not self.cancelled:
            self.post(done)


class GroupTimeout(Exception):
    """No job of a group ended in time."""


class IO(Protocol):
    blocking: bool

    async def sleep(self, seconds: float) -> None: ...

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the user's function, sync or async, and wait for its result if that is awaitable."""

    def group(self) -> Group: ...


class Blocking:
    blocking = True

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
        check_cancelled()

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        while isinstance(result, Awaitable):
            if isinstance(result, Resolvable):
                return await result.resolve(self)
            from nola_core.concurrency.bridge import wait_for

            result = wait_for(result)
        return result

    def group(self) -> Group:
        return _Threads()


BLOCKING: IO = Blocking()


class _Threads(Group):
    def __init__(self) -> None:
        super().__init__()
        self._done: SimpleQueue[Done] = SimpleQueue()

    def start(self, key: Any, job: Job) -> None:
        self.start_thread(key, job)

    def post(self, done: Done) -> None:
        self._done.put(done)

    def has_news(self) -> bool:
        return not self._done.empty()

    async def next(self, timeout: float | None = None) -> Done:
        left = float("inf") if timeout is None else timeout
        while True:
            try:
                return self._done.get(timeout=min(left, threads.LONGEST_WAIT))
            except Empty:
                if (left := left - threads.LONGEST_WAIT) <= 0:
                    raise GroupTimeout from None


def drive(work: Coroutine[Any, Any, T]) -> T:
    """Run code that waits only through `BLOCKING`."""
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    work.close()
    raise RuntimeError("blocking code awaited something other than its IO")
