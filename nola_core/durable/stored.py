"""Python values as JSON and back, whole, with no pickle.

What JSON lacks is written as `{"$": kind, ...}`. Reading builds only standard types and the classes that the function's
return annotation leads to, so a store can never name code to run.
"""

from __future__ import annotations

import base64
import collections
import dataclasses
import datetime
import decimal
import fractions
import functools
import inspect
import ipaddress
import math
import pathlib
import typing
import uuid
import zoneinfo
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel, PydanticUserError, SecretBytes, SecretStr, TypeAdapter

from nola_core.diagnostic import Diagnostic
from nola_core.engine.matching import unwrapped
from nola_core.errors import NolaError
from nola_core.models.fingerprint import digest
from nola_core.schema.annotations import signature_of

_DEEPEST = 100
_LONGEST_INT = 2000
"""In bits. Python refuses to write or read a much longer int in decimal."""
_OS_FIELDS = ("errno", "strerror", "filename")
_SEQUENCES = {kind.__name__: kind for kind in (tuple, set, frozenset, collections.deque)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.Counter)}
_STANDARD: tuple[type, ...] = (
    *(datetime.datetime, datetime.date, datetime.time, datetime.timedelta, zoneinfo.ZoneInfo),
    *(fractions.Fraction, complex, uuid.UUID, type(pathlib.Path()), type(pathlib.PurePath())),
    *(ipaddress.IPv4Address, ipaddress.IPv6Address, SecretStr, SecretBytes),
)


class Unstorable(Exception):
    """A value that has no JSON form. The argument names its type."""


def encode(value: Any, lenient: bool = False, salt: str = "", above: tuple[int, ...] = ()) -> Any:
    """With `lenient`, which is for arguments, a secret or a value with no JSON form is written as its type.

    With a `salt` too, a secret is written as a digest, so that a change to it shows.
    """
    kind = type(value)
    if kind is str or value is None or kind is bool or (kind is float and math.isfinite(value)):
        return value
    if kind is int:
        return value if value.bit_length() <= _LONGEST_INT else {"$": "int", "v": hex(value)}
    try:
        if lenient and isinstance(value, SecretStr | SecretBytes):
            if not salt:
                raise Unstorable(kind.__name__)
            return {"$": "secret", "v": f"secret:{digest([salt, encode(value.get_secret_value())])[:16]}"}
        if id(value) in above or len(above) > _DEEPEST:
            raise Unstorable(f"{kind.__name__} that contains itself or is over {_DEEPEST} levels deep")
        return _encode(value, lambda inner: encode(inner, lenient, salt, (*above, id(value))))
    except Unstorable:
        if lenient:
            return {"$": "opaque", "class": kind.__qualname__}
        raise


def _encode(value: Any, inner: Callable[[Any], Any]) -> Any:
    kind = type(value)
    if kind is dict and all(type(key) is str and key != "$" for key in value):
        return {key: inner(item) for key, item in value.items()}
    if kind is list:
        return list(map(inner, value))
    named: dict[str, Any] = {"class": kind.__qualname__}
    if (fields := _fields(value)) is not None:
        if isinstance(value, BaseModel) and (unset := sorted(fields.keys() - value.model_fields_set)):
            named["unset"] = unset
        return {"$": "record", **named, "v": {name: inner(item) for name, item in fields.items()}}
    if isinstance(value, Enum):
        return {"$": "object", **named, "v": inner(value.value)}
    if isinstance(value, SecretStr | SecretBytes):
        return {"$": "object", **named, "v": inner(value.get_secret_value())}
    if isinstance(value, list):
        return inner(list(value))
    if isinstance(value, Mapping):
        if kind not in _MAPPINGS.values():
            return inner(dict(value))
        return {"$": kind.__name__, "v": [[inner(key), inner(item)] for key, item in value.items()]}
    for name, sequence in _SEQUENCES.items():
        if isinstance(value, sequence):
            items = list(map(inner, value))
            return {"$": name, "v": sorted(items, key=repr) if isinstance(value, set | frozenset) else items}
    if isinstance(value, bytes | bytearray):
        return {"$": "bytes", "v": base64.b64encode(value).decode("ascii")}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"$": "float", "v": str(value)}
    if isinstance(value, str | int):
        return str.__str__(value) if isinstance(value, str) else int(value)
    if isinstance(value, datetime.datetime) and isinstance(value.tzinfo, zoneinfo.ZoneInfo):
        return {"$": "zoned", "v": value.isoformat(), "zone": value.tzinfo.key, "fold": value.fold}
    if isinstance(value, decimal.Decimal):
        return {"$": "decimal", "v": str(value)}
    try:
        known = next((base for base in kind.__mro__ if base in _STANDARD), kind)
        if isinstance(value, Iterator) or callable(value):
            raise TypeError
        return {"$": "object", "class": known.__qualname__, "v": _adapter(known).dump_python(value, mode="json")}
    except (PydanticUserError, TypeError, ValueError):
        raise Unstorable(kind.__name__) from None


