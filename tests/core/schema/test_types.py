import importlib
import json
import linecache
import sys
import types
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Generic, Literal, NamedTuple, TypeVar

import jsonschema
import pytest
from pydantic import BaseModel, Field, model_validator
from typing_extensions import TypedDict

import nola_core
from nola_core import call, slot, using
from nola_providers import mock_provider
from tests.support.probes import answer, refusal, request

T = TypeVar("T")


def schema(returns):
    return request(returns=returns).schema


def descriptions(node):
    return {name: field.get("description") for name, field in node["properties"].items()}


class Address(BaseModel):
    """A place."""

    street: str
    """With its number.

    No postcode."""


class Rider(Address):
    home: Address = Field(description="where")
    """Loses to the Field."""
    title: str
    properties: dict[str, int]
    default: dict[str, str] = {"title": "kept"}
    """A default."""

    @model_validator(mode="before")
    @classmethod
    def unchanged(cls, data):
        return data


@dataclass
class Bike:
    make: str
    "The make."


class Base(TypedDict):
    id: int
    """The id."""


class Job(Base):
    """A job."""

    fault: str
    """The fault."""


class Urgency(Enum):
    LOW = "low"
    """Can wait."""
    HIGH = "high"


class Point(NamedTuple):
    x: int
    """Across."""
    y: int


class Page(BaseModel, Generic[T]):
    """One page."""

    items: list[T]
    """In order."""


class Part(BaseModel):
    parts: list["Part"]


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


def test_a_schema_holds_no_needless_key():
    class Order(BaseModel):
        bike: Bike
        price: Decimal = Field(gt=0, max_digits=5)
        note: str | None = None

    assert schema(Order) == {
        "properties": {
            "bike": {
                "properties": {"make": {"description": "The make.", "type": "string"}},
                "required": ["make"],
                "type": "object",
            },
            "price": {"anyOf": [{"exclusiveMinimum": 0, "type": "number"}, {"type": "string"}]},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["bike", "price"],
        "type": "object",
    }
    assert schema(str) is None


def test_fields_named_as_keywords_and_every_description_are_kept():
    rider = schema(Rider)
    assert descriptions(rider) == {
        "street": "With its number.\n\nNo postcode.",
        "home": "where",
        "title": None,
        "properties": None,
        "default": "A default.",
    }
    assert rider["properties"]["default"]["default"] == {"title": "kept"}
    assert rider["$defs"]["Address"]["description"] == "A place."


def test_docstrings_of_each_kind_of_class():
    assert descriptions(schema(Job)) == {"id": "The id.", "fault": "The fault."}
    assert schema(Job)["description"] == "A job."
    assert schema(Urgency)["description"] == "low: Can wait."
    assert [item["description"] for item in schema(Point)["prefixItems"]] == ["x: Across.", "y"]
    assert (schema(Page[int])["description"], descriptions(schema(Page[int]))) == ("One page.", {"items": "In order."})
    assert "description" not in Address.model_json_schema()["properties"]["street"]


def test_defaults_are_json_and_the_same_on_every_run():
    class Options(BaseModel):
        groups: tuple[frozenset[str], ...] = (frozenset("abcdefgh"),)
        most: float = Field(float("inf"), le=float("inf"))
        folder: Path = Path.home()

    fields = json.loads(json.dumps(schema(Options), allow_nan=False))["properties"]
    assert [field.get("default") for field in fields.values()] == [[list("abcdefgh")], "Infinity", None]


def test_two_classes_of_one_name():
    def first():
        class Item(BaseModel):
            n: int
            """First."""

        return Item

    def second():
        class Item(BaseModel):
            text: str = """a value that is
not indented"""
            n: int
            """Second."""

        return Item

    one, two = first(), second()
    definitions = schema(tuple[one, one, two, two])["$defs"]
    assert {name: descriptions(node)["n"] for name, node in definitions.items()} == {
        "Item": "First.",
        "Item2": "Second.",
    }


def test_a_class_with_an_ask_in_a_pyn_file(tmp_path, monkeypatch):
    source = (
        "from pydantic import BaseModel\n"
        "class Fault(BaseModel):\n"
        "    def advice(self):\n"
        "        return ask `what's wrong (\nwith` self: str\n"
        "    part: str\n"
        '    """Le câble."""\n'
    )
    (tmp_path / "faults_described.pyn").write_text(source, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.syspath_prepend(tmp_path)
    nola_core.install()
    assert descriptions(schema(importlib.import_module("faults_described").Fault)) == {"part": "Le câble."}


def test_a_class_in_a_notebook(monkeypatch):
    cell = 'from pydantic import BaseModel\nclass Cell(BaseModel):\n    n: int\n    "How many."\n'
    monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(cell), None, cell.splitlines(True), "<cell 1>"))
    exec(cell, vars(main))
    assert descriptions(schema(main.Cell)) == {"n": "How many."}


def test_recursion():
    deep = {"parts": [{"parts": [{"parts": []}]}]}
    jsonschema.validate(deep, schema(Part))
    assert not jsonschema.Draft202012Validator(schema(Part)).is_valid({"parts": [{"parts": [1]}]})
    assert answer(Part, json.dumps(deep)).model_dump() == deep


def test_the_tag_of_a_union_is_required():
    pet = Annotated[Cat | Dog, Field(discriminator="kind")]
    assert [member["required"] for member in schema(pet)["anyOf"]] == [["kind"], ["kind"]]
    assert answer(pet, '{"kind": "dog"}') == Dog()


def test_types_that_python_calls_equal_are_told_apart():
    assert (schema(list[Literal[1]])["items"], schema(list[Literal[True]])["items"]) == (
        {"const": 1, "type": "integer"},
        {"const": True, "type": "boolean"},
    )
    assert schema(int | str)["anyOf"] == schema(str | int)["anyOf"][::-1]
    assert [schema(Annotated[int, Field(ge=n), {}])["minimum"] for n in (1, 2)] == [1, 2]


def test_a_type_written_again_is_not_built_again():
    assert schema(list[Bike]) is schema(list[Bike])
    assert schema(Annotated[int, Field(ge=1), []]) is schema(Annotated[int, Field(ge=1), []])


class Opaque:
    pass


class Unfinished(BaseModel):
    other: "Missing"  # noqa: F821


@pytest.mark.parametrize("returns", [Opaque, list[Opaque], Unfinished, types.FunctionType, "Rider", 5])
def test_a_type_with_no_schema(returns):
    assert refusal(returns=returns).code == "NOLA2002"


def test_a_slot_keeps_its_text_and_the_words_of_its_type():
    def book(where, job):
        return where, job

    model = mock_provider([{"where": {"street": "Dam 1"}, "job": {"bay": 2}}])
    with using(model=model):
        booked = call(book, slot("the pickup", Address), {"bay": slot("1 to 4", int)}).run()
    assert booked == (Address(street="Dam 1"), {"bay": 2})
    sent = model.requests[0].schema
    assert descriptions(sent)["where"] == "the pickup\nA place."
    assert descriptions(sent["properties"]["job"]) == {"bay": "1 to 4"}
