import gc
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from nola_core import ProviderError, Reply, ToolCall, ask, using
from nola_providers import cached, fallback, mock_provider, openai, raw_text
from nola_providers.ledger import indexing, reading, writing
from tests.support.chat import said
from tests.support.ledgers import LOOK, lines, loop, recorded, replayed
from tests.support.server import serve

NUMBER = ask("a number", returns=int)


def test_a_hit_is_neither_paid_for_nor_written_again(path, resolve):
    model = mock_provider([1])
    with using(model=cached(model, path)) as receipts:
        assert [resolve(NUMBER), resolve(NUMBER)] == [1, 1]
    assert [receipt.replayed for receipt in receipts] == [False, True]
    assert recorded(path, [], NUMBER, wrap=cached) == [1]
    assert len(lines(path)) == len(model.requests) == 1


def test_it_keys_on_the_model(path):
    class Named:
        supports = frozenset()

        def __init__(self, name):
            self.name = name

        def complete(self, request):
            return Reply(self.name, model="the same snapshot")

    for name in "12":
        with using(model=cached(Named(name), path)):
            assert NUMBER.run() == int(name)


def test_a_failed_ask_is_asked_afresh_though_replay_reproduces_it(path):
    assert recorded(path, [raw_text("a"), raw_text("b")], NUMBER, wrap=cached) == replayed(path, NUMBER) == ["NOLA3024"]
    assert recorded(path, [3], NUMBER, wrap=cached) == [3]
    assert recorded(path, [LOOK, ProviderError("down")], loop(1), wrap=cached) == ["NOLA3026"]
    assert recorded(path, ["afresh"], loop(1), wrap=cached) == ["afresh"]


def test_an_answer_that_no_longer_validates_does_not_fail_for_ever(path):
    recorded(path, [raw_text("a"), 5], NUMBER, wrap=cached)
    path.write_bytes(path.read_bytes().replace(b'"text":"5"', b'"text":"five"'))
    assert recorded(path, [], NUMBER, wrap=cached) == ["NOLA3024"]
    assert recorded(path, [6], NUMBER, wrap=cached) == [6]


def test_it_goes_live_in_a_loop_with_the_vendors_state_and_keeps_both_branches(path):
    signed = Reply(tool_calls=[ToolCall("look", {"q": "tyre"}, "toolu_1")], native={"signature": "abc"})
    recorded(path, [signed, "one"], loop(1), wrap=cached)

    def second_turn(request):
        assert request.transcript[1].native == {"signature": "abc"}
        assert request.transcript[2].call_id == "toolu_1"
        return "two"

    assert recorded(path, second_turn, loop(2), wrap=cached) == ["two"]
    assert recorded(path, [], loop(1), loop(2), wrap=cached) == ["one", "two"]


def test_equal_asks_take_turns(path):
    recorded(path, [1, 2], NUMBER, NUMBER)
    assert recorded(path, [], NUMBER, NUMBER, NUMBER, wrap=cached) == [1, 2, 1]


def test_a_ledger_that_is_deleted_is_forgotten(path):
    recorded(path, [1], NUMBER, NUMBER, wrap=cached)
    path.unlink()
    assert recorded(path, [2, 3], ask("another", returns=int), NUMBER, NUMBER, wrap=cached) == [2, 3, 3]


def test_memory_grows_by_a_few_bytes_for_each_recording(path):
    class Echo:
        name, supports = "echo", frozenset()

        def complete(self, request):
            return Reply(request.prompt)

    def run(rows):
        for row in rows:
            with using(model=model):
                ask("echo", {"row": row}).run()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    model = cached(Echo(), path)
    run(range(20))
    tracemalloc.start()
    try:
        before = run(range(20, 200))
        assert run(range(200, 700)) - before < 500 * 200  # One recording is larger than that.
    finally:
        tracemalloc.stop()


def test_a_members_own_params_are_part_of_the_model(path):
    body = said("hi")
    with serve(lambda request: body) as server:
        for temperature in 0, 1, 0:
            member = openai("m", base_url=server.url, params={"temperature": temperature})
            with using(model=cached(fallback([member]), path)):
                ask("hi").run()
    assert [request.json["temperature"] for request in server.requests] == [0, 1]


JOB = """
import multiprocessing, os, signal, sys
from concurrent.futures import ProcessPoolExecutor
from nola_core import ask, gather, using
from nola_providers import cached, mock_provider

def answer(request):
    row = request.transcript[0].data["task"][1]["value"]
    os.write(1, b"%d\\n" % row)
    if row == 100 and sys.argv[2] == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return row * 2

rows = [ask("double", {"row": row}, returns=int) for row in range(200)]
with using(model=cached(mock_provider(answer), sys.argv[1])):
    rows[0].run()
    pool = ProcessPoolExecutor(2, multiprocessing.get_context("fork")) if sys.argv[2] == "fork" else None
    assert gather(rows, limit=4, executor=pool).run() == list(range(0, 400, 2))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it needs SIGKILL and fork")
def test_a_killed_job_goes_on_in_forked_workers_and_pays_again_only_for_what_was_in_flight(path):
    killed, resumed = (
        subprocess.run([sys.executable, "-c", JOB, path, how], capture_output=True, timeout=60)
        for how in ("die", "fork")
    )
    assert (killed.returncode, resumed.returncode) == (-signal.SIGKILL, 0), resumed.stderr
    assert 200 < len((killed.stdout + resumed.stdout).split()) <= 204
    assert len(lines(path)) == 200


def test_a_host_named_by_the_environment_is_part_of_the_model(path, monkeypatch):
    answers = []
    with serve(lambda request: said("here")) as one, serve(lambda request: said("there")) as other:
        for server in one, other, one:
            monkeypatch.setenv("OPENAI_BASE_URL", server.url)
            answers.append(ask("where").with_model(cached(openai("m", api="chat", api_key="k"), path)).run())
    assert answers == ["here", "there", "here"] and len(one.requests) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
def test_an_append_that_has_set_only_the_time_is_not_taken_for_an_edit(path, monkeypatch):
    model = cached(mock_provider(["a"]), path)
    assert [ask("one").with_model(model).run() for _ in range(2)] == ["a", "a"]
    line, begun, starts = path.read_bytes(), threading.Event(), []

    def append_slowly():
        with writing.locked(path), path.open("ab") as file:
            os.utime(path, ns=(1, 1))
            begun.set()
            time.sleep(0.1)
            file.write(line)

    monkeypatch.setattr(indexing, "scan", lambda *args: starts.append(args[2]) or reading.scan(*args))
    with ThreadPoolExecutor() as pool:
        pool.submit(append_slowly)
        begun.wait()
        assert ask("one").with_model(model).run() == "a"
    assert starts == [len(line)]
