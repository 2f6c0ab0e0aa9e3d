"""Semantic tokens. ty classifies names and literals; keywords, comments and Nola's texts are added here."""

import keyword
import re
import tokenize
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from nola_cli.check.comments import python_tokens
from nola_cli.check.module import Module
from nola_cli.lsp.lowered import original_of
from nola_cli.lsp.session import Session
from nola_core.compiler import nodes

_NAMES = ["namespace", "class", "typeParameter", "parameter", "variable", "property", "function", "method", "decorator"]
TYPES = [*_NAMES, "keyword", "string", "number", "comment", "operator"]
MODIFIERS = ["definition", "readonly", "async"]
_STANDARD_TYPES = {"selfParameter": "parameter", "clsParameter": "parameter", "builtinConstant": "keyword"}
_SOFT_KEYWORDS = re.compile(r"(?m)^[ \t]*(match|case)\b(?![ \t]*[=.,:]).*:[ \t]*(?:#.*)?\r?$")


class Colour(NamedTuple):
    start: int
    end: int
    type: str
    modifiers: int = 0  # a bit for each of MODIFIERS


def colours(session: Session, path: str, names_only: bool) -> list[Colour]:
    """In order, with no overlaps, and each on one line. An editor that has the grammar needs only the names."""
    module = session.workspace.module(path)
    layers = [colour for colour in _from_ty(session, module) if colour.type in (_NAMES if names_only else TYPES)]
    if not names_only:
        layers = [*_of_python(module), *layers, *_of_nola(module)]
    painted: list[tuple[str, int] | None] = [None] * len(module.source)
    for start, end, kind, modifiers in layers:
        painted[start:end] = [(kind, modifiers)] * len(module.source[start:end])
    found = []
    for line in re.finditer(r"[^\r\n]+", module.source):
        start = line.start()
        for style, run in groupby(painted[start : line.end()]):
            end = start + len(list(run))
            found += [Colour(start, end, *style)] if style else []
            start = end
    return found


def _from_ty(session: Session, module: Module) -> Iterator[Colour]:
    data = (session.query("semanticTokens/full", module.path) or {"data": []})["data"]
    legend, line, column = session.token_legend(), 1, 1
    bits = [(legend["tokenModifiers"].index(name), ours) for ours, name in enumerate(MODIFIERS)]
    for index in range(0, len(data), 5):
        lines_down, columns_right, length, number, modifiers = data[index : index + 5]
        line, column = line + lines_down, (1 if lines_down else column) + columns_right
        start, kind = module.typed.text_lines.offset(line, column), legend["tokenTypes"][number]
        if span := original_of(module.typed, start, start + length):
            kept = sum((modifiers >> theirs & 1) << ours for theirs, ours in bits)
            yield Colour(*span, _STANDARD_TYPES.get(kind, kind), kept)


def _of_python(module: Module) -> Iterator[Colour]:
    lowered = module.lowered
    for found in _SOFT_KEYWORDS.finditer(module.source):  # ty's colours, and those of texts, are painted over these
        yield Colour(*found.span(1), "keyword")
    for token in python_tokens(lowered.text_lines):
        is_keyword = token.kind == tokenize.NAME and keyword.iskeyword(token.text)
        if (is_keyword or token.kind == tokenize.COMMENT) and (span := original_of(lowered, token.start, token.end)):
            yield Colour(*span, "keyword" if is_keyword else "comment")


def _of_nola(module: Module) -> Iterator[Colour]:
    for node in () if module.crashed else module.scan.nodes:
        if isinstance(node, nodes.Infer):
            yield Colour(node.start, node.end, "keyword")
        elif isinstance(node, nodes.Parameter | nodes.Binding):
            yield Colour(node.start, node.name[0], "keyword")
        elif isinstance(node, nodes.CallIntent):
            yield from _of_text(node.marker)
        elif isinstance(node, nodes.Phrase):
            yield Colour(node.start, node.keyword_end, "keyword")
            if node.model:
                yield Colour(node.with_start, node.with_start + len("with"), "keyword")
                yield Colour(*node.model, "variable")
            for part in (*node.parts, node.call and node.call.marker):
                yield from _of_text(part)


def _of_text(text: nodes.Node | None) -> Iterator[Colour]:
    if isinstance(text, nodes.Text):
        start = text.start
        for hole in (piece for piece in text.pieces if piece.kind == "hole"):
            yield Colour(start, hole.start - 2, "string")
            yield Colour(hole.start - 2, hole.start, "keyword")
            yield Colour(hole.end, hole.end + 1, "keyword")
            start = hole.end + 1
        yield Colour(start, text.end, "string")
