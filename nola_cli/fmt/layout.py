"""The layout of one tree. ruff lays out all of the Python, and this module lays out the phrases between.

- ruff gets the module with a stand-in for each phrase (stand_ins.py).
- The Python inside a phrase (a value, tool list, call or type) goes to ruff apart, at its real indent and column. It
  may hold more stand-ins.
- One call to ruff serves many files. So a layout that lacks an answer notes what it wants and raises `NeedsRuff`; its
  caller gets the answers, and runs it again.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import libcst as cst

from nola_cli.fmt.pieces import Piece, reindent, take_apart
from nola_cli.fmt.ruff import Style
from nola_cli.fmt.stand_ins import Form, StandIns, StandInSite, on_one_line
from nola_cli.tree import Tree, nodes
from nola_cli.tree.nodes import Span

T = TypeVar("T")
R = TypeVar("R")

# Pieces that ruff would leave alone, so that most files need no call for their pieces.
_NAME = r"[A-Za-z_]\w*+(?:\.\w++)*+"
_NAMES = rf"{_NAME}(?:, {_NAME})*+"
_TIDY = re.compile(rf"(?:\[{_NAMES}\]|\.?{_NAME}(?:\[{_NAMES}\]|\((?:{_NAMES})?\))?)(?: \| None)?", re.A)
_OPENING = re.compile(r"[^([{\n]*.?")


class NeedsRuff(Exception):
    """The layout cannot go on until ruff has formatted the code in its `question()`."""


class Margin(NamedTuple):
    indent: str  # of the line
    column: int
    trailing: int  # the width of the code that follows on the line
    in_brackets: bool


class SourceLayout:
    def __init__(self, tree: Tree, style: Style) -> None:
        self.tree, self._source, self._style = tree, tree.source, style
        self._stand_ins = StandIns(tree)
        self._answers: dict[str, str] = {}
        self._wanted: dict[str, None] = {}
        self._pieces: dict[nodes.Phrase, tuple[str, list[Piece]] | None] = {}
        self._flat: dict[Span, str | None] = {}
        self._module: tuple[str, list[Form]] | None = None

    def result(self) -> str:
        self._module = self._module or self._as_python((0, len(self._source)))
        code, forms = self._module
        return self._stand_ins.with_keywords(self._fill(self._ruff(code), forms, in_brackets=False))

    def question(self) -> str:
        """All the code that this layout needs formatted, as one text for ruff."""
        return f"{self._stand_ins.filler}\n".join(self._wanted)

    def answer(self, formatted: str) -> None:
        answers = re.split(rf"(?m)^{self._stand_ins.filler}\n", formatted)
        self._answers.update(zip(self._wanted, answers, strict=True))
        self._wanted.clear()

    def _ruff(self, code: str) -> str:
        if code not in self._answers:
            self._wanted[code] = None
            raise NeedsRuff
        return self._answers[code]

    def _width(self, text: str) -> int:
        text = text.expandtabs(self._style.indent_width)
        if text.isascii():
            return len(text)
        from rich.cells import cell_len

        return cell_len(text)

    def _as_python(self, span: Span) -> tuple[str, list[Form]]:
        """The span with stand-ins, and the nodes that they stand for."""
        forms = self._stand_ins.forms_in(span)
        widths = dict(zip(forms, _each(self._stand_in_width, forms), strict=True))
        return self._stand_ins.as_python(span, widths), forms

    def _fill(self, code: str, forms: list[Form], in_brackets: bool) -> str:
        """Put the nodes back into formatted code."""
        text, position, line = [], 0, ""

        def put(pair: tuple[Form, StandInSite]) -> None:
            nonlocal position, line
            form, place = pair
            between, position = code[position : place.span[0]], place.span[1]
            line = (line + between).rpartition("\n")[2]
            margin = Margin(place.indent, self._width(line), self._width(place.rest), in_brackets or place.in_brackets)
            written = self.tree.code(form) if place.is_unformatted else self._form(form, margin)
            is_awaited = re.search(r"\bawait $", line[-7:]) and isinstance(form, nodes.Ask)
            if is_awaited or (form in self._stand_ins.before_comma and place.rest.startswith(",")):
                written = f"({written})"  # ruff dropped these parentheses
            text.extend([between, written])
            line += written

        _each(put, zip(forms, self._stand_ins.sites(code), strict=True))
        return "".join([*text, code[position:]])

    def _formatted(self, span: Span, indent: str, column: int) -> tuple[str, list[Form], int]:
        """Have ruff format a piece that starts at this column. Give the line that it is on, and its offset there."""
        code, forms = self._as_python(span)
        filler, step = self._stand_ins.filler, self._style.indent
        levels = self._width(indent) // self._style.indent_width
        # Around `is`, ruff neither breaks a line nor adds or drops parentheses.
        glue = filler if code[0] == "." else ""
        lead = f"{step * levels}{filler.ljust(column - self._width(indent) - 4 - len(glue), '_')} is {glue}"
        blocks = "".join(f"{step * level}if {filler}:\n" for level in range(levels))
        return self._ruff(f"{blocks}{lead}{on_one_line(code)}\n")[len(blocks) : -1], forms, len(lead)

    def _taken_apart(self, phrase: nodes.Phrase) -> tuple[str, list[Piece]] | None:
        if phrase not in self._pieces:
            self._pieces[phrase] = take_apart(phrase, self.tree)
        return self._pieces[phrase]

    def _flat_piece(self, piece: Piece) -> str | None:
        """The piece on one line, if it can be."""
        code = self._source[slice(*piece.span)]
        if piece.kind == "text" or _TIDY.fullmatch(code):
            return None if "\n" in code else code
        if piece.span not in self._flat:
            line, forms, offset = self._formatted(piece.span, "", 0)
            flats = [self._flat_form(form) for form in forms]
            if "\n" in line or None in flats:
                self._flat[piece.span] = None
            else:
                self._flat[piece.span] = self._stand_ins.pattern.sub(lambda _: flats.pop(0) or "", line[offset:])
        return self._flat[piece.span]

    def _flat_form(self, form: Form) -> str | None:
        taken = self._taken_apart(form) if isinstance(form, nodes.Phrase) else None
        if not taken:
            return None if "\n" in (code := self.tree.code(form)) else code
        text, pieces = taken
        for number, (piece, flat) in enumerate(zip(pieces, _each(self._flat_piece, pieces), strict=True)):
            if flat is None or piece.has_comment:
                return None
            text += _joint(piece) * bool(number) + flat
        return text

    def _stand_in_width(self, form: Form) -> int:
        if flat := self._flat_form(form):
            return min(self._width(flat) + len("()") * (form in self._stand_ins.before_comma), self._style.width + 1)
        is_one_text = isinstance(form, nodes.Text) or (isinstance(form, nodes.Texts) and len(form.parts) == 1)
        return self._width(self.tree.code(form).partition("\n")[0]) if is_one_text else self._style.width + 1

    def _form(self, form: Form, margin: Margin) -> str:
        flat = self._flat_form(form)
        if flat and margin.column + self._width(flat) + margin.trailing <= self._style.width:
            return flat
        if isinstance(form, nodes.Text):
            return self._text(form, margin.indent)
        taken = self._taken_apart(form)
        may_need_brackets = not margin.in_brackets and not isinstance(form, nodes.ContextStatement)
        if may_need_brackets and (not taken or _needs_brackets(form, taken[1])):
            inner = margin.indent + self._style.indent
            return f"(\n{inner}{self._form(form, Margin(inner, self._width(inner), 0, True))}\n{margin.indent})"
        return self._over_lines(form, *taken, margin) if taken else self.tree.code(form)

    def _text(self, text: cst.BaseExpression, indent: str) -> str:
        assert isinstance(text, nodes.Text)
        written = self.tree.code(text)
        # A hole over several lines may hold a string, whose indent is its own.
        is_fixed = "\n" not in written or any("\n" in self.tree.code(hole) for hole in text.holes)
        return written if is_fixed else reindent(written, indent, self._style.indent)

    def _over_lines(self, phrase: nodes.Phrase, head: str, pieces: list[Piece], margin: Margin) -> str:
        is_bare, first, last = isinstance(phrase, nodes.Texts), pieces[0], pieces[-1]
        deeper = margin.indent if is_bare else margin.indent + self._style.indent
        starts_row = [piece.has_comment or piece.kind in ("text", "link", "type") for piece in pieces]
        starts_row[0] = False
        # A slot keeps its type beside it. So does an ask whose only text is a block of lines.
        is_block = "\n" in self._source[slice(*first.span)] and sum(starts_row) == 1 and first.kind == "text"
        if last.kind == "type" and not last.has_comment and (is_bare or is_block):
            starts_row[-1] = False
        text = " " * margin.column + head
        # Brackets on the first line close at the depth of the lines that follow, if any do.
        indent = deeper if any(starts_row) and first.kind != "intent" else margin.indent
        for number, piece in enumerate(pieces):
            flat, line = self._flat_piece(piece), text.rpartition("\n")[2]
            is_crowded = number and self._is_crowded(piece, flat, line, deeper)
            follows_bracket = piece.kind == "link" and line.strip() == ")" and not piece.has_comment
            if (starts_row[number] and not follows_bracket) or is_crowded:
                text += f"  {piece.after_last}" if piece.after_last else ""
                text += "".join(f"\n{deeper}{comment}" for comment in piece.above)
                text, indent = f"{text}\n{deeper}{': ' if piece.kind == 'type' else ''}", deeper
            elif number:
                text += _joint(piece)
            column = self._width(text.rpartition("\n")[2])
            trailing = margin.trailing if piece is last else 0
            text += self._piece(piece, flat, Margin(indent, column, trailing, margin.in_brackets))
        return text[margin.column :]

    def _is_crowded(self, piece: Piece, flat: str | None, line: str, deeper: str) -> bool:
        """Whether a tool list or a call is better on a line of its own than after `line`."""
        if piece.kind == "tools" and flat and self._width(deeper + flat) <= self._style.width:
            return self._width(f"{line} {flat}") > self._style.width
        opening = _OPENING.findall(flat or self._source[slice(*piece.span)])[0]
        return piece.kind == "call" and self._width(f"{line} {opening}") > self._style.width

    def _piece(self, piece: Piece, flat: str | None, margin: Margin) -> str:
        if piece.kind == "text":
            return self._text(piece.node, margin.indent)
        if flat:
            width, room = self._width(flat), self._style.width - margin.column
            # Breaking a short piece is no help where the words before it have used up the line.
            is_useless = self._width(_OPENING.findall(flat)[0]) > room and width <= self._style.width // 2
            if width + margin.trailing <= room or is_useless:
                return flat
        line, forms, offset = self._formatted(piece.span, margin.indent, margin.column + margin.trailing)
        return self._fill(line, forms, margin.in_brackets)[offset:]


def _joint(piece: Piece) -> str:
    return {"type": ": ", "link": ""}.get(piece.kind, " ")


def _needs_brackets(phrase: nodes.Phrase, pieces: list[Piece]) -> bool:
    """Whether these pieces can go over lines only inside brackets."""
    if isinstance(phrase, nodes.Texts):
        return len(pieces) > 1
    return pieces[-1].kind == "value" and pieces[-1].has_comment


def _each(step: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Go on past an item that is waiting, so that one call to ruff answers them all."""
    results, is_waiting = [], False
    for item in items:
        try:
            results.append(step(item))
        except NeedsRuff:
            is_waiting = True
    if is_waiting:
        raise NeedsRuff
    return results
