"""Carrying guards onto a thread pool.

Python gives a pool's job none of its submitter's context, so a refund that guarded code made there would run unasked
and unjournalled. So once a program has a guard or runs an evaluation, `ThreadPoolExecutor.submit` is wrapped. It
changes nothing for a job that any other code submits.
"""

import functools
from collections.abc import Callable
from typing import Any

from nola_core.engine.run_context import RunContext, current


@functools.cache
def carry_guards_onto_pools() -> None:
    from concurrent.futures import ThreadPoolExecutor

    original: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(original)
    def submit(pool: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if (context := current.get()).is_guarded or context.evaluating:
            function = functools.partial(_run_under, context.carried_on(), function)
        return original(pool, function, *args, **kwargs)

    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign, assignment]


def _run_under(context: RunContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current.set(context)
    try:
        return function(*args, **kwargs)
    finally:
        current.reset(token)
