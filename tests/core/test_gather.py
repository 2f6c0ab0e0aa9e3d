import asyncio
import gc
import itertools
import multiprocessing
import os
import threading
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from nola_core import ProviderError, Reply, ask, call, configure, gather, using
from nola_core.config import discovery
from nola_providers import cached, mock_provider
from tests.support.asking import raises, scripted
from tests.support.cli import config, write_files
from tests.support.workers import approve_even, awkward, call_the_tool, double_the_input, locked_out, order, picky_tool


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
    assert 20 <= len(readers) <= 24 and set(readers) == {threading.get_ident()}


def test_progress_is_drawn_only_when_asked(capsys):
    scripted(lambda request: ProviderError("busy"))
    gather(doubling(5), return_exceptions=True).run()
    assert capsys.readouterr() == ("", "")
    gather(list(doubling(5)), return_exceptions=True, progress=True).run()
    out, err = capsys.readouterr()
    assert not out and "5/5" in err and "5 failed" in err


def test_a_stream_keeps_next_to_nothing_for_each_row(tmp_path):
    class Zero:
        name, supports = "zero", frozenset()

        def complete(self, request):
            return Reply("0")

    configure(model=cached(Zero(), tmp_path / "answers.jsonl"))
    held = []
    tracemalloc.start()
    try:
        for count, _ in enumerate(gather(doubling(1000), limit=1).stream()):
            if count in (399, 999):
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert (held[1] - held[0]) / 600 < 100  # Bytes; the cache's index takes 16.


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["threads", "processes"])
def executor(request):
    with ThreadPoolExecutor(2) as threads:
        yield threads if request.param == "threads" else request.getfixturevalue("processes")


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
    with raises("NOLA3035"):
        gather([], executor=4).run()


def test_limit_holds_over_all_the_chunks(resolve):
    barrier, running, peak = threading.Barrier(6, timeout=10), [], []

    def work(row):
        running.append(1)
        peak.append(len(running))
        if row < 6:
            barrier.wait()
        time.sleep(0.001)
        running.pop()

    with ThreadPoolExecutor(3) as pool:
        resolve(gather([call(work, row) for row in range(100)], limit=7, executor=pool))
    assert max(peak) == 6


def test_gathers_on_an_executor_share_a_budget_with_their_siblings(resolve, executor):
    jobs = [gather(list(doubling(5)), limit=1, executor=executor) for _ in range(3)] + list(doubling(5))
    with using(model=mock_provider(double_the_input)) as receipts:
        assert resolve(gather(jobs).with_budget(requests=20))[2] == [0, 2, 4, 6, 8]
        assert len(receipts) == 20
        with raises("NOLA3030"):
            resolve(gather(jobs).with_budget(requests=19))


def test_approvals_hold_on_an_executor(executor):
    intents = [call(awkward, row) for row in (6, 7)] + [ask("go", [locked_out])]
    with using(model=mock_provider(call_the_tool)):
        six, seven, told = gather(intents, return_exceptions=True, executor=executor).with_approval(approve_even).run()
    assert (six, seven.code, told) == (6, "NOLA3031", "denied")


def test_what_cannot_come_back_costs_only_its_own_row(processes):
    lock = threading.Lock()
    intents = [*(call(awkward, row) for row in range(6)), ask("go", [picky_tool]), lock]
    with using(model=mock_provider(call_the_tool)) as receipts:
        results = gather(intents, return_exceptions=True, executor=processes).run()
    assert (results[0], results[5], results[7], len(receipts)) == (0, 5, lock, 7)
    assert [error.code for error in results[1:4]] == ["NOLA3035"] * 3
    assert "Picky: row 2: too odd" in str(results[2])
    assert type(results[4]) is LookupError and "in awkward" in results[4].__notes__[0]
    assert results[6].code == "NOLA3021" and "in a tool" in str(results[6].__cause__)


def test_a_frozen_exception_in_a_worker_costs_only_its_own_row(processes):
    rows = [call(order, "chain"), call(order, "tyre")]
    failed, done = gather(rows, limit=2, return_exceptions=True, executor=processes).run()
    assert "OutOfStock" in failed.message
    assert done == "ordered"


def test_a_key_refused_inside_a_tool_stops_a_gather_on_an_executor(executor):
    with using(model=mock_provider(call_the_tool)), raises("NOLA3021") as caught:
        gather([ask("go", [locked_out])] * 9, limit=2, return_exceptions=True, executor=executor).run()
    assert caught.value.__cause__.refused_key


def test_workers_that_outlive_a_project_use_the_callers_config_file(processes, tmp_path):
    for name in "first", "second":
        write_files(tmp_path / name, {"nola.config.py": config(f"mock_provider(lambda request: {name!r})")})
        discovery.search_from(tmp_path / name)
        assert gather([ask("which")] * 4, limit=2, executor=processes).run() == [name] * 4


def test_a_dict_or_a_coroutine_does_not_pass_for_finished_values(resolve):
    async def helper():
        return 1

    with raises("NOLA3035"):
        gather({"a": ask("x")})
    with raises("NOLA3035"):
        resolve(gather([helper()], return_exceptions=True))


def test_a_retry_that_meets_a_spent_iterator_keeps_the_first_failure(resolve):
    scripted([ProviderError("busy")])
    with raises("NOLA3035") as caught:
        resolve(gather(doubling(1)).with_retry(1))
    assert caught.value.__cause__.code == "NOLA3026"
