"""What is said of one model's run. The terminal, the page and the JSON get all their text here, with secrets masked."""

import json
import math
import statistics
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import cached_property
from typing import Any

from nola_cli.evaluating.history import Change
from nola_cli.output import count
from nola_core import jsontext
from nola_core.diagnostic import printable
from nola_core.errors import NolaError
from nola_core.evaluation.report import Report, Row
from nola_core.models.prices import format_cost
from nola_core.preview import preview
from nola_core.redaction import HIDDEN, is_secret_field, redact
from nola_core.schema.serialize import show

_CHANCE = 0.05
_MOST_LABELS = 200


@dataclass
class Run:
    model: str
    report: Report
    inputs: list[str]
    """The columns that the function takes."""
    since_last: Change | None = None
    against_first: Change | None = None

    @cached_property
    def failures(self) -> list[Row]:
        """Those that the last change broke come first."""
        broken = set(self.since_last.broken if self.since_last else ())
        return sorted(self.report.failures, key=lambda row: row.line not in broken)

    @cached_property
    def confusion(self) -> dict[str, Counter[tuple[str, str]]]:
        """For each expected column that holds labels, how often each expected label got each answer."""
        tables = {}
        for at, column in enumerate(self.report.fields):
            checks = [row.checks[at] for row in self.report.rows if row.error is None]
            if not all(isinstance(value, str | Enum | int | None) for check in checks for value in check[1:3]):
                continue
            pairs = Counter((check.expected, check.expected if check.right else check.got) for check in checks)
            labels = {expected for expected, _ in pairs}
            if labels and len(labels) <= min(_MOST_LABELS, len(checks) * 2 / 3):
                table = tables[column] = Counter[tuple[str, str]]()
                for (expected, got), times in pairs.items():
                    table[text(expected, 60, column), text(got, 60, column)] += times
        return tables

    def confused(self, column: str) -> list[tuple[str, str, int]]:
        """The commonest first."""
        return [
            (expected, got, times) for (expected, got), times in self.confusion[column].most_common() if expected != got
        ]

    def facts(self) -> dict[str, str]:
        report, usage = self.report, self.report.usage
        facts = {
            "Errors": f"{report.errors:,}",
            "Tokens": f"{usage.input_tokens:,} in, {usage.output_tokens:,} out",
            "Cost": money(report.cost) + (f", and the judge {money(report.judge_cost)}" * (report.judge_cost != 0)),
            "Time": "replayed",
        }
        if times := sorted(row.seconds for row in report.rows if row.seconds is not None):
            median, slow = statistics.median(times), times[math.ceil(len(times) * 0.95) - 1]
            facts["Time"] = f"{_seconds(median)} median, {_seconds(slow)} slowest 5%"
            if len(times) < len(report.rows):
                facts["Time"] += f" ({len(report.rows) - len(times):,} replayed)"
        return facts

    def input_of(self, row: Row, limit: int) -> str:
        cells = {name: text(row.case[name], limit, name) for name in self.inputs if name in row.case}
        return ", ".join(cell if len(cells) == 1 else f"{name}: {cell}" for name, cell in cells.items())

    def as_data(self) -> dict[str, Any]:
        report, change = self.report, self.since_last
        return {
            "model": self.model,
            "cases": report.cases,
            "score": report.score,
            "low": report.low,
            "high": report.high,
            "errors": report.errors,
            "cost": None if report.cost is None else float(report.cost),
            "fixed": len(change.fixed) if change else 0,
            "broken": len(change.broken) if change else 0,
            "p_value": change.p_value if change else None,
            "fields": report.fields,
            "failures": [_failure_data(row) for row in report.failures],
        }


def text(value: Any, limit: int, name: str = "") -> str:
    """A cell or an answer for a person to read. `name` is its column, which may say that it is a secret."""
    if name and is_secret_field(name, value):
        return HIDDEN
    if isinstance(value, Enum):
        value = value.value if isinstance(value.value, str) else value.name
    return printable(redact(value, limit) if isinstance(value, str) else preview(value, limit))


def mistakes(row: Row, limit: int) -> list[tuple[str, str]]:
    """What was expected and what came. Of several columns, there is a pair for each one that is wrong."""
    pairs = [
        (
            f"{text(check.column, 40)}: " * (len(row.checks) > 1) + text(check.expected, limit, check.column),
            text(check.got, limit, check.column),
        )
        for check in [check for check in row.checks if not check.right] or row.checks
    ]
    if row.error is not None:
        return [(", ".join(expected for expected, _ in pairs), text(error_text(row.error), limit))]
    return pairs or [("", text(row.got, limit))]


def error_text(error: BaseException) -> str:
    return f"{error.code}: {error.message}" if isinstance(error, NolaError) else f"{type(error).__name__}: {error}"


def verdict(change: Change) -> str:
    """What the paired test says."""
    if not change.fixed and not change.broken:
        return "No case changed."
    p_value = change.p_value
    figure = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if p_value < 0.1 else 2}f}"
    if p_value >= _CHANCE:
        return f"That could be chance ({figure})."
    return f"{'Better' if len(change.fixed) > len(change.broken) else 'Worse'}, by more than chance ({figure})."


def percent(share: float) -> str:
    """Only a perfect score shows as 100%."""
    return f"{min(share, 0.999) if share < 1 else 1:.1%}"


def size_of(report: Report) -> str:
    return count(report.cases, "case") + f" × {report.repeat} samples" * (report.repeat > 1)


def money(amount: Decimal | None) -> str:
    return "unknown" if amount is None else format_cost(amount)


def _seconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _failure_data(row: Row) -> dict[str, Any]:
    expected, got = ({check.column: _data(check[at], check.column) for check in row.checks} for at in (1, 2))
    return {
        "line": row.line,
        "expected": expected if len(expected) > 1 else next(iter(expected.values()), None),
        "got": got if len(got) > 1 and row.error is None else next(iter(got.values())) if got else _data(row.got, ""),
        "score": row.score,
        "error": row.error and redact(error_text(row.error), 2000),
    }


def _data(value: Any, name: str) -> Any:
    try:
        data = show(value, name).data
    except NolaError:
        return text(value, 2000, name)
    return data if isinstance(data, str | None) else json.loads(jsontext.dumps(data))  # That leaves no Decimal.
