import itertools
import random
import time
from email.utils import formatdate

import pytest

from nola_core.concurrency.io import BLOCKING, drive
from nola_core.errors import ContextOverflow, LimitExceeded, ProviderError, Refused
from nola_core.models.protocol import Request
from nola_providers import constant, fallback, mock_provider, openai, with_retry
from nola_providers.http.endpoint import Endpoint
from nola_providers.http.faults import RejectedCall
from nola_providers.http.keys import Host
from tests.support.chat import END, Blocking, piece, question, said
from tests.support.server import Response, serve, sse

way = Blocking()


def outcome(response, read):
    with serve(lambda _: response) as server:
        return read(question(with_retry(openai("m", base_url=server.url), constant(attempts=1))))


def error(**fields):
    return {"error": {"message": "no luck", **fields}}


PER_DAY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}
PER_MINUTE = {"violations": [{"quotaId": "GenerateRequestsPerMinutePerProject"}]}


@pytest.mark.parametrize(
    ("response", "retryable"),
    [
        *((Response(error(), status), False) for status in (400, 401, 402, 403, 404)),
        *((Response(error(), status), True) for status in (408, 409, 429, 500, 503, 529)),
        (Response(error(type="insufficient_quota"), 429), False),
        (Response(error(code="project_spend_limit_exceeded"), 429, {"x-should-retry": "true"}), False),
        (Response(error(code="credit_balance_exhausted"), 429), False),
        (Response(error(code="billing_hard_limit_reached"), 429), False),
        (Response(error(type="usage_limit_reached"), 429), False),
        (Response(error(type="exceeded_current_quota_error"), 429), False),
        (Response(error(type="rate_limit_reached_error"), 429), True),
        (Response(error(type="too_many_requests")), True),
        (Response(error(details={"error_code": "enforced_spend_limit_reached"}), 429), False),
        (Response([error(code=429, details=[PER_DAY])], 429), False),
        (Response(error(code=429, details=[PER_MINUTE]), 429), True),
        (Response(error(), 500, {"x-should-retry": "false"}), False),
        (Response(error(), 400, {"x-should-retry": "true"}), True),
        (Response(error()), False),
        (Response(error(type="overloaded_error")), True),
        (Response({"error": "no luck"}, 404), False),
        (Response({"object": "error", "message": "no luck"}, 400), False),
        (Response({"detail": [{"loc": ["body", 0], "msg": "no luck"}]}, 422), False),
        (Response(b"<html>\n" + b"no luck \xff\x1b[2J" * 9999, 502), True),
        (Response(b"<html>no luck</html>"), True),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_a_fault_has_its_status_and_message(response, retryable, streamed):
    found = outcome(response, lambda intent: way.error(intent, streamed))
    assert (found.code, found.status, found.retryable) == ("NOLA3026", response.status, retryable)
    assert "no luck" in found.message
    assert len(found.message) < 800
    assert "\x1b" not in str(found)


@pytest.mark.parametrize(
    ("headers", "body", "wait"),
    [
        ({"Retry-After": "0.2"}, {}, 0.2),
        ({"Retry-After": "7", "retry-after-ms": "250"}, {}, 0.25),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, {}, 0),
        *(({"Retry-After": junk}, {}, None) for junk in ("soon", "-1", "nan", "inf", "1 Jan 99999999999 0:0")),
        ({}, error(details=[PER_MINUTE, {"retryDelay": "36s"}]), 36),
    ],
)
def test_retry_after(headers, body, wait):
    assert outcome(Response(body, 429, headers), way.error).retry_after == wait


def test_retry_after_as_a_date():
    response = Response({}, 429, {"Retry-After": formatdate(time.time() + 100, usegmt=True)})
    assert 80 < outcome(response, way.error).retry_after <= 100


def test_any_error_body_gives_a_coded_error():
    chance = random.Random(1)
    names = ["error", "message", "details", "detail", "code", "type", "violations", "retryDelay", "loc", "msg"]

    def value(depth):
        if depth == 0 or chance.random() < 0.2:
            return chance.choice([None, True, 503, 1.5, "", "error", "\udce9"])
        items = {chance.choice(names): value(depth - 1) for _ in range(4)}
        return items if chance.random() < 0.7 else list(items.values())

    with serve(lambda _: Response({"error": value(4)}, chance.choice([200, 429]))) as server:
        model = with_retry(openai("m", base_url=server.url), constant(attempts=1))
        assert {way.error(question(model)).code for _ in range(200)} == {"NOLA3026"}


CLEAN = piece("né\u2028") + piece("🙂") + END
NOISY = b": wait\n\nretry: 500\nid: 1\ndata:\n\ndata: ping\n\n".join([piece("né\u2028"), piece("🙂"), END])


@pytest.mark.parametrize(
    "body",
    [
        NOISY,
        NOISY.replace(b"\n", b"\r\n"),
        NOISY.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"data: ", b"event: message\ndata:"),
        CLEAN.replace(b'"choices": ', b'"choices":\ndata: ').replace(b"\n", b"\r\n"),
        piece("né\u2028") + piece("🙂", "stop").rstrip(),
    ],
)
def test_a_stream_reads_the_same_however_it_is_cut(body):
    chance = random.Random(2)
    for cuts in (0, 5, 40, len(body) - 1):
        places = [0, *sorted(chance.sample(range(1, len(body)), cuts)), len(body)]
        chunks = [body[start:end] for start, end in itertools.pairwise(places)]
        assert outcome(Response(chunks), way.text) == "né\u2028🙂"


def test_a_server_that_does_not_stream():
    assert outcome(said("whole"), way.text) == "whole"


