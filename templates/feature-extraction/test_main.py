from datetime import date
from decimal import Decimal
from pathlib import Path

from nola_core import using
from nola_providers import replay

from main import read_invoice

HERE = Path(__file__).parent


def test_an_email_becomes_an_invoice() -> None:
    with using(model=replay(HERE / "nola.replay.jsonl")):
        invoice = read_invoice(HERE / "invoices" / "hosting.txt")

    assert invoice.seller == "Harbour Hosting"
    assert invoice.due == date(2027, 3, 15)
    assert invoice.total == Decimal("186.00")
