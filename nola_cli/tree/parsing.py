"""From a source to its tree. The compiler's scanner stays the only grammar.

LibCST parses a *skeleton*: the source with a placeholder for each Nola form. With Ω for a letter that the source lacks:

    ask `a ${x}` job: int      [Ω0Ω, [Ω1Ω, (x)], job, int]
    f`hint`(...)               [Ω2Ω, f, [Ω3Ω]](...)
    infer def f(.text)         def Ω4Ωf(Ω5Ωtext)

Each placeholder is then replaced by the real node. That is done in place, which is safe as nothing else has seen the
tree yet, and takes half the time of a transformer.
"""

import ast
import re
import sys
import warnings
from functools import cached_property
from typing import Any

import libcst as cst

from nola_cli.tree import nodes
from nola_cli.tree.nodes import Span
from nola_cli.tree.walking import child_fields, walk
from nola_core.compiler import nodes as scanned
from nola_core.compiler.line_twin import unused_letters
from nola_core.compiler.positions import Lines
from nola_core.compiler.scanner import scan
from nola_core.compiler.writer import Writer
from nola_core.errors import NolaError

MAX_DEPTH = 500
"""LibCST nests each term of a sum and each `elif` inside the last, and its parser would crash on a deep enough tree."""

_MAY_NEST = re.compile(r"""[-+*/%&|^@~<>.(\[{"']|\b(?:and|or|not|if|elif|for|lambda|await)\b""")
_SPACED_EXCEPT = re.compile(r"(?m)^[ \t]*except\b[^:]{0,1000}[ \t]:")
_SPACES = re.compile(r"[ \t]+")
_FRAMES_PER_LEVEL = 8
_PHRASES = {"ask": nodes.Ask, "stored": nodes.Stored, "context": nodes.ContextStatement, "texts": nodes.Texts}
_PARTS: dict[type, type[nodes.Part]] = {
    scanned.Text: nodes.Said,
    scanned.Value: nodes.Value,
    scanned.Tools: nodes.Tools,
    scanned.CallIntent: nodes.Target,
}


class Tree:
    def __init__(self, module: cst.Module, source: str, path: str, forms: dict[cst.CSTNode, Span]) -> None:
        self.module, self.source, self.path = module, source, path
        self.forms = forms
        """Nola's own nodes, each with its span."""

    def span(self, node: cst.CSTNode) -> Span:
        """A node's offsets in the source, without its parentheses. For a `Part`, those of its value, with them.

        The first call for a node of plain Python prints the tree, and so may raise as `verify` does.
        """
        return self.forms.get(node) or self._spans[id(node)]

    def code(self, node: cst.CSTNode) -> str:
        return self.source[slice(*self.span(node))]

    def verify(self) -> None:
        """Raise NOLA2030 unless the tree prints as its source. Call this before writing anything made from it."""
        self._spans  # noqa: B018

    @cached_property
    def _spans(self) -> dict[int, Span]:
        try:
            code, spans = nodes.print_with_spans(self.module)
        except RecursionError:
            raise _too_deep(self.path) from None
        if code != self.source:
            pairs = enumerate(zip(code, self.source, strict=False))
            at = next((at for at, (ours, theirs) in pairs if ours != theirs), min(len(code), len(self.source)))
            hint = "retype the spaces and line ends here: LibCST loses a few unusual ones, such as a form feed"
            line = Lines(self.source).position(at).line
            message = "this file would not come back byte for byte from its syntax tree"
            raise NolaError("NOLA2030", message, hint=hint, path=self.path, line=line)
        return spans


def parse(source: str, path: str = "<string>", found: scanned.Scan | None = None) -> Tree:
    """Raises NOLA2030 if the source is too deep, or if LibCST cannot read it. `found` saves scanning it again.

    This is no check of syntax: the compiler reports those errors, and many sources that have one still get a tree.
    """
    sys.setrecursionlimit(max(sys.getrecursionlimit(), MAX_DEPTH * _FRAMES_PER_LEVEL))  # LibCST prints by recursion.
    skeleton = _Skeleton(source, (found or scan(source)).nodes)
    try:
        skeleton.copy(0, len(source))
        text = "".join([segment[0] for segment in skeleton.segments])
        if _is_too_deep(text):
            raise RecursionError
        module = cst.parse_module(text)
        forms = _Placeholders(skeleton).replace_in(module) if skeleton.forms else {}
        _restore_dropped_whitespace(module, source)
    except (RecursionError, MemoryError):
        raise _too_deep(path) from None
    except (SyntaxError, ValueError, cst.ParserSyntaxError, cst.CSTValidationError) as error:
        reason = str(getattr(error, "message", None) or getattr(error, "msg", error)).partition("\n")[0]
        hint = "correct its syntax; if it runs as it is, please report this, with the file"
        raise NolaError("NOLA2030", f"LibCST cannot parse this file: {reason}", hint=hint, path=path) from None
    return Tree(module, source, path, forms)


