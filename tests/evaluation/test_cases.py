import csv
import io
import json
import random
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel

from nola_core import NolaError, evaluate, read_cases
from nola_core.evaluation import cases as reader

CLEAN = 'message,team\n"Hello, there",billing\n"Two\nlines",repair\n'
ROWS = [("Hello, there", "billing"), ("Two\nlines", "repair")]
OBJECTS = [{"Message": message, "team": team} for message, team in ROWS]


def read(folder, content, name="cases.csv", columns=("message", "team")):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_cases(folder / name, columns)


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("cases.csv", CLEAN, [2, 3]),
        ("cases.csv", "\ufeff" + CLEAN.replace("\n", "\r\n"), [2, 3]),
        ("cases.csv", 'sep=;\nMESSAGE ; Team\nHello, there;billing\n;\n"Two\nlines";repair;\n', [3, 5]),
        ("cases.tsv", 'message\tteam\nHello, there\tbilling\n"Two\nlines"\trepair', [2, 3]),
        ("cases.csv", 'Team\n"Q1" export, by hand,\n\n' + CLEAN, [5, 6]),
        ("cases.csv", ',message,team\n0, "Hello, there",billing\n,message,team\n1,"Two\nlines",repair\n', [2, 4]),
        ("cases.json", json.dumps(OBJECTS, indent=1), [2, 6]),
        ("cases.JSONL", "\n\n".join(map(json.dumps, OBJECTS)), [1, 3]),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, content, lines):
    cases = read(tmp_path, content, name)
    assert [(case["message"], case.get("team")) for case in cases] == ROWS
    assert [case.line for case in cases] == lines


def test_one_column_keeps_its_commas(tmp_path):
    assert read(tmp_path, "review\nGood, thanks\n", columns=["review"]) == [{"review": "Good, thanks"}]


@pytest.mark.parametrize(
    ("name", "content", "line", "words"),
    [
        ("cases.csv", "text,team\nHi,billing\n", 1, 'no column `message`; the columns are "text", "team"'),
        ("cases.csv", "message,Team,team \nHi,a,b\n", 1, '2 columns are named "team"'),
        ("cases.csv", "message,team\nHello, there,billing\n", 2, "3 cells"),
        ("cases.csv", 'message,team\nHi,a\n"Hello,billing\nHi,b\n', 3, "starts with a quote"),
        ("cases.csv", "message,team\nZoë,a\n".encode("cp1252"), 2, "not UTF-8"),
        ("cases.csv", CLEAN.encode("utf-16"), 0, "UTF-16"),
        ("cases.csv", "message,team\n", 0, "no rows"),
        ("cases.csv", "", 0, "no rows"),
        ("cases.jsonl", '{"message": "a", "team": "b"}\n{"message": "a", "te', 2, "not valid JSON"),
        ("cases.jsonl", '{"message": "a", "team": "b", "team": "c"}', 1, "twice"),
        ("cases.json", '[{"message": "a", "team": "b"},', 1, "does not end"),
        ("cases.json", '["a"]', 1, "must be an object"),
        ("cases.json", '{"a":' * 100_000, 1, "cannot be read"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_says_where_and_why(tmp_path, name, content, line, words):
    with pytest.raises(NolaError) as caught:
        read(tmp_path, content, name)
    assert (caught.value.code, caught.value.diagnostic.line) == ("NOLA3070", line)
    assert words in caught.value.message


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 10)
    with pytest.raises(NolaError, match="NOLA3032"):
        read(tmp_path, CLEAN)


def test_any_table_that_csv_writes_is_read_back(tmp_path):
    chance = random.Random(1)
    for _ in range(200):
        rows = [["x" + "".join(chance.choices(' ,;|\t"\né', k=5)) + "y" for _ in "ab"] for _ in range(3)]
        file = io.StringIO()
        csv.writer(file, delimiter=chance.choice(",;\t|")).writerows([["message", "team"], *rows])
        assert [list(case.values()) for case in read(tmp_path, file.getvalue())] == rows


def test_damage_gives_rows_or_a_coded_error(tmp_path):
    chance = random.Random(2)
    for _ in range(400):
        name, text = chance.choice([("cases.csv", CLEAN), ("cases.json", json.dumps(OBJECTS))])
        content = bytearray(text.encode())
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(content))
            content[at : at + chance.randint(0, 2)] = chance.choice([b"", *(bytes([b]) for b in b'",;\n\r[]{}\\\xff')])
        try:
            assert read(tmp_path, bytes(content), name)
        except NolaError as error:
            assert error.code == "NOLA3070"


class Size(Enum):
    EXTRA_LARGE = 4


class Part(BaseModel):
    name: str


def given(kind, *cells):
    def function(value: kind):
        return value

    return [row.got for row in evaluate(function, [{"value": c} for c in cells], score=lambda *_: 1).run().rows]


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        (str, "007", "007"),
        (str, 7, "7"),
        (int, "1,200", 1200),
        (int, "3.0", 3),
        (float, "12,5", 12.5),
        (float, "0,125", 0.125),
        (float, "1.234", 1.234),
        (Decimal, "1.234,50", Decimal("1234.50")),
        (Decimal, "-1\u00a0234.5", Decimal("-1234.5")),
        (bool, "FALSE", False),
        (int | None, "", None),
        (int | None, float("nan"), None),
        (date, "2 March 2027", date(2027, 3, 2)),
        (date, "02.03.2027", date(2027, 3, 2)),
        (date, "3/14/2027", date(2027, 3, 14)),
        (date, "2027-03-02 00:00:00", date(2027, 3, 2)),
        (datetime, "14/03/2027 1:30 PM", datetime(2027, 3, 14, 13, 30)),
        (Literal["waiting_time"], " Waiting Time", "waiting_time"),
        (Literal[1, 2], "2", 2),
        (Size, "extra large", Size.EXTRA_LARGE),
        (list[Literal["a", "b"]], "A; b", ["a", "b"]),
        (list[int], "[1, 2]", [1, 2]),
        (list[int], "", []),
        (Part, '{"name": "bell"}', Part(name="bell")),
    ],
)
def test_a_cell_is_read_by_its_annotation(kind, cell, value):
    [got] = given(kind, cell)
    assert got == value and type(got) is type(value)


@pytest.mark.parametrize(
    ("kind", "cells", "words"),
    [
        (date, ["01/02/2027"], "may mean 2027-01-02 or 2027-02-01"),
        (datetime, ["45000"], "not a date"),
        (float, ["1,234"], "may mean 1234 or 1.234"),
        (float, ["1,5", "1.500"], "decimal mark"),
        (float, ["12 apples"], "not a number"),
        (int, ["1.000"], "may mean"),
        (int, ["1.5"], "does not fit"),
        (int, [""], "is empty"),
        (Literal["a", "b"], ["c"], "write one of: a, b"),
        (list[str], ["a, b"], "as JSON"),
    ],
)
def test_a_cell_that_is_unclear_is_refused(kind, cells, words):
    with pytest.raises(NolaError, match=f"cases:{len(cells)}: error NOLA3070") as caught:
        given(kind, *cells)
    assert words in str(caught.value)
