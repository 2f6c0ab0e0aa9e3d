"""What a case gives the function, and what it expects back. Every case is read before the first request."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
import math
import unicodedata
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from nola_core.errors import NolaError
from nola_core.evaluation.cases import Case, bad_cases, columns_named, no_column
from nola_core.evaluation.cells import Column, Unreadable, bare, is_blank
from nola_core.evaluation.report import Check
from nola_core.intents.base import Intent
from nola_core.preview import preview_fields
from nola_core.schema.annotations import evaluated, signature_of
from nola_core.schema.signatures import unbind
from nola_core.values.decisions import Choice

_ABSENT: Any = object()


class Prepared(NamedTuple):
    case: Mapping[str, Any]
    line: int
    """Its line in the file, or else its place among the cases, from 1."""
    arguments: dict[str, Any]
    expected: tuple[Any, ...]


class Task:
    """A function, and the columns that its result is compared with."""

    def __init__(self, function: Callable[..., Any], expect: Sequence[str]) -> None:
        self.function, self.expect = function, tuple(expect)

    def __getstate__(self) -> dict[str, Any]:
        return {"function": self.function, "expect": self.expect}

    @functools.cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        bound = unbind(self.function)[2]
        every = signature_of(self.function).parameters.values()
        return {p.name: p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in bound}

    def columns(self) -> list[str]:
        """Those that a file must have. If no parameter needs one, the first is still taken to."""
        needed = [name for name, parameter in self.parameters.items() if parameter.default is parameter.empty]
        return [*(needed or list(self.parameters)[:1]), *self.expect]

    def prepare(self, cases: Sequence[Mapping[str, Any]], path: str = "") -> list[Prepared]:
        """NOLA3070 for the first cell that is missing or does not fit."""
        needed, source = self.columns(), inspect.unwrap(unbind(self.function)[0])
        inputs = {name: Column(_resolved(each.annotation, source)) for name, each in self.parameters.items()}
        outputs = list(zip(self.expect, map(Column, self._expected_types(source, cases)), strict=True))
        for name in needed[: len(needed) - len(self.expect)]:
            if columns_named(name, self.expect):
                message = f"the column `{name}` is both the function's input and its expected answer"
                raise unusable(message, "expect another column, or rename the parameter")
        # An optional parameter must not be handed the answer.
        inputs = {name: column for name, column in inputs.items() if not columns_named(name, self.expect)}

        @functools.cache
        def keys_of(columns: tuple[str, ...]) -> dict[str, list[str]]:
            return {name: columns_named(name, columns) for name in (*inputs, *self.expect)}

        def prepared(case: Mapping[str, Any], number: int) -> Prepared:
            line, keys = case.line if isinstance(case, Case) else number, keys_of(tuple(case))
            arguments, expected, place = {}, [], (path or "cases", line)
            for name, column in inputs.items():
                cell = _cell(case, name, keys[name], name in needed, place)
                if self.parameters[name].default is inspect.Parameter.empty or not (cell is _ABSENT or is_blank(cell)):
                    arguments[name] = _read(column, name, cell, place)
            for name, column in outputs:
                cell = _cell(case, name, keys[name], True, place)
                expected.append(_read(column, name, cell, place))
                if is_blank(cell) and expected[-1] == "":  # More likely a row that has no label yet.
                    raise bad_cases(f"the column `{name}` is empty", "fill it in, or remove the row", *place)
            return Prepared(case, line, arguments, tuple(expected))

        return [prepared(case, number) for number, case in enumerate(cases, 1)]

    def _expected_types(self, source: Any, cases: Sequence[Mapping[str, Any]]) -> list[Any]:
        returns = _resolved(signature_of(self.function).return_annotation, source)
        if get_origin(returns) in (Intent, Awaitable, Coroutine):
            returns = get_args(returns)[-1]
        if bare(returns) in (Choice, Intent):
            returns = Any
        fields = _field_types(bare(returns))
        if bare(returns) is Any or (get_origin(bare(returns)) or bare(returns)) in (dict, Mapping):
            return [Any] * len(self.expect)
        kinds = []
        for name in self.expect:
            if found := columns_named(name, fields):
                kinds.append(Any if bare(fields[found[0]]) is Choice else fields[found[0]])
            elif len(self.expect) == 1 and (not fields or _holds_objects(name, cases)):
                kinds.append(returns)
            else:
                hint = f"its fields are {', '.join(fields)}" if fields else "expect one column, or return an object"
                raise unusable(f"the function's result has no field `{name}`", hint)
        return kinds

    def bound(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        """The call for one sample. It gets its own copy of lists and records, which the function may change."""
        named = {name: _own_copy(value) for name, value in arguments.items()}
        by_position = [p for p in self.parameters.values() if p.kind is p.POSITIONAL_ONLY]
        return functools.partial(self.function, *[named.pop(p.name, p.default) for p in by_position], **named)

    def check(self, expected: tuple[Any, ...], result: Any) -> tuple[Check, ...]:
        """Compare each expected cell with the result's field of that name, or a single one with the whole result."""
        fields, checks = _fields(result), []
        for name, wanted in zip(self.expect, expected, strict=True):
            found = columns_named(name, fields)
            got = fields[found[0]] if found else result if len(self.expect) == 1 else None
            got = got.value if isinstance(got, Choice) else got
            if isinstance(wanted, str) and not isinstance(got, str | None):
                wanted = _read_like(got, wanted)
            checks.append(Check(name, wanted, got, _same(wanted, got) or (got is None and wanted == "")))
        return tuple(checks)


