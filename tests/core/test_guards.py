import asyncio
import functools
import multiprocessing
import queue
import threading
import time
import types
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator

from nola_core import (
    LATER,
    BudgetExceeded,
    NolaError,
    NotApproved,
    ProviderError,
    Reply,
    ToolFailed,
    Usage,
    ask,
    call,
    gather,
    infer,
    slot,
    using,
)
from nola_core.models.prices import Price
from nola_core.models.protocol import Fault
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


def closure_around(shop):
    def refund(amount: int) -> str:
        return shop.refund(amount)

    return refund


@pytest.mark.parametrize(
    "only",
    [
        *(lambda shop, name=name: [name] for name in ("till.refund", "refund", "till", "Shop", "Shop.refund")),
        lambda shop: [Shop],
        lambda shop: [shop],
        lambda shop: [closure_around(shop)],
    ],
)
def test_only_matches_by_name_group_and_class(only):
    shop, looked = Shop(), []
    scripted([tool_calls(("till.refund", {"amount": 5}), ("look_up", {})), "done"])
    tools = [{"till": shop}, {"look_up": lambda: looked.append(True)}]
    ask("x", tools).with_approval(lambda name, args: False, only=only(shop)).run()
    assert (shop.ran, looked) == ([], [True])


def test_a_function_in_only_covers_a_closure_of_its_name():
    shop = Shop()
    scripted([tool_calls(("refund", {"amount": 5})), "done"])
    ask("x", [closure_around(shop)]).with_approval(lambda name, args: False, only=[shop.refund]).run()
    assert not shop.ran


def test_every_call_is_asked_about_while_a_string_may_be_a_typo():
    shop, asked = Shop(), []
    scripted([tool_calls(("look", {}), ("refund", {"amount": 5})), "done"] * 2)
    for name in ("refnud", "refund"):
        ask("x", [shop.look, shop.refund]).with_approval(lambda name, args: asked.append(name), only=[name]).run()
    assert (asked, shop.ran) == (["look", "refund", "refund"], ["look"])


@pytest.mark.parametrize("way", ["pool", "gather on a pool", "generator", "lazy generator"])
def test_an_intent_keeps_the_guards_that_it_was_built_under(way):
    shop = Shop()

    @infer
    def body():
        built = call(shop.refund, 5)
        if way.endswith("generator"):
            return ((call(shop.refund, 5) if way == "lazy generator" else built).run() for _ in range(2))
        with ThreadPoolExecutor() as pool:
            return pool.submit(built.run if way == "pool" else lambda: gather([built]).run()).result()

    with pytest.raises(NotApproved):
        list(body().with_approval(lambda name, args: False).run())
    assert not shop.ran


def test_under_another_run_an_intent_has_the_guards_of_that_run():
    shop = Shop()
    built = infer(lambda: call(shop.refund, 5))().with_approval(lambda name, args: False).run()
    assert infer(built.run)().with_approval(yes).run() == "refunded"


@pytest.mark.parametrize("inside_a_tool", [False, True])
def test_no_retry_asks_an_approver_that_raised_again(resolve, inside_a_tool):
    shop, asked = Shop(), []
    scripted(lambda request: tool_calls(("pay", {})))
    pay = call(shop.refund, 5)
    intent = ask("x", [{"pay": lambda: pay.run()}]) if inside_a_tool else infer(pay.run)()
    with pytest.raises((ZeroDivisionError, ToolFailed)):
        resolve(intent.with_approval(lambda *call: asked.append(call) or 1 / 0, only=[Shop]).with_retry(2))
    assert len(asked) == 1


class Silent:
    """A host that reports no usage."""

    name, supports, requests = "silent", (), 0

    def complete(self, request):
        self.requests += 1
        return Reply("word " * 100)


def test_a_token_budget_estimates_what_the_host_does_not_report():
    model = Silent()
    with pytest.raises(BudgetExceeded):
        gather([ask("x")] * 50, limit=1).with_model(model).with_budget(tokens=300).run()
    assert model.requests == 3


def test_a_prompt_many_times_the_budget_is_not_sent():
    model = scripted(["unused"])
    with pytest.raises(BudgetExceeded, match="the prompt alone needs about 25"):
        ask("sum up", {"book": "word " * 20_000}).with_budget(tokens=1000).run()
    assert not model.requests


def test_a_discarded_reply_counts():
    def answer(request):
        request.attempt.report_fault(Fault("m", ProviderError("garbled"), Usage(500, 500)))
        return Reply("x", usage=Usage(1, 1))

    model, events = scripted(answer), []
    with using(observers=[events.append]) as receipts, pytest.raises(BudgetExceeded):
        gather([ask("x")] * 3, limit=1).with_budget(tokens=1000).run()
    assert len(model.requests) == 1 and receipts[0].usage == Usage(501, 501)
    assert [event.value for event in events if event.kind == "fault"] == list(receipts[0].turns[0].faults)


def test_a_budget_in_money(resolve):
    model = mock_provider(lambda request: Reply("x", usage=Usage(1000, 500)), price=Price(input=2, output=16))
    with using(model=model) as receipts, pytest.raises(BudgetExceeded, match=r"0\.05 of 0\.05 dollars"):
        resolve(gather([ask("x")] * 20).with_budget(cost=0.05))
    assert len(model.requests) == 5 and receipts[0].cost == Decimal("0.01")