def _fields(value: Any) -> dict[str, Any] | None:
    if (names := _field_names(type(value))) is None:
        return None
    extra = value.model_extra if isinstance(value, BaseModel) else None
    return {**{name: getattr(value, name, None) for name in names}, **(extra or {})}


def _field_names(kind: Any) -> list[str] | None:
    """None unless this is a record: a pydantic model, a dataclass, an attrs class or a named tuple."""
    if issubclass(kind, BaseModel):
        return list(kind.model_fields)
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if hasattr(kind, "__attrs_attrs__"):
        return [field.name for field in kind.__attrs_attrs__]
    return list(kind._fields) if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


def decode(data: Any, classes: Iterable[type] = ()) -> Any:
    """A record whose class is not among `classes` comes back as a dict."""
    return _Reader(classes).read(data)


def result_of(function: Callable[..., Any], data: Any, given_by_hand: bool) -> Any:
    """A stored result, as the function's return annotation says. Raises ValueError if it does not fit that."""
    annotation = _return_annotation(function)
    reader = _Reader(_classes_in(annotation))
    try:
        value = reader.read(data)
    except Exception as error:  # The classes that it was stored from have changed, or a time zone is missing.
        raise ValueError(f"{type(error).__name__}: {error}") from None
    if annotation is Any or not (given_by_hand or reader.needs_validation):
        return value
    try:
        adapter = TypeAdapter(annotation)
    except PydanticUserError:
        return value
    return adapter.validate_python(value, by_name=True)


class _Reader:
    def __init__(self, classes: Iterable[type]) -> None:
        self._classes = {kind.__qualname__: kind for kind in (*_STANDARD, *classes)}
        self.needs_validation = False
        """Whether a value was left as plain data, because its class is unknown or has other fields now."""

    def read(self, data: Any) -> Any:
        if isinstance(data, list):
            return list(map(self.read, data))
        if not isinstance(data, dict):
            return data
        if "$" not in data:
            return {key: self.read(item) for key, item in data.items()}
        tag, value = data["$"], self.read(data.get("v"))
        if tag in _SEQUENCES:
            return _SEQUENCES[tag](value)
        if tag in _MAPPINGS:
            return _MAPPINGS[tag]({_hashable(key): item for key, item in value})
        if tag == "bytes":
            return base64.b64decode(value)
        if tag == "float":
            return float(value)
        if tag == "int":
            return int(value, 16)
        if tag == "zoned":
            zone = zoneinfo.ZoneInfo(data["zone"])
            return datetime.datetime.fromisoformat(value).replace(tzinfo=zone, fold=data["fold"])
        if tag == "decimal":
            return decimal.Decimal(value)
        if tag == "opaque":
            return f"<{data['class']}>"
        kind = self._classes.get(data["class"])
        if kind is None or (tag == "record" and not _has_fields(kind, value)):
            self.needs_validation = True
            return value
        return _built(kind, value, data.get("unset", ())) if tag == "record" else _adapter(kind).validate_python(value)


