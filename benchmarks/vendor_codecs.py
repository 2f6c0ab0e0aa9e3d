"""CPU that each wire format costs, against Chat Completions: python benchmarks/vendor_codecs.py

"ask" is a whole ask through a transport that returns recorded bytes, so it holds no socket and no server. "codec" is
the part of it that differs: from a request to the bytes sent, and from the bytes received to a reply.
"""

import itertools
import sys
import time
from pathlib import Path
from typing import Literal

import httpx
from pydantic import BaseModel, Field

sys.path.insert(0, str(Path(__file__).parents[1]))

from nola_core import Tool, ask, jsontext, using
from nola_core.models.protocol import Attempt
from tests.support import fakes

FORMATS = [fakes.FakeChat, fakes.FakeResponses, fakes.FakeMessages, fakes.FakeGemini]
ROUNDS, SECONDS = 9, 0.02


class Line(BaseModel):
    part: str = Field(description="the part's name")
    count: int = Field(1, ge=1)
    state: Literal["new", "used"]


class Order(BaseModel):
    """A workshop order."""

    rider: str = Field(description="who ordered it")
    lines: list[Line]
    note: str | None = None


def find(query: str, limit: int = 20) -> list[str]:
    """Search the stock."""
    return ["chain", "tyre"]


def cases():
    order = {"rider": "Imke", "lines": [{"part": "chain", "count": 2, "state": "new"}] * 3, "note": "by Friday"}
    search = fakes.Calls(("find", {"query": "chain", "limit": 5}))

    def loop(turns, tools=0):
        parameters = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
        more = [Tool(f"tool{number}", "Does one thing.", dict(parameters), print) for number in range(tools)]
        return ask("the order", [find, *more], returns=Order).with_max_turns(turns), [search] * (turns - 1) + [order]

    yield "nested answer", ask("the order in", {"message": "Two chains, please."}, returns=Order), [order]
    yield "3 turns", *loop(3)
    yield "5 turns", *loop(5)
    yield "50 turns", *loop(50)
    yield "3 turns, 50 tools", *loop(3, 50)
    yield "3 turns, 500 tools", *loop(3, 500)


def prepare(kind, intent, script):
    """Run the ask once against a fake, and return the two ways to repeat it."""
    fake, requests, replies = kind(script), [], []

    def keep(request):
        replies.append(fake.transport.handle_request(request).read())
        return httpx.Response(200, content=replies[-1])

    observers = [lambda event: event.kind == "request" and requests.append(event.value)]
    with using(model=fake.model(transport=httpx.MockTransport(keep)), observers=observers):
        intent.run()
    again = itertools.cycle(replies)
    model = fake.model(transport=httpx.MockTransport(lambda _: httpx.Response(200, content=next(again))))
    connection, whole = model._connect(), intent.with_model(model)

    def codec():
        attempt = Attempt()
        for request, reply in zip(requests, replies, strict=True):
            request.attempt = attempt
            turn, body = connection.plan(request)
            jsontext.dumps(body).encode()
            connection.decode(jsontext.loads(reply.decode()), turn)

    return whole.run, codec


def cpu(work):
    start, runs = time.process_time(), 0
    while (spent := time.process_time() - start) < SECONDS:
        work()
        runs += 1
    return spent / runs * 1e6


def main():
    print(f"{'µs of CPU':26}" + "".join(f"{kind.api:>17}" for kind in FORMATS))
    for name, intent, script in cases():
        prepared = [prepare(kind, intent, script) for kind in FORMATS]
        for label, works in zip(("ask", "codec"), zip(*prepared, strict=True), strict=True):
            with using(model=fakes.FakeChat([]).model()):
                rounds = [[cpu(work) for work in works] for _ in range(ROUNDS)]
            best = [min(times) for times in zip(*rounds, strict=True)]
            print(f"{name:20}{label:6}" + "".join(f"{each:10.0f} {each / best[0]:5.2f}x" for each in best))


if __name__ == "__main__":
    main()