def unusable(message: str, hint: str) -> NolaError:
    return NolaError("NOLA3071", message, hint=hint)


def _own_copy(value: Any) -> Any:
    if isinstance(value, list | dict | set) or _fields(value):
        with contextlib.suppress(TypeError):  # It holds a connection or a lock, and is meant to be shared.
            return copy.deepcopy(value)
    return value


def _cell(case: Mapping[str, Any], name: str, keys: list[str], needed: bool, place: tuple[str, int]) -> Any:
    if len(keys) > 1:
        raise bad_cases(f"{len(keys)} columns could be `{name}`: {', '.join(keys)}", "rename all but one", *place)
    if not keys and needed:
        raise no_column(name, case, *place)
    return case[keys[0]] if keys else _ABSENT


def _holds_objects(name: str, cases: Sequence[Mapping[str, Any]]) -> bool:
    """Whether a column has whole objects. If it has plain text, it was meant as one field."""
    cells = (case[key] for case in cases for key in columns_named(name, case))
    return any(not isinstance(cell, str) or cell.lstrip().startswith(("{", "[")) for cell in cells)


def _read(column: Column, name: str, cell: Any, place: tuple[str, int]) -> Any:
    try:
        return column.read(cell)
    except Unreadable as error:
        problem, hint = error.args
        subject = f"the column `{name}`" if is_blank(cell) else preview_fields([(name, cell)], 80, " = ")
        raise bad_cases(f"{subject} {problem}", hint, *place) from None


def _read_like(got: Any, cell: str) -> Any:
    """Where no annotation says how to read an expected cell, the type of the result does."""
    try:
        return Column(type(got)).read(cell)
    except Unreadable:
        return cell


def _resolved(annotation: Any, source: Any) -> Any:
    """The type that an annotation means, or Any if there is none or it is only for type checkers."""
    if annotation is inspect.Parameter.empty:
        return Any
    names = getattr(source, "__globals__", None) or vars(inspect.getmodule(source) or inspect)
    try:
        return evaluated(annotation, names)
    except NameError:
        return Any


def _field_types(kind: Any) -> dict[str, Any]:
    if hasattr(kind, "__pydantic_fields__"):
        return {name: field.annotation for name, field in kind.__pydantic_fields__.items()}
    if isinstance(kind, type) and (dataclasses.is_dataclass(kind) or is_typeddict(kind) or hasattr(kind, "_fields")):
        try:
            return get_type_hints(kind)
        except NameError:
            return dict.fromkeys(inspect.get_annotations(kind), Any)
    return {}


def _fields(value: Any) -> Mapping[str, Any]:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    names = getattr(type(value), "__pydantic_fields__", None) or getattr(type(value), "_fields", ())
    return {name: getattr(value, name) for name in names}


def _same(wanted: Any, got: Any) -> bool:
    """Equal, but for the letter case and spacing of text and the rounding of floats."""
    if isinstance(wanted, Enum) or isinstance(got, Enum):
        return wanted is got or (isinstance(wanted, str) and _read_like(got, wanted) is got)
    if isinstance(wanted, str) and isinstance(got, str):
        return wanted == got or _plain_text(wanted) == _plain_text(got)
    if {type(wanted), type(got)} in ({float}, {float, Decimal}):
        return math.isclose(wanted, got)
    if (left := _fields(wanted)) and (right := _fields(got)):
        if type(wanted) is not type(got) and not isinstance(wanted, Mapping):
            return False
        return left.keys() == right.keys() and all(_same(left[name], right[name]) for name in left)
    if isinstance(wanted, list | tuple) and isinstance(got, list | tuple):
        return len(wanted) == len(got) and all(map(_same, wanted, got))
    return bool(wanted == got)


def _plain_text(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).casefold().split()
