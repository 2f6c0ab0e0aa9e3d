import json
import logging
import pickle
import traceback

import httpx
import pytest
from pydantic import SecretStr

from nola_core.config import discovery
from nola_providers import anthropic, constant, fallback, google, openai, with_retry
from tests.support.chat import Blocking, echo, question, said
from tests.support.server import Response, serve

KEY = "sk-planted/0123456789"
failure = Blocking().error


@pytest.fixture(autouse=True)
def trap(no_proxy_and_a_config, monkeypatch):
    """Whatever is wrongly sent toward a vendor ends at a proxy on loopback."""
    with serve(echo) as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy.url)
        yield proxy


def sent(**options):
    """The Authorization header of one request, caught before any socket."""
    seen = []
    transport = httpx.MockTransport(lambda request: seen.append(request) or httpx.Response(200, json=said("hi")))
    question(openai("m", api="chat", transport=transport, **options)).run()
    return seen[0].headers.get("Authorization")


def dotenv(folder, **values):
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in values.items()), encoding="utf-8")
    discovery.load_env(folder)


@pytest.mark.parametrize(
    ("base_url", "gets_it"),
    [
        (None, True),
        ("https://API.openai.com:443/v2", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.other.test/v1", False),
        ("https://api.openai.com:8443/v1", False),
        ("http://localhost:11434/v1", False),
    ],
)
def test_a_key_from_the_environment_goes_only_to_its_vendor(monkeypatch, base_url, gets_it):
    monkeypatch.setenv("OPENAI_API_KEY", f" {KEY}\r\n")
    assert sent(base_url=base_url) == (f"Bearer {KEY}" if gets_it else None)


def test_other_hosts_get_it_when_it_is_asked_for(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert sent(base_url="https://other.test", api_key_env="OPENAI_API_KEY") == f"Bearer {KEY}"
    monkeypatch.setenv("OPENAI_BASE_URL", "https://other.test/v1")
    assert sent() == f"Bearer {KEY}"
    assert sent(base_url="https://third.test") is None


def test_a_url_from_dotenv_never_gets_a_real_key(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serve(lambda _: Response({}, 401)) as server:
        dotenv(tmp_path, OPENAI_BASE_URL=server.url)
        assert "same place as OPENAI_BASE_URL" in failure(question(openai("m"))).hint
        for options in ({"api_key_env": "OPENAI_API_KEY"}, {"api_key": KEY}):
            assert failure(question(openai("m", **options))).code == "NOLA3003"
    assert [request.headers["Authorization"] for request in server.requests] == [None]


def test_a_url_from_dotenv_gets_a_key_from_dotenv(tmp_path):
    dotenv(tmp_path, OPENAI_BASE_URL="https://other.test", OPENAI_API_KEY=KEY)
    assert sent() == f"Bearer {KEY}"


def test_the_key_is_read_at_the_first_request(monkeypatch):
    with serve(echo) as server:
        model = openai("m", base_url=server.url, api_key_env="MY_KEY")
        assert failure(question(model)).code == "NOLA3003"
        monkeypatch.setenv("MY_KEY", KEY)
        question(model).run()
    assert [request.headers["Authorization"] for request in server.requests] == [f"Bearer {KEY}"]


def test_other_ways_to_authenticate():
    assert sent() is None
    assert sent(api_key=SecretStr(KEY)) == f"Bearer {KEY}"
    assert sent(api_key=KEY, headers={"AUTHORIZATION": "Token t"}) == "Token t"
    assert sent(base_url="https://ann:pw@other.test") == "Basic YW5uOnB3"


@pytest.mark.parametrize("key", [None, "", "  \n", f"{KEY}\nmore", f"Bearer {KEY}", f"{KEY}…"])
def test_a_bad_key_is_never_replaced_by_yours(monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-mine")
    error = failure(question(openai("m", api_key=key)))
    assert error.code == "NOLA3003"
    assert KEY not in str(error)


@pytest.mark.parametrize(
    ("make", "name"), [(openai, "OPENAI_API_KEY"), (anthropic, "ANTHROPIC_API_KEY"), (google, "GOOGLE_API_KEY")]
)
def test_a_missing_key_is_named(make, name):
    error = failure(question(make("m")))
    assert error.code == "NOLA3003"
    assert name in error.hint
    assert error.diagnostic.path.endswith("chat.py")  # Where `question` makes the ask.


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"X-Token": f"{KEY}\r\nX-More: 1"}},
        {"headers": {f"X-Token: {KEY}": ""}},
        {"headers": {"X-Count": 3}},
        {"api_key_env": KEY},
        {"base_url": ""},
        {"base_url": "localhost:11434"},
        {"base_url": f"http://ann:{KEY}@localhost:port"},
        {"base_url": "http://[::1"},
        {"base_url": "http://local host"},
        {"transport": httpx.Client},
    ],
)
def test_bad_options(options, trap):
    error = failure(question(openai("m", **{"base_url": trap.url, **options})))
    assert (error.code, trap.requests) == ("NOLA3003", [])
    assert KEY not in str(error)


def test_offline(monkeypatch, trap):
    remote = openai("m", base_url="http://model.test")
    question(remote).run()
    monkeypatch.setenv("NOLA_OFFLINE", "1")
    for model in (remote, openai("m"), openai("m", base_url="http://127.0.0.1.model.test")):
        assert "NOLA_OFFLINE" in failure(question(model)).message
    assert len(trap.requests) == 1
    assert sent(api_key=KEY)
    assert question(openai("m", base_url=f"http://localhost:{trap.port}")).run()


def repeat_headers(request):
    return str(request.headers) + request.path


@pytest.mark.parametrize("make", [openai, anthropic, google])
@pytest.mark.parametrize(
    "reply",
    [
        lambda text: Response({"error": {"message": text}}, 401),
        lambda text: Response(json.dumps([text]).replace("/", "\\/").encode(), 404),
        lambda text: Response({"error": text}),
        lambda text: Response({"choices": None, "note": text}),
        lambda text: Response(b"data: {" + text.replace("\n", " ").encode()),
        lambda text: Response(b"x" * 590 + KEY.encode(), 500),
    ],
)
def test_no_secret_is_in_an_error(make, reply, caplog):
    caplog.set_level(logging.DEBUG)
    with serve(lambda request: reply(repeat_headers(request))) as server:
        model = make("m", base_url=f"{server.url}?sig=q-s3cret", api_key=KEY, headers={"X-Token": "t0p"})
        team = fallback([with_retry(model, constant(attempts=1))] * 2)
        errors = [failure(question(team)), failure(question(team), streamed=True)]
    shown = [caplog.text, repr(model), repr(team)]
    for error in errors:
        assert error.code == "NOLA3026"
        shown += [*traceback.format_exception(error), repr(pickle.dumps(error)), repr(error.receipt)]
        while error := error.__cause__ or error.__context__:
            shown.append(repr(error))
    assert [secret for secret in ("sk-planted", "t0p", "q-s3cret") if secret in "".join(shown)] == []


def test_a_pickled_model_holds_no_key_from_the_environment(monkeypatch, trap):
    monkeypatch.setenv("MY_KEY", KEY)
    model = openai("m", base_url=trap.url, api_key_env="MY_KEY")
    question(model).run()
    assert KEY.encode() not in pickle.dumps(model)
    question(pickle.loads(pickle.dumps(model))).run()
    assert trap.requests[1].headers["Authorization"] == f"Bearer {KEY}"