def _restore_dropped_whitespace(module: cst.Module, source: str) -> None:
    """LibCST drops a lone CR at the end of a file, and the space in `except Error :`."""
    if source.endswith("\r"):
        object.__setattr__(module, "has_trailing_newline", True)
    if not _SPACED_EXCEPT.search(source):
        return
    spans, shift = nodes.print_with_spans(module).spans, 0
    handlers = [node for node, _ in walk(module) if isinstance(node, cst.ExceptHandler | cst.ExceptStarHandler)]
    for handler in sorted(handlers, key=lambda handler: spans[id(handler)]):
        if found := _SPACES.match(source, spans[id(handler.whitespace_before_colon)][1] + shift):
            object.__setattr__(handler, "whitespace_before_colon", cst.SimpleWhitespace(found[0]))
            shift += len(found[0])


def _too_deep(path: str) -> NolaError:
    message = f"this file is too deep for a syntax tree, which may have {MAX_DEPTH} levels"
    hint = "split the longest chain of operators, method calls, adjacent strings or `elif`: each link is a level"
    return NolaError("NOLA2030", message, hint=hint, path=path)


def _is_too_deep(text: str) -> bool:
    if len(_MAY_NEST.findall(text)) <= MAX_DEPTH:
        return False
    with warnings.catch_warnings(action="ignore"):
        pending: list[tuple[ast.AST, int]] = [(ast.parse(text), 0)]
    for node, depth in pending:
        if depth > MAX_DEPTH:
            return True
        depth += len(node.values) if isinstance(node, ast.BoolOp) else len(getattr(node, "generators", ())) or 1
        pending += [(child, depth) for child in ast.iter_child_nodes(node)]
    return False


def _parts_of(phrase: scanned.Phrase) -> list[tuple[type[nodes.Part], Span, scanned.Node | None]]:
    parts: list[tuple[type[nodes.Part], Span, scanned.Node | None]] = [
        (_PARTS[type(part)], (part.start, part.end), part) for part in (*phrase.parts, phrase.call) if part
    ]
    parts += [(nodes.Target, phrase.intent, None)] if phrase.intent else []
    parts += [(nodes.Returns, phrase.type, None)] if phrase.type else []
    return parts


class _Skeleton(Writer):
    def __init__(self, source: str, found: list[scanned.Node]) -> None:
        super().__init__(source, found)
        self.tag = next(unused_letters(source))
        self.forms: list[scanned.Node] = []

    def write(self, node: scanned.Node) -> None:
        name = f"{self.tag}{len(self.forms)}{self.tag}"
        self.forms.append(node)
        if isinstance(node, scanned.Text):
            self._put("[", name)
            for piece in node.pieces:
                if piece.kind == "hole":
                    self._put(",(", (piece.start, piece.end), ")")
            self._put("]")
        elif isinstance(node, scanned.Phrase):
            self._put("[", name)
            for _, span, part in _parts_of(node):
                self._put(",", part if isinstance(part, scanned.Text | scanned.CallIntent) else span)
            self._put("]")
        elif isinstance(node, scanned.CallIntent):
            arguments = node.marker.end if node.marker else node.callee_end, node.end
            self._put("[", name, ",", (node.start, node.callee_end), ",", node.marker or "", "]", arguments)
        elif isinstance(node, scanned.Infer):
            self._put(self.source[_def_of(node, self.source) : node.end], name)
        elif isinstance(node, scanned.Parameter | scanned.Binding):
            self._put(name, (node.name[0], node.end))

    def add(self, code: str, start: int, end: int) -> None:
        """Leave out the space that a Writer puts between a keyword and a form. The tree would keep it."""
        if code != " ":
            super().add(code, start, end)

    def _put(self, *pieces: str | Span | scanned.Node) -> None:
        for piece in pieces:
            if isinstance(piece, str):
                self.add(piece, 0, 0)
            elif isinstance(piece, tuple):
                self.copy(*piece)
            else:
                self.write(piece)


