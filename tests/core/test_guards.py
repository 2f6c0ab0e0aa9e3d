import asyncio
import functools
import queue
import threading
import types
from typing import Annotated

import pytest
from pydantic import AfterValidator

from nola_core import Reply, Usage, ask, call, gather, infer, slot
from nola_providers import mock_provider, tool_calls
from tests.support.asking import raises, scripted


class Shop:
    def __init__(self):
        self.ran = []

    def refund(self, amount: int) -> str:
        self.ran.append(("refund", amount))
        return "refunded"

    def look(self) -> str:
        self.ran.append("look")
        return "seen"


async def yes(name, args):
    return True


@pytest.mark.parametrize("verdict", [False, None, 1, "yes", True])
def test_only_true_lets_a_tool_run(resolve, verdict):
    shop, asked = Shop(), []
    model = scripted([tool_calls(("refund", {"amount": "5"})), "done"])
    intent = ask("x", [shop.refund]).with_approval(yes)
    resolve(infer(intent.run)().with_approval(lambda *call: asked.append(call) or verdict))
    assert asked == [("refund", {"amount": 5})]
    assert bool(shop.ran) == (verdict is True) == ("not approved" not in model.requests[1].transcript[-1].text)


@pytest.mark.parametrize(
    "only",
    [
        lambda shop: [shop.refund],
        lambda shop: [Shop.refund],
        lambda shop: ["pay"],
        lambda shop: shop.refund,
        lambda shop: [types.SimpleNamespace(refund=shop.refund)],
    ],
)
def test_only_sees_through_partials_and_names(only):
    shop = Shop()
    scripted([tool_calls(("pay", {}), ("look", {})), "done"])
    tools = [{"pay": functools.partial(shop.refund, amount=5)}, shop.look]
    ask("x", tools).with_approval(lambda name, args: False, only=only(shop)).run()
    assert shop.ran == ["look"]


def test_an_approver_that_raises_stops_the_ask(resolve):
    shop = Shop()
    scripted([tool_calls(("refund", {"amount": 5})), "done"])
    with pytest.raises(ZeroDivisionError):
        resolve(ask("x", [shop.refund]).with_approval(lambda name, args: 1 / 0))
    assert not shop.ran


def test_approval_reaches_a_call_intent_inside_a_tool(resolve):
    shop = Shop()

    def helper() -> str:
        return call(shop.refund, slot("how much", int)).detached().run()

    model = scripted([tool_calls(("helper", {})), {"amount": 5}])
    with raises("NOLA3021") as caught:
        resolve(ask("x", [helper]).with_approval(lambda name, args: name == "helper").with_retry(3))
    assert caught.value.__cause__.code == "NOLA3031" and not shop.ran and len(model.requests) == 2


def test_a_budget_covers_asks_in_tools_and_is_never_wrapped_or_retried(resolve):
    def deeper() -> str:
        return ask("inner").run()

    model = scripted(lambda request: tool_calls(("deeper", {})) if request.tools else "x")
    intent = ask("x", [deeper]).with_budget(requests=3).with_retry(5)
    for runs in (1, 2):
        with raises("NOLA3030"):
            resolve(intent)
        assert len(model.requests) == 3 * runs


@pytest.mark.parametrize("budget", [{"requests": 10}, {"tokens": 1000}])
def test_a_budget_holds_under_concurrency(resolve, budget):
    async def answer(request):
        await asyncio.sleep(0.005)
        return Reply("x", usage=Usage(60, 40))

    model = scripted(answer)
    with raises("NOLA3030"):
        resolve(gather([ask("x")] * 200, return_exceptions=True).with_budget(**budget))
    assert 1 <= len(model.requests) <= 10
    model = scripted(answer)
    assert resolve(gather([ask("x")] * 10).with_budget(**budget)) == ["x"] * 10


def soon(work):
    """A fault here is a wait with no end."""
    results = queue.SimpleQueue()
    threading.Thread(target=lambda: results.put(work()), daemon=True).start()
    return results.get(timeout=10)


def test_a_token_budget_lets_a_streams_reader_ask(resolve):
    scripted(["one two", "a", "b"])

    @infer
    def body():
        return [gather([ask("x")]).run() for _ in ask("x").stream()]

    assert soon(lambda: resolve(body().with_budget(tokens=1000))) == [["a"], ["b"]]


def test_a_token_budget_lets_a_custom_model_ask(resolve):
    scripted(lambda request: ask("x").with_model(mock_provider(["inner"])).run())
    assert soon(lambda: resolve(infer(lambda: ask("x").run())().with_budget(tokens=1000))) == "inner"


def test_a_token_budget_lets_async_code_block_while_others_are_in_flight(resolve):
    async def slow(request):
        await asyncio.sleep(0.05)
        return "slow"

    @infer
    async def blocking():
        return ask("x").with_model(mock_provider(["quick"])).run()

    @infer
    async def both():
        return await gather([ask("x"), blocking()])

    scripted(slow)
    assert soon(lambda: resolve(both().with_budget(tokens=1000))) == ["slow", "quick"]


def test_a_budget_covers_the_asks_of_validators(resolve):
    Judged = Annotated[int, AfterValidator(lambda n: ask("is it fair?").run() and n)]

    def pay(amount: Judged) -> None: ...

    for intent, reply in (ask("x", returns=Judged), 1), (ask("x", [pay]), tool_calls(("pay", {"amount": 1}))):
        model = scripted([reply, "yes"])
        with raises("NOLA3030"):
            resolve(intent.with_budget(requests=1))
        assert len(model.requests) == 1
