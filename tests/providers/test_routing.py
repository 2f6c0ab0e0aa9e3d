import time
from collections import Counter

import pytest

from nola_core import NolaError, ProviderError, Reply, ask, gather, using
from nola_core.models.protocol import Provider
from nola_providers import constant, fallback, mock_provider, openai, round_robin, tool_calls, with_retry
from tests.support.chat import END, Blocking, either_way, piece, question, said
from tests.support.server import Response, serve

DOWN = ProviderError("down", status=503, retryable=True)


def always(answer, **options):
    return mock_provider([answer] * 300, **options)


def stock() -> int:
    """How many are left."""
    return 3


@either_way
@pytest.mark.parametrize("body", [{"error": {"message": "busy"}}, {"choices": None}])
def test_a_fault_in_a_200_moves_on(way, body):
    with serve(lambda _: body) as server:
        model = fallback([with_retry(openai("m", base_url=server.url), constant(attempts=1)), always("second")])
        with using(model=model) as receipts:
            assert way.run(ask("hello")) == "second"
    assert (len(server.requests), receipts[0].model) == (1, "scripted")


@either_way
def test_each_member_has_its_own_deadline(way):
    def late(_):
        time.sleep(2)
        return said("late")

    with serve(late) as slow, serve(lambda _: said("second")) as quick:
        model = fallback([openai("m", base_url=slow.url), openai("m", base_url=quick.url)])
        assert way.run(question(model).with_timeout(0.4)) == "second"


@pytest.mark.parametrize(
    ("item", "code"), [(Reply(stop="refusal"), "NOLA3028"), (NolaError("NOLA3008", "a miss"), "NOLA3008")]
)
def test_other_errors_do_not_move_on(item, code):
    second = always("second")
    assert Blocking().error(question(fallback([mock_provider([item]), second]))).code == code
    assert not second.requests


@pytest.mark.parametrize("team", [fallback, round_robin])
def test_members_that_lack_tools_are_passed_over(team):
    unable = with_retry(always("unable", tools=False), constant())
    model = team([unable, team([unable, always("able")])])
    assert {ask("count", [stock]).with_model(model).run() for _ in range(4)} == {"able"}
    assert Blocking().error(ask("count", [stock]).with_model(team([unable]))).code == "NOLA3019"


@either_way
def test_a_tool_loop_moves_once_and_runs_no_tool_twice(way):
    call = tool_calls(("stock", {}))
    first, second = mock_provider([call, DOWN, "afresh"]), mock_provider([call, "three"])
    with using(model=fallback([first, second])) as receipts:
        assert way.run(ask("count", [stock])) == "three"
        assert way.run(ask("count")) == "afresh"
    assert [len(turn.calls) for turn in receipts[0].turns] == [1, 1, 0]
    assert second.requests[0].transcript == first.requests[1].transcript


def test_round_robin_turns_by_ask_not_by_request():
    members = [mock_provider([tool_calls(("stock", {})), name] * 2) for name in "ab"]
    with using(model=round_robin(members)):
        assert [ask("count", [stock]).run() for _ in range(4)] == list("abab")


@either_way
def test_round_robin_is_even_at_once(way):
    model = round_robin([always(name) for name in "abc"])
    assert Counter(way.run(gather([question(model) for _ in range(300)]))) == dict.fromkeys("abc", 100)


def test_when_all_fail_the_error_lists_them():
    error = Blocking().error(question(fallback([always(DOWN), always(ProviderError("bad key", status=401))])))
    assert (error.status, error.retryable) == (503, True)
    assert "down" in error.diagnostic.detail
    assert "bad key" in error.diagnostic.detail


def test_a_retry_around_a_team_spares_members_that_said_no():
    spent = always(ProviderError("spent", status=429))
    resting = always(ProviderError("later", status=429, retryable=True, retry_after=100))
    model = with_retry(fallback([spent, resting, mock_provider([DOWN, DOWN, "ok"])]), constant(delay=0))
    assert question(model).run() == "ok"
    assert (len(spent.requests), len(resting.requests)) == (1, 1)


@either_way
def test_a_retry_around_a_team_waits_for_the_first_that_is_ready(way):
    soon, later = (ProviderError("wait", retryable=True, retry_after=wait) for wait in (0.05, 100))
    model = with_retry(fallback([mock_provider([soon, "ok"]), always(later)]), constant(attempts=2))
    assert way.run(question(model)) == "ok"


@either_way
def test_a_stream_takes_its_text_back_before_moving_on(way):
    replies = iter([Response([piece("The total is")]), Response([piece("42"), END])])
    with serve(lambda _: next(replies)) as server:
        member = with_retry(openai("m", base_url=server.url), constant(attempts=1))
        assert [event.kind for event in way.events(question(fallback([member, member])))] == ["text", "reset", "text"]


def test_a_member_that_learns_from_its_host_that_it_cannot_take_the_ask():
    class Learning(Provider):
        known = None

        def why_unsupported(self, request):
            return self.known

        async def respond(self, request, io):
            self.known = NolaError("NOLA3034", "it reads no images")
            raise self.known

    assert question(fallback([Learning(), always("second")])).run() == "second"
