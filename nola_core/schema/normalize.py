"""Read JSON the way its schema means it, before it is validated.

A second spelling of the same value is accepted:
- `null` for a field that may be left out but may not be null counts as left out, as strict modes write it.
- An array or object written inside a string is decoded, where no string is allowed.
- A key or a label in another letter case, or with padding, is the one option that it matches.
- A numbered enum's name becomes its value, and a number for a `Decimal` becomes a string, which keeps every digit.

What a validator would let through with another meaning is refused: an unknown key, `"NaN"`, `true` for a number, and a
number for a date.
"""

import json
import math
import re
from decimal import Decimal
from enum import Enum
from typing import Any

from nola_core import jsontext
from nola_core.schema.describing import CLASS, COPIES, MEMBERS
from nola_core.schema.positions import SchemaPosition, pick, tag_key
from nola_core.schema.problems import MAX_PROBLEMS, Invalid, NotJSON, invalid
from nola_core.values.enums import member_named

MAX_DEPTH = 200
MAX_VALUES = 500_000
_MAX_READINGS = 4096
TIME_FORMATS = {"date": "2027-01-31", "date-time": "2027-01-31T09:30:00", "time": "09:30:00", "duration": "P1DT2H"}
_DIGITS = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")
_NOT_FINITE = re.compile(r"(?i)\s*[-+]?(nan|inf|infinity|[\d_.]+e\+?\d{3,})\s*")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)

Path = tuple[str | int, ...]


def check_size(text: str) -> None:
    """Refuse more values than any model writes, before they fill the memory."""
    if len(text) > MAX_VALUES:
        outside, strings = _STRING.subn("", text, count=2 * MAX_VALUES)
        if max(strings / 2, outside.count(","), outside.count("[") + outside.count("{")) >= MAX_VALUES:
            raise Invalid([f"(root): the JSON holds more than {MAX_VALUES:,} values"])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    for key, value in pairs if len(data) < len(pairs) else ():
        if data[key] != value:
            raise invalid([((key,), "this key is given twice, with different values")])
    return data


_decode = json.JSONDecoder(
    parse_float=Decimal, parse_constant=jsontext.decoder.parse_constant, object_pairs_hook=_object
).decode


def decode(text: str) -> Any:
    """Strict JSON as plain data, with a Decimal for each fraction. Raises NotJSON, or Invalid for a repeated key."""
    check_size(text)
    try:
        return _decode(text)
    except RecursionError:
        raise NotJSON([f"(root): the JSON nests more than {MAX_DEPTH} levels deep"]) from None
    except ArithmeticError:
        raise NotJSON(["(root): the JSON holds too large a number"]) from None
    except ValueError as error:
        raise NotJSON([f"(root): not valid JSON: {error}"]) from None


def normalize(data: Any, place: SchemaPosition, *, closed: bool, limit_unions: bool = True) -> Any:
    """Raises Invalid. If `closed`, any unknown key is refused; otherwise, only one beside a missing optional field."""
    reader = _Normalizer(closed)
    try:
        data = reader.value(data, place, (), 1 if limit_unions else 0)
    except RecursionError:
        raise Invalid([f"(root): the JSON nests more than {MAX_DEPTH} levels deep"]) from None
    if reader.problems:
        raise invalid(reader.problems)
    return data


def read_checked(text: str, schema: dict[str, Any]) -> Any:
    """Plain data for arguments that have already passed their tool's check, with keys and labels as the schema has."""
    return _Normalizer(closed=False).value(decode(text), SchemaPosition(schema, [schema]), (), 0)


