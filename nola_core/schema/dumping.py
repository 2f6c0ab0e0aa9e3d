"""A value in the JSON form that pydantic gives it, so that a model's own serializers and exclusions hold.

That form loses things: a named tuple's names, an enum member's name, the fact that a list was a set. So the dump is
read beside the value, and wherever no serializer of the user's changed a part, the original object is put back.
"""

import dataclasses
import io
import math
import sys
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping, Set
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple, get_args

from nola_core.schema.foreign import MAX_ITEMS, Attributes, TooLarge, Unsendable, is_sqlalchemy_row, loaded_columns
from nola_core.values.media import Media

_SCALARS = frozenset({str, int, float, bool, type(None)})
_COLLECTIONS = (list, tuple, deque, Set)
_HINT = "pass plain data, a dataclass or a pydantic model, or turn it into a str yourself"
_PLACEHOLDER = "\0nola placeholder "
SAME_KEYS = "has two keys that are the same in JSON", "give its keys one type"
ONE_SHOT = "is or holds an iterator, which can be read only once", "make it a list(...)"


class Unordered(list[Any]):
    """The members of a set, which are still to be sorted."""


class Aliased(NamedTuple):
    """The value of a field that is sent under an alias. Its real name still says whether it is a secret."""

    name: str
    value: Any


def dump_model(model: Any) -> Any:
    """For a pydantic model or dataclass. The result may hold objects that pydantic does not know, such as a table."""
    sizes: dict[int, int] = {}
    _prepare(model, sizes)
    unknown: dict[str, Any] = {}

    def hold(inner: Any) -> str:
        unknown[placeholder := f"{_PLACEHOLDER}{len(unknown)}"] = inner
        return placeholder

    try:
        dumped = type(model).__pydantic_serializer__.to_python(model, mode="json", warnings=False, fallback=hold)
    except (ValueError, TypeError) as error:
        if (pandas := sys.modules.get("pandas")) and id(pandas.NaT) in sizes:
            raise Unsendable("has a pydantic field that holds pandas' NaT", "put None there") from None
        raise Unsendable(f"has no JSON form: {error}", _HINT) from None
    return _restore(model, _put_back(dumped, unknown) if unknown else dumped)


def dump_other(value: Any) -> Any:
    """For the single values that pydantic knows: dates, Decimal, UUID, URLs, addresses and the like."""
    from pydantic_core import to_jsonable_python

    def refuse(inner: Any) -> None:
        raise TypeError(f"it is or holds a value of type `{type(inner).__name__}`")

    try:
        return to_jsonable_python(value, fallback=refuse)
    except (ValueError, TypeError) as error:
        raise Unsendable(f"has no JSON form: {error}", _HINT) from None


def _prepare(value: Any, sizes: dict[int, int]) -> int:
    """Load the database rows in a value, and refuse what pydantic would use up or never finish. Returns its size."""
    if (size := sizes.get(id(value))) is not None:
        return size
    sizes[id(value)] = 0  # Pydantic itself refuses a value that holds itself.
    if isinstance(value, dict):
        parts: Any = list(value.values())
    elif isinstance(value, list | tuple | deque | set | frozenset):
        parts = value
    elif (fields := getattr(type(value), "__pydantic_fields__", None)) is not None:
        if is_sqlalchemy_row(value):
            loaded_columns(value)
        parts = [getattr(value, name, None) for name, field in fields.items() if not field.exclude]
        parts += (getattr(value, "__pydantic_extra__", None) or {}).values()
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
        raise Unsendable(*ONE_SHOT)
    else:
        return 0
    size = len(parts)
    for part in parts:
        if type(part) not in _SCALARS:
            size += _prepare(part, sizes)
    if size > MAX_ITEMS:
        raise TooLarge
    sizes[id(value)] = size
    return size


