"""The bar that `gather(progress=True)` draws on standard error."""

import contextlib
from collections.abc import Callable, Iterator

from nola_core.errors import missing_extra

try:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
except ImportError:  # nola-lang always has rich, and nola-runtime has it as an extra
    raise missing_extra("progress", "gather(progress=True)") from None


@contextlib.contextmanager
def progress_bar(total: int | None) -> Iterator[Callable[[bool], None]]:
    """The value is a function to call as each item ends, saying whether it failed."""
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task, failures = bar.add_task("", total=total), 0

        def advance(failed: bool) -> None:
            nonlocal failures
            failures += failed
            bar.update(task, advance=1, description=f"{failures} failed" if failures else "")

        yield advance
