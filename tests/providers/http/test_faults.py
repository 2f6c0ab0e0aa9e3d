import itertools
import random
import time
from email.utils import formatdate

import pytest

from nola_providers import constant, openai, with_retry
from tests.support.chat import END, Blocking, piece, question, said
from tests.support.server import Response, serve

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
        (b"event: error\ndata: busy\n\n", "busy", False),
        (b'error: {"code": 500, "message": "busy"}\n\n', "busy", True),
        (b'{\n "error": {\n  "code": 503,\n  "message": "busy"\n }\n}\n', "busy", True),
    ],
)
def test_a_stream_that_fails_is_never_a_short_answer(ending, words, retryable):
    found = outcome(Response([piece("The total is"), ending]), lambda intent: way.error(intent, streamed=True))
    assert (found.code, found.retryable) == ("NOLA3026", retryable)
    assert words in found.message
