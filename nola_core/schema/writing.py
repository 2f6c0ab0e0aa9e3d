"""A value in the form that its schema asks a model for: with aliases, enums' names and the tags of unions."""

import dataclasses
import math
from collections import deque
from collections.abc import Mapping, Set
from enum import Enum, Flag
from typing import Any

from pydantic_core import to_jsonable_python

from nola_core import jsontext
from nola_core.schema.describing import CLASS, ClassInfo
from nola_core.schema.positions import SchemaPosition, pick
from nola_core.schema.problems import invalid
from nola_core.values.enums import spelt


def wire_form(value: Any, place: SchemaPosition) -> Any:
    """Plain data, not validated. Raises Invalid for a value that has no JSON form."""
    try:
        return _write(value, place)
    except (ValueError, TypeError, RecursionError) as error:
        raise invalid([((), f"the value has no JSON form: {error}")]) from None


def _write(value: Any, place: SchemaPosition) -> Any:
    if getattr(type(value), "__pydantic_root_model__", False):
        return _write(value.root, place)
    if inner := next((node for node in place.choices if "contentSchema" in node), None):  # Pydantic's `Json[T]`.
        return value and jsontext.dumps(_write(value, place.at([inner["contentSchema"]])))
    if isinstance(value, Enum):
        is_one_name = isinstance(value, Flag) and "array" not in place.kinds
        return value.name if is_one_name else to_jsonable_python(spelt(value))
    if _is_model(value) or dataclasses.is_dataclass(type(value)):
        return _instance(value, place)
    if isinstance(value, Mapping):
        return _mapping(value, place)
    if isinstance(value, list | tuple | deque | Set):
        items = [_write(item, place.item(index)) for index, item in enumerate(value)]
        return sorted(items, key=jsontext.dumps) if isinstance(value, Set) else items
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number")
    if type(value) in (int, float) and place.kinds.isdisjoint(("integer", "number")):
        members = {member for member in place.members.values() if member.value == value}
        return _write(members.pop(), place) if len(members) == 1 else value
    return to_jsonable_python(value)


def _is_model(value: Any) -> bool:
    return hasattr(type(value), "model_fields")


def _instance(value: Any, place: SchemaPosition) -> Any:
    for cls in type(value).__mro__:
        for node in place.objects:
            info: ClassInfo | None = node.get(CLASS)
            if info and cls in (info.cls, getattr(info.cls, "__pydantic_generic_metadata__", {}).get("origin")):
                member = place.at([node])
                data = {info.tag.key: info.tag.name} if info.tag else {}
                for key, attribute in info.attributes.items():
                    if key in member.names and hasattr(value, attribute):
                        data[key] = _write(getattr(value, attribute), member.field(key))
                extra = getattr(value, "model_extra", None) or {}
                return data | {key: _write(item, member.field(key)) for key, item in extra.items()}
    if place.objects and all(CLASS in node and not issubclass(node[CLASS].cls, dict) for node in place.objects):
        raise TypeError(f"a `{type(value).__name__}` does not belong here")
    return _mapping(dict(value) if _is_model(value) else vars(value), place)


def _mapping(value: Mapping[Any, Any], place: SchemaPosition) -> dict[str, Any]:
    keys = [_write(key, place.keys) for key in value]
    named = {
        key if isinstance(key, str) else jsontext.dumps(key): item
        for key, item in zip(keys, value.values(), strict=True)
    }
    if place.union_members and len(picked := pick(place.union_members, named)) == 1:
        place = picked[0]
    if not place.is_open:
        named = {place.key_for(key): item for key, item in named.items()}
    return {key: _write(item, place.field(key)) for key, item in named.items()}
