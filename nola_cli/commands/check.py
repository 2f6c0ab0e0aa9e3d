from typing import Annotated, Literal

import typer

from nola_cli.check.cli import run


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATHS", show_default=False, help="Files and folders (by default, this folder)."),
    ] = None,
    format: Annotated[Literal["text", "json", "github"], typer.Option(help="How to print the findings.")] = "text",
) -> None:
    """Find mistakes in asks, tools, types and ledgers. It never runs the project's code.

    It exits 1 if it finds an error, and 0 if it finds only warnings.
    """
    raise typer.Exit(run(*paths or (), format=format))
