"""Recorded tool results, redaction, cost, and asks that go on from earlier turns."""

import os
import random
import subprocess
import sys
import time
from collections import OrderedDict
from dataclasses import replace
from decimal import Decimal

import pytest
from pydantic import BaseModel

from nola_core import Conversation, ProviderError, Reply, Retry, ask, using
from nola_core.models.prices import ListPrice, Price, Usage
from nola_core.models.protocol import Attempt
from nola_providers import cached, mock_provider, raw_text, record, replay, tool_calls
from tests.support.ledgers import LOOK, lines, loop, outcome, recorded, replayed

EMAIL, PHONE = r"\w\S*@\S+\w", r"\d{9}"


class Shop:
    def __init__(self, result=None):
        self.result, self.calls = result, 0

    def look(self, q: str) -> object:
        """Look something up."""
        self.calls += 1
        return self.result


@pytest.mark.parametrize("result", ["words", {"n": [1.5, None]}, OrderedDict(b=1, a=2), Retry("later")])
def test_listed_tools_give_their_recorded_results(path, result):
    def talk(intent):
        chat = Conversation()
        return intent.with_conversation(chat), ask("and then").with_conversation(chat)

    recorded(path, [LOOK, LOOK, "found", "more"], *talk(loop(result)))
    assert replayed(path, *talk(loop(OSError("no database"))), tools=["look"]) == ["found", "more"]


@pytest.mark.parametrize("entry", ["shop.look", "look", "shop", Shop, Shop.look, Shop().look, Shop()])
def test_the_ways_to_list_a_tool_and_others_still_run(path, entry):
    def note(text: str) -> str:
        notes.append(text)
        return "noted"

    notes, shop = [], Shop(3)
    intent = ask("find", [{"shop": shop}, note])
    recorded(path, [tool_calls(("note", {"text": "a"}), ("shop.look", {"q": "x"})), "found"], intent)
    with using(model=replay(path, tools=[entry])) as receipts:
        assert intent.run() == "found"
    assert (shop.calls, notes) == (1, ["a", "a"])
    assert [call.result for call in receipts[0].turns[0].calls] == ["noted", 3]


def test_a_listed_tool_with_no_recorded_result_does_not_run(path):
    shop = Shop()
    recorded(path, [LOOK, ProviderError("down")], ask("find", [shop]))
    assert replayed(path, ask("find", [shop]), tools=[shop]) == ["NOLA3008"] and shop.calls == 1
    with pytest.raises(Exception, match="must be a list"):
        replay(path, tools=shop.look)


class Contact(BaseModel):
    email: str
    phone: int


def support(email, phone, looked_up):
    def look(q: str) -> dict:
        looked_up.append(q)
        return {q: {"phone": phone, "boss": f"boss.{email}"}}

    chat = Conversation()
    first = ask(f"contact {email} about", {"note": f"From {email}, today"}, [look], returns=Contact)
    return first.with_conversation(chat), ask("a letter").with_conversation(chat)


@pytest.mark.parametrize("options", [{}, {"volatile": ["today"]}, {"tools": ["look"]}])
def test_redact_writes_no_personal_data_and_replay_puts_the_new_data_back(path, options):
    script = [tool_calls(("look", {"q": "ann@a.example"})), raw_text("ann@a.example?")]
    script += [{"email": "ann@a.example", "phone": 123456789}, "Dear ann@a.example, cc eve@else.example."]
    with using(model=record(mock_provider(script), path, redact=[EMAIL, PHONE])):
        assert [outcome(intent) for intent in support("ann@a.example", 123456789, [])][1] == script[-1]
    assert "@" not in path.read_text("utf-8") and "123456789" not in path.read_text("utf-8")
    looked_up = []
    contact, letter = replayed(path, *support('b"ob@b.example', 987654321, looked_up), redact=[EMAIL, PHONE], **options)
    if "tools" in options:  # The phone number was only in the tool's result, so nothing can stand for it.
        assert contact == "NOLA3024" and not looked_up
    else:
        assert contact == Contact(email='b"ob@b.example', phone=987654321) and looked_up == [contact.email]
        assert letter == 'Dear b"ob@b.example, cc <redacted>.'


def test_cached_never_serves_a_redacted_answer(path):
    ask("an address").with_model(record(mock_provider(["a@b.example"]), path, redact=EMAIL)).run()
    assert recorded(path, ["c@d.example"], ask("an address"), wrap=cached) == ["c@d.example"]


