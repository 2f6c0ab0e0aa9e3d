"""`nola check --watch`."""

import sys
from collections.abc import Callable
from pathlib import Path

import watchfiles

from nola_cli.check.project import LEDGERS
from nola_cli.check.settings import project_root
from nola_cli.check.workspace import SOURCES
from nola_cli.output import note, print_error, short_path
from nola_cli.project import SKIPPED, walk
from nola_core.errors import NolaError

_WATCHED = (*SOURCES, LEDGERS, ".toml", ".gitignore")


def on_each_save(paths: list[str], run: Callable[[], object]) -> None:
    """Run now, and again after each change in the projects of `paths`, until Ctrl-C."""
    walk(paths)  # A path that is missing is an error now, and not something to wait for.
    roots = {project_root(path, [Path(path).absolute()] * Path(path).is_dir()).resolve() for path in paths}

    def matters(_: object, name: str) -> bool:
        path = Path(name)
        is_read = name.endswith(_WATCHED) or not path.suffix  # A folder that is moved gives one event, with its name.
        inside = [path.relative_to(root).parts for root in roots if path.is_relative_to(root)]
        return is_read and any(parts and SKIPPED.isdisjoint(parts) for parts in inside)

    batches = watchfiles.watch(
        *roots, watch_filter=matters, rust_timeout=100, yield_on_timeout=True, ignore_permission_denied=True
    )
    # The first batch, though empty, shows that the watcher is up: no save after the first check is missed.
    for number, batch in enumerate(batches):
        if number and not batch:
            continue
        if number:
            note(f"\n{short_path(min(name for _, name in batch))} changed")
        try:
            run()
        except NolaError as error:
            print_error(error)
        sys.stdout.flush()
        note("Watching for changes; Ctrl-C stops.")