@functools.lru_cache(256)
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _has_fields(kind: type, fields: dict[str, Any]) -> bool:
    names = _field_names(kind)
    takes_extra = issubclass(kind, BaseModel) and kind.model_config.get("extra") == "allow"
    return names is not None and (fields.keys() >= set(names) if takes_extra else fields.keys() == set(names))


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key.values())) if isinstance(key, dict) else key


def _built(kind: type, fields: dict[str, Any], unset: Iterable[str]) -> Any:
    """Build a record without validation: its fields were validated once, and validators could change them again."""
    if issubclass(kind, BaseModel):
        if hasattr(kind, "__table__"):  # A SQLModel table never validates, and needs its __init__ to run.
            return kind(**fields)
        return kind.model_construct(fields.keys() - unset, **fields)
    if issubclass(kind, tuple):
        return kind(**fields)
    record = object.__new__(kind)
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record


def _return_annotation(function: Callable[..., Any]) -> Any:
    *_, inner = unwrapped(function)
    if isinstance(inner, type):
        return inner
    inner = inner if inspect.isroutine(inner) else type(inner).__call__
    try:  # Only the return annotation is evaluated, as those of the parameters may name what is not imported.
        if (written := signature_of(inner).return_annotation) is inspect.Signature.empty:
            return Any
        holder = type("Holder", (), {"__annotations__": {"return": written}})
        return typing.get_type_hints(holder, getattr(inner, "__globals__", {}), include_extras=True)["return"]
    except (NameError, TypeError, ValueError):  # The last is from a builtin with no signature.
        return Any


def _classes_in(annotation: Any) -> list[type]:
    """The classes that an annotation names, with their subclasses and the classes of their fields."""
    found: dict[int, Any] = {}
    todo = [annotation]
    while todo:
        if id(each := todo.pop()) in found:
            continue
        found[id(each)] = each
        todo += [*typing.get_args(each), typing.get_origin(each), getattr(each, "__value__", None)]
        if isinstance(each, Enum):  # In a Literal
            todo.append(type(each))
        elif isinstance(each, type) and issubclass(each, BaseModel) and each is not BaseModel:
            todo += [*each.__subclasses__(), *(field.annotation for field in each.model_fields.values())]
        elif isinstance(each, type):
            try:
                if hints := typing.get_type_hints(each):
                    todo += [*type.__subclasses__(each), *hints.values()]
            except (NameError, TypeError):
                continue
    return [each for each in found.values() if isinstance(each, type)]


def encode_error(error: BaseException) -> dict[str, Any]:
    kind, attributes = type(error), {name: each for name, each in vars(error).items() if name != "receipt"}
    if isinstance(error, OSError):  # These are in neither `args` nor `vars`.
        attributes |= {name: each for name in _OS_FIELDS if (each := getattr(error, name)) is not None}
    return {
        "class": f"{kind.__module__}:{kind.__qualname__}",
        "args": encode(list(error.args), True),
        "attributes": encode(attributes, True),
    }


def decode_error(data: dict[str, Any]) -> Exception:
    """An exception of the class that was raised, if this process has it. Its `__init__` does not run."""
    kinds: list[type[Exception]] = [Exception]
    for kind in kinds:
        kinds += kind.__subclasses__()
    named = [kind for kind in kinds if f"{kind.__module__}:{kind.__qualname__}" == data["class"]]
    kind = named[-1] if named and not issubclass(named[-1], ExceptionGroup) else Exception
    error = kind.__new__(kind)
    error.args = tuple(decode(data["args"]))
    for name, value in decode(data["attributes"], [Diagnostic] if issubclass(kind, NolaError) else []).items():
        object.__setattr__(error, name, value)
    return error
