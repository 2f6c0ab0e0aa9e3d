"""A payment that can wait, fail and be counted, for the tests of journals."""

import pytest

from nola_core import LATER, Paused, call_key
from nola_providers import tool_calls


class Crash(BaseException):
    """Leaves a call begun and never ended, as a kill would."""


class Bank:
    def __init__(self):
        self.paid, self.keys, self.failures = [], [], []

    def pay(self, amount: int) -> str:
        self.paid.append(amount)
        self.keys.append(call_key())
        if self.failures:
            raise self.failures.pop(0)
        return f"paid {amount}"


def later(name, args):
    return LATER


def pays(*amounts):
    """A model that asks for these payments in one turn, and then repeats their results."""

    def answer(request):
        if request.transcript[-1].role != "tool":
            return tool_calls(*(("pay", {"amount": amount}) for amount in amounts))
        return ", ".join(message.text for message in request.transcript[-len(amounts) :])

    return answer


def pause(run, *arguments):
    """The calls that a sitting ends up waiting for."""
    with pytest.raises(Paused) as caught:
        run(*arguments)
    return caught.value.calls
