"""Why a reply stopped, and what can go wrong on the way, on each vendor."""

import asyncio
import logging
import os
import traceback

import httpx
import pytest

from nola_core import NolaError, ProviderError, ask, using
from nola_providers import constant, fallback, mock_provider, with_retry
from tests.support.fakes import KEY, FakeChat, FakeGemini, FakeMessages, FakeOllama, FakeResponses, Say
from tests.support.server import serve


def hasty(fake):
    return with_retry(fake.model(), constant(attempts=3, delay=0))


@pytest.mark.parametrize(("stop", "code"), [("length", "NOLA3029"), ("refusal", "NOLA3028")])
def test_a_cut_off_or_refused_reply_is_never_corrected(vendor, run, stop, code):
    if vendor.func is FakeOllama and stop == "refusal":
        code = "NOLA3026"  # Its format has no refusal, so this is a reason that we do not know.
    fake = vendor([Say('{"value": 1}', stop=stop)])
    with pytest.raises(NolaError, match=code):
        run(fake.model(), ask("n", returns=int))
    assert len(fake.bodies) == 1


def test_a_cut_off_call_does_not_run(vendor, run_once):
    def delete(path: str):
        pytest.fail("the tool ran")

    arguments = (
        {"path": "a.txt"} if vendor.func in (FakeMessages, FakeGemini, FakeOllama) else '{"path": "a.txt", "keep'
    )
    with pytest.raises(NolaError, match="NOLA3029"):
        run_once(vendor([Say(calls=[("delete", arguments)], stop="length")]).model(), ask("go", [delete]))


@pytest.mark.parametrize(
    ("fake", "reason", "code"),
    [
        (FakeChat, "content_filter", "NOLA3028"),
        (FakeChat, "sensitive", "NOLA3028"),
        (FakeChat, "model_length", "NOLA3039"),
        *[(FakeChat, reason, "NOLA3026") for reason in ("error", "network_error", "a_new_reason")],
        (FakeResponses, "content_filter", "NOLA3028"),
        (FakeResponses, "reasoning_deadline_exceeded", "NOLA3029"),
        (FakeMessages, "model_context_window_exceeded", "NOLA3039"),
        (FakeMessages, "a_new_reason", "NOLA3026"),
        (FakeMessages, "schema_enforcement_failed", "NOLA3026"),
        *[(FakeGemini, reason, "NOLA3028") for reason in ("RECITATION", "BLOCKLIST", "SPII", "LANGUAGE")],
        *[(FakeGemini, reason, "NOLA3026") for reason in ("MALFORMED_FUNCTION_CALL", "OTHER", "A_NEW_REASON")],
        (FakeGemini, "CONTINUATION", "NOLA3029"),
    ],
)
def test_other_stop_reasons_run_no_tool(run_once, fake, reason, code):
    def now():
        pytest.fail("the tool ran")

    with pytest.raises(NolaError, match=code):
        run_once(hasty(fake(lambda body: Say("half", [("now", {})], reason))), ask("go", [now]))


def test_a_blocked_prompt_and_a_failed_response(run_once):
    blocked = httpx.Response(200, json={"promptFeedback": {"blockReason": "SAFETY"}})
    with pytest.raises(NolaError, match=r"(?s)NOLA3028.*SAFETY"):
        run_once(FakeGemini([blocked]).model(), ask("go"))
    failed = httpx.Response(200, json={"status": "failed", "output": []})
    with pytest.raises(ProviderError, match="failed"):
        run_once(hasty(FakeResponses(lambda body: failed)), ask("go"))


def test_a_paused_reply_is_resumed(run):
    fake = FakeMessages([Say('{"value": [1,', stop="pause_turn"), Say("2]}")], sdk=True)
    assert run(fake.model(), ask("ids", returns=list[int])) == [1, 2]
    assert fake.bodies[1]["messages"][-1]["role"] == "assistant"
    assert run.receipts[0].usage.input_tokens == 200


def test_a_continuation_token_is_sent_back(run_once):
    candidate = {"finishReason": "CONTINUATION", "continuationToken": "AAAA", "content": {"parts": [{"text": "on"}]}}
    fake = FakeGemini([httpx.Response(200, json={"candidates": [candidate]}), "wards"], sdk=True)
    assert run_once(fake.model(), ask("go")) == "onwards"
    assert fake.bodies[1] == fake.bodies[0] | {"continuationToken": "AAAA"}


