"""The user's JSON Schema, in a vendor's dialect.

- The result allows every valid answer. It may allow more, since answers are checked against the user's own type.
- Keywords are rewritten; field names never are. A constraint that cannot be sent is said in the description.
- Only two things change an answer's form, and `restore.py` undoes both: the wrapper, and null for a field left out.
- It is small: no titles, and a definition that is used once stands where it is used.
"""

import re
from typing import Any, NamedTuple

from nola_core import jsontext
from nola_core.schema import references
from nola_core.schema.memo import derived
from nola_providers.schemas import nodes
from nola_providers.schemas.dialects import Cost, Dialect
from nola_providers.schemas.nodes import WRAPPER, Json


class Rewritten(NamedTuple):
    original: Json
    schema: Json
    wrapped: bool
    added_nulls: bool


class _Unsupported(Exception):
    """The dialect cannot express this schema."""


def rewrite(schema: Json, dialect: Dialect, *, words: bool = True) -> Rewritten | None:
    """None if the dialect cannot express this schema. Without `words`, descriptions are left out."""

    def make() -> Rewritten | None:
        try:
            return _Rewriter(schema, dialect, words).run()
        except (_Unsupported, RecursionError):
            return None

    return derived(schema, ("rewrite", dialect.name, words), make)


_STRUCTURE = frozenset(
    {"type", "description", "enum", "const", "properties", "required", "additionalProperties", "patternProperties"}
    | {"items", "prefixItems", "anyOf", "oneOf", "allOf", "$ref"}
)
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


