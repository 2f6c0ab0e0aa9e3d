"""A schema as a fingerprint counts it: free of class names, of pydantic's version, and of orders that mean nothing.

Ledgers outlive upgrades, so no result here may ever change. That is why this module lists the keywords itself.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from nola_core.errors import NolaError
from nola_core.schema.memo import derived

Data = dict[str, Any]

_HOLDS_SCHEMAS = {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"}
_HOLDS_SCHEMAS |= {"contentSchema", "unevaluatedItems", "unevaluatedProperties", "additionalItems"}
_HOLDS_SCHEMAS |= {"anyOf", "oneOf", "allOf", "prefixItems"}
_HOLDS_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "definitions", "$defs"}
_DEFS = "#/$defs/"
DECIMAL_PATTERN = "^(?!^[-+.]*$)"  # Some versions of pydantic add it to every Decimal.


def _digits(value: object) -> str:
    if not isinstance(value, Decimal):
        raise TypeError(f"they hold a {type(value).__name__}")
    return str(value)


_encode = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False, default=_digits
).encode


def canonical(data: Any) -> bytes:
    """Compact, ASCII-only JSON with sorted keys."""
    try:
        return _encode(data).encode("ascii")
    except (TypeError, ValueError) as error:
        raise NolaError(
            "NOLA3009",
            f"the ask's params or a tool's schema have no JSON form: {error}",
            hint="use only strings, finite numbers, lists and dicts there",
        ) from None


def digest(data: Any) -> str:
    return hashlib.sha256(canonical(data)).hexdigest()[:32]


class StoredSchema(Data):
    """A schema in the form that ledgers store."""

    __slots__ = ("digest",)
    digest: str


def shape_of(schema: Data) -> StoredSchema:
    def make() -> StoredSchema:
        shape = StoredSchema(_without_names(schema))
        shape.digest = digest(shape)
        return shape

    return derived(schema, "shape", make)


def field_order(schema: Data) -> str:
    """A digest that tells apart schemas whose fields stand in another order. Empty if no object has two fields."""

    def make() -> str:
        listed = _with_field_lists(schema)
        return "" if listed == schema else digest(_without_names(listed))

    return derived(schema, "field order", make)


def _with_field_lists(node: Any) -> Any:
    """A copy in which each object also has its fields as a list, which no sorting of keys disturbs."""
    if isinstance(node, list):
        return list(map(_with_field_lists, node))
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if key in _HOLDS_SCHEMAS:
            copy[key] = _with_field_lists(value)
        elif key in _HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
            copy[key] = {name: _with_field_lists(inner) for name, inner in value.items()}
            if key == "properties" and len(value) > 1:
                copy["fields"] = list(value)
    return copy


def _without_names(schema: Data) -> Data:
    """Number the definitions in the order they are met, since their names come from classes and modules."""
    definitions = schema.get("$defs", {})
    root = {key: value for key, value in schema.items() if key != "$defs"}
    # A union is sorted by what its members hold, so each definition is first labelled with a digest of its content.
    # Each pass looks one reference deeper, until that tells no more definitions apart.
    labels = dict.fromkeys(definitions, "")
    while True:
        finer = {name: digest(_tidy(body, labels.get)) for name, body in definitions.items()}
        if len(set(finer.values())) == len(set(labels.values())):
            break
        labels = finer
    bodies = {labels[name]: _tidy(body, labels.get) for name, body in definitions.items()}
    met: list[str] = []
    numbers: dict[str, str] = {}

    def number(label: str) -> str | None:
        if label in bodies and label not in numbers:
            met.append(label)
            numbers[label] = str(len(met))
        return numbers.get(label)

    shape: Data = _tidy(_tidy(root, labels.get), number, sort=False)
    numbered = {numbers[label]: _tidy(bodies[label], number, sort=False) for label in met}  # The loop adds to `met`.
    return {**shape, "$defs": numbered} if numbered else shape


def _tidy(node: Any, rename: Callable[[str], str | None], sort: bool = True) -> Any:
    """Drop what says nothing about the values allowed, and sort what has no order."""
    if isinstance(node, list):
        return [_tidy(member, rename, sort) for member in node]
    if not isinstance(node, dict):
        return node
    tidy: Data = {}
    for key, value in sorted(node.items()):
        if (
            key in ("title", "discriminator", "$schema")
            or (key == "additionalProperties" and value is True)
            or (key == "required" and value == [])
            or (key == "pattern" and str(value).startswith(DECIMAL_PATTERN))
        ):
            continue
        if key == "const":
            key, value = "enum", [value]
        elif key == "$ref" and str(value).startswith(_DEFS):
            name = rename(value.removeprefix(_DEFS))
            value = value if name is None else _DEFS + name
        elif key in _HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
            value = {name: _tidy(value[name], rename, sort) for name in sorted(value)}
        elif key in _HOLDS_SCHEMAS:
            value = _tidy(value, rename, sort)
        unordered = key in ("anyOf", "oneOf", "allOf", "enum", "required", "type")
        if sort and isinstance(value, list) and (unordered or (key == "default" and node.get("uniqueItems"))):
            value = sorted(value, key=canonical)
        tidy[key] = value
    return tidy
