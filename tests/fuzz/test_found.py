"""The right result for inputs that once crashed a parser, or were misread."""

import json

import httpx
import pytest

from nola_core import Conversation, NolaError, Tool, ask, using
from nola_providers import constant, openai, record, replay, typesafe, with_retry
from nola_providers.ledger.reading import scan
from nola_providers.schemas.restore import Unwrapper
from tests.fuzz.ledgers import SAMPLE
from tests.support.probes import called


def sending(body, vendor=openai, **options):
    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=body))
    return with_retry(vendor("any", transport=transport, **options), constant(attempts=1))


def test_a_line_that_is_being_written_is_no_fault():
    line = SAMPLE.read_bytes().splitlines(keepends=True)[-1]
    assert len(list(scan([line, line[:100], line[100:]], "ledger"))) == 1


def test_a_number_that_no_float_holds_is_checked_exactly():
    tool = Tool("take", "", {"properties": {"n": {"multipleOf": 2.5}}}, lambda n: "ran")
    assert [called(tool, '{"n": ' + digit * 400 + "}").outcome for digit in "59"] == ["ok", "invalid"]


def test_a_model_name_of_another_type_does_not_spoil_the_ledger(tmp_path):
    model = sending(b'{"model": 100, "answers": {"value": {"type": "noul", "noul": 0.9}}}', typesafe)
    for each in record(model, tmp_path / "ledger"), replay(tmp_path / "ledger"):
        with using(model=each):
            assert ask("go", returns=bool).run() is True


def test_a_conversation_can_be_saved_whatever_the_reasoning_holds():
    reply = b'{"choices": [{"message": {"content": "ok", "reasoning": %b}}]}'
    chat = Conversation()
    with using(model=sending(reply % rb'"\ud83d"', api="chat")):
        assert ask("go").with_conversation(chat).run() == "ok"
    assert Conversation.model_validate_json(chat.model_dump_json()) == chat
    with using(model=sending(reply % (b"[" * 300 + b"]" * 300), api="chat")), pytest.raises(NolaError, match="3026"):
        ask("go").run()


def test_a_reply_too_deep_to_quote_is_a_provider_fault():
    deep = b'{"a":' * 700 + b"1e-999" + b"}" * 700
    with using(model=sending(deep, api="chat")), pytest.raises(NolaError, match="NOLA3026"):
        ask("go").run()


def test_an_emoji_that_is_cut_between_two_events_is_whole_in_the_answer():
    choices = [{"delta": {"content": "a\ud83d"}}, {"delta": {"content": "\ude42"}, "finish_reason": "stop"}]
    body = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    with using(model=sending(body.encode(), api="chat")):
        assert ask("go").stream().result == "a🙂"


def test_white_space_in_a_wrapped_stream_is_held_and_not_lost():
    feed = Unwrapper().feed
    assert "".join(map(feed, [" ", '{"value"', " ", ":", " ", '"a', " ", " ", 'b"', " ", "}", "\n"])) == '"a  b"'
