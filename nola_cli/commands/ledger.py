"""`nola ledger show` and `nola ledger prune`."""

from pathlib import Path
from typing import Annotated

import typer

from nola_cli.ledger.pruning import prune_ledger
from nola_cli.ledger.showing import show_ledger
from nola_core.errors import NolaError

command = typer.Typer(help="Read or compact a ledger.", no_args_is_help=True)

Ledgers = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[LEDGER]...", help="By default, each *.replay.jsonl in this folder.", show_default=False),
]


@command.command()
def show(
    ledgers: Ledgers = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show long texts whole, and types and tools.")
    ] = False,
) -> None:
    """Print a ledger as conversations."""
    for path in ledgers or _here():
        show_ledger(path, verbose)


@command.command()
def prune(
    ledgers: Ledgers = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be dropped, and change nothing.")] = False,
) -> None:
    """Drop the recordings that neither replay nor cached could ever pick."""
    for path in ledgers or _here():
        prune_ledger(path, dry_run)


def _here() -> list[Path]:
    found = sorted(Path().glob("*.replay.jsonl"))
    if not found:
        raise NolaError("NOLA3007", "there is no *.replay.jsonl in this folder", hint="name the ledger's path")
    return found
