"""What must not pass for an answer or for a call: nothing, reasoning, a call written as text, unknown arguments."""

import dataclasses
import json
import random
from collections.abc import Iterable
from functools import partial
from typing import Any

import pytest
from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator
from pydantic.json_schema import SkipJsonSchema

from nola_core import NolaError, Reply, Tool, ask, using
from nola_core.models.protocol import Provider
from nola_providers import mock_provider, raw_text
from tests.support.probes import answer, called, correction, refusal


class Supplier(BaseModel):
    name: str


def order(part: str) -> str:
    return "ordered"


def with_tool(returns, *texts):
    with using(model=mock_provider(map(raw_text, texts))):
        return ask("go", [{"shop": [order]}], returns=returns).run()


@pytest.mark.parametrize("returns", [str, Supplier])
@pytest.mark.parametrize("text", ["", " \n", "<think>hm</think>\n", "<think>hm", "hm\n</think>"])
def test_nothing_or_only_reasoning(returns, text):
    assert "the reply " in correction(returns, text)


CALL = '{"name": "shop_order", "arguments": {"part": "rim"}}'


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[{CALL}]",
        f"I will order it.\n```json\n{CALL}\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"[TOOL_CALLS][{CALL}]",
        f'{{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}',
        "{'name': 'shop.order', 'parameters': {'part': 'rim'}}",
        '<function=shop__order>{"part": "rim"}</function>',
        '<function_calls><invoke name="shop_order"><parameter name="part">rim</parameter></invoke>',
        '[shop_order(part="rim")]',
    ],
)
def test_a_call_written_as_text_is_sent_back(text):
    assert with_tool(str, text, "Spokes") == "Spokes"
    assert with_tool(Supplier, text, '{"name": "Spokes"}').name == "Spokes"
    assert with_tool(dict[str, Any], text, '{"a": 1}') == {"a": 1}


def test_speaking_of_a_call_is_an_answer():
    class Step(BaseModel):
        name: str
        arguments: dict[str, str]

    for text in (
        "I used shop_order(part='rim') for it.",
        "Wrap shop_order in `<tool_call>`.",
        CALL.replace("shop", ""),
    ):
        assert with_tool(str, text) == text
    assert with_tool(list[Step], f"[{CALL}]")[0].name == "shop_order"
    assert with_tool(Supplier, '{"name": "shop_order"}').name == "shop_order"
    assert answer(str, CALL) == CALL


class InPieces(Provider):
    def __init__(self, pieces):
        self.pieces = pieces

    async def respond(self, request, io):
        for piece in self.pieces:
            await request.on_text(piece)
        return Reply("".join(self.pieces))


@pytest.mark.parametrize(
    ("text", "shown", "resets"),
    [
        ("\n<think>secret</think>\n\nFour, or 4", "Four, or 4", 0),
        ("secret\n</think>\n\nFour", "Four", 1),
        ("secret.</think>Four", "Four", 1),
        ("<think>secret</think>4", "4", 0),
        ("<th", "<th", 0),
        (" <b>End with </think> here", " <b>End with </think> here", 0),
        ("```\n</think>\n```", "```\n</think>\n```", 0),
        ("Write <think>x</think>\nthen", "Write <think>x</think>\nthen", 0),
    ],
)
def test_a_stream_holds_no_reasoning_wherever_it_is_cut(text, shown, resets):
    chance = random.Random(1)
    for _ in range(20):
        cuts = sorted(chance.sample(range(1, len(text)), chance.randrange(len(text))))
        pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        stream, seen, count = ask("go").with_model(InPieces(pieces)).stream(), "", 0
        for event in stream:
            if event.kind == "reset":
                seen, count = "", count + 1
            elif event.kind == "text":
                seen += event.value
        assert seen == stream.result == shown
        assert count <= resets


class Filter(BaseModel):
    older_than_days: int | None = None
    tenant: SkipJsonSchema[int] = 1


@dataclasses.dataclass
class Range:
    low: int


class Labels(BaseModel):
    model_config = ConfigDict(extra="allow")


def delete(where: Filter | None = None, spans: dict[str, list[Range]] | None = None, labels: Labels | None = None):
    return "deleted"


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        ({"where": {"older_than": 90}}, "invalid"),
        ({"where": {"tenant": 2}}, "invalid"),
        ({"spans": {"any": [{"low": 1, "high": 2}]}}, "invalid"),
        ({"where": {"older_than_days": 90}, "spans": {"any": [{"low": 1}]}, "labels": {"any": 1}}, "ok"),
    ],
)
def test_an_unknown_argument_at_any_depth_stops_the_call(arguments, outcome):
    assert called(delete, arguments).outcome == outcome


