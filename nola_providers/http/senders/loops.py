"""What awaited requests share, whichever library sends them: one deadline, and a cap on open connections."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from nola_core.concurrency import threads
from nola_core.models.protocol import Request
from nola_providers.http.senders import time_left

T = TypeVar("T")


class LoopState:
    """What one event loop of one process owns. It ends when the loop does."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.slots = asyncio.Semaphore(_connection_cap(loop))
        self.idle: Any = None
        self.buffer = memoryview(bytearray(2**16))
        """Every connection receives into this, and copies out at once. asyncio would allocate 256 KiB for each read."""
        self.on_end: Callable[[], None] | None = None
        self.watcher = self._watch()

    async def _watch(self) -> AsyncIterator[None]:
        """A loop has no hook for its end, but `asyncio.run` closes the async generators that were started in it."""
        try:
            yield
        finally:
            self.end()

    def end(self) -> None:
        if _states.pop(self.loop, None) and self.on_end:
            self.on_end()


_states: dict[asyncio.AbstractEventLoop, LoopState] = {}
_inherited: list[LoopState] = []


def _connection_cap(loop: asyncio.AbstractEventLoop) -> int:
    """Past half of the files that the process may open, a request waits for a connection rather than fail."""
    if sys.platform == "win32":
        return 256 if isinstance(loop, asyncio.SelectorEventLoop) else 4096  # Jupyter's loop takes only 512 sockets.
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 4096 if files < 0 else min(max(files // 2, 1), 4096)


def _forget_parents_loops() -> None:
    """A child shares its parent's selector, so it must neither use nor close what is registered there."""
    _inherited.extend(_states.values())
    _states.clear()


threads.after_fork(_forget_parents_loops)


class LoopExchange:
    """The base of awaited exchanges. The deadline cancels only their own waits, never the code between them."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._state: LoopState | None = None

    async def take_slot(self) -> LoopState:
        loop = asyncio.get_running_loop()
        if (state := _states.get(loop)) is None:
            for other in list(_states.values()):
                if other.loop.is_closed():
                    other.end()
            state = _states[loop] = LoopState(loop)
            await anext(state.watcher)
        await (self.in_time(state.slots.acquire) if state.slots.locked() else state.slots.acquire())
        self._state = state
        return state

    async def in_time(self, function: Callable[..., Awaitable[T]], *args: Any) -> T:
        async with asyncio.timeout(time_left(self.request)):
            return await function(*args)

    def release_slot(self) -> None:
        if self._state:
            self._state.slots.release()
