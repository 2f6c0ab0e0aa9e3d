from typing import Annotated

import typer

from nola_cli.build.cli import run


def command(
    project: Annotated[
        str | None,
        typer.Argument(
            metavar="[DIR]", show_default=False, help="The project's folder (by default, the one you are in)."
        ),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where to write.  [default: dist, in the project]")
    ] = None,
    exe: Annotated[bool, typer.Option("--exe", help="Make one executable that needs no Python.")] = False,
    entry: Annotated[
        str | None, typer.Option(metavar="FILE", help="With --exe: the file to run, if it is not main.pyn or main.py.")
    ] = None,
) -> None:
    """Write the project as plain Python that needs no import hook, or as one executable."""
    if entry and not exe:
        raise typer.BadParameter("--entry goes with --exe")
    raise typer.Exit(run(project, out, exe, entry))
