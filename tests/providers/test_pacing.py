"""A busy machine can only make a request later, so these tests hold the earliest that each may go."""

import asyncio
import pickle
import time

from nola_core import gather
from nola_providers import mock_provider, openai, rate_limit
from tests.support.chat import either_way, question
from tests.support.server import Response, serve


def spaced(times, start, interval):
    return all(moment - start >= number * interval - 0.02 for number, moment in enumerate(sorted(times)))


@either_way
def test_requests_are_evenly_spaced(way):
    start = time.monotonic()
    model = rate_limit(mock_provider(lambda _: time.monotonic()), requests_per_minute=1200)
    assert spaced(map(float, way.run(gather([question(model) for _ in range(6)]))), start, 0.05)


@either_way
def test_a_vendors_own_retries_are_spaced_too(way):
    times, start = [], time.monotonic()
    with serve(lambda _: times.append(time.monotonic()) or Response({}, 429, {"Retry-After": "0"})) as server:
        way.error(question(rate_limit(openai("m", base_url=server.url), requests_per_minute=400)))
    assert len(times) == 3
    assert spaced(times, start, 0.15)


def test_waiting_in_line_does_not_use_up_the_timeout():
    model = rate_limit(mock_provider(lambda request: request.time_left()), requests_per_minute=150)
    assert all(float(question(model).with_timeout(0.35).run()) > 0 for _ in range(2))


def test_cancelled_requests_give_their_places_back():
    async def main():
        model = rate_limit(mock_provider(["ok"] * 999), requests_per_minute=600)
        tasks = [asyncio.ensure_future(question(model)) for _ in range(300)]
        await tasks[0]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        return await asyncio.wait_for(question(model), 5)

    assert asyncio.run(main()) == "ok"


def test_copies_in_one_worker_share_the_limit():
    sent, start = pickle.dumps(rate_limit(mock_provider(["ok"]), requests_per_minute=600)), time.monotonic()
    for _ in range(3):
        question(pickle.loads(sent)).run()
    assert time.monotonic() - start >= 0.18
