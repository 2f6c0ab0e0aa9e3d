"""A run that has changed is refused before the changed step sends or runs anything."""

import asyncio
import contextlib
import random
import sqlite3
import time

import pytest

from nola_core import Conversation, JournalError, RunChanged, ask, call, gather, infer
from tests.support.asking import scripted
from tests.support.bank import Bank, later, pause, pays


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize(
    ("words", "message", "difference"),
    [("reply to", "Bob", 'message="Bob"'), ("answer", "Ann", '"answer"')],
)
def test_another_message_or_other_words(resolve, runs, chat, words, message, difference):
    def turn(words, message):
        intent = ask(words, {"message": message}).with_journal(runs, "r")
        return intent.with_conversation(Conversation()) if chat else intent

    model = scripted(["hello"])
    resolve(turn("reply to", "Ann"))
    with pytest.raises(RunChanged) as caught:
        resolve(turn(words, message))
    assert difference in str(caught.value) and len(model.requests) == 1
    assert resolve(turn("reply to", "Ann")) == "hello"


@pytest.mark.parametrize("way", ["direct", "caught", "gather", "task"])
def test_an_approval_is_not_for_another_amount(runs, way, monkeypatch):
    monkeypatch.setattr("nola_core.durable.places.PATIENCE_SECONDS", 0.05)
    bank = Bank()

    @infer
    async def body(amount):
        pay = call(bank.pay, amount).with_approval(lambda name, args: amount != 5 or later(name, args))
        with contextlib.suppress(*[Exception] * (way == "caught")):
            await {"gather": lambda pay: gather([pay]), "task": asyncio.ensure_future}.get(way, lambda pay: pay)(pay)

    runs.approve("r", pause(body(5).with_journal(runs, "r").run)[0].id)
    with pytest.raises(RunChanged, match=r"amount=5\n.*amount=500"):
        body(500).with_journal(runs, "r").run()
    body(5).with_journal(runs, "r").run()
    assert bank.paid == [5]


@pytest.mark.parametrize("amounts", [[1], [1, 2, 3]])
def test_a_finished_run_with_fewer_or_more_steps(runs, amounts):
    bank = Bank()
    body = infer(lambda amounts: [call(bank.pay, amount).run() for amount in amounts])
    body([1, 2]).with_journal(runs, "r").run()
    with pytest.raises(RunChanged, match="the end of the run"):
        body(amounts).with_journal(runs, "r").run()
    assert bank.paid == [1, 2]


def test_what_may_differ_between_sittings(runs):
    model = scripted(["hello"])

    @infer
    def body():
        with contextlib.closing(sqlite3.connect(":memory:")) as connection:
            call(lambda connection, labels: None, connection, set(random.sample("abcdefgh", 8))).run()
        return ask("greet", {"now": f"t={time.time_ns()}", "luck": call(random.random).run()}).run()

    assert [body().with_journal(runs, "r", volatile=[r"t=\d+"]).run() for _ in range(2)] == ["hello"] * 2
    assert len(model.requests) == 1


def test_an_abandoned_run_neither_goes_on_nor_starts_again(runs):
    bank, _ = Bank(), scripted(pays(5))
    intent = ask("help", [bank.pay]).with_approval(later).with_journal(runs, "r")
    (waiting,) = pause(intent.run)
    runs.abandon("r")
    for refused in (intent.run, lambda: runs.approve("r", waiting.id)):
        with pytest.raises(JournalError, match="abandoned"):
            refused()
    assert not runs.pending() and not bank.paid
