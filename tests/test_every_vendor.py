"""Each feature works on every vendor, blocking and awaited, and what one vendor recorded replays.

Every case runs live from one of `.pyn` and plain Python, and is replayed from the other. The wire formats themselves
are tested in tests/providers/vendors.
"""

import base64
import contextlib
import json
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from nola_core import Conversation, File, Image, ask, gather, using
from nola_core.compiler import lower
from nola_providers import mcp, record, replay
from tests.support.asking import raises
from tests.support.chat import Awaited, Blocking
from tests.support.cli import process
from tests.support.fakes import INPUT, OUTPUT, WRITERS, Calls, FakeDeepSeek, FakeMessages
from tests.support.server import serve

PNG = b"\x89PNG\r\n\x1a\n picture"


@dataclass
class Quote:
    work: str
    price: int


QUOTE = {"work": "a new chain", "price": 30}
PYN = """
def quote(job, tools):
    return ..`a quote for` job [*tools]: Quote

def describe(job):
    return ..`describe` job
"""
PLAIN = SimpleNamespace(
    quote=lambda job, tools: ask("a quote for", {"job": job}, tools, returns=Quote),
    describe=lambda job: ask("describe", {"job": job}),
)


@pytest.fixture(scope="module")
def pyn():
    names = {"__name__": "shop", "Quote": Quote}
    exec(lower(PYN, "shop.pyn").text, names)
    return SimpleNamespace(quote=names["quote"], describe=names["describe"])


@pytest.fixture(params=WRITERS, ids=lambda fake: fake.__name__.removeprefix("Fake").lower())
def vendor(request):
    return request.param


@pytest.fixture(params=["pyn-blocking", "pyn-awaited", "plain-blocking", "plain-awaited"])
def live_then_replayed(request, pyn, tmp_path):
    """Gives (source, way) under a recording of the fake, and then the other source and way under its replay."""
    sources = [pyn, PLAIN] if "pyn" in request.param else [PLAIN, pyn]
    ways = [Blocking(), Awaited()] if "blocking" in request.param else [Awaited(), Blocking()]
    ledger = tmp_path / "ledger.jsonl"

    def check(fake, case):
        for model, source, way in zip([record(fake.model(), ledger), replay(ledger)], sources, ways, strict=True):
            with using(model=model):
                case(source, way)
        assert fake.bodies and not fake.refusals
        return ledger.read_text("utf-8")

    return check


def stock(part: str) -> int:
    return 3


def test_a_stream(vendor, live_then_replayed):
    def case(source, way):
        events = way.events(source.quote("skips", [stock]))
        assert [(e.kind, e.value.name) for e in events[:2]] == [("tool_start", "stock"), ("tool_end", "stock")]
        assert [event.value for event in events if event.kind == "partial"][-1] == QUOTE
        assert way.text(source.describe("skips")) == "The chain is worn."

    live_then_replayed(vendor([Calls(("stock", {"part": "chain"})), QUOTE, "The chain is worn."]), case)


def test_media(vendor, live_then_replayed):
    fake = vendor(["A bent rim."])
    files = [File(b"Front wheel.", media_type="text/plain")] + ([] if vendor is FakeDeepSeek else [Image(PNG)])

    def case(source, way):
        assert way.run(source.describe(files)) == "A bent rim."

    ledger, picture = live_then_replayed(fake, case), base64.b64encode(PNG).decode()
    assert "Front wheel." in json.dumps(fake.bodies) and picture not in ledger
    assert vendor is FakeDeepSeek or picture in json.dumps(fake.bodies)


def test_a_conversation(vendor, live_then_replayed):
    fake = vendor([Calls(("stock", {"part": "chain"})), QUOTE, "It wears with use."])

    def case(source, way):
        chat = Conversation()
        assert way.run(source.quote("skips", [stock]).with_conversation(chat)) == Quote(**QUOTE)
        chat = Conversation.model_validate_json(chat.model_dump_json())
        assert way.run(source.describe("why").with_conversation(chat)) == "It wears with use."
        assert len(chat.messages) == 6

    live_then_replayed(fake, case)
    assert "a new chain" in json.dumps(fake.bodies[-1])


