import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from nola_cli import scaffold
from nola_cli.output import paint
from nola_cli.parameters import check_model
from nola_cli.vendors import CLOUD_CREDENTIALS, NEEDS, SUGGESTED, split_model
from nola_core.diagnostic import printable

_DEFAULT_FOLDER = "nola-app"
_REPLAY = "replay"
_PROVIDERS = {
    _REPLAY: "answer from the recorded ledger: no key, no network",
    **{
        vendor: f"{name}, with {NEEDS[vendor]}" if vendor in NEEDS else f"{name} on this machine, with no key"
        for vendor, name in SUGGESTED.items()
    },
}


def _check_template(name: str | None) -> str | None:
    if name is not None and name.lower() not in scaffold.STARTERS:
        raise typer.BadParameter(printable(f"there is no `{name}`; choose from {', '.join(scaffold.STARTERS)}"))
    return name and name.lower()


def _check_provider(spec: str | None) -> str | None:
    """Turn a vendor alone into VENDOR:NAME."""
    if spec is not None and spec.lower() in SUGGESTED:
        return f"{spec}:{SUGGESTED[spec.lower()]}"
    return check_model(spec)


def command(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="DIR", help=f"Where to write. By default {_DEFAULT_FOLDER}; with --add, this folder."),
    ] = None,
    template: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            callback=_check_template,
            help=f"One of {', '.join(scaffold.STARTERS)}. By default, the first.",
        ),
    ] = None,
    provider: Annotated[
        str | None,
        typer.Option(
            metavar="VENDOR[:NAME]",
            callback=_check_provider,
            help=f"Go live with one of {', '.join(SUGGESTED)}. Without it, the project replays its ledger.",
        ),
    ] = None,
    add: Annotated[bool, typer.Option("--add", help="Put a config and one example into an existing project.")] = False,
) -> None:
    """Make a project from a starter. It needs no network, and never overwrites a file."""
    if add and template:
        raise typer.BadParameter("it makes a new project, so it cannot go with --add", param_hint="'--template'")
    if not add and not template and sys.stdin.isatty() and sys.stdout.isatty():
        folder = folder or Path(_ask("Folder", _DEFAULT_FOLDER)).expanduser()
        template = _choose("Starter", scaffold.STARTERS)
        if not provider and (choice := _choose("Model", _PROVIDERS)) != _REPLAY:
            provider = _check_provider(choice)

    folder = folder or Path("." if add else _DEFAULT_FOLDER)
    model = split_model(provider) if provider else None
    if add:
        files = scaffold.addition(folder, model)
        scaffold.write(folder, files, "Nola seems to be set up here: try `nola check`, or move those files away first")
        print(printable(f"Added {', '.join(files)}."))
    else:
        template = template or next(iter(scaffold.STARTERS))
        files = scaffold.new_project(folder.resolve().name, template, model)
        scaffold.write(folder, files, "name a new folder, or add Nola to this project with `nola create --add`")
        print(printable(f"Created {folder} from the {template} starter."))
    _print_next_steps(folder, model, template)


def _ask(question: str, default: str) -> str:
    return input(f"{question} [{default}]: ").strip() or default


def _choose(question: str, choices: dict[str, str]) -> str:
    width = max(map(len, choices))
    print()
    for number, (name, summary) in enumerate(choices.items(), 1):
        print(f"  {number}  {paint(name.ljust(width), 'cyan')}  {summary}")
    answers = {**{name: name for name in choices}, **{str(number): name for number, name in enumerate(choices, 1)}}
    while (answer := _ask(question, "1").lower()) not in answers:
        print(f"Type a name, or a number from 1 to {len(choices)}.")
    return answers[answer]


def _print_next_steps(folder: Path, model: tuple[str, str] | None, starter: str | None) -> None:
    """`starter` is None if Nola was added to an existing project."""
    steps = []
    if folder.resolve() != Path.cwd().resolve():
        steps.append(f'cd "{folder}"' if os.name == "nt" else f"cd {shlex.quote(str(folder))}")
    if model and model[0] == "ollama":
        steps.append(f"ollama pull {shlex.quote(model[1])}")
    steps.append(scaffold.FIRST_COMMANDS.get(starter, "nola run") if starter else f"nola run {scaffold.EXAMPLE}")
    print("\nNext:", *(f"  {paint(printable(step), 'cyan')}" for step in steps), sep="\n")
    if model is None:
        print(f"\nIt replays recorded answers, so it needs no key. {scaffold.CONFIG} says how to go live.")
    elif variable := NEEDS.get(model[0]):
        print(f"\nIt needs {variable}, in the environment or in a .env file beside {scaffold.CONFIG}.")
        if credentials := CLOUD_CREDENTIALS.get(model[0]):
            print(f"It also needs {credentials} and Nola's `{model[0]}` extra.")
    if starter is None:
        print("Keep .env and .nola/ in your .gitignore.")
