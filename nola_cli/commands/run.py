from typing import Annotated

import typer

from nola_cli.parameters import PASS_THROUGH, ModelOption, ModuleOption, Program
from nola_cli.running import run
from nola_cli.running.options import RunOptions

CONTEXT_SETTINGS = PASS_THROUGH


def command(
    program: Program = None,
    module: ModuleOption = False,
    watch: Annotated[bool, typer.Option("--watch", help="Restart when a .pyn, .py or .env file changes.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the first request, and send nothing.")] = False,
    model: ModelOption = None,
) -> None:
    """Run a file or a project folder, as `python` would. Options go before ENTRY."""
    raise typer.Exit(run(RunOptions(*program or (), module=module, model=model, dry_run=dry_run, watch=watch)))