class _Normalizer:
    def __init__(self, closed: bool) -> None:
        self._closed = closed
        self.problems: list[tuple[Path, str]] = []

    def _refuse(self, path: Path, why: str) -> None:
        self.problems.append((path, why))
        if len(self.problems) >= MAX_PROBLEMS:
            raise invalid(self.problems)

    def value(self, value: Any, place: SchemaPosition, path: Path, readings: int) -> Any:
        """`readings` is how often a validator may visit this value, as it tries the members of the unions above."""
        if len(path) > MAX_DEPTH:
            raise RecursionError
        if readings > _MAX_READINGS:
            raise invalid([(path, "this lies too deep in unions whose members look alike")])
        if isinstance(value, str) and value.startswith(("[", "{")) and "string" not in place.kinds:
            try:
                value = decode(value)
            except NotJSON:
                return jsontext.encodable(value)
        if isinstance(value, dict):
            return self._object(value, place, path, readings)
        if isinstance(value, list):
            readings *= _tries(place.arrays)
            value = [self.value(item, place.item(at), (*path, at), readings) for at, item in enumerate(value)]
            return _enum_value(value, place) if place.members else value
        if isinstance(value, str):
            return self._string(value, place, path)
        return value if value is None else self._number(value, place, path)

    def _object(self, value: dict[str, Any], place: SchemaPosition, path: Path, readings: int) -> dict[str, Any]:
        if place.union_members:
            picked = pick(place.union_members, value)
            if len(picked) == 1 and not any(member.is_open and not member.names for member in place.union_members):
                place = picked[0]
        readings *= _tries(place.objects)
        result, given, unknown = {}, set(), []
        for key, item in value.items():
            name = key
            if key not in place.known_keys:
                name = self._dict_key(key, place.keys, path) if place.is_open else place.key_for(key)
                name = key if name in value or name in given else name
                if name not in place.known_keys and not place.is_open:
                    unknown.append(key)
            elif self._closed and key in place.hidden_keys:
                unknown.append(key)
            given.add(name)
            field = place.field(name)
            if item is not None or name not in place.optional or "null" in field.kinds:
                result[jsontext.encodable(name)] = self.value(item, field, (*path, name), readings)
        if unknown and (self._closed or _is_no_answer(value, given, unknown, place)):
            for key in unknown:
                self._refuse((*path, key), f"there is no such key; the keys are: {', '.join(place.names) or 'none'}")
        return result

    def _dict_key(self, key: str, place: SchemaPosition, path: Path) -> str:
        if _is_time(place) and _DIGITS.fullmatch(key):
            return self._time(key.strip(), place, (*path, key))
        return key if place.takes_any_string else place.label_for(key) or key

    def _string(self, text: str, place: SchemaPosition, path: Path) -> Any:
        if place.labels and (text in place.labels or not place.takes_any_string):
            if (label := place.label_for(text)) is not None:
                return _enum_value(label, place)
        elif "string" not in place.kinds:
            if _NOT_FINITE.fullmatch(text):
                self._refuse(path, "this should be a finite number")
        elif _is_time(place) and _DIGITS.fullmatch(text):
            return self._time(text.strip(), place, path)
        return jsontext.encodable(text)

    def _number(self, number: bool | int | Decimal, place: SchemaPosition, path: Path) -> Any:
        if isinstance(number, bool):
            if "boolean" not in place.kinds and not any(member.value is number for member in place.members.values()):
                self._refuse(path, "true or false does not belong here")
            return number
        if "number" not in place.kinds and "integer" not in place.kinds:
            if _is_time(place):
                return self._time(str(number), place, path)
            if len({type(member) for member in place.members.values() if member.value == number}) > 1:
                self._refuse(path, f"give a name, not a number: {', '.join(place.members)}")
        if isinstance(number, int):
            return number
        if place.is_exact:
            return str(number)
        if math.isinf(number):
            raise NotJSON(["(root): the JSON holds too large a number"])
        whole = "integer" in place.kinds and "number" not in place.kinds and number == number.to_integral_value()
        return int(number) if whole else float(number)

    def _time(self, digits: str, place: SchemaPosition, path: Path) -> str:
        """Pydantic would take any number for seconds since 1970."""
        if "date" in place.formats or "date-time" in place.formats:  # noqa: SIM102
            if day := re.fullmatch(r"(19\d\d|2[01]\d\d)(0[1-9]|1[012])(\d\d)", digits):
                return "-".join(day.groups()) + ("" if "date" in place.formats else "T00:00:00")
        example = next(example for name, example in TIME_FORMATS.items() if name in place.formats)
        self._refuse(path, f'write this in ISO 8601, as in "{example}"')
        return digits


def _tries(members: list[dict[str, Any]]) -> int:
    """How many of a union's members a validator tries. Of the classes it tries only one."""
    if len(members) == 1 and COPIES not in members[0]:
        return 1
    others = sum(node.get(COPIES, 1) for node in members if CLASS not in node)
    return others + any(CLASS in node for node in members) or 1


def _is_time(place: SchemaPosition) -> bool:
    """Whether a date, time or duration belongs here, and no other string does."""
    return not place.formats.isdisjoint(TIME_FORMATS) and all(
        node.get("format") in TIME_FORMATS for node in place.choices if node.get("type", "string") == "string"
    )


def _enum_value(given: Any, place: SchemaPosition) -> Any:
    """The user's validators see an enum's value. In a union the name stays, as a number could be another member's."""
    choices = [node for node in place.choices if node.get("type") != "null"]
    if len(choices) > 1 or MEMBERS not in choices[0]:
        return given
    some = next(iter(place.members.values()))
    member = place.members.get(given) if isinstance(given, str) else member_named(type(some), given)
    return member.value if isinstance(member, Enum) and isinstance(member.value, int | float) else given


def _is_no_answer(value: dict[str, Any], given: set[str], unknown: list[str], place: SchemaPosition) -> bool:
    """Whether an object with unknown keys would pass for an answer only thanks to defaults, or is the schema itself."""
    if "properties" in unknown and value.get("type") == "object":
        return True
    return not place.optional <= given and place.required - {tag_key(place)} <= given
