import asyncio
import threading

import pytest
from pydantic import BaseModel, Field

from nola_core import ProviderError, Reply, ask, call, gather, infer, slot, using
from nola_core.models.protocol import Provider
from nola_providers import mock_provider, raw_text, tool_calls
from tests.support.asking import raises, scripted


@pytest.fixture(params=["for", "async for"])
def read(request):
    """Reads a stream's events, and leaves the loop after `most` of them."""

    def blocking(stream, most=None):
        events = []
        for event in stream:
            events.append(event)
            if len(events) == most:
                break
        return events

    async def awaited(stream, most):
        events = []
        async for event in stream:
            events.append(event)
            if len(events) == most:
                break
        await asyncio.sleep(0.01)
        return events

    return blocking if request.param == "for" else lambda stream, most=None: asyncio.run(awaited(stream, most))


def text_of(events):
    return "".join(event.value for event in events if event.kind == "text")


class Order(BaseModel):
    code: str = Field(min_length=20)
    items: list[str]


def test_partial_values_are_plain_data_and_the_result_is_validated(read):
    order = {"code": "a long code with spaces", "items": ["né 🙂", "b c d e f"]}
    scripted([order])
    stream = ask("the order", returns=Order).stream()
    partials = [event.value for event in read(stream) if event.kind == "partial"]
    assert len(partials) > 3 and len(partials[1]["code"]) < 20 and partials[-1] == order
    assert stream.result == Order(**order)


def test_partials_of_a_long_answer_are_few(read):
    scripted([["word word"] * 10_000])
    events = read(ask("words", returns=list[str]).stream())
    partials = [event.value for event in events if event.kind == "partial"]
    assert len(partials) < 500 and len(partials[-1]) == 10_000


@pytest.mark.parametrize("wrap", [lambda i: i, lambda i: infer(i.run)(), lambda i: i.with_parallel_tools()])
def test_tool_events(read, wrap):
    scripted([tool_calls(("aside", {}), ("aside", {})), "hidden", "hidden", "all done now"])
    stream = wrap(ask("x", [{"aside": lambda: ask("aside").run()}])).stream()
    events = read(stream)
    assert sorted(event.kind for event in events[:4]) == ["tool_end", "tool_end", "tool_start", "tool_start"]
    assert events[3].value.result == "hidden"
    assert text_of(events) == stream.result == "all done now"


def test_a_call_intent_streams(read):
    scripted([{"obj": "abc"}])
    stream = call(len, slot("a word", str)).stream()
    assert [event.kind for event in read(stream)][-2:] == ["tool_start", "tool_end"] and stream.result == 3


def test_corrections_and_retries_reset(read):
    scripted([raw_text("no"), ProviderError("busy"), 5])
    stream = ask("a number", returns=int).with_retry(1).stream()
    assert [e.kind for e in read(stream) if e.kind != "partial"] == ["text", "reset", "reset", "text"]
    assert stream.result == 5


def test_an_error_comes_out_of_the_loop_and_the_result(read):
    scripted([Reply("The total is", stop="length")])
    stream = ask("x").stream()
    with raises("NOLA3029"):
        read(stream)
    with raises("NOLA3029"):
        _ = stream.result


class Endless(Provider):
    def __init__(self):
        self.ended = threading.Event()

    async def respond(self, request, io):
        try:
            while True:
                await request.on_text("more ")
                await io.sleep(0.001)
        finally:
            self.ended.set()


@pytest.mark.parametrize("wrap", [lambda i: i, lambda i: infer(i.run)()])
def test_leaving_the_loop_cancels_the_request(read, wrap):
    model = Endless()
    stream = wrap(ask("x").with_model(model)).stream()
    assert len(read(stream, 3)) == 3
    assert model.ended.wait(5)
    with raises("NOLA3035"):
        _ = stream.result


def test_close_cancels_at_once():
    model = Endless()
    with ask("x").with_model(model).stream() as stream:
        assert next(stream).value == "more "
    assert model.ended.is_set()


def test_a_blocking_stream_runs_tools_on_the_readers_thread_under_the_config_it_began_with():
    model = mock_provider([tool_calls(("thread", {})), "done"])
    with using(model=model):
        stream = ask("x", [{"thread": lambda: threading.get_ident()}]).stream()
    assert stream.result == "done"
    assert model.requests[1].transcript[-1].data == threading.get_ident()


@pytest.mark.parametrize("how", ["close", "aclose", "thread"])
@pytest.mark.parametrize("wrap", [lambda intent: intent, lambda intent: gather([intent])], ids=["ask", "gather"])
def test_a_stream_is_closed_from_elsewhere_while_its_reader_waits(how, wrap):
    async def main():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def hang(request):
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                cancelled.set()

        async def read():
            return [event async for event in stream]

        scripted(hang)
        stream = wrap(ask("x")).stream()
        reader = asyncio.create_task(read())
        await started.wait()
        with raises("NOLA3035"):
            await anext(stream)
        for _ in range(2):
            if how == "close":
                stream.close()
            else:
                await (stream.aclose() if how == "aclose" else asyncio.to_thread(stream.close))
        assert await reader == []
        await cancelled.wait()

    asyncio.run(asyncio.wait_for(main(), 10))


def test_a_blocking_stream_that_is_closed_while_it_is_read_goes_no_further():
    def stop() -> None:
        stream.close()

    model = scripted([tool_calls(("stop", {})), "too late"])
    stream = ask("x", [stop]).stream()
    assert [event.kind for event in stream] == ["tool_start"]
    assert len(model.requests) == 1
