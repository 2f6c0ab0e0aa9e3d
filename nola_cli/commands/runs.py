"""`nola runs STORE ...`: look into a journal, and decide on the calls that wait in it."""

import os
from typing import Annotated

import typer

from nola_cli.output import count
from nola_cli.runs.showing import list_runs, show_run
from nola_core import jsontext
from nola_core.diagnostic import printable
from nola_providers.journals.runs import Journal, journal

command = typer.Typer(no_args_is_help=True)

Key = Annotated[str, typer.Argument(metavar="KEY", help="The run's key.", show_default=False)]
Id = Annotated[str, typer.Argument(metavar="ID", help="The call's id, as `show` gives it.", show_default=False)]
_NEXT = "Run the intent again, with the same key, to go on."


def _check_store(store: str) -> str:
    if store in ("list", "show", "approve", "deny", "finish", "abandon", "prune") and not os.path.exists(store):
        raise typer.BadParameter(f"the store comes first\nhelp: write `nola runs runs.db {store} ...`")
    return store


@command.callback()
def _open(
    context: typer.Context,
    store: Annotated[str, typer.Argument(metavar="STORE", show_default=False, callback=_check_store)],
) -> None:
    """List journalled runs, show one, or decide on a call that waits.

    STORE is the SQLite file or the postgresql:// URL that the program gave to journal(...).
    """
    context.obj = runs = journal(store)
    runs.store.may_create = False


def _runs(context: typer.Context) -> Journal:
    runs: Journal = context.obj
    return runs


@command.command("list")
def list_(
    context: typer.Context,
    every: Annotated[bool, typer.Option("--all", help="List every run that has ended, not just the latest.")] = False,
) -> None:
    """List the runs, with the calls that wait in them."""
    list_runs(_runs(context), every)


@command.command()
def show(
    context: typer.Context,
    key: Key,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show long texts whole.")] = False,
) -> None:
    """Draw a run, and say what it waits for."""
    show_run(_runs(context), key, verbose)


@command.command()
def approve(context: typer.Context, key: Key, id: Id) -> None:
    """Let a call run. One that was interrupted runs again."""
    _runs(context).approve(key, id)
    print(f"Approved. {_NEXT}")


@command.command()
def deny(
    context: typer.Context,
    key: Key,
    id: Id,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What the model is told.", show_default=False)] = "",
) -> None:
    """Refuse a call."""
    _runs(context).deny(key, id, reason)
    print(f"Denied. {_NEXT}")


@command.command(context_settings={"ignore_unknown_options": True})  # A negative number is no option.
def finish(
    context: typer.Context,
    key: Key,
    id: Id,
    result: Annotated[str, typer.Argument(metavar="JSON", help="The call's result.", show_default=False)],
) -> None:
    """Say what a call's result was, so that it does not run."""
    try:
        value = jsontext.loads(result)
    except ValueError:
        message = "it is not JSON\nhelp: a text needs quotes of its own, as in '\"refunded\"'"
        raise typer.BadParameter(message, param_hint="JSON") from None
    _runs(context).finish(key, id, value)
    print(f"The call has its result. {_NEXT}")


@command.command()
def abandon(context: typer.Context, key: Key) -> None:
    """End a run that cannot go on."""
    _runs(context).abandon(key)
    print(printable(f"Abandoned. The key {key} stays used until it is pruned."))


@command.command()
def prune(
    context: typer.Context,
    older_than: Annotated[float, typer.Option(metavar="DAYS", min=0, help="Since the run was last touched.")],
) -> None:
    """Delete old runs that are finished or abandoned."""
    print(f"Deleted {count(_runs(context).prune(older_than), 'run')}.")
