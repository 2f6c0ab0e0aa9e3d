import asyncio
import itertools
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from nola_core import ProviderError, ask, call, gather, using
from nola_providers import mock_provider
from tests.support.asking import raises, scripted
from tests.support.workers import double_the_input


def doubling(count):
    return (ask("double", {"n": n}, returns=int) for n in range(count))


def test_results_come_in_order_and_values_pass_through(resolve):
    scripted(double_the_input)
    assert resolve(gather(itertools.chain(["x"], doubling(50), [None]))) == ["x", *range(0, 100, 2), None]
    assert resolve(gather([])) == []


def test_exactly_limit_run_at_once(resolve):
    barrier, running, peak = threading.Barrier(4, timeout=10), [], []

    def work():
        running.append(1)
        peak.append(len(running))
        barrier.wait()
        running.pop()

    resolve(gather([call(work)] * 20, limit=4))
    assert max(peak) == 4


def test_a_failure_stops_the_rest_unless_exceptions_are_returned(resolve):
    model = scripted(lambda request: ProviderError("busy", status=503))
    with raises("NOLA3026"):
        resolve(gather(doubling(1000), limit=2))
    assert len(model.requests) <= 2
    assert [error.code for error in resolve(gather(doubling(3), return_exceptions=True))] == ["NOLA3026"] * 3


def test_a_refused_key_stops_them_all(resolve):
    model = scripted(lambda request: ProviderError("bad key", status=401))
    with raises("NOLA3026"):
        resolve(gather(doubling(1000), limit=2, return_exceptions=True))
    assert len(model.requests) <= 2


def test_a_spent_iterator_is_an_error(resolve):
    scripted(double_the_input)
    intent = gather(doubling(2))
    resolve(intent)
    with raises("NOLA3035"):
        resolve(intent.with_timeout(5))


def test_a_stream_reads_lazily_on_the_callers_thread():
    scripted(double_the_input)
    readers = []

    def endless():
        for n in itertools.count():
            readers.append(threading.get_ident())
            yield ask("double", {"n": n}, returns=int)

    async def awaited():
        found = []
        async for pair in gather(endless(), limit=3).stream():
            found.append(pair)
            if len(found) == 10:
                return found

    for found in list(itertools.islice(gather(endless(), limit=3).stream(), 10)), asyncio.run(awaited()):
        assert len(found) == 10 and all(result == index * 2 for index, result in found)
    assert len(readers) == 24 and set(readers) == {threading.get_ident()}


def test_progress_is_drawn_only_when_asked(capsys):
    scripted(lambda request: ProviderError("busy"))
    gather(doubling(5), return_exceptions=True).run()
    assert capsys.readouterr() == ("", "")
    gather(list(doubling(5)), return_exceptions=True, progress=True).run()
    out, err = capsys.readouterr()
    assert not out and "5/5" in err and "5 failed" in err


@pytest.fixture(scope="module", params=["threads", "processes"])
def executor(request):
    spawn = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(2) if request.param == "threads" else ProcessPoolExecutor(2, spawn) as pool:
        yield pool


def test_an_executor_gets_the_config_and_returns_receipts(resolve, executor):
    events = []
    with using(model=mock_provider(double_the_input), observers=[events.append], all_threads=True) as receipts:
        assert resolve(gather(doubling(100), limit=4, executor=executor)) == list(range(0, 200, 2))
    assert sorted(receipt.value for receipt in receipts) == list(range(0, 200, 2))
    assert len([event for event in events if event.kind == "ask_end"]) == 100


def test_errors_and_budgets_on_an_executor(executor):
    with using(model=mock_provider(double_the_input)) as receipts:
        [error] = gather([ask("double", {"n": 1}, returns=list[str])], return_exceptions=True, executor=executor).run()
        assert error.code == "NOLA3024" and len(error.receipt.turns) == 2
        with raises("NOLA3030"):
            gather(doubling(100), limit=1, executor=executor).with_budget(requests=7).run()
    assert sum(len(receipt.turns) for receipt in receipts[1:]) == 7


def test_what_cannot_reach_a_worker_is_a_coded_error():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with raises("NOLA3035"):
            gather([call(lambda: 1)], executor=pool).run()
        with raises("NOLA3035"):
            gather([call(os._exit, 1)], executor=pool).run()
