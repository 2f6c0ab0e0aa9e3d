"""Ollama never cuts a prompt in silence. tests/test_live_ollama.py runs the same against a real one."""

import json
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import httpx
import pytest
from pydantic import Field

from nola_core import ContextOverflow, File, Image, NolaError, ProviderError, ask
from nola_providers import fallback, mock_provider, ollama, openai
from tests.support.fakes import INPUT, OUTPUT, Calls, FakeLocal, FakeOllama, FakeResponses, Say

PNG = b"\x89PNG\r\n\x1a\n picture"


def small(script, window=256, largest_window=32768, parameters="", **fields):
    fake = FakeOllama(script, sdk=True)
    vars(fake).update(window=window, largest_window=largest_window, parameters=parameters, **fields)
    return fake


def windows(fake):
    return [body.get("options", {}).get("num_ctx") for body in fake.bodies]


def about(words, word="word "):
    return ask("the gist of", {"text": word * words})


def test_the_window_grows_to_fit_and_then_stays(run):
    fake = small(["short", "long", "short again"])
    model = fake.model()
    assert [run(model, about(words)) for words in (10, 5000, 10)] == ["short", "long", "short again"]
    assert windows(fake) == [None, None, 16384, 16384]


def test_an_estimate_that_is_too_low_is_doubled(run_once):
    fake = small(["done"], largest_window=131072)
    assert run_once(fake.model(), about(20_000, "1 ")) == "done"
    assert windows(fake) == [None, 16384, 32768]


def test_past_the_largest_window_it_is_an_error_and_a_fallback_moves_on(run):
    fake = small([], largest_window=8192)
    with pytest.raises(ContextOverflow, match="8,192 tokens"):
        run(fake.model(), about(9000))
    assert windows(fake) == [None]  # It was not loaded with a larger window for nothing.
    assert run(fallback([fake.model(), mock_provider(["done"])]), about(9000)) == "done"


def test_a_window_that_the_user_sets_is_kept(run_once):
    fake = small([])
    with pytest.raises(ContextOverflow, match="512 tokens"):
        run_once(fake.model(params={"provider_options": {"options": {"num_ctx": 512}}}), about(600))
    assert windows(fake) == [512]


def test_a_reply_that_fills_the_window_is_asked_for_again_once_and_counted(run):
    fake = small([Say("The bill", stop="length"), "The bill is 12."])
    assert run(fake.model(), ask("go")) == "The bill is 12."
    assert windows(fake) == [None, 4096]
    assert run.receipts[0].usage[:2] == (2 * INPUT, 2 * OUTPUT)
    endless = small(lambda body: Say("and on", stop="length"))
    with pytest.raises(ContextOverflow, match="the reply filled"):
        run(endless.model(), ask("go"))
    assert len(endless.bodies) == 2


@pytest.mark.parametrize(
    ("params", "parameters"), [({"max_output_tokens": OUTPUT}, ""), ({}, f"num_predict   {OUTPUT}")]
)
def test_a_reply_that_reaches_its_cap_is_cut_off(run_once, params, parameters):
    fake = small([Say("The bill", stop="length")], parameters=parameters)
    with pytest.raises(NolaError, match="NOLA3029"):
        run_once(fake.model(params=params), ask("go"))


@dataclass
class Place:
    town: str
    floor: Annotated[int, Field(ge=-2)] = 0


def test_a_tool_reaches_the_model_whole(run_once):
    def move(start: Place, end: Place, kind: Literal["van"], day: date, boxes: dict[str, int]):
        return start, end

    fake = small(["done"])
    run_once(fake.model(), ask("go", [move]))
    fields = fake.tools(fake.bodies[0])["move"]["properties"]
    assert fields["start"] == fields["end"]
    assert fields["end"]["properties"]["floor"]["description"] == "(default: 0; minimum: -2)"
    assert fields["kind"]["enum"] == ["van"]
    assert "date" in fields["day"]["description"] and "integer" in fields["boxes"]["description"]


