"""Pydantic's JSON Schema for a type, with every description that the author wrote.

Schemas are fingerprinted, so whatever differs between versions of pydantic or Python is settled here. The result is a
draft, with marks of our own that `trimming.py` takes out.
"""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from nola_core.schema.attributes import attribute_docs
from nola_core.schema.serialize import default_note

Schema = dict[str, Any]

DECIMAL = "x-decimal"
"""Marks a node whose numbers must not pass through a float."""
LEAD = "x-lead"
"""Words that go before the node's own description."""
NOTES = "__nola_notes__"
"""An attribute of the classes that we make: for each field, keys to add to its schema."""


class Describer(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._notes: dict[int, Schema] = {}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> Schema:
        cls = schema["cls"]
        self._note(cls, _inner(schema, "model-fields").get("fields", {}).items())
        return _documented(super().model_schema(schema), cls.__pydantic_generic_metadata__["origin"] or cls)

    def dataclass_schema(self, schema: Any) -> Schema:
        fields = _inner(schema, "dataclass-args").get("fields", ())
        self._note(schema["cls"], ((field["name"], field) for field in fields))
        return _documented(super().dataclass_schema(schema), schema["cls"])

    def typed_dict_schema(self, schema: Any) -> Schema:
        if cls := schema.get("cls"):
            self._note(cls, schema["fields"].items())
        return super().typed_dict_schema(schema)

    def _note(self, cls: type, fields: Iterable[tuple[str, Any]]) -> None:
        notes = vars(cls).get(NOTES) or {name: {"description": doc} for name, doc in attribute_docs(cls).items()}
        self._notes.update((id(field), notes[name]) for name, field in fields if name in notes)

    def _field_schema(self, schema: Any) -> Schema:
        return {**self._notes.get(id(schema), {}), **self.generate_inner(schema["schema"])}

    model_field_schema = dataclass_field_schema = typed_dict_field_schema = _field_schema

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"]) | default_note(schema.get("default"))

    def fraction_schema(self, schema: Any) -> Schema:
        return {"type": "string", "format": "fraction"}

    def enum_schema(self, schema: Any) -> Schema:
        node, docs = super().enum_schema(schema), attribute_docs(schema["cls"])
        lines = [f"{to_jsonable_python(each)}: {docs[each.name]}" for each in schema["members"] if each.name in docs]
        if lines:
            node["description"] = "\n".join([node.get("description", ""), *lines]).strip()
        return node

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
    docs = attribute_docs(cls)
    for name, item in zip(cls._fields, node.get("prefixItems", ()), strict=False):
        item[LEAD] = f"{name}: {docs[name]}" if name in docs else name
    return _documented(node, cls)
