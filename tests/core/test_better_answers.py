"""Worked examples, required tools, and what a receipt says afterwards."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import pytest

from nola_core import Context, Conversation, Examples, InvalidAnswer, ProviderError, ask, context, infer, using
from nola_providers import mock_provider, raw_text, tool_calls
from tests.support.asking import raises, scripted

Team = Literal["billing", "repairs"]
PAIRS = [("I was charged twice", "billing"), ("my chain is rusty", "repairs"), ("the chain came off", "repairs")]


def triage(message):
    return ask("the team for", {"message": message}, returns=Team)


def test_examples_are_earlier_turns_in_the_asks_own_form_and_stay_out_of_a_conversation(resolve):
    model, chat = scripted(["billing"] * 2), Conversation()
    triage("I was charged twice").run()
    pairs = [PAIRS[0], ({"message": "rust"}, "repairs")]
    resolve(triage("hello").with_examples(pairs).with_conversation(chat))
    sent = [message.text for message in model.requests[1].transcript]
    assert sent[:2] == [model.requests[0].prompt, '"billing"'] and "rust" in sent[2] and len(chat.messages) == 2


def test_examples_for_a_value_in_the_context():
    @infer
    def sort(message: Context[str]):
        context("A long policy.")
        return ask("the team", returns=Team).with_examples(PAIRS[:1]).run()

    model = scripted(["billing"])
    sort("hello").run()
    first, _, last = (message.text for message in model.requests[0].transcript)
    assert first == last.replace("hello", "I was charged twice").replace("A long policy.\n", "")


def test_the_nearest_examples_come_last_and_only_they_count_in_the_fingerprint():
    model = mock_provider(lambda request: "repairs")
    with using(model=model) as receipts:
        for pairs in (PAIRS, [*PAIRS, ("a refund please", "billing")]):
            triage("my rusty chain").with_examples(Examples(pairs, nearest=2)).run()
    sent = [message.text for message in model.requests[0].transcript]
    assert "came off" in sent[0] and "is rusty" in sent[2] and len(sent) == 5
    assert receipts[0].fingerprint == receipts[1].fingerprint


@pytest.mark.parametrize("pairs", [[*PAIRS, ("x", "sales")], [({"message": "x", "other": 1}, "billing")], ["x"], "xy"])
def test_a_wrong_example_is_refused_before_any_request(pairs):
    model = scripted(["billing"])
    with raises("NOLA3035"):
        triage("chain").with_examples(Examples(pairs, nearest=1)).run()
    assert not model.requests


def test_examples_and_required_tools_are_not_handed_down():
    for method in ("with_examples", "with_required"):
        with raises("NOLA3035"):
            getattr(infer(lambda: 1)(), method)(PAIRS)


def search() -> str:
    return "found"


def test_an_answer_before_a_required_tool_is_sent_back(resolve):
    model = scripted(["a guess", tool_calls(("search", {})), "grounded", "a guess", "a guess"])
    intent = ask("x", [search]).with_required(search)
    assert resolve(intent) == "grounded"
    assert "`search` must run" in model.requests[1].correction and model.requests[1].expects_call
    with pytest.raises(InvalidAnswer):
        resolve(intent)
    with raises("NOLA3035"):
        resolve(ask("x").with_required(search))


def test_tags_flow_down_onto_receipts_and_events_and_not_into_the_prompt():
    @dataclass
    class Login:
        user: str
        password: str

    model, events, before = scripted([tool_calls(("who", {})), "ok"] * 2), [], datetime.now(UTC)
    intent = ask("x", [{"who": lambda: Login("ann", "hunter2")}])
    with using(observers=[events.append]) as receipts:
        infer(intent.with_tags(request=7).run)().with_tags(tenant="TENANT", request=1).run()
        assert all(event.tags["tenant"] == "TENANT" for event in events)
        intent.run()
    tagged, plain = receipts
    assert tagged.tags == {"tenant": "TENANT", "request": 7} and tagged.fingerprint == plain.fingerprint
    assert "TENANT" not in repr(model.requests) and before <= tagged.started <= plain.started
    data = json.loads(json.dumps(tagged.as_data()))
    assert data["turns"][0]["calls"][0]["result"]["user"] == "ann" and "hunter2" not in f"{data}{tagged}"


def test_a_namesake_does_not_stand_in_for_a_required_tool():
    web = type("Web", (), {"search": lambda self: "found"})()
    scripted([tool_calls(("web.search", {})), "a guess", "a guess"])
    with pytest.raises(InvalidAnswer, match="`search` must run"):
        ask("x", [search, {"web": [{"search": web.search}]}]).with_required(search).run()


def test_a_receipt_lists_the_faults_that_a_retry_went_past_and_prints_no_secret():
    @dataclass
    class Login:
        password: str

    with using(model=mock_provider([ProviderError("busy"), raw_text('{"password": "hunter2"}')])) as receipts:
        assert ask("x", returns=Login).with_retry(1).run().password == "hunter2"
    assert receipts[0].turns[0].faults[0].error.message == "busy" and "hunter2" not in str(receipts[0])
