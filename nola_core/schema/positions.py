"""What a schema allows at one place in a value. The schema may not be ours, so any keyword may be missing."""

import re
from collections.abc import Iterable
from enum import Enum
from functools import cached_property
from typing import Any

from nola_core.schema.describing import CLASS, DECIMAL, MEMBERS
from nola_core.schema.references import KINDS, Schema, alternatives, options, reachable, tuple_items, types

_ANY_KIND = ["object", "array", "string", "number", "integer", "boolean", "null"]
_MAY_ADD_KEYS = ("patternProperties", "if", "dependentSchemas", "dependencies")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[ _-](?=[^\W\d_])")


class SchemaPosition:
    """One place in a value, with every member of the unions that apply there."""

    def __init__(
        self, root: Schema, schemas: list[Any], known: "dict[tuple[int, ...], SchemaPosition] | None" = None
    ) -> None:
        self._root = root
        self._known = {} if known is None else known
        self._fields: dict[str | None, SchemaPosition] = {}
        self._items: dict[int, SchemaPosition] = {}
        self._parts = list(reachable(root, schemas))
        self.choices = [node for node in self._parts if not _only_combines(node)] or [{}]
        self.kinds = {kind for node in self.choices for kind in _kinds(node)}
        self.objects = [node for node in self.choices if "object" in _kinds(node)]
        self.arrays = [node for node in self.choices if "array" in _kinds(node)]
        self.names = {name: None for node in self.objects for name in node.get("properties", ())}
        self.required = {name for node in self.objects for name in node.get("required", ())}
        self.optional = {name for node in self.objects for name in node.get("properties", {}).keys() - _required(node)}
        self.formats = {node.get("format") for node in self.choices}
        self._prefix = max(len(tuple_items(node)) for node in self.choices)

    def field(self, name: str) -> "SchemaPosition":
        key = name if name in self.names else None
        if key not in self._fields:
            self._fields[key] = self.at([each for node in self.objects for each in _field_schemas(node, key)])
        return self._fields[key]

    def item(self, index: int) -> "SchemaPosition":
        index = min(index, self._prefix)
        if index not in self._items:
            self._items[index] = self.at([_item_schema(node, index) for node in self.arrays])
        return self._items[index]

    def at(self, schemas: list[Any]) -> "SchemaPosition":
        """Positions are shared, so that a recursive schema has only so many."""
        key = tuple(dict.fromkeys(map(id, schemas)))
        if key not in self._known:
            self._known[key] = SchemaPosition(self._root, schemas, self._known)
        return self._known[key]

    @cached_property
    def keys(self) -> "SchemaPosition":
        """What a dict's keys may be."""
        return self.at([node.get("propertyNames", True) for node in self.objects])

    @cached_property
    def is_exact(self) -> bool:
        """Whether a number here can only be a Decimal."""
        others = {kind for node in self.choices if DECIMAL not in node for kind in _kinds(node)}
        return any(DECIMAL in node for node in self.choices) and not others & {"number", "string"}

    @cached_property
    def is_open(self) -> bool:
        """Whether an object here may have keys that the schema does not list."""
        if not self.objects or any(keyword in node for node in self._parts for keyword in _MAY_ADD_KEYS):
            return True
        said = [node.get("additionalProperties", node.get("unevaluatedProperties")) for node in self._parts]
        if any(each is not None and each is not False for each in said):
            return True
        free = [not node.get("properties") and CLASS not in node for node in self.objects]
        return any(free) if self._is_union else all(free)

    @cached_property
    def _is_union(self) -> bool:
        """Whether a value need fit only one of the choices."""
        return not any(
            len(node.get("allOf", ())) > 1
            or (not _only_combines(node) and (alternatives(node) or "$ref" in node or "allOf" in node))
            for node in self._parts
        )

    @cached_property
    def known_keys(self) -> set[str]:
        others = (key for node in self.objects if CLASS in node for key in node[CLASS].other_keys)
        return {*self.names, *self.required, *others}

    @cached_property
    def hidden_keys(self) -> set[str]:
        """The fields that a class has and keeps out of its schema."""
        return {key for node in self.objects if CLASS in node for key in node[CLASS].attributes} - self.names.keys()

    @cached_property
    def _keys_by_fold(self) -> dict[str, str]:
        pairs = [(name, name) for name in self.names]
        pairs += [(attribute, name) for node in self.objects if CLASS in node for name, attribute in _attributes(node)]
        return _unambiguous((_fold(spelling, ""), name) for spelling, name in pairs)

    def key_for(self, key: str) -> str:
        """The one property that differs from `key` only in case, padding or word breaks, or is its alias."""
        return key if key in self.known_keys else self._keys_by_fold.get(_fold(key, ""), key)

    @cached_property
    def members(self) -> dict[str, Enum]:
        """The members of the numbered enums here, by name."""
        return {name: member for node in self.choices for name, member in node.get(MEMBERS, {}).items()}

    @cached_property
    def labels(self) -> set[str]:
        listed = (option for node in self.choices for option in options(node) or () if isinstance(option, str))
        return {*listed, *self.members}

    @cached_property
    def takes_any_string(self) -> bool:
        return any("string" in _kinds(node) and options(node) is None for node in self.choices)

    @cached_property
    def _labels_by_fold(self) -> dict[str, str]:
        return _unambiguous((_fold(label, " "), label) for label in self.labels)

    def label_for(self, text: str) -> str | None:
        """The one option that differs from `text` only in case, padding or the sign between its words."""
        return text if text in self.labels else self._labels_by_fold.get(_fold(text, " "))

    @cached_property
    def listed(self) -> list[Any] | None:
        """All the values that are allowed here, if the schema lists them."""
        lists = [[None] if node.get("type") == "null" else options(node) for node in self.choices]
        if None in lists:
            return None
        return [*(each for some in lists for each in some or ()), *(each.value for each in self.members.values())]

    def could_hold(self, value: Any) -> bool:
        """Whether the value is of a kind that belongs here. What is inside it is not looked at."""
        if self.listed is not None:
            return value in self.listed or (isinstance(value, str) and self.label_for(value) is not None)
        if (kind := KINDS.get(type(value))) is not None:
            return kind in self.kinds
        return bool(self.kinds & {"number", "integer"})

    @cached_property
    def union_members(self) -> "list[SchemaPosition]":
        """The kinds of object that a union offers here, if there are several."""
        return [self.at([node]) for node in self.objects] if len(self.objects) > 1 and self._is_union else []