def test_a_secret_in_params_is_not_written(path):
    intent = ask("hi", {"day": 1}).with_params(provider_options={"api_key": "hunter2hunter2"})
    assert recorded(path, ["a"], intent) == replayed(path, intent) == replayed(path, intent, volatile=["1"]) == ["a"]
    assert "hunter2" not in path.read_text("utf-8")


@pytest.mark.parametrize("source", [replay, lambda path: cached(mock_provider([]), path)])
def test_a_replayed_receipt_has_what_the_recording_cost(path, source):
    usage = Usage(1000, 10, 200, 300)
    priced = Reply("a", usage=usage, pricing=Price(input=1, output=2, cached="0.5", cache_write=3))
    recorded(path, [priced, Reply("b", usage=usage, pricing=ListPrice("openai", "gpt-4o"))], ask("a"), ask("b"))
    with using(model=source(path)) as receipts:
        ask("a").run(), ask("b").run()
    assert (receipts[0].usage, receipts[0].cost) == (usage, Decimal("0.00152"))
    assert abs(receipts[1].turns[0].pricing.at - time.time()) < 600


def test_a_call_that_the_host_rejected_replays_as_a_correction(path):
    recorded(path, [Reply("half a call", bad_call="no such tool"), "done"], loop(1))
    assert replayed(path, loop(1)) == ["done"]


@pytest.mark.parametrize("wrap", [record, cached])
@pytest.mark.parametrize("fault", [[ProviderError("down")], [raw_text("a"), raw_text("b")]])
def test_a_retry_that_goes_on_from_a_tool_result_replays(path, wrap, fault):
    shop = Shop(3)
    intent = ask("count", [shop], returns=int).with_retry(1)
    assert recorded(path, [LOOK, *fault, LOOK, 7], intent, wrap=wrap) == [7]
    assert {line["model"] for line in lines(path)} == {"scripted"}
    for model in replay(path), cached(mock_provider([]), path):
        shop.calls = 0
        assert (intent.with_model(model).run(), shop.calls) == (7, 2)


def test_a_retry_after_a_tool_raised_replays(path):
    def broken() -> None:
        raise OSError("down")

    intent = ask("count", [Shop(3), broken]).with_retry(1)
    script = [tool_calls(("look", {"q": "x"}), ("broken", {})), "three"]
    assert (
        recorded(path, script, intent) == replayed(path, intent) == replayed(path, intent, tools=[broken]) == ["three"]
    )


def test_an_ask_that_resumes_elsewhere_is_recorded_whole_and_can_be_resumed_on_replay(path):
    first = mock_provider([LOOK, "lost"])
    loop(1).with_model(first).run()

    def resume(model):
        request = replace(first.requests[1], attempt=Attempt())
        reply = model.complete(request)
        for end in request.attempt.on_end:
            end("answered")
        return reply.text

    assert resume(record(mock_provider(["found"]), path)) == resume(replay(path)) == "found"
    assert replayed(path, loop(1)) == ["found"]


def test_only_recording_puts_the_run_in_the_environment(path):
    program = """if True:
        import os, sys
        from nola_core import ask, configure
        from nola_providers import mock_provider, record
        configure(model=mock_provider(["a"]))
        ask("a").run()
        assert "NOLA_RUN" not in os.environ
        ask("b").with_model(record(mock_provider(["b"]), sys.argv[1])).run()
        print(os.environ["NOLA_RUN"], end="")
    """
    os.environ.pop("NOLA_RUN", None)
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True) == lines(path)[0]["run"]


@pytest.mark.parametrize("wrap", [record, cached])
def test_whatever_was_answered_through_faults_and_retries_replays(tmp_path, wrap):
    dice, answered = random.Random(5), 0
    intent = ask("count", [Shop(3)], returns=int).with_retry(3).with_max_turns(4)
    for number in range(80):
        path = tmp_path / f"{number}.jsonl"

        def script(request):
            choices = [LOOK, LOOK, raw_text("?"), raw_text("!"), ProviderError("down"), dice.randrange(10**6)]
            return dice.choice(choices)

        (live,) = recorded(path, script, intent, wrap=wrap)
        if isinstance(live, int):
            answered += 1
            assert replayed(path, intent) == replayed(path, intent, tools=["look"]) == [live], number
            assert wrap is record or recorded(path, [], intent, wrap=cached) == [live], number
    assert answered > 40
