"""The expense book: a CSV file, and plain Python that knows nothing of models."""

import csv
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal, NamedTuple

Category = Literal["travel", "food", "lodging", "equipment", "other"]


class Expense(NamedTuple):
    entered: date
    item: str
    amount: Decimal
    category: Category


def add_expense(book: Path, item: str, amount: Decimal, category: Category) -> Expense:
    # A spreadsheet would run a cell that starts with one of these as a formula.
    expense = Expense(date.today(), item.lstrip("=+-@ \t\r\n"), amount, category)
    with book.open("a", encoding="utf-8", newline="") as file:
        if file.tell() == 0:
            csv.writer(file).writerow(Expense._fields)
        csv.writer(file).writerow(expense)
    return expense


def totals(book: Path) -> dict[str, Decimal]:
    sums: dict[str, Decimal] = {}
    with book.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            category = row["category"]
            sums[category] = sums.get(category, Decimal()) + Decimal(row["amount"])
    return sums
