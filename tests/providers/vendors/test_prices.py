"""What a reply costs, against genai-prices' own reading of the same reply."""

from decimal import Decimal

import genai_prices
import httpx
import pytest

import nola_providers
from nola_core import NolaError, ask
from nola_providers import Price
from tests.support.fakes import KEY, FakeLocal, FakeOllama, FakeResponses

DETAILS = {"cached_tokens": 4000, "cache_write_tokens": 2500}
CHAT = {
    "choices": [{"finish_reason": "stop", "message": {"content": "yes"}}],
    "usage": {"prompt_tokens": 9000, "completion_tokens": 700, "prompt_tokens_details": DETAILS},
}
CHAT_READS = CHAT | {"usage": CHAT["usage"] | {"prompt_tokens_details": {"cached_tokens": 4000}}}
XAI = CHAT | {
    "usage": CHAT_READS["usage"] | {"total_tokens": 10_000, "completion_tokens_details": {"reasoning_tokens": 300}}
}
RESPONSES = {
    "output": [{"type": "message", "content": [{"type": "output_text", "text": "yes"}]}],
    "usage": {"input_tokens": 9000, "output_tokens": 700, "input_tokens_details": DETAILS},
}
MESSAGES = {
    "content": [{"type": "text", "text": "yes"}],
    "usage": {
        "input_tokens": 90,
        "output_tokens": 700,
        "cache_read_input_tokens": 4000,
        "cache_creation_input_tokens": 2500,
    },
}
GEMINI = {
    "candidates": [{"content": {"parts": [{"text": "yes"}]}}],
    "usageMetadata": {
        **{"promptTokenCount": 9000, "cachedContentTokenCount": 4000, "toolUsePromptTokenCount": 150},
        **{"candidatesTokenCount": 700, "thoughtsTokenCount": 300},
    },
}
DECISION = {"answers": {"value": {"noul": 0.9}}, "usage": {"input_tokens": 9000, "output_tokens": 7}}


def at(host):
    return {"base_url": f"https://{host}/v1"}


@pytest.mark.parametrize(
    ("vendor", "name", "options", "reply", "provider", "flavor"),
    [
        ("openai", "gpt-6.2-sol", {}, RESPONSES, "openai", "responses"),
        ("openai", "gpt-6.2-sol", {"api": "chat"}, CHAT, "openai", "chat"),
        ("anthropic", "claude-sonnet-5-6", {}, MESSAGES, "anthropic", "default"),
        ("google", "gemini-4-hydrogen", {}, GEMINI, "google", "default"),
        ("typesafe", "jev-latest", {}, DECISION, "typesafe", "default"),
        ("bedrock", "anthropic.claude-sonnet-5-6", {"region": "us-east-1"}, MESSAGES, "aws", "anthropic"),
        ("vertex", "gemini-4-hydrogen", {"project": "p"}, GEMINI, "google", "default"),
        ("vertex", "claude-sonnet-5-6", {"project": "p"}, MESSAGES, "google", "anthropic"),
        ("azure", "gpt-6.2-sol", {"resource": "r"}, RESPONSES, "azure", "responses"),
        ("azure", "claude-sonnet-5-6", {"resource": "r"}, MESSAGES, "azure", "anthropic"),
        ("openai", "openai/gpt-oss-120b", at("api.groq.com/openai"), CHAT_READS, "groq", "default"),
        ("openai", "mistral-large-latest", at("api.mistral.ai"), CHAT_READS, "mistral", "default"),
        ("openai", "anthropic/claude-sonnet-4.5", at("openrouter.ai/api"), CHAT, "openrouter", "chat"),
        ("openai", "deepseek-flash", at("api.deepseek.com"), CHAT_READS, "deepseek", "chat"),
        ("openai", "grok-4", at("api.x.ai"), XAI, "x-ai", "chat"),
    ],
)
def test_a_cost_agrees_with_genai_prices(run_once, vendor, name, options, reply, provider, flavor):
    reply = reply | {"model": name, "modelVersion": name}
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=reply))
    model = getattr(nola_providers, vendor)(name, api_key=KEY, transport=transport, **options)
    run_once(model, ask("well?", returns=bool if vendor == "typesafe" else str))
    theirs = genai_prices.extract_usage(reply, provider_id=provider, api_flavor=flavor).calc_price()
    assert run_once.receipts[0].cost == theirs.total_price > 0


def cost(run_once, model):
    run_once(model, ask("go"))
    return run_once.receipts[0].cost


def test_a_deployment_is_priced_as_the_model_that_answered(run_once):
    fake = FakeResponses(lambda body: httpx.Response(200, json=RESPONSES | {"model": "gpt-6.2-sol"}))
    costs = [
        cost(run_once, nola_providers.azure(name, resource="r", api_key=KEY, transport=fake.transport))
        for name in ("front-desk", "gpt-6.2-sol")
    ]
    assert costs[0] == costs[1] > 0


def test_a_model_is_priced_as_it_was_asked_for_if_the_table_lacks_its_dated_name(run_once):
    assert cost(run_once, FakeResponses(["done"]).model()) > 0


def test_only_a_local_ollama_is_free_and_an_unknown_price_is_never_zero(run_once):
    ollama = FakeOllama(lambda body: "done")
    assert cost(run_once, ollama.model()) == 0
    assert cost(run_once, ollama.model("gpt-oss:120b-cloud")) is None
    assert cost(run_once, ollama.model(base_url="https://llm.example")) is None
    assert cost(run_once, FakeLocal(["done"]).model("gpt-4o")) is None


def test_a_price_of_ones_own(run_once):
    model = FakeLocal(["done"]).model(price=Price(input=2, output=10, cached="0.5"))
    assert cost(run_once, model) == Decimal(60 * 2 + 40 * 0.5 + 30 * 10) / 10**6
    with pytest.raises(NolaError, match="NOLA3003"):
        FakeLocal([]).model(price=2)
