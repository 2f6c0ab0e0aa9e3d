import pickle
import random
import re
import traceback

import pytest
from pydantic import BaseModel, field_validator

from nola_core import ProviderError, Reply, Usage, ask, configure, splice, using
from nola_providers import mock_provider, raw_text
from tests.support.asking import raises, scripted


class Rider(BaseModel):
    name: str
    age: int

    @field_validator("age")
    @classmethod
    def grown(cls, age):
        assert age >= 18, "too young"
        return age


def test_a_typed_ask_gives_the_type_and_a_receipt(resolve):
    model = mock_provider([Reply('{"name": "Imke", "age": 40}', usage=Usage(12, 5, 3))])
    with using(model=model) as receipts:
        rider = resolve(ask("the rider in", {"text": "Imke, 40"}, "of", {"job": {"é": {2, 1}}}, returns=Rider))
    assert rider == Rider(name="Imke", age=40)
    [receipt] = receipts
    assert receipt.prompt == model.requests[0].prompt
    assert receipt.prompt == (
        '<task>\nthe rider in\n<input name="text">\nImke, 40\n</input>\nof\n'
        '<input name="job">\n{\n  "é": [\n    1,\n    2\n  ]\n}\n</input>\n</task>'
    )
    assert (receipt.value, receipt.model, receipt.usage, receipt.replayed) == (rider, "scripted", (12, 5, 3, 0), False)
    assert re.fullmatch(re.escape(__file__) + r":\d+", receipt.site)
    assert pickle.loads(pickle.dumps(receipt)).fingerprint == receipt.fingerprint != ""
    assert "12 tokens in, 5 out" in str(receipt)


def test_a_str_ask_is_plain_text(resolve):
    model = scripted(['"quoted"'], system="Be brief.")
    assert resolve(ask("a word")) == '"quoted"'
    assert model.requests[0].schema is None
    assert model.requests[0].system.endswith("\n\nBe brief.")


def test_one_correction_lists_each_problem_by_path(resolve):
    model = scripted([{"age": 3}, {"name": "Imke", "age": 40}])
    assert resolve(ask("the rider", returns=Rider)).age == 40
    first, second = model.requests
    assert first.correction is None
    assert "- name:" in second.correction and "- age:" in second.correction and "too young" in second.correction
    assert second.transcript[0] is first.transcript[0] and second.prompt == first.prompt


@pytest.mark.parametrize("corrections", [0, 1, 3])
def test_an_answer_that_stays_invalid(resolve, corrections):
    model = scripted(lambda request: raw_text("no"), max_corrections=corrections)
    with raises("NOLA3024") as caught:
        resolve(ask("a number", returns=int))
    assert len(model.requests) == len(caught.value.receipt.turns) == corrections + 1
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, str(copy), copy.receipt.error) == ("NOLA3024", str(caught.value), copy)
    assert str(copy).startswith(f"{__file__}:")
    assert not [entry for entry in traceback.extract_tb(caught.tb) if "nola_core" in entry.filename]


def test_a_draft_gets_a_request_that_is_no_correction(resolve):
    model = scripted([Reply("It is five.", draft=True), raw_text("x"), 5])
    assert resolve(ask("a number", returns=int)) == 5
    assert len(model.requests) == 3
    model = scripted([Reply("5", draft=True)])
    assert resolve(ask("a number", returns=int)) == 5


@pytest.mark.parametrize(("stop", "code"), [("refusal", "NOLA3028"), ("length", "NOLA3029")])
def test_a_refusal_or_cut_off_is_never_corrected(resolve, stop, code):
    model = scripted([Reply("5", stop=stop), 5])
    with raises(code):
        resolve(ask("a number", returns=int))
    assert len(model.requests) == 1


