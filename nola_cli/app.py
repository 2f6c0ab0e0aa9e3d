"""The table of commands. Only the one that was named is imported.

`nola_cli/commands/NAME.py` exposes `command`: a function with Typer annotations, or a Typer app. It may also set
`CONTEXT_SETTINGS`. It ends by returning, by `raise typer.Exit(code)` or by raising a NolaError, which is shown and
exits 1. `context.obj` is the command's arguments as they were typed, `--` included.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from nola_cli.output import paint
from nola_core.diagnostic import printable

if TYPE_CHECKING:
    import typer

SECTIONS = {
    "Start": {
        "create": "Make a project from a starter, or add Nola to one",
        "run": "Run a file or a project folder",
        "record": "Run against the live model, and keep its replies in a ledger",
    },
    "Check and ship": {
        "check": "Find mistakes in asks, types and ledgers, without running anything",
        "fmt": "Format .pyn files",
        "build": "Write plain Python, or one executable",
    },
    "Look inside": {
        "console": "Run a program and show each ask and tool call as it happens",
        "ledger": "Read or compact a ledger",
    },
    "Connect": {
        "route": "Turn a query in plain words into a tool call",
        "lsp": "Start the language server, for an editor",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}
_HELP = ["-h", "--help"]
# What people and hooks type all day skips Typer, whose start-up is a third of such a run. Each of these commands has
# `run(*paths, **switches)` in nola_cli/NAME/cli.py. Here are its switches, and how many paths it takes.
_EVERYDAY = {"check": ((), sys.maxsize), "fmt": (("--check", "--diff"), sys.maxsize), "build": ((), 1)}


def invoke(arguments: list[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name == "help":
        name, rest = (rest[0], [*rest[1:], "--help"]) if rest else ("--help", [])
    if name in _HELP:
        print(overview())
        return 0
    if name in ("-V", "--version"):
        from importlib.metadata import version

        print(f"nola {version('nola-lang')}")
        return 0
    if name not in COMMANDS:
        print(_not_a_command(name), file=sys.stderr)
        return 2

    if name in _EVERYDAY:
        switches, most = _EVERYDAY[name]
        paths = [word for word in rest if word not in switches]
        if len(paths) <= most and not any(path.startswith("-") for path in paths):
            run = importlib.import_module(f"nola_cli.{name}.cli").run
            return int(run(*paths, **{word[2:]: True for word in rest if word in switches}))

    from typer.main import get_command

    try:
        get_command(load(name)).main(rest, prog_name=f"nola {name}", obj=rest, help_option_names=_HELP)
    except SystemExit as stop:
        if isinstance(stop.code, int):
            return stop.code
        raise
    return 0


def load(name: str) -> "typer.Typer":
    """One command as an app of its own. Its help is plain text, which needs no rich and keeps [brackets] as written."""
    import typer

    module = importlib.import_module(f"nola_cli.commands.{name}")
    if isinstance(module.command, typer.Typer):
        group = module.command
        group.rich_markup_mode = None
        group._add_completion = False
        return group
    settings: dict[str, Any] = getattr(module, "CONTEXT_SETTINGS", {})
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, context_settings=settings)(module.command)
    return app


def overview() -> str:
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
    return printable(f"error: nola has no {'option' if name.startswith('-') else 'command'} `{name}`\nhelp: {step}")
