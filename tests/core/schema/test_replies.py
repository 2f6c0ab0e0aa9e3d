import json
import random
from datetime import date
from decimal import Decimal
from enum import IntEnum
from typing import Annotated, Literal, NamedTuple

import pytest
from pydantic import BaseModel, Field, OnErrorOmit, field_validator

from nola_core.schema.answers import answer_for
from tests.support.probes import answer, correction


class N(BaseModel):
    n: int


class Line(BaseModel):
    sender: str = Field("me", alias="from")
    price: Decimal = Decimal(0)
    limit: int = 20
    bay: int | None = 3
    ids: list[int] = []
    more: list["Line"] = []


class Size(IntEnum):
    SMALL = 10


class Pair(NamedTuple):
    name: str
    count: int


@pytest.mark.parametrize(
    "text",
    [
        '{"n": 2}',
        '\ufeff {"n": 2}\r\n',
        '<think>try {"n": 1}</think>{"n": 2}',
        'try {"n": 1} or {"n </think>\n{"n": 2}',
        '<think>a</think>Hm. <think>{"n": 1}</think>{"n": 2}',
        'For {city}, see [1]: {"n": 2} Bye :}',
        '```json\n{"n": 2}\n```',
        'Here:\r\n```\r\n{\r\n"n": 2}\r\n```\r\nSo `{"n": 2}` it is.',
        '```json{"n": 2}```',
        'In the form {"n": 0}, it is:\n```json\n{"n": 2}\n```',
        'A 5" wheel :{ [see below {"n": 2}',
        'Given {"other": 1} and ["a"], {"n": 2}.',
        'Count: 7\n{"n": 2}',
        'For order [#12]: {"n": 2}',
        '{"n": 2, "note": "} </think> ```"} done',
    ],
)
def test_the_answer_is_found(text):
    assert answer(N, text) == N(n=2)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I cannot say.",
        '{"outer": {"n": 2}}',
        'So: {"outer": {"n": 2}, "rest": ',
        "So: {'outer': {\"n\": 2}}",
        'So: {outer: {"n": 2}}',
        'So: {"outer": oops, "inner": {"n": 2}}',
        'So: [{"n": 2}]',
        'So: [oops, {"n": 2}]',
        '{"n": 1}, {"n": 2}]',
        '{"n": 1}, "rest": 2}',
        'Either {"n": 1} or {"n": 2}',
        'First {"n": 1}, but really {"n": "many"}',
        '```\n{"n": 1}\n```\nNo, wait: {"n": 2',
        '<think>maybe {"n": 1}',
        '{"n": NaN}',
        '{"n": ' + "9" * 5000 + "}",
        "[" * 100_000,
        '{"n":' * 5000 + "1" + "}" * 5000,
    ],
    ids=lambda text: text[:40],
)
def test_no_fragment_or_guess_is_taken(text):
    assert correction(N, text)


@pytest.mark.parametrize(
    ("returns", "text", "value"),
    [
        (list[int], "As [1] says, it is [2, 3].", [2, 3]),
        (list[int], "The list: [1]", [1]),
        (list[str], '["<think>a</think>"]', ["<think>a</think>"]),
        (int, "```json\n42\n```", 42),
        (int, "Of 3 bikes, the answer: 42.", 42),
        (int, str(2**70 + 1), 2**70 + 1),
        (bool, "<think>true?</think>false", False),
        (bool, "True", True),
        (int | None, "null", None),
        (Literal["flat tyre", "chain"], "flat tyre", "flat tyre"),
        (Literal[10, 20], "20", 20),
        (Size, "10", Size.SMALL),
        (list[OnErrorOmit[int]], '[1, "2", "x"]', [1, 2]),
        (date, "2027-01-02", date(2027, 1, 2)),
        (Pair, '["a", 1]', Pair("a", 1)),
        (tuple[str, int], '["a", 1]', ("a", 1)),
        (dict[str, int], '{"title": 1}', {"title": 1}),
        (list[str], '["caf\\udce9", "\\ud83d\\ude42"]', ["caf\\udce9", "🙂"]),
        (list[str], '["caf\udce9"]', ["caf\\udce9"]),
        (str, ' {"n": 1} ', ' {"n": 1} '),
        (str, "<think>hm</think>\nHello", "Hello"),
        (str, "Write <think>x</think>", "Write <think>x</think>"),
    ],
    ids=ascii,
)
def test_each_kind_of_root(returns, text, value):
    result = answer(returns, text)
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("returns", "text"),
    [
        (list[int], "I found none, see [1]."),
        (int, "It is not 42 at all"),
        (int, 'So: {"a": 1}'),
        (int, "Total: 1,200"),
        (bool, "I cannot tell if that is true"),
        (float, "Infinity"),
        (Decimal, "1e9999999999999999999"),
        (list[list[int]], "So: [[[1], [2]], oops]"),
    ],
)
def test_prose_is_not_mined_for_values(returns, text):
    assert correction(returns, text)


