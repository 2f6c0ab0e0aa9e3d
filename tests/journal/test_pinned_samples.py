"""What was stored in journal format 1 and conversation format 2 opens and goes on. Never edit the two sample files."""

import asyncio
import collections
import contextlib
import dataclasses
import datetime
import decimal
import json
import sqlite3
import zoneinfo
from pathlib import Path

import psycopg
import pytest
from pydantic import BaseModel, SecretStr

from nola_core import (
    Context,
    Conversation,
    Image,
    JournalError,
    ProviderError,
    Retry,
    ask,
    call,
    call_key,
    gather,
    infer,
    slot,
)
from nola_providers import journal, tool_calls
from tests.support.asking import scripted
from tests.support.bank import later
from tests.support.cli import nola

JOURNAL, CHAT = (Path(__file__).with_name(name) for name in ("journal.v1.sql", "conversation.v2.json"))
PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)
ran = []


@dataclasses.dataclass
class Line:
    price: decimal.Decimal


class Order(BaseModel):
    lines: list[Line]
    note: str = ""


VALUES = [
    Order(lines=[Line(decimal.Decimal("24.50"))]),
    (1, {2}, frozenset({3}), collections.deque([4]), b"\xff", float("inf"), 2**2100, "Zoë"),
    [{5: 6}, collections.OrderedDict(b=1, a=2), collections.Counter("aab")],
    [datetime.date(2027, 1, 2), datetime.datetime(2027, 1, 2, 3, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))],
]


def look_up(connection, password) -> list[Order | object]:
    ran.append("look_up")
    return VALUES


def pay(amount: int) -> str:
    ran.append((amount, call_key()))
    if amount == 0:
        raise Retry("nothing to pay")
    return f"paid {amount}"


@infer
async def desk(message: Context[str]):
    """The program that wrote the sample. It must stay as it is, too."""
    values = await call(look_up, object(), SecretStr("made-up"))
    try:
        urgency = await ask("how urgent", returns=int).aside()
    except ProviderError as error:
        urgency = f"unknown: {error.status}"
    with contextlib.suppress(Retry):
        await call(pay, 0)
    task = asyncio.ensure_future(ask("a title").aside())
    await asyncio.wait([task])
    paid = await gather([call(pay, 1), call(pay, slot("the fee", int)).with_retry(1).aside()], limit=1)
    return [values, urgency, await task, paid, await ask("a reply", {"photo": Image(PNG)}, [pay])]


def turn(runs, chat):
    intent = desk("Refund me.").with_approval(lambda name, args: args.get("amount", 0) < 100 or later(name, args))
    return intent.with_conversation(chat).with_tags(tenant="a").with_journal(runs, "paused")


@pytest.fixture
def sample(store):
    connect = psycopg.connect if "://" in store else sqlite3.connect
    with contextlib.closing(connect(store)) as connection:
        for statement in JOURNAL.read_text("utf-8").splitlines():
            connection.execute(statement)
        connection.commit()
    ran.clear()
    return journal(store)


def test_the_journal_has_every_kind_of_record(sample):
    records = [json.loads(text) for run in sample.store.runs() for text in sample.store.records(run.key)]
    page = (Path(__file__).parents[2] / "docs/journal-format.md").read_text("utf-8")
    ops = "run step reply fail again caught uncaught forget wait approve deny begin cancel end"
    assert {record["op"] for record in records} == set(ops.split()) and all(f"`{op}`" in page for op in ops.split())
    assert {record.get("kind") for record in records} == {None, "ask", "call", "tool", "history"}


def test_a_paused_run_goes_on(sample, store):
    (waiting,) = sample.pending()
    assert (waiting.key, waiting.args, waiting.reason) == ("paused", {"amount": 400}, "approval")
    assert "pay(amount=400) waits for approval" in nola("runs", store, "show", "paused").out
    sample.approve(waiting.key, waiting.id)
    model, chat = scripted(["All done."]), Conversation()
    for _ in range(2):
        assert turn(sample, chat).run() == [VALUES, "unknown: 503", "Refund", ["paid 1", "paid 2"], "All done."]
    assert ran == [(400, "440229c9a0e940c639b4f49109bbb1e1")]
    (request,) = model.requests
    assert "I am Imke." in request.transcript[0].text and request.transcript[-5].native == {"signature": "abc"}
    assert [message.outcome for message in request.transcript[-4:]] == ["ok", "denied", "ok", "ok"]


def test_runs_that_have_ended_stay_so(sample):
    assert call(pay, 7).with_journal(sample, "finished").run() == "paid 7"
    with pytest.raises(JournalError, match="abandoned"):
        call(pay, 8).with_journal(sample, "abandoned").run()
    assert not ran


@infer
def shop(name: Context[str], message: str):
    return ask("a reply to", {"message": message, "photo": Image(PNG)}, [pay]).run()


def test_a_conversation_in_format_2_opens_whole_and_goes_on(runs):
    saved = CHAT.read_text("utf-8")
    chat = Conversation.model_validate_json(saved)
    assert json.loads(chat.model_dump_json()) == json.loads(saved) and json.loads(saved)["v"] == 2
    assert any(message.role == "user" and message.journalled for message in chat.messages)
    before, model = chat.messages[:], scripted([tool_calls(("pay", {"amount": 1})), "Fine."])
    assert shop("Imke's bikes", "And now?").with_conversation(chat).run() == "Fine."
    *earlier, prompt = model.requests[0].transcript
    assert [each.text for each in earlier] == [each.text for each in before] and "Imke's bikes" not in prompt.text
