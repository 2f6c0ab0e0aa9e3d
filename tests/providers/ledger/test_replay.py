import asyncio
import pickle

import pytest

from nola_core import LATER, Conversation, Paused, ProviderError, Reply, Retry, ask, gather, using
from nola_providers import Price, cached, fallback, journal, mock_provider, raw_text, record, replay, tool_calls
from tests.support.ledgers import LOOK, failure, lines, loop, outcome, recorded, replayed

JOKE = ask("a joke")
NUMBER = ask("a number", returns=int)


def test_a_loop_replays_and_its_tools_really_run(path, resolve):
    with using(model=record(mock_provider([LOOK, "found"]), path)) as live:
        resolve(loop({"stock": 3}))
    with using(model=replay(path)) as receipts:
        assert resolve(loop({"stock": 3})) == "found"
    (receipt,) = receipts
    assert (receipt.replayed, receipt.model, receipt.usage) == (True, "scripted", live[0].usage)
    assert receipt.turns[0].calls[0].result == {"stock": 3}
    assert receipt.fingerprint == lines(path)[0]["fingerprint"]


def test_equal_asks_take_turns_and_start_over(path):
    recorded(path, ["x", "y"], JOKE, JOKE)
    model = replay(path)
    for _ in range(2):
        with using(model=model):
            assert [JOKE.run() for _ in range(3)] == ["x", "y", "x"]


def test_equal_asks_at_once_each_keep_to_their_own_correction_and_retry(path, resolve):
    intent = NUMBER.with_retry(1)
    script = [raw_text("a"), raw_text("b"), 1, raw_text("c"), raw_text("d"), 2, raw_text("e"), 3]
    assert recorded(path, script, intent, intent, intent) == [1, 2, 3]
    with using(model=replay(path)):
        assert sorted(resolve(gather([intent] * 3))) == [1, 2, 3]


def test_recordings_are_taken_in_the_order_that_their_asks_began(path):
    waits = iter([0.02, 0.0])

    async def answer(request):
        await asyncio.sleep(wait := next(waits))
        return str(wait)

    async def both():
        return await gather([JOKE, JOKE])

    with using(model=record(mock_provider(answer), path)):
        first = asyncio.run(both())
    assert replayed(path, JOKE, JOKE) == first == ["0.02", "0.0"]


def test_tool_results_choose_among_recordings_that_begin_alike(path):
    recorded(path, [LOOK, "one", LOOK, "two"], loop(1), loop(2))
    assert replayed(path, loop(2), loop(1), loop(1), loop(3)) == ["two", "one", "one", "NOLA3008"]


def test_the_newest_finished_run_wins_and_one_cut_short_replaces_nothing(path):
    recorded(path, [LOOK, "old"], loop(1))
    recorded(path, [LOOK, "new"], loop(1))
    assert recorded(path, [LOOK, ProviderError("down")], loop(1)) == ["NOLA3026"]
    assert replayed(path, loop(1), loop(1)) == ["new", "new"]
    path.write_bytes(b"".join(path.read_bytes().splitlines(True)[at] for at in (2, 3, 4, 0, 1)))  # As after a merge.
    assert replayed(path, loop(1)) == ["new"]


def test_failures_replay(path):
    recorded(path, [7], NUMBER)
    script = [raw_text("a"), raw_text("b"), Reply("no", stop="refusal"), LOOK]
    intents = NUMBER, JOKE, loop(KeyError())
    assert recorded(path, script, *intents) == replayed(path, *intents) == ["NOLA3024", "NOLA3028", "NOLA3021"]


def test_the_same_model_name_comes_first(path):
    with using(model={name: record(mock_provider([name]), path) for name in ("default", "fast")}):
        JOKE.with_model("fast").run()
    recorded(path, ["newer"], JOKE)
    with using(model=dict.fromkeys(["default", "fast", "other"], replay(path))):
        assert [JOKE.with_model(name).run() for name in ("fast", "default", "other")] == ["fast", "newer", "newer"]


def test_a_draft_costs_no_correction_on_replay_either(path):
    assert recorded(path, [Reply("well", draft=True), raw_text("hm"), 4], NUMBER) == replayed(path, NUMBER) == [4]
    assert len({line["fingerprint"] for line in lines(path)}) == 1


def test_conversations_and_complaints_replay(path):
    def talk():
        chat = Conversation()
        return [outcome(intent.with_conversation(chat)) for intent in (loop(Retry("later")), NUMBER, JOKE)]

    with using(model=record(mock_provider([LOOK, "none", raw_text("?"), 2, "ha"]), path)):
        said = talk()
    with using(model=replay(path)):
        assert talk() == said == ["none", 2, "ha"]
        assert outcome(JOKE) == "NOLA3008"
    assert {"answer": "?"} not in [line["data"] for line in lines(path) if "shared" in line]


