"""Nola's forms as LibCST nodes, and printing a tree.

This is the only module that uses LibCST's private methods. Each node prints its fields in order, as they were written.

    ask with fast `about ${x}` job [search]: Quote
    Ask(head="ask with fast", parts=[Said(Text), Value(job), Tools([search]), Returns(Quote)])
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields, replace
from itertools import accumulate
from typing import Any, NamedTuple, Self

import libcst as cst
from libcst._nodes.internal import CodegenState, visit_required

Span = tuple[int, int]


class _Node(cst.CSTNode):
    def _visit_and_replace_children(self, visitor: Any) -> Self:
        changes: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, cst.CSTNode):
                changes[field.name] = visit_required(self, field.name, value, visitor)
            elif isinstance(value, tuple | list):
                changes[field.name] = tuple(visit_required(self, field.name, item, visitor) for item in value)
        return replace(self, **changes)

    def _codegen_impl(self, state: CodegenState) -> None:
        self._print(state, [field.name for field in fields(self)])

    def _print(self, state: CodegenState, names: list[str]) -> None:
        for name in names:
            value = getattr(self, name)
            for item in value if isinstance(value, tuple | list) else [value]:
                if isinstance(item, str):
                    state.add_token(item)
                elif item is not None:
                    item._codegen(state)


@dataclass(frozen=True, kw_only=True)
class Form(_Node, cst.BaseExpression):
    """An expression in Nola's syntax."""

    lpar: Sequence[cst.LeftParen] = ()
    rpar: Sequence[cst.RightParen] = ()

    def _codegen_impl(self, state: CodegenState) -> None:
        with self._parenthesize(state):
            self._print(state, [field.name for field in fields(self) if field.name not in ("lpar", "rpar")])

    def _safe_to_use_with_word_operator(self, position: Any) -> bool:
        return True


@dataclass(frozen=True)
class Words(_Node):
    """A stretch of a text as it was written, with its backticks, escapes and indentation."""

    value: str


@dataclass(frozen=True)
class Hole(_Node):
    """`${expression}`."""

    opening: str
    whitespace_before: cst.BaseParenthesizableWhitespace
    expression: cst.BaseExpression
    whitespace_after: cst.BaseParenthesizableWhitespace
    closing: str  # empty if the hole was never closed


@dataclass(frozen=True)
class Text(Form):
    pieces: Sequence[Words | Hole]

    @property
    def holes(self) -> list[Hole]:
        return [piece for piece in self.pieces if isinstance(piece, Hole)]


@dataclass(frozen=True)
class Part(_Node):
    """One part of a phrase."""

    before: str  # the spaces, line breaks and comments since the previous part; before a type, the colon too
    value: cst.BaseExpression


class Said(Part):
    """A text."""


class Value(Part):
    """Data for the model."""


class Tools(Part):
    """A tool list."""


class Target(Part):
    """The call intent that ends an ask, or the INTENT of `ask INTENT`."""


class Returns(Part):
    """The type of the answer."""


@dataclass(frozen=True)
class Phrase(Form):
    head: str  # such as "ask", "ask with fast" or "..", as written
    parts: Sequence[Part]
    tail: str = ""  # what follows the last part; empty unless the phrase has a syntax error

    def of(self, kind: type[Part]) -> list[cst.BaseExpression]:
        return [part.value for part in self.parts if type(part) is kind]


class Ask(Phrase):
    """`ask ...`"""


class Stored(Phrase):
    """An intent that `..` builds."""


class ContextStatement(Phrase):
    """A statement that starts with a text."""


class Texts(Phrase):
    """Texts with no keyword before them: a `str`, or with a type, a slot."""


@dataclass(frozen=True)
class Callee(Form):
    """The `func` of a `Call` that is a call intent. A marker is the text in f`be brief`(...)."""

    func: cst.BaseExpression
    marker: Text | None


@dataclass(frozen=True)
class InferKeyword(_Node):
    """All before the `def` of an infer function. It stands where a `FunctionDef` keeps its `async`."""

    value: str


class ContextName(cst.Name):
    """`.name`, as a parameter or as the target of a binding. Its `value` has no dot."""

    def _visit_and_replace_children(self, visitor: Any) -> "ContextName":
        return replace(self)

    def _codegen_impl(self, state: CodegenState) -> None:
        state.add_token(f".{self.value}")


class Printed(NamedTuple):
    code: str
    spans: dict[int, Span]  # by the id of a node


def print_with_spans(module: cst.Module) -> Printed:
    """LibCST's own PositionProvider takes several times as long, and gives no offsets."""
    state = _Recorder(module.default_indent, module.default_newline)
    module._codegen(state)
    offsets = [0, *accumulate(map(len, state.tokens))]
    offsets.append(offsets[-1])  # for the last newline, which is dropped if the source had none
    spans = {node: (offsets[first], offsets[last]) for node, (first, last) in state.ranges.items()}
    return Printed("".join(state.tokens), spans)


class _Recorder(CodegenState):
    """Notes which tokens each node printed, leaving out its parentheses and the lines above it."""

    def __init__(self, indent: str, newline: str) -> None:
        super().__init__(indent, newline)
        self.ranges: dict[int, Span] = {}
        self._open: list[int] = []
        self._inner: list[tuple[int, int]] = []

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._open.append(len(self.tokens))

    def after_codegen(self, node: cst.CSTNode) -> None:
        self.ranges.setdefault(id(node), (self._open.pop(), len(self.tokens)))

    def record_syntactic_position(self, node: cst.CSTNode, **_: Any) -> AbstractContextManager[None]:  # type: ignore[override]
        self._inner.append((id(node), len(self.tokens)))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        node, first = self._inner.pop()
        self.ranges[node] = first, len(self.tokens)
