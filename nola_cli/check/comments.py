"""The comments and docstrings of a source, read from Python that was made from it."""

import io
import re
import tokenize
from collections.abc import Iterator

from nola_core.compiler.nodes import Span
from nola_core.compiler.positions import PositionMap

_NOQA = r"(?i)#\s*noqa\b(?:\s*:\s*((?:[a-z]+\d+[\s,]*)*))?"

Noqa = tuple[int, int, list[str]]  # a statement's first and last line, and its codes; "" stands for all


def _tokens(made: PositionMap) -> Iterator[tuple[tokenize.TokenInfo, int]]:
    """Each token with its offset in the source, as far as the first error."""
    try:
        for token in tokenize.generate_tokens(io.StringIO(made.text, None).readline):
            yield token, made.source_offset(made.text_lines.offset(token.start[0], token.start[1] + 1))
    except (tokenize.TokenError, SyntaxError):
        return


def noqa_comments(made: PositionMap) -> list[Noqa]:
    """A comment covers its whole statement, as the lines of a text can hold none."""
    found: list[Noqa] = []
    codes, first = list[str](), 0
    for token, offset in _tokens(made) if "noqa" in made.source.lower() else ():
        line = made.source_lines.position(offset).line
        if token.type == tokenize.COMMENT:
            for noqa in re.finditer(_NOQA, token.string) if first else ():
                codes += [""] if noqa[1] is None else re.findall(r"\w+", noqa[1].upper())
        elif token.type == tokenize.NEWLINE:
            found += [(first, line, codes)] if codes else []
            codes, first = [], 0
        elif token.string.strip():
            first = first or line
    return found


def comments_and_docstrings(made: PositionMap) -> list[Span]:
    spans, starts_statement = [], True
    for token, offset in _tokens(made):
        if token.type == tokenize.COMMENT:
            spans.append((offset, offset + len(token.string.rstrip())))
        elif token.type == tokenize.STRING and starts_statement:
            spans.append((offset, made.source_offset(made.text_lines.offset(token.end[0], token.end[1] + 1), end=True)))
        if token.type == tokenize.NEWLINE or (token.string.strip() and token.type != tokenize.COMMENT):
            starts_statement = token.type == tokenize.NEWLINE
    return spans
