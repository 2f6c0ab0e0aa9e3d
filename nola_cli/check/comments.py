"""The tokens, comments and docstrings of a source, read from Python that was made from it."""

import contextlib
import io
import re
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

from nola_core.compiler.nodes import Span
from nola_core.compiler.positions import Lines, PositionMap

_NOQA = r"(?i)#\s*noqa\b(?:\s*:\s*((?:[a-z]+\d+[\s,]*)*))?"

Noqa = tuple[int, int, list[str]]  # a statement's first and last line, and its codes; "" stands for all


class PythonToken(NamedTuple):
    kind: int
    text: str
    start: int
    end: int


def python_tokens(lines: Lines) -> Iterator[PythonToken]:
    """As far as the first thing that the tokenizer cannot read."""
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError):
        for kind, text, start, end, _ in tokenize.generate_tokens(io.StringIO(lines.text, newline=None).readline):
            yield PythonToken(kind, text, lines.offset(start[0], start[1] + 1), lines.offset(end[0], end[1] + 1))


def noqa_comments(made: PositionMap) -> list[Noqa]:
    """A comment covers its whole statement, as the lines of a text can hold none."""
    found: list[Noqa] = []
    codes, first = list[str](), 0
    for token in python_tokens(made.text_lines) if "noqa" in made.source.lower() else ():
        line = made.source_lines.position(made.source_offset(token.start)).line
        if token.kind == tokenize.COMMENT:
            for noqa in re.finditer(_NOQA, token.text) if first else ():
                codes += [""] if noqa[1] is None else re.findall(r"\w+", noqa[1].upper())
        elif token.kind == tokenize.NEWLINE:
            found += [(first, line, codes)] if codes else []
            codes, first = [], 0
        elif token.text.strip():
            first = first or line
    return found


def comments_and_docstrings(made: PositionMap) -> list[Span]:
    spans, starts_statement = [], True
    for token in python_tokens(made.text_lines):
        offset = made.source_offset(token.start)
        if token.kind == tokenize.COMMENT:
            spans.append((offset, offset + len(token.text.rstrip())))
        elif token.kind == tokenize.STRING and starts_statement:
            spans.append((offset, made.source_offset(token.end, end=True)))
        if token.kind == tokenize.NEWLINE or (token.text.strip() and token.kind != tokenize.COMMENT):
            starts_statement = token.kind == tokenize.NEWLINE
    return spans
