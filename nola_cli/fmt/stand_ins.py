"""What ruff sees in place of Nola's nodes, and finding those places again in the Python that it gives back.

A phrase's *stand-in* is a dotted name as wide as the phrase would be on one line. ruff never reorders code, so the
phrases go back in by their order. A stand-in has a space before its dot. If that space comes back, the place is under
`# fmt: off` or `# fmt: skip`.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import libcst as cst

from nola_cli.fmt.pieces import has_comment
from nola_cli.tree import Tree, nodes
from nola_cli.tree.nodes import Span
from nola_cli.tree.walking import walk
from nola_core.compiler.line_twin import unused_letters
from nola_core.compiler.scanner.statements import Scanner
from nola_core.compiler.scanner.tokens import STRING, in_brackets

_LANDMARK = re.compile(r"""[][(){}\n]|#[^\n]*|(?:(?<!\w)[rRbBuUfFtT]{1,2})?["']""")
_WITH_VALUE = (cst.Assign, cst.AnnAssign, cst.AugAssign, cst.Return)
_FAR = 1000  # No line is this wide, and a longer one is not measured to its end.

Form = nodes.Phrase | nodes.Text  # A text has a stand-in of its own only as the marker of a call.


class StandInSite(NamedTuple):
    """Where a stand-in is in ruff's output."""

    span: Span
    is_unformatted: bool
    indent: str  # of its line
    in_brackets: bool
    rest: str  # the code that follows on its line


class StandIns:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        # Letters that the source lacks: for a stand-in, a dotted name, an infer function's name, and any other code.
        letters = unused_letters(tree.source)
        self._tag, self._dot, self._infer, self.filler = (next(letters) for _ in range(4))
        self.pattern = re.compile(rf"(?:\s*\.)?{self._tag}_*( ?)\.{self._tag}(?:{self._tag}\(\))?")
        self._whole_values: set[cst.CSTNode] = set()
        self.before_comma: set[cst.CSTNode] = set()
        """Untyped phrases such as that of `with (ask `a` b), c:`. ruff drops their parentheses, which they need."""
        self._spans: dict[cst.CSTNode, Span] = {}
        for node, parent in walk(tree.module) if tree.forms else ():
            if type(node) is nodes.InferKeyword and isinstance(parent, cst.FunctionDef):
                start, end = tree.span(node)
                self._spans[node] = start, end + len("def") + len(parent.whitespace_after_def.value)
            elif type(node) is nodes.Callee and node.marker:
                self._spans[node.marker] = tree.span(node.marker)
            elif type(parent) in _WITH_VALUE and isinstance(node, nodes.Phrase) and _wraps_itself(node, tree):
                self._whole_values.add(node)
            elif type(node) is cst.With:
                self.before_comma.update(item.item for item in node.items[:-1] if _may_go_on(item))
        self._spans |= {n: span for n, span in tree.forms.items() if isinstance(n, nodes.Phrase | nodes.ContextName)}
        self._nodes = sorted(self._spans, key=lambda node: (self._spans[node][0], -self._spans[node][1]))
        self._starts = [self._spans[node][0] for node in self._nodes]

    def _outermost(self, span: Span) -> Iterator[cst.CSTNode]:
        index = bisect_left(self._starts, span[0])
        while index < len(self._nodes) and self._starts[index] < span[1]:
            yield (node := self._nodes[index])
            index = bisect_left(self._starts, self._spans[node][1], index + 1)

    def forms_in(self, span: Span) -> list[Form]:
        return [node for node in self._outermost(span) if isinstance(node, Form)]

    def as_python(self, span: Span, widths: Mapping[Form, int]) -> str:
        source, code, position = self._tree.source, list[str](), span[0]
        for node in self._outermost(span):
            start, end = self._spans[node]
            code.append(source[position:start])
            position = end
            if isinstance(node, nodes.ContextName):
                code.append(self._dot + node.value)
            elif isinstance(node, nodes.InferKeyword):
                before, _, after = source[start:end].partition("infer")
                code += before, after.lstrip(" \t"), f"{self._infer}_____"
            elif isinstance(node, Form):
                lead = "." if isinstance(node, nodes.Text) else " " * source[start - 1 : start].isalnum()
                name = f"{self._tag}{'_' * (widths[node] - 3 - (lead == '.'))} .{self._tag}"
                # ruff does not wrap a short call in parentheses.
                code += lead, f"{self._tag} .{self._tag * 2}()" if node in self._whole_values else name
                code.append(" " * source[end : end + 1].isalnum())
        return "".join([*code, source[position : span[1]]])

    def with_keywords(self, text: str) -> str:
        """Put back each `infer`, and the dot of each context parameter and binding."""
        return re.sub(rf"def([ \t\\\n]+){self._infer}_{{5}}", r"infer def\1", text).replace(self._dot, ".")

    def sites(self, code: str) -> Iterator[StandInSite]:
        if self._tag not in code:
            return
        marks = [(-1, "\n", 0), *_landmarks(code), (len(code), "\n", 0)]
        starts = [at for at, _, _ in marks]
        breaks = [at for at, mark, _ in marks if mark[0] in "#\n"]
        position = 0
        while (at := code.find(self._tag, position)) >= 0:
            start = len(code[position : at - 1].rstrip()) + position if code[at - 1 : at] == "." else at
            found = self.pattern.match(code, start)
            assert found
            position, line = found.end(), bisect_right(breaks, at)
            head = code[breaks[line - 1] + 1 : min(at, breaks[line - 1] + _FAR)]
            rest = code[position : min(breaks[line], position + _FAR)].partition(self._tag)[0].partition("\n")[0]
            indent, depth = head[: len(head) - len(head.lstrip())], marks[bisect_right(starts, at) - 1][2]
            yield StandInSite(found.span(), bool(found[1]), indent, depth > 0, rest.rstrip())


def _wraps_itself(value: nodes.Phrase, tree: Tree) -> bool:
    """An ask that is its statement's whole value goes on over lines with no parentheses around it."""
    gaps = [*(left.whitespace_after for left in value.lpar), *(right.whitespace_before for right in value.rpar)]
    if isinstance(value, nodes.Texts) and (len(value.parts) > 1 or "\n" not in tree.code(value)):
        return False
    return not any(map(has_comment, gaps))


def _may_go_on(item: cst.WithItem) -> bool:
    phrase = item.item
    return not item.asname and isinstance(phrase, nodes.Phrase) and isinstance(phrase.parts[-1], nodes.Value)


def on_one_line(code: str) -> str:
    """Python without the line breaks that none of its brackets holds."""
    for at, mark, depth in reversed([*_landmarks(code)] if "\n" in code else []):
        if mark == "\n" and not depth:
            code = code[:at].removesuffix("\\") + " " + code[at + 1 :]
    return code


def _landmarks(code: str) -> Iterator[tuple[int, str, int]]:
    """The brackets, comments and line ends of plain Python: where each starts, its text, and the depth after it."""
    position, depth, scanner = 0, 0, Scanner(code)
    while found := _LANDMARK.search(code, position):
        mark, position = found[0], found.end()
        if mark[0] != "#" and mark[-1] in "\"'":
            token = in_brackets.match(code, found.start())
            assert token
            position = token.end() if token.lastindex == STRING else scanner.template(token)
        else:
            depth += (mark in "([{") - (mark in ")]}")
            yield found.start(), mark, depth
