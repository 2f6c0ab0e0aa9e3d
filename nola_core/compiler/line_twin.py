"""The line twin: a `.pyn` source as valid Python on exactly the same lines, for tools that read Python.

It keeps every Nola form as it was spelt, under names that start with `tag`, a letter that the source lacks. With Ω:

    ask with fast `a` x [f]: T     ΩA(ΩW.fast, TEXT, x, [f], ΩT=T)
    ask INTENT                     ΩA(INTENT)
    ..`a` x: T                     ΩI(TEXT, x, ΩT=T)             also where it is a slot
    `a` x, as a statement          ΩC(TEXT, x)
    `a`: T, as a slot              ΩS(TEXT, ΩT=T)
    `a` as a str; `a` `b`          TEXT; ΩJ(TEXT, TEXT)
    f`hint`(x)                     f[ΩM, TEXT](x)
    .name                          ΩDname                        as a parameter or a binding
    infer def f                    def ΩFf

TEXT is `ΩX(0, (hole), (hole))`: a text's holes and line breaks, without its words.
Among the arguments of ΩA, ΩI and ΩC, a list display is a tool list. A call intent is an ordinary call.
"""

from collections.abc import Iterator
from itertools import count
from unicodedata import is_normalized

from nola_core.compiler.nodes import Binding, CallIntent, Infer, Node, Parameter, Phrase, Text
from nola_core.compiler.writer import Writer


class LineTwinWriter(Writer):
    def __init__(self, source: str, nodes: list[Node]) -> None:
        super().__init__(source, nodes)
        self.tag = next(unused_letters(source))

    def write(self, node: Node) -> None:
        if isinstance(node, Phrase):
            self._phrase(node)
        elif isinstance(node, CallIntent) and node.marker:
            self.copy(node.start, node.callee_end)
            self.add(f"[{self.tag}M, ", node.marker.start, node.marker.end)
            self._text(node.marker)
            self.add("]", node.marker.start, node.marker.end)
            self.copy(node.opening, node.end)
        elif isinstance(node, CallIntent):
            self.copy(node.start, node.callee_end)
            self.copy(node.callee_end, node.end)
        elif isinstance(node, Infer):
            self.add(f"{node.as_python(self.source)}{self.tag}F", node.start, node.end)
        elif isinstance(node, Parameter | Binding):
            self.add(f"{self.tag}D", node.start, node.name[0])
            self.copy(node.name[0], node.end)

    def _phrase(self, node: Phrase) -> None:
        if node.form == "texts" and not node.type and len(node.parts) == 1 and isinstance(node.parts[0], Text):
            return self._text(node.parts[0])
        letter = {"ask": "A", "stored": "I", "context": "C", "texts": "S" if node.type else "J"}[node.form]
        self.add(f"{self.tag}{letter}(", node.start, max(node.keyword_end, node.start + 1))
        position, comma = node.keyword_end, ""
        if node.model:
            self.gap(position, node.with_start)
            self.gap(node.with_start + len("with"), node.model[0])
            self.add(f"{self.tag}W.", node.with_start, node.model[0])
            self.copy(*node.model)
            position, comma = node.model[1], ","
        for part in [*node.parts, node.call, node.intent]:
            if part is None:
                continue
            start, end = part if isinstance(part, tuple) else (part.start, part.end)
            if comma:
                self.add(comma, position, position)
            self.gap(position, start, comma and " ")
            if isinstance(part, Text):
                self._text(part)
            elif isinstance(part, CallIntent):
                self.write(part)
            else:
                self.copy(start, end)
            position, comma = end, ","
        if node.type:
            self.add(",", position, position)
            self.gap(position, node.colon, " ")
            self.add(f"{self.tag}T=", node.colon, node.colon + 1)
            self.gap(node.colon + 1, node.type[0])
            self.copy(*node.type)
        self.add(")", node.start, node.end)

    def _text(self, text: Text) -> None:
        self.add(f"{self.tag}X(0", text.start, text.end)
        for kind, start, end, value in text.pieces:
            if kind == "gap":
                self.add(value, start, end)
            elif kind == "hole":
                self.add(", (", start - 2, start)
                self.copy(start, end)
                self.add(")", end, end + 1)
        self.add(")", text.start, text.end)


def unused_letters(source: str) -> Iterator[str]:
    """Letters that can stand in a name, and that the source lacks."""
    taken = set() if source.isascii() else set(source)
    return (letter for letter in map(chr, count(ord("Ω"))) if letter not in taken and _is_stable_letter(letter))


def _is_stable_letter(letter: str) -> bool:
    return letter.isalpha() and letter.isidentifier() and is_normalized("NFKC", letter)