@pytest.mark.parametrize("digits", ["98765432109876543.21", "1.50", str(2**70 + 1), "0.1000000000000000000001"])
def test_a_decimal_keeps_every_digit(digits):
    assert str(answer(Decimal, digits)) == digits
    assert str(answer(Line, f'Here: {{"more": [{{"price": {digits}}}]}}').more[0].price) == digits
    assert str(answer(dict[str, Decimal | None], f'{{"a": {digits}}}')["a"]) == digits


def test_null_is_the_default_only_where_it_is_not_a_value():
    line = answer(Line, '{"from": "Imke", "limit": null, "bay": null, "more": [{"limit": null}]}')
    assert (line.sender, line.limit, line.bay, line.more[0].limit) == ("Imke", 20, None, 20)
    assert "n: Input should be a valid integer" in correction(N, '{"n": null}')


def test_a_list_in_a_string_is_decoded_but_a_str_is_kept():
    line = answer(Line, '{"ids": "[4, 5]", "from": "[4, 5]"}')
    assert (line.ids, line.sender) == ([4, 5], "[4, 5]")
    assert answer(N | dict[str, str], '{"n": "[4]"}') == {"n": "[4]"}


def test_each_problem_is_listed_by_path():
    told = correction(Line, '{"limit": "x", "more": [{}, {"ids": [1, "y"]}]}')
    assert "limit: " in told
    assert "more[1].ids[1]: " in told
    assert len(correction(list[int], json.dumps(["x"] * 1000))) < 5000
    assert "greater than 0" in correction(Annotated[Decimal, Field(gt=0)], "-1.5")


@pytest.mark.parametrize("text", ['{"n": 1}', 'So {"n": 1}', '{"n": 1, "m": null}', '{"n": 1} bye'])
def test_validators_run_once(text):
    seen = []

    class Counted(BaseModel):
        n: int
        m: int = 0

        @field_validator("n")
        @classmethod
        def note(cls, n):
            seen.append(n)
            return n

    answer(Counted, text)
    assert seen == [1]


def test_whatever_the_answer_holds_it_is_found_and_its_prefixes_are_not():
    chance = random.Random(1)
    pieces = ["{", "}", "[", "]", '"', "\\", "```", "<think>", "</think>", "\n", "é", '{"a": ["x"]}', ": 1"]
    returns = dict[str, list[str]]
    for _ in range(150):
        value = {"a": ["".join(chance.choices(pieces, k=4)) for _ in range(2)]}
        text = json.dumps(value, indent=chance.choice([None, 2]))
        before, after = chance.choice([("Sure {x}: ", " :}"), ("```json\n", "\n```"), ("<think>[{</think>", "")])
        assert answer(returns, before + text + after) == value
        assert correction(returns, before + text[: chance.randrange(len(text))])


@pytest.mark.parametrize(
    ("text", "so_far"),
    [
        ("", None),
        ("Let me", None),
        ('<think>{"from": "x', None),
        ('{"from": "Im', {"from": "Im"}),
        ('<think>{}</think>See [1]:\n```json\n{"ids": [1, 2], "li', {"ids": [1, 2]}),
        ('```json\n{"limit": 5}\n``', {"limit": 5}),
    ],
)
def test_the_answer_so_far(text, so_far):
    assert answer_for(Line).partial(text) == so_far
