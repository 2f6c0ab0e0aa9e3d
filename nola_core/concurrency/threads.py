"""Threads for sync code. There is no bound, since in a bounded pool nested sync code starves.

They are daemons, so Ctrl-C never waits for one, and each ends soon after its last job.
"""

import contextvars
import os
import sys
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

HAS_THREADS = sys.platform not in ("emscripten", "wasi")
LONGEST_WAIT = 0.1 if sys.platform == "win32" else 1e6
"""On Windows, Ctrl-C does not end a wait for a lock or a socket, so a long one is made of short ones."""
_IDLE_SECONDS = 0.5

_idle: list[SimpleQueue[Callable[[], object]]] = []


def after_fork(renew: Callable[[], object]) -> None:
    """Call this in each forked child, where the parent's other threads are gone. Windows has no fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=renew)


after_fork(_idle.clear)


def start(job: Callable[[], object]) -> None:
    """Run a job that never raises. Where there are no threads, as under Pyodide, it runs here and now."""
    if not HAS_THREADS:
        job()
        return
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        thread = threading.Thread(target=_work, args=(inbox,), name="nola", daemon=True)
        contextvars.Context().run(thread.start)  # It will serve other callers too.
    inbox.put(job)


def _work(inbox: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            try:
                return _idle.remove(inbox)
            except ValueError:  # Someone has just taken this thread, and the job is on its way.
                continue
        _idle.append(inbox)


def loop_is_running() -> bool:
    """Whether this thread is in an event loop, which blocking would then hold up."""
    running = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return running is not None and running() is not None
