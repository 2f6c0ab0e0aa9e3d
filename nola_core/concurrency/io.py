"""How one body of `async def` code serves both blocking and awaited use.

The engine and every provider wait only through an `IO`. The blocking one, here, never suspends, so `drive` runs such
code to its end with no event loop and no thread. The awaited one is in `loops.py`, the only module of the runtime
that loads asyncio.
"""

from __future__ import annotations

import contextvars
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine
from queue import Empty, SimpleQueue
from typing import Any, Protocol, Self, TypeVar

from nola_core.concurrency import threads

T = TypeVar("T")
Job = Callable[["IO"], Coroutine[Any, Any, Any]]


class Resolvable:
    """Awaitable work that can also run on any IO, with no event loop of its own: an intent."""

    __slots__ = ()

    async def resolve(self, io: IO) -> Any:
        raise NotImplementedError


class Done:
    """How a job of a group ended, or something that it posted on the way."""

    __slots__ = ("error", "key", "value")

    def __init__(self, key: Any, value: Any = None, error: BaseException | None = None) -> None:
        self.key, self.value, self.error = key, value, error

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Group:
    """Jobs that run at once, each in a copy of the starter's context. Leaving the `with` cancels those still running.

    A task is cancelled outright. A thread cannot be, so it stops at its next `check_cancelled`.
    """

    def __init__(self) -> None:
        self.outer = _group.get()
        self.cancelled = False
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancelled = bool(self._running)

    async def _run(self, key: Any, job: Job, io: IO) -> None:
        _group.set(self)
        try:
            done = Done(key, await job(io))
        except BaseException as error:  # The starter raises it, on its own thread.
            done = Done(key, error=error)
        self._running.pop()
        if not self.cancelled:
            self.post(done)


class GroupTimeout(Exception):
    """No job of a group ended in time."""


_group: contextvars.ContextVar[Group | None] = contextvars.ContextVar("nola_group", default=None)


class Cancelled(BaseException):
    """Unwinds a thread whose result no one waits for any more."""


def check_cancelled() -> None:
    group = _group.get()
    while group is not None:
        if group.cancelled:
            raise Cancelled
        group = group.outer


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
            from nola_core.concurrency.asyncio_io import wait_for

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

    async def next(self, timeout: float | None = None) -> Done:
        left = float("inf") if timeout is None else timeout
        while True:
            try:
                return self._done.get(timeout=min(left, threads.LONGEST_WAIT))
            except Empty:
                if (left := left - threads.LONGEST_WAIT) <= 0:
                    raise GroupTimeout from None


def loop_is_running() -> bool:
    """Whether this thread is in an event loop, which blocking would then hold up."""
    running = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return running is not None and running() is not None


def drive(work: Coroutine[Any, Any, T]) -> T:
    """Run code that waits only through `BLOCKING`."""
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    work.close()
    raise RuntimeError("blocking code awaited something other than its IO")
