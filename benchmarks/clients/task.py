"""The job that every client does. Each `use_*.py` has these functions, which set up and return what makes one ask:

blocking()     reads an Order from MESSAGE
awaited(case)  the same under `await`; the "slow" case has latency
tool_loop()    the same, but the model first calls `find_part` twice
streamed()     reads the Order and its partial values from a stream; only Nola and BAML have it
"""

import os
from typing import Any

MODEL = "gpt-4.1"
KEY = "not-a-key-0123456789"
VARIANT = os.environ.get("VARIANT", "")
WORDS = "Extract the workshop order from the message."
MESSAGE = (
    "Hello, this is Imke Roos. For my touring bike I need two new chains and one used rear wheel. "
    "Please send them to Kade 12 in Zwolle, by Friday if you can."
)
ANSWER = {
    "rider": "Imke Roos",
    "address": {"street": "Kade 12", "city": "Zwolle"},
    "lines": [{"part": "chain", "count": 2, "state": "new"}, {"part": "rear wheel", "count": 1, "state": "used"}],
    "urgent": True,
    "note": "by Friday",
}
IN_STOCK = "four on the shelf"


def url(case: str) -> str:
    return f"{os.environ['SERVER']}/{case}/v1"


def find_part(name: str) -> str:
    """Look a part up in the stock."""
    return f"{name}: {IN_STOCK}"


def check(order: Any) -> None:
    if type(order).__name__ != "Order" or order.model_dump() != ANSWER:
        raise SystemExit(f"wrong answer: {order!r}")
