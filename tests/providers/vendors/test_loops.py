"""Tool loops, corrections, params and conversations, on each vendor."""

import itertools
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import httpx
import pytest

from nola_core import Conversation, NolaError, Retry, Tool, Usage, ask, call, slot
from nola_providers import constant, fallback, record, replay, with_retry
from tests.support import fakes
from tests.support.fakes import WRITERS, Calls, FakeGemini, FakeLocal, FakeMessages, FakeOllama, FakeResponses, Say


@dataclass
class Report:
    total: int


class Shop:
    def __init__(self):
        self._log = []

    def find(self, query: str, limit: int = 20):
        """Search the stock."""
        self._log.append((query, limit))
        return {"at": date(2027, 1, 2), "cost": Decimal("1.50"), "mean": float("nan")}

    def now(self):
        self._log.append("now")


@pytest.fixture
def shop():
    return Shop()


def test_parallel_calls_then_a_typed_answer(vendor, run, shop):
    first = Calls(("find", {"query": "chain"}), ("find", {"query": "tyre", "limit": 2}), text='{"total": 0}')
    fake = vendor([first, Calls(("now", {})), {"total": 3}])
    assert run(fake.model(), ask("sum up", [shop.find, shop.now], returns=Report)) == Report(3)
    assert shop._log == [("chain", 20), ("tyre", 2), "now"]
    receipt = run.receipts[0]
    assert receipt.usage == Usage(
        3 * fakes.INPUT,
        3 * fakes.OUTPUT,
        0 if fake.api == "ollama" else 3 * fakes.CACHED,
        30 if fake.api == "messages" else 0,
    )
    assert receipt.model == f"{fake.name}-dated"
    assert "2027-01-02" in json.dumps(fake.bodies[1])


def test_each_request_goes_on_from_the_last_so_that_caches_hit(vendor, run_once, shop):
    fake = vendor([Calls(("now", {}))] * 3 + [{"total": 3}])
    run_once(fake.model(), ask("sum up", [shop.now], returns=Report))
    key = next(key for key in ("messages", "input", "contents") if key in fake.bodies[0])
    bodies = fake.bodies[1:] if vendor.func in (FakeLocal, FakeOllama) else fake.bodies  # The type joins later.
    for earlier, later in itertools.pairwise(bodies):
        assert later | {key: later[key][: len(earlier[key])]} == earlier
    assert fake.api != "messages" or fake.bodies[0]["cache_control"] == {"type": "ephemeral"}


def test_a_call_intent(vendor, run):
    def book(fault: str, bay: int):
        return fault, bay

    assert run(vendor([{"fault": "Bent rim"}]).model(), call(book, slot("the fault", str), 2)) == ("Bent rim", 2)


@pytest.mark.parametrize("wrong", ['{"total": "many"}', ""])
def test_a_correction_after_a_tool(vendor, run_once, shop, wrong):
    fake = vendor([Calls(("now", {})), Say(wrong), {"total": 3}])
    assert run_once(fake.model(), ask("sum up", [shop.now], returns=Report)) == Report(3)


def test_a_host_that_would_suppress_calls_gets_the_schema_only_when_the_draft_is_no_answer(run, shop):
    fake = FakeLocal([Calls(("now", {})), Say("It is three."), Say('{"total": "3?"}'), {"total": 3}])
    assert run(fake.model(), ask("sum up", [shop.now], returns=Report)) == Report(3)
    sent = [("tools" in body, "response_format" in body) for body in fake.bodies]
    assert sent == [(True, False), (True, False), (False, True), (False, True)]
    assert ['{"total":integer}' in fake.system(body) for body in fake.bodies] == [False, True, True, True]


@pytest.mark.parametrize("structured_outputs", [True, "json", False])
def test_a_model_that_needs_no_tool_is_told_the_type_at_no_cost_to_its_correction(run_once, shop, structured_outputs):
    fake = FakeLocal([Say("It is three."), Say('{"total": "3?"}'), {"total": 3}])
    model = fake.model(structured_outputs=structured_outputs)
    assert run_once(model, ask("sum up", [shop.now], returns=Report)) == Report(3)
    assert ["total" in fake.system(body) for body in fake.bodies] == [False, True, True]


