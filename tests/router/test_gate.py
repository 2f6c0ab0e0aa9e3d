"""Each case goes through both stages: the gate must treat them alike."""

import random

import pytest
from pydantic import BaseModel

from nola_core import Tool
from nola_providers import mock_provider, tool_calls
from nola_router import handle_nl_query
from tests.support.server import serve
from tests.support.workshop import needle_reply


@pytest.fixture(params=["needle", "fallback"])
def attempt(request):
    def run(tool, args, query="do the thing to 1", **options):
        if request.param == "needle":
            options |= {"filler": lambda *_: needle_reply(("act", args)), "is_needle_failure": lambda reply: False}
        else:
            options["fallback_model"] = mock_provider([tool_calls(("act", args)), "I give up."])
        return handle_nl_query(query, [{"act": tool}], **options)

    return run


@pytest.fixture(params=["needle", "fallback"])
def one_turn(request):
    def run(tool, *calls, **options):
        calls = [("act", args) for args in calls]
        if request.param == "needle":
            options["filler"] = lambda *_: needle_reply(*calls)
        else:
            options["fallback_model"] = mock_provider([tool_calls(*calls)])
        return handle_nl_query("do the thing to 1, 2 and 3", [{"act": tool}], **options)

    return run


def ran(result):
    return any(call.ran for call in result.calls)


def by_id(order_id: str, note: str = "") -> None: ...


@pytest.mark.parametrize(
    "value",
    [
        *("", " \n", "<order_id>", "<Order ID>", "<<id>>", "{order_id}", "{{ id }}", "${ID}", "[ORDER_ID]", "order_id"),
        *("<order_id: str>", "<last order, from list_orders>", "<order id (required)>"),
        *("unknown", "N/A", "TBD", "null", "...", "?", "XXXX", "your_order_id", "id_here"),
        None,
        5,
        ["1"],
    ],
)
def test_a_placeholder_or_a_wrong_type_never_runs(attempt, value):
    result = attempt(by_id, {"order_id": value})
    assert result.calls == []
    assert result.rejected[0].startswith("act: order_id")


@pytest.mark.parametrize("args", [{}, {"order_id": "1", "admin": True}, {"order_id": "1", "note": "<note>"}])
def test_other_bad_arguments(attempt, args):
    assert attempt(by_id, args).calls == []


@pytest.mark.parametrize(
    "value", ["0", "A-1", "a < b > c", "<b>hi</b>", "<ada@example.com>", "<urn:isbn:1>", "[1, 2]", '{"a": 1}', "X"]
)
def test_a_real_value_runs(attempt, value):
    assert ran(attempt(by_id, {"order_id": value, "note": ""}, system=f"open order: {value}"))


def test_what_the_user_typed_is_no_placeholder_unless_it_names_the_parameter(attempt):
    assert ran(attempt(by_id, {"order_id": "<div>"}, "search for <div>"))
    assert ran(attempt(by_id, {"order_id": "Unknown"}, "play the film Unknown"))
    assert not ran(attempt(by_id, {"order_id": "<order_id>"}, "cancel <order_id>"))
    assert not ran(attempt(by_id, {"order_id": "none"}, "cancel it nonetheless"))


def test_zero_false_null_and_listed_values_are_not_empty(attempt):
    properties = {"n": {}, "on": {}, "owner": {"type": ["string", "null"]}, "state": {"enum": ["unknown", "ok"]}}
    tool = Tool("act", "", {"type": "object", "properties": properties, "required": list(properties)}, dict)
    args = {"n": 0, "on": False, "owner": None, "state": "unknown"}
    (call,) = handle_nl_query("act", [tool], filler=lambda *_: needle_reply(("act", args))).calls
    assert call.result == args


class Line(BaseModel):
    sku: str
    remark: str = ""


def order(lines: list[Line]) -> None: ...


@pytest.mark.parametrize("lines", [[], [{"sku": ""}], [{"sku": "1"}, {"sku": "<sku>"}], '[{"sku": "<sku>"}]'])
def test_placeholders_are_found_at_any_depth(attempt, lines):
    assert attempt(order, {"lines": lines}).calls == []
    assert ran(attempt(order, {"lines": [{"sku": "1", "remark": ""}]}))


@pytest.mark.parametrize(("sku", "runs"), [("", False), ("A-1", True)])
def test_a_reference_into_a_union_is_followed(sku, runs):
    line = {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}
    properties = {"first": {"anyOf": [line, {"type": "null"}]}, "second": {"$ref": "#/properties/first/anyOf/0"}}
    tool = Tool("act", "", {"type": "object", "properties": properties}, dict)
    reply = needle_reply(("act", {"second": {"sku": sku}}))
    assert ran(handle_nl_query("act on A-1", [tool], filler=lambda *_: reply)) == runs


def runs(name, value, query, system="date: 2026-03-10T09:30", **schema):
    tool = Tool("act", "", {"properties": {name: schema}}, dict)
    return ran(handle_nl_query(query, [tool], system=system, filler=lambda *_: needle_reply(("act", {name: value}))))


def test_a_made_up_identifier_runs_in_neither_stage(attempt):
    result = attempt(by_id, {"order_id": "290"}, "cancel order 311")
    assert result.calls == []
    assert result.rejected[0] == "act: order_id: '290' is not in the request, the facts or the result of a look-up"
    assert not ran(attempt(order, {"lines": [{"sku": "A-1"}, {"sku": "B-2"}]}, "order A-1"))


