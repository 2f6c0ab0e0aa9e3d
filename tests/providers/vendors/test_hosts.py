"""The vendors' options, and what each host is sent."""

import pickle
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import nola_providers
from nola_core import NolaError, ask, using
from nola_core.redaction import MASK, mask_model_keys
from nola_providers import anthropic, cached, google, openai, typesafe
from nola_providers.vendors.hosts import HOSTS, LOCATORS
from tests.support.fakes import KEY, Calls, FakeChat, FakeDeepSeek, FakeGemini, FakeLocal, FakeMessages, FakeResponses
from tests.support.server import serve


@dataclass
class Report:
    total: int


def now():
    return "noon"


@pytest.mark.parametrize(
    ("fake", "url", "header", "value"),
    [
        (FakeResponses, "https://api.openai.com/v1/responses", "authorization", f"Bearer {KEY}"),
        (FakeChat, "https://api.openai.com/v1/chat/completions", "authorization", f"Bearer {KEY}"),
        (FakeMessages, "https://api.anthropic.com/v1/messages", "x-api-key", KEY),
        (FakeMessages, "https://api.anthropic.com/v1/messages", "anthropic-version", "2026-10-21"),
        (
            FakeGemini,
            "https://generativelanguage.googleapis.com/v1/models/gemini-4-hydrogen:generateContent",
            "x-goog-api-key",
            KEY,
        ),
    ],
)
def test_where_a_request_goes(run_once, fake, url, header, value):
    fake = fake(["done"])
    run_once(fake.model(), ask("go"))
    assert (fake.requests[0].url, fake.requests[0].headers[header]) == (url, value)


def test_azure_is_known_by_its_host_name(run_once):
    fake = FakeResponses(["done"])
    run_once(fake.model(base_url="https://shop.openai.azure.com/openai/v1", api="responses"), ask("go"))
    assert (fake.requests[0].headers["api-key"], fake.requests[0].headers.get("authorization")) == (KEY, None)


def test_versions_in_paths(run_once):
    gemini, claude = FakeGemini(["done"]), FakeMessages(["done"])
    run_once(gemini.model("models/gemini-flash-latest"), ask("go"))
    run_once(claude.model(base_url="http://localhost:8080/v1/"), ask("go"))
    assert gemini.requests[0].url.path == "/v1beta/models/gemini-flash-latest:generateContent"
    assert claude.requests[0].url.path == "/v1/messages"


def test_a_base_url_from_the_environment_is_read_at_the_first_request(run_once, monkeypatch):
    fake = FakeLocal(["done"])
    model = openai("small", transport=fake.transport)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:1234/v1")
    run_once(model, ask("go"))
    assert fake.requests[0].url == "http://localhost:1234/v1/chat/completions"


@pytest.mark.parametrize(
    ("option", "response_format", "told"),
    [(True, "json_schema", True), ("native", "json_schema", False), ("json", "json_object", True), (False, None, True)],
)
def test_structured_outputs(run_once, option, response_format, told):
    fake = FakeChat([[1, 2]], sdk=True)
    model = fake.model(base_url="http://localhost:4000", structured_outputs=option)
    assert run_once(model, ask("ids", returns=list[int])) == [1, 2]
    assert fake.bodies[0].get("response_format", {}).get("type") == response_format
    assert ("[integer,...]" in fake.system(fake.bodies[0])) == told


