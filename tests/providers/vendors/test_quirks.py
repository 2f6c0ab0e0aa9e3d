"""What particular hosts and models send, and what each must be sent."""

import json
import random
import re
from typing import Literal

import httpx
import pytest

from nola_core import Conversation, File, Image, NolaError, ProviderError, Retry, Usage, ask, using
from nola_providers import constant, fallback, with_retry
from tests.support.fakes import (
    INPUT,
    OUTPUT,
    Calls,
    FakeChat,
    FakeGemini,
    FakeLocal,
    FakeMessages,
    FakeResponses,
    Say,
    sse_bytes,
)

PNG = b"\x89PNG\r\n\x1a\n picture"
RIM, TYRE = '{"part":"rim"}', '{"part":"tyre"}'


def order(part: str):
    return "ordered"


def ordered(model, returns=str):
    """The parts that a streamed ask orders."""
    with using(model=model) as receipts:
        assert ask("go", [order], returns=returns).stream().result == "done"
    return [call.args["part"] for turn in receipts[0].turns for call in turn.calls]


def chunk(finish=None, choice=0, **delta):
    return {"choices": [{"index": choice, "finish_reason": finish, "delta": delta}]}


def piece(arguments, name=None, index=0, id=None, choice=0):
    return chunk(
        None, choice, tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]
    )


def stream(*events, end=b"data: [DONE]\n\n"):
    return httpx.Response(200, content=sse_bytes(events) + end)


def whole(*messages, **fields):
    choices = [{"index": n, "finish_reason": "stop", "message": message} for n, message in enumerate(messages)]
    return httpx.Response(200, json={"choices": choices, **fields})


def fragments(text, rng):
    cuts = sorted(rng.sample(range(1, len(text)), 3))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


WAYS_TO_STREAM_A_CALL = [
    lambda text, rng: fragments(text, rng),
    lambda text, rng: ["{}", *fragments(text, rng)],
    lambda text, rng: [*fragments(text, rng), text],
    lambda text, rng: [*fragments(text, rng), json.dumps(json.loads(text), indent=1)],
    lambda text, rng: [text, text, "{}"],
    lambda text, rng: [text[:end] for end in (*sorted(rng.sample(range(1, len(text)), 3)), None)],
]


def test_however_calls_are_restated_each_runs_once():
    rng = random.Random(3)
    for _ in range(150):
        parts, events = rng.sample(["rim", "} {", '{"part":"x"}', "é"], 2), []
        indexes = rng.choice(["by call", "all 0", "by piece"])
        for number, part in enumerate(parts):
            names_each = indexes == "by piece" or rng.random() < 0.5
            for at, text in enumerate(["", *rng.choice(WAYS_TO_STREAM_A_CALL)(json.dumps({"part": part}), rng)]):
                index = {"by call": number, "all 0": 0, "by piece": len(events)}[indexes]
                named = {"name": "order", "id": f"c{number}"} if names_each or not at else {}
                events.append(piece(text, index=index, **named))
        assert ordered(FakeLocal([stream(*events, chunk("tool_calls")), "done"]).model()) == parts, events


def test_equal_calls_under_their_own_ids_or_indexes_both_run():
    for second in ({"id": "b"}, {"index": 1}):
        first = piece(RIM, "order", id="a" if "id" in second else None)
        fake = FakeLocal([stream(first, piece(RIM, "order", **second), chunk("tool_calls")), "done"])
        assert ordered(fake.model()) == ["rim", "rim"]


def test_calls_in_later_choices_run_unless_those_are_alternatives():
    events = [chunk(content="One moment."), piece(RIM, "order", choice=1), piece(TYRE, "order", choice=2)]
    assert ordered(FakeLocal([stream(*events, chunk("tool_calls", 2)), "done"]).model()) == ["rim", "tyre"]
    messages = [{"tool_calls": [{"function": {"name": "order", "arguments": text}}]} for text in (RIM, TYRE)]
    assert ordered(FakeLocal([whole(*messages), "done"]).model(params={"provider_options": {"n": 2}})) == ["rim"]


def test_with_no_finish_reason_a_stream_needs_its_usage_and_its_end_marker():
    events = [chunk(content="done"), {"choices": [], "usage": {"prompt_tokens": 3}}]
    assert ordered(FakeLocal([stream(*events)]).model()) == []
    for broken in (stream(*events, end=b""), stream(events[0])):
        with pytest.raises(ProviderError, match="before the reply was complete"):
            ordered(with_retry(FakeLocal([broken]).model(), constant(attempts=1)))


def test_reasoning_details_go_back_in_whole_blocks():
    text, secret = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 0}
    details = [text | {"text": "A "}, text | {"text": "rim."}, text | {"signature": "s"}, *[secret | {"data": "x"}] * 2]
    events = [chunk(reasoning_details=[detail]) for detail in details]
    fake = FakeLocal([stream(*events, piece(RIM, "order", id="a"), chunk("tool_calls")), "done"])
    ordered(fake.model())
    assert fake.bodies[1]["messages"][2]["reasoning_details"] == [
        text | {"text": "A rim.", "signature": "s"},
        *details[3:],
    ]


