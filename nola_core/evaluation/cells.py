"""Reading a cell as a type. Any spelling with one meaning is taken, and one with two is refused."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from nola_core import jsontext
from nola_core.evaluation.cases import fold
from nola_core.preview import preview

_COLLECTIONS = (list, set, frozenset, tuple)
_NUMBER = r"[+-]?(\d{{1,3}}([{group} ']\d{{3}})+|\d*)([{point}]\d*)?([eE][+-]?\d{{1,3}})?"
_NUMBERS = {point: re.compile(_NUMBER.format(point=point, group=group)) for point, group in (".,", ",.")}
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"]
_DAYS += [form.replace("%b", month) for form in ("%d %b %Y", "%d-%b-%Y", "%b %d %Y") for month in ("%b", "%B")]
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


class Unreadable(Exception):
    """What is wrong with a cell, as the end of a sentence, and what to do about it."""


def is_blank(cell: Any) -> bool:
    """A data frame has NaN for an empty cell."""
    return cell is None or (isinstance(cell, str) and not cell.strip()) or (isinstance(cell, float) and cell != cell)


def bare(kind: Any) -> Any:
    """The type inside an `Annotated`, an alias, or a union with None."""
    if get_origin(kind) is Annotated:
        return bare(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType) and len(rest := [k for k in get_args(kind) if k is not NoneType]) == 1:
        return bare(rest[0])
    return bare(kind.__value__) if hasattr(kind, "__value__") else kind


def labels_of(kind: Any) -> list[Any]:
    """Every value of a Literal, an Enum or a union of those. Empty for any other type."""
    kind = bare(kind)
    if get_origin(kind) in (Union, UnionType):
        members = [labels_of(member) for member in get_args(kind) if member is not NoneType]
        return list(itertools.chain(*members)) if all(members) else []
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return list(kind) if isinstance(kind, type) and issubclass(kind, Enum) else []


class Column:
    """Reads the cells of one column. It remembers their decimal mark, so that 1,5 and 1.500 cannot both pass."""

    def __init__(self, kind: Any) -> None:
        self._kind, self._bare = kind, bare(kind)
        self._labels = labels_of(kind)
        self._is_collection = (get_origin(self._bare) or self._bare) in _COLLECTIONS
        self._point = ""

    def read(self, cell: Any) -> Any:
        """Raises Unreadable."""
        if self._bare is Any:
            return cell
        if is_blank(cell):
            return self._blank()
        if type(cell) is str and self._kind is str:
            return cell
        if self._labels and not any(cell is label for label in self._labels):
            return self._label(cell)
        if self._bare is str and type(cell) in (int, float, Decimal):
            cell = str(cell)
        data = self._from_text(cell.strip()) if isinstance(cell, str) else cell
        try:
            return self._validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            problem = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise Unreadable(f"does not fit its type ({problem})", "correct the cell") from None
        except Exception as error:  # From a validator of the user's.
            raise Unreadable(f"does not fit its type ({type(error).__name__})", "correct the cell") from error

    @functools.cached_property
    def _validate(self) -> Callable[[Any], Any]:
        try:
            return TypeAdapter(self._kind).validate_python
        except PydanticUserError:
            return TypeAdapter(self._kind, config=ConfigDict(arbitrary_types_allowed=True)).validate_python

    def _blank(self) -> Any:
        empties: list[Any] = [None, "", []] if self._is_collection or self._bare is str else [None]
        for empty in empties:
            with contextlib.suppress(ValidationError):
                return self._validate(empty)
        raise Unreadable("is empty", "fill it in, or remove the row")

    @functools.cached_property
    def _spellings(self) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        """The labels by their exact text, and by their folded text."""
        exact: dict[str, Any] = {}
        folded: dict[str, list[Any]] = {}
        for label in self._labels:
            texts = [label.name, str(label.value)] if isinstance(label, Enum) else [str(label)]
            exact.update(dict.fromkeys(texts, label))
            for text in set(map(fold, texts)):
                folded.setdefault(text, []).append(label)
        return exact, folded

    def _label(self, cell: Any) -> Any:
        exact, folded = self._spellings
        if (text := str(cell)) in exact:
            return exact[text]
        if len(found := folded.get(fold(text), [])) == 1:
            return found[0]
        options = ", ".join(str(getattr(label, "name", label)) for label in self._labels[:20])
        raise Unreadable("is none of its type's labels", f"write one of: {options}{', …' * (len(self._labels) > 20)}")

    def _from_text(self, text: str) -> Any:
        kind = self._bare
        if kind in (int, float, Decimal):
            return self._number(text)
        if kind in (date, datetime):
            return _moment(text)
        if self._is_collection and not text.startswith("["):
            if not (get_args(kind) and labels_of(get_args(kind)[0])):
                raise Unreadable("is not a list", 'write it as JSON, such as ["a", "b"]')
            return [self._items.read(item) for item in re.split(r"[,;|\n]", text) if item.strip()]
        if kind is not str and text.startswith(("[", "{")):
            with contextlib.suppress(ValueError):
                return jsontext.loads(text)
        return text

    @functools.cached_property
    def _items(self) -> Column:
        return Column(get_args(self._bare)[0])

    def _number(self, text: str) -> Decimal:
        text = re.sub(r"\s", " ", text).replace("−", "-").replace("’", "'")
        readings = {
            point: Decimal(re.sub(rf"[^\deE+{point}-]", "", text).replace(",", "."))
            for point, pattern in _NUMBERS.items()
            if len(text) < 100 and re.match(r"[+-]?[.,]?\d", text) and pattern.fullmatch(text)
        }
        if re.match(r"[+-]?0[.,]", text):  # No group of thousands follows a 0.
            readings = {point: number for point, number in readings.items() if point in text}
        if self._bare is int:
            readings = {point: number for point, number in readings.items() if number == int(number)} or readings
        hint = "write numbers plainly, such as 1234.5"
        if not readings:
            raise Unreadable("is not a number", hint)
        if len(set(readings.values())) == 1 and len(readings) == 2:
            return readings["."]
        if len(readings) == 2 and ("," in text or self._bare is int):
            raise Unreadable(f"may mean {readings['.']} or {readings[',']}", hint)
        point = next(iter(readings))
        if self._point not in ("", point):
            raise Unreadable(f"has {point!r} as its decimal mark, and an earlier row has {self._point!r}", hint)
        self._point = point
        return readings[point]


def _moment(text: str) -> datetime:
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    found, words = set(), " ".join(text[:100].replace(",", " ").split())
    for day, time in itertools.product(_DAYS, _TIMES[1:] if ":" in words else _TIMES[:1]):
        with contextlib.suppress(ValueError):
            found.add(datetime.strptime(words, day + time))
    hint = "write dates as YYYY-MM-DD"
    if len(found) > 1:
        raise Unreadable(f"may mean {' or '.join(preview(each.date(), 10) for each in sorted(found))}", hint)
    if not found:
        raise Unreadable("is not a date with its full year", hint)
    return found.pop()