def _def_of(head: scanned.Infer, source: str) -> int:
    return source.index("def", head.keyword[1])


class _Placeholders:
    def __init__(self, skeleton: _Skeleton) -> None:
        self._source, self._tag, self._forms = skeleton.source, skeleton.tag, skeleton.forms
        self._spans: dict[cst.CSTNode, Span] = {}

    def replace_in(self, module: cst.Module) -> dict[cst.CSTNode, Span]:
        parents, names = {}, []
        for node, parent in walk(module):
            parents[id(node)] = parent
            if type(node) is cst.Name and node.value.startswith(self._tag):
                names.append(node)
        for name in reversed(names):  # the inner ones first
            _, number, rest = name.value.split(self._tag)
            form, holder = self._forms[int(number)], parents[id(name)]
            if isinstance(form, scanned.Infer):
                keyword = nodes.InferKeyword(self._source[form.start : _def_of(form, self._source)])
                self._spans[keyword] = form.start, form.start + len(keyword.value)
                object.__setattr__(holder, "asynchronous", keyword)
                object.__setattr__(name, "value", rest)
            elif isinstance(form, scanned.Parameter | scanned.Binding):
                self._spans[dotted := nodes.ContextName(rest)] = form.start, form.name[1]
                _replace_child(holder, name, dotted)
            else:
                display = parents[id(holder)]
                if not isinstance(display, cst.List):  # It was read as a subscript or a pattern.
                    raise SyntaxError("Nola's syntax stands where no expression can start")
                _replace_child(parents[id(display)], display, self._expression(form, display))
        return self._spans

    def _expression(self, form: scanned.Node, display: cst.List) -> nodes.Form:
        inner: list[Any] = [element.value for element in display.elements[1:]]
        parentheses: dict[str, Any] = {"lpar": display.lpar, "rpar": display.rpar}
        node: nodes.Form
        end = form.end
        if isinstance(form, scanned.CallIntent):
            node = nodes.Callee(inner[0], inner[1] if form.marker else None, **parentheses)
            end = form.marker.end if form.marker else form.callee_end
        elif isinstance(form, scanned.Text):
            node = nodes.Text(self._pieces(form, inner), **parentheses)
        else:
            assert isinstance(form, scanned.Phrase)
            position = form.model[1] if form.model else form.keyword_end
            head, parts = self._source[form.start : position], []
            for (kind, span, _), value in zip(_parts_of(form), inner, strict=True):
                parts.append(kind(self._source[position : span[0]], value))
                self._spans[parts[-1]], position = span, span[1]
            node = _PHRASES[form.form](head, tuple(parts), self._source[position:end], **parentheses)
        self._spans[node] = form.start, end
        return node

    def _pieces(self, text: scanned.Text, values: list[cst.BaseExpression]) -> tuple[nodes.Words | nodes.Hole, ...]:
        pieces: list[nodes.Words | nodes.Hole] = []
        position = text.start
        for (_, start, end, _), value in zip([p for p in text.pieces if p.kind == "hole"], values, strict=True):
            # The outermost parentheses are the skeleton's own, and the space inside them is the hole's.
            left, right = value.lpar[0], value.rpar[-1]
            object.__setattr__(value, "lpar", value.lpar[1:])
            object.__setattr__(value, "rpar", value.rpar[:-1])
            closing = "}" if self._source.startswith("}", end) else ""
            hole = nodes.Hole("${", left.whitespace_after, value, right.whitespace_before, closing)
            pieces += nodes.Words(self._source[position : start - 2]), hole
            position = end + len(closing)
            self._spans[hole] = start - 2, position
        return *pieces, nodes.Words(self._source[position : text.end])


def _replace_child(parent: cst.CSTNode, old: cst.CSTNode, new: cst.CSTNode) -> None:
    for name in child_fields(type(parent)):
        if getattr(parent, name) is old:
            object.__setattr__(parent, name, new)
