import json
import random
from collections import OrderedDict, deque, namedtuple
from collections.abc import Iterable
from dataclasses import dataclass, make_dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum, IntEnum, IntFlag
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, SecretStr, computed_field, create_model, field_serializer

from nola_core import NolaError, ask, members
from nola_providers import mock_provider
from tests.support.probes import called, refusal, request
from tests.support.values import sent, shown

LETTERS = list("abcdefghijkl")


class Colour(Enum):
    RED = "red"


class Tag(BaseModel, frozen=True):
    name: str


@dataclass
class Shelf:
    labels: frozenset[str]


class Bike(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)
    parts: set[str] = Field(set(LETTERS), serialization_alias="Parts")
    tags: set[Tag] = {Tag(name=name) for name in LETTERS}
    shelves: dict[int, list[Shelf]] = {1: [Shelf(frozenset(LETTERS))]}
    other: Any = None


class Account(BaseModel):
    password: SecretStr = SecretStr("hunter2")
    internal: str = Field("hidden", exclude=True)
    since: date = date(2027, 1, 2)
    folder: Path = Path("a", "b")

    @field_serializer("since", when_used="json")
    def year(self, since):
        return since.year

    @computed_field
    @property
    def active(self) -> bool:
        return True


def test_a_str_is_as_it_is_and_the_rest_is_indented_json():
    assert shown('say "né"\n') == 'say "né"\n'
    assert shown({"name": "Łódź", "ids": [1]}) == '{\n  "name": "Łódź",\n  "ids": [\n    1\n  ]\n}'


