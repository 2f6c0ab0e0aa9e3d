"""Each type, on each vendor: the schema is accepted, allows the answer, and the answer comes back as that type."""

import enum
import json
import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypeVar
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, HttpUrl, create_model
from typing_extensions import TypedDict

from nola_core import NolaError, Tool, ask, using
from tests.support.fakes import Calls, FakeChat, FakeGemini, FakeLocal, FakeMessages, FakeResponses, Say

T = TypeVar("T")


class Address(BaseModel):
    """A postal address."""

    street: str = Field(description="with the house number")
    floor: int = 0


class Rider(BaseModel):
    home: Address = Field(description="where")
    work: Address | None = None


class Keywords(BaseModel):
    title: str
    properties: list[str]
    default: int
    type: str = "plain"
    ref: str = Field("", alias="$ref")


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


class Chain(BaseModel):
    link: int
    rest: "Chain | None"


class Point(NamedTuple):
    x: int
    label: str


class Size(enum.IntEnum):
    SMALL = 10
    LARGE = 20


class Colour(enum.Enum):
    RED = "Red"
    BLUE = "blue"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    lives: int | None = 1


class Mail(BaseModel):
    sender: str = Field(alias="from")


@dataclass
class Search:
    query: str
    limit: int = 20


class Row(TypedDict):
    id: int
    note: NotRequired[str]


class Page(BaseModel, Generic[T]):
    items: list[T]


class Valued(BaseModel):
    value: int


class Nothing(BaseModel):
    pass


Stock = create_model("Stock", stock=(dict[str, int], ...))
Wide = create_model("Wide", **{f"f{number}": (int | None, number) for number in range(40)})
Deep, deep_json = int, 1
for _ in range(12):
    Deep, deep_json = create_model("Level", inner=(Deep, ...)), {"inner": deep_json}
PARTS = {"name": "bike", "parts": [{"name": "wheel", "parts": [{"name": "hub", "parts": [{"name": "axle"}]}]}]}
ID = "12345678-1234-5678-1234-567812345678"
SAME = object()

