"""A call that has run is neither repeated nor lost, whatever fails or is cancelled around it."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from nola_core import Conversation, ProviderError, ToolFailed, ask, call, call_key, gather, infer, using
from nola_providers import mock_provider, raw_text, tool_calls
from tests.support.asking import raises, scripted

PAY = tool_calls(("pay", {}))


class Till:
    def __init__(self, seconds=0.0):
        self.seconds, self.log, self.begun = seconds, [], threading.Event()

    def pay(self) -> str:
        self.begun.set()
        time.sleep(self.seconds)
        self.log.append("paid")
        return "done"


def paying(request):
    return "ok" if request.transcript[-1].role == "tool" else PAY


def outcomes(receipts):
    return [call.outcome for receipt in receipts for turn in receipt.turns for call in turn.calls]


@pytest.mark.parametrize(
    "fault", [[ProviderError("busy")], [raw_text("no"), raw_text("no")], [tool_calls(("fail", {}))]]
)
def test_a_retry_goes_on_from_the_last_result(resolve, fault):
    till, model = Till(), scripted([PAY, *fault, 7])
    assert resolve(ask("x", [till.pay, {"fail": lambda: 1 / 0}], returns=int).with_retry(1)) == 7
    assert till.log == ["paid"] and [m.role for m in model.requests[-1].transcript] == ["user", "assistant", "tool"]


def test_a_retry_tells_the_model_of_the_calls_that_did_not_finish():
    till, model = Till(), scripted([tool_calls(("pay", {}), ("fail", {}), ("pay", {})), "ok"])
    ask("x", [till.pay, {"fail": lambda: 1 / 0}]).with_retry(1).run()
    assert till.log == ["paid"] and [m.outcome for m in model.requests[1].transcript[2:]] == ["ok", "failed", "failed"]


@pytest.mark.parametrize("in_a_function", [False, True])
def test_a_conversation_keeps_a_call_that_ran(resolve, in_a_function):
    chat, intent = Conversation(), ask("x", [Till().pay])
    model = scripted([PAY, ProviderError("busy"), "ok"])
    with pytest.raises(ProviderError):
        resolve((infer(intent.run)() if in_a_function else intent).with_conversation(chat))
    resolve(ask("well?").with_conversation(chat))
    assert [m.role for m in model.requests[-1].transcript] == ["user", "assistant", "tool", "user"]


def test_a_retried_call_intent_keeps_its_key_and_other_calls_get_new_ones():
    keys = []

    def flaky():
        keys.append(call_key())
        assert len(keys) != 1

    intent = call(flaky).with_retry(1)
    intent.run(), intent.run()
    assert keys[0] == keys[1] != keys[2]
    with raises("NOLA3035"):
        call_key()


async def cancel_once_begun(till, intent, times=1):
    task = asyncio.ensure_future(intent)
    while not till.begun.is_set():
        await asyncio.sleep(0.001)
    for _ in range(times):
        task.cancel()
        await asyncio.sleep(0.01)
    with pytest.raises(asyncio.CancelledError):
        await task
    till.log.append("returned")


SHAPES = {
    "ask": lambda intent: intent,
    "sync function": lambda intent: infer(intent.run)(),
    "gather": lambda intent: gather([intent]),
    "gather in a sync function": lambda intent: infer(gather([intent]).run)(),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_cancellation_waits_for_a_running_tool(shape):
    till, chat = Till(0.1), Conversation()
    with using(model=mock_provider(paying)) as receipts:
        asyncio.run(cancel_once_begun(till, SHAPES[shape](ask("x", [till.pay])).with_conversation(chat)))
    assert (till.log, outcomes(receipts)) == (["paid", "returned"], ["ok"])
    assert [m.text for m in chat.messages if m.role == "tool"] == ["done"]


@pytest.mark.parametrize("shape", ["ask", "sync function"])
@pytest.mark.parametrize("by", ["a second cancellation", "the grace period"])
def test_giving_up_on_a_tool_says_that_its_outcome_is_unknown(shape, by, monkeypatch):
    till, chat = Till(2), Conversation()
    if by == "the grace period":
        monkeypatch.setattr("nola_core.concurrency.io.GRACE_SECONDS", 0.02)
    intent = SHAPES[shape](ask("x", [till.pay])).with_conversation(chat)
    with using(model=mock_provider(paying)) as receipts:
        asyncio.run(cancel_once_begun(till, intent, 1 + (by == "a second cancellation")))
    assert (till.log, outcomes(receipts)) == (["returned"], ["unknown"])
    assert "may have had its effect" in chat.messages[-1].text


def test_anyios_repeated_cancellation_is_not_a_second_one():
    till = Till(0.1)

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(asyncio.wait_for, call(till.pay), None)
            while not till.begun.is_set():
                await anyio.sleep(0.001)
            tasks.cancel_scope.cancel()
        till.log.append("returned")

    anyio.run(main)
    assert till.log == ["paid", "returned"]


def test_a_failed_gather_waits_for_the_calls_that_are_running(resolve):
    till = Till(0.1)

    def fail():
        till.begun.wait()
        raise LookupError

    with using(model=mock_provider(paying)) as receipts, pytest.raises(LookupError):
        resolve(gather([ask("x", [till.pay]), call(fail)]))
    assert (till.log, outcomes(receipts), len(receipts)) == (["paid"], ["ok"], 2)


def test_a_failed_gather_does_not_wait_for_a_request():
    asked, release = threading.Event(), threading.Event()

    def fail():
        asked.wait()
        raise LookupError

    model = mock_provider(lambda request: asked.set() or release.wait(60))
    with using(model=model) as receipts, pytest.raises(LookupError):
        gather([ask("x"), call(fail)]).run()
    assert len(receipts) == 2
    release.set()


def test_receipts_are_complete_when_a_streams_block_exits():
    first, second = Till(0.1), Till(0.1)

    async def awaited():
        async with ask("x", [second.pay]).stream() as stream:
            await anext(stream)
            await asyncio.to_thread(second.begun.wait)

    with using(model=mock_provider(paying)) as receipts:
        with infer(ask("x", [first.pay]).run)().stream() as stream:
            next(stream), first.begun.wait()
        assert outcomes(receipts) == ["ok"]
        asyncio.run(awaited())
        assert outcomes(receipts) == ["ok", "ok"] and first.log == second.log == ["paid"]


def test_a_call_that_never_ran_is_not_reported_as_run():
    till = Till()
    with using(model=mock_provider(paying)) as receipts, ask("x", [till.pay]).stream() as stream:
        assert next(stream).kind == "tool_start"
    assert (till.log, outcomes(receipts)) == ([], ["pending"])


def test_a_tool_that_raises_is_reported_so(resolve):
    with using(model=mock_provider(paying)) as receipts, pytest.raises(ToolFailed):
        resolve(ask("x", [{"pay": lambda: 1 / 0}]))
    assert outcomes(receipts) == ["raised"]


def test_breaking_out_of_a_streams_block_waits_too():
    till = Till(0.1)

    async def main():
        async with ask("x", [till.pay]).stream() as stream:
            async for _ in stream:
                await asyncio.to_thread(till.begun.wait)
                break
        till.log.append("returned")

    scripted(paying)
    asyncio.run(main())
    assert till.log == ["paid", "returned"]


def test_a_cancellation_does_not_cut_a_function_between_its_own_steps():
    till = Till(0.05)
    with using() as receipts:
        asyncio.run(cancel_once_begun(till, call(lambda: [till.pay(), call(till.pay).run()])))
    assert till.log == ["paid", "paid", "returned"] and [each.calls[0].outcome for each in receipts] == ["ok", "ok"]


def test_an_async_tool_that_is_cancelled_midway_stays_in_the_conversation():
    till, chat = Till(), Conversation()

    async def pay():
        till.pay()
        await asyncio.sleep(60)

    with using(model=mock_provider(paying)) as receipts:
        asyncio.run(cancel_once_begun(till, ask("x", [pay]).with_conversation(chat)))
    assert outcomes(receipts) == ["unknown"] and "may have had its effect" in chat.messages[-1].text


def test_a_gather_over_a_slow_input_starts_nothing_after_a_failure():
    till = Till()

    def items():
        yield call(lambda: 1 / 0)
        for _ in range(20):
            time.sleep(0.2)
            yield call(till.pay)

    with pytest.raises(ZeroDivisionError):
        gather(items()).run()
    assert len(till.log) <= 1


def test_a_failed_gather_waits_for_an_executors_chunks():
    till = Till(0.1)
    items = [call(lambda: till.begun.wait() / 0), call(till.pay)]
    with ThreadPoolExecutor(2) as pool, using() as receipts:
        with pytest.raises(ZeroDivisionError):
            gather(items, limit=2, executor=pool).run()
        assert till.log == ["paid"] and len(receipts) == 2


def test_a_task_that_outlives_its_item_is_not_cancelled_with_the_gather():
    go, tasks = asyncio.Event(), []

    async def worker():
        await go.wait()
        return await ask("x")

    async def start():
        tasks.append(asyncio.create_task(worker()))

    async def fail():
        await asyncio.sleep(0.01)
        raise LookupError

    async def main():
        with pytest.raises(LookupError):
            await gather([call(start), call(fail), call(asyncio.sleep, 60)])
        go.set()
        return await tasks[0]

    scripted(["alive"])
    assert asyncio.run(main()) == "alive"
