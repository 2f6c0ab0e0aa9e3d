import asyncio
import threading
from dataclasses import dataclass
from datetime import date
from typing import Any

import pytest
from pydantic import BaseModel

from nola_core import NolaError, ProviderError, Reply, Tool, ask, call, context, infer, using
from nola_core.concurrency.asyncio_io import AWAITED
from nola_providers import mock_provider, record, replay, tool_calls
from nola_providers.journals.runs import journal
from nola_router import Router, RouteResult, handle_nl_query, handle_nl_query_async
from nola_router.fixtures.ecommerce import SAMPLE_QUERIES, handle_ecommerce_query

CANCEL = ("cancel_repair", {"repair_id": "311"})
LIST = ("list_jobs", {})


def test_a_call_runs_once_with_converted_arguments_and_ends_the_loop(shop, handle):
    model = mock_provider([tool_calls(("move_repair", {"repair_id": "311", "day": "2026-03-13"}))])
    with using(model=model) as receipts:
        result = handle(shop.router(top_k=1), "move repair 311 to Friday", system="date: 2026-03-10")
    (call,) = result.calls
    assert (call.args, call.result, call.error) == ({"repair_id": "311", "day": date(2026, 3, 13)}, "moved 311", None)
    assert shop.ran == [("move_repair", "311", date(2026, 3, 13))]
    assert (result.ranked_by, result.filled_by, result.message) == ("local", "fallback", None)
    assert "NOLA_NEEDLE" in result.needle_error
    assert set(result.timings) == {"shortlist", "fallback", "tools", "total"}
    (request,) = model.requests
    assert [tool.name for tool in request.tools] == ["move_repair"]
    assert '<input name="query">\nmove repair 311 to Friday\n</input>' in request.prompt
    assert "date: 2026-03-10" in request.prompt
    (recorded,) = receipts[0].turns[0].calls
    assert (recorded.name, recorded.args, recorded.result) == ("move_repair", call.args, "moved 311")


def test_the_one_shot_functions_run_an_async_tool(shop):
    model = mock_provider(lambda request: tool_calls(("order_part", {"part": "chain"})))
    first = handle_nl_query("order a chain", tools=shop.tools, fallback_model=model)
    second = asyncio.run(handle_nl_query_async("order a chain", tools=shop.tools, fallback_model=model))
    assert first.calls[0].result == second.calls[0].result == "ordered chain"


def test_a_blocking_query_runs_its_tool_on_the_callers_thread():
    def where() -> int:
        return threading.get_ident()

    result = handle_nl_query("where", [where], fallback_model=mock_provider([tool_calls(("where", {}))]))
    assert result.calls[0].result == threading.get_ident()


def test_the_loop_goes_on_after_a_companion(shop, handle):
    model = mock_provider([tool_calls(LIST), tool_calls(CANCEL)])
    result = handle(shop.router(top_k=1, fallback_model=model), "cancel my last repair")
    assert [tool.name for tool in model.requests[0].tools] == ["cancel_repair", "list_jobs"]
    assert model.requests[1].transcript[-1].data == ["311", "290"]
    assert [call.name for call in result.calls] == ["list_jobs", "cancel_repair"]


def test_a_made_up_identifier_goes_back_to_the_model_which_may_look_it_up(shop):
    wrong = ("cancel_repair", {"repair_id": "77"})
    model = mock_provider([tool_calls(CANCEL), tool_calls(LIST), tool_calls(wrong), tool_calls(CANCEL)])
    result = shop.router(fallback_model=model).handle("cancel my last repair")
    assert (shop.ran, len(result.rejected)) == ([("list_jobs",), ("cancel_repair", "311")], 2)
    assert "not in the request" in model.requests[1].transcript[-1].text