# The type, an answer as JSON, and the value that it must become: SAME, or None for the model made of that JSON.
CASES = {
    "int": (int, 7, SAME),
    "huge int": (int, 2**70 + 1, SAME),
    "float": (float, 0.5, SAME),
    "bool": (bool, False, SAME),
    "optional": (int | None, None, SAME),
    "optional text": (str | None, 'né 🙂 "}', SAME),
    "scalar union": (int | str, "7", SAME),
    "list": (list[int], [4, 5], SAME),
    "empty list": (list[str], [], SAME),
    "bare list": (list, [1, "a", {"b": None}], SAME),
    "set": (set[int], [1, 2], {1, 2}),
    "dict": (dict[str, int], {"chain": 3, "value": 1}, SAME),
    "dict field": (Stock, {"stock": {"chain": 3}}, Stock(stock={"chain": 3})),
    "dict by int": (dict[int, list[str]], {"1": ["a"]}, {1: ["a"]}),
    "dict by enum": (dict[Colour, int], {"Red": 1}, {Colour.RED: 1}),
    "list of dicts": (list[dict[str, Any]], [{"value": [None]}], SAME),
    "tuple": (tuple[str, int], ["a", 1], ("a", 1)),
    "open tuple": (tuple[int, ...], [1, 2, 3], (1, 2, 3)),
    "tuple of objects": (tuple[Search, Cat], [{"query": "a"}, {"kind": "cat"}], (Search("a"), Cat(kind="cat"))),
    "named tuple": (Point, [1, "a"], Point(1, "a")),
    "literal": (Literal["a", "b"], "b", SAME),
    "one literal": (Literal["only"], "only", SAME),
    "int literal": (Literal[10, 20], 20, SAME),
    "mixed literal": (Literal["a", 1, True, None], None, SAME),
    "many literals": (Literal[tuple(f"v{number}" for number in range(1200))], "v1100", SAME),
    "int enum": (Size, "LARGE", Size.LARGE),
    "enum": (Colour, "Red", Colour.RED),
    "date": (date, "2027-01-02", date(2027, 1, 2)),
    "datetime": (datetime, "2027-01-02T09:00:00Z", datetime(2027, 1, 2, 9, tzinfo=UTC)),
    "duration": (timedelta, "PT1H", timedelta(hours=1)),
    "uuid": (UUID, ID, UUID(ID)),
    "url": (HttpUrl, "https://example.com/", HttpUrl("https://example.com/")),
    "decimal": (Decimal, Decimal("98765432109876543.21"), SAME),
    "bounds": (Annotated[int, Field(gt=0, le=4, multiple_of=2)], 4, SAME),
    "lengths": (Annotated[list[Annotated[str, Field(max_length=9000)]], Field(min_length=2)], ["a", "b"], SAME),
    "pattern": (Annotated[str, Field(pattern=r"\b[A-Z]\d+")], "B12", SAME),
    "described ref": (Rider, {"home": {"street": "Dam 1"}}, Rider(home=Address(street="Dam 1"))),
    "keyword names": (Keywords, {"title": "t", "properties": ["p"], "default": 1, "$ref": "r"}, None),
    "recursion": (Part, PARTS, None),
    "recursive list": (list[Part], [PARTS], [Part(**PARTS)]),
    "required recursion": (Chain, {"link": 1, "rest": {"link": 2, "rest": {"link": 3, "rest": None}}}, None),
    "union": (Cat | Dog, {"kind": "cat"}, Cat(kind="cat")),
    "union with null": (Cat | Dog, {"kind": "dog", "lives": None}, Dog(kind="dog", lives=None)),
    "tagged union": (list[Annotated[Cat | Dog, Field(discriminator="kind")]], [{"kind": "cat"}], [Cat(kind="cat")]),
    "alias": (Mail, {"from": "Imke"}, None),
    "dataclass default": (Search, {"query": "chain"}, Search("chain", 20)),
    "typed dict": (Row, {"id": 1}, SAME),
    "generic": (Page[Search], {"items": [{"query": "a"}]}, Page[Search](items=[Search("a")])),
    "field named value": (Valued, {"value": 1}, None),
    "list with value": (list[Valued], [{"value": 1}, {"value": 2}], [Valued(value=1), Valued(value=2)]),
    "no fields": (Nothing, {}, None),
    "many optional fields": (Wide, {f"f{number}": None for number in range(40)}, None),
    "deep": (Deep, deep_json, None),
}


def case(name):
    kind, answer, expected = CASES[name]
    return kind, answer, answer if expected is SAME else kind(**answer) if expected is None else expected


def test_every_type_as_an_answer(vendor, run_both):
    for name in CASES:
        kind, answer, expected = case(name)
        for run in run_both:
            fake = vendor([answer])
            value = run(fake.model(), ask(name, returns=kind))
            assert (name, value, type(value)) == (name, expected, type(expected))


def test_every_type_as_an_argument(vendor, run_once):
    got = []
    for name in CASES:
        kind, answer, expected = case(name)
        got.clear()

        def tool(given):
            got.append(given)

        tool.__annotations__ = {"given": kind}
        assert run_once(vendor([Calls(("tool", {"given": answer})), "done"]).model(), ask(name, [tool])) == "done"
        assert (name, got, type(got[0])) == (name, [expected], type(expected))


def test_a_reply_fits_the_users_own_schema_and_keeps_its_digits(vendor):
    @dataclass
    class Price:
        amount: Decimal
        currency: str = "EUR"

    replies = []
    fake = vendor([[{"amount": Decimal("98765432109876543.210")}]])
    with using(model=fake.model(), observers=[lambda event: event.kind == "reply" and replies.append(event.value)]):
        ask("prices", returns=list[Price]).run()
    assert replies[0].text == '[{"amount":98765432109876543.210}]'


def test_no_description_is_lost_or_sent_twice(vendor, run_once):
    fake = vendor([{"home": {"street": "Dam 1"}}])
    run_once(fake.model(), ask("the rider", returns=Rider))
    sent = json.dumps(fake.bodies[0])
    assert [sent.count(words) for words in ("where", "A postal address.", "with the house number")] == [1, 1, 1]


def test_a_constraint_that_cannot_be_sent_is_told_and_still_checked(vendor, run_once):
    fake = vendor([Say('{"n": 7}'), {"n": 14}])
    kind = create_model("Count", n=(int, Field(multiple_of=14)))
    assert run_once(fake.model(), ask("n", returns=kind)).n == 14
    assert "multipleOf" in json.dumps(fake.bodies[0])
    assert len(fake.bodies) == 2