def _put_back(dumped: Any, unknown: dict[str, Any]) -> Any:
    if isinstance(dumped, dict):
        return {unknown.get(key, key): _put_back(item, unknown) for key, item in dumped.items()}
    if isinstance(dumped, list):
        return [_put_back(item, unknown) for item in dumped]
    return unknown.get(dumped, dumped) if isinstance(dumped, str) else dumped


def _restore(value: Any, dumped: Any) -> Any:
    kind = type(value)
    if dumped is None and isinstance(value, float) and not math.isfinite(value):
        return value
    if kind in _SCALARS or value is dumped:
        return dumped
    if getattr(kind, "__pydantic_root_model__", False):
        return _restore(value.root, dumped)
    if isinstance(value, Enum):
        return value if dumped == (list(value.value) if isinstance(value.value, tuple) else value.value) else dumped
    if isinstance(value, Media) or (isinstance(value, PurePath) and dumped == str(value)):
        return value
    if type(dumped) is dict:
        return _restore_mapping(value, dumped) if isinstance(value, Mapping) else _restore_fields(value, dumped)
    if type(dumped) is list and isinstance(value, _COLLECTIONS) and len(value) == len(dumped):
        items = list(map(_restore, value, dumped))
        if hasattr(value, "_fields"):
            return tuple.__new__(kind, items)
        return Unordered(items) if isinstance(value, Set) else items
    return dumped


def _restore_mapping(value: Mapping[Any, Any], dumped: dict[Any, Any]) -> Mapping[Any, Any]:
    if len(dumped) < len(value) and any(type(key) is not str and str(key) in value for key in value):
        raise Unsendable(*SAME_KEYS)
    if hasattr(type(value), "getlist") and dumped.keys() == value.keys():
        return value
    is_ordered = isinstance(value, OrderedDict)
    if dumped.keys() <= value.keys():
        keys = [key for key in value if key in dumped] if is_ordered and value.keys() == dumped.keys() else dumped
        pairs = [(key, _restore(value[key], dumped[key])) for key in keys]
    elif len(value) == len(dumped):  # The keys were turned into strings.
        pairs = [
            (key if isinstance(key, Enum) and written == str(key.value) else written, _restore(inner, item))
            for (key, inner), (written, item) in zip(value.items(), dumped.items(), strict=True)
        ]
    else:
        pairs = [(key, _restore(value.get(key), item)) for key, item in dumped.items()]
    return OrderedDict(pairs) if is_ordered else dict(pairs)


def _restore_fields(value: Any, dumped: dict[str, Any]) -> dict[str, Any]:
    config = getattr(value, "model_config", {})
    fields = getattr(type(value), "__pydantic_fields__", {})
    names = {}
    if config.get("serialize_by_alias"):
        names = {field.serialization_alias: name for name, field in fields.items()}
    if config.get("table"):  # SQLModel's fields come in whatever order they were loaded.
        dumped = {name: dumped[name] for name in fields if name in dumped} | dumped
    stored = getattr(value, "__dict__", {})
    for key, item in dumped.items():
        name = names.get(key, key)
        if name in stored:
            item = _restore(stored[name], item)
        elif type(item) is not str:  # A slot, an extra or a computed field, which is read again only if it may matter.
            item = _restore(getattr(value, str(name), None), item)
        if config.get("use_enum_values") and name in fields and stored.get(name) == item:
            item = _as_members(item, fields[name].annotation)
        dumped[key] = item if name == key else Aliased(name, item)
    return Attributes(dumped) if dataclasses.is_dataclass(value) else dumped


def _as_members(item: Any, annotation: Any) -> Any:
    """Undo `use_enum_values`, for a field that holds one enum, perhaps optional or in a list."""
    while len(inner := [each for each in get_args(annotation) if each is not type(None)]) == 1:
        annotation = inner[0]
    if not (isinstance(annotation, type) and issubclass(annotation, Enum)):
        return item
    if type(item) is list:
        return [_as_members(each, annotation) for each in item]
    try:
        return annotation(item)
    except ValueError:
        return item
