"""A `.pyn` source as ruff reads it: the user's own Python, with a call of a builtin in place of each Nola form.

    x = ask `about ${topic}` job [search]: Quote
    x = __import__(   \"\"\"about \"\"\", (topic), job, [search], Quote)

So a name in a form counts as used, and ruff assumes nothing about the form's value. The lines are the source's own,
which keeps `# noqa` in place, and none is shorter than the source's, so ruff sees every line that is too long.
"""

from nola_core.compiler.nodes import Binding, CallIntent, Infer, Node, Parameter, Phrase, Scan, Text
from nola_core.compiler.positions import PositionMap, unchanged
from nola_core.compiler.writer import Writer

OPAQUE = "__import__"
_HARMLESS = str.maketrans(dict.fromkeys('"\\`{}', "_"))


def lint_text(source: str, scan: Scan) -> PositionMap:
    writer = _LintWriter(source, scan.nodes)
    writer.copy(0, len(source))
    return PositionMap(source, writer.segments or unchanged(source))


class _LintWriter(Writer):
    def write(self, node: Node) -> None:
        if isinstance(node, Phrase):
            self._phrase(node)
        elif isinstance(node, CallIntent):
            self.add(f"{OPAQUE}(", node.start, node.end)
            self.copy(node.start, node.callee_end)
            if node.marker:
                self.add(", ", node.start, node.end)
                self._text(node.marker)
            self.add(")", node.start, node.end)
            self.copy(node.marker.end if node.marker else node.callee_end, node.end)
        elif isinstance(node, Infer):
            self.add(node.as_python(self.source).ljust(node.end - node.start), node.start, node.end)
        elif isinstance(node, Parameter):
            self.add(" ", node.start, node.name[0])
            self.copy(node.name[0], node.end)
        elif isinstance(node, Binding):
            self.add("", node.start, node.name[0])
            self.copy(node.name[0], node.end)
            self.add(f"; {OPAQUE}({self.source[slice(*node.name)]})", node.start, node.end)

    def _phrase(self, node: Phrase) -> None:
        self.add(f"{'await ' * node.awaited}{OPAQUE}(", node.start, node.end)
        position = node.keyword_end
        if node.model:
            self._between(position, node.with_start)
            self._between(node.with_start + len("with"), node.model[0])
            self.add(" " * (len("with") + node.model[1] - node.model[0]), node.start, node.end)
            position = node.model[1]
        for index, part in enumerate(filter(None, [*node.parts, node.call, node.intent, node.type])):
            start, end = part if isinstance(part, tuple) else (part.start, part.end)
            self.add("," if index else "", node.start, node.end)
            if part is node.type:
                self._between(position, node.colon)
                self.add(" ", node.start, node.end)
                position = node.colon + 1
            self._between(position, start)
            if isinstance(part, Text):
                self._text(part)
            elif isinstance(part, CallIntent):
                self.write(part)
            else:
                self.copy(start, end)
            position = end
        self.add(")", node.start, node.end)

    def _between(self, start: int, end: int) -> None:
        self.gap(start, end, self.source[start:end])

    def _text(self, text: Text) -> None:
        position = text.start
        for kind, start, end, _ in text.pieces:
            if kind == "hole":
                self.add(f'"""{self.source[position:start].translate(_HARMLESS)}""", (', text.start, text.end)
                self.copy(start, end)
                self.add("), ", text.start, text.end)
                position = end
        self.add(f'"""{self.source[position : text.end].translate(_HARMLESS)}"""', text.start, text.end)
