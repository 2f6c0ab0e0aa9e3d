"""A run is one process with its children. Its id sorts by time and reaches them through the environment."""

import os
import time

VARIABLE = "NOLA_RUN"


def new_run() -> str:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    started = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
    run = os.environ[VARIABLE] = f"{started}.{nanoseconds // 1000:06}-{os.urandom(3).hex()}"
    return run


def run_id() -> str:
    return os.environ.get(VARIABLE) or new_run()