def test_a_call_that_ollama_dropped_is_corrected_with_the_tools_still_offered(run):
    def now():
        return "noon"

    dropped = {"message": {"content": ""}, "done": True, "done_reason": "stop", "eval_count": 20}
    fake = small([httpx.Response(200, json=dropped), Calls(("now", {})), Say("12")])
    assert run(fake.model(), ask("the hour", [now], returns=int)) == 12
    assert "tools" in fake.bodies[1] and "The tools include now" in fake.bodies[1]["messages"][-1]["content"]
    assert "of this type" in fake.system(fake.bodies[1])  # It may answer this time, so it must know how.


def test_images_go_only_to_a_model_that_reads_them(run_once):
    intent = ask("describe", {"photo": Image(PNG)})
    sighted, blind = small(["a bike"]), small([], capabilities=("completion",))
    assert run_once(sighted.model(), intent) == "a bike"
    assert len(sighted.bodies[0]["messages"][-1]["images"]) == 1
    with pytest.raises(NolaError, match="NOLA3034"):
        run_once(blind.model(), intent)
    assert run_once(fallback([blind.model(), mock_provider(["a bike"])]), intent) == "a bike"
    for value in (File(b"%PDF-1.7 paper"), Image("https://example.com/a.png")):
        with pytest.raises(NolaError, match="NOLA3034"):
            run_once(sighted.model(), ask("read", {"it": value}))
    assert (len(sighted.bodies), blind.bodies) == (1, [])


@pytest.mark.parametrize(("capability", "think", "dropped"), [("thinking", "low", ()), ("tools", None, ("reasoning",))])
def test_reasoning_goes_only_to_a_model_that_thinks(run_once, capability, think, dropped):
    fake = small(["done"], capabilities=(capability,))
    run_once(fake.model(), ask("go").with_params(reasoning="low"))
    assert (fake.bodies[0].get("think"), run_once.receipts[0].turns[0].dropped_params) == (think, dropped)


def test_a_missing_model_says_how_to_get_it(run):
    fake = small([httpx.Response(404, json={"error": "model 'qwen3:8b' not found"})])
    with pytest.raises(ProviderError, match="ollama pull qwen3:8b"):
        run(fake.model(), ask("go"))


@pytest.mark.parametrize(
    ("value", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        (":18841", "http://127.0.0.1:18841"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (' "box:1234/" ', "http://box:1234"),
        ("::1", "http://[::1]:11434"),
        ("[::1]:99", "http://[::1]:99"),
        ("https://box.example/llm/v1/", "https://box.example/llm"),
        ("ollama.com", "https://ollama.com"),
    ],
)
def test_ollama_host(run_once, monkeypatch, value, url):
    monkeypatch.setenv("OLLAMA_HOST", value)
    monkeypatch.setenv("OLLAMA_API_KEY", "only-for-ollama-com")
    fake = FakeOllama(["done"])
    fake.path = ".*"
    run_once(ollama("m", transport=fake.transport), ask("go"))
    assert fake.requests[0].url == f"{url}/api/chat"
    assert ("authorization" in fake.requests[0].headers) == (value == "ollama.com")


def compatible(native, copy, url="http://localhost:8080/v1", **options):
    """Ollama's copy of OpenAI's API, which answers whatever it had to cut."""

    def handle(request):
        if request.url.path.startswith("/api/"):
            return native.transport.handle_request(request) if native else httpx.Response(404)
        reply = json.loads(copy.transport.handle_request(request).read())
        return httpx.Response(200, json=reply | ({"system_fingerprint": "fp_ollama"} if "choices" in reply else {}))

    return openai("m", base_url=url, transport=httpx.MockTransport(handle), **options)


@pytest.mark.parametrize("native", [small(lambda body: "."), None], ids=["direct", "behind a proxy"])
def test_through_openai_a_cut_prompt_is_an_error(run_once, native):
    model = compatible(native, FakeLocal(lambda body: "invented"))
    assert run_once(model, about(10)) == "invented"
    with pytest.raises(ContextOverflow, match=r'use ollama\("m"\)'):
        run_once(model, about(300))
    assert run_once.receipts[0].usage.input_tokens == INPUT


def test_through_responses_it_is_known_by_its_port(run_once):
    model = compatible(small([]), FakeResponses(["invented"]), "http://localhost:11434/v1", api="responses")
    with pytest.raises(ContextOverflow):
        run_once(model, about(300))
