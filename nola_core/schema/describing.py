"""Pydantic's JSON Schema for a type, with every description that the author wrote.

Schemas are fingerprinted, so whatever differs between versions of pydantic or Python is settled here. The result is a
draft, with marks of our own that `trimming.py` takes out.
"""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, Flag
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticOmit

from nola_core.schema.attributes import attribute_docs
from nola_core.schema.references import Schema
from nola_core.schema.serialize import default_note
from nola_core.values.decisions import OPTION_DOCS, option_name
from nola_core.values.enums import is_numbered, spelt

DECIMAL = "x-decimal"
"""Marks a node whose numbers must not pass through a float."""
LEAD = "x-lead"
"""Words that go before the node's own description."""
MEMBERS = "x-members"
"""On a numbered enum's node: its members by name."""
CLASS = "x-class"
"""On the node of a class's object: its `ClassInfo`."""
COPIES = "x-copies"
"""On a member of a union: how many members have this same schema, as `list[T] | tuple[T, ...]` has two."""
MARKS = (COPIES, DECIMAL, LEAD, MEMBERS, CLASS, OPTION_DOCS)
NOTES = "__nola_notes__"
"""An attribute of the classes that we make: for each field, keys to add to its schema."""


class Tag(NamedTuple):
    """The property that names a class, where a union's members look alike."""

    key: str
    name: str


class ClassInfo:
    """What the JSON Schema of a class does not say."""

    def __init__(self, cls: type, tag: Tag | None) -> None:
        self.cls, self.tag = cls, tag
        self.attributes: dict[str, str] = {}
        """The attribute that each property fills."""
        self.other_keys: set[str] = set()
        """Keys that the class knows and the schema does not list: further aliases, and computed fields."""

    # Pydantic merges definitions that are equal, and this must not tell them apart.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClassInfo) and other.cls.__name__ == self.cls.__name__

    def __hash__(self) -> int:
        return hash(self.cls.__name__)


