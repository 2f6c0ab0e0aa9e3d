"""A type's JSON Schema, and the validation of JSON against it. Answers and tool arguments share this.

The user's validators run once for each text.
"""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from nola_core import jsontext
from nola_core.errors import NolaError
from nola_core.schema.describing import DECIMAL, LEAD, MEMBERS, NOTES, Describer, annotated_words
from nola_core.schema.memo import CachingSchema
from nola_core.schema.normalize import MAX_VALUES, TIME_FORMATS, decode, normalize
from nola_core.schema.positions import SchemaPosition
from nola_core.schema.problems import invalid
from nola_core.schema.references import Schema, nodes, options
from nola_core.schema.trimming import trim
from nola_core.schema.unions import Unusable
from nola_core.schema.validators import Validators

NOT_EXACT: Any = object()
_LONG = 20_000
"""Past this many characters, validation stops at a list's first bad item, as each problem takes memory."""
_MAY_BE_INFINITE = r"NaN|Infinity|[eE]\+?\d{3}|\d{300}"
_MAY_BE_A_TIMESTAMP = r'"[-+]?[\d.]+"'


class Shape:
    def __init__(self, kind: Any, subject: str, parts: Mapping[str, Any] | None = None, closed: bool = False) -> None:
        """If `kind` has no schema, NOLA2002 names the first of its `parts` that has none, else the `subject`.

        If `closed`, an object may have no key that its class does not know.
        """
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
            self._adapter.rebuild()  # A class with `defer_build` has no core schema until it is asked for one.
            self._validators = Validators(self._adapter.core_schema)
            self._draft = Describer(self._validators.tags).generate(self._adapter.core_schema)
            self._validator = self._validators.build(self._adapter.validator, fail_fast=False)
        except NolaError:
            raise
        except Exception as error:  # Pydantic raises many classes for what is not a type that it knows.
            for name, part in (parts or {}).items():
                Shape(part, name)
            raise _refusal(subject, error) from None
        if words := annotated_words(kind):
            self._draft[LEAD] = words
        self.schema: Schema = CachingSchema(trim(self._draft))
        self.has_tags = bool(self._validators.tags)
        self._closed = closed
        drafted = list(nodes(self._draft))
        self._can_try_twice = self._validators.can_try_twice and not any(DECIMAL in node for node in drafted)
        self.has_dicts = any("additionalProperties" in node or _is_any(node) for node in drafted)
        risky = [_MAY_BE_INFINITE] if any(map(_takes_floats, drafted)) else []
        risky += ["true|false"] if any(map(_lists_numbers, drafted)) else []  # To pydantic they equal 1 and 0.
        risky += [_MAY_BE_A_TIMESTAMP] if any(node.get("format") in TIME_FORMATS for node in drafted) else []
        self._needs_full_reading = re.compile("|".join(risky)).search if risky else None

    @cached_property
    def place(self) -> SchemaPosition:
        return SchemaPosition(self._draft, [self._draft])

    @cached_property
    def _fail_fast(self) -> Any:
        return self._validators.build(self._adapter.validator, fail_fast=True)

    def _validator_for(self, text: str) -> Any:
        return self._validator if len(text) < _LONG else self._fail_fast

    def read(self, text: str, context: Any = None) -> Any:
        """The value that a JSON text stands for. Raises Invalid."""
        value = self.read_exact(text)
        return self.validate(decode(text), context) if value is NOT_EXACT else value

    def read_exact(self, text: str) -> Any:
        """The value, if the text is JSON that needs no normalizing, as most is. Otherwise NOT_EXACT."""
        if (
            self._can_try_twice
            and len(text) <= MAX_VALUES
            and not (self._needs_full_reading and self._needs_full_reading(text))
        ):
            try:
                value = self._validator_for(text).validate_json(text, strict=True, extra="forbid")
            except ValidationError:
                return NOT_EXACT
            if "{" in text and "," in text:
                decode(text)  # Pydantic takes the last of a repeated key, which would be a guess.
            return value
        return NOT_EXACT

    def validate(self, data: Any, context: Any = None) -> Any:
        """The value that decoded JSON stands for. Raises Invalid."""
        text = jsontext.dumps(normalize(data, self.place, closed=self._closed))
        try:
            return self._validator_for(text).validate_json(text, context=context)
        except ValidationError as error:
            errors = error.errors(include_url=False, include_context=False, include_input=False)
        raise invalid((each["loc"], each["msg"]) for each in errors)


def _lists_numbers(node: Schema) -> bool:
    return MEMBERS in node or any(type(option) in (int, float) for option in options(node) or ())


def _is_any(node: Schema) -> bool:
    return node.keys().isdisjoint(("type", "anyOf", "$ref"))


def _takes_floats(node: Schema) -> bool:
    return _is_any(node) or node.get("type") == "number" or node.get("additionalProperties") is True


def _refusal(subject: str, error: Exception) -> NolaError:
    if isinstance(error, Unusable):
        return NolaError("NOLA2002", f"{subject} cannot be read from a reply: {error.args[0]}", hint=error.args[1])
    return NolaError(
        "NOLA2002",
        f"{subject} has no JSON Schema",
        detail=str(error).partition("\n")[0].partition(" Set `arbitrary_types")[0],
        hint="use a type that pydantic can describe, such as str, list[int], a dataclass or a BaseModel",
    )


def object_of(fields: Mapping[str, Any], notes: Mapping[str, Schema], **options: Any) -> Any:
    """A type for a JSON object. Unlike a model's, its fields may have any names."""
    make: Any = TypedDict
    cls = make("Fields", dict(fields), **options)
    setattr(cls, NOTES, notes)
    return cls


def type_name(kind: Any) -> str:
    return kind.__name__ if isinstance(kind, type) else repr(kind).replace("typing.", "")