def test_older_gemini_models_get_the_schema_and_the_tools_apart(run_once, shop):
    fake = FakeGemini([Say("Three."), {"total": 3}])
    run_once(fake.model("gemini-2.5-flash"), ask("sum up", [shop.now], returns=Report))
    assert [("tools" in body, "generationConfig" in body) for body in fake.bodies] == [(True, False), (False, True)]


def test_names_that_a_vendor_refuses_are_mapped_and_stay_distinct(vendor, run_once):
    names = ["db.find", "db_find", "db__find", "größe", "x" * 70, "x" * 71, "1st"]
    tools = [Tool(name, "", {"type": "object", "properties": {}}, lambda name=name: name) for name in names]
    fake = vendor(lambda body: "done" if fake.serial else Calls(*[(sent, {}) for sent in fake.tools(body)]))
    run_once(fake.model(), ask("go", tools))
    assert [(each.name, each.result) for each in run_once.receipts[0].turns[0].calls] == [(n, n) for n in names]


def test_a_group_is_offered_without_its_dot(vendor, run_once, shop):
    fake = vendor([Calls(("db__find", {"query": "a"})), "done"])
    run_once(fake.model(), ask("go", [{"db": SimpleNamespace(find=shop.find)}]))
    assert run_once.receipts[0].turns[0].calls[0].name == "db.find"


@pytest.mark.parametrize("call_id", ["", "same"])
def test_blank_and_reused_ids(vendor, run, shop, call_id):
    fake = vendor([Calls(("find", {"query": "a"}, call_id), ("find", {"query": "b"}, call_id)), "done"])
    assert run(fake.model(), ask("go", [shop.find])) == "done"
    assert shop._log == [("a", 20), ("b", 20)]


@pytest.mark.parametrize("arguments", ["", "null"])
def test_no_arguments(vendor, run_once, shop, arguments):
    run_once(vendor([Calls(("now", arguments)), "done"]).model(), ask("go", [shop.now]))
    assert shop._log == ["now"]


def test_bad_calls_go_back_to_the_model(vendor, run, shop):
    def picky():
        raise Retry("not today")

    bad = '{"query": 5}' if vendor.func in (FakeMessages, FakeGemini, FakeOllama) else '{"query": oops}'
    fake = vendor([Calls(("find", bad), ("made_up", "{}"), ("picky", {})), "done"])
    assert run(fake.model(), ask("go", [shop.find, picky])) == "done"
    assert shop._log == []
    assert all(words in json.dumps(fake.bodies[1]) for words in ("did not run", "there is no tool", "not today"))


def test_arguments_keep_every_digit(vendor, run):
    got = []

    def pay(amount: Decimal, ids: list[int], note: str = ""):
        got.append((amount, ids))

    fake = vendor([Calls(("pay", {"amount": Decimal("98765432109876543.21"), "ids": [2**70 + 1]})), "done"])
    run(fake.model(), ask("go", [pay]))
    assert got == [(Decimal("98765432109876543.21"), [2**70 + 1])]


def test_results_with_no_text_or_no_json(vendor, run_once):
    def blank():
        return ""

    def odd():
        return "caf\udce9"

    def opaque():
        return object()

    assert run_once(vendor([Calls(("blank", {}), ("odd", {})), "done"]).model(), ask("go", [blank, odd])) == "done"
    with pytest.raises(NolaError, match=r"NOLA3009.*opaque"):
        run_once(vendor([Calls(("opaque", {}))]).model(), ask("go", [opaque]))