@pytest.mark.parametrize(("size", "asked"), [(20, True), (21, False)])
def test_with_no_matching_word_the_model_is_offered_a_small_catalogue(size, asked):
    tools = [Tool(f"tool_{n}", "Cancel an order.", {}, dict) for n in range(size)]
    model = mock_provider([tool_calls(("tool_19", {}))])
    result = handle_nl_query("मेरा ऑर्डर रद्द करें", tools, fallback_model=model)
    assert [call.name for call in result.calls] == ["tool_19"] * asked
    assert [len(request.tools) for request in model.requests] == [size] * asked
    assert handle_nl_query(" ", tools, fallback_model=model).ranked == []


def test_what_the_model_says_after_a_look_up_is_kept(shop):
    result = shop.router(fallback_model=mock_provider([tool_calls(LIST), "Which one?"])).handle("cancel a repair")
    assert (result.message, shop.ran) == ("Which one?", [("list_jobs",)])


def test_the_loop_goes_on_after_an_invalid_call(shop, handle):
    wrong = [("cancel_repair", {"repair_id": "<repair_id>"}), ("cancel_repair", "{oops"), ("drop_all", {})]
    model = mock_provider([*map(tool_calls, wrong), tool_calls(CANCEL)])
    result = handle(shop.router(fallback_model=model), "cancel repair 311")
    assert shop.ran == [("cancel_repair", "311")]
    assert len(result.calls) == 1
    assert "placeholder" in model.requests[1].transcript[-1].text
    assert "placeholder" in result.rejected[0]


def test_equal_calls_run_once(shop):
    model = mock_provider([tool_calls(LIST), tool_calls(LIST), tool_calls(CANCEL, CANCEL)])
    shop.router(fallback_model=model).handle("cancel repair 311")
    assert shop.ran == [("list_jobs",), ("cancel_repair", "311")]


def test_a_tool_that_changes_its_arguments_still_runs_once():
    def drain(items: list[int]) -> None:
        ran.append(items.pop())

    ran = []
    model = mock_provider([tool_calls(*[("drain", {"items": [1]})] * 2)])
    assert handle_nl_query("drain", [drain], fallback_model=model).calls[0].args == {"items": [1]}
    assert ran == [1]


@pytest.mark.parametrize("first", [CANCEL, LIST])
def test_without_execute_the_first_calls_come_back_and_nothing_runs(shop, handle, first):
    asked = []
    router = shop.router(fallback_model=mock_provider([tool_calls(first)]), approve=lambda *call: asked.append(call))
    result = handle(router, "cancel repair 311", execute=False)
    assert [(call.name, call.args, call.ran, call.error) for call in result.calls] == [(*first, False, None)]
    assert shop.ran == asked == []


def test_a_tool_that_raises_ends_the_query(shop, handle):
    model = mock_provider([tool_calls(("cancel_repair", {"repair_id": "404"}), CANCEL)])
    failed, skipped = handle(shop.router(fallback_model=model), "cancel repairs 404 and 311").calls
    assert isinstance(failed.error, LookupError)
    assert (failed.ran, skipped.ran, shop.ran) == (True, False, [("cancel_repair", "404")])


def refuse(name, args):
    raise ConnectionError("the policy server is down")


async def async_no(name, args):
    return False


@pytest.mark.parametrize("approve", [lambda n, a: False, lambda n, a: None, lambda n, a: "yes", async_no, refuse])
@pytest.mark.parametrize("first", [CANCEL, LIST])
def test_approval_fails_closed_and_ends_the_query(shop, handle, approve, first):
    router = shop.router(fallback_model=mock_provider([tool_calls(first)]), approve=approve)
    (call,) = handle(router, "cancel repair 311").calls
    assert (shop.ran, call.ran) == ([], False)
    assert isinstance(call.error, ConnectionError) if approve is refuse else call.error.code == "NOLA3031"


def test_approve_sees_each_call_once(shop, handle):
    asked = []

    async def approve(name, args):
        asked.append((name, args))
        return True

    handle(shop.router(fallback_model=mock_provider([tool_calls(LIST), tool_calls(CANCEL)])), "cancel", approve=approve)
    assert asked == [LIST, CANCEL]
    assert len(shop.ran) == 2


