from decimal import Decimal
from pathlib import Path

from nola_core import using
from nola_providers import replay

from expenses import totals
from main import REMARK, enter

LEDGER = Path(__file__).with_name("nola.replay.jsonl")


def test_a_remark_becomes_a_line_of_the_book(tmp_path: Path) -> None:
    book = tmp_path / "expenses.csv"
    with using(model=replay(LEDGER)):
        enter(REMARK, book)

    assert totals(book) == {"travel": Decimal("42.50")}
