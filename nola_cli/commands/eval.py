"""`nola eval`: score a function on a table of cases."""

import contextlib
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nola_cli.output import note, short_path

if TYPE_CHECKING:
    from nola_cli.evaluating.summary import Run


def command(
    target: Annotated[str, typer.Argument(metavar="FILE:FUNCTION", help="The function, in a .py or .pyn file.")],
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="A CSV, TSV, JSON or JSON Lines file.")],
    expect: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="The column with the right answer. Repeat it for an object's fields."),
    ] = None,
    score: Annotated[
        str | None,
        typer.Option(metavar="FILE:FUNCTION", help="A function of (case, result) that gives a score from 0 to 1."),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="VENDOR:NAME", help="Try this model, or one that the config names. Repeat it to compare."),
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Take N samples of each case.")] = 1,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Take only the first N cases.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="How many cases run at once.")] = 16,
    budget: Annotated[float | None, typer.Option(min=0, metavar="USD", help="Stop once this much is spent.")] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Send nothing; exit 1 if an answer is not kept.")] = False,
    least: Annotated[
        float | None, typer.Option("--min", metavar="SCORE", help="Exit 1 under this score, from 0 to 1.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report as one page.")] = None,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="How to print the report.")] = "text",
) -> None:
    """Score a function on a table of cases. Answers are kept beside the cases, so none is paid for twice."""
    if not expect and not score:
        raise typer.BadParameter("say what is right, with --expect COLUMN or --score FILE:FUNCTION")
    if least is not None and not 0 <= least <= 1:
        raise typer.BadParameter("it takes a score from 0 to 1, such as 0.8 for 80%", param_hint="'--min'")
    if html and (html.suffix.lower() not in (".html", ".htm") or not os.path.isdir(html.parent)):
        raise typer.BadParameter("name a .html file in a folder that exists", param_hint="'--html'")
    from nola_cli.evaluating.running import Plan, run_all

    plan = Plan(target, cases, expect or [], score, model or [], repeat, limit, concurrency, budget, replay)
    # What the user's code prints must not land in the JSON.
    with contextlib.redirect_stdout(sys.stderr if form == "json" else sys.stdout):
        runs = run_all(plan)
    title = f"{short_path(target)} on {short_path(cases)}"
    if form == "json":
        print(json.dumps([run.as_data() for run in runs], indent=2))
    else:
        from nola_cli.evaluating.terminal import print_report

        print_report(title, runs)
    sys.stdout.flush()
    if html:
        from nola_cli.evaluating.page import render_page
        from nola_cli.files import write_atomically

        write_atomically(html, render_page(title, runs).encode("utf-8", "backslashreplace"))
        note(f"Wrote {html}")
    if any([_has_failed(run, least) for run in runs]):  # noqa: C419 - each one that failed says so
        raise typer.Exit(1)


def _has_failed(run: "Run", least: float | None) -> bool:
    from nola_cli.evaluating.summary import error_text, text
    from nola_core.errors import NolaError

    report, first = run.report, run.report.rows[0].error
    if first is not None and report.errors == len(report.rows):
        hint = f"\nhelp: {first.hint}" if isinstance(first, NolaError) and first.hint else ""
        note(f"Every case raised an error with {run.model}. The first: {text(error_text(first) + hint, 2000)}")
    elif least is not None and report.score < least - 1e-12:
        note(f"{run.model} scored {report.score:.4g}, which is under --min {least:g}.")
    else:
        return False
    return True