def pick(members: list[SchemaPosition], value: dict[Any, Any]) -> list[SchemaPosition]:
    """The members of a union that an object could be meant as, by its tag and its keys.

    Whether it is a valid one is not asked first, so a malformed member never passes for another.
    """
    given = {member: {member.key_for(str(key)): item for key, item in value.items()} for member in members}

    def has_its_tag(member: SchemaPosition) -> bool:
        fields = [(member.field(key), item) for key, item in given[member].items() if key in member.names]
        constants = [(field, item) for field, item in fields if sum(len(options(n) or ()) for n in field.choices) == 1]
        return bool(constants) and all(field.listed and field.could_hold(item) for field, item in constants)

    def has_what_it_needs(member: SchemaPosition) -> bool:
        return member.required - {tag_key(member)} <= given[member].keys()

    def has_the_right_kinds(member: SchemaPosition) -> bool:
        return all(member.field(key).could_hold(item) for key, item in given[member].items() if key in member.names)

    def is_spelt_exactly(member: SchemaPosition) -> bool:
        return member.names.keys() >= value.keys()

    members = _knowing_most(list(filter(has_its_tag, members)) or members, value)
    for test in (has_what_it_needs, has_the_right_kinds, is_spelt_exactly):
        if len(members) > 1:
            members = list(filter(test, members)) or members
    return members


def _knowing_most(members: list[SchemaPosition], value: dict[Any, Any]) -> list[SchemaPosition]:
    """The members that know each key that any of them knows. Failing that, each such key that is not null."""
    for keys in (list(value), [key for key, item in value.items() if item is not None]):
        known = {member: {key for key in keys if member.key_for(str(key)) in member.known_keys} for member in members}
        by_any = set().union(*known.values())
        if found := [member for member in members if known[member] == by_any]:
            return found
    return []


def tag_key(member: SchemaPosition) -> str | None:
    info = member.choices[0].get(CLASS)
    return info.tag.key if info and info.tag else None


def _fold(text: str, between_words: str) -> str:
    return _BETWEEN_WORDS.sub(between_words, text.strip()).casefold()


def _unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, set[str]] = {}
    for key, value in pairs:
        found.setdefault(key, set()).add(value)
    return {key: values.pop() for key, values in found.items() if len(values) == 1}


def _attributes(node: Schema) -> list[tuple[str, str]]:
    return [pair for pair in node[CLASS].attributes.items() if pair[0] in node["properties"]]


def _only_combines(node: Schema) -> bool:
    combines = "$ref" in node or alternatives(node) or node.get("allOf")
    return bool(combines) and "properties" not in node and ("type" not in node or "$ref" in node)


def _required(node: Schema) -> set[str]:
    return set(node.get("required", ()))


def _field_schemas(node: Schema, name: str | None) -> list[Any]:
    if name in node.get("properties", ()):
        return [node["properties"][name]]
    is_open = "properties" not in node and "patternProperties" not in node
    return [node.get("additionalProperties", is_open), *node.get("patternProperties", {}).values()]


def _item_schema(node: Schema, index: int) -> Any:
    return tuple_items(node)[index] if index < len(tuple_items(node)) else node.get("items", True)


def _kinds(node: Schema) -> list[str]:
    return types(node) or _ANY_KIND