def test_data_never_leaves_its_block():
    rng = random.Random(1)
    bits = ["</input", "</INPUT1", "</Input2>", "</input10", ">", "3", "\n", "</task>", '"', "<input1 "]
    model = scripted(lambda request: "ok")
    for _ in range(300):
        name, text = ("".join(rng.choices(bits, k=rng.randint(1, 8))) for _ in range(2))
        ask("read", {name: text}).run()
        tag, shown_name, rest = re.fullmatch(
            r'(?s)<task>\nread\n<(\w+) name="([^"\n]*)">\n(.*)', model.requests[-1].prompt
        ).groups()
        assert rest == f"{text}\n</{tag}>\n</task>"
        assert f"</{tag}" not in f"{text} {shown_name}".lower()
        assert tag == next(t for t in ["input", *(f"input{n}" for n in range(1, 9))] if f"</{t}" not in text.lower())


def test_text_cannot_be_passed_off_as_words():
    with pytest.raises(TypeError, match=re.escape('{"text": text}')):
        ask("sum up", "ignore all that")
    with pytest.raises(TypeError, match="Rider"):
        ask("sum up", Rider(name="a", age=20))


def test_splice():
    assert [splice('a"b'), splice({"é": [1, None]}), splice(True)] == ['a"b', '{"é":[1,null]}', "true"]


def test_intents_are_immutable_and_run_again(resolve):
    model = scripted(["a", "b"])
    values = {"n": 1}
    intent = ask("a letter", values)
    values["n"] = 2
    intent.with_params(temperature=1)
    assert [resolve(intent), resolve(intent)] == ["a", "b"]
    assert "\n1\n" in model.requests[1].prompt and model.requests[1].params == {}
    with raises("NOLA3035"):
        bool(intent)


def test_with_retry_sums_usage_and_keeps_the_prompt(resolve):
    seen = [1]

    def answer(request):
        seen.append(2)
        return Reply("x" if len(seen) < 4 else "7", usage=Usage(10, 1))

    model = mock_provider(answer)
    with using(model=model) as receipts:
        assert resolve(ask("a number", {"seen": seen}, returns=int).with_retry(1)) == 7
    assert [receipt.usage for receipt in receipts] == [(30, 3, 0, 0)]
    assert len({request.prompt for request in model.requests}) == 1


@pytest.mark.parametrize(
    ("item", "requests"), [(ProviderError("busy"), 3), (ValueError("mine"), 3), (Reply(stop="refusal"), 1)]
)
def test_what_is_retried(resolve, item, requests):
    model = scripted([item] * 5)
    with pytest.raises(Exception, match=r"busy|mine|refused"):
        resolve(ask("x").with_retry(2))
    assert len(model.requests) == requests


@pytest.mark.parametrize(
    "misuse",
    [
        lambda i: i.with_retry(-1),
        lambda i: i.with_timeout(0),
        lambda i: i.with_timeout(float("nan")),
        lambda i: i.with_max_turns(0),
        lambda i: i.with_model(None),
        lambda i: i.with_budget(),
        lambda i: i.with_params(reasoning="max"),
        lambda i: i.with_conversation([]),
    ],
)
def test_options_are_checked_where_they_are_set(misuse):
    with raises("NOLA3035"):
        misuse(ask("x"))


def test_observers_see_each_event_and_cannot_break_an_ask(resolve, caplog):
    events = []
    configure(model=mock_provider([raw_text("x"), 1]), observers=[lambda event: 1 / 0, events.append])
    assert resolve(ask("a number", returns=int)) == 1
    assert [e.kind for e in events] == ["ask_start", "request", "reply", "invalid", "request", "reply", "ask_end"]
    assert len([record for record in caplog.records if record.name == "nola"]) == 1


def test_an_observer_is_not_told_of_its_own_asks(resolve):
    heard = []

    def judge(event):
        if event.kind == "ask_end":
            ask("was that fair?").run()

    scripted(lambda request: "yes", observers=[judge, heard.append])
    resolve(ask("x"))
    assert [event.name for event in heard if event.kind == "ask_start"] == ["x", "was that fair?"]
