import gc
from pathlib import Path
from typing import Annotated

import typer

from nola_cli.fmt.cli import run, standard_input


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATHS]...",
            show_default=False,
            help="Files or folders (by default, this one); - for standard input.",
        ),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; exit 1 if a file would change.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="As --check, and print what would change.")] = False,
    stdin_filename: Annotated[
        str, typer.Option(metavar="PATH", show_default=False, help="With -: the file whose ruff settings apply.")
    ] = "<stdin>",
) -> None:
    """Format .pyn files, under the project's ruff settings. No prompt ever changes."""
    paths = paths or []
    gc.set_threshold(50_000)  # Trees are many small objects, and looking for cycles among them is slow.
    if "-" in paths:
        if len(paths) > 1:
            raise typer.BadParameter("- reads standard input, and cannot be mixed with paths")
        raise typer.Exit(standard_input(Path(stdin_filename), check, diff))
    raise typer.Exit(run(*paths, check=check, diff=diff))