def test_volatile_masks_values_and_results_on_both_sides_but_not_words(path):
    def asks(day, stamp):
        return ask("on", {"when": {day: [f"at {day}", stamp]}}), loop({"at": day}), ask(f"on {day}")

    recorded(path, ["a", LOOK, "b", "c"], *asks("2027-01-02", 1798761600))
    later = asks("2028-03-04", 1835740800)
    assert replayed(path, *later, volatile=[r"\d{4}-\d\d-\d\d", r"\d{10}"]) == ["a", "b", "NOLA3008"]
    assert replayed(path, *later) == ["NOLA3008"] * 3
    with pytest.raises(Exception, match="NOLA3003"):
        replay(path, volatile=["("])


def test_a_fallback_that_changes_member_in_a_loop_leaves_a_whole_recording(path):
    first, second = mock_provider([LOOK, ProviderError("down")]), mock_provider(["found"])
    other = path.with_name("other.jsonl")
    with using(model=fallback([record(first, other), record(second, path)])):
        loop(1).run()
    assert replayed(path, loop(1)) == ["found"]
    assert lines(other)[-1]["end"] == "failed"
    assert [(line["model"], "usage" in line["response"]) for line in lines(path)] == [("scripted", True)] * 2


def test_a_turn_from_a_journal_keeps_its_price(path):
    def refund() -> str:
        return "refunded"

    def pause_and_go_on(model, runs):
        intent = ask("refund it", [refund]).with_approval(lambda name, args: LATER).with_budget(cost=1)
        with using(model=model) as receipts:
            with pytest.raises(Paused):
                intent.with_journal(runs, "key").run()
            runs.approve("key", runs.pending()[0].id)
            return intent.with_journal(runs, "key").run(), receipts[-1].cost

    live = mock_provider([tool_calls(("refund", {})), "done"], price=Price(input=1, output=2))
    answer, cost = pause_and_go_on(record(live, path), journal(path.with_name("live.db")))
    assert answer == "done" and cost > 0
    assert pause_and_go_on(replay(path), journal(path.with_name("replayed.db"))) == (answer, cost)


@pytest.mark.parametrize("wrap", [record, cached])
def test_wrappers_stream_and_object_as_their_model_does(path, wrap):
    for model in wrap(mock_provider(["a long answer"]), path), replay(path):
        with using(model=model):
            assert "".join(event.value for event in JOKE.stream() if event.kind == "text") == "a long answer"
    assert failure(wrap(mock_provider([], tools=False), path), loop(1)).code == "NOLA3019"


def test_models_pickle_small_after_use(path):
    recorded(path, ["x"] * 50, *[JOKE] * 50)
    for model in replay(path, [r"\d"]), cached(mock_provider([]), path):
        with using(model=model):
            JOKE.run()
        assert len(pickle.dumps(model)) < 1500
        with using(model=pickle.loads(pickle.dumps(model))):
            assert JOKE.run() == "x"


def test_a_miss_shows_the_difference_from_the_nearest_entry(path):
    notes = [ask("the fault in", {"note": f"Bike {n}.\nIt has fault {n}."}) for n in range(40)]
    recorded(path, lambda request: "x", *notes)
    error = failure(replay(path), ask("the faults in", {"note": "Bike 17.\nIt has fault 17."}))
    assert error.code == "NOLA3008"
    assert 'line 18 (- recorded, + now):\n  - task: "the fault in"\n  + task: "the faults in"\n' in str(error)
    assert all(step in error.hint for step in ("nola record", "--model openai:NAME", "--model ollama:NAME"))


def test_a_miss_finds_the_change_in_a_long_line_a_result_or_a_validator(path):
    recorded(path, ["x", LOOK, "y", 5], ask("on", {"text": "a" * 9000 + "old"}), loop({"stock": 3}), NUMBER)
    text = failure(replay(path), ask("on", {"text": "a" * 9000 + "new"})).diagnostic.detail
    assert 'aold"' in text and 'anew"' in text and len(text) < 400
    text = str(failure(replay(path), loop({"stock": 4})))
    assert "turn 2" in text and "- results.look.stock: 3\n  + results.look.stock: 4" in text
    path.write_bytes(path.read_bytes().replace(b'"text":"5"', b'"text":"five"'))
    assert "no longer accepted" in str(failure(replay(path), NUMBER))


def test_a_miss_of_another_ask_altogether_shows_only_the_tasks(path):
    recorded(path, [5], ask("the number of bikes", returns=int))
    detail = failure(replay(path), ask("the riders", returns=list[str])).diagnostic.detail
    assert detail.splitlines()[1:] == ['  - task: "the number of bikes"', '  + task: "the riders"']