DAYS = {"type": "object", "properties": {"days": {"type": "integer"}}}
SIZE = {"properties": {"size": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (DAYS, {"days": 1}, {"day": 1}),
        ({"type": "array", "items": DAYS}, [{}], [{"day": 1}]),
        ({"anyOf": [DAYS, {"type": "null"}]}, None, {"day": 1}),
        ({"allOf": [DAYS, SIZE]}, {"days": 1, "size": 2}, {"days": 1, "sise": 2}),
        ({**DAYS, "anyOf": [SIZE, {"required": ["days"]}]}, {"days": 1, "size": 2}, {"days": 1, "sise": 2}),
        ({**DAYS, "additionalProperties": {"type": "string"}}, {"day": "x"}, {"day": 1}),
        ({"type": "object"}, {"any": {"thing": 1}}, []),
        ({"type": "string", "format": "date-time"}, "2027-01-03T10:00:00Z", "next friday"),
        ({"type": "string", "format": "date-time"}, "2027-01-03T10:00:00", "2027-01-03"),
        ({"type": "string", "format": "time"}, "09:30:00", "noon"),
        ({"type": "string", "format": "duration"}, "PT1H", "1 hour"),
        ({"type": "string", "format": "uri"}, "urn:a:b", "the home page"),
        ({"type": "string", "format": "uuid"}, "12345678-1234-5678-1234-567812345678", "1"),
        ({"type": "string", "pattern": r"^[\p{L} ]+$"}, "Zoë", "R2"),
        ({"type": "string", "pattern": r"^(?=.*\d)"}, "a1", "a"),
        ({"type": "number", "multipleOf": 0.01}, 19.99, 19.995),
        ({"uniqueItems": True}, [1, True, [1], {"a": 1}], [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]),
        ({"type": "object", "properties": {"a": {"required": True}, "b": {"required": False}}}, {"a": 1}, {"b": 1}),
        ({**DAYS, "required": None}, {}, 1),
    ],
)
def test_a_tools_json_schema_is_held_to(schema, good, bad):
    tool = Tool("take", "", {"type": "object", "properties": {"it": schema}}, lambda it: [it])
    assert called(tool, json.dumps({"it": good})).data == [good]
    assert called(tool, json.dumps({"it": bad})).outcome == "invalid"


def test_a_generator_function_is_no_tool():
    def wipe(disk: int):
        yield disk

    async def wipe_later(disk: int):
        yield disk

    class Wiper:
        def __call__(self, disk: int):
            yield disk

    for entry in (wipe, wipe_later, partial(wipe, 1), Wiper()):
        assert "generator" in refusal([entry]).message
    with pytest.raises(NolaError, match="NOLA2002"):
        Tool("wipe", "", {}, wipe)


def test_an_iterable_is_checked_before_it_is_returned():
    assert "[1]: " in correction(Iterable[int], '[1, "x"]')
    assert answer(Iterable[int], "[1, 2]") == [1, 2]


def test_a_sqlmodel_table_is_validated():
    sqlmodel = pytest.importorskip("sqlmodel")

    class Repair(sqlmodel.SQLModel, table=True):
        id: int | None = sqlmodel.Field(default=None, primary_key=True)
        hours: int = sqlmodel.Field(ge=0)

    assert "[0].hours: " in correction(list[Repair], '[{"hours": -1}]')
    assert answer(Repair, '{"hours": "2"}').hours == 2


@pytest.mark.parametrize("returns", [set[Supplier], dict[tuple[int, int], str], type[Supplier]])
def test_a_type_that_no_reply_could_fill(returns):
    assert refusal(returns=returns).code == "NOLA2002"


def test_a_validator_sees_the_asks_values():
    class Quote(BaseModel):
        words: str

        @field_validator("words")
        @classmethod
        def is_in_source(cls, words, info: ValidationInfo):
            if words not in info.context["source"]:
                raise ValueError("these words are not in the source")
            return words

    model = mock_provider([{"words": "bent fork"}, {"words": "bent rim"}])
    quote = ask("quote", {"source": "It has a bent rim."}, returns=Quote).with_model(model).run()
    assert quote.words == "bent rim"
    assert "not in the source" in model.requests[1].correction
