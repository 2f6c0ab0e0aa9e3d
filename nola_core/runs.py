"""A run is one process with its children. Of the recordings of an ask, a ledger uses those of the newest run.

Its id sorts by time, and reaches children through the environment, which is left alone until something records.
"""

import os
import time

VARIABLE = "NOLA_RUN"
_last_start = 0


def _new_id() -> str:
    global _last_start
    _last_start = max(time.time_ns() // 1000, _last_start + 1)  # The clock of Windows stands still for 16 ms at a time.
    seconds, microseconds = divmod(_last_start, 10**6)
    started = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
    return f"{started}.{microseconds:06}-{os.urandom(3).hex()}"


_own_id = _new_id()


def run_id() -> str:
    return os.environ.get(VARIABLE) or _own_id


def share_run() -> str:
    """Make the child processes that start from now on part of this run."""
    run = os.environ[VARIABLE] = run_id()
    return run


def restart() -> None:
    """Start a new run. It is shared with child processes if the last one was."""
    global _own_id
    _own_id = _new_id()
    if VARIABLE in os.environ:
        os.environ[VARIABLE] = _own_id


def new_run() -> str:
    """Start a new run, and share it."""
    restart()
    return share_run()


if os.environ.get("NOLA_RECORD") == "1":  # Children may start before this process has loaded its config.
    share_run()
