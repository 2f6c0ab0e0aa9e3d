"""Arguments and options that several commands take."""

import shlex
from itertools import takewhile
from typing import Annotated

import typer

from nola_cli.running.entry import Program, find_entry, find_module
from nola_cli.vendors import SUGGESTED, split_model
from nola_core.diagnostic import printable
from nola_core.errors import NolaError

PASS_THROUGH = {"allow_interspersed_args": False}
"""The CONTEXT_SETTINGS of a command that hands everything after ENTRY to the program."""


def check_model(spec: str | None) -> str | None:
    if spec is not None:
        try:
            split_model(spec)
        except NolaError as error:
            raise typer.BadParameter(printable(f"{error.message}\nhelp: {error.hint}")) from None
    return spec


ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="VENDOR:NAME",
        callback=check_model,
        help=f"Send every ask to this model; no config is needed. Vendors: {', '.join(SUGGESTED)}.",
    ),
]
ModuleOption = Annotated[bool, typer.Option("-m", help="ENTRY is a module or a package, as for `python -m`.")]
ProgramWords = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="ENTRY [ARGS]",
        show_default=False,
        help="A file, or a folder with main.pyn or main.py in it or in src/ (by default, this one). "
        "What follows goes to the program. Write ENTRY -- ARGS if they include an option of Nola's.",
    ),
]


def follows_dashes(context: typer.Context, words: list[str]) -> bool:
    """Whether `--` stands before the program's words. Typer drops it there."""
    return bool(context.obj[: len(context.obj) - len(words)][-1:] == ["--"])


def program_of(context: typer.Context, words: list[str], is_module: bool) -> Program:
    """The program that the command line names. Nola's own options after its entry are refused, up to a `--`."""
    arguments = words[1:]
    if not follows_dashes(context, words):
        for argument in takewhile(lambda word: word != "--", arguments):
            _refuse_own_option(context, shlex.quote(words[0]), argument.partition("=")[0])
        if arguments[:1] == ["--"]:  # A later one is the program's own.
            del arguments[0]
    return Program((find_module if is_module else find_entry)(*words[:1]), arguments, is_module)


def _refuse_own_option(context: typer.Context, entry: str, option: str) -> None:
    """A program that ignored a misplaced --dry-run or --model would send real requests."""
    own = {name for parameter in context.command.params for name in parameter.opts if name.startswith("-")} - {"-m"}
    if option in own or option == "--dry-run":
        command, module = context.command_path, " -m" if context.params["module"] else ""
        moved = f"{command if option in own else 'nola run'} {option}{' VENDOR:NAME' if option == '--model' else ''}"
        moved += "" if option == "--last" else f"{module} {entry}"
        message = (
            f"{option} stands after {entry}, where it would go to the program and not to Nola\n"
            f"help: for Nola, write `{moved}`\n"
            f"      for the program, write `{command}{module} {entry} -- {option}`"
        )
        context.fail(printable(message))
