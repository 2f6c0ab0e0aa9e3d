"""Lowering: write each Nola form as the plain Python that a person would have written. Every other character is copied.

Generated code is mapped to the form that it stands for. The name of a generated method is mapped to the form's
keyword alone, since Python blames a method call on the line where the name ends.
"""

import re
from collections.abc import Sequence

from nola_core.compiler.nodes import (
    Binding,
    CallIntent,
    Infer,
    Node,
    Parameter,
    Part,
    Phrase,
    Piece,
    Scan,
    Span,
    Text,
    Tools,
    Value,
)
from nola_core.compiler.positions import Segment, unchanged
from nola_core.compiler.value_names import name_of
from nola_core.compiler.writer import Writer

_DOTTED = re.compile(r"[^\W\d]\w*+(?:\s*+\.\s*+[^\W\d]\w*+)*")
_MANY_HOLES = 50  # Python cannot compile a sum of some hundreds of terms


def lowered_segments(source: str, scan: Scan) -> tuple[list[Segment], str]:
    """Give the lowered text in segments, and the name under which it reaches `nola_core`."""
    if not scan.nodes:
        return unchanged(source), ""
    lowering = _Lowering(source, scan.nodes)
    lowering.module(scan)
    return lowering.segments, lowering.alias


def literal(words: str) -> str:
    if words.isprintable() and '"' not in words and "\\" not in words:
        return f'"{words}"'
    return repr(words) if '"' in words else f'"{repr(words)[1:-1]}"'