def test_claude_is_sent_no_strict_tools(run_once):
    def parameters(number):
        return {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"] if number % 2 else []}

    fake = FakeMessages([{"total": 1}], sdk=True)
    run_once(fake.model(), ask("go", [Tool(f"t{n}", "", parameters(n), print) for n in range(100)], returns=Report))
    assert [tool.get("strict") for tool in fake.bodies[0]["tools"]] == [None] * 100


def test_params_reach_the_vendor_only_when_set(vendor, run_once):
    fake = vendor(["a", "b"])
    run_once(fake.model(), ask("go"))
    model = fake.model(params={"max_output_tokens": 1, "reasoning": "low"})
    run_once(model, ask("go").with_params(max_output_tokens=777, temperature=0.25))
    plain, tuned = (json.dumps(body).lower() for body in fake.bodies)
    assert not any(word in plain for word in ("777", '"low"', "temperature"))
    assert "777" in tuned and '"low"' in tuned
    assert ("0.25" in tuned) == (fake.name in ("small", "deepseek-flash", "qwen3:8b"))


def test_provider_options_merge_into_the_body(run_once):
    fake = FakeGemini(["a"])
    model = fake.model(params={"provider_options": {"generationConfig": {"seed": 1}, "systemInstruction": None}})
    fake.system = lambda body: ""
    run_once(model, ask("go").with_params(max_output_tokens=9, provider_options={"generationConfig": {"topK": 2}}))
    assert fake.bodies[0].keys() == {"contents", "generationConfig"}
    assert fake.bodies[0]["generationConfig"] == {"maxOutputTokens": 9, "seed": 1, "topK": 2}


@pytest.mark.parametrize("second", WRITERS)
def test_a_saved_conversation_goes_on_with_any_vendor(vendor, second, run_once, shop):
    call_id = "toolu_1" if vendor.func is FakeMessages else "functions.find:0"
    before, chat = vendor([Calls(("find", {"query": "chain"}, call_id)), "We have it."]), Conversation()
    run_once(before.model(), ask("a chain?", [shop.find]).with_conversation(chat))
    chat = Conversation.model_validate_json(chat.model_dump_json())
    after = second([Calls(("now", {})), {"total": 1}], sdk=True)
    intent = ask("how many?", [shop.now], returns=Report).with_conversation(chat)
    assert run_once(after.model(f"{after.name}-b"), intent) == Report(1)
    sent = json.dumps(after.bodies)
    assert "We have it." in sent and "2027-01-02" in sent
    before.serial = 1
    assert before.signature() not in sent


def test_reasoning_state_goes_back_across_asks_while_it_is_valid(run_once, shop):
    fake, chat = FakeMessages(["one", "two", "three", "four"]), Conversation()
    for tools in ([shop.now], [shop.now], [shop.find], [shop.now]):
        run_once(fake.model(), ask("go", tools).with_conversation(chat))
    assert [json.dumps(body).count('"signature"') for body in fake.bodies] == [0, 1, 0, 2]


def test_a_fallback_in_the_middle_of_a_loop_runs_no_tool_twice(vendor, run_once, shop):
    first = vendor([Calls(("now", {})), httpx.Response(503)])
    second = FakeResponses([{"total": 1}], sdk=True)
    model = with_retry(fallback([first.model(), second.model("gpt-6-luna")]), constant(attempts=1))
    assert run_once(model, ask("go", [shop.now], returns=Report)) == Report(1)
    assert shop._log == ["now"]


def test_every_vendor_records_the_same_ledger(run_once, tmp_path):
    ledgers = []
    for number, fake in enumerate(WRITERS):
        path, shop = tmp_path / f"{number}.jsonl", Shop()
        intent = ask("totals", [{"shop": shop}], returns=list[Report])
        script = [Calls(("shop__find", {"query": "chain"})), [{"total": 3}]]
        assert run_once(record(fake(script).model(), path), intent) == [Report(3)]
        assert run_once(replay(path), intent) == [Report(3)]
        text = path.read_text(encoding="utf-8")
        assert fakes.KEY not in text
        ledgers.append([json.loads(line).get("fingerprint") for line in text.splitlines()])
    assert len(set(filter(None, ledgers[0]))) == 2
    assert all(ledger == ledgers[0] for ledger in ledgers)