@pytest.mark.parametrize("by_needle", [False, True])
def test_an_enclosing_approval_holds_and_enclosing_context_stays_out(shop, by_needle):
    model = mock_provider([tool_calls(CANCEL)])
    reply = {"function_calls": [{"name": CANCEL[0], "arguments": CANCEL[1]}], "confidence": int(by_needle)}
    asked = []

    @infer
    def front_desk() -> object:
        context("a private note")
        return shop.router(filler=lambda *_: reply).handle("cancel repair 311")

    with using(model=model):
        result = front_desk().with_approval(lambda *call: asked.append(call), only=[shop.cancel_repair]).run()
    assert (asked, shop.ran, result.calls[0].error.code) == ([CANCEL], [], "NOLA3031")
    assert not any("private" in request.prompt for request in model.requests)


def test_a_name_in_only_is_matched_against_the_whole_catalogue(shop):
    @infer
    def front_desk() -> object:
        return shop.router(top_k=1, fallback_model=mock_provider([tool_calls(CANCEL)])).handle("cancel repair 311")

    for only, runs in (("order_part", True), ("order_prat", False)):
        assert front_desk().with_approval(lambda *call: False, only=[only]).run().calls[0].ran == runs


@pytest.mark.parametrize("by_needle", [False, True])
def test_cancelling_waits_for_a_sync_tool(by_needle):
    started, release, ended = threading.Event(), threading.Event(), []

    def refund() -> str:
        started.set()
        release.wait(60)
        ended.append(True)
        return "paid"

    async def cancel_midway():
        reply = {"function_calls": [{"name": "refund"}], "confidence": int(by_needle)}
        router = Router([refund], filler=lambda *_: reply, fallback_model=mock_provider([tool_calls(("refund", {}))]))
        task = asyncio.create_task(router.complete(result, AWAITED))
        await asyncio.to_thread(started.wait, 60)
        task.cancel()
        asyncio.get_running_loop().call_later(0.05, release.set)
        with pytest.raises(asyncio.CancelledError):
            await task
        assert ended

    result = RouteResult("refund")
    asyncio.run(cancel_midway())
    assert (result.calls[0].result, result.calls[0].error) == ("paid", None)


def test_in_a_journalled_run_a_query_is_one_step(shop, tmp_path):
    router = shop.router(fallback_model=mock_provider(lambda request: tool_calls(CANCEL)))
    runs = journal(tmp_path / "runs.db")

    def route(query):
        return router.handle(query).as_data()

    @infer
    def directly() -> object:
        return router.handle("cancel repair 311")

    @infer
    def as_a_step() -> str:
        return call(route, "cancel repair 311").run()["calls"][0]["result"]

    with pytest.raises(NolaError, match="NOLA3035"):
        directly().with_journal(runs, key="a").run()
    for _ in range(2):
        assert as_a_step().with_journal(runs, key="b").run() == "cancelled 311"
    assert len(shop.ran) == 1


def test_a_tools_own_ask_goes_to_the_default_model():
    def summarise() -> str:
        return ask("a summary").run()

    with using(model={"default": mock_provider(["short"]), "router": mock_provider([tool_calls(("summarise", {}))])}):
        assert handle_nl_query("summarise", [summarise], fallback_model="router").calls[0].result == "short"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda request: "I only mend bikes.", "I only mend bikes."),
        (lambda request: "", "made no call"),
        (lambda request: Reply("no", stop="refusal"), "refused"),
        (lambda request: Reply(tool_calls=tool_calls(CANCEL).tool_calls, stop="length"), "cut off"),
        (lambda request: tool_calls(("cancel_repair", {})), "still calling tools"),
    ],
)
def test_without_a_call_the_result_says_why(shop, script, message):
    result = shop.router(fallback_model=mock_provider(script)).handle("what is the weather?")
    assert (result.calls, result.filled_by, shop.ran) == ([], None, [])
    assert message in result.message


