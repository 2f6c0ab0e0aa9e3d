"""How a job ends: with a value, with an error, or by being cancelled."""

from __future__ import annotations

import contextvars
from typing import Any


class Done:
    """How a job of a group ended, or something that it posted on the way."""

    __slots__ = ("error", "key", "value")

    def __init__(self, key: Any, value: Any = None, error: BaseException | None = None) -> None:
        self.key, self.value, self.error = key, value, error

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Cancellable:
    """Work that can be cancelled, together with all the work that was started inside it."""

    def __init__(self) -> None:
        self.outer = _current.get()
        self.cancelled = False

    def enter_job(self) -> None:
        """Call this in each thread or task that does a part of the work."""
        _current.set(self)


_current: contextvars.ContextVar[Cancellable | None] = contextvars.ContextVar("nola_cancellable", default=None)


class Cancelled(BaseException):
    """Unwinds a thread whose result no one waits for any more."""


def check_cancelled() -> None:
    work = _current.get()
    while work is not None:
        if work.cancelled:
            raise Cancelled
        work = work.outer
