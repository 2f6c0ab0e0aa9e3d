"""Against a real server, if NOLA_TEST_BASE_URL and NOLA_TEST_MODEL name one. It must speak all three formats.

The model may be a weak one, so these check that answers are valid and that tools ran, not that answers are good.
"""

import asyncio
import os
import socket

import pytest
from pydantic import BaseModel, Field

from nola_core import Conversation, ask, call, slot, using
from nola_providers import anthropic, openai, record, replay

BASE_URL, NAME = os.environ.get("NOLA_TEST_BASE_URL"), os.environ.get("NOLA_TEST_MODEL", "local")
pytestmark = pytest.mark.skipif(not BASE_URL, reason="NOLA_TEST_BASE_URL is not set")
FORMATS = ["chat", "responses", "messages"]


def live(api="chat"):
    params = {"temperature": 0, "max_output_tokens": 150}
    if api == "messages":
        return anthropic(NAME, base_url=BASE_URL, params=params)
    return openai(
        NAME, base_url=BASE_URL, api=api, params=params | {"provider_options": {"parallel_tool_calls": False}}
    )


class Rider(BaseModel):
    name: str = Field(description="the first name")
    age: int
    club: str = "none"


class Stock(BaseModel):
    count: int


class Shop:
    def __init__(self):
        self.ran = []

    def count_stock(self, part: str) -> int:
        """Count how many of a part are in stock."""
        self.ran.append(part)
        return 17

    def book(self, fault: str, bay: int):
        self.ran.append(fault)
        return bay


STOCK = "Call the function to count how many chains are in stock."


def program(shop):
    rider = ask("the rider who wrote", {"message": "Hello, I am Imke and I am 34."}, returns=Rider).run()
    booking = call(shop.book, slot("the fault, in a few words", str), 2)
    bay = booking.with_task("book a repair for", {"message": "My rim is bent."}).run()
    return rider, bay, ask(STOCK, [shop.count_stock], returns=Stock).run()


def test_an_extraction_a_call_intent_and_a_tool_loop_replay_with_no_server(tmp_path, monkeypatch):
    ledger, first, second = tmp_path / "ledger.jsonl", Shop(), Shop()
    with using(model=record(live(), ledger)) as receipts:
        rider, bay, stock = program(first)
    assert (type(rider), bay, type(stock)) == (Rider, 2, Stock)
    assert receipts[2].turns[0].calls[0].result == 17
    assert all(receipt.usage.output_tokens for receipt in receipts)

    monkeypatch.setattr(socket.socket, "send", None)
    monkeypatch.setattr(socket.socket, "connect", None)
    with using(model=replay(ledger)) as receipts:
        assert program(second) == (rider, bay, stock)
    assert second.ran == first.ran
    assert all(receipt.replayed for receipt in receipts)


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_a_tool_loop(api):
    shop = Shop()

    async def main():
        return await ask(STOCK, [shop.count_stock])

    with using(model=live(api)):
        assert "17" in asyncio.run(main())
    assert shop.ran


@pytest.mark.parametrize("api", FORMATS)
def test_a_streamed_tool_loop(api):
    with using(model=live(api)) as receipts:
        stream = ask(STOCK, [Shop().count_stock]).stream()
        events = list(stream)
    last_call = max(index for index, event in enumerate(events) if event.kind == "tool_end")
    texts = [event.value for event in events[last_call:] if event.kind == "text"]
    assert len(texts) > 1 and "".join(texts) == stream.result
    assert receipts[0].usage.output_tokens


def test_a_streamed_typed_answer_shows_no_wrapper():
    with using(model=live()):
        stream = ask("the numbers in", {"text": "We sold 12 tyres and 40 tubes."}, returns=tuple[int, int]).stream()
        text = "".join(event.value for event in stream if event.kind == "text")
    assert text.startswith("[") and text.endswith("]") and len(stream.result) == 2


def test_a_saved_conversation_goes_on_in_another_format():
    chat = Conversation()
    with using(model=live()):
        ask("My name is Imke. Say hello in three words.").with_conversation(chat).run()
    chat = Conversation.model_validate_json(chat.model_dump_json())
    with using(model=live("messages")):
        assert "Imke" in ask("What is my name? Answer in one word.").with_conversation(chat).run()
    assert [message.role for message in chat.messages] == ["user", "assistant"] * 2
