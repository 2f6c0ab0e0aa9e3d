"""The report in a terminal. All that comes from a case or a model is `Text`, in which rich reads no markup."""

import sys
from collections.abc import Iterator, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from nola_cli.evaluating.history import Change
from nola_cli.evaluating.summary import Run, mistakes, percent, size_of, text, verdict
from nola_cli.output import wants_colour

_FAILURES_SHOWN = 10
_CONFUSED_SHOWN = 5
_LINES_SHOWN = 8
_WIDEST = 120
_SCALE = 30


def print_report(title: str, runs: Sequence[Run]) -> None:
    console = Console(color_system="auto" if wants_colour(sys.stdout) else None, highlight=False)
    console.width = min(console.width, _WIDEST)
    parts: list[RenderableType] = [Text.assemble((text(title, 200), "bold"), f", {size_of(runs[0].report)}")]
    for run in runs:
        parts += ["", Text(text(run.model, 200), "bold cyan"), Padding(_facts(run, runs[0]), (0, 0, 0, 2))]
        if run.failures:
            parts += ["", *(Padding(part, (0, 0, 0, 2)) for part in _failures(run, console.width - 2))]
    if len(runs) > 1:
        parts += ["", _side_by_side(runs, console.width)]
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    print(*(line.rstrip() for line in captured.get().rstrip("\n").split("\n")), sep="\n")


def _facts(run: Run, first: Run) -> Table:
    report, grid = run.report, Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    grid.add_row("Score", Text.assemble((percent(report.score), "bold"), f"  (95% interval {_span(run)})"))
    if len(report.fields) > 1 or any(abs(share - report.score) > 1e-9 for share in report.fields.values()):
        shares = ", ".join(f"{text(name, 40)} {percent(share)}" for name, share in report.fields.items())
        grid.add_row("By column", Text(shares))
    for name, fact in run.facts().items():
        grid.add_row(name, Text(fact, "red" if name == "Errors" and report.errors else ""))
    confused = [
        f"{text(column, 40)}: " * (len(report.fields) > 1) + f"{expected} taken for {got} ({times:,})"
        for column in run.confusion
        for expected, got, times in run.confused(column)[: max(2, _CONFUSED_SHOWN // len(run.confusion))]
    ]
    if confused:
        grid.add_row("Confused", Text("\n".join(confused)))
    if run.since_last:
        grid.add_row("Last run", _change(run.since_last))
    if change := run.against_first:
        counts = f"{len(change.fixed):,} better and {len(change.broken):,} worse than {text(first.model, 60)}."
        grid.add_row("Compared", Text(f"{counts}\n{verdict(change)}"))
    return grid


def _change(change: Change) -> Text:
    said = Text()
    for word, lines, style in (("fixed", change.fixed, "green"), ("broken", change.broken, "red")):
        if lines:
            listed = ", ".join(map(str, lines[:_LINES_SHOWN])) + ", …" * (len(lines) > _LINES_SHOWN)
            said.append(f"{len(lines):,} {word}", style).append(f": line{'s' * (len(lines) > 1)} {listed}\n")
    return said.append(verdict(change))


def _failures(run: Run, width: int) -> Iterator[RenderableType]:
    rows = run.failures[:_FAILURES_SHOWN]
    columns: dict[str, list[str]] = {"Line": [], "Input": [], "Expected": [], "Got": [], "Score": []}
    is_graded = any(row.score for row in rows)
    for row in rows:
        line, given, score = str(row.line), run.input_of(row, _WIDEST), f"{row.score:.2f}" * is_graded
        for expected, got in mistakes(row, _WIDEST):
            for column, content in zip(columns.values(), (line, given, expected, got, score), strict=True):
                column.append(content)
            line = given = score = ""
    columns = {name: column for name, column in columns.items() if any(column) or name == "Got"}
    cells = {name: [Text(" ".join(cell.split())) for cell in column] for name, column in columns.items()}
    widths = {name: max(len(name), *(cell.cell_len for cell in column)) for name, column in cells.items()}
    while sum(widths.values()) + 2 * (len(widths) - 1) > width and max(widths.values()) > 5:
        widths[max(widths, key=widths.__getitem__)] -= 1
    table = Table(box=None, padding=(0, 2, 0, 0), pad_edge=False, header_style="dim")
    for name in cells:
        style = {"Expected": "green", "Got": "red"}.get(name, "")
        table.add_column(name, justify="right" if name == "Line" else "left", no_wrap=True)
        for cell in cells[name]:
            cell.stylize(style)
            cell.truncate(widths[name], overflow="ellipsis")
    for cell_row in zip(*cells.values(), strict=True):
        table.add_row(*cell_row)
    yield table
    if rest := len(run.failures) - len(rows):
        yield Text(f"and {rest:,} more; see them with --html FILE or --format json", "dim")


def _side_by_side(runs: Sequence[Run], width: int) -> Table:
    """Each score as a dot on a scale from 0 to 100%, in its interval."""
    table = Table(box=None, padding=(0, 2, 0, 0), pad_edge=False, header_style="dim")
    table.add_column("Model", no_wrap=True, max_width=max(10, width - _SCALE - 27))
    table.add_column("Score", justify="right")
    table.add_column("95% interval", no_wrap=True)
    table.add_column("0%" + "100%".rjust(_SCALE - 2), no_wrap=True)
    for run in runs:
        report = run.report
        low, middle, high = (round(share * (_SCALE - 1)) for share in (report.low, report.score, report.high))
        span = "─" * (middle - low) + "●" + "─" * (high - middle)
        scale = Text.assemble(("·" * low, "dim"), (span, "cyan"), ("·" * (_SCALE - 1 - high), "dim"))
        table.add_row(Text(text(run.model, 200)), Text(percent(report.score), "bold"), _span(run), scale)
    return table


def _span(run: Run) -> str:
    return f"{percent(run.report.low)} to {percent(run.report.high)}"
