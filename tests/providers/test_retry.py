import contextlib
import pickle
import time

import pytest

from nola_core import NolaError, ProviderError
from nola_core.models.prices import Price, Usage
from nola_core.models.protocol import Attempt, Fault, Provider, Request
from nola_core.values.messages import UserMessage
from nola_providers import constant, exponential, fallback, mock_provider, openai, rate_limit, with_retry
from nola_providers.retry import report_discarded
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


def failing(name, times=9):
    model = mock_provider([ProviderError("down", retryable=True)] * times + ["ok"])
    model.name = name
    return model


class Discarding(Provider):
    """Is billed for each reply, and cannot use it."""

    name = "billed"

    async def respond(self, request, io):
        error = ProviderError("cut", retryable=True)
        report_discarded(request, Fault(self.name, error, Usage(10, 5)))
        raise error


def twice(model):
    return with_retry(model, constant(attempts=2, delay=0))


@pytest.mark.parametrize(
    ("make", "reported"),
    [
        (lambda: twice(failing("a", 1)), "a"),
        (lambda: twice(failing("a")), "a"),
        (lambda: twice(twice(failing("a"))), "a a a"),
        (lambda: fallback([twice(failing("a")), failing("b", 0)]), "a a"),
        (lambda: twice(fallback([failing("a"), failing("b", 1)])), "a b a"),
        (lambda: fallback([fallback([failing("a"), failing("b")]), failing("c")]), "a b"),
        (lambda: twice(Discarding()), "billed billed"),
        (lambda: twice(fallback([Discarding(), failing("b", 1)])), "billed b billed"),
        (lambda: twice(fallback([failing("a", 1), Discarding()])), "a billed"),
    ],
)
def test_each_fault_is_reported_once_under_its_models_name(make, reported):
    faults = []
    with contextlib.suppress(ProviderError):
        make().complete(Request((UserMessage(("hello",)),), attempt=Attempt(report_fault=faults.append)))
    assert [fault.model for fault in faults] == reported.split()
    assert all(fault.usage.input_tokens == (10 if fault.model == "billed" else 0) for fault in faults)


def test_wrappers_and_teams_know_the_prices_of_their_models():
    class Priced(Provider):
        def pricings(self):
            return [price]

    price = Price(input=1, output=2)
    assert twice(fallback([rate_limit(Priced(), 60), Discarding()])).pricings() == [price, None]
