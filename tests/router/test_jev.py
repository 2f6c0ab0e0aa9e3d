"""Jev is a fake here, which holds each request and reply to the types of its SDK."""

import functools
import json

import httpx
import pytest
from typesafe_sdk._schemas.models import SystemOneRequest, SystemOneResponse

import nola_providers
from nola_core import Tool, using
from nola_providers import mock_provider, record, replay, tool_calls, typesafe
from nola_router import Router, is_nl_tools_configured
from tests.support.workshop import needle_reply

CANCEL = ("cancel_repair", {"repair_id": "311"})


class FakeJev:
    def __init__(self, **shares):
        self.shares, self.requests, self.questions = shares, [], []
        self.transport = httpx.MockTransport(self.answer)
        self.model = typesafe(transport=self.transport)

    def answer(self, request):
        self.requests.append(request)
        body = json.loads(request.content)
        SystemOneRequest.model_validate(body)
        ((name, question),) = body["questions"].items()
        self.questions.append({**question, "state": body["state"]})
        if not self.shares or len(question["criteria"]) > 255:
            return httpx.Response(400, json={"detail": "cannot answer that"})
        shares = {option: self.shares.get(option, 0.0) for option in question["criteria"]}
        answer = {"type": "choice", "choice": max(shares, key=shares.get), "confidence": 0.9, "probabilities": shares}
        reply = {"model": "jev-1.13.0", "answers": {name: answer}, "usage": {"input_tokens": 9, "output_tokens": 1}}
        SystemOneResponse.model_validate(reply)
        return httpx.Response(200, json=reply)


def test_jev_ranks_and_the_local_order_breaks_its_ties(shop, handle):
    jev = FakeJev(cancel_repair=0.97, none=0.03)
    router = shop.router(top_k=2, none_description="Small talk.", jev_instructions="Pick for a mechanic:")
    with using(model={"default": mock_provider([tool_calls(CANCEL)]), "jev": jev.model}):
        result = handle(router, "scrap 311, the supplier has no part")
    assert [(r.name, r.score) for r in result.ranked] == [("cancel_repair", 0.97), ("order_part", 0)]
    assert (result.ranked_by, shop.ran) == ("jev", [("cancel_repair", "311")])
    (question,) = jev.questions
    assert question["state"] == {"query": "scrap 311, the supplier has no part"}
    assert question["instructions"].startswith("Pick for a mechanic:")
    assert (question["criteria"]["none"], question["criteria"]["cancel_repair"]) == ("Small talk.", "Cancel a repair.")


def test_none_ends_the_query(shop):
    default = mock_provider([])
    with using(model={"default": default, "jev": FakeJev(none=0.8, cancel_repair=0.2).model}):
        result = shop.router(filler=lambda *_: needle_reply(CANCEL)).handle("can a heart be repaired?")
    assert (result.ranked_by, result.ranked, result.calls, default.requests) == ("jev", [], [], [])
    assert result.message == "no tool fits this query"


def test_a_tool_may_be_named_none():
    with using(model={"default": mock_provider([]), "jev": FakeJev(none=1).model}):
        assert [r.name for r in Router([Tool("none", "Clear the choice.", {}, print)]).rank("clear")] == ["none"]


def test_the_local_ranker_narrows_a_large_catalogue_first():
    tools = [Tool(f"tool_{n}", f"Do task {n}. " + "Long. " * 500, {}, print) for n in range(400)]
    jev = FakeJev(tool_399=1)
    with using(model={"default": mock_provider([]), "jev": jev.model}):
        assert Router(tools).rank("do 399")[0].name == "tool_399"
    assert len(jev.questions[0]["criteria"]) == 255
    assert len(jev.requests[0].content) < 32_000 * 3.5


def test_the_local_ranker_takes_over_if_jev_fails(shop):
    with using(model={"default": mock_provider([tool_calls(CANCEL)]), "jev": FakeJev().model}):
        result = shop.router().handle("cancel repair 311")
    assert (result.ranked_by, result.filled_by) == ("local", "fallback")
    assert "cannot answer that" in result.jev_error


def test_needles_refusal_does_not_overrule_jev(shop):
    with using(model={"default": mock_provider([tool_calls(CANCEL)]), "jev": FakeJev(cancel_repair=1).model}):
        assert shop.router(filler=lambda *_: needle_reply()).handle("scrap 311").filled_by == "fallback"


def test_jev_replays(shop, tmp_path):
    ledger = tmp_path / "ledger.jsonl"
    with using(model={"default": mock_provider([]), "jev": record(FakeJev(list_jobs=0.9).model, ledger)}):
        recorded = shop.router().rank("what's on?")
    with using(model={"default": replay(ledger), "jev": replay(ledger)}):
        assert [(r.name, r.score) for r in shop.router().rank("what's on?")] == [(r.name, r.score) for r in recorded]
    assert recorded[0].score == 0.9


@pytest.fixture
def gateway(monkeypatch):
    """Gives the models that the router makes for itself a transport, so that their requests end here."""
    jev, seen = FakeJev(cancel_repair=1), []

    def answer(request):
        seen.append((str(request.url), request.headers["authorization"], json.loads(request.content)["model"]))
        if request.url.path.endswith("systemone"):
            return jev.answer(request)
        call = {"id": "1", "type": "function", "function": {"name": CANCEL[0], "arguments": json.dumps(CANCEL[1])}}
        return httpx.Response(
            200, json={"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}
        )

    for vendor in ("openai", "typesafe"):
        offline = functools.partial(getattr(nola_providers, vendor), transport=httpx.MockTransport(answer))
        monkeypatch.setattr(nola_providers, vendor, offline)
    monkeypatch.setenv("NOLA_OFFLINE", "1")
    return seen


def test_with_no_config_the_gateway_key_turns_on_both_models(shop, gateway, monkeypatch):
    monkeypatch.setenv("AI_GATEWAY_API_KEY", " ")
    assert not is_nl_tools_configured()
    assert (shop.router().handle("cancel repair 311").calls, gateway) == ([], [])
    monkeypatch.setenv("AI_GATEWAY_API_KEY", "secret")
    assert is_nl_tools_configured()
    result = shop.router().handle("scrap 311")
    assert (result.ranked_by, result.calls[0].result) == ("jev", "cancelled 311")
    assert gateway == [
        ("https://ai-gateway.vercel.sh/typesafe/v1/systemone", "Bearer secret", "jev-latest"),
        ("https://ai-gateway.vercel.sh/v1/chat/completions", "Bearer secret", "google/gemini-3.8-flash"),
    ]


def test_a_config_keeps_the_gateway_out(shop, gateway, monkeypatch):
    monkeypatch.setenv("AI_GATEWAY_API_KEY", "secret")
    with using(model=mock_provider([tool_calls(CANCEL)])):
        assert shop.router().handle("cancel repair 311").ranked_by == "local"
    assert gateway == []
