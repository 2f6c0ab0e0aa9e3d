import pickle
import time

import pytest

from nola_core import NolaError, ProviderError
from nola_providers import constant, exponential, fallback, mock_provider, openai, rate_limit, with_retry
from tests.support.chat import END, Blocking, echo, either_way, piece, question, said
from tests.support.server import Response, serve

BUSY = Response({"error": {"message": "busy"}}, 503, {"Retry-After": "0"})


@pytest.fixture
def waits(monkeypatch):
    """What blocking code would have slept."""
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    return waits


@either_way
@pytest.mark.parametrize(
    ("wrap", "requests"),
    [
        (lambda model: model, 3),
        (lambda model: with_retry(model, constant(attempts=1)), 1),
        (lambda model: with_retry(model, constant(attempts=3)), 3),
        (lambda model: with_retry(rate_limit(fallback([model]), 1e6), exponential(attempts=5)), 5),
        (lambda model: fallback([with_retry(model, constant(attempts=2)), model]), 2 + 3),
    ],
)
def test_attempts_replace_the_vendors_own(way, wrap, requests):
    with serve(lambda _: BUSY) as server:
        assert way.error(question(wrap(openai("m", base_url=server.url)))).status == 503
    assert len(server.requests) == requests


def test_the_waits_of_each_policy(waits):
    down = [ProviderError("down", retryable=True)] * 5
    assert question(with_retry(mock_provider([*down, "ok"]), constant(attempts=6, delay=2))).run() == "ok"
    assert waits == [2] * 5
    question(with_retry(mock_provider([*down, "ok"]), exponential(attempts=6, delay=1, max_delay=5))).run()
    assert all(0.75 * full <= wait <= full for wait, full in zip(waits[5:], [1, 2, 4, 5, 5], strict=True))


def test_retry_after_is_obeyed_and_an_unreadable_one_means_backoff(waits):
    replies = iter([*(Response({}, 429, {"Retry-After": after}) for after in ("12", "soon")), said("ok")])
    with serve(lambda _: next(replies)) as server:
        assert question(openai("m", base_url=server.url)).run() == "ok"
    assert waits[0] == 12
    assert 0.75 <= waits[1] <= 1


def test_a_wait_past_the_timeout_fails_at_once(waits):
    with serve(lambda _: Response({}, 429, {"Retry-After": "60"})) as server:
        error = Blocking().error(question(openai("m", base_url=server.url)).with_timeout(30))
    assert (error.status, error.retry_after, waits, len(server.requests)) == (429, 60, [], 1)


def test_a_spent_quota_is_not_repeated():
    with serve(lambda _: Response({"error": {"type": "insufficient_quota"}}, 429)) as server:
        Blocking().error(question(with_retry(openai("m", base_url=server.url), constant(attempts=9))))
    assert len(server.requests) == 1


@either_way
def test_a_stream_takes_its_text_back_before_a_retry(way):
    replies = iter([Response([piece("The total is")]), Response([piece("42"), END])])
    with serve(lambda _: next(replies)) as server:
        events = way.events(question(with_retry(openai("m", base_url=server.url), constant(delay=0))))
    assert [(event.kind, event.value) for event in events] == [
        ("text", "The total is"),
        ("reset", None),
        ("text", "42"),
    ]


def test_wrappers_pickle_after_use():
    with serve(echo) as server:
        model = with_retry(fallback([rate_limit(openai("m", base_url=server.url), 1e6)]), exponential())
        assert question(model).run() == question(pickle.loads(pickle.dumps(model))).run()


@pytest.mark.parametrize(
    "make",
    [
        lambda: constant(attempts=0),
        lambda: constant(delay=-1),
        lambda: exponential(delay="1"),
        lambda: exponential(max_delay=float("nan")),
        lambda: with_retry(mock_provider([]), 3),
        lambda: with_retry("gpt", constant()),
        lambda: fallback([]),
        lambda: fallback(mock_provider([])),
        lambda: fallback(["gpt"]),
        lambda: rate_limit(mock_provider([]), requests_per_minute=0),
    ],
)
def test_misuse(make):
    with pytest.raises(NolaError, match="NOLA3003"):
        make()
