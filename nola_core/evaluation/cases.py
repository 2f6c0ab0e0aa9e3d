"""Reading a file of cases, as people and spreadsheets save it. This is the only reader."""

from __future__ import annotations

import csv
import functools
import io
import itertools
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nola_core import jsontext
from nola_core.errors import LimitExceeded, NolaError
from nola_core.options import require
from nola_core.preview import preview

MAX_BYTES = 256 * 2**20
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
"""The header is one of this many rows at the top that are not empty."""
_SPACE = re.compile(r"\s*")


class Case(dict[str, Any]):
    """One row of a file, by column. A column is also found by another letter case, or with `_` for a space."""

    __slots__ = ("line",)
    line: int

    def __missing__(self, name: str) -> Any:
        found = columns_named(name, self)
        if len(found) != 1:
            raise KeyError(name)
        return self[found[0]]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or len(columns_named(name, self)) == 1

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401 - this is `get`


def fold(text: object) -> str:
    """What stays of a column's name or a label, whatever its letter case, padding and word separators."""
    return " ".join(re.sub(r"(?<=\w)[_-](?=\w)", " ", unicodedata.normalize("NFKC", str(text))).casefold().split())


_fold_name = functools.lru_cache(1024)(fold)


def columns_named(name: Any, columns: Iterable[str]) -> list[str]:
    wanted = _fold_name(name)
    return [column for column in columns if _fold_name(column) == wanted]


def bad_cases(message: str, hint: str, path: str | os.PathLike[str] = "", line: int = 0) -> NolaError:
    return NolaError("NOLA3070", message, hint=hint, path=os.fspath(path), line=line)


def no_column(name: str, columns: Iterable[str], path: str | os.PathLike[str], line: int) -> NolaError:
    has = ", ".join(preview(column, 40) for column in itertools.islice(columns, 12))
    message = f"there is no column `{name}`; the columns are {has}"
    return bad_cases(message, f"name one of them `{name}`, in a header above the rows", path, line)


def read_cases(path: str | os.PathLike[str], columns: Sequence[str]) -> list[Case]:
    """The rows of a CSV, TSV, JSON or JSON Lines file, each with its `.line`.

    `columns` are those that it must have. They also show which row of a table is its header.
    """
    require(bool(columns) and not isinstance(columns, str), "read_cases", "a list of the columns that you need")
    path = Path(path)
    text = _text_of(path)
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    cases = list(_objects(text, path) if is_json else _table(text, path, columns))
    if not cases:
        raise bad_cases("the file has no rows of data", "add one for each case", path)
    if is_json:
        keys = dict.fromkeys(key for case in cases for key in case)
        for name in columns:
            if not columns_named(name, keys):
                raise no_column(name, keys, path, cases[0].line)
    return cases


