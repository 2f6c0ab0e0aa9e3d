"""A server's bytes through each vendor's model, which is recording. The first byte picks the vendor, the second how.

Each request of the ask gets the same body, so what was decoded is also sent back. How it is cut must not matter.
"""

import tempfile
from pathlib import Path
from typing import Literal

import httpx
from pydantic import BaseModel

from nola_core import Conversation, NolaError, ask, using
from nola_providers import constant, record, with_retry
from nola_providers.ledger.reading import diagnose
from tests.fuzz.damage import ODD
from tests.fuzz.damage import mutate as mutate
from tests.support.fakes import WRITERS, Calls, FakeTypesafe, Say

WORDS = [
    *ODD[:-4],
    *(b"data: ", b"\n\n", b"\r\n", b"\r", b"event: error\n", b"error: ", b": ping\n", b"[DONE]", b"\xef\xbb\xbf"),
    *(b'"error":{"code":500},', b'"pause_turn"', b'"CONTINUATION","continuationToken":"a"', b'"thought":true,'),
    *(b'"promptFeedback":{"blockReason":"a"},', b'"phase":"commentary",', b'"reasoning_details":[{}],', b'"refusal"'),
    *(b'"usage":{"total_tokens":9},', b'"x_groq":{},', b'"index":1,', b'"fp_ollama"', b'"length"', b'"{}"'),
]
FAKES = [*WRITERS, FakeTypesafe]


class Part(BaseModel):
    size: Literal["small", "large"]
    new: bool = False


def find(query: str) -> str:
    return "found"


def _intent(fake, how):
    if fake is FakeTypesafe:
        return ask("go", {"part": "hub"}, returns=Part)
    return [ask("go", [find]), ask("go", [find], returns=Part), ask("go", returns=list[int])][how // 2 % 3]


def _run(model, intent, how):
    with using(model=model, max_turns=2):
        try:
            return intent.stream().result if how % 2 else intent.run()
        except NolaError as error:
            str(error).encode("utf-8")
            return error.code


def seeds():
    calls = Calls(("find", {"query": "é"}), text="Look.")
    for number, fake in enumerate(FAKES):
        scripts = [(0, calls), (0, Say("hello")), (0, Say("no", stop="refusal")), (2, {"size": "small"}), (4, [1, 2])]
        for how, item in [(0, {"size": {"small": 0.9, "large": 0.1}, "new": 0.2})] if fake is FakeTypesafe else scripts:
            for streamed in (0, 1):
                vendor, bodies = fake(lambda _, item=item: item), []

                def keep(request, vendor=vendor, bodies=bodies):
                    bodies.append(vendor.transport.handle_request(request).read())
                    return httpx.Response(400)

                _run(vendor.model(transport=httpx.MockTransport(keep)), _intent(fake, how), streamed)
                yield bytes([number, how + streamed]) + bodies[0]


def check(data):
    if len(data) < 2:
        return
    fake, how, body = FAKES[data[0] % len(FAKES)], data[1], data[2:]

    def model(size):
        def answer(_):
            return httpx.Response(200, content=(body[at : at + size] for at in range(0, len(body), size)))

        return with_retry(fake([]).model(transport=httpx.MockTransport(answer)), constant(attempts=1))

    chat = Conversation()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ledger")
        whole = _run(record(model(len(body) + 1), path), _intent(fake, how).with_conversation(chat), how)
        assert not path.exists() or not diagnose(path)
    Conversation.model_validate_json(chat.model_dump_json())
    if how % 2:
        assert _run(model(len(body) // 20 + 1), _intent(fake, how), how) == whole