@pytest.mark.parametrize(
    "name",
    ["id", "ID", "order_id", "orderId", "orderIDs", "id2", "sku", "first_sku", "uuid", "invoice_number", "ticket_no"],
)
def test_the_names_of_identifiers(name):
    assert not runs(name, 290, "cancel 311")
    assert not runs(name, [311, 290], "cancel 311")
    assert runs(name, [311], "cancel 311")


@pytest.mark.parametrize(
    ("name", "value"),
    [("paid", 5), ("grid", 5), ("page_number", 2), ("country_code", "CA"), ("day", "2026-03-13"), ("amount", 20.5),
     ("code", "print(1)"), ("include_id", True), ("id_format", "short"), ("owner_id", None)],
)  # fmt: skip
def test_other_values_may_be_worked_out(name, value):
    assert runs(name, value, "the usual, please")


@pytest.mark.parametrize(
    ("value", "query"),
    [
        *(("ORD-1003", typed) for typed in ("ord 1003", "Ord1003!", "ORD_1003.", "cancel 1003", "ＯＲＤ－１００３")),
        *((1003, typed) for typed in ("#1003", "ORD-1003", "ORD1003", "1,003", "001003", "注文1003を", "आदेश १००३")),
        ("ORD-0007", "order 7"),
        (7, "order seven"),
        (7.0, "orders 5,7 and 9"),
        ("4242424242424242", "4242 4242 4242 4242"),
        ("ada@example.com", "Ada at example dot com"),
        ("20260310-4", "2026-03-10-4"),
        ("किताब", "मेरी किताब"),
    ],
)
def test_an_identifier_may_be_respelled(value, query):
    assert runs("order_id", value, query, description="Like ORD-55.")


@pytest.mark.parametrize(
    ("value", "query"),
    [
        *((31, typed) for typed in ("311", "131", "3 1", "12.31", "31.50", "a4f31c", "on 12/31/2026")),
        *((part, "cancel it") for part in (2026, 3, 10, 30)),
        (1, "the one from last week"),
        ("ORD-55", "my last order"),
        ("ORD-2", "delay it by 2 weeks"),
        ("ORD-1003", "INV-1003"),
        ("INV-1003", "1003"),
    ],
)
def test_a_part_of_another_value_is_not_the_identifier(value, query):
    assert not runs("order_id", value, query, description="Like ORD-55.")


def test_an_identifier_may_come_from_the_facts_or_be_the_schemas_own():
    assert runs("user_id", "u_88", "my orders", system="user: u_88")
    assert runs("calendar_id", "primary", "my meetings", default="primary")
    assert runs("region_id", "eu-1", "in Europe", enum=["eu-1", "us-1"])


def test_only_the_typed_number_passes_among_random_ones():
    rng = random.Random(3)
    for _ in range(200):
        typed, other = rng.sample(range(1, 10 ** rng.randint(1, 8)), 2)
        query = rng.choice(["cancel {}", "{}?", "order #{}, please", "({})", "No.{}."]).format(typed)
        assert (runs("id", typed, query), runs("id", other, query)) == (True, False), (query, other)


def test_a_generator_that_a_tool_returns_is_no_result(attempt):
    def wipe():
        yield "wiped"

    (call,) = attempt(lambda: wipe(), {}).calls
    assert (call.result, call.error.code) == (None, "NOLA2002")


def test_approve_guards_both_stages(attempt):
    assert not ran(attempt(by_id, {"order_id": "1"}, approve=lambda name, args: 1))
    assert not ran(attempt(by_id, {"order_id": "1"}, execute=False))
    assert ran(attempt(by_id, {"order_id": "1"}, approve=lambda *call: call == ("act", {"order_id": "1"})))


def test_nothing_runs_after_a_call_that_was_refused(one_turn):
    calls = ({"order_id": number} for number in "123")
    result = one_turn(by_id, *calls, approve=lambda name, args: args["order_id"] != "2")
    assert [call.ran for call in result.calls] == [True, False, False]
    assert [call.error.code for call in result.calls[1:]] == ["NOLA3031", "NOLA3038"]


@pytest.mark.parametrize(
    "tool", [by_id, Tool("act", "", {"properties": {"order_id": {}, "note": {"default": ""}}}, dict)]
)
def test_a_call_that_spells_a_default_out_is_the_same_call(one_turn, tool):
    result = one_turn(tool, {"order_id": "1"}, {"order_id": "1", "note": ""}, {"order_id": "1", "note": "rush"})
    assert [call.args.get("note") for call in result.calls if call.ran] == [None, "rush"]


@pytest.mark.parametrize("by_needle", [False, True])
def test_a_remote_ref_is_never_fetched(by_needle):
    with serve(lambda request: {"type": "string"}) as server:
        tool = Tool("act", "", {"type": "object", "properties": {"x": {"$ref": f"{server.url}/x.json"}}}, dict)
        result = handle_nl_query(
            "act",
            [tool],
            filler=lambda *_: needle_reply(("act", {"x": "1"}), confidence=int(by_needle)),
            fallback_model=mock_provider([tool_calls(("act", {"x": "1"}))]),
        )
    assert server.requests == []
    assert (result.calls[0].ran, result.calls[0].error.code) == (False, "NOLA2002")
