import enum
import os
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, create_model

from nola_core import Conversation, Image, Tool, ask, call, slot, using
from nola_core.models.fingerprint import fingerprint, with_turns_listed
from nola_providers import mock_provider, raw_text, record, replay, tool_calls
from nola_providers.ledger.reading import read
from nola_providers.ledger.sharing import SharedData
from tests.support.ledgers import lines, loop

SAMPLE = Path(__file__).with_name("sample.replay.jsonl")


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Part(BaseModel):
    """A part of a bike."""

    title: str
    size: Size | None = None
    price: Decimal
    parts: list["Part"] = []


class Rider(BaseModel):
    tags: set[str]


def stock(name: str, since: date | None = None) -> dict:
    """How many are in stock."""
    return {"count": 2, "rider": Rider(tags={"a", "b", "c", "d"})}


def book(fault: str, bay: int) -> str:
    return f"{fault} in bay {bay}"


SCRIPT = [tool_calls(("stock", {"name": "tyre"})), raw_text("?"), {"title": "Tyre", "price": "9.50"}, "Łódź 🙂"]
SCRIPT += [{"fault": "Bent rim"}]


def sample():
    chat = Conversation()
    part = ask("a part for", {"rider": Rider(tags={"road", "gravel", "tall"})}, [stock], returns=Part)
    where = ask("where is", {"photo": Image("https://example.com/shop.png")}).with_params(temperature=0.5)
    return [
        part.with_conversation(chat).run().price,
        where.with_conversation(chat).run(),
        call(book, slot("the fault", str), 2).run(),
    ]


def test_the_sample_ledger_replays():
    """Users have committed ledgers like this one. If this fails, mend the code: never record the sample again."""
    with using(model=replay(SAMPLE), system="Be brief."):
        assert sample() == [Decimal("9.50"), "Łódź 🙂", "Bent rim in bay 2"]


def test_recording_still_writes_what_the_sample_holds(path):
    model = mock_provider(SCRIPT)
    with using(model=record(model, path), system="Be brief."):
        sample()
    shared = SharedData()
    entries = [entry for _, entries in read(path, on_shared=shared.add) for entry in entries]
    for key in "fingerprint", "turn":
        assert [entry[key] for entry in entries] == [line[key] for line in lines(SAMPLE)]
    assert [with_turns_listed(shared.ask_of(entry)) for entry in entries] == [line["request"] for line in lines(SAMPLE)]
    assert [fingerprint(request) for request in model.requests] == [line["fingerprint"] for line in lines(SAMPLE)]


def test_the_sample_replays_under_another_hash_seed_and_locale():
    program = f"from {__name__} import *; test_the_sample_ledger_replays()"
    env = {**os.environ, "PYTHONHASHSEED": "77", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", program], check=True, env=env, cwd=Path(__file__).parents[3])


def mark(intent):
    with using(model=mock_provider([KeyError()])) as receipts:
        try:
            intent.run()
        except Exception:
            return receipts[0].fingerprint


def test_class_names_and_the_order_of_choices_do_not_count():
    def shop(first, second, flip):
        inner = create_model(first + "In", n=(int, ...)), create_model(second + "In", m=(str, ...))
        a = create_model(first, x=(inner[0], ...), y=(inner[0], ...))
        b = create_model(second, x=(inner[1], ...), z=(inner[1], ...))
        either = b | a if flip else a | b
        return create_model(first + second, one=(either, ...), two=(list[either], ...))

    assert mark(ask("a", returns=shop("A", "B", False))) == mark(ask("a", returns=shop("Z", "Y", True)))
    assert mark(ask("a", returns=Literal["x", "y"])) == mark(ask("a", returns=Literal["y", "x"]))

    def offering(schema):
        return mark(ask("a", [Tool("t", "", {"type": "object", **schema}, print)]))

    assert offering({"title": "T", "additionalProperties": True}) == offering({})
    assert offering({"properties": {"title": {}}}) != offering({"properties": {}})


def test_all_that_the_model_is_told_counts():
    base = ask("a", {"x": 1})
    others = [ask("b", {"x": 1}), ask("a", {"y": 1}), ask("a", {"x": 2}), ask("a", {"x": True}), loop(1)]
    others += [ask("a", {"x": 1}, returns=kind) for kind in (int, tuple[int, str], tuple[str, int])]
    marks = [mark(intent) for intent in (base, base.with_params(temperature=0), *others)]
    with using(system="Be brief."):
        marks.append(mark(base))
    assert len(set(marks)) == len(marks)
