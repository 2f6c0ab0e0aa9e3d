"""Against a real Ollama, if NOLA_TEST_OLLAMA_HOST names one.

NOLA_TEST_OLLAMA_MODEL (`smol` by default) must call tools, read no images and not think. NOLA_TEST_OLLAMA_SMALL_MODEL
(`smol256`) is the same model with `PARAMETER num_ctx 256`. The model may be a weak one, so the tasks are easy.
"""

import asyncio
import os
import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from nola_core import ContextOverflow, Conversation, Image, NolaError, ProviderError, ask, using
from nola_providers import ollama, openai
from tests.support.cli import nola, nola_process

HOST = os.environ.get("NOLA_TEST_OLLAMA_HOST")
MODEL = os.environ.get("NOLA_TEST_OLLAMA_MODEL", "smol")
SMALL_MODEL = os.environ.get("NOLA_TEST_OLLAMA_SMALL_MODEL", "smol256")
pytestmark = pytest.mark.skipif(not HOST, reason="NOLA_TEST_OLLAMA_HOST is not set")

PARAMS = {"temperature": 0, "max_output_tokens": 80}
FILLER = "The workshop opens at nine and closes at six. " * 40
WEATHER = "Call the function to get the weather in Paris."


@pytest.fixture(autouse=True)
def host(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", HOST)


class Rider(BaseModel):
    name: str
    age: int


def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return "17 degrees and sunny"


def rider_in(message):
    return ask("the rider who wrote", {"message": message}, returns=Rider)


def test_a_typed_ask_is_free_and_leaves_out_what_the_model_cannot_take():
    with using(model=ollama(MODEL, params=PARAMS)) as receipts:
        assert rider_in("I am Imke and I am 34.").with_params(reasoning="low").run() == Rider(name="Imke", age=34)
    assert (receipts[0].cost, receipts[0].turns[0].dropped_params) == (0, ("reasoning",))
    assert receipts[0].usage.output_tokens


def test_an_awaited_tool_loop_with_a_typed_answer():
    class Weather(BaseModel):
        degrees: int

    async def main():
        return await ask(WEATHER, [get_weather], returns=Weather)

    with using(model=ollama(MODEL, params=PARAMS)) as receipts:
        assert asyncio.run(main()) == Weather(degrees=17)
    assert receipts[0].turns[0].calls[0].args == {"city": "Paris"}


def test_a_streamed_tool_loop():
    with using(model=ollama(MODEL, params=PARAMS)):
        stream = ask(WEATHER, [get_weather]).stream()
        events = list(stream)
    last_call = max(index for index, event in enumerate(events) if event.kind == "tool_end")
    texts = [event.value for event in events[last_call:] if event.kind == "text"]
    assert len(texts) > 1 and "".join(texts).strip() == stream.result.strip() and "17" in stream.result


def test_a_prompt_past_the_window_is_read_whole():
    with using(model=ollama(SMALL_MODEL, params=PARAMS)) as receipts:
        assert rider_in(f"I am Imke and I am 34. {FILLER}").run() == Rider(name="Imke", age=34)
    assert receipts[0].usage.input_tokens > 400


def test_a_reply_that_fills_the_window_is_asked_for_again():
    with using(model=ollama(SMALL_MODEL, params=PARAMS | {"max_output_tokens": 400})) as receipts:
        answer = ask(
            "Repeat the first three sentences of", {"notice": FILLER[:730]}, returns=tuple[str, str, str]
        ).run()
    [fault] = receipts[0].turns[0].faults
    assert isinstance(fault.error, ContextOverflow) and fault.usage.output_tokens and len(answer) == 3


def test_a_prompt_past_the_models_largest_window_is_an_error():
    with using(model=ollama(SMALL_MODEL)), pytest.raises(ContextOverflow):
        rider_in(FILLER * 3000).run()


def test_through_openai_a_cut_prompt_or_history_is_an_error():
    url = f"http://{HOST.removeprefix('http://')}/v1"
    chat = Conversation()
    with using(model=openai(SMALL_MODEL, base_url=url, params=PARAMS)):
        with pytest.raises(ContextOverflow):
            rider_in(f"I am Imke and I am 34. {FILLER}").run()
        intent = rider_in(f"I am Imke and I am 34. {FILLER[:500]}").with_conversation(chat)
        assert intent.run().age == 34
        with pytest.raises(ContextOverflow):  # Each turn fits alone, so Ollama would drop the first.
            intent.run()


def test_an_image_and_a_missing_model_are_refused():
    with using(model=ollama(MODEL)), pytest.raises(NolaError, match="NOLA3034"):
        ask("describe", {"photo": Image(b"\x89PNG\r\n\x1a\n picture")}).run()
    with using(model=ollama("no-such-model")), pytest.raises(ProviderError, match="ollama pull no-such-model"):
        ask("hello").run()


def test_the_tutorials_first_program_records_and_replays(tmp_path):
    assert nola("create", tmp_path).code == 0
    page = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text(encoding="utf-8")
    [program] = re.findall(r"(?s)```pyn\n(# first\.pyn.*?)```", page)
    (tmp_path / "first.pyn").write_text(program, encoding="utf-8")
    live = nola_process("record", "--model", f"ollama:{MODEL}", "first.pyn", cwd=tmp_path, env={"OLLAMA_HOST": HOST})
    assert "brake" in live.out, live.err
    assert nola_process("run", "first.pyn", cwd=tmp_path).out == live.out