def test_strict_mode_is_used_where_it_can_say_the_type(run_once):
    fake = FakeResponses([{"query": "a"}, {"a": 1}])
    run_once(fake.model(), ask("search", returns=Search))
    run_once(fake.model(), ask("stock", returns=dict[str, int]))
    assert [body["text"]["format"]["strict"] for body in fake.bodies] == [True, False]


def test_an_enum_in_another_letter_case_is_respelt(run_once):
    kind = create_model("Paint", colour=(Colour | None, ...), note=(str, ...))
    fake = FakeMessages([Say('{"colour": "RED", "note": "RED"}')])
    assert run_once(fake.model(), ask("paint", returns=kind)) == kind(colour=Colour.RED, note="RED")


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"value": [4, 5]}\n```',
        'Here: { "value" : [4, 5] } Bye.',
        '<think>try {"value": [1]}</think>{"value": [4, 5]}',
        "[4, 5]",
    ],
)
def test_a_host_that_ignores_the_schema_needs_no_correction(run_once, text):
    assert run_once(FakeLocal([Say(text)]).model(), ask("ids", returns=list[int])) == [4, 5]


def test_two_wrapped_answers_are_not_chosen_between(run_once):
    with pytest.raises(NolaError, match="NOLA3024"):
        run_once(FakeLocal([Say('Either {"value": 1} or {"value": 2}')] * 2).model(), ask("n", returns=int))


FOREIGN = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "definitions": {"id": {"type": ["string", "integer"]}},
    "properties": {
        "a": {"allOf": [{"$ref": "#/definitions/id"}], "description": "an id"},
        "b": {"$ref": "#/properties/c"},
        "c": {"oneOf": [{"const": 1}, {"type": "string", "format": "regex"}]},
        "d": {"type": "array", "uniqueItems": True, "items": {"$ref": "#/definitions/id"}},
    },
    "required": ["a"],
}


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        (FOREIGN, {"a": 1, "b": "x"}),
        ({}, {}),
        ({"anyOf": [{"properties": {"a": {"type": "string"}}}, {"type": "object", "required": ["b"]}]}, {"b": 1}),
        ({"type": "object", "properties": {"a": {"enum": []}, "b": False, "c": {"allOf": [True]}}}, {"c": 1}),
        ({"type": "object"}, {"any": 1}),
        ({"type": "object", "properties": {"x": True}, "additionalProperties": {}}, {"x": [1], "y": 2}),
        ({"type": "object", "properties": {"next": {"$ref": "#"}}}, {"next": {"next": {}}}),
        ({"type": "object", "required": ["x"], "properties": {}}, {"x": 1}),
    ],
)
def test_a_tool_whose_schema_came_from_elsewhere(vendor, run_once, parameters, arguments):
    got = []
    tool = Tool("use", "Use it.", parameters, lambda **given: got.append(given))
    run_once(vendor([Calls(("use", arguments)), "done"]).model(), ask("go", [tool]))
    assert got == [arguments]


def random_case(rng, depth):
    """A type, a JSON answer and its value."""
    form = rng.choice(["leaf", "list", "dict", "tuple", "optional", "model", "model"] if depth else ["leaf"])
    if form == "leaf":
        return case(rng.choice(["int", "bool", "enum", "date", "literal", "optional text", "union", "bounds"]))
    kind, answer, value = random_case(rng, depth - 1)
    if form == "model":
        model = create_model(f"M{rng.random()}", value=(kind, ...), again=(kind, value), spare=(int, 5))
        return model, {"value": answer, "again": answer}, model(value=value)
    return {
        "list": (list[kind], [answer], [value]),
        "dict": (dict[str, kind], {"k": answer}, {"k": value}),
        "tuple": (tuple[kind, str], [answer, "s"], (value, "s")),
        "optional": (kind | None, answer, value),
    }[form]


def test_random_types_come_back_whole(run_once):
    rng = random.Random(4)
    for _ in range(25):
        kind, answer, value = random_case(rng, 4)
        for fake in (FakeChat, FakeMessages, FakeGemini):
            assert run_once(fake([answer]).model(), ask("it", returns=kind)) == value
