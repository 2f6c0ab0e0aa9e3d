import gc
from typing import Annotated, Literal

import typer

from nola_cli.check.formats import FORMATS
from nola_cli.check.project import Selection, check
from nola_cli.files import replace_source
from nola_cli.output import count, note, print_diff, print_error
from nola_core.errors import NolaError


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATHS", show_default=False, help="Files and folders (by default, this folder)."),
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="First apply the fixes that have only one meaning.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Print what --fix would change, and write nothing.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Check again each time a file is saved.")] = False,
    format: Annotated[Literal["text", "json", "github"], typer.Option(help="How to print the findings.")] = "text",
) -> None:
    """Find mistakes in asks, tools, types and ledgers, and lint .pyn files. It never runs the project's code.

    It exits 1 if it finds an error, and 0 if it finds only warnings. With --diff, it exits 1 if a file would change.
    """
    named = paths or ["."]
    if watch and (fix or diff):
        raise typer.BadParameter("--watch only reports: a fix would change a file that is open in your editor")
    if diff and format != "text":
        raise typer.BadParameter("--diff prints a diff, and takes no --format")
    gc.set_threshold(50_000)  # Trees are many small objects, and looking for cycles among them is slow.
    if watch:
        from nola_cli.check.watching import on_each_save

        on_each_save(named, lambda: _report(named, format))
    elif diff:
        raise typer.Exit(0 if _fix(named, write=False) else 1)
    else:
        is_fixed = _fix(named, write=True) if fix else True
        raise typer.Exit(0 if _report(named, format) and is_fixed else 1)


def _report(paths: list[str], format: str) -> bool:
    """Is there no error?"""
    report = check(paths)
    if not report.files:
        note("There is no .pyn, .py or .replay.jsonl file to check here.")
    FORMATS[format](report)
    return all(found.severity != "error" for found in report.diagnostics)


def _fix(paths: list[str], write: bool) -> bool:
    """Is nothing left to write?"""
    from nola_cli.check.fixing import fixed_files

    files = fixes = refused = 0
    for result in fixed_files(Selection(paths)):
        try:
            if isinstance(result, NolaError):
                raise result
            (replace_source if write else print_diff)(result.path, result.before, result.after)
            files, fixes = files + 1, fixes + result.fixes
        except NolaError as error:
            print_error(error)
            refused += 1
    verb = "Applied" if write else "Would apply"
    note(f"{verb} {count(fixes, 'fix', 'fixes')} in {count(files, 'file')}.")
    return not refused and (write or not files)
