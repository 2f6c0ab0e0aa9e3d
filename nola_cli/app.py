"""The table of commands. Typer parses every command line, and only the command that was named is imported.

`nola_cli/commands/NAME.py` exposes `command`: a function with Typer annotations, or a Typer app. It may also set
`CONTEXT_SETTINGS`. It ends by returning, by `raise typer.Exit(code)` or by raising a NolaError, which is shown and
exits 1. `context.obj` is the whole command line as it was typed, `--` included.
"""

import importlib
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from nola_cli.output import paint
from nola_core.diagnostic import printable

SECTIONS = {
    "Start": {
        "create": "Make a project from a starter, or add Nola to one",
        "migrate": "Rewrite calls of instructor and the openai SDK as asks",
        "run": "Run a file or a project folder",
        "record": "Run against the live model, and keep its replies in a ledger",
    },
    "Check and ship": {
        "check": "Find mistakes in asks, types and ledgers, without running anything",
        "eval": "Score a function on a table of cases, and see what a change did",
        "fmt": "Format .pyn files",
        "stubs": "Write .pyi files, so that pyright and mypy see the types of .pyn files",
        "build": "Write plain Python, or one executable",
    },
    "Look inside": {
        "console": "Run a program and show each ask and tool call as it happens",
        "ledger": "Read, compare or compact ledgers",
        "runs": "List journalled runs, show one, or decide on a call that waits",
    },
    "Connect": {
        "route": "Turn a query in plain words into a tool call",
        "lsp": "Start the language server, for an editor",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}


class _LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            ctx.fail(_not_a_command(cmd_name))
        return get_command(_load(cmd_name))

    def get_help(self, ctx: Any) -> str:
        return _overview()


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"nola {version('nola-lang')}")
        raise typer.Exit


# Help is plain text, which needs no rich and keeps [brackets] as written.
_app = typer.Typer(cls=_LazyCommands, add_completion=False, rich_markup_mode=None)


@_app.callback()
def _nola(version: Annotated[bool, typer.Option("-V", "--version", callback=_print_version)] = False) -> None:
    pass


def invoke(arguments: list[str]) -> int:
    if arguments[:1] in ([], ["help"]):
        arguments = [*arguments[1:], "--help"]
    try:
        get_command(_app).main(arguments, prog_name="nola", obj=arguments, help_option_names=["-h", "--help"])
    except SystemExit as stop:
        if isinstance(stop.code, int):
            return stop.code
        raise
    return 0


def _load(name: str) -> typer.Typer:
    module = importlib.import_module(f"nola_cli.commands.{name}")
    if isinstance(module.command, typer.Typer):
        group = module.command
        group.rich_markup_mode = None
        group._add_completion = False
        return group
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, context_settings=getattr(module, "CONTEXT_SETTINGS", {}))(module.command)
    return app


def _overview() -> str:
    lines = ["Nola: a call to a language model as a typed Python expression.", "", "Usage: nola COMMAND [ARGS]..."]
    for title, section in SECTIONS.items():
        lines += ["", paint(f"{title}:", "bold")]
        lines += [f"  {paint(name.ljust(9), 'cyan')}{summary}" for name, summary in section.items()]
    lines += [
        "",
        "`nola COMMAND --help` explains one command, and `nola --version` names this version.",
        f"New here? Try {paint('nola create demo', 'cyan')}, then {paint('nola run demo', 'cyan')}. It needs no key.",
    ]
    return "\n".join(lines)


def _not_a_command(name: str) -> str:
    from difflib import get_close_matches

    near = [f"run {name}"] if name.endswith((".pyn", ".py")) else get_close_matches(name, COMMANDS, n=1)
    step = f"did you mean `nola {near[0]}`?" if near else "`nola --help` lists the commands"
    return printable(f"nola has no command `{name}`\nhelp: {step}")