def test_a_model_without_tools(run_once):
    with pytest.raises(NolaError, match="NOLA3019"):
        run_once(FakeChat([]).model(tool_use=False), ask("go", [now]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: openai(""),
        lambda: openai("m", api="completions"),
        lambda: anthropic("m", api="chat"),
        lambda: google("m", temperature=0),
        lambda: google("m", params={"max_tokens": 5}),
        lambda: google("m", params={"reasoning": 5}),
        lambda: google("m", params="hot"),
        lambda: google("m", headers=["X-Name"]),
        lambda: typesafe(tool_use=True),
        lambda: nola_providers.bedrock("m", api="gemini"),
        lambda: nola_providers.ollama("m", region="eu"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(make):
    with pytest.raises(NolaError, match="NOLA3003"):
        make()


@pytest.mark.parametrize("base_url", ["localhost:8080", "http://[::1", ""])
def test_a_base_url_that_is_none(run_once, base_url):
    with pytest.raises(NolaError, match="NOLA3003"):
        run_once(FakeChat([]).model(base_url=base_url), ask("go"))


def test_a_used_model_pickles_without_its_key(run_once, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with serve(FakeLocal(["one", "two"]).handle) as server:
        model = openai("small", base_url=server.url, api_key_env="MY_KEY")
        assert run_once(model, ask("go")) == "one"
        saved = pickle.dumps(model)
        assert KEY.encode() not in saved
        assert run_once(pickle.loads(saved), ask("go")) == "two"


def test_a_cache_tells_models_apart_by_params_and_host_but_not_by_key(run_once, tmp_path):
    fake, path = FakeLocal(["plain", "warm", "elsewhere", "Ann's", "Bob's"]), tmp_path / "cache.jsonl"
    options = [{}, {"params": {"temperature": 1}}, {"base_url": "http://localhost:8081/v1"}, {"api_key": "another"}]
    options += [
        {"headers": headers} for headers in ({}, {"X-User": "ann-s3cret"}, {"X-User": "bob"}, {"x-user": "bob"})
    ]
    answers = [run_once(cached(fake.model(**each), path), ask("go")) for each in options]
    assert answers == ["plain", "warm", "elsewhere", "plain", "plain", "Ann's", "Bob's", "Bob's"]
    assert "s3cret" not in path.read_text(encoding="utf-8")


def test_the_identities_in_stored_caches_stay_as_they_are(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert openai("m").identity == "openai:m"
    assert (
        openai("m", base_url="http://localhost:8080/v1", params={"temperature": 1}).identity == "openai:m#72fc3f1cdca9"
    )


def test_a_request_can_be_shown_with_no_key_and_no_network(vendor, run_once):
    fake, requests = vendor([{"total": 3}]), []
    with using(observers=[lambda event: event.kind == "request" and requests.append(event.value)]):
        run_once(fake.model(), ask("go", [now], returns=Report))
    keyless = getattr(nola_providers, fake.vendor)(fake.name, **fake.options)
    assert keyless.request_body(requests[0]) == fake.bodies[0]


@pytest.mark.parametrize("vendor", sorted(HOSTS | LOCATORS))
def test_every_variable_that_a_key_is_read_from_is_masked_before_the_first_request(vendor, monkeypatch):
    options = {"base_url": "https://ollama.com", "region": "r", "project": "p", "resource": "r", "api": "messages"}
    host = HOSTS.get(vendor) or LOCATORS[vendor]("m", options).host
    keys = {name: f"made-up-{name.lower()}-4711" for name in host.key_envs}
    with monkeypatch.context() as patched:
        for name, key in keys.items():
            patched.setenv(name, key)
        getattr(nola_providers, vendor)("m")
    assert [mask_model_keys(key) for key in keys.values()] == [MASK] * len(keys)


def test_making_a_model_loads_no_codec_and_no_http():
    code = "import sys, nola_providers as p; p.openai('m'); p.typesafe(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.decode().split()
    assert {name for name in loaded if name.startswith(("nola_providers.", "httpx", "pydantic"))} == {
        "nola_providers.vendors"
    }


@pytest.mark.parametrize(
    ("name", "fake", "header"),
    [
        ("mistral", FakeLocal, "authorization"),
        ("vllm", FakeLocal, None),
        ("llama_cpp", FakeLocal, None),
        ("openrouter", FakeLocal, "authorization"),
        ("groq", FakeLocal, "authorization"),
        ("deepseek", FakeDeepSeek, "authorization"),
    ],
)
def test_the_configs_in_the_docs_complete_a_tool_loop(run_once, monkeypatch, name, fake, header):
    page = (Path(__file__).parents[3] / "docs" / "providers.md").read_text(encoding="utf-8")
    [block] = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "deepseek =" in block]
    for variable in re.findall(r"\w+_API_KEY", block):
        monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-other-hosts")
    fake = fake([Calls(("now", {})), {"total": 3}], sdk=True)
    monkeypatch.setattr(nola_providers, "openai", lambda *args, **kw: openai(*args, **kw, transport=fake.transport))
    exec(block, models := {})
    assert run_once(models[name], ask("go", [now], returns=Report).with_params(max_output_tokens=9)) == Report(3)
    sent = {key: value for key, value in fake.requests[0].headers.items() if key in ("api-key", "authorization")}
    assert sent == ({header: f"Bearer {KEY}" if header == "authorization" else KEY} if header else {})
