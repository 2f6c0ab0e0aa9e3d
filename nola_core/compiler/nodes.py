"""What the scanner finds. Every position is a character offset into the source, and every end is exclusive.

Only Nola's own forms have nodes. The Python between and inside them is a span, which may hold more nodes.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

Span = tuple[int, int]


class Node:
    start: int
    end: int


class Piece(NamedTuple):
    """A stretch of a text: `words` as the model gets them, a `hole`'s expression, or a `gap` between lines."""

    kind: Literal["words", "hole", "gap"]
    start: int
    end: int
    value: str = ""


class Text(Node):
    def __init__(self, start: int, end: int, pieces: list[Piece]) -> None:
        self.start, self.end, self.pieces = start, end, pieces


class Value(Node):
    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end


class Tools(Node):
    def __init__(self, start: int, end: int, entries: list[Span]) -> None:
        self.start, self.end, self.entries = start, end, entries


Part = Text | Value | Tools


class CallIntent(Node):
    """`opening` is where its `(` stands. `marker` is the text that may touch its name, as in book`be brief`(...)."""

    def __init__(self, start: int, end: int, callee_end: int, marker: Text | None, opening: int) -> None:
        self.start, self.end, self.callee_end, self.marker, self.opening = start, end, callee_end, marker, opening
        self.arguments: Literal["none", "some", "generator"] = "some"


class Phrase(Node):
    """Parts in a row: an ask, a stored intent, a context statement, a slot, or texts that are a plain `str`."""

    model: Span | None = None
    with_start = 0
    intent: Span | None = None  # the INTENT of `ask INTENT`
    call: CallIntent | None = None  # the call intent that ends it
    colon = 0
    type: Span | None = None
    awaited = False
    is_slot = False
    over_lines = False  # it continues past a line break outside any bracket

    def __init__(self, form: Literal["ask", "stored", "context", "texts"], start: int, keyword_end: int) -> None:
        self.form, self.start, self.keyword_end, self.end = form, start, keyword_end, keyword_end
        self.parts: list[Part] = []


class Infer(Node):
    """The head of an infer function, from `infer` or `async` to the start of its name."""

    def __init__(self, start: int, end: int, keyword: Span) -> None:
        self.start, self.end, self.keyword = start, end, keyword

    def as_python(self, source: str) -> str:
        """The head without its `infer`."""
        return source[self.start : self.keyword[0]] + source[self.keyword[1] : self.end].lstrip(" \t")


class Parameter(Node):
    def __init__(self, start: int, name: Span, annotation: Span | None) -> None:
        self.start, self.name, self.annotation = start, name, annotation
        self.end = (annotation or name)[1]


class Binding(Node):
    """A whole `.name = value` statement."""

    def __init__(self, start: int, end: int, name: Span) -> None:
        self.start, self.end, self.name = start, end, name


class Problem(NamedTuple):
    start: int
    end: int
    code: str
    message: str
    hint: str
    label: str = ""
    fix: str = ""  # what to write in place of the span, where the mistake has only one meaning


CONFLICT = "this file holds a merge conflict", "keep one side, and delete the <<<<<<<, ======= and >>>>>>> lines"


class Scan(NamedTuple):
    nodes: list[Node]  # by start, the outer before the inner. A phrase's parts and its call are not listed
    problems: list[Problem]
    faulty: list[Span]  # the statements that have problems
    preamble_end: int  # of the docstring and `__future__` imports, or 0
    body_start: int  # of the first statement after them
    body_is_compound: bool