def test_a_long_call_id_goes_back_only_to_the_host_that_made_it(run_once):
    long_id = "call__thought__" + "x" * 200
    first, second = FakeLocal([Calls(("order", RIM, long_id)), httpx.Response(404)]), FakeChat(["done"])
    first.check = lambda body: None
    assert run_once(fallback([first.model(), second.model()]), ask("go", [order])) == "done"
    assert [json.dumps(fake.bodies[-1]).count(long_id) for fake in (first, second)] == [2, 0]


def test_mistral(run_once):
    def photo():
        return Image(PNG)

    first, chat = FakeChat([Calls(("order", RIM), ("photo", {})), "done"]), Conversation()
    run_once(first.model(), ask("go", [order, photo]).with_conversation(chat))
    mistral = FakeLocal(["read"])
    model = mistral.model("mistral-large-latest", base_url="https://api.mistral.ai/v1")
    with using(model=model):
        list(ask("read", {"it": File("https://example.com/a.pdf")}).with_conversation(chat).stream())
    [body] = mistral.bodies
    roles = " ".join(message["role"] for message in body["messages"])
    assert "tool tool assistant user" in roles and "stream_options" not in body
    assert all(re.fullmatch("[A-Za-z0-9]{9}", call["id"]) for call in body["messages"][2]["tool_calls"])
    assert {"type": "document_url", "document_url": "https://example.com/a.pdf"} in body["messages"][-1]["content"]


def test_a_user_turn_may_follow_the_result_of_a_failed_ask(vendor, run_once):
    def broken():
        raise OSError

    fake, chat = vendor([Calls(("order", {"part": "rim"}), ("broken", {})), "done"]), Conversation()
    with pytest.raises(NolaError, match="NOLA3021"):
        run_once(fake.model(), ask("go", [order, broken]).with_conversation(chat))
    assert chat.messages[-1].role == "tool"
    assert run_once(fake.model(), ask("and now?").with_conversation(chat)) == "done"


def test_an_error_with_no_words(vendor, run_once):
    def fails():
        raise Retry("")

    assert run_once(vendor([Calls(("fails", {})), "done"]).model(), ask("go", [fails])) == "done"


@pytest.mark.parametrize(("name", "inside"), [("gemini-4-hydrogen", True), ("gemini-2.5-flash", False)])
def test_media_from_a_tool_on_gemini(run_once, name, inside):
    def photo():
        return Image(PNG)

    fake = FakeGemini([Calls(("photo", {})), "done"], sdk=True)
    run_once(fake.model(name), ask("go", [photo]))
    results, *after = fake.bodies[1]["contents"][2:]
    assert ("parts" in results["parts"][0]["functionResponse"], "inlineData" in str(after)) == (inside, not inside)


def test_a_call_that_groq_rejects_is_corrected_with_the_tools_still_offered(run):
    error = {"code": "tool_use_failed", "message": "`/part` should be a string", "failed_generation": '{"part": 7}'}
    fake = FakeLocal([httpx.Response(400, json={"error": error}), Calls(("order", RIM)), Say("1")])
    assert run(fake.model(), ask("how many?", [order], returns=int)) == 1
    assert "tools" in fake.bodies[1] and "should be a string" in fake.bodies[1]["messages"][-1]["content"]


COUNTS = {"prompt_tokens": 10, "completion_tokens": 5}


@pytest.mark.parametrize(
    ("fields", "usage"),
    [
        ({"usage": COUNTS | {"num_cached_tokens": 4}}, Usage(10, 5, 4)),
        ({"usage": COUNTS | {"prompt_cache_hit_tokens": 4}}, Usage(10, 5, 4)),
        ({"usage": COUNTS | {"total_tokens": 915}}, Usage(10, 905)),
        ({"usage": COUNTS | {"prompt_tokens_details": {"cache_write_tokens": 6}}}, Usage(10, 5, 0, 6)),
        ({"x_groq": {"usage": COUNTS}}, Usage(10, 5)),
    ],
)
def test_usage_wherever_a_host_puts_it(fields, usage):
    fake = FakeLocal([whole({"content": "a"}, **fields), stream(chunk(content="a"), chunk("stop") | fields)])
    with using(model=fake.model()) as receipts:
        ask("go").run()
        list(ask("go").stream())
    assert [receipt.usage for receipt in receipts] == [usage, usage]


def test_a_discarded_reply_is_counted(run):
    fake = FakeGemini([Say(stop="MALFORMED_FUNCTION_CALL"), "done"])
    assert run(with_retry(fake.model(), constant(delay=0)), ask("go")) == "done"
    [turn] = run.receipts[0].turns
    assert (run.receipts[0].usage[:2], len(turn.faults)) == ((2 * INPUT, 2 * OUTPUT), 1)


def test_a_reply_has_its_id(vendor, run):
    fake = vendor(["done"])
    run(fake.model(), ask("go"))
    assert run.receipts[0].turns[0].response_id == {"responses": "r", "ollama": ""}.get(fake.api, fake.api[0])


