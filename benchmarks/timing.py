"""What the benchmark scripts share: a clock, and tables in the form that docs/performance.md uses."""

import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence


def cpu_each(work: Callable[[], object], seconds: float) -> float:
    """The CPU seconds of one call, over all threads, from as many calls as fit in `seconds`, and at least one."""
    start, calls = time.process_time(), 0
    while True:
        work()
        calls += 1
        if (spent := time.process_time() - start) >= seconds:
            return spent / calls


def machine() -> str:
    return f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown. A float is shown to three digits, or whole if it has more."""
    print("\n| " + " | ".join(head) + " |\n|---|" + "---:|" * (len(head) - 1))
    for row in rows:
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.3g}"
    return str(value)
