import os
from pathlib import Path
from typing import Annotated

import typer

from nola_cli.check.settings import project_root
from nola_cli.output import count, note, print_error, short_path
from nola_cli.stubs.writing import write_stubs


def command(
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", show_default=False, help="Write here, such as in typings, not beside each .pyn."
        ),
    ] = None,
) -> None:
    """Write a .pyi for each .pyn of this project, so that pyright, Pylance and mypy see its types from .py files."""
    outcome = write_stubs(project_root(os.getcwd()), out and Path(os.path.abspath(out)))
    for path in outcome.foreign:
        note(f"nola: {short_path(path)} was not written by `nola stubs`, so it is left as it is")
    for error in outcome.errors:
        print_error(error)
    counts = {"unchanged": outcome.unchanged, "removed": outcome.removed, "failed": len(outcome.errors)}
    others = "".join(f", {number:,} {state}" for state, number in counts.items() if number)
    print(f"Wrote {count(outcome.written, 'stub')}{others}.")
    raise typer.Exit(1 if outcome.errors else 0)
