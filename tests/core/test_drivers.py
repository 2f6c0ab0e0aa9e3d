import asyncio
import sqlite3
import threading
import time

import pytest

from nola_core import Reply, ask, call, configure, gather, infer
from nola_providers import tool_calls
from tests.support.asking import raises, scripted


def test_run_keeps_sync_code_on_the_callers_thread_with_no_loop():
    db = sqlite3.connect(":memory:")

    def count() -> int:
        with pytest.raises(RuntimeError):
            asyncio.get_running_loop()
        return db.execute("select 7").fetchone()[0]

    model = scripted([tool_calls(("count", {})), "done"])
    assert infer(lambda: ask("x", [count]).run())().run() == "done"
    assert model.requests[1].transcript[-1].text == "7"
    db.close()


def test_run_works_under_a_running_loop_and_nests_with_async_code():
    async def descend(n):
        return "bottom" if n == 0 else gather([call(descend, n - 1)]).run()[0]

    async def notebook():
        return call(descend, 3).run()

    assert asyncio.run(notebook()) == "bottom"


def test_async_tools_share_one_loop_from_run_to_run():
    async def which():
        return asyncio.get_running_loop()

    assert call(which).run() is call(which).run()


def test_nested_sync_code_under_await_never_starves_or_blocks_the_loop():
    barrier = threading.Barrier(61, timeout=20)

    @infer
    def wait():
        return barrier.wait()

    async def main():
        everyone = asyncio.gather(*(wait() for _ in range(60)))
        while barrier.n_waiting < 60:
            await asyncio.sleep(0.005)
        barrier.wait()
        return await everyone

    assert len(asyncio.run(main())) == 60


def test_a_cancelled_sync_infer_function_makes_no_more_requests():
    started, go_on, ended = threading.Event(), threading.Event(), threading.Event()
    model = scripted(lambda request: "x")

    @infer
    def work():
        try:
            started.set()
            go_on.wait(10)
            ask("x").with_retry(3).run()
        finally:
            ended.set()

    async def main():
        task = asyncio.ensure_future(work())
        await asyncio.to_thread(started.wait)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    go_on.set()
    assert ended.wait(10) and not model.requests


class Custom:
    name, supports = "mine", frozenset()

    def __init__(self, complete):
        self.complete = complete


async def slow_async(request):
    await asyncio.sleep(60)


async def quick_async(request):
    return Reply("hi")


@pytest.mark.parametrize("complete", [quick_async, lambda request: Reply("hi")])
def test_a_custom_model_may_be_sync_or_async(resolve, complete):
    configure(model=Custom(complete))
    assert resolve(ask("x")) == "hi"


@pytest.mark.parametrize("complete", [slow_async, lambda request: time.sleep(3) or Reply("late")])
def test_a_timeout_leaves_a_slow_model_behind(resolve, complete):
    configure(model=Custom(complete))
    with raises("NOLA3027"):
        resolve(ask("x").with_timeout(0.02))


def test_a_timeout_never_interrupts_a_function(resolve):
    assert resolve(call(lambda: time.sleep(0.05) or "done").with_timeout(0.01)) == "done"


def test_a_custom_model_must_return_a_reply(resolve):
    configure(model=Custom(lambda request: "hi"))
    with raises("NOLA3003"):
        resolve(ask("x"))


def test_async_code_under_an_awaited_sync_function_runs_on_the_awaiting_loop():
    async def loop_now():
        return asyncio.get_running_loop()

    async def blocks_its_loop():
        return gather([call(loop_now)]).run()[0]

    @infer
    def body():
        return call(loop_now).run(), gather([call(loop_now)]).run()[0], call(blocks_its_loop).run()

    async def main():
        direct, gathered, blocked = await body()
        assert direct is gathered is asyncio.get_running_loop() is not blocked

    asyncio.run(main())


def test_cancelling_a_sync_function_cancels_the_async_tool_that_it_waits_for():
    async def main():
        started, ended = threading.Event(), threading.Event()

        async def slow():
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                ended.set()

        task = asyncio.ensure_future(infer(lambda: call(slow).run())())
        assert await asyncio.to_thread(started.wait, 10)
        task.cancel()
        assert await asyncio.to_thread(ended.wait, 10)

    asyncio.run(main())


def test_an_async_model_is_cancelled_at_the_default_timeout_too(resolve, monkeypatch):
    monkeypatch.setattr("nola_core.models.protocol.DEFAULT_TIMEOUT", 0.05)
    cancelled = threading.Event()

    async def hang(request):
        try:
            await asyncio.sleep(20)
        except asyncio.CancelledError:
            cancelled.set()

    scripted(hang, timeout=0.05)
    with raises("NOLA3027"):
        resolve(ask("x"))
    assert cancelled.wait(10)
