"""A run is one process with its children. Its id sorts by time and reaches them through the environment."""

import os
import time

VARIABLE = "NOLA_RUN"
_last = 0


def new_run() -> str:
    global _last
    _last = max(time.time_ns() // 1000, _last + 1)  # The clock of Windows stands still for 16 ms at a time.
    seconds, microseconds = divmod(_last, 10**6)
    started = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
    run = os.environ[VARIABLE] = f"{started}.{microseconds:06}-{os.urandom(3).hex()}"
    return run


def run_id() -> str:
    return os.environ.get(VARIABLE) or new_run()