class _Rewriter:
    def __init__(self, root: Json, dialect: Dialect, words: bool) -> None:
        self.root, self.dialect, self.words = root, dialect, words
        self.shared = nodes.shared_refs(root)
        self.defs: Json = {}
        self.heights: dict[str, int] = {}
        self.entered: list[str] = []
        self.added_nulls = False
        self.depth = self.deepest = self.properties = self.enum_values = self.optional = self.unions = 0

    def run(self) -> Rewritten:
        top = references.resolved(self.root, self.root)
        wrapped = self.dialect.object_root and needs_wrapper(top)
        schema = self.node({"properties": {WRAPPER: self.root}, "required": [WRAPPER]} if wrapped else top)
        if self.defs:
            schema["$defs"] = self.defs
        cost = Cost(self.deepest, self.properties, self.enum_values, self.optional, self.unions)
        if any(used > limit for used, limit in zip(cost, self.dialect.limits, strict=True)):
            raise _Unsupported
        return Rewritten(self.root, schema, wrapped, self.added_nulls)

    def node(self, node: Any) -> Json:
        node = node if isinstance(node, dict) else {}
        if len(node.get("allOf", ())) == 1 and "properties" not in node:
            only = node["allOf"][0] if isinstance(node["allOf"][0], dict) else {}
            return self.node(references.merged(only, references.without(node, "allOf")))
        ref = node.get("$ref")
        if ref and ref in self.shared and not self.dialect.refs and ref not in self.entered:
            self.entered.append(ref)
            inlined = self.node(references.inlined(self.root, node))
            self.entered.pop()
            return inlined
        if ref and ref not in self.shared:
            return self.node(references.inlined(self.root, node))
        notes: list[str] = []
        out = self.reference(ref, notes) if ref else self.shape(node, notes)
        for key, value in node.items():
            if key not in _STRUCTURE:
                if not ref and self.keeps(key, value):
                    out[key] = value
                elif note := nodes.in_words(self.root, key, value):
                    notes.append(note)
        text = " ".join(filter(None, [node.get("description"), f"({'; '.join(notes)})" if notes else ""]))
        if text and self.words:
            out = {"anyOf": [out]} if "$ref" in out else out  # Nothing may stand beside a $ref.
            out["description"] = text
        return out

    def keeps(self, key: str, value: Any) -> bool:
        dialect = self.dialect
        if key not in nodes.DESCRIBABLE or key == "propertyNames" or value is None:
            return False
        if (key == "default" and not self.words) or (key.startswith("exclusive") and isinstance(value, bool)):
            return False  # The second is an old draft's form, which no vendor takes.
        if dialect.constraints is not None and key not in dialect.constraints:
            return False
        if key == "format":
            return dialect.formats is None or value in dialect.formats
        if key == "pattern":
            return not re.search(dialect.bad_pattern, value)
        return key not in dialect.ceilings or bool(value <= dialect.ceilings[key])

    def reference(self, ref: str, notes: list[str]) -> Json:
        name = self.shared[ref]
        if ref in self.entered:
            if self.dialect.recursion == "refuse":
                raise _Unsupported
            if self.dialect.recursion == "cut":
                notes.append(f"another {name}, in the same form as the one that holds it")
                return {}
        elif name not in self.defs:
            self.entered.append(ref)
            outside, self.deepest = self.deepest, self.depth
            self.defs[name] = self.node(references.target(self.root, ref))
            self.heights[name], self.deepest = self.deepest - self.depth, outside
            self.entered.pop()
        self.deepest = max(self.deepest, self.depth + self.heights.get(name, 0))
        return {"$ref": references.DEFS + name}

    def shape(self, node: Json, notes: list[str]) -> Json:
        if values := references.options(node):
            return self.enum(values, notes)
        kinds = references.types(node)
        members = references.alternatives(node)
        if members and "properties" not in node and "items" not in node:
            typed = {"type": node["type"]} if "type" in node else {}
            return self.union([self.node(typed | member if isinstance(member, dict) else {}) for member in members])
        if self.dialect.closed and (members or "allOf" in node or not kinds):
            raise _Unsupported
        out = _of_types(kinds) if kinds else {}
        if "allOf" in node and self.dialect.constraints is None:
            out["allOf"] = [self.node(member) for member in node["allOf"]]
        elif "allOf" in node:
            notes.append(f"all of: {jsontext.dumps([references.resolved(self.root, part) for part in node['allOf']])}")
        if "object" in kinds or "array" in kinds:
            self.depth += 1
            self.deepest = max(self.deepest, self.depth)
            out |= self.fields(node, notes) if "object" in kinds else {}
            out |= self.items(node, notes) if "array" in kinds else {}
            self.depth -= 1
        self.unions += len(kinds) > 1
        return out

    def enum(self, values: list[Any], notes: list[str]) -> Json:
        kinds = list(dict.fromkeys(_JSON_TYPES.get(type(value), "") for value in values))
        out = {} if "" in kinds else _of_types(kinds)
        allowed = self.dialect.enum_types
        if allowed is not None and any(type(value) not in allowed for value in values):
            if self.dialect.closed:
                raise _Unsupported
            notes.append(f"one of {jsontext.dumps(values)}")
            return out
        if len(kinds) > 1 and out:
            by_kind = [[value for value in values if _JSON_TYPES[type(value)] == kind] for kind in kinds]
            return self.union([self.enum(some, notes) for some in by_kind])
        texts = [value for value in values if isinstance(value, str)]
        many, longest = self.dialect.large_enum
        if len(values) > many and sum(map(len, texts)) > longest:
            raise _Unsupported
        if any(char in text for char in self.dialect.bad_in_enum for text in texts):
            raise _Unsupported
        self.enum_values += len(values)
        return out | ({"const": values[0]} if len(values) == 1 and self.dialect.const else {"enum": values})

    def union(self, members: list[Json]) -> Json:
        self.unions += 1
        flat: list[Json] = []
        for member in members:
            flat += [part for part in (member["anyOf"] if member.keys() == {"anyOf"} else [member]) if part not in flat]
        if all(member.keys() == {"type"} for member in flat):
            kinds = list(dict.fromkeys(kind for member in flat for kind in references.types(member)))
            return _of_types(kinds)
        if flat[1:] == [{"type": "null"}] and flat[0].keys() - nodes.DESCRIBABLE == {"type"}:
            return flat[0] | {"type": list(dict.fromkeys([*references.types(flat[0]), "null"]))}
        return {"anyOf": flat}

    def fields(self, node: Json, notes: list[str]) -> Json:
        listed = node.get("properties")
        rest = node.get("additionalProperties", listed is None and "patternProperties" not in node)
        rest_schemas = [*node.get("patternProperties", {}).values(), *([rest] if rest or rest == {} else [])]
        required = set(node.get("required", ()))
        if self.dialect.closed and (rest_schemas or required.difference(listed or ())):
            raise _Unsupported
        properties = {name: self.node(field) for name, field in (listed or {}).items()}
        self.properties += len(properties)
        if self.properties > self.dialect.limits.properties:
            raise _Unsupported  # At once, since inlined definitions can multiply at every level.
        for name in properties.keys() - required:
            self.optional += 1
            if self.dialect.all_required and not nodes.allows_null(self.root, node["properties"][name]):
                properties[name] = self.nullable(properties[name])
        out: Json = {"properties": properties} if properties or not rest_schemas else {}
        if names := [name for name in properties if name in required or self.dialect.all_required]:
            out["required"] = names
        if self.dialect.closed:
            out["additionalProperties"] = False
            if self.dialect.all_required:
                out.setdefault("required", [])
        elif rest_schemas:
            each = rest_schemas[0] if len(rest_schemas) == 1 else {"anyOf": rest_schemas}
            values = self.node(each)
            if self.dialect.dicts:
                out["additionalProperties"] = values or True
            else:
                notes.append(f"any keys, with values of {jsontext.dumps(values)}" if values else "any keys")
        return out

    def nullable(self, out: Json) -> Json:
        self.added_nulls = True
        described = {"description": out.pop("description")} if "description" in out else {}
        return self.union([out, {"type": "null"}]) | described

    def items(self, node: Json, notes: list[str]) -> Json:
        places = [self.node(place) for place in references.tuple_items(node)]
        if not places:
            return {"items": {"type": "null"} if node.get("maxItems") == 0 else self.node(node.get("items"))}
        rest = [self.node(node["items"])] if isinstance(node.get("items"), dict) else []
        if self.dialect.tuples:
            return {"prefixItems": places} | ({"items": rest[0]} if rest else {})
        # It stays an array, so that a streamed answer has the user's own form. Validation checks the order.
        order = (
            "|".join(references.types(references.resolved(self.root, place))) or "value"
            for place in references.tuple_items(node)
        )
        notes.append(f"in order: {', '.join(order)}")
        return {"items": self.union(places + rest)}


def _of_types(kinds: list[str]) -> Json:
    return {"type": kinds[0] if len(kinds) == 1 else kinds}


def needs_wrapper(top: Json) -> bool:
    return references.types(top) != ["object"] or ("properties" not in top and bool(references.alternatives(top)))
