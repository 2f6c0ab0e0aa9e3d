"""Replies as careless models write them. One that has one meaning is read, and any other is sent back."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from tests.support.probes import answer, correction


class Bill(BaseModel):
    payer_name: str
    status: Literal["paid", "past due"]
    sent: bool
    note: str | None = None
    items: list[int] = []


class Mood(Enum):
    PLEASED = 1
    FURIOUS = 2


class Loose(BaseModel):
    total: float | None = None
    sender: str = Field("", alias="from")


def bill(**changes):
    return Bill(**{"payer_name": "Ann", "status": "paid", "sent": True, **changes})


FIELDS = '"payer_name": "Ann", "status": "paid", "sent": true'
Team = Literal["sales", "repair"]

ONE_MEANING = [
    (Bill, f"```json\n{{{FIELDS}}}\n```", bill()),
    (Bill, f"Sure! Here it is: {{{FIELDS}}} Anything else?", bill()),
    (Bill, f"<answer>{{{FIELDS}}}</answer>", bill()),
    (Bill, f'{{{FIELDS}, "items": ["1", 2.0]}}', bill(items=[1, 2])),
    (Bill, f"{{{FIELDS},}}", bill()),
    (Bill, f'{{{FIELDS}, "items": [1, 2,],\n}}', bill(items=[1, 2])),
    (Bill, f"{{{FIELDS} // that's all }}\n}}", bill()),
    (Bill, f"{{/* the bill */ {FIELDS}}}", bill()),
    (Bill, f'{{\n# a 5" wheel\n{FIELDS}}}', bill()),
    (Bill, "{'payer_name': 'Ann', 'status': 'paid', 'sent': true}", bill()),
    (Bill, "{'payer_name': \"O'Neil\", 'status': 'paid', 'sent': True, 'note': None}", bill(payer_name="O'Neil")),
    (Bill, "{'payer_name': 'A \"}\" \\'n', 'status': 'paid', 'sent': True}", bill(payer_name='A "}" \'n')),
    (Bill, '{payer_name: "Ann", status: "paid", sent: true}', bill()),
    (Bill, '{"payer_name": "True", "status": "paid", "sent": True, "note": null}', bill(payer_name="True")),
    (Bill, "{“payer_name”: “Ann”, “status”: “paid”, “sent”: true}", bill()),
    (Bill, f'{{{FIELDS}, "note": "one\ntwo"}}', bill(note="one\ntwo")),
    (Bill, f'{{{FIELDS}, "note": "a\tb"}}', bill(note="a\tb")),
    (Bill, f'{{{FIELDS}, "note": "it\\\'s"}}', bill(note="it's")),
    (Bill, f'{{{FIELDS}, "note": "http://a/#b",}}', bill(note="http://a/#b")),
    (Bill, '{"Payer_Name": "Ann", "STATUS": "paid", "sent": true}', bill()),
    (Bill, '{" payer_name ": "Ann", "status": " paid ", "sent": true}', bill()),
    (Bill, '{"payerName": "Ann", "status": "PAID", "sent": "yes"}', bill()),
    (Bill, '{"payer name": "Ann", "status": "PAST_DUE", "sent": true}', bill(status="past due")),
    (Bill, "Here:\n```js\n{Payer_name: 'Ann', status: 'Paid', sent: True,} \n```\nDone.", bill()),
    (Bill, f"They want a bill.\n</think>\n\n{{{FIELDS},}}", bill()),
    (Loose, '{"Total": 5, "sender": "Ann"}', Loose(total=5, **{"from": "Ann"})),
    (list[str], "['\\ud83d\\ude42', '\\udce9',]", ["🙂", "\\udce9"]),
    (list[Team], '["Sales", "REPAIR"]', ["sales", "repair"]),
    (list[float], "[.5, +1, 2.]", [0.5, 1, 2]),
    (list[Decimal], "[98765432109876543.21,]", [Decimal("98765432109876543.21")]),
    (dict[Team, int], "{Sales: 1}", {"sales": 1}),
    (Team, "Repair", "repair"),
    (Team, "**repair**.", "repair"),
    (Team, "'repair'", "repair"),
    (Team, "Answer: repair", "repair"),
    (Team, "```\nrepair\n```", "repair"),
    (Mood, "furious", Mood.FURIOUS),
    (bool, "Yes.", True),
    (bool, "FALSE", False),
    (int | None, "None", None),
    (int, "**42**", 42),
    (int, "6 times 7.\nFinal answer: 42", 42),
    (date, '"20270103"', date(2027, 1, 3)),
    (datetime, "20270103", datetime(2027, 1, 3)),
]

NO_ONE_MEANING = [
    (Bill, f"{{{FIELDS}"),
    (Bill, f'{{{FIELDS}, "note": "cut'),
    (Bill, f"{{{FIELDS} /* and }}"),
    (Bill, f'{{{FIELDS}, "items": [1, 2, ...]}}'),
    (Bill, f'{{{FIELDS}, "items": [1, 2, // ... and so on\n]}}'),
    (Bill, f'{{{FIELDS}, "items": [1,,2]}}'),
    (Bill, f'{{{FIELDS}, "items": [1 2]}}'),
    (Bill, f'{{{FIELDS}, "note": "C:\\dir\\new"}}'),
    (Bill, f'{{{FIELDS}, "note": "a "b" c"}}'),
    (Bill, f'{{{FIELDS}, "note": unknown}}'),
    (Bill, f'{{{FIELDS}, "sent": false,}}'),
    (Bill, f'{{{FIELDS}, "Sent": false}}'),
    (Bill, f'{{{FIELDS}, "notes": "misspelt"}}'),
    (Bill, "{'payer_name': 'O'Neil', 'status': 'paid', 'sent': True}"),
    (Bill, '{"payer_name": "Ann", "status": "unpaid", "sent": true}'),
    (Loose, '{"error": "I cannot read it"}'),
    (Loose, '{"loose": {"total": 5}}'),
    (Loose, '{"type": "object", "properties": {"total": {"type": "number"}}}'),
    (list[Loose], '[{"total": 5}, {"totl": 6}]'),
    (Literal["us", "US"], "Us"),
    (Literal["A", "B"], "A-"),
    (Literal["None", "Some"] | None, "None"),
    (Team, "sales or repair"),
    (Team, "not repair"),
    (bool, "Yes and no"),
    (bool, "Valid: true\nOn reflection it is false."),
    (int, "Subtotal:\n40\nWith tax, the total is 48."),
    (int, "Subtotal: 40\nWith tax it is 48"),
    (int, "true"),
    (Literal[0, 1], "true"),
    (float, '"NaN"'),
    (float, '"-inf"'),
    (float, "1e999"),
    (list[float], "[NaN,]"),
    (datetime, '"2027"'),
    (datetime, "1767398400"),
    (date, '"03012027"'),
    (timedelta, "2"),
]


@pytest.mark.parametrize(("returns", "text", "value"), ONE_MEANING, ids=range(len(ONE_MEANING)))
def test_one_meaning_costs_no_second_request(returns, text, value):
    assert answer(returns, text) == value


@pytest.mark.parametrize(("returns", "text"), NO_ONE_MEANING, ids=range(len(NO_ONE_MEANING)))
def test_nothing_is_guessed(returns, text):
    assert correction(returns, text)


def test_an_extra_key_beside_a_whole_answer_is_dropped():
    assert answer(Bill, f'{{{FIELDS}, "note": null, "items": [], "confidence": 0.9}}') == bill()


def test_a_free_string_is_never_respelt():
    assert answer(list[Team | str], '["Sales", "sales"]') == ["Sales", "sales"]
    assert answer(dict[str, int], '{"A": 1, "a": 2}') == {"A": 1, "a": 2}
