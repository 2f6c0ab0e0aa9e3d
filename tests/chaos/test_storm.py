"""Many asks against a server that fails more than half of the time. At full size, 10,000 of them."""

import asyncio
import collections
import gc
import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

import nola_providers
from nola_core import NolaError, ask, infer, using
from nola_providers import constant, with_retry
from tests.chaos.bad_server import FAKES, IMPATIENT, whole, words
from tests.chaos.size import FULL, SEED
from tests.support.server import Raw, eventually, serve

ROUNDS, ASKS = (5, 500) if FULL else (2, 40)
AT_ONCE = 16

pytestmark = pytest.mark.filterwarnings("error::ResourceWarning", "error::pytest.PytestUnraisableExceptionWarning")


@dataclass
class Answer:
    number: int
    words: str


@pytest.fixture
def url():
    command = [sys.executable, "-m", "tests.chaos.bad_server"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], encoding="utf-8", **pipes) as server:
        yield server.stdout.readline().strip()
    assert server.returncode == 0


class Job:
    """One ask, with its own right answer."""

    def __init__(self, number, models):
        dice = random.Random(f"{SEED}/{number}")
        self.number, self.ran, self.text = number, [], ""
        self.steps, self.typed = dice.choice([0, 0, 1, 3]), dice.randrange(2)
        self.streamed, self.left_early, self.impatient = (dice.random() < share for share in (0.5, 0.05, 0.02))

        def work(number: int, step: int, serial: int) -> str:
            self.ran.append((number, step))
            return f"done-{number}-{step}"

        task = f"job-{number}-{self.steps}-{self.typed} {'impatient' * self.impatient}"
        intent = ask(task, *[[work]] * bool(self.steps), returns=Answer if self.typed else str)
        self.intent = intent.with_model(dice.choice(models)).with_timeout(IMPATIENT if self.impatient else 60)

    def see(self, event):
        self.text = "" if event.kind == "reset" else self.text + event.value if event.kind == "text" else self.text
        return self.left_early

    def block(self):
        try:
            if not self.streamed:
                return self.judge(self.intent.run())
            for event in (stream := self.intent.stream()):
                if self.see(event):
                    return "left"
            return self.judge(stream.result)
        except NolaError as error:
            return self.blame(error)

    async def wait(self):
        try:
            if not self.streamed:
                return self.judge(await asyncio.wait_for(self.intent, 0.02 if self.left_early else None))
            async for event in (stream := self.intent.stream()):
                if self.see(event):
                    return "left"
            return self.judge(stream.result)
        except NolaError as error:
            return self.blame(error)
        except TimeoutError:
            assert self.left_early
            return "left"

    def judge(self, answer):
        assert answer == (Answer(self.number, words(self.number)) if self.typed else words(self.number))
        assert len(self.ran) == self.steps
        assert self.typed or not self.streamed or self.text == answer
        return "right"

    def blame(self, error):
        assert error.hint and (error.code == "NOLA3026" or self.impatient), error
        return error.code


def blocking(jobs):
    """Some are on the main thread, which has its own way to the network."""
    with ThreadPoolExecutor(AT_ONCE - 1) as pool:
        others = pool.map(Job.block, jobs[len(jobs) // AT_ONCE :])
        return [*map(Job.block, jobs[: len(jobs) // AT_ONCE]), *others]


def awaited(jobs):
    async def lane(share):
        return [await job.wait() for job in share]

    async def every_lane():
        return await asyncio.gather(*(lane(jobs[start::AT_ONCE]) for start in range(AT_ONCE)))

    return [end for ends in asyncio.run(every_lane()) for end in ends]


@pytest.mark.parametrize(("sender", "way"), [("httpx", blocking), ("httpx", awaited), ("pyqwest", awaited)])
def test_each_ask_gets_its_own_answer_or_a_coded_error_and_nothing_leaks(url, sender, way, monkeypatch, caplog):
    pytest.importorskip(sender)
    monkeypatch.setenv("NOLA_HTTP", sender)
    port, me = int(url.rpartition(":")[2]), psutil.Process()
    vendors = [
        getattr(nola_providers, fake.vendor)(fake.name, base_url=f"{url}/{api}", **options)
        for api, fake in FAKES.items()
        for options in [{"api": api} if fake.vendor == "openai" else {}]
    ]
    models = [with_retry(vendor, constant(4, delay=0)) for vendor in vendors]

    def sockets():
        return sum(bool(each.raddr) and each.raddr.port == port for each in me.net_connections())

    threads, ends, objects, resident = threading.active_count(), collections.Counter(), [], []
    for start in range(0, ROUNDS * ASKS, ASKS):
        jobs = [Job(number, models) for number in range(start, start + ASKS)]
        ends.update(way(jobs))
        assert all(job.ran == [(job.number, step) for step in range(len(job.ran))] for job in jobs)
        assert eventually(lambda: sockets() <= 2 * AT_ONCE)
        del jobs
        gc.collect()
        objects.append(len(gc.get_objects()))
        resident.append(me.memory_info().rss >> 20)
    print(f"\n{dict(ends)}; objects {objects}; MiB {resident}; idle sockets {sockets()}; threads {me.num_threads()}")
    assert ends["right"] > 0.7 * ends.total()
    assert eventually(lambda: threading.active_count() <= threads)
    if FULL:  # Caches fill over the first few hundred.
        assert objects[-1] - objects[1] < ASKS and resident[-1] - resident[1] <= 8
    assert not caplog.records


def test_a_reply_that_comes_twice_does_not_answer_the_next_ask(monkeypatch):
    def twice(received):
        message = {"content": "first" if b"first" in received.body else "second"}
        yield whole(json.dumps({"choices": [{"finish_reason": "stop", "message": message}]}).encode()) * 2
        over.wait()

    @infer
    async def both():
        return [await ask("first"), await ask("second")]

    monkeypatch.setenv("NOLA_HTTP", "httpx")
    over = threading.Event()
    with serve(lambda received: Raw(twice(received))) as server:
        with using(model=with_retry(nola_providers.openai("m", base_url=server.url), constant(2, delay=0))):
            assert [ask("first").run(), ask("second").run()] == both().run() == ["first", "second"]
        over.set()
