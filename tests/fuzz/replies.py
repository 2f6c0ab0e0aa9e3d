"""A model's text through `ask`, as an answer or a tool's arguments. The first byte picks the type, the second how."""

import enum
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel

from nola_core import Choice, NolaError, Scale, Tool, ask, using
from nola_providers import mock_provider, raw_text, tool_calls
from tests.fuzz.damage import ODD
from tests.fuzz.damage import mutate as mutate


class Size(enum.Enum):
    SMALL = "small"
    LARGE = 2


class Part(BaseModel):
    name: str
    price: Decimal = Decimal(0)
    size: Size | None = None
    parts: list["Part"] = []


@dataclass
class Job:
    due: date
    at: datetime | None = None
    takes: timedelta = timedelta(0)
    tags: set[int] = field(default_factory=set)


SAMPLES = [
    (str, "hello"),
    (int, "42"),
    (float, "-1.5e3"),
    (bool, "True"),
    (Decimal, "19.990"),
    (Fraction, '"1/3"'),
    (date, "2027-01-02"),
    (Literal["a", "b"], "a"),
    (int | str | None, "null"),
    (list[int], "[1, 2.0]"),
    (tuple[int, UUID], '[1, "12345678123456781234567812345678"]'),
    (dict[int, Decimal], '{"1": 2.5}'),
    (dict[str, Any], '{"a": [{"b": "\\u00e9"}]}'),
    (set[Any], '[1, "a"]'),
    (Part, '{"name": "hub", "price": 9.5, "size": 2, "parts": "[{\\"name\\": \\"axle\\", \\"price\\": null}]"}'),
    (Job | Part, '{"due": "2027-01-02", "at": "2027-01-02T03:04:05Z", "takes": "PT1H", "tags": [1]}'),
    (Choice[Literal["a", "b"]], '{"value": "a", "probabilities": {"a": 0.9, "b": 0.1}, "confidence": 0.8}'),
    (Scale[Literal["low", "high"]], '{"score": 0.1, "probabilities": {"low": 0.9, "high": 0.1}, "confidence": 0.8}'),
]
WORDS = [
    *ODD[:-4],
    b"```json\n",
    b"\n```",
    b"<think>",
    b"</think>\n",
    b"NaN",
    b"-Infinity",
    b"\xef\xbb\xbf",
    b": ",
    b"e99",
    b"'",
    b"// ",
    b"/*",
    b"#",
    b"None",
    b"<tool_call>",
]
_FIELDS = {"n": {"type": "number", "multipleOf": 0.5}, "on": {"format": "date"}, "more": {"$ref": "#"}}
_FIELDS["tags"] = {"type": "array", "uniqueItems": True}


def _tool_for(kind):
    def take(value: kind):
        return "taken"

    return take


_TOOLS = [_tool_for(kind) for kind, _ in SAMPLES]
_BY_SCHEMA = Tool("take", "", {"type": "object", "properties": _FIELDS}, lambda **_: "taken")


def seeds():
    for number, (_, text) in enumerate(SAMPLES):
        yield bytes([number + 18, 0]) + text.encode()
        yield bytes([number + 18, 1]) + f"<think>[0]</think>\nHere:\n```json\n{text}\n```".encode()
        yield bytes([number + 18, 2]) + f'{{"value": {text}}}'.encode()
        yield bytes([number + 18, 0]) + text.replace('"', "'").replace("}", ",}").encode()
    yield b'\0\3{"n": 1.5, "on": "2027-01-02", "more": {"tags": [1, {}]}}'


def check(data):
    if len(data) < 2:
        return
    which, how, text = data[0] % len(SAMPLES), data[1] % 4, data[2:].decode("utf-8", "surrogateescape")
    if how < 2:
        script, intent = [raw_text(text)] * 2, ask("go", returns=SAMPLES[which][0])
    else:
        script, intent = [tool_calls(("take", text)), "done"], ask("go", [_TOOLS[which] if how == 2 else _BY_SCHEMA])
    with using(model=mock_provider(script)) as receipts:
        try:
            value = intent.stream().result if how == 1 else intent.run()
        except NolaError as error:
            assert error.code == "NOLA3024" and how < 2, error
            str(error).encode("utf-8")
        else:
            assert how < 2 or value == "done"
    assert receipts[0].fingerprint