def tuned(fake, name, **params):
    """What of these params a model is sent, and which the receipt says were left out."""
    fake = fake(["done"], sdk=True)
    fake.check = lambda body: None
    with using(model=fake.model(name)) as receipts:
        ask("go").with_params(**params).run()
    [body] = fake.bodies
    keys = ("temperature", "reasoning", "thinking", "output_config", "generationConfig")
    return {key: body[key] for key in keys if key in body}, receipts[0].turns[0].dropped_params


BUDGET, EFFORT = {"thinking": {"type": "enabled", "budget_tokens": 2048}}, {"output_config": {"effort": "low"}}


@pytest.mark.parametrize(
    ("fake", "name", "sent"),
    [
        (FakeMessages, "claude-haiku-4-5", BUDGET),
        (FakeMessages, "claude-sonnet-4-20250514", BUDGET),
        (FakeMessages, "claude-sonnet-4-6", EFFORT | {"thinking": {"type": "adaptive"}}),
        (FakeMessages, "claude-sonnet-5-6", EFFORT),
        (FakeMessages, "claude-3-5-haiku-latest", {}),
        (FakeGemini, "gemini-2.5-flash", {"generationConfig": {"thinkingConfig": {"thinkingBudget": 2048}}}),
        (FakeGemini, "gemini-4-hydrogen", {"generationConfig": {"thinkingConfig": {"thinkingLevel": "LOW"}}}),
        (FakeGemini, "gemini-2.0-flash", {}),
        (FakeResponses, "gpt-6.2-sol", {"reasoning": {"effort": "low"}}),
        (FakeResponses, "gpt-5.4-pro", {"reasoning": {"effort": "medium"}}),
        (FakeResponses, "gpt-4.1", {}),
    ],
)
def test_reasoning_as_each_family_takes_it(fake, name, sent):
    assert tuned(fake, name, reasoning="low") == (sent, () if sent else ("reasoning",))


def test_a_thinking_budget_leaves_room_for_the_answer():
    sent, _ = tuned(FakeMessages, "claude-haiku-4-5", reasoning="high", max_output_tokens=4000)
    assert sent["thinking"]["budget_tokens"] == 2000
    assert tuned(FakeMessages, "claude-haiku-4-5", reasoning="high", max_output_tokens=500) == ({}, ("reasoning",))


@pytest.mark.parametrize(
    ("fake", "name", "more", "taken"),
    [
        *[(FakeResponses, name, {}, True) for name in ("gpt-4.1", "gpt-5.1", "gpt-5.2", "gpt-5.4-mini")],
        *[(FakeResponses, name, {}, False) for name in ("gpt-5", "gpt-5.2-pro", "gpt-5.5", "gpt-6.2-sol", "o3")],
        (FakeResponses, "gpt-5.4", {"reasoning": "low"}, False),
        (FakeResponses, "gpt-5.4", {"provider_options": {"reasoning": {"effort": "xhigh"}}}, False),
        (FakeMessages, "claude-sonnet-5-6", {}, False),
        (FakeGemini, "gemini-2.5-pro", {}, True),
        (FakeGemini, "gemini-4-hydrogen", {}, False),
    ],
)
def test_temperature_as_each_family_takes_it(fake, name, more, taken):
    sent, dropped = tuned(fake, name, temperature=0.25, **more)
    assert ("0.25" in str(sent), dropped) == (taken, () if taken else ("temperature",))


@pytest.mark.parametrize(
    ("labels", "strict"),
    [
        (tuple(f"{n:060}" for n in range(251)), False),
        (tuple(f"{n:060}" for n in range(250)), True),
        (("one\ntwo", "three"), False),
        (('26" rim', "tyre"), False),
    ],
    ids=["large", "just small enough", "line break", "quote"],
)
def test_an_enum_that_openai_cannot_enforce_is_not_strict(run_once, labels, strict):
    fake = FakeResponses([labels[0]])
    assert run_once(fake.model(), ask("which?", returns=Literal[labels])) == labels[0]
    assert fake.bodies[0]["text"]["format"]["strict"] == strict


def test_a_call_id_that_is_not_valid_unicode_can_still_be_saved(run_once):
    chat = Conversation()
    run_once(FakeGemini([Calls(("order", RIM, "\ud800")), "done"]).model(), ask("go", [order]).with_conversation(chat))
    assert len(Conversation.model_validate_json(chat.model_dump_json()).messages) == 4


def test_worked_examples_go_as_earlier_turns_and_claude_caches_only_those(vendor, run_once):
    fake = vendor([3, 5])
    for word in ("hub", "chain"):
        run_once(
            fake.model(), ask("the length of", {"word": word}, returns=int).with_examples([("rim", 3), ("tyre", 4)])
        )
    if fake.api == "messages":
        first, second = (body["messages"] for body in fake.bodies)
        assert first[:-1] == second[:-1] and first[-2]["content"][-1]["cache_control"]
        assert json.dumps(fake.bodies[0]).count("cache_control") == 1
    sent = json.dumps(fake.bodies[1])
    assert all(word in sent for word in ("rim", "tyre", "chain"))
    assert (json.dumps('{"value":4}') in sent) == (fake.api != "gemini")  # In the form that the answer must take.