@pytest.mark.parametrize(
    ("ending", "words", "retryable"),
    [
        (b"", "", True),
        (b'data: {"choices": [{"del', "broken event", True),
        (b"data: {oops}\n\n" + END, "broken event", True),
        (b'data: {"error": {"message": "busy", "code": 503}}\n\n', "busy", True),
        (b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n', "overloaded", True),
        (b'data: {"type": "error", "code": "invalid_prompt", "message": "busy"}\n\n', "busy", False),
        (b'data: {"error": {"message": "busy", "code": "503"}}\n\n', "busy", True),
        (b"event: error\ndata: busy\n\n", "busy", False),
        (b'error: {"code": 500, "message": "busy"}\n\n', "busy", True),
        (b'{\n "error": {\n  "code": 503,\n  "message": "busy"\n }\n}\n', "busy", True),
    ],
)
def test_a_stream_that_fails_is_never_a_short_answer(ending, words, retryable):
    found = outcome(Response([piece("The total is"), ending]), lambda intent: way.error(intent, streamed=True))
    assert (found.code, found.retryable) == ("NOLA3026", retryable)
    assert words in found.message


@pytest.mark.parametrize(
    "response",
    [
        Response(error(code="context_length_exceeded"), 400),
        Response(error(type="exceed_context_size_error"), 500),
        Response({"error": {"message": "prompt is too long: 213462 tokens > 200000 maximum"}}, 400),
        Response({"message": "Input is too long for requested model."}, 400),
        Response([b'data: {"type": "error", "code": "context_length_exceeded", "message": "no luck"}\n\n']),
        sse({"type": "response.failed", "response": error(code="context_length_exceeded")}),
        Response(error(metadata={"raw": '{"error": {"code": "context_length_exceeded"}}'}), 400),
    ],
)
def test_a_full_window_is_not_retried_and_a_fallback_moves_on(response):
    with serve(lambda _: response) as server:
        small = openai("m", base_url=server.url)
        assert isinstance(way.error(question(small), streamed=True), ContextOverflow)
        assert way.text(question(fallback([small, mock_provider(["large"])]))) == "large"
    assert len(server.requests) == 2


def test_a_rate_limit_in_the_words_of_a_full_window():
    response = Response({"error": {"message": "Please reduce the length of the messages, or wait"}}, 429)
    assert outcome(response, way.error).retryable


@pytest.mark.parametrize(
    "body",
    [
        error(code="content_filter"),
        error(code=403, metadata={"reasons": ["violence"], "flagged_input": "..."}),
        error(code=400, metadata={"raw": '{"error": {"code": "content_filter"}}'}),
    ],
)
def test_a_content_filter_is_a_refusal(body):
    assert isinstance(outcome(Response(body, 400), way.error), Refused)


@pytest.mark.parametrize("raw", ["out of sorts", '{"error": {"message": "out of sorts"}}', {"message": "out of sorts"}])
def test_openrouter_shows_its_providers_error(raw):
    found = outcome(Response(error(code=400, metadata={"raw": raw}), 400), way.error)
    assert found.message.endswith("no luck: out of sorts")


@pytest.mark.parametrize(
    ("status", "kind", "retryable"),
    [
        (400, "ValidationException", False),
        (400, "ThrottlingException", True),
        (424, "ModelErrorException", False),
        (424, "ModelStreamErrorException", True),
    ],
)
def test_bedrock_names_its_error_in_a_header(status, kind, retryable):
    response = Response({"Message": "no luck"}, status, {"x-amzn-ErrorType": f"{kind}:http://aws.test/coral/"})
    found = outcome(response, way.error)
    assert (found.message.endswith(f"{status} ({kind}): no luck"), found.retryable) == (True, retryable)


def post(response, on_event=None, json_lines=False, **options):
    with serve(lambda _: response) as server:
        endpoint = Endpoint(Host("Lab", server.url, (), "", "x-key", needs_key=False), **options)
        return drive(endpoint.post("/", {}, Request(()), BLOCKING, on_event, json_lines=json_lines))


def test_a_rejected_tool_call_can_be_told_apart():
    with pytest.raises(RejectedCall) as caught:
        post(Response(error(code="tool_use_failed", failed_generation="<order>"), 400))
    assert (caught.value.complaint, caught.value.generation, caught.value.retryable) == ("no luck", "<order>", False)


def test_a_host_reads_its_own_errors():
    def explain(report):
        return ProviderError(f"{report.codes}: {report.message}") if report.status == 404 else None

    with pytest.raises(ProviderError, match=r"\('gone',\): no \[hidden\]"):
        post(Response({"error": {"code": "GONE", "message": "no k-123"}}, 404), explain=explain, api_key="k-123")
    with pytest.raises(ProviderError, match="Lab answered 500: no luck"):
        post(Response(error(), 500), explain=explain)


def test_lines_of_json_however_they_are_cut():
    events = []

    async def keep(event):
        events.append(event)

    body = '\ufeff{"a": "né\u2028"}\r\n\n{"b": 2}\n{"done": true}'.encode()
    for size in (1, 7, 100):
        post(Response([body[start : start + size] for start in range(0, len(body), size)]), keep, json_lines=True)
    assert events == [{"a": "né\u2028"}, {"b": 2}, {"done": True}] * 3
    for ending, words in [(b'{"error": "no luck"}\n', "no luck"), (b'{"b": ', "broken event"), (b"oops\n", "oops")]:
        with pytest.raises(ProviderError, match=words):
            post(Response([b'{"a": 1}\n', ending]), keep, json_lines=True)


@pytest.mark.parametrize("noise", [b"\n", b":\n", b"data:\n"])
def test_an_endless_stream_with_no_events(noise):
    found = outcome(Response(itertools.repeat(noise * 50_000)), lambda intent: way.error(intent, streamed=True))
    assert isinstance(found, LimitExceeded)
