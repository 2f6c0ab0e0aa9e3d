"""Sending a request again after a transient fault.

There is one loop, for a vendor's own attempts and for `with_retry`. Every attempt and wait fits inside the request's
one deadline. A wrapper tells the models under it what is in force through `request.attempt.state`.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from nola_core.concurrency.io import IO
from nola_core.errors import NolaError, ProviderError
from nola_core.models.protocol import Fault, Model, Reply, Request, respond
from nola_core.options import is_count, is_number, require
from nola_providers.wrapping import Wrapper, misuse

T = TypeVar("T")

PACERS = "nola.pacers"
"""In an attempt's state: the wait of each enclosing rate limit, to be awaited before a retry."""
_HAS_OUTER_RETRY = "nola.with_retry"
"""In an attempt's state: a `with_retry` encloses the vendor, which then makes only one attempt of its own."""
_LAST_FAULT = "nola.last_fault"
"""In an attempt's state: the error that is being raised, and what to report if it is retried or moved on from."""


class Policy(NamedTuple):
    attempts: int
    delay: float
    max_delay: float
    jitter: float

    def wait(self, failures: int) -> float:
        import random

        wait = min(self.delay * 2.0 ** min(failures - 1, 64), self.max_delay)
        return wait * (1 - self.jitter * random.SystemRandom().random())  # Leaves the user's seeded generator alone.


def constant(attempts: int = 3, delay: float = 0.5) -> Policy:
    """Up to `attempts` requests in all, `delay` seconds apart."""
    return _policy(attempts, delay, delay, jitter=0)


def exponential(attempts: int = 3, delay: float = 0.5, max_delay: float | None = None) -> Policy:
    """Up to `attempts` requests in all. The wait doubles from `delay` to `max_delay` (8 s), less up to a quarter."""
    if max_delay is None:
        max_delay = max(delay, 8.0) if is_number(delay) else 8.0
    return _policy(attempts, delay, max_delay, jitter=0.25)


def _policy(attempts: int, delay: float, max_delay: float, jitter: float) -> Policy:
    require(is_count(attempts, 1), "attempts", "a whole number, 1 or more, that counts the first request", "NOLA3003")
    require(is_number(delay), "delay", "a number of seconds, 0 or more", "NOLA3003")
    require(is_number(max_delay), "max_delay", "a number of seconds, 0 or more", "NOLA3003")
    return Policy(attempts, delay, max_delay, jitter)


_DEFAULT_POLICY = exponential()


def with_retry(model: Model, policy: Policy = _DEFAULT_POLICY) -> Model:
    """Repeat requests that fail for a transient reason, in place of the vendor's own three attempts."""
    if not isinstance(policy, Policy):
        raise misuse(
            f"with_retry takes a policy, not a {type(policy).__name__}",
            "write with_retry(model, exponential(attempts=5)), or use constant(...)",
        )
    return _Retrying(model, policy)


class _Retrying(Wrapper):
    def __init__(self, model: Model, policy: Policy) -> None:
        super().__init__("with_retry", model)
        self.policy = policy

    async def respond(self, request: Request, io: IO) -> Reply:
        state = request.attempt.state
        outer, state[_HAS_OUTER_RETRY] = state.get(_HAS_OUTER_RETRY), True
        try:
            return await _repeat(lambda: respond(self.model, request, io), self.policy, request, io, self.name)
        finally:
            state[_HAS_OUTER_RETRY] = outer


def retrying(attempt: Callable[[], Awaitable[T]], request: Request, io: IO, model_name: str) -> Awaitable[T]:
    """A vendor's own three attempts, or just one when a `with_retry` encloses it."""
    return (
        attempt()
        if request.attempt.state.get(_HAS_OUTER_RETRY)
        else _repeat(attempt, _DEFAULT_POLICY, request, io, model_name)
    )


async def _repeat(attempt: Callable[[], Awaitable[T]], policy: Policy, request: Request, io: IO, model_name: str) -> T:
    failures = 0
    while True:
        try:
            return await attempt()
        except ProviderError as error:
            failures += 1
            if not error.retryable or failures >= policy.attempts:
                raise
            wait = policy.wait(failures) if error.retry_after is None else error.retry_after
            if time.monotonic() + wait >= request.deadline:
                raise  # The fault says more than a timeout would, and a fallback can move on at once.
            report(request, take_fault(request, model_name, error))
        if request.on_text:
            await request.on_text(None)
        await io.sleep(wait)
        for pace in request.attempt.state.get(PACERS, ()):
            await pace(request, io)


def report_discarded(request: Request, fault: Fault) -> None:
    """Report a reply that was paid for and cannot be used, before raising `fault.error`.

    It is reported now, as its tokens count even if nothing is tried again.
    """
    report(request, fault)
    pass_up(request, fault.error, None)


def take_fault(request: Request, model_name: str, error: NolaError) -> Fault | None:
    """What to report of an error that a model raised. None if it has been reported."""
    raised, fault = request.attempt.state.pop(_LAST_FAULT, (None, None))
    return fault if raised is error else Fault(model_name, error)


def pass_up(request: Request, error: NolaError, fault: Fault | None) -> None:
    """Before raising `error`, say what an enclosing retry or fallback should report for it."""
    request.attempt.state[_LAST_FAULT] = error, fault


def report(request: Request, fault: Fault | None) -> None:
    if fault is not None:
        request.attempt.report_fault(fault)
