"""How a job ends: with a value, with an error, or by being cancelled."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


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
        self.cancelled = False
        self.given_up = False
        """Whether the canceller has stopped waiting for effects."""
        self.effects: set[Effect] = set()
        self.cleanups: dict[Cleanup, None] = {}
        """In the order in which they began."""

    def enter_job(self) -> Membership:
        """Call this in each thread or task that does a part of the work."""
        _current.set(membership := Membership(self, _current.get()))
        return membership


class Membership:
    """One job's link to the work that it is a part of."""

    __slots__ = ("outer", "work")

    def __init__(self, work: Cancellable | None, outer: Membership | None) -> None:
        self.work, self.outer = work, outer

    def end(self) -> None:
        """A task that the job started, and that outlives it, is no longer cancelled with the work."""
        self.work = None


_current: contextvars.ContextVar[Membership | None] = contextvars.ContextVar("nola_job", default=None)
_shielded_from: contextvars.ContextVar[Sequence[Cancellable]] = contextvars.ContextVar("nola_shield", default=())


class Cancelled(BaseException):
    """Unwinds a thread whose result no one waits for any more."""


def check_cancelled() -> None:
    for work in _enclosing():
        if work.cancelled and (work.given_up or work not in _shielded_from.get()):
            raise Cancelled


def run_uninterrupted(function: Callable[[], T]) -> T:
    """Run a user's function so that the asks and calls inside it go on for as long as its canceller waits."""
    token = _shielded_from.set(_enclosing())
    try:
        return function()
    finally:
        _shielded_from.reset(token)


def _enclosing() -> list[Cancellable]:
    found, job = [], _current.get()
    while job is not None:
        if (work := job.work) is not None:
            found.append(work)
        job = job.outer
    return found


class Effect:
    """A block that may change the outside world, such as a tool's function. Whoever cancels it waits for its end."""

    __slots__ = ("_listed_in",)

    def __init__(self, *also: set[Effect]) -> None:
        self._listed_in = [*also, *(work.effects for work in _enclosing())]

    def __enter__(self) -> None:
        for effects in self._listed_in:
            effects.add(self)

    def __exit__(self, *_: object) -> None:
        for effects in self._listed_in:
            effects.discard(self)


class Cleanup:
    """A block whose failure must be recorded once, as in a receipt.

    A cancelled thread may be stuck in a request for minutes. Whoever cancels it then records the failure in its place.
    """

    __slots__ = ("_on_failure", "_owners")

    def __init__(self, on_failure: Callable[[BaseException], None]) -> None:
        self._on_failure = [on_failure]

    def __enter__(self) -> None:
        self._owners = _enclosing()
        for owner in self._owners:
            owner.cleanups[self] = None

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        in_time = self.run(error)
        for owner in self._owners:
            del owner.cleanups[self]
        if not in_time and error is None:
            raise Cancelled

    def run(self, error: BaseException | None) -> bool:
        """False if someone else came first."""
        try:
            on_failure = self._on_failure.pop()  # Atomic, so only one thread gets it.
        except IndexError:
            return False
        if error is not None:
            on_failure(error)
        return True
