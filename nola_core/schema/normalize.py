"""Read JSON the way its schema means it, where models and vendors have a second spelling for the same value.

- `null` for a field that may be left out but may not be null is the field left out. Strict modes say it so.
- An array or object written inside a string is decoded, where no string is allowed.
- A number for a `Decimal` becomes a string, so that it keeps every digit.
- A lone surrogate is written as its escape.

Nothing is guessed: JSON that does not parse is never repaired. The schema may be anyone's, so any part may be missing.
"""

import json
import math
from decimal import Decimal
from typing import Any

from nola_core import jsontext
from nola_core.schema.describing import DECIMAL, Schema
from nola_core.schema.problems import NotJSON
from nola_core.schema.references import target

MAX_DEPTH = 200
_ANY_KIND = ("object", "array", "string", "number", "integer", "boolean", "null")
_decode = json.JSONDecoder(parse_float=Decimal, parse_constant=jsontext.decoder.parse_constant).decode


class SchemaPosition:
    """What a schema allows at one place in a value, over all the members of its unions."""

    def __init__(
        self, root: Schema, schemas: list[Any], known: "dict[tuple[int, ...], SchemaPosition] | None" = None
    ) -> None:
        self._root = root
        self._known = {} if known is None else known
        self._fields: dict[str, SchemaPosition] = {}
        self._items: dict[int, SchemaPosition] = {}
        self.choices = _choices(root, schemas) or [{}]
        self.kinds = {kind for node in self.choices for kind in _kinds(node)}
        self.names = {name for node in self.choices for name in node.get("properties", ())}
        self._optional = {
            name for node in self.choices for name in {*node.get("properties", ())} - {*node.get("required", ())}
        }
        self._prefix = max(len(node.get("prefixItems", ())) for node in self.choices)
        others = {kind for node in self.choices if DECIMAL not in node for kind in _kinds(node)}
        self._exact = any(DECIMAL in node for node in self.choices) and not others & {"number", "string"}

    def read(self, text: str) -> Any:
        """Parse and mend, or raise NotJSON."""
        try:
            return self._mend(_decode(text), 0)
        except RecursionError:
            raise NotJSON([f"(root): the JSON nests more than {MAX_DEPTH} levels deep"]) from None
        except ArithmeticError:
            raise NotJSON(["(root): the JSON holds too large a number"]) from None
        except ValueError as error:
            raise NotJSON([f"(root): not valid JSON: {error}"]) from None

    def _mend(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, str):
            if "string" in self.kinds or not value.startswith(("[", "{")):
                return jsontext.encodable(value)
            try:
                value = _decode(value)
            except ValueError:
                return jsontext.encodable(value)
        if isinstance(value, dict):
            return {
                jsontext.encodable(name): self._field(name)._mend(item, depth + 1)
                for name, item in value.items()
                if item is not None or name not in self._optional or "null" in self._field(name).kinds
            }
        if isinstance(value, list):
            return [self._item(min(index, self._prefix))._mend(item, depth + 1) for index, item in enumerate(value)]
        if isinstance(value, Decimal):
            if self._exact:
                return str(value)
            if math.isinf(value):
                raise OverflowError
            whole = "integer" in self.kinds and "number" not in self.kinds and value == value.to_integral_value()
            return int(value) if whole else float(value)
        return value

    def _field(self, name: str) -> "SchemaPosition":
        name = name if name in self.names else "\0other"
        if name not in self._fields:
            objects = [node for node in self.choices if "object" in _kinds(node)]
            self._fields[name] = self._place([each for node in objects for each in _field_schemas(node, name)])
        return self._fields[name]

    def _item(self, index: int) -> "SchemaPosition":
        if index not in self._items:
            self._items[index] = self._place(
                [
                    node["prefixItems"][index] if index < len(node.get("prefixItems", ())) else node.get("items", True)
                    for node in self.choices
                    if "array" in _kinds(node)
                ]
            )
        return self._items[index]

    def _place(self, schemas: list[Any]) -> "SchemaPosition":
        """Places are shared, so that a recursive schema has only so many."""
        key = tuple(map(id, schemas))
        if key not in self._known:
            self._known[key] = SchemaPosition(self._root, schemas, self._known)
        return self._known[key]


def _choices(root: Schema, schemas: list[Any]) -> list[Schema]:
    found: list[Schema] = []
    seen, pending = set(), list(schemas)
    while pending:
        node = pending.pop()
        if node is None or node is False or id(node) in seen:
            continue
        seen.add(id(node))
        if not isinstance(node, dict):
            found.append({})
        elif "$ref" in node:
            pending.append(target(root, node["$ref"]))
        elif "type" not in node and (members := node.get("anyOf") or node.get("oneOf") or node.get("allOf")):
            pending += members
        else:
            found.append(node)
    return found


def _field_schemas(node: Schema, name: str) -> list[Any]:
    if name in node.get("properties", ()):
        return [node["properties"][name]]
    is_open = "properties" not in node and "patternProperties" not in node
    return [node.get("additionalProperties", is_open), *node.get("patternProperties", {}).values()]


def _kinds(node: Schema) -> Any:
    kinds = node.get("type", _ANY_KIND)
    return (kinds,) if isinstance(kinds, str) else kinds