def test_a_provider_fault_is_raised(shop):
    with pytest.raises(ProviderError):
        shop.router(fallback_model=mock_provider([ProviderError("down")])).handle("cancel repair 311")


def test_with_no_model_the_result_has_the_ranking_and_says_what_is_missing(shop):
    result = shop.router().handle("cancel repair 311")
    assert (result.ranked[0].name, result.calls, result.filled_by) == ("cancel_repair", [], None)
    assert "AI_GATEWAY_API_KEY" in result.message


def test_a_result_with_no_json_form_is_still_reported():
    thing = object()
    model = mock_provider([tool_calls(("get", {}))])
    result = handle_nl_query("get", [Tool("get", "", {}, lambda: thing)], fallback_model=model)
    assert result.calls[0].result is thing
    assert "no JSON form" in result.as_data()["calls"][0]["result"]


def test_only_the_part_with_no_json_form_is_replaced():
    @dataclass
    class Scan:
        pages: int
        data: bytes

    class Row(BaseModel):
        id: int
        handle: Any

    value = {"scans": [Scan(2, b"")], "row": Row(id=1, handle=object())}
    value["itself"] = value
    model = mock_provider([tool_calls(("get", {}))])
    result = handle_nl_query("get", [Tool("get", "", {}, lambda: value)], fallback_model=model)
    assert result.as_data()["calls"][0]["result"] == {
        "scans": [{"pages": 2, "data": "(bytes: a value with no JSON form)"}],
        "row": {"id": 1, "handle": "(object: a value with no JSON form)"},
        "itself": "(dict: a value with no JSON form)",
    }


@pytest.mark.parametrize("last", [CANCEL, ("cancel_repair", {"repair_id": "404"})])
def test_a_query_replays_from_a_ledger_even_with_a_gateway_key(shop, tmp_path, monkeypatch, last):
    monkeypatch.setenv("AI_GATEWAY_API_KEY", "unused")
    monkeypatch.setenv("NOLA_OFFLINE", "1")
    ledger = tmp_path / "ledger.jsonl"
    with using(model=record(mock_provider([tool_calls(LIST), tool_calls(last)]), ledger)):
        shop.router().handle("cancel my last repair, or 404")
    with using(model=replay(ledger)) as receipts:
        result = shop.router().handle("cancel my last repair, or 404")
        with pytest.raises(NolaError, match=r"test_fallback\.py:\d+: error NOLA3008"):
            shop.router().handle("cancel some other repair")
    assert (receipts[0].replayed, result.jev_error) == (True, None)
    assert shop.ran == [("list_jobs",), ("cancel_repair", last[1]["repair_id"])] * 2


def test_there_are_46_sample_queries():
    assert len({sample.query for sample in SAMPLE_QUERIES}) == 46


@pytest.mark.parametrize("sample", [s for s in SAMPLE_QUERIES if s.tool], ids=lambda sample: sample.query)
def test_each_labelled_call_is_offered_passes_the_gate_and_runs(sample):
    look_up = [tool_calls((sample.via, {"keywords": "lamp"} if sample.via == "search_products" else {}))]
    model = mock_provider([*(look_up if sample.via else []), tool_calls((sample.tool, sample.args)), "Here you are."])
    result = handle_ecommerce_query(sample.query, fallback_model=model)
    assert [call.name for call in result.calls] == [*filter(None, [sample.via]), sample.tool]
    assert all(call.ran and call.error is None for call in result.calls)
    if sample.via:
        assert next(iter(sample.args.values())) in str(result.calls[0].result)


def test_a_router_is_shared_by_tasks(shop):
    model = mock_provider(lambda request: tool_calls(("order_part", {"part": request.prompt.split("\n")[-3]})))
    router = Router(shop.tools, fallback_model=model)

    async def many():
        return await asyncio.gather(*(router.handle_async(f"spoke {n}") for n in range(20)))

    assert [result.calls[0].result for result in asyncio.run(many())] == [f"ordered spoke {n}" for n in range(20)]
