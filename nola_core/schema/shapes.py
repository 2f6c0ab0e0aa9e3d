"""A type as a model sees it, and the way from its JSON back to a value. Answers and tool arguments share this.

Each text is validated once, so the user's validators run once.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from nola_core import jsontext
from nola_core.errors import NolaError
from nola_core.schema.describing import DECIMAL, NOTES, Describer, Schema
from nola_core.schema.memo import CachingSchema
from nola_core.schema.problems import NotJSON, invalid
from nola_core.schema.trimming import nodes, trim

if TYPE_CHECKING:
    from nola_core.schema.normalize import SchemaPosition

_UNPARSED = ("json_invalid", "string_unicode")
_MOST_PROBLEMS = 50_000  # Pydantic lists all or none, and each takes a kilobyte.


class Shape:
    def __init__(self, kind: Any, subject: str, parts: Mapping[str, Any] | None = None) -> None:
        """If `kind` has no schema, NOLA2002 names the first of its `parts` that has none, else the `subject`."""
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(kind)
            self._draft = adapter.json_schema(schema_generator=Describer)
        except NolaError:
            raise
        except Exception as error:  # Pydantic raises many classes for what is not a type that it knows.
            for name, part in (parts or {}).items():
                Shape(part, name)
            raise NolaError(
                "NOLA2002",
                f"{subject} has no JSON Schema",
                detail=str(error).partition("\n")[0].partition(" Set `arbitrary_types")[0],
                hint="use a type that pydantic can describe, such as str, list[int], a dataclass or a BaseModel",
            ) from None
        self.schema: Schema = CachingSchema(trim(self._draft))
        self._validate = adapter.validator.validate_json
        self._exact = self._has_optional = False
        for node in nodes(self._draft):
            self._exact |= DECIMAL in node
            self._has_optional |= len(node.get("properties", ())) > len(node.get("required", ()))

    @cached_property
    def place(self) -> "SchemaPosition":
        from nola_core.schema.normalize import SchemaPosition

        return SchemaPosition(self._draft, [self._draft])

    def read(self, text: str) -> Any:
        """The value that a JSON text stands for. Raises Invalid."""
        if not self._may_need_mending(text):
            try:
                return self._checked(text)
            except NotJSON:
                pass
        return self._checked(jsontext.dumps(self.place.read(text)))

    def _may_need_mending(self, text: str) -> bool:
        # Pydantic's parser takes NaN and Infinity, which are not JSON.
        return (
            self._exact
            or (self._has_optional and "null" in text)
            or '"[' in text
            or '"{' in text
            or "NaN" in text
            or "Infinity" in text
        )

    def _checked(self, text: str) -> Any:
        try:
            return self._validate(text)
        except ValidationError as error:
            if (count := error.error_count()) > _MOST_PROBLEMS:
                raise invalid([((), f"{count:,} values do not fit the type")]) from None
            errors = error.errors(include_url=False, include_context=False, include_input=False)
        found = invalid((each["loc"], each["msg"]) for each in errors)
        raise NotJSON(found.problems) if errors[0]["type"] in _UNPARSED and not errors[0]["loc"] else found


def object_of(fields: Mapping[str, Any], notes: Mapping[str, Schema], **options: Any) -> Any:
    """A type for a JSON object. Unlike a model's, its fields may have any names."""
    make: Any = TypedDict
    cls = make("Fields", dict(fields), **options)
    setattr(cls, NOTES, notes)
    return cls


def type_name(kind: Any) -> str:
    return kind.__name__ if isinstance(kind, type) else repr(kind).replace("typing.", "")