JUNK = [
    {"choices": None},
    {},
    {"choices": [], "output": 3, "content": None, "candidates": []},
    {"choices": [{"message": {"content": 5}}], "output": [{}], "content": [{"type": "text"}], "candidates": ["x"]},
]


@pytest.mark.parametrize("body", [{"error": {"message": "busy"}}, *JUNK])
def test_a_200_with_no_answer_is_a_fault_and_a_fallback_moves_on(vendor, run_once, body):
    fake = vendor(lambda _: httpx.Response(200, json=body))
    with pytest.raises(ProviderError, match="busy" if "error" in body else "format") as caught:
        run_once(hasty(fake), ask("n", returns=int))
    assert caught.value.status == 200
    assert all(each == fake.bodies[0] for each in fake.bodies)
    assert run_once(fallback([hasty(fake), mock_provider([5])]), ask("n", returns=int)) == 5


def test_a_page_of_html_is_retried_exactly_as_the_policy_says(vendor, run):
    fake = vendor(lambda _: httpx.Response(502, text="<html>Bad gateway</html>" + "x" * 9000))
    with pytest.raises(ProviderError, match=r"502.*Bad gateway") as caught:
        run(hasty(fake), ask("go"))
    assert (len(fake.bodies), caught.value.status) == (3, 502)
    assert len(str(caught.value)) < 1500


@pytest.mark.parametrize("after", ["0.01", "Thu, 01 Jan 2026 00:00:00 GMT", "soon"])
def test_retry_after(vendor, run_once, after):
    fake = vendor([httpx.Response(429, headers={"Retry-After": after}), "done"])
    assert run_once(hasty(fake) if after == "soon" else fake.model(), ask("go")) == "done"


@pytest.mark.parametrize(
    ("fake", "error"),
    [
        (FakeResponses, {"type": "insufficient_quota"}),
        (FakeChat, {"code": "credit_balance_exhausted"}),
        (FakeMessages, {"details": {"error_code": "workspace_spend_limit_reached"}}),
        (FakeGemini, {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}),
    ],
)
def test_a_spent_quota_is_not_repeated(run_once, fake, error):
    fake = fake([httpx.Response(429, json={"error": {"message": "spent", **error}})])
    with pytest.raises(ProviderError, match="spent"):
        run_once(fake.model(), ask("go"))


@pytest.mark.parametrize(
    ("status", "body"), [(401, {"error": {"message": f"bad key {KEY}"}}), (404, {}), (200, {"echo": KEY})]
)
def test_no_fault_holds_the_key(vendor, run_once, caplog, status, body):
    caplog.set_level(logging.DEBUG)
    fake = vendor(lambda _: httpx.Response(status, json=body))
    with pytest.raises(ProviderError) as caught:
        run_once(hasty(fake), ask("go"))
    request, error = fake.requests[0], caught.value
    assert error.status == status
    assert any(KEY in value for value in request.headers.values())
    seen = [request.url, error.receipt, fake.model(), error.__cause__, error.__context__, caplog.text]
    assert KEY not in repr(seen) + "".join(traceback.format_exception(error))


def test_one_model_under_two_loops_blocking_and_after_many_dropped_streams(vendor):
    fake = vendor.func(lambda body: "an answer in several pieces")

    async def main():
        return await ask("go")

    with serve(fake.handle) as server, using(model=fake.model(transport=None, **local(fake, server))):
        assert [asyncio.run(main()), asyncio.run(main()), ask("go").run()] == ["an answer in several pieces"] * 3
        for number in range(300 if vendor.func is FakeChat else 30):
            for _event in ask("go").stream():
                if number % 2:
                    break
        assert ask("go").with_timeout(10).run() == "an answer in several pieces"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parent_and_child_get_their_own_answers(vendor):
    fake = vendor.func(lambda body: "child" if "child" in str(body) else "parent")
    with serve(fake.handle) as server, using(model=fake.model(transport=None, **local(fake, server)), timeout=10):
        assert ask("parent").run() == "parent"
        if not (child := os.fork()):
            try:
                os._exit(ask("child").run() != "child")
            finally:
                os._exit(2)
        assert ask("parent").run() == "parent"
        assert os.waitpid(child, 0)[1] == 0


def local(fake, server):
    return {"base_url": server.url} | ({"api": fake.api} if fake.vendor == "openai" else {})
