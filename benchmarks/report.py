"""What the benchmark scripts share: a line on the machine, and tables in the form that docs/performance.md uses."""

import os
import platform
from collections.abc import Iterable, Sequence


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