class Describer(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def __init__(self, tags: Mapping[type, Tag]) -> None:
        super().__init__()
        self._tags = tags
        self._notes: dict[int, Schema] = {}
        self._names: dict[int, str] = {}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> Schema:
        cls, inner = schema["cls"], _inner(schema, "model-fields")
        fields = inner.get("fields", {})
        info = self._note(cls, fields, inner.get("computed_fields", ()), cls.model_config.get("validate_by_alias"))
        node = _documented(super().model_schema(schema), cls.__pydantic_generic_metadata__["origin"] or cls)
        return node if schema.get("root_model") else _marked(node, info)

    def dataclass_schema(self, schema: Any) -> Schema:
        inner = _inner(schema, "dataclass-args")
        fields = {field["name"]: field for field in inner.get("fields", ())}
        info = self._note(schema["cls"], fields, inner.get("computed_fields", ()))
        return _marked(_documented(super().dataclass_schema(schema), schema["cls"]), info)

    def typed_dict_schema(self, schema: Any) -> Schema:
        if not (cls := schema.get("cls")):
            return super().typed_dict_schema(schema)
        info = self._note(cls, schema["fields"], ())
        return _marked(super().typed_dict_schema(schema), info)

    def _note(self, cls: type, fields: Schema, computed: Iterable[Any], by_alias: bool | None = None) -> ClassInfo:
        notes = vars(cls).get(NOTES) or {name: {"description": doc} for name, doc in _field_docs(cls).items()}
        info = ClassInfo(cls, self._tags.get(cls))
        info.other_keys.update(field["property_name"] for field in computed)
        for name, field in fields.items():
            self._notes[id(field)] = notes.get(name, {})
            self._names[id(field)] = name
            paths = [[name]] if by_alias is False else alias_paths(field) or [[name]]
            info.attributes[next((path[0] for path in paths if len(path) == 1), name)] = name
            info.other_keys.update(path[0] for path in paths)
        return info

    def _field_schema(self, schema: Any) -> Schema:
        if schema.get("init") is False:  # The dataclass would drop what the model wrote for it.
            raise PydanticOmit
        name = self._names.get(id(schema), "")
        node = {**self._notes.get(id(schema), {}), **self.generate_inner(schema["schema"])}
        title = schema.get("metadata", {}).get("pydantic_js_updates", {}).get("title")
        if title and not node.get("description") and _letters(title) != _letters(name):
            node["description"] = title
        if "default" in schema["schema"] and not default_note(node.get("default"), name):
            node.pop("default", None)
        return node

    model_field_schema = dataclass_field_schema = typed_dict_field_schema = _field_schema

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"]) | default_note(schema.get("default"))

    def get_union_of_schemas(self, schemas: list[Schema]) -> Schema:
        def counted(node: Schema) -> Schema:
            copies = schemas.count(node) if node.get("type") in ("array", "object") else 1
            return node | {COPIES: copies} if copies > 1 else node

        return super().get_union_of_schemas(list(map(counted, schemas)))

    def fraction_schema(self, schema: Any) -> Schema:
        return {"type": "string", "format": "fraction"}

    def enum_schema(self, schema: Any) -> Schema:
        cls = schema["cls"]
        node, docs, numbered = super().enum_schema(schema), attribute_docs(cls), is_numbered(cls)
        if described := [(option_name(each), docs[each.name]) for each in schema["members"] if each.name in docs]:
            node[OPTION_DOCS] = described  # Pydantic would write the class's docstring over a description.
        if not numbered:
            return node
        names = {"enum": list(dict.fromkeys(each.name for each in schema["members"])), "type": "string"}
        members = {MEMBERS: dict(cls.__members__)}
        if issubclass(cls, Flag):
            del node["enum"]
            return node | {"type": "array", "items": names} | members
        return node | names | members

    def literal_schema(self, schema: Any) -> Schema:
        expected = schema["expected"]
        members = {each.name: each for each in expected if isinstance(each, Enum) and is_numbered(type(each))}
        if not members:
            return super().literal_schema(schema)
        names = [each.name if isinstance(each, Flag) else spelt(each) for each in expected]
        return super().literal_schema(schema | {"expected": names}) | {MEMBERS: members}

    def named_tuple_schema(self, schema: Any) -> Schema:
        return _named_items(super().named_tuple_schema(schema), schema["cls"])

    def call_schema(self, schema: Any) -> Schema:
        """Earlier versions of pydantic describe a NamedTuple as a call."""
        node, function = super().call_schema(schema), schema["function"]
        return _named_items(node, function) if hasattr(function, "_fields") else node

    def decimal_schema(self, schema: Any) -> Schema:
        number: Schema = {"type": "number", DECIMAL: True}
        for limit, keyword in self.ValidationsMapping.numeric.items():
            if schema.get(limit) is not None:
                number[keyword] = float(schema[limit])
        return {"anyOf": [number, {"type": "string", DECIMAL: True}]}

    def tagged_union_schema(self, schema: Any) -> Schema:
        """The tag picks the member, so it is needed even where it has a default."""
        node = super().tagged_union_schema(schema)
        if tag := node.pop("discriminator", {}).get("propertyName"):
            for choice in node["oneOf"]:
                with suppress(KeyError, RuntimeError):  # A member that is still being described.
                    member = self.resolve_ref_schema(choice)
                    member["properties"][tag].pop("default", None)
                    member["required"] = list(dict.fromkeys([tag, *member.get("required", ())]))
        node["anyOf"] = node.pop("oneOf")
        return node


def alias_paths(field: Any) -> list[list[Any]]:
    """Where pydantic looks for a field, if not under its name."""
    alias = field.get("validation_alias") or []
    if isinstance(alias, str):
        return [[alias]]
    return [alias] if alias and not isinstance(alias[0], list) else alias


def annotated_words(kind: Any) -> str:
    """The words in an `Annotated[T, "words"]` or `Annotated[T, Doc("words")]`, at any depth of a type."""

    aliases = set()

    def words(kind: Any, is_member: bool = False) -> Iterator[str]:
        if type(kind).__name__ == "TypeAliasType" and kind not in aliases:
            aliases.add(kind)
            yield from words(kind.__value__)
        if get_origin(kind) is Annotated:
            notes = [getattr(each, "documentation", each) for each in kind.__metadata__]
            inner = kind.__origin__
            label = (
                f"{' or '.join(map(option_name, get_args(inner)))}: "
                if is_member and get_origin(inner) is Literal
                else ""
            )
            yield from (label + note for note in notes if isinstance(note, str))
        if get_origin(kind) is not Literal:
            for inner in get_args(kind):
                yield from words(inner, get_origin(kind) in (Union, UnionType))

    return "\n".join(dict.fromkeys(words(kind)))


def _field_docs(cls: Any) -> dict[str, str]:
    kinds: dict[str, Any] = {}
    if hasattr(cls, "__pydantic_fields__"):
        kinds = {name: field.rebuild_annotation() for name, field in cls.__pydantic_fields__.items()}
    else:
        try:
            kinds = get_type_hints(cls, include_extras=True)
        except NameError:  # A name that only pydantic could find, as of a class defined in a function.
            kinds = dict(cls.__annotations__)
    docs = attribute_docs(cls)
    for name, kind in kinds.items():
        if words := annotated_words(kind):
            docs[name] = f"{docs[name]}\n{words}" if name in docs else words
    return docs


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text)).lower()


def _marked(node: Schema, info: ClassInfo) -> Schema:
    if "properties" not in node:
        return node
    if tag := info.tag:  # It goes first, so that the model decides before it fills in the rest.
        node["properties"] = {tag.key: {"const": tag.name, "type": "string"}, **node["properties"]}
        node["required"] = [tag.key, *node.get("required", ())]
    return node | {CLASS: info}


def _inner(schema: Any, kind: str) -> Any:
    """Look through the validators that wrap a class's fields."""
    while schema and schema["type"] != kind:
        schema = schema.get("schema", {})
    return schema


def _documented(node: Schema, cls: type) -> Schema:
    doc = cls.__doc__
    # Python writes the signature as the docstring of a dataclass or NamedTuple that has none.
    if doc and not doc.startswith(f"{cls.__name__}(") and not cls.__module__.startswith("pydantic."):
        node.setdefault("description", inspect.cleandoc(doc))
    return node


def _named_items(node: Schema, cls: Any) -> Schema:
    """An array has no keys, so the names of a NamedTuple's fields are said in words."""
    docs = _field_docs(cls)
    for name, item in zip(cls._fields, node.get("prefixItems", ()), strict=False):
        item[LEAD] = f"{name}: {docs[name]}" if name in docs else name
    return _documented(node, cls)
