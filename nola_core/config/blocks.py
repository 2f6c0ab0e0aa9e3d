"""Where a `using` block cannot hold.

Its settings live in a context variable. A generator has no context of its own, so one that yields inside the block
would hand the settings to its caller, and lose them if it is resumed elsewhere. A thread pool throws away the context
of each job, so a block that is entered as a job, as FastAPI does with a sync dependency, would reach no one.
"""

import functools
import inspect
from types import CodeType, FrameType

from nola_core.errors import Misuse

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_FIXTURE_RUNNERS = ("_pytest.fixtures", "pytest_", "pluggy.", "anyio.pytest_plugin")
_THREAD_POOLS = ("anyio._backends.", "asgiref.sync", "concurrent.futures.thread", "trio._threads")


def check_entry(frame: FrameType) -> bool:
    """Refuse a block that this frame enters, if it would not hold. True if it is a pytest fixture's."""
    while (caller := frame.f_back) is not None:
        if _module(frame).startswith(_THREAD_POOLS):
            raise does_not_hold("is entered as a job of a thread pool, so it would cover nothing")
        if _module(frame) != "contextlib" and frame.f_code.co_name not in ("__enter__", "__aenter__"):
            if not frame.f_code.co_flags & _GENERATOR:
                break
            if _module(caller).startswith(_FIXTURE_RUNNERS):
                return True
            if _module(caller) != "contextlib":
                if _yields_in_block(frame.f_code, frame.f_lasti):
                    raise does_not_hold("has a `yield` inside it, so its settings would reach the generator's caller")
                break
        frame = caller  # This frame is a part of a context manager, so the block is its caller's.
    return False


def does_not_hold(reason: str) -> Misuse:
    return Misuse(
        "NOLA3035",
        f"this `using` block {reason}",
        hint="give each intent its model with .with_model(...), or keep the block within one plain or async function",
    )


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


@functools.lru_cache(256)
def _yields_in_block(code: CodeType, offset: int) -> bool:
    """Whether the `with` statement that is being entered at this instruction has a `yield` in its body.

    An instruction is in the body if an exception there would pass through that statement's handler.
    """
    import dis

    bytecode = dis.Bytecode(code)
    entries = bytecode.exception_entries  # type: ignore[attr-defined]

    def handlers(at: int) -> list[int]:
        found: list[int] = []
        while (at := next((e.target for e in entries if e.start <= at < e.end), -1)) >= 0 and at not in found:
            found.append(at)
        return found

    steps = list(bytecode)
    ours = handlers(next(step.offset for step in steps if step.offset > offset))[:1]
    return any(
        step.opname == "YIELD_VALUE"
        and not (before.opname == "SEND" and code.co_flags & inspect.CO_ASYNC_GENERATOR)  # That is an `await`.
        and set(ours) & set(handlers(step.offset))
        for before, step in zip(steps, steps[1:], strict=False)  # noqa: RUF007
    )
