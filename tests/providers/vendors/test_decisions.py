"""Choice, Scale and Prob, and the decision model."""

import enum
import pickle
from typing import Annotated, Literal

import httpx
import pytest
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from nola_core import Choice, NolaError, Prob, ProviderError, Scale, ask, call, slot, using
from nola_providers import constant, fallback, mock_provider, record, replay, with_retry
from tests.support.fakes import FakeChat, FakeTypesafe


class Team(enum.Enum):
    SALES = "sales"
    REPAIR = "repair"


class Flags(BaseModel):
    angry: bool


class Triage(BaseModel):
    team: Choice[Team] = Field(description="who should take it")
    urgency: Scale[Literal["low", "mid", "high"]]
    unsafe: Prob
    size: Literal[26, 28]
    flags: Flags


SHARES = {
    "team": {"repair": 0.9, "sales": 0.1},
    "urgency": [0, 0.5, 0.5],
    "unsafe": 0.93,
    "size": {"28": 1},
    "flags.angry": 0.4,
}
TRIAGE = Triage(
    team=Choice(Team.REPAIR, {Team.SALES: 0.1, Team.REPAIR: 0.9}, 0.8),
    urgency=Scale(1.5, {"low": 0, "mid": 0.5, "high": 0.5}, 0.4),
    unsafe=0.93,
    size=28,
    flags=Flags(angry=False),
)


def test_an_object_of_decisions_takes_one_request(run):
    fake = FakeTypesafe([SHARES], sdk=True)
    assert run(fake.model(), ask("sort", {"ticket": "No brakes!"}, returns=Triage)) == TRIAGE
    [body] = fake.bodies
    assert body["state"] == {"ticket": "No brakes!"}
    assert body["questions"]["urgency"]["criteria"] == ["low", "mid", "high"]
    assert body["questions"]["team"]["instructions"] == "sort `ticket`\nDecide `team`.\nwho should take it"
    assert "No brakes" not in str(body["questions"])
    assert run.receipts[0].model == "jev-1.13.0"


@pytest.mark.parametrize(
    ("kind", "shares", "expected"),
    [
        (bool, 0.51, True),
        (Prob, 0.25, 0.25),
        (Team, {"sales": 1}, Team.SALES),
        (Literal["a"] | Literal["b"], {"b": 1}, "b"),
        (Choice[Literal[1, 2]], {"2": 1}, Choice(2, {1: 0, 2: 1}, 0.8)),
    ],
)
def test_a_lone_decision(run_once, kind, shares, expected):
    assert run_once(FakeTypesafe([{"value": shares}], sdk=True).model(), ask("well?", returns=kind)) == expected


def test_a_call_intent(run_once):
    def assign(team: Team):
        return team

    assert run_once(FakeTypesafe([{"team": {"sales": 1}}]).model(), call(assign, slot("who", Team))) is Team.SALES


def test_options_can_say_when_they_apply_also_through_the_gateway(run_once, monkeypatch):
    monkeypatch.setenv("AI_GATEWAY_API_KEY", "gateway-key")
    options = {f"tool{number}": f"does {number}" for number in range(254)} | {"title": None}
    fake = FakeTypesafe([{"value": {"tool7": 1}}, {"value": {"a": 1}}], sdk=True)
    model = fake.model(base_url="https://ai-gateway.vercel.sh/typesafe")
    assert run_once(model, ask("which?", returns=Choice.of(options))).value == "tool7"
    run_once(model, ask("which?", returns=Choice[Annotated[Literal["a"], "when a"] | Literal["b"]]))
    assert [body["questions"]["value"]["criteria"] for body in fake.bodies] == [options, {"a": "when a", "b": None}]
    assert fake.requests[0].url == "https://ai-gateway.vercel.sh/typesafe/v1/systemone"


def test_two_scales_that_differ_only_in_order_are_not_mixed_up(run_once):
    fake = FakeTypesafe(lambda body: {"value": [1, 0]})
    up, down = Scale[Literal["low", "high"]], Scale[Literal["high", "low"]]
    assert [run_once(fake.model(), ask("how", returns=kind)).probabilities["low"] for kind in (up, down)] == [1, 0]


class Mixed(BaseModel):
    unsafe: Prob
    why: str


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (str, "NOLA3018"),
        (int, "NOLA3018"),
        (list[Team], "NOLA3018"),
        (bool | None, "NOLA3018"),
        (Mixed, "NOLA3018.*`why`"),
        (Choice.of(dict.fromkeys(map(str, range(256)))), "NOLA3032.*255"),
        (Scale[Literal[tuple("abcdefghijk")]], "NOLA3032.*10"),
    ],
)
def test_other_types_are_refused_before_a_request(run_once, kind, words):
    fake = FakeTypesafe([])
    with pytest.raises(NolaError, match=words):
        run_once(fake.model(), ask("well?", returns=kind))
    assert fake.requests == []


def test_a_fallback_gives_each_ask_to_the_model_that_can_take_it(run_once):
    writer, decider = FakeChat([7]), FakeTypesafe([{"value": 0.5}])
    with pytest.raises(NolaError, match="NOLA3018"):
        run_once(writer.model(), ask("well?", returns=Prob))
    assert run_once(fallback([writer.model(), decider.model()]), ask("well?", returns=Prob)) == 0.5
    assert run_once(fallback([decider.model(), writer.model()]), ask("n", returns=int)) == 7


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (httpx.Response(200, json={"answers": {"value": {"type": "refusal"}}}), "NOLA3028"),
        (httpx.Response(200, json={"answers": {}}), "NOLA3026"),
        (httpx.Response(200, json={"answers": {"value": {"type": "choice", "choice": "other"}}}), "NOLA3026"),
        (httpx.Response(422, json={"detail": [{"loc": ["state"], "msg": "too long"}]}), "422.*too long"),
    ],
)
def test_faults(run_once, response, words):
    model = with_retry(FakeTypesafe([response]).model(), constant(attempts=1))
    with pytest.raises(NolaError if words == "NOLA3028" else ProviderError, match=words):
        run_once(model, ask("which?", returns=Team))


def test_decisions_are_recorded_mocked_saved_and_shown(run_once, tmp_path):
    intent, path = ask("sort", returns=Triage), tmp_path / "ledger.jsonl"
    run_once(record(FakeTypesafe([SHARES]).model(), path), intent)
    assert run_once(replay(path), intent) == TRIAGE
    assert Triage.model_validate_json(TRIAGE.model_dump_json()) == pickle.loads(pickle.dumps(TRIAGE)) == TRIAGE
    assert pickle.loads(pickle.dumps(Choice[Team])) == Choice[Team]
    mock = mock_provider([TRIAGE, TRIAGE.team, "noted"])
    with using(model=mock):
        assert (intent.run(), ask("who", returns=Choice[Team]).run()) == (TRIAGE, TRIAGE.team)
        ask("explain", {"team": TRIAGE.team}).run()
    assert '"repair": 0.9' in mock.requests[2].prompt


def test_values_out_of_range_and_types_without_options():
    for kind, value in [(Prob, 1.1), (Choice[Team], {"value": "other", "probabilities": {}, "confidence": 1})]:
        with pytest.raises(ValidationError):
            TypeAdapter(kind).validate_python(value)
    for make in (lambda: Choice[int], lambda: Choice.of({}), lambda: Choice[Literal[1, "1"]]):
        with pytest.raises(NolaError, match="NOLA2002"):
            make()
    with pytest.raises(NolaError, match="NOLA2002"), using(model=mock_provider([])):
        ask("which?", returns=Choice).run()
