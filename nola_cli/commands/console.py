from typing import Annotated

import typer

from nola_cli.console.watching import show_last, watch
from nola_cli.parameters import PASS_THROUGH, ModelOption, ModuleOption, ProgramWords, follows_dashes, program_of
from nola_cli.processes import run_command
from nola_cli.running.override import use_model

CONTEXT_SETTINGS = PASS_THROUGH


def command(
    context: typer.Context,
    words: ProgramWords = None,
    module: ModuleOption = False,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Show whole prompts, replies and results.")] = False,
    last: Annotated[bool, typer.Option("--last", help="Show the last run again, and run nothing.")] = False,
    model: ModelOption = None,
) -> None:
    """Run a program, and show each ask and tool call as it happens. Options go before ENTRY.

    `nola console -- COMMAND` watches any program and its children, as in `nola console -- pytest`.
    """
    words = words or []
    if last:
        if words or model:
            raise typer.BadParameter("it runs nothing, so it takes no program and no --model", param_hint="--last")
        return show_last(verbose)
    if not module and follows_dashes(context, words):
        if not words:
            raise typer.BadParameter("name a program after it, as in `nola console -- pytest`", param_hint="--")
        if model:
            use_model(model)
    else:
        program = program_of(context, words, module)
        words = run_command(program.entry, program.arguments, model, module=module)
    raise typer.Exit(watch(words, verbose))
