from typing import Annotated

import typer


def command(
    paths: Annotated[list[str], typer.Argument(show_default=False, help="Files or folders.")],
    diff: Annotated[bool, typer.Option("--diff", help="Write nothing, and print what would change.")] = False,
    pyn: Annotated[bool, typer.Option("--pyn", help="Write Nola's syntax, and rename each changed file.")] = False,
) -> None:
    """Rewrite instructor's create(...) and the openai SDK's parse(...) calls as asks.

    A call that cannot be carried over whole is left as it is, and listed with the reason.
    """
    from nola_cli.migrate.report import migrate  # It loads LibCST, which --help does not need.

    raise typer.Exit(migrate(paths, diff, pyn))
