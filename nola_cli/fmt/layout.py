"""The layout of one source. ruff lays out all of the Python, and this module lays out the phrases between.

- ruff sees each phrase or text as a *stand-in*: a dotted name as wide as the phrase would be on one line. ruff never
  reorders code, so stand-ins are put back by their order.
- A stand-in has a space before its dot. If that space comes back, the place is under `# fmt: off` or `# fmt: skip`,
  and the phrase is put back as it was written.
- The Python inside a phrase (a value, tool list, call or type) is a *piece*, which ruff formats apart, at its real
  indent and column. A piece may hold more stand-ins.
- One call to ruff serves many files. So a layout that lacks an answer notes what it wants and raises `Waiting`; its
  caller gets the answers, and runs it again.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from nola_cli.fmt.parts import Part, landmarks, reindent, take_apart
from nola_cli.fmt.ruff import Style
from nola_core.compiler.line_twin import unused_letters
from nola_core.compiler.nodes import Binding, CallIntent, Infer, Node, Parameter, Phrase, Span, Text
from nola_core.compiler.scanner import scan

T = TypeVar("T")
R = TypeVar("R")

# Pieces that ruff would leave alone, so that most files need no call for their pieces.
_NAME = r"[A-Za-z_]\w*+(?:\.\w++)*+"
_NAMES = rf"{_NAME}(?:, {_NAME})*+"
_TIDY = re.compile(rf"(?:\[{_NAMES}\]|\.?{_NAME}(?:\[{_NAMES}\]|\((?:{_NAMES})?\))?)(?: \| None)?", re.A)
_OPENING = re.compile(r"[^([{\n]*.?")


class Waiting(Exception):
    pass


class Margin(NamedTuple):
    indent: str  # of the line
    column: int
    trailing: int  # the width of the code that follows on the line
    in_brackets: bool


class Layout:
    def __init__(self, source: str, style: Style) -> None:
        self.source, self.style = source, style
        self.answers: dict[str, str] = {}
        self.wanted: dict[str, None] = {}
        # The letters of a stand-in, a dotted name, an infer function's name, and the code around a piece.
        letters = unused_letters(source)
        self.tag, self.dot, self.infer, self.filler = (next(letters) for _ in range(4))
        self._stand_in = re.compile(rf"(?:\s*\.)?{self.tag}_*( ?)\.{self.tag}(?:{self.tag}\(\))?")
        found = scan(source).nodes
        calls = [node if isinstance(node, CallIntent) else getattr(node, "call", None) for node in found]
        markers = [call.marker for call in calls if call and call.marker]
        self._nodes = sorted(
            [*(node for node in found if not isinstance(node, CallIntent)), *markers], key=lambda n: n.start
        )
        self._starts = [node.start for node in self._nodes]
        self._parts: dict[Node, tuple[str, list[Part]] | None] = {}
        self._flat: dict[Span, str | None] = {}
        self._module: tuple[str, list[Node]] | None = None

    def result(self) -> str:
        self._module = self._module or self._template((0, len(self.source)))
        template, nodes = self._module
        text = self._fill(self._ruff(template), nodes, in_brackets=False)
        return re.sub(rf"def([ \t\\\n]+){self.infer}_{{5}}", r"infer def\1", text).replace(self.dot, ".")

    def question(self) -> str:
        """All that is wanted, as one text for ruff."""
        return f"{self.filler}\n".join(self.wanted)

    def answer(self, formatted: str) -> None:
        answers = re.split(rf"(?m)^{self.filler}\n", formatted)
        self.answers.update(zip(self.wanted, answers, strict=True))
        self.wanted.clear()

    def _ruff(self, code: str) -> str:
        if code not in self.answers:
            self.wanted[code] = None
            raise Waiting
        return self.answers[code]

    def _width(self, text: str) -> int:
        text = text.expandtabs(self.style.indent_width)
        if text.isascii():
            return len(text)
        from rich.cells import cell_len

        return cell_len(text)

    def _outermost(self, span: Span, besides: Node | None = None) -> Iterator[Node]:
        index = bisect_left(self._starts, span[0])
        while index < len(self._nodes) and (node := self._nodes[index]).start < span[1]:
            index += 1
            if node is not besides:
                yield node
                if isinstance(node, Phrase | Text):
                    index = bisect_left(self._starts, node.end, index)

    def _template(self, span: Span) -> tuple[str, list[Node]]:
        """The span as plain Python, and the nodes that its stand-ins stand for."""
        nodes = list(self._outermost(span))
        phrases = [node for node in nodes if isinstance(node, Phrase | Text)]
        widths = dict(zip(phrases, _each(self._stand_in_width, phrases), strict=True))
        code, position = [], span[0]
        for node in nodes:
            code.append(self.source[position : node.start])
            position = node.end
            if isinstance(node, Parameter | Binding):
                code.append(self.dot)
                position = node.start + 1
            elif isinstance(node, Infer):
                code += node.as_python(self.source), f"{self.infer}_____"
            elif isinstance(node, Phrase | Text):
                lead = "." if isinstance(node, Text) else ""  # a marker, which must stay with its callee
                touches = self.source[node.start - 1 : node.start].isalnum() and not lead
                code.append(f"{' ' * touches}{lead}{self.tag}{'_' * (widths[node] - 3 - len(lead))} .{self.tag}")
                code.append(" " * self.source[node.end : node.end + 1].isalnum())
        template = "".join([*code, self.source[position : span[1]]])
        is_module = span == (0, len(self.source))
        return self._without_room_for_last(template, phrases) if is_module else template, [*phrases]

    def _without_room_for_last(self, template: str, nodes: list[Phrase | Text]) -> str:
        """An ask that is its statement's whole value goes on over lines by itself. Keep ruff from wrapping it."""
        code, position = list[str](), 0
        for node, (found, _, depth, _) in zip(nodes, self._stand_ins(template), strict=True):
            if isinstance(node, Text) or (node.form == "texts" and len(node.parts) > 1):
                continue
            before = "".join(template[max(found.start() - 200, 0) : found.start()].split())
            is_value = before.endswith(("=" + "(" * depth, "return" + "(" * depth))
            is_whole = is_value and re.compile(rf"(?:\s*\)){{{depth}}}[ \t]*[#;\n]").match(template, found.end())
            is_text = node.form == "texts" and "\n" not in self.source[node.start : node.end]
            if is_whole and not is_text:
                code += template[position : found.start()], f"{self.tag} .{self.tag * 2}()"
                position = found.end()
        return "".join([*code, template[position:]])

    def _stand_ins(self, code: str) -> Iterator[tuple[re.Match[str], str, int, int]]:
        """Each stand-in, with the indent of its line, its depth in brackets, and the width of the code after it."""
        if self.tag not in code:
            return
        marks = [(-1, "\n", 0), *landmarks(code), (len(code), "\n", 0)]
        starts = [at for at, _, _ in marks]
        breaks = [at for at, mark, _ in marks if mark[0] in "#\n"]
        position = 0
        while (at := code.find(self.tag, position)) >= 0:
            start = len(code[position : at - 1].rstrip()) + position if code[at - 1 : at] == "." else at
            found = self._stand_in.match(code, start)
            assert found
            position, line = found.end(), bisect_right(breaks, at)
            head = code[breaks[line - 1] + 1 : min(at, breaks[line - 1] + 1000)]
            rest = code[position : min(breaks[line], position + 1000)].partition(self.tag)[0].partition("\n")[0]
            depth = marks[bisect_right(starts, at) - 1][2]
            yield found, head[: len(head) - len(head.lstrip())], depth, self._width(rest.rstrip())

    def _fill(self, code: str, nodes: list[Node], in_brackets: bool) -> str:
        """Put the nodes back into formatted code."""
        text, position, line = [], 0, ""

        def put(pair: tuple[Node, tuple[re.Match[str], str, int, int]]) -> None:
            nonlocal position, line
            node, (found, indent, depth, after) = pair
            between, position = code[position : found.start()], found.end()
            line = (line + between).rpartition("\n")[2]
            place = Margin(indent, self._width(line), after, in_brackets or depth > 0)
            written = self.source[node.start : node.end] if found[1] else self._node(node, place)
            if re.search(r"\bawait $", line[-7:]) and getattr(node, "form", "") == "ask":
                written = f"({written})"  # ruff took these for needless
            text.extend([between, written])
            line += written

        _each(put, zip(nodes, self._stand_ins(code), strict=True))
        return "".join([*text, code[position:]])

    def _piece(self, span: Span, indent: str, column: int) -> tuple[str, list[Node], int]:
        """Have ruff format a piece that starts at this column. Give the line that it is on, and its offset there."""
        code, nodes = self._template(span)
        for at, mark, depth in reversed([*landmarks(code)] if "\n" in code else []):
            if mark == "\n" and not depth:
                code = code[:at].removesuffix("\\") + " " + code[at + 1 :]
        levels = self._width(indent) // self.style.indent_width
        # Around `is`, ruff neither breaks a line nor adds or drops parentheses.
        glue = self.filler if code[0] == "." else ""
        lead = f"{self.filler.ljust(column - self._width(indent) - 4 - len(glue), '_')} is {glue}"
        blocks = "".join(f"{self.style.indent * level}if {self.filler}:\n" for level in range(levels))
        asked = f"{blocks}{self.style.indent * levels}{lead}{code}\n"
        return self._ruff(asked)[len(blocks) : -1], nodes, len(self.style.indent * levels + lead)

    def _taken_apart(self, phrase: Phrase) -> tuple[str, list[Part]] | None:
        if phrase not in self._parts:
            masked, position = list[str](), phrase.start
            for node in self._outermost((phrase.start, phrase.end), besides=phrase):
                masked += self.source[position : node.start], "_" * (node.end - node.start)
                position = node.end
            masked.append(self.source[position : phrase.end])
            self._parts[phrase] = take_apart(phrase, self.source, "".join(masked))
        return self._parts[phrase]

    def _flat_part(self, part: Part) -> str | None:
        """The part on one line, if it can be."""
        code = self.source[slice(*part.span)]
        if part.kind == "text" or _TIDY.fullmatch(code):
            return None if "\n" in code else code
        if part.span not in self._flat:
            line, nodes, offset = self._piece(part.span, "", 0)
            flats = [self._flat_node(node) for node in nodes]
            if "\n" in line or None in flats:
                self._flat[part.span] = None
            else:
                self._flat[part.span] = self._stand_in.sub(lambda _: flats.pop(0) or "", line[offset:])
        return self._flat[part.span]

    def _flat_node(self, node: Node) -> str | None:
        taken = self._taken_apart(node) if isinstance(node, Phrase) else None
        if not taken:
            return None if "\n" in (code := self.source[node.start : node.end]) else code
        text, parts = taken
        for number, (part, flat) in enumerate(zip(parts, _each(self._flat_part, parts), strict=True)):
            if flat is None or part.has_comment:
                return None
            text += _joint(part) * bool(number) + flat
        return text

    def _stand_in_width(self, node: Node) -> int:
        if flat := self._flat_node(node):
            return min(self._width(flat), self.style.width + 1)
        is_text = not isinstance(node, Phrase) or (node.form == "texts" and len(node.parts) == 1 and not node.type)
        return self._width(self.source[node.start : node.end].partition("\n")[0]) if is_text else self.style.width + 1

    def _node(self, node: Node, place: Margin) -> str:
        flat = self._flat_node(node)
        if flat and place.column + self._width(flat) + place.trailing <= self.style.width:
            return flat
        if not isinstance(node, Phrase):
            return self._text((node.start, node.end), place.indent)
        taken = self._taken_apart(node)
        if not place.in_brackets and node.form != "context" and (not taken or _needs_brackets(node, taken[1])):
            inner = place.indent + self.style.indent
            return f"(\n{inner}{self._node(node, Margin(inner, self._width(inner), 0, True))}\n{place.indent})"
        return self._over_lines(node, *taken, place) if taken else self.source[node.start : node.end]

    def _text(self, span: Span, indent: str) -> str:
        written = self.source[slice(*span)]
        is_fixed = "\n" not in written or _has_long_hole(written)
        return written if is_fixed else reindent(written, indent, self.style.indent)

    def _over_lines(self, node: Phrase, head: str, parts: list[Part], place: Margin) -> str:
        is_bare = node.form == "texts"
        deeper = place.indent if is_bare else place.indent + self.style.indent
        starts_row = [part.has_comment or part.kind in ("text", "link", "type") for part in parts]
        starts_row[0] = False
        # A slot keeps its type beside it. So does an ask whose only text is a block of lines.
        is_block = "\n" in self.source[slice(*parts[0].span)] and sum(starts_row) == 1 and parts[0].kind == "text"
        if node.type and not parts[-1].has_comment and (is_bare or is_block):
            starts_row[-1] = False
        text = " " * place.column + head
        # Brackets on the first line close at the depth of the lines that follow, if any do.
        indent = deeper if any(starts_row) and parts[0].kind != "intent" else place.indent
        for number, part in enumerate(parts):
            flat, line = self._flat_part(part), text.rpartition("\n")[2]
            is_crowded = number and self._is_crowded(part, flat, line, deeper)
            follows_bracket = part.kind == "link" and line.strip() == ")" and not part.has_comment
            if (starts_row[number] and not follows_bracket) or is_crowded:
                text += f"  {part.after_last}" if part.after_last else ""
                text += "".join(f"\n{deeper}{comment}" for comment in part.above)
                text, indent = f"{text}\n{deeper}{': ' if part.kind == 'type' else ''}", deeper
            elif number:
                text += _joint(part)
            column = self._width(text.rpartition("\n")[2])
            trailing = place.trailing if number == len(parts) - 1 else 0
            text += self._part(part, flat, Margin(indent, column, trailing, place.in_brackets))
        return text[place.column :]

    def _is_crowded(self, part: Part, flat: str | None, line: str, deeper: str) -> bool:
        """Whether a tool list or a call is better on a line of its own than after `line`."""
        if part.kind == "tools" and flat and self._width(deeper + flat) <= self.style.width:
            return self._width(f"{line} {flat}") > self.style.width
        opening = _OPENING.findall(flat or self.source[slice(*part.span)])[0]
        return part.kind == "call" and self._width(f"{line} {opening}") > self.style.width

    def _part(self, part: Part, flat: str | None, place: Margin) -> str:
        if part.kind == "text":
            return self._text(part.span, place.indent)
        if flat:
            width, room = self._width(flat), self.style.width - place.column
            # Breaking a short piece is no help where the words before it have used up the line.
            is_useless = self._width(_OPENING.findall(flat)[0]) > room and width <= self.style.width // 2
            if width + place.trailing <= room or is_useless:
                return flat
        line, nodes, offset = self._piece(part.span, place.indent, place.column + place.trailing)
        return self._fill(line, nodes, place.in_brackets)[offset:]


def _joint(part: Part) -> str:
    return {"type": ": ", "link": ""}.get(part.kind, " ")


def _needs_brackets(phrase: Phrase, parts: list[Part]) -> bool:
    """Whether these parts can go over lines only inside brackets."""
    if phrase.form == "texts":
        return len(parts) > 1
    return parts[-1].kind == "value" and parts[-1].has_comment


def _has_long_hole(text: str) -> bool:
    """A hole over several lines may hold a string, whose indent is its own."""
    phrase = scan(f"({text})").nodes[0]
    assert isinstance(phrase, Phrase) and isinstance(phrase.parts[0], Text)
    return any(kind == "hole" and "\n" in text[start - 1 : end - 1] for kind, start, end, _ in phrase.parts[0].pieces)


def _each(step: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Go on past an item that is waiting, so that one call to ruff answers them all."""
    results, is_waiting = [], False
    for item in items:
        try:
            results.append(step(item))
        except Waiting:
            is_waiting = True
    if is_waiting:
        raise Waiting
    return results
