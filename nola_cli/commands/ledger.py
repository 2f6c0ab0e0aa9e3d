"""`nola ledger show`, `nola ledger diff` and `nola ledger prune`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from nola_cli.ledger.comparing import compare_ledgers
from nola_cli.ledger.pruning import prune_ledger
from nola_cli.ledger.showing import show_ledger
from nola_cli.output import short_path
from nola_cli.project import walk
from nola_core.errors import NolaError

_PATTERN = "*.replay.jsonl"

command = typer.Typer(help="Read, compare or compact ledgers.", no_args_is_help=True)

Ledgers = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[LEDGER]...", help="Ledgers, or folders of them (by default, this one).", show_default=False
    ),
]


@command.command()
def show(
    ledgers: Ledgers = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show long texts whole, and types and tools.")
    ] = False,
) -> None:
    """Print a ledger as conversations."""
    for path in _found(ledgers):
        show_ledger(path, verbose)


@command.command()
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The ledger as it was.", show_default=False)],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The ledger as it is now.", show_default=False)],
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show long texts whole.")] = False,
) -> None:
    """Show which answers, calls and token counts changed."""
    compare_ledgers(old, new, verbose)


@command.command()
def prune(
    ledgers: Ledgers = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be dropped, and change nothing.")] = False,
) -> None:
    """Drop the recordings that neither replay nor cached could ever pick."""
    for path in _found(ledgers):
        prune_ledger(path, dry_run)


def _found(paths: list[Path] | None) -> list[Path]:
    found = []
    for path in paths or [Path()]:
        if not path.is_dir():
            found.append(path)
            continue
        # The walk skips what git ignores, which often includes the ledger of `cached`. The glob finds that one.
        inside = {*path.glob(_PATTERN), *(file for file in walk([path]) if file.match(_PATTERN))}
        if not inside:
            where = "this folder" if path == Path() else path
            raise NolaError("NOLA3007", f"there is no {_PATTERN} in or under {where}", hint="name the ledger's path")
        found += sorted({Path(short_path(os.path.abspath(file))) for file in inside})
    return found