class _Lowering(Writer):
    def __init__(self, source: str, nodes: list[Node]) -> None:
        super().__init__(source, nodes)
        taken = set(re.findall(r"_nola\d*", source))
        self.alias = next(name for n in range(1, len(taken) + 2) if (name := f"_nola{n if n > 1 else ''}") not in taken)
        self.newline = "\r\n" if "\r\n" in source else "\n"

    def module(self, scan: Scan) -> None:
        """Import `nola_core` after the docstring and `__future__`, on a line that is there already if one will do."""
        statement, body = f"import nola_core as {self.alias}", scan.body_start
        blanks = [*re.compile(r"^(?=\r?\n)", re.M).finditer(self.source, scan.preamble_end, body)]
        if self.source.startswith("infer", body) or self.source.startswith("async infer", body):
            blanks = blanks[:-1] if scan.preamble_end else blanks  # the last blank line is for its decorator
        if blanks:
            at = blanks[0].start()
        elif scan.preamble_end:
            at, statement = scan.preamble_end, f"; {statement}"
        else:
            at, statement = body, statement + (self.newline if scan.body_is_compound else "; ")
        self.copy(0, at)
        self.add(statement, body, body)
        self.copy(at, len(self.source))

    def write(self, node: Node) -> None:
        if isinstance(node, Phrase):
            self._phrase(node)
        elif isinstance(node, CallIntent):
            self._call(node, None)
        elif isinstance(node, Infer):
            self._infer(node)
        elif isinstance(node, Parameter):
            self._parameter(node)
        elif isinstance(node, Binding):
            name, span = self.source[slice(*node.name)], (node.start, node.name[1])
            self.copy(node.name[0], node.end)
            self.add(f'; {self.alias}.context(lambda: {{"{name}": {name}}})', *span)

    def _infer(self, node: Infer) -> None:
        indent = self.source[self.source.rfind("\n", 0, node.start) + 1 : node.start].rpartition("\r")[2]
        indent = "" if indent.strip() else indent
        decorator, line_break = f"@{self.alias}.infer", self.newline + indent
        before, start, end, is_copy = self.segments[-1] if self.segments else ("", 0, 0, False)
        if is_copy and before.endswith("\n" + line_break):  # the blank line above takes the decorator
            kept = len(before) - len(line_break)
            self.segments[-1] = before[:kept], start, start + kept, True
            self.add(indent + decorator, *node.keyword)
            self.copy(start + kept, end)
        else:
            self.add(decorator + line_break, *node.keyword)
        self.add(node.as_python(self.source), node.start, node.end)

    def _parameter(self, node: Parameter) -> None:
        if not node.annotation:
            self.copy(*node.name)
            return self.add(f": {self.alias}.Context", node.start, node.end)
        self.copy(node.name[0], node.annotation[0])
        self.add(f"{self.alias}.Context[", *node.annotation)
        self.copy(*node.annotation)
        self.add("]", *node.annotation)

    def _phrase(self, node: Phrase) -> None:
        add, start, end = self.add, node.start, node.end
        keyword_end = max(node.keyword_end, start + 1)
        if node.form == "texts" and not node.type:
            is_one = len(node.parts) == 1 and isinstance(node.parts[0], Text) and len(node.parts[0].pieces) == 1
            if is_one:
                return self._parts(node.parts, start)
            add("(", start, end)
            self._parts(node.parts, start)
            return add(")", start, end)
        if node.awaited:
            add("await ", start, keyword_end)
        if node.parts and not node.call:
            function = "slot" if node.is_slot else "context" if node.form == "context" else "ask"
            add(f"{self.alias}.{function}(", start, keyword_end)
            self._parts(node.parts, self._head(node), is_lazy=node.form == "context")
            if node.type:
                add(",", start, end)
                self.gap(node.parts[-1].end, node.colon, " ")
                if not node.is_slot:
                    add("returns=", *node.type)
                self.gap(node.colon + 1, node.type[0])
                self.copy(*node.type)
            add(")", start, end)
        elif node.call and node.parts:
            self._call(node.call, node)
        elif node.call or node.intent:
            target = (node.call.start, node.call.end) if node.call else node.intent or (end, end)
            self._intent(node, target)
        else:
            add(f'{self.alias}.ask("")', start, end)
        if node.model:
            add(".with_model", start, keyword_end)
            add(f'("{self.source[node.model[0] : node.model[1]]}")', start, end)
        if node.form == "ask" and not node.awaited:
            add(".run", start, keyword_end)
            add("()", start, end)

    def _head(self, node: Phrase) -> int:
        """Keep the line breaks among `ask with NAME`, and give its end."""
        if not node.model:
            return node.parts[0].start if node.with_start and node.parts else node.keyword_end
        self.gap(node.keyword_end, node.with_start)
        self.gap(node.with_start + len("with"), node.model[0])
        return node.model[1]

    def _intent(self, node: Phrase, target: Span) -> None:
        head = self.source[node.start : target[0]]
        needs_parentheses = node.over_lines or "\n" in head or "\r" in head
        if needs_parentheses:
            self.add("(", node.start, node.end)
            self.gap(self._head(node) if node.model or not node.with_start else target[0], target[0])
        if node.call:
            self._call(node.call, None)
        else:
            self.copy(*target)
        if needs_parentheses:
            self.add(")", node.start, node.end)

    def _call(self, node: CallIntent, phrase: Phrase | None) -> None:
        start, end = phrase.start if phrase else node.start, node.end
        self.add(f"{self.alias}.call(", start, phrase.keyword_end if phrase else node.callee_end)
        self.copy(node.start, node.callee_end)
        if node.arguments != "none":
            self.add(", (" if node.arguments == "generator" else ", ", node.opening, node.opening + 1)
        if not node.marker:
            self.gap(node.callee_end, node.opening)
        self.copy(node.opening + 1, end)
        if node.arguments == "generator":
            self.add(")", start, end)
        words = phrase.parts if phrase else []
        marker = [node.marker] if node.marker and node.marker.end - node.marker.start > 2 else []
        if words or marker:
            self.add(".with_task(", start, phrase.keyword_end if phrase else node.callee_end)
            self._parts([*words, *marker], self._head(phrase) if phrase else node.start, node.start)
            if words and not marker:
                self.gap(words[-1].end, node.start)
            self.add(")", start, end)

    def _parts(self, parts: Sequence[Part], position: int, call_start: int = -1, is_lazy: bool = False) -> None:
        """Write parts as arguments. A call's marker text takes the line breaks that stood before the call."""
        index = 0
        while index < len(parts):
            part = parts[index]
            if index:
                self.add(",", position, position)
            if part.start > position:
                self.gap(position, call_start if 0 <= call_start < part.start else part.start, " " if index else "")
            elif index:
                self.add(" ", position, position)
            index += 1
            if isinstance(part, Text):
                texts = [part]
                while index < len(parts) and isinstance(following := parts[index], Text):
                    texts.append(following)
                    index += 1
                self._texts(texts, call_start, is_lazy)
            elif isinstance(part, Value):
                self._value(part, is_lazy)
            else:
                self._tools(part)
            position = parts[index - 1].end

    def _texts(self, texts: list[Text], call_start: int, is_lazy: bool) -> None:
        first, span = texts[0], (texts[0].start, texts[-1].end)
        if len(texts) == 1 and len(first.pieces) == 1 and first.pieces[0].kind == "words":
            return self.add(literal(first.pieces[0].value), *span)
        holes = sum(piece.kind == "hole" for text in texts for piece in text.pieces)
        plus = ", " if holes > _MANY_HOLES else " + "
        if holes and is_lazy:
            self.add("lambda: ", *span)
        if holes > _MANY_HOLES:
            self.add('"".join([', *span)
        previous = ""
        for number, text in enumerate(texts):
            if number:
                before = texts[number - 1].end
                self.gap(before, call_start if before <= call_start < text.start else text.start, " ")
            pieces = text.pieces
            if number + 1 < len(texts):
                last = max((at for at, piece in enumerate(pieces) if piece.kind == "words"), default=len(pieces))
                words = pieces[last].value if last < len(pieces) else ""
                pieces = [*pieces[:last], Piece("words", text.start, text.end, words + "\n"), *pieces[last + 1 :]]
            for kind, start, end, value in pieces:
                if kind == "gap":
                    self.add(value, start, end)
                elif kind == "hole":
                    self.add(f"{plus if previous else ''}{self.alias}.splice({value[:1]}", start - 2, start)
                    self.copy(start, end)
                    self.add(f"{value[1:]})", end, end + 1)
                    previous = kind
                elif value:
                    self.add((plus if previous == "hole" else "") + literal(value), text.start, text.end)
                    previous = kind
        if not previous:
            self.add('""', *span)
        if holes > _MANY_HOLES:
            self.add("])", *span)

    def _value(self, value: Value, is_lazy: bool) -> None:
        opening = len(self.segments)
        self.add("", 0, 0)
        self.copy(value.start, value.end)
        code = "".join([segment[0] for segment in self.segments[opening:]]).replace(f"{self.alias}.", "")
        head = f"{'lambda: ' if is_lazy else ''}{{{literal(name_of(code))}: "
        self.segments[opening] = head, value.start, value.end, False
        self.add("}", value.start, value.end)

    def _tools(self, tools: Tools) -> None:
        position = tools.start
        for start, end in tools.entries:
            self.copy(position, start)
            code, position = self.source[start:end], end
            if code[0] == "*" or code == "self":
                before, after = f"*{self.alias}.members(", ")"
            elif _DOTTED.fullmatch(code):
                name = "".join(code.split()).removeprefix("self.")
                before, after = f'{{"{name}": ', "}"
            else:
                position = start
                continue
            self.add(before, start, end)
            self.copy(start + (code[0] == "*"), end)
            self.add(after, start, end)
        self.copy(position, tools.end)