def _text_of(path: Path) -> str:
    try:
        with open(path, "rb") as file:  # In pieces, as one read of MAX_BYTES would allocate that much for any file.
            content = b"".join(itertools.islice(iter(lambda: file.read(2**20), b""), MAX_BYTES // 2**20 + 1))
    except OSError as error:
        raise bad_cases(f"cannot read the file: {error.strerror}", "check the path and its permissions", path) from None
    if len(content) > MAX_BYTES:
        raise LimitExceeded(f"{path} is larger than {MAX_BYTES // 2**20} MiB", hint="split it into several files")
    hint = 'save it as UTF-8; in a spreadsheet, choose "CSV UTF-8"'
    if b"\0" in content:
        raise bad_cases("the file is not UTF-8 text: it may be UTF-16, or a workbook", hint, path)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise bad_cases("the file is not UTF-8", hint, path, content.count(b"\n", 0, error.start) + 1) from None
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def _case(cells: Iterable[tuple[str, Any]], line: int) -> Case:
    case = Case(cells)
    case.line = line
    return case


def _table(text: str, path: Path, columns: Sequence[str]) -> Iterator[Case]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # A cell may hold a whole document.
    separator, header_line, header = _find_header(text, columns)
    if not header:
        return
    for name in columns:
        if not columns_named(name, header):
            raise no_column(name, filter(None, header), path, header_line)
    for name, count in Counter(map(fold, filter(None, header))).items():
        if count > 1:
            raise bad_cases(f"{count} columns are named {preview(name, 40)}", "rename all but one", path, header_line)
    for line, cells in _rows(text, separator, header_line, path):
        if cells == header:  # Two files were joined, or a printed table repeats its header.
            continue
        if any(cells[len(header) :]):
            message = f"this row has {len(cells)} cells, and the header has {len(header)}"
            raise bad_cases(message, f'put "quotes" around a cell that holds {separator!r}', path, line)
        named = enumerate(itertools.zip_longest(header, cells, fillvalue=""), 1)
        yield _case(((name or f"column {at}", cell) for at, (name, cell) in named if name or cell), line)


def _find_header(text: str, columns: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator, and the line and cells of the row that has most of `columns`.

    A title may have one of them too. Then the row that is as wide as most others wins, and then the fuller one.
    """
    wanted, start = set(map(fold, columns)), text[: 2**20]
    best: tuple[str, int, list[str]] = ",", 0, []
    best_rank: tuple[int, ...] = ()
    for separator in _SEPARATORS:
        rows = list(itertools.islice(_rows(start, separator), _HEADER_WITHIN))
        widths = Counter(len(cells) for _, cells in rows)
        for line, cells in rows:
            found = len(wanted.intersection(map(fold, cells)))
            fits = widths[len(cells)] if len(cells) > 1 else 0
            rank = found, fits, min(sum(map(bool, cells)), 2)
            if rank > best_rank:
                best, best_rank = (separator, line, cells), rank
    # With one column nothing needs separating, and spreadsheets then leave a comma in a cell unquoted.
    return best if len(best[2]) > 1 else ("\x1f", best[1], best[2])


def _rows(text: str, separator: str, after: int = 0, strict_for: Path | None = None) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts. A quote out of place may be an error."""
    lines = io.StringIO(text)
    if after:  # A title above the header need not be valid CSV.
        loose = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        after = next(loose.line_num for _ in loose if loose.line_num >= after)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict_for is not None)
    line = after + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = after + reader.line_num + 1
    except csv.Error:
        message = "a cell in this row starts with a quote, and does not end with one"
        hint = 'put quotes around the whole cell, and double those inside it: "a ""new"" tyre"'
        raise bad_cases(message, hint, strict_for or "", line) from None


def _objects(text: str, path: Path) -> Iterator[Case]:
    """The objects of one JSON list, or those that follow one another as in JSON Lines."""
    decoder = json.JSONDecoder(parse_float=jsontext.decoder.parse_float, object_pairs_hook=_without_duplicates)
    hint = 'write a list of objects, or one object on each line, such as {"message": "...", "team": "..."}'

    def after_space(at: int) -> int:
        return _SPACE.match(text, at).end()  # type: ignore[union-attr]

    at, end = after_space(0), len(text.rstrip())
    in_list = text.startswith("[", at)
    if in_list:
        if not text.endswith("]", 0, end):
            raise bad_cases("the JSON list does not end with `]`", hint, path, text.count("\n", 0, end) + 1)
        at, end = after_space(at + 1), end - 1
    line, counted = 1, 0
    while at < end:
        line, counted = line + text.count("\n", counted, at), at
        try:
            item, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise bad_cases(f"this is not valid JSON: {error.msg}", hint, path, error.lineno) from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise bad_cases(f"this JSON cannot be read: {error}", hint, path, line) from None
        if not isinstance(item, dict):
            raise bad_cases(f"a case must be an object, and this is {preview(item, 40)}", hint, path, line)
        if item:
            yield _case(item.items(), line)
        at = after_space(at)
        at = after_space(at + 1) if text.startswith(",", at) else at


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {preview(key, 40)} twice")
    return found
