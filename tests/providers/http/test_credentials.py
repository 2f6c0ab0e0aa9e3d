"""Credentials that change with each request: a function as `api_key`, and `auth=`."""

import asyncio
import hashlib
import itertools
import logging
import threading
import traceback

import httpx
import pytest

from nola_core import ask, gather, using
from nola_providers import anthropic, constant, openai, with_retry
from tests.support.chat import Awaited, Blocking, echo, either_way, piece, question, said
from tests.support.server import Raw, Response, serve

TOKEN = "ya29.planted-Token0123456789abcdef"
BUSY = Response({"error": "busy"}, 503, {"Retry-After": "0"})
CALL = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
CALLS_STOCK = {"choices": [{"finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [CALL]}}]}


def stock() -> int:
    """How many are left."""
    return 3


def authorizations(server):
    return [request.headers["Authorization"] for request in server.requests]


class Signer(httpx.Auth):
    def auth_flow(self, request):
        request.headers["Authorization"] = f"Signed {signature(request.url.raw_path.decode(), request.content)}"
        request.headers["X-Session"] = TOKEN
        yield request


def signature(path, body):
    return hashlib.sha256(path.encode() + body).hexdigest()


class AsyncOnly(httpx.Auth):
    async def async_auth_flow(self, request):
        await asyncio.sleep(0)
        request.headers["Authorization"] = f"Bearer {TOKEN}"
        yield request


@pytest.mark.parametrize("is_async", [False, True])
def test_a_key_function_is_called_for_each_attempt(sender, is_async):
    numbers = itertools.count()

    def token():
        return f"token-{next(numbers)}"

    async def async_token():
        await asyncio.sleep(0)
        return token()

    replies = iter([CALLS_STOCK, BUSY, said("three")])
    with serve(lambda _: next(replies)) as server:
        model = openai("m", base_url=server.url, api_key=async_token if is_async else token)
        assert sender.run(ask("count", [stock]).with_model(model)) == "three"
    assert authorizations(server) == ["Bearer token-0", "Bearer token-1", "Bearer token-2"]


def test_a_token_goes_where_the_vendor_takes_its_key():
    with serve(lambda _: Response({}, 400)) as server:
        Blocking().error(question(anthropic("m", base_url=server.url, api_key=lambda: TOKEN)))
    assert (server.requests[0].headers["x-api-key"], authorizations(server)) == (TOKEN, [None])


@pytest.mark.parametrize("token", [None, "", f"{TOKEN}\r\nX-More: 1", 7])
def test_a_function_that_returns_no_key(token):
    with serve(echo) as server:
        error = Blocking().error(question(openai("m", base_url=server.url, api_key=lambda: token)))
    assert (error.code, server.requests) == ("NOLA3003", [])
    assert TOKEN not in str(error)


@either_way
def test_their_own_exceptions_pass_through(way):
    for options in ({"api_key": lambda: 1 / 0}, {"auth": httpx.FunctionAuth(lambda _: 1 / 0)}):
        with serve(echo) as server, pytest.raises(ZeroDivisionError):
            way.run(question(openai("m", base_url=server.url, **options)))


@either_way
@pytest.mark.parametrize("option", ["api_key", "auth"])
def test_the_timeout_covers_getting_a_credential(way, option):
    released = threading.Event()
    stuck = {"api_key": lambda: released.wait(20), "auth": httpx.FunctionAuth(lambda _: released.wait(20))}
    with serve(echo) as server:
        model = openai("m", base_url=server.url, **{option: stuck[option]})
        assert way.error(question(model).with_timeout(0.05)).code == "NOLA3027"
    released.set()


@pytest.mark.parametrize("option", ["api_key", "auth"])
def test_sync_code_never_blocks_the_event_loop(option):
    both = threading.Barrier(2, timeout=10)
    waiting = {"api_key": lambda: f"t-{both.wait()}", "auth": httpx.FunctionAuth(lambda r: (both.wait(), r)[1])}
    with serve(echo) as server:
        model = openai("m", base_url=server.url, **{option: waiting[option]})
        assert len(Awaited().run(gather([question(model), question(model)]))) == 2


def test_auth_signs_each_attempt_with_its_body(sender, monkeypatch):
    replies = iter([BUSY, None])
    with serve(lambda request: next(replies) or echo(request)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1?v=a%20b")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-must-not-be-sent")
        assert "né" in sender.text(question(openai("m", auth=Signer()), "né"))
    assert authorizations(server) == [f"Signed {signature(each.path, each.body)}" for each in server.requests]
    assert len(server.requests) == 2


@either_way
def test_an_async_flow(way):
    with serve(echo) as server:
        assert "hello" in way.run(question(openai("m", base_url=server.url, auth=AsyncOnly())))
    assert authorizations(server) == [f"Bearer {TOKEN}"]


def test_a_flow_that_renews_its_token_after_a_401(sender):
    class Renewing(httpx.Auth):
        token = "expired"

        def auth_flow(self, request):
            request.headers["Authorization"] = f"Bearer {self.token}"
            if (yield request).status_code == 401:
                self.token = (yield httpx.Request("POST", f"{issuer.url}/token", data={"id": "a"})).json()["token"]
                request.headers["Authorization"] = f"Bearer {self.token}"
                yield request

    def guarded(request):
        return echo(request) if request.headers["Authorization"] == f"Bearer {TOKEN}" else Response({}, 401)

    with serve(lambda _: {"token": TOKEN}) as issuer, serve(guarded) as server:
        model = openai("m", base_url=server.url, auth=Renewing())
        assert "hello" in sender.text(question(model))
        assert "hello" in sender.run(question(model))
    assert ([each.body for each in issuer.requests], len(server.requests)) == ([b"id=a"], 3)


@either_way
def test_httpxs_own_digest_auth(way):
    challenge = Response({}, 401, {"WWW-Authenticate": 'Digest realm="r", nonce="n", qop="auth"'})
    with serve(lambda request: echo(request) if request.headers["Authorization"] else challenge) as server:
        assert "hello" in way.run(question(openai("m", base_url=server.url, auth=httpx.DigestAuth("ann", "pw"))))


@either_way
def test_a_flow_is_closed_when_its_request_fails(way):
    lock = threading.Lock()

    class Locking(httpx.Auth):
        def auth_flow(self, request):
            with lock:
                yield request

    with serve(lambda _: Raw()) as server:
        model = with_retry(openai("m", base_url=server.url, auth=Locking()), constant(attempts=2, delay=0))
        assert (way.error(question(model)).code, lock.locked()) == ("NOLA3026", False)


def test_bad_auths():
    class Endless(httpx.Auth):
        def auth_flow(self, request):
            while True:
                yield request

    class Silent(httpx.Auth):
        def sync_auth_flow(self, request):
            yield from ()

    with serve(lambda _: Response({}, 401)) as server:
        for auth in (("ann", "pw"), Endless(), Silent()):
            assert Blocking().error(question(openai("m", base_url=server.url, auth=auth))).code == "NOLA3003"
    assert len(server.requests) == 20


@either_way
@pytest.mark.parametrize("options", [{"api_key": lambda: TOKEN}, {"auth": Signer()}, {"auth": AsyncOnly()}])
@pytest.mark.parametrize(
    "reply", [lambda text: Response({"error": text}, 403, {"X-Echo": TOKEN}), lambda text: {"note": text}]
)
def test_what_they_produce_is_hidden(way, options, reply, caplog):
    caplog.set_level(logging.DEBUG)
    with serve(lambda request: reply(str(request.headers))) as server:
        model = with_retry(openai("m", base_url=server.url, **options), constant(attempts=2, delay=0))
        with using(model=model) as receipts:
            error = way.error(ask("hello"))
    shown = "".join([*traceback.format_exception(error), repr(receipts), caplog.text])
    assert "[hidden]" in str(error)
    assert "planted" not in shown
    assert server.requests[-1].headers["Authorization"].split()[-1] not in shown


@pytest.mark.parametrize("options", [{"api_key": lambda: TOKEN}, {"auth": AsyncOnly()}])
def test_a_reply_that_holds_the_token_is_refused(options):
    with serve(lambda _: said(f"Bad token {TOKEN}")) as server:
        error = Blocking().error(question(openai("m", base_url=server.url, **options)))
    assert "holds your key" in error.message
    assert "planted" not in str(error)


def test_secrets_stay_hidden_when_an_observer_asks_during_a_stream():
    def judge(event):
        if event.kind == "text":
            question(openai("judge", base_url=other.url)).run()

    failing = Response([piece("a"), f'data: {{"error": "bad {TOKEN} for team-blue"}}\n\n'.encode()])
    with serve(echo) as other, serve(lambda _: failing) as server, using(observers=[judge]):
        model = openai("m", base_url=server.url, api_key=lambda: TOKEN, headers={"X-Team": "team-blue"})
        error = Blocking().error(question(model), streamed=True)
    assert other.requests and error.message.endswith("bad [hidden] for [hidden]")
