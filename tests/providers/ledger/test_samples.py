"""When `cached` gives an equal ask another answer, and when the same."""

import os
import shutil
import stat
from collections import OrderedDict

import pytest
from pydantic import create_model

from nola_core import ProviderError, ReplayMiss, ask, call, gather, infer, slot, using
from nola_providers import cached, fallback, mock_provider, raw_text, replay
from nola_providers.ledger import indexing, reading
from nola_providers.ledger.caching import Cached
from nola_providers.ledger.samples import REPEAT
from tests.support.ledgers import LOOK, failure, lines, loop, recorded, replayed

VOTE = ask("a vote", returns=int)


def through_cache(path, script, *intents):
    return recorded(path, script, *intents, wrap=cached)


def test_five_votes_are_five_and_later_runs_pay_only_for_more(path):
    assert sorted(*through_cache(path, [1, 2, 3], gather([VOTE] * 3))) == [1, 2, 3]
    assert sorted(*through_cache(path, [4, 5], gather([VOTE] * 5))) == [1, 2, 3, 4, 5]
    five = gather([VOTE] * 5, limit=1)
    first, second, alone, again = through_cache(path, [], five, five, VOTE, VOTE)
    assert first == second == replayed(path, five)[0] and alone == again == first[0]
    recorded(path, [9], VOTE)
    assert replayed(path, five) == [[9] * 5]


def test_equal_asks_that_record_wrote_serve_as_samples(path):
    recorded(path, [1, 2], VOTE, VOTE)
    assert through_cache(path, [3], gather([VOTE] * 3, limit=1)) == [[1, 2, 3]]


def test_votes_with_tools_stay_apart(path):
    votes = gather([loop(1)] * 2, limit=1)
    assert through_cache(path, [LOOK, "a", LOOK, "b"], votes) == through_cache(path, [], votes) == [["a", "b"]]


def test_a_temperature_counts_within_the_block(path):
    warm, cold = VOTE.with_params(temperature=0.7), VOTE.with_params(temperature=0)
    assert through_cache(path, [1, 2, 3], warm, gather([warm]), cold, cold) == [1, [2], 3, 3]
    assert through_cache(path, [4], warm, warm, warm) == [1, 2, 4]


def test_a_temperature_on_the_model_counts_too(path):
    model = mock_provider([1, 2])
    model.params = {"temperature": 1}
    with using(model=cached(fallback([model]), path)):
        assert [VOTE.run(), VOTE.run()] == [1, 2]


def test_a_retry_asks_again_and_a_rerun_pays_nothing(path):
    def even(number):
        if number % 2:
            raise ValueError("odd")
        return number

    @infer
    def checked():
        return even(VOTE.run())

    intents = checked().with_retry(2), call(even, slot("a number", int)).with_retry(2)
    assert through_cache(path, [1, 3, 4, {"number": 5}, {"number": 6}], *intents) == [4, 6]
    assert through_cache(path, [], *intents) == replayed(path, *intents) == [4, 6]


def test_an_attempt_that_failed_does_not_use_up_its_sample(path):
    votes = gather([VOTE.with_retry(2)] * 2, limit=1)
    script = [raw_text("a"), raw_text("b"), 1, ProviderError("down"), 2]
    assert through_cache(path, script, votes) == through_cache(path, [], votes) == [[1, 2]]


def test_repeats_have_their_own_answers_in_any_order_and_can_be_read_offline(path):
    def repeat(number, model):
        votes = gather([VOTE.with_params(temperature=1)] * 2, limit=1)
        return votes._with(intent_state={REPEAT: number}).with_model(model).run()

    live = cached(mock_provider([1, 2, 3, 4]), path)
    assert [repeat(0, live), repeat(1, live)] == [[1, 2], [3, 4]]
    offline = Cached(mock_provider([]), path, miss_hint="run it live")
    assert [repeat(1, offline), repeat(0, offline)] == [[3, 4], [1, 2]]
    with pytest.raises(ReplayMiss, match="run it live"):
        repeat(2, offline)
    assert len(lines(path)) == 4


def typed(*fields):
    inner = create_model("Inner", **dict.fromkeys(fields, (int, ...)))
    return ask("solve", returns=list[inner] | None)


def queue(*names):
    return OrderedDict.fromkeys(names, 1)


@pytest.mark.parametrize(
    ("intent", "script"),
    [
        (typed, [None]),
        (lambda *names: ask("first in", {"a": [queue(*names)]}), ["x"]),
        (lambda *n: loop(queue(*n)), [LOOK, "x"]),
    ],
)
def test_another_order_is_another_ask(path, intent, script):
    (answer,) = through_cache(path, script, intent("a", "b"))
    assert "in another order" in str(failure(replay(path), intent("b", "a")))
    through_cache(path, script[-1:], intent("b", "a"))
    assert len({line["order"] for line in lines(path) if "end" in line}) == 2
    assert through_cache(path, [], intent("a", "b"), intent("b", "a")) == [answer, answer]


def test_version_1_answers_for_any_order_until_it_is_recorded_again(path):
    recorded(path, [[]], typed("a", "b"))
    path.write_bytes(path.read_bytes().replace(b'"v":2', b'"v":1').replace(b'"order"', b'"unknown"'))
    assert replayed(path, typed("a", "b"), typed("b", "a")) == [[], []]
    recorded(path, [None], typed("a", "b"))
    assert replayed(path, typed("a", "b"), typed("b", "a")) == [None, "NOLA3008"]


def test_the_order_of_a_plain_dict_does_not_count(path):
    recorded(path, ["x"], ask("on", {"a": {"x": queue("a", "b"), "y": queue("b", "a")}}))
    assert replayed(path, ask("on", {"a": {"y": queue("b", "a"), "x": queue("a", "b")}})) == ["x"]


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize(("before", "after"), [(None, 0o600), (0o644, 0o600), (0o660, 0o660)])
def test_the_file_is_private_unless_it_was_opened_to_a_group(path, before, after):
    if before:
        path.touch()
        path.chmod(before)
    through_cache(path, [1], VOTE)
    assert stat.S_IMODE(path.stat().st_mode) == after


def test_many_files_in_turn_are_each_read_once(path, monkeypatch):
    through_cache(path, [1], VOTE)
    copies = [shutil.copy(path, path.with_name(f"{number}.jsonl")) for number in range(100)]
    scans = []
    monkeypatch.setattr(indexing, "scan", lambda *args: scans.append(args[1]) or reading.scan(*args))
    assert [VOTE.with_model(cached(mock_provider([]), copy)).run() for copy in copies * 2] == [1] * 200
    assert scans == copies
