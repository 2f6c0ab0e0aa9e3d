import asyncio
import contextlib
import contextvars
import sqlite3
import threading
from datetime import date
from decimal import Decimal

import pytest

from nola_core import Reply, Retry, ToolCall, ask, gather, using
from nola_providers import mock_provider, tool_calls
from tests.support.asking import raises, scripted


def due(day: date) -> object:
    """What is due on a day."""
    return {"at": day, "cost": Decimal("1.50"), "mean": float("nan")}


async def double(n: int) -> int:
    await asyncio.sleep(0)
    return n * 2


def results(request):
    return [message.text for message in request.transcript if message.role == "tool"]


def test_calls_run_in_order_with_converted_arguments(resolve):
    model = mock_provider([tool_calls(("due", {"day": "2027-01-02"}), ("double", {"n": 4})), [8]])
    with using(model=model) as receipts:
        assert resolve(ask("the numbers", [due, double], returns=list[int])) == [8]
    assert "\n[due, double]\n" in model.requests[0].prompt
    assert results(model.requests[1]) == ['{"at":"2027-01-02","cost":"1.50","mean":"NaN"}', "8"]
    calls = receipts[0].turns[0].calls
    assert [(c.name, c.args) for c in calls] == [("due", {"day": date(2027, 1, 2)}), ("double", {"n": 4})]
    assert calls[1].result == 8


def test_bad_calls_go_back_to_the_model(resolve):
    def picky() -> None:
        raise Retry("try tomorrow")

    calls = tool_calls(("nope", {}), ("double", {"n": "x"}), ("double", '{"n": oops}'), ("picky", ""))
    model = scripted([calls, "done"])
    assert resolve(ask("x", [double, picky])) == "done"
    unknown, invalid, broken, retry = results(model.requests[1])
    assert "double, picky" in unknown and "n:" in invalid and "did not run" in broken and retry == "try tomorrow"


def test_blank_and_reused_ids_are_replaced_and_a_call_beats_an_answer(resolve):
    twice = Reply("3", [ToolCall("double", {"n": 1}, id) for id in ("", "call_2", "call_2")])
    model = scripted([twice, twice, 4])
    assert resolve(ask("x", [double], returns=int)) == 4
    transcript = model.requests[-1].transcript
    ids = [call.id for message in transcript if message.role == "assistant" for call in message.tool_calls]
    assert len(set(ids)) == 6 and all(ids)
    assert ids == [message.call_id for message in transcript if message.role == "tool"]


def test_a_tool_that_raises_stops_the_ask(resolve):
    ran = []

    def broken() -> None:
        raise KeyError("bay")

    scripted([tool_calls(("broken", {}), ("later", {}))])
    with raises("NOLA3021") as caught:
        resolve(ask("x", [broken, {"later": lambda: ran.append(1)}]))
    assert isinstance(caught.value.__cause__, KeyError) and not ran
    assert caught.value.receipt.turns[0].calls[0].outcome == "raised"


def test_a_result_with_no_json_form_names_the_tool(resolve):
    model = scripted(lambda request: tool_calls(("thing", {})))
    with raises("NOLA3009") as caught:
        resolve(ask("x", [{"thing": lambda: object()}]).with_retry(2))
    assert "`thing`" in str(caught.value) and "0x" not in str(caught.value) and len(model.requests) == 1


@pytest.mark.parametrize("turns", [None, 3])
def test_the_last_turns_calls_do_not_run(resolve, turns):
    ran = []
    model = scripted(lambda request: tool_calls(("tick", {})))
    intent = ask("x", [{"tick": lambda: ran.append(1)}])
    with raises("NOLA3020") as caught:
        resolve(intent.with_max_turns(turns) if turns else intent)
    assert len(model.requests) == len(caught.value.receipt.turns) == len(ran) + 1 == (turns or 10)


def test_too_many_calls_in_a_turn_are_refused():
    scripted([tool_calls(*[("double", {"n": 1})] * 1001)])
    with raises("NOLA3032"):
        ask("x", [double]).run()


def test_a_model_without_tools_gets_no_request(resolve):
    model = mock_provider(["x"], tools=False)
    with raises("NOLA3019"):
        resolve(ask("x", [double]).with_model(model))
    assert not model.requests


def test_parallel_calls_overlap_and_see_the_callers_contextvars(resolve):
    user, barrier = contextvars.ContextVar("user"), threading.Barrier(3, timeout=10)

    def meet(n: int) -> str:
        barrier.wait()
        return f"{user.get()}{n}"

    user.set("imke")
    model = scripted([tool_calls(*[("meet", {"n": n}) for n in range(3)]), "done"])
    resolve(ask("x", [meet]).with_parallel_tools())
    assert results(model.requests[1]) == ["imke0", "imke1", "imke2"]


def test_tools_on_sqlite():
    def rows(columns: str) -> object:
        return db.execute(f"select {columns}").fetchall()

    def look(columns):
        model = scripted([tool_calls(("rows", {"columns": columns})), "done"])
        return model, ask("x", [rows])

    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        model, intent = look("1 as id, 'chain' as part")
        intent.run()
        assert model.requests[1].transcript[-1].data == [{"id": 1, "part": "chain"}]
        with raises("NOLA3009") as caught:
            look("1 as id, 2 as id")[1].run()
        assert "two columns" in caught.value.message
        with raises("NOLA3021") as caught:
            gather([look("1")[1]]).run()
        assert "open the connection inside the tool" in caught.value.hint


def test_a_function_given_as_a_value_is_pointed_to_the_tool_list():
    scripted(["unused"])
    with raises("NOLA3009") as caught:
        ask("x", {"due": due}).run()
    assert "as a tool" in caught.value.hint
