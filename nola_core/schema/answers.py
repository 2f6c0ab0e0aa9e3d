"""What an ask wants back: its schema, and the way from a reply to a value."""

from collections.abc import Collection, Mapping
from functools import reduce
from operator import getitem
from typing import Any

from pydantic_core import from_json

from nola_core.schema.describing import LEAD, Schema
from nola_core.schema.memo import Cache, key_of
from nola_core.schema.problems import NotJSON
from nola_core.schema.shapes import Shape, object_of, type_name
from nola_core.schema.trimming import nodes

Blank = tuple[tuple[str, ...], str, Any]
"""A slot: its path among the call's arguments, its text and its type."""


class Answer:
    """Plain text. The subclasses are JSON."""

    schema: Schema | None = None
    decisions = False

    def parse(self, text: str, tool_names: Collection[str] = (), values: Mapping[str, Any] | None = None) -> Any:
        """The value of a whole reply. Raises Invalid."""
        if "<think>" not in text:
            return text
        from nola_core.schema.extraction import after_thinking

        answer = after_thinking(text)
        return text if answer is None else answer

    def partial(self, text: str) -> Any:
        """The answer so far as plain data, not validated. None until there is some."""
        if "<think>" not in text:
            return text or None
        from nola_core.schema.extraction import after_thinking

        return after_thinking(text) or None


class _Typed(Answer):
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self.schema = shape.schema
        self.decisions = any("x-decision" in node for node in nodes(shape.schema))

    def parse(self, text: str, tool_names: Collection[str] = (), values: Mapping[str, Any] | None = None) -> Any:
        try:
            return self._shape.read(text)
        except NotJSON:
            pass
        from nola_core.schema.extraction import find_answer

        return self._shape.read(find_answer(text, self._shape.place))

    def partial(self, text: str) -> Any:
        from nola_core.schema.extraction import find_start

        start = find_start(text, self._shape.place).encode("utf-8", "replace")
        try:
            return from_json(start, allow_partial="trailing-strings", allow_inf_nan=False)
        except ValueError:
            return None


class _Slots(_Typed):
    def __init__(self, blanks: tuple[Blank, ...]) -> None:
        parts = {f"the type `{type_name(kind)}` of the slot for `{'.'.join(path)}`": kind for path, _, kind in blanks}
        super().__init__(Shape(_nested(blanks), "the call", parts))
        self._paths = [path for path, _, _ in blanks]

    def parse(self, text: str, tool_names: Collection[str] = (), values: Mapping[str, Any] | None = None) -> list[Any]:
        filled = super().parse(text, tool_names, values)
        return [reduce(getitem, path, filled) for path in self._paths]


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
