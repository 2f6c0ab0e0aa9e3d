"""A key that is given twice with different values has two meanings."""

import pytest
from pydantic import BaseModel

from nola_core import InvalidAnswer, ask
from nola_providers import raw_text, tool_calls
from tests.support.asking import scripted


class Refund(BaseModel):
    amount: int


@pytest.mark.parametrize("text", ['{"amount": 5, "amount": 500}', 'Here: {"amount": "5", "amount": 500}'])
def test_in_an_answer(text):
    scripted([raw_text(text), raw_text(text), raw_text('{"amount": 5, "amount": 5}')])
    with pytest.raises(InvalidAnswer, match="amount: this key is given twice"):
        ask("x", returns=Refund).run()
    assert ask("x", returns=Refund).run() == Refund(amount=5)


def test_in_a_tools_arguments():
    paid = []

    def refund(amount: int) -> None:
        paid.append(amount)

    scripted([tool_calls(("refund", '{"amount": 5, "amount": 500}')), "sorry"])
    ask("x", [refund]).run()
    assert not paid
