"""Reading any JSON Schema, ours or not: its references, its unions and its parts. Nothing is ever fetched."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

ONE_SCHEMA = frozenset(
    {"items", "additionalItems", "unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties"}
    | {"propertyNames", "not", "if", "then", "else", "contentSchema"}
)
LISTED_SCHEMAS = frozenset({"anyOf", "oneOf", "allOf", "prefixItems"})
NAMED_SCHEMAS = frozenset({"properties", "patternProperties", "dependentSchemas", "definitions", "$defs"})
DEFS = "#/$defs/"
KINDS = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
"""The JSON type of each Python type that decoded JSON holds, apart from the numbers."""


def target(root: Schema, ref: str) -> Schema:
    """What a `$ref` points at. One that leaves the schema, or points at nothing, allows any value."""
    node: Any = root if ref.startswith("#") else {}
    for step in ref.split("/")[1:]:
        step = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        node = node.get(step) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def resolved(root: Schema, node: Any) -> Schema:
    """The node with its `$ref` followed. Keywords beside the `$ref` win, and both descriptions are kept."""
    seen = set()
    while isinstance(node, dict) and (ref := node.get("$ref")) and ref not in seen:
        seen.add(ref)
        node = inlined(root, node)
    return node if isinstance(node, dict) else {}


def inlined(root: Schema, node: Schema) -> Schema:
    """The node with one `$ref` followed. The result may have a `$ref` of its own."""
    return merged(target(root, node["$ref"]), without(node, "$ref"))


def without(node: Schema, keyword: str) -> Schema:
    return {key: value for key, value in node.items() if key != keyword}


def merged(inner: Schema, outer: Schema) -> Schema:
    node = inner | outer
    if inner.get("description") and outer.get("description") not in (None, inner["description"]):
        node["description"] = f"{outer['description']}\n{inner['description']}"
    return node


def alternatives(node: Schema) -> list[Any]:
    """The members of a union, or none."""
    return node.get("anyOf") or node.get("oneOf") or []


def options(node: Schema) -> list[Any] | None:
    """The only values that are allowed, if the node lists them."""
    return [node["const"]] if "const" in node else node.get("enum")


def types(node: Schema) -> list[str]:
    """The JSON types that the node names. An empty list means any."""
    kind = node.get("type", "object" if "properties" in node else [])
    return [kind] if isinstance(kind, str) else list(kind)


def tuple_items(node: Schema) -> list[Any]:
    """A tuple's item schemas. Older drafts list them under `items`."""
    items = node.get("prefixItems", node.get("items"))
    return items if isinstance(items, list) else []


def reachable(root: Schema, schemas: Iterable[Any]) -> Iterator[Schema]:
    """These schemas and, once each, all that they refer to or combine: every schema that applies to one value."""
    seen, pending = set(), list(schemas)[::-1]
    while pending:
        node = pending.pop()
        if node is True:
            yield {}
        elif isinstance(node, dict) and id(node) not in seen:
            seen.add(id(node))
            yield node
            pending += reversed([*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())])
            if isinstance(ref := node.get("$ref"), str):
                pending.append(target(root, ref))


def nodes(schema: Any) -> Iterator[Schema]:
    """The schema and every schema written inside it. References are not followed."""
    pending = [schema]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            yield node
            for keyword, value in node.items():
                if keyword in ONE_SCHEMA or keyword in LISTED_SCHEMAS:
                    pending.append(value)
                elif keyword in NAMED_SCHEMAS and isinstance(value, dict):
                    pending += value.values()