def test_a_budget_in_money_needs_a_price():
    model = scripted(["x", "x"])
    with raises("NOLA3035"):
        ask("x").with_budget(cost=1).run()
    with using() as receipts:
        ask("x").run()
    assert len(model.requests) == 1 and receipts[0].cost is None


def test_later_needs_a_journal():
    shop = Shop()
    with raises("NOLA3035"):
        call(shop.refund, 5).with_approval(lambda name, args: LATER).run()
    assert not shop.ran


def test_only_covers_what_a_package_exports_a_closure_of_a_method_and_a_part_of_a_client():
    shop, package = Shop(), types.ModuleType("payments")
    package.pay = pay = lambda amount: shop.refund(amount)
    client = type("Client", (), {"close": lambda self: None})()
    client.refunds = shop
    for function, only in ((pay, package), (closure_around(shop), Shop), (shop.refund, client)):
        with pytest.raises(NotApproved):
            call(function, 5).with_approval(lambda name, args: False, only=[only]).run()
    assert not shop.ran


def test_a_copy_and_a_call_intents_generator_keep_the_guards():
    shop = Shop()
    built_before = call(shop.refund, 5)

    def payments():
        yield built_before.run()

    with pytest.raises(NotApproved):
        list(call(payments).with_approval(lambda name, args: name == "payments").run())
    with pytest.raises(NotApproved):
        infer(lambda: built_before.with_timeout(5))().with_approval(lambda name, args: False).run().run()
    assert not shop.ran


def test_an_approvers_exception_in_a_task_group_is_not_retried():
    asked = []

    @infer
    async def body():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(asyncio.wait_for(call(int), None))

    with pytest.raises(ExceptionGroup):
        body().with_approval(lambda *call: asked.append(call) or 1 / 0).with_retry(2).run()
    assert len(asked) == 1


def test_a_request_that_was_left_counts_and_its_cost_is_unknown():
    model = mock_provider(lambda request: "word " * 20, price=Price(input=1, output=1))
    body = infer(lambda: [next(iter(ask("x" * 400).stream())) for _ in range(20)])
    with using(model=model) as receipts, pytest.raises(BudgetExceeded):
        body().with_budget(tokens=300).run()
    assert len(model.requests) == 3 and receipts[0].cost is None


def test_a_spent_budget_lets_the_requests_in_flight_end(resolve):
    async def slow(request):
        await asyncio.sleep(0.02)
        return "x"

    with using(model=mock_provider(slow)) as receipts, pytest.raises(BudgetExceeded):
        resolve(gather([ask("x")] * 8).with_budget(requests=4))
    assert sum(len(receipt.turns) for receipt in receipts) == 4


def test_a_small_first_request_does_not_let_many_large_ones_through(resolve):
    async def answer(request):
        await asyncio.sleep(0.005)
        return Reply("x", usage=Usage(5, 5 if "short" in request.prompt else 1000))

    model = scripted(answer)
    with pytest.raises(BudgetExceeded):
        resolve(infer(lambda: [ask("short").run(), gather([ask("long")] * 64).run()])().with_budget(tokens=1000))
    assert len(model.requests) == 2


def test_a_job_that_guarded_code_gives_to_a_pool_stays_guarded_and_the_next_job_does_not():
    shop = Shop()

    def work(amount):
        return call(shop.refund, amount).run()

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(NotApproved):
            infer(lambda: list(pool.map(work, [900])))().with_approval(lambda name, args: False).run()
        assert pool.submit(work, 5).result() == "refunded" and shop.ran == [("refund", 5)]


def test_a_token_budget_holds_for_streams_that_are_read_at_once():
    def answer(request):
        time.sleep(0.005)
        return Reply("x", usage=Usage(60, 40))

    model, read = scripted(answer), infer(lambda: list(ask("x").stream()))
    with pytest.raises(BudgetExceeded):
        gather([read()] * 100).with_budget(tokens=600).run()
    assert len(model.requests) <= 12


def on_a_thread(work):
    """What the work returned, or its error's code."""
    outcomes = []

    def run():
        try:
            outcomes.append(work())
        except NolaError as error:
            outcomes.append(error.code)

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    return outcomes[0]


@pytest.mark.parametrize("start", [on_a_thread, lambda work: on_a_thread(lambda: on_a_thread(work))])
def test_a_bare_thread_cannot_step_around_a_guard(start):
    shop = Shop()

    def refund():
        return call(shop.refund, 5).run()

    assert infer(lambda: start(refund))().with_approval(yes).run() == "NOLA3035"
    assert not shop.ran
    assert infer(lambda: start(call(shop.refund, 5).run))().with_approval(yes).run() == "refunded"
    assert infer(lambda: start(call(shop.refund, 5).run))().with_approval(lambda name, args: False).run() == "NOLA3031"
    assert start(refund) == "refunded"


def test_a_process_pool_cannot_step_around_a_guard():
    job = "__import__('nola_core').call(__import__('os').getpid).run() > 0"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.raises(NolaError, match="do not reach here"):
            infer(lambda: pool.submit(eval, job).result())().with_approval(yes).run()
        assert infer(lambda: pool.submit(abs, -2).result())().with_approval(yes).run() == 2
        assert pool.submit(eval, job).result() is True
