"""Streamed replies, on each vendor."""

import json
import random
from typing import Literal

import httpx
import pytest
from pydantic import BaseModel, Field

from nola_core import ProviderError, ask, using
from nola_providers import constant, with_retry
from tests.support import fakes
from tests.support.fakes import Calls, FakeLocal, FakeResponses, Say, sse_bytes


def streamed(model, intent):
    """The events by kind, and the result."""
    seen = {"text": [], "partial": [], "tool_start": [], "tool_end": [], "reset": []}
    with using(model=model):
        stream = intent.stream()
        for event in stream:
            seen[event.kind].append(event.value)
        return seen, stream.result


def byte_by_byte(data):
    return [data[index : index + 1] for index in range(len(data))]


def noisy(data):
    return [data.replace(b"\n\n", b"\n\n: wait\n\nretry: 500\n\ndata:\n\n").replace(b"\n", b"\r\n")]


@pytest.mark.parametrize("alter", [None, byte_by_byte, noisy])
def test_text_comes_in_pieces_and_thoughts_do_not(vendor, alter):
    seen, result = streamed(vendor(["né 🙂 and more"], alter_stream=alter).model(), ask("go"))
    assert "".join(seen["text"]) == result == "né 🙂 and more"
    assert len(seen["text"]) > 2


def test_streamed_text_shows_no_wrapper(vendor):
    answer = [{"a": "} "}, {"b": "{"}]
    seen, result = streamed(vendor([answer]).model(), ask("go", returns=list[dict[str, str]]))
    assert json.loads("".join(seen["text"])) == result == answer
    assert len(seen["text"]) > 2
    assert all(isinstance(partial, list) for partial in seen["partial"])


def test_the_wrapper_comes_off_however_the_text_is_cut_and_spaced(monkeypatch):
    rng = random.Random(7)
    for _ in range(60):
        size, answer = rng.randint(1, 12), rng.choice([{"value": {"a": {}}}, "} }", 12, [[], {}], None])
        monkeypatch.setattr(fakes, "pieces", lambda text, n=size: [text[i : i + n] for i in range(0, len(text), n)])
        text = rng.choice(["", "\n "]) + json.dumps({"value": answer}, indent=rng.choice([None, 2])) + "\n"
        seen, result = streamed(FakeLocal([Say(text)]).model(), ask("go", returns=dict | list | str | int | None))
        assert json.loads("".join(seen["text"])) == result == answer


def test_partial_values_are_not_validated(vendor):
    class Ticket(BaseModel):
        code: str = Field(min_length=6)
        state: Literal["opened", "closed"]

    seen, result = streamed(vendor([{"code": "ABC-123", "state": "closed"}]).model(), ask("go", returns=Ticket))
    assert result == Ticket(code="ABC-123", state="closed")
    assert any(0 < len(partial.get("code", "")) < 6 for partial in seen["partial"])


def test_commentary_is_not_the_answer():
    def now():
        return "noon"

    seen, _ = streamed(FakeResponses([Calls(("now", {}), text="Let me look."), "Noon."]).model(), ask("go", [now]))
    assert ("".join(seen["text"]), len(seen["tool_end"])) == ("Noon.", 1)


def cut_short(data):
    return [data[: data.index(b"\n", data.index(b"@"))] + b"\n\n"]


def with_error(data):
    error = b'{"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}\n\n'
    return [*cut_short(data), b"data: " + error if data.startswith(b"data:") else error]


@pytest.mark.parametrize(("alter", "words"), [(cut_short, "before the reply was complete"), (with_error, "busy")])
def test_a_stream_that_breaks_off_is_never_a_short_answer(vendor, alter, words):
    fake = vendor(lambda body: "The total is @ 12", alter_stream=alter)
    with pytest.raises(ProviderError, match=words):
        streamed(with_retry(fake.model(), constant(attempts=2, delay=0)), ask("go"))
    assert len(fake.bodies) == 2


def test_a_retry_takes_back_what_was_streamed():
    alters = iter([cut_short, noisy])
    fake = FakeLocal([["a", "@", "b"], ["c"]], alter_stream=lambda data: next(alters)(data))
    seen, result = streamed(with_retry(fake.model(), constant(delay=0)), ask("go", returns=list[str]))
    assert (result, len(seen["reset"])) == (["c"], 1)
    assert "".join(seen["text"]).endswith('["c"]')


@pytest.mark.parametrize(
    "pieces",
    [
        [{"function": {"name": "add", "arguments": {"n": n}}} for n in (1, 2)],
        [{"index": 0, "id": f"c{n}", "function": {"name": "add", "arguments": f'{{"n": {n}}}'}} for n in (1, 2)],
        [{"index": n, "function": {"name": "add", "arguments": text}} for text in ('{"n":', None) for n in (1, 2)]
        + [{"index": n, "id": "", "function": {"name": "", "arguments": f"{n}}}"}} for n in (1, 2)],
    ],
)
def test_calls_as_loose_hosts_stream_them(pieces):
    got = []

    def add(n: int):
        got.append(n)

    events = [{"choices": [{"delta": {"tool_calls": [piece]}}]} for piece in pieces]
    content = sse_bytes([*events, {"choices": [{"finish_reason": "stop"}]}])
    streamed(FakeLocal([httpx.Response(200, content=content), "done"]).model(), ask("go", [add]))
    assert got == [1, 2]


def test_a_host_that_does_not_stream():
    whole = {"choices": [{"message": {"content": "all at once"}, "finish_reason": "stop"}]}
    seen, result = streamed(FakeLocal([httpx.Response(200, json=whole)]).model(), ask("go"))
    assert seen["text"] == [result] == ["all at once"]
