"""Keeping guards in force when guarded code hands work to a thread or a process.

Python gives such work none of its caller's context, so a refund made there would run unasked and unjournalled. So once
a program has a guard or runs an evaluation, the standard ways to start work are wrapped. A thread pool's job gets the
guards. A bare thread may go on to serve other callers, and a process cannot reach the guards, so an intent without
guards is refused there. Nothing changes for work that any other code starts.
"""

import contextvars
import functools
import threading
from collections.abc import Callable
from typing import Any

from nola_core.concurrency.threads import HAS_THREADS
from nola_core.engine.run_context import current
from nola_core.errors import NolaError

_left_guards = contextvars.ContextVar("nola_left_guards", default=False)


def check_no_guards_were_left() -> None:
    if _left_guards.get():
        raise NolaError(
            "NOLA3035",
            "guarded code started this thread or process job, and its approvals, budgets and journal do not reach here",
            hint="use `gather` or a ThreadPoolExecutor, or build the intent in the guarded code and hand that over. "
            "Start a worker that serves many callers outside guarded code",
        )


@functools.cache
def guard_workers() -> None:
    import concurrent.futures

    _wrap_submit(concurrent.futures.ThreadPoolExecutor, _for_thread_pool)
    if HAS_THREADS:
        _wrap_submit(concurrent.futures.ProcessPoolExecutor, _outside_guards)
    original = threading.Thread.start

    @functools.wraps(original)
    def start(thread: threading.Thread) -> None:
        if _has_guards():
            thread.run = _outside_guards(thread.run)  # type: ignore[method-assign]
        original(thread)

    threading.Thread.start = start  # type: ignore[method-assign, assignment]


def _wrap_submit(pool_class: Any, prepare: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
    original = pool_class.submit

    @functools.wraps(original)
    def submit(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if (job := prepare(function)) is function:
            return original(pool, function, *args, **kwargs)
        # The pool may start a worker now, and that worker will serve other callers too.
        return contextvars.Context().run(original, pool, job, *args, **kwargs)

    pool_class.submit = submit


def _has_guards() -> bool:
    return current.get().is_guarded or _left_guards.get()


def _for_thread_pool(function: Callable[..., Any]) -> Callable[..., Any]:
    if (context := current.get()).is_guarded or context.evaluating:
        return functools.partial(_run_with, current, context.carried_on(), function)
    return _outside_guards(function)


def _outside_guards(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(_run_outside_guards, function) if _has_guards() else function


def _run_outside_guards(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A function of its own, as a context variable cannot be pickled for a process."""
    return _run_with(_left_guards, True, function, *args, **kwargs)


def _run_with(
    variable: contextvars.ContextVar[Any], value: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    token = variable.set(value)
    try:
        return function(*args, **kwargs)
    finally:
        variable.reset(token)
