import json
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, SecretStr, computed_field, field_serializer

from nola_core import NolaError
from tests.support.probes import called, refusal, request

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


def shown(value):
    return request({"value": value}).prompt.partition('<input name="value">\n')[2].rpartition("\n</input>")[0]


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

    assert json.loads(shown(nested(100))) == nested(100)
    for value in (nested(5000), range(10**9), ["x" * 1_000_000] * 100, 10**5000):
        assert refusal({"big": value}).code == "NOLA3032"