@pytest.mark.parametrize(
    ("value", "data"),
    [
        ({"at": date(2027, 1, 2), "cost": Decimal("1.50")}, {"at": "2027-01-02", "cost": "1.50"}),
        (None, None),
        (2**70 + 1, 2**70 + 1),
        ({"mean": float("nan"), "most": float("-inf")}, {"mean": "NaN", "most": "-Infinity"}),
        ((Colour.RED, timedelta(days=1), UUID(int=0)), ["red", "P1D", str(UUID(int=0))]),
        ({1: 1, Colour.RED: 2, date(2027, 1, 2): 3, None: 4}, {"1": 1, "red": 2, "2027-01-02": 3, "null": 4}),
        ({10, 9, 2.5}, [2.5, 9, 10]),
        ({"b", 1, None}, ["b", 1, None]),
        (RootModel[set[str]](set(LETTERS)), LETTERS),
        ({"caf\udce9": Tag(name="x").model_copy(update={"name": "caf\udce9"})}, {"caf\\udce9": {"name": "caf\\udce9"}}),
        (Account(), {"password": "**********", "since": 2027, "folder": "a/b", "active": True}),
        (
            Bike(other={"deep": [set(LETTERS), float("nan")]}),
            {
                "Parts": LETTERS,
                "tags": [{"name": name} for name in LETTERS],
                "shelves": {"1": [{"labels": LETTERS}]},
                "other": {"deep": [LETTERS, "NaN"]},
            },
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_and_results(value, data):
    message = called({"tool": lambda: value})
    assert json.loads(shown(value).encode("utf-8")) == json.loads(message.text) == message.data == data


def holds_itself():
    value = []
    value.append({"again": value})
    return value


@pytest.mark.parametrize(
    "value",
    [
        object(),
        [{"a": object()}],
        Bike(other=object()),
        b"text",
        Bike,
        print,
        iter([1]),
        {1: 1, "1": 2},
        holds_itself(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_with_no_json_form(value):
    error = refusal({"thing": value})
    assert error.code == "NOLA3009"
    assert "`thing`" in error.message
    assert " at 0x" not in str(error)


def test_a_result_with_no_json_form_names_the_tool():
    with pytest.raises(NolaError, match=r"NOLA3009.*`find`"):
        called({"find": lambda: object()})


@pytest.mark.parametrize("value", [Path("a.pdf"), [Path("a.pdf")]])
def test_a_bare_path(value):
    error = refusal({"report": value})
    assert error.code == "NOLA3009"
    assert "File(path)" in error.hint


def test_limits():
    def nested(depth):
        value = 1
        for _ in range(depth):
            value = {"a": value}
        return value

    assert json.loads(shown(nested(190))) == nested(190)
    for value in (nested(5000), range(10**9), ["x" * 1_000_000] * 100, 10**5000):
        assert refusal({"big": value}).code == "NOLA3032"


class Priority(IntEnum):
    LOW = 1
    HIGH = 2


class Access(IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: Any
    y: Any


def in_model(value, kind=Any, **config):
    return create_model("Holder", __config__=ConfigDict(**config), held=(kind, ...))(held=value)


@pytest.mark.parametrize(
    ("value", "kind", "data"),
    [
        (Priority.HIGH, Priority, "HIGH"),
        ({Priority.LOW: [Priority.HIGH]}, dict[Priority, list[Priority]], {"LOW": ["HIGH"]}),
        ({Priority.LOW, Priority.HIGH}, set[Priority], ["HIGH", "LOW"]),
        (Access.READ | Access.WRITE, Access, ["READ", "WRITE"]),
        (Access(0), Access, []),
        (Access(9), Access, ["READ", 8]),
        (Point(1, Path("a")), Point, {"x": 1, "y": "a"}),
    ],
    ids=str,
)
def test_names_reach_the_model_alone_and_inside_a_pydantic_model(value, kind, data):
    assert sent([value]) == [data]
    assert sent(in_model(value, kind)) == sent(in_model(value)) == {"held": data}


def test_an_enum_field_that_stores_its_number_or_has_a_serializer():
    class Job(BaseModel, use_enum_values=True):
        stored: list[Priority] | None
        written: Priority

        @field_serializer("written")
        def as_rank(self, written):
            return f"P{written}"

    assert sent(Job(stored=[1], written=2)) == {"stored": ["LOW"], "written": "P2"}


def test_a_mock_may_answer_with_a_named_tuple():
    assert ask("where", returns=Point).with_model(mock_provider([Point(1, 2)])).run() == Point(1, 2)


def test_an_order_that_means_something_is_kept_and_marked():
    ranking = OrderedDict(a=1, b=2)
    ranking.move_to_end("a")
    assert sent(ranking.keys()) == ["b", "a"] and sent(ranking.items()) == [["b", 2], ["a", 1]]
    for value in ({"held": ranking}, in_model(ranking)):
        data = called({"tool": partial(lambda value: value, value)}).data
        assert (type(data), type(data["held"]), list(data["held"])) == (dict, OrderedDict, ["b", "a"])


@pytest.mark.parametrize("value", [in_model([1], Iterable[int]), in_model({1: 1, "1": 2})], ids=["once", "keys"])
def test_what_pydantic_would_lose_is_refused(value):
    assert refusal({"thing": value}).code == "NOLA3009"


def test_a_value_that_doubles_at_each_level_is_refused_without_being_expanded():
    reads = []

    class Leaf(dict):
        def items(self):
            reads.append(1)
            return super().items()

    Pair = create_model("Pair", both=(Any, ...))
    for double in (lambda x: [x, x], lambda x: {"a": x, "b": (x,)}, lambda x: Point(x, x), lambda x: Pair(both=[x, x])):
        value = Leaf(a=1)
        for _ in range(40):
            value = double(value)
        assert refusal({"big": value}).code == "NOLA3032"
    assert len(reads) < 50_000


def test_a_shared_part_is_sent_each_time():
    part = list(range(1000))
    assert sent([part, part, [part]]) == [part, part, [part]]


def test_every_name_and_value_reaches_the_request_or_the_ask_is_refused():
    chance, words, refused = random.Random(13), [], 0

    def word():
        words.append(f"w{len(words)}x")
        return words[-1]

    leaves = [
        word,
        lambda: Enum("Numbered", [word()])(1),
        lambda: Enum("Worded", {"A": word()}).A,
        lambda: IntFlag("Flags", [word(), word()])(3),
        lambda: {word(), word()},
        lambda: {word(): 1}.keys(),
        lambda: {IntEnum("Key", [word()])(1): word()},
        lambda: iter([word()]) if chance.random() < 0.2 else word(),
    ]
    records = [
        dict,
        OrderedDict,
        lambda fields: SimpleNamespace(**fields),
        lambda fields: namedtuple("Row", fields)(**fields),
        lambda fields: make_dataclass("Record", fields, slots=chance.random() < 0.5)(**fields),
        lambda fields: create_model("Model", **dict.fromkeys(fields, (Any, ...)))(**fields),
        lambda fields: create_model("Open", __config__=ConfigDict(extra="allow"))(**fields),
    ]

    def value(depth):
        if not depth or chance.random() < 0.2:
            return chance.choice(leaves)()
        parts = [value(depth - 1) for _ in range(chance.randint(1, 2))]
        if chance.random() < 0.3:
            return chance.choice([list, tuple, deque, RootModel[Any]])(parts)
        return chance.choice(records)({word(): part for part in parts})

    for _ in range(300):
        words.clear()
        model = mock_provider(["ok"])
        try:
            ask(word(), {word(): value(4)}).with_model(model).run()
        except NolaError as error:
            assert error.code == "NOLA3009" and not model.requests
            refused += 1
        else:
            assert [each for each in words if each not in model.requests[0].prompt] == []
    assert 0 < refused < 100


@dataclass
class Doc:
    body: str

    def delete(self) -> None: ...


class Note(BaseModel):
    def delete(self) -> None: ...


@pytest.mark.parametrize(
    "entries",
    [
        [{"a": Doc("a")}, {"b": Doc("b")}],
        [{"docs": [Doc("a"), Doc("b")]}],
        [Note()],
        ["text"],
        [{"n": 1}],
        [Colour.RED],
    ],
    ids=str,
)
def test_records_in_brackets_are_not_offered_as_tools(entries):
    error = refusal(entries)
    assert error.code == "NOLA2002" and "is data" in error.message and "outside the brackets" in error.hint


def test_one_dataclass_or_a_starred_record_is_still_a_group():
    entries = [{"shop": Doc("a")}, {"other": members(Doc("b"))}, *members(Note())]
    assert [tool.name for tool in request(entries).tools] == ["shop.delete", "other.delete", "delete"]