def test_an_approval(vendor, live_then_replayed):
    def case(source, way):
        ordered = []

        def order(count: int) -> None:
            ordered.append(count)

        assert way.run(source.quote("skips", [order]).with_approval(lambda _, args: args["count"] < 9)).price == 30
        assert ordered == [1]

    live_then_replayed(vendor([Calls(("order", {"count": 900}), ("order", {"count": 1})), QUOTE]), case)


def test_a_budget(vendor, live_then_replayed):
    fake = vendor(lambda body: Calls(("stock", {"part": "chain"})))

    def case(source, way):
        for job, cap in ("skips", {"requests": 2}), ("creaks", {"tokens": INPUT + OUTPUT + 1}):
            with raises("NOLA3030") as caught:
                way.run(source.quote(job, [stock]).with_budget(**cap))
            assert len(caught.value.receipt.turns) == 2

    live_then_replayed(fake, case)
    assert len(fake.bodies) == 4


def test_a_gather(vendor, live_then_replayed):
    jobs = [f"job-{number}!" for number in range(8)]

    def case(source, way):
        assert way.run(gather(map(source.describe, jobs), limit=4)) == [job.upper() for job in jobs]

    live_then_replayed(vendor(lambda body: next(job for job in jobs if job in json.dumps(body)).upper()), case)


@pytest.fixture(scope="module")
def server_tools():
    pytest.importorskip("mcp")
    from tests.support import mcp_server

    with mcp([sys.executable, mcp_server.__file__]) as tools:
        yield list(tools)


def test_an_mcp_server(vendor, live_then_replayed, server_tools):
    fake = vendor([Calls(("add", {"a": 40000, "b": 1234}), ("order", {"part": "chain"})), QUOTE])

    def case(source, way):
        assert way.run(source.quote("skips", server_tools)) == Quote(**QUOTE)

    live_then_replayed(fake, case)
    assert "41234" in json.dumps(fake.bodies[1]) and "no chain in stock" in json.dumps(fake.bodies[1])


GO_ON = """
import json, sys
import nola_providers
from nola_core import Conversation, using

chat = Conversation.model_validate_json(sys.stdin.read())
for vendor, name, options in json.loads(sys.argv[1]):
    with using(model=getattr(nola_providers, vendor)(name, **options)):
        ask (..`and then?`).with_conversation(chat)
print(chat.model_dump_json())
"""


def test_a_conversation_goes_to_another_process_through_every_vendor_and_back(tmp_path):
    first, chat = FakeMessages([Calls(("stock", {"part": "chain"})), QUOTE, "Home again."]), Conversation()
    with using(model=first.model()):
        PLAIN.quote(Image(PNG), [stock]).with_conversation(chat).run()
    fakes = {fake.api: fake([f"From {fake.api}."]) for fake in WRITERS[:4]}
    (tmp_path / "main.pyn").write_text(GO_ON, encoding="utf-8")
    with contextlib.ExitStack() as servers:
        models = []
        for api, fake in fakes.items():
            url = servers.enter_context(serve(fake.handle)).url
            models.append(
                (fake.vendor, fake.name, {"base_url": url} | ({"api": api} if fake.vendor == "openai" else {}))
            )
        command = sys.executable, "-m", "nola_cli", "run", "main.pyn", json.dumps(models)
        code, out, err = process(*command, cwd=tmp_path, input=chat.model_dump_json())
    assert code == 0, err
    for fake in fakes.values():
        assert base64.b64encode(PNG).decode() in json.dumps(fake.bodies) and "a new chain" in json.dumps(fake.bodies)
    with using(model=first.model()):
        assert ask("last").with_conversation(Conversation.model_validate_json(out)).run() == "Home again."
    assert all(f"From {api}." in json.dumps(first.bodies[-1]) for api in fakes)
