"""The least of Chat Completions that tests of the way to a vendor need, and each way of running an ask."""

import asyncio
import json

import pytest

from nola_core import NolaError, ask
from tests.support.server import Response


def said(text):
    return {"choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}]}


def echo(request):
    """Answers with the prompt, streamed if that was asked for."""
    text = request.json["messages"][-1]["content"]
    return Response([piece(text), END]) if request.json.get("stream") else said(text)


def piece(text, finish=None):
    event = {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish}]}
    return f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


END = piece("", "stop") + b"data: [DONE]\n\n"


def question(model, words="hello"):
    return ask(words).with_model(model)


class Blocking:
    def run(self, intent):
        return intent.run()

    def events(self, intent, stop_after=None):
        found = []
        for event in intent.stream():
            found.append(event)
            if len(found) == stop_after:
                break
        return found

    def text(self, intent):
        return "".join(event.value for event in self.events(intent) if event.kind == "text")

    def error(self, intent, streamed=False):
        with pytest.raises(NolaError) as caught:
            self.events(intent) if streamed else self.run(intent)
        return caught.value


class Awaited(Blocking):
    def run(self, intent):
        async def main():
            return await intent

        return asyncio.run(main())

    def events(self, intent, stop_after=None):
        async def main():
            found = []
            async for event in intent.stream():
                found.append(event)
                if len(found) == stop_after:
                    break
            return found

        return asyncio.run(main())


either_way = pytest.mark.parametrize("way", [Blocking(), Awaited()], ids=["blocking", "awaited"])
