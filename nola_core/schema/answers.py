"""An ask's answer: its schema, and how a reply is parsed into a value."""

from collections.abc import Collection, Mapping
from functools import reduce
from operator import getitem
from typing import Any

from pydantic_core import from_json

from nola_core import jsontext
from nola_core.schema.describing import LEAD
from nola_core.schema.memo import Cache, derived, key_of
from nola_core.schema.normalize import decode
from nola_core.schema.problems import Invalid, NotJSON
from nola_core.schema.reasoning import without_reasoning
from nola_core.schema.references import Schema, nodes
from nola_core.schema.shapes import NOT_EXACT, Shape, object_of, type_name
from nola_core.schema.writing import wire_form

Blank = tuple[tuple[str, ...], str, Any]
"""A slot: its path among the call's arguments, its text and its type."""


class Answer:
    """Plain text. The subclasses are JSON."""

    schema: Schema | None = None
    decisions = False

    def parse(self, text: str, tool_names: Collection[str] = (), values: Mapping[str, Any] | None = None) -> Any:
        """The value of a whole reply. The user's validators get `values` as their context. Raises Invalid."""
        answer = without_reasoning(text)
        if not answer or answer.isspace():
            raise Invalid([f"(root): the reply {'holds only reasoning' if text.strip() else 'is empty'}"])
        if tool_names:
            from nola_core.schema.written_calls import check_text

            check_text(answer, tool_names)
        return answer

    def partial(self, text: str) -> Any:
        """The answer so far as plain data, not validated. None until there is some."""
        return without_reasoning(text) or None

    def write(self, value: Any, values: Mapping[str, Any] | None = None) -> str:
        """The text that a model would send for this answer. Raises Invalid if the value does not fit the type."""
        if not isinstance(value, str) or not value.strip():
            raise Invalid(["(root): the answer should be a string that is not empty"])
        return jsontext.encodable(value)


class _Typed(Answer):
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self.schema = shape.schema
        self.decisions = any("x-decision" in node for node in nodes(shape.schema))
        if shape.has_tags:
            derived(shape.schema, "tagged shape", lambda: shape)

    def parse(self, text: str, tool_names: Collection[str] = (), values: Mapping[str, Any] | None = None) -> Any:
        shape = self._shape
        # An exact answer has only the keys of its type, so it can be a tool call only if the type holds a dict.
        if not (tool_names and shape.has_dicts):
            value = shape.read_exact(text)
            if value is not NOT_EXACT:
                return value
        try:
            data = decode(text)
        except NotJSON:
            from nola_core.schema import extraction, lenient

            data = lenient.read(extraction.find_answer(super().parse(text, tool_names), shape.place))
        if tool_names:
            from nola_core.schema.written_calls import check_data

            check_data(data, tool_names, shape.place)
        return shape.validate(data, {} if values is None else values)

    def partial(self, text: str) -> Any:
        if not text.startswith(("{", "[")):
            from nola_core.schema.extraction import find_start

            text = find_start(without_reasoning(text), self._shape.place)
        try:
            return from_json(text.encode("utf-8", "replace"), allow_partial="trailing-strings", allow_inf_nan=False)
        except ValueError:
            return None

    def write(self, value: Any, values: Mapping[str, Any] | None = None) -> str:
        text = jsontext.dumps(wire_form(value, self._shape.place))
        self._shape.read(text, {} if values is None else values)
        return text


class _Slots(_Typed):
    def __init__(self, blanks: tuple[Blank, ...]) -> None:
        parts = {f"the type `{type_name(kind)}` of the slot for `{'.'.join(path)}`": kind for path, _, kind in blanks}
        super().__init__(Shape(_nested(blanks), "the call", parts))
        self._paths = [path for path, _, _ in blanks]

    def parse(self, text: str, tool_names: Collection[str] = (), values: Mapping[str, Any] | None = None) -> list[Any]:
        filled = super().parse(text, tool_names, values)
        return [reduce(getitem, path, filled) for path in self._paths]


def tagged_form(schema: Schema, value: Any) -> Any:
    """For a scripted answer: the value with the tags that the schema asks for, or as it is if that has none."""
    shape: Shape | None = derived(schema, "tagged shape", lambda: None)
    return value if shape is None else wire_form(value, shape.place)


def _nested(blanks: tuple[Blank, ...]) -> Any:
    by_name: dict[str, list[Blank]] = {}
    for (name, *rest), text, kind in blanks:
        by_name.setdefault(name, []).append((tuple(rest), text, kind))
    fields, notes = {}, {}
    for name, inner in by_name.items():
        path, text, kind = inner[0]
        fields[name] = _nested(tuple(inner)) if path else kind
        notes[name] = {} if path else {LEAD: text}
    return object_of(fields, notes)


_TEXT = Answer()
_answers: Cache[Answer] = Cache()
_slots: Cache[Answer] = Cache()


def answer_for(returns: Any) -> Answer:
    """NOLA2002 if the type has no schema."""
    if returns is str:
        return _TEXT
    return _answers.get_by_type(key_of(returns), lambda: _Typed(Shape(returns, f"the type `{type_name(returns)}`")))


def slots_answer(blanks: tuple[Blank, ...]) -> Answer:
    """The answer that fills a call's slots. It parses to their values, in the order given."""
    key = tuple([(path, text, key_of(kind)) for path, text, kind in blanks])
    return _slots.get_by_type(key, lambda: _Slots(blanks))
