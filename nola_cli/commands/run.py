from typing import Annotated

import typer

from nola_cli.parameters import PASS_THROUGH, ModelOption, ModuleOption, ProgramWords, program_of
from nola_cli.running.program import run

CONTEXT_SETTINGS = PASS_THROUGH


def command(
    context: typer.Context,
    words: ProgramWords = None,
    module: ModuleOption = False,
    watch: Annotated[bool, typer.Option("--watch", help="Restart when a .pyn, .py or .env file changes.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the first request, and send nothing.")] = False,
    model: ModelOption = None,
) -> None:
    """Run a file or a project folder, as `python` would. Options go before ENTRY."""
    program = program_of(context, words or [], module)
    if watch:
        from nola_cli.running import watching

        raise typer.Exit(watching.watch(program, model, dry_run))
    raise typer.Exit(run(program, model, dry_run))
