"""What an evaluation found: a row for each sample of each case, and their totals."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from nola_core.evaluation.statistics import interval
from nola_core.models.prices import Usage, total_usage


class Check(NamedTuple):
    """One expected column, and what it was compared with."""

    column: str
    expected: Any
    got: Any
    right: bool


class Exchange(NamedTuple):
    """One ask as text, with its secrets masked."""

    prompt: str
    answer: str
    by_judge: bool


@dataclass(slots=True)
class Row:
    case: Mapping[str, Any]
    line: int
    """The case's line in its file, or else its place among the cases, from 1."""
    got: Any = None
    score: float = 0.0
    error: BaseException | None = None
    checks: tuple[Check, ...] = ()
    usage: Usage = Usage()
    cost: Decimal | None = Decimal(0)
    """In US dollars, or None if a price is unknown. Like `usage`, it leaves out what the scoring function asked."""
    judge_cost: Decimal | None = Decimal(0)
    seconds: float | None = None
    """How long the function took. None if a ledger gave any of its answers."""
    model: str = ""
    """Who gave the last reply."""
    asks: tuple[Exchange, ...] = ()
    """Kept only if the score is under 1."""


class Report:
    """`rows` are in the order of the cases, with the `repeat` samples of each side by side."""

    def __init__(self, rows: list[Row], repeat: int) -> None:
        self.rows, self.repeat = rows, repeat
        self.cases = len(rows) // repeat
        self.score = math.fsum(row.score for row in rows) / len(rows)
        self.low, self.high = interval(self.score, self.cases)
        self.errors = sum(row.error is not None for row in rows)
        self.usage = total_usage(row.usage for row in rows)
        self.cost = total(row.cost for row in rows)
        self.judge_cost = total(row.judge_cost for row in rows)
        self.fields = {
            check.column: sum(row.checks[at].right for row in rows) / len(rows)
            for at, check in enumerate(rows[0].checks)
        }
        """The share of rows that are right in each expected column."""

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row.score < 1]

    def __repr__(self) -> str:
        span = f"{self.low:.1%} to {self.high:.1%}"
        return f"<Report: {self.score:.1%} ({span}), cases: {self.cases}, errors: {self.errors}>"


def total(costs: Iterable[Decimal | None]) -> Decimal | None:
    """None if any part is unknown."""
    amount = Decimal(0)
    for cost in costs:
        if cost is None:
            return None
        amount += cost
    return amount
