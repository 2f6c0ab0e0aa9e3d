"""A phrase taken apart for layout: its keyword, then texts and pieces of Python, each with the comments before it."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from nola_core.compiler.nodes import Phrase, Span, Text, Tools
from nola_core.compiler.scanner.statements import Scanner
from nola_core.compiler.scanner.texts import margin_of
from nola_core.compiler.scanner.tokens import STRING, in_brackets

_LANDMARK = re.compile(r"""[][(){}\n]|#[^\n]*|(?:(?<!\w)[rRbBuUfFtT]{1,2})?["']""")
_LINK = re.compile(r"(?:\s|\\\n|#[^\n]*+)*+(?=\.)")

Kind = Literal["text", "value", "tools", "call", "intent", "link", "type"]


class Part(NamedTuple):
    """A `link` is a `.method(...)` of an intent, which may start a line."""

    kind: Kind
    span: Span
    after_last: str = ""  # the comment that ends the line of the part before
    above: tuple[str, ...] = ()  # those on lines of their own

    @property
    def has_comment(self) -> bool:
        return bool(self.after_last or self.above)


def landmarks(code: str) -> Iterator[tuple[int, str, int]]:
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


def take_apart(phrase: Phrase, source: str, masked: str) -> tuple[str, list[Part]] | None:
    """Give the keyword and the parts, or None if a comment stands where no layout has a place for one.

    `masked` is the phrase's source with the Nola forms inside its pieces blanked out.
    """
    head = {"ask": "ask ", "stored": ".."}.get(phrase.form, "")
    if phrase.model:
        head += f"with {source[slice(*phrase.model)]} "
    spans: list[tuple[Kind, Span]] = [
        ("text" if isinstance(part, Text) else "tools" if isinstance(part, Tools) else "value", (part.start, part.end))
        for part in phrase.parts
    ]
    if phrase.call:
        spans.append(("call", (phrase.call.start, phrase.call.end)))
    if phrase.intent:
        spans += _links(masked, phrase.start, *phrase.intent)
    if phrase.type:
        spans.append(("type", phrase.type))

    parts, position = list[Part](), phrase.start
    for kind, (start, end) in spans:
        first, *later = [_comment(line) for line in source[position:start].split("\n")]
        parts.append(Part(kind, (start, end), first, tuple(filter(None, later))))
        code, position = masked[start - phrase.start : end - phrase.start], end
        if kind != "text" and "#" in code and any(mark[0] == "#" and not depth for _, mark, depth in landmarks(code)):
            return None
    return None if parts[0].has_comment else (head, parts)


def _links(masked: str, offset: int, start: int, end: int) -> Iterator[tuple[Kind, Span]]:
    code, position = masked[start - offset : end - offset], 0
    for at, mark, depth in landmarks(code):
        is_joint = not depth and at >= position and (mark == ")" or mark[0] == "#")
        if is_joint and (gap := _LINK.match(code, at + (mark == ")"))):
            last = len(code[: gap.start()].rstrip())
            yield ("link" if position else "intent"), (start + position, start + last)
            position = gap.end()
    yield ("link" if position else "intent"), (start + position, end)


def _comment(line: str) -> str:
    _, mark, words = line.partition("#")
    return (mark + ("" if words[:1] in " !:#'" else " ") + words).rstrip()


def reindent(text: str, indent: str, step: str) -> str:
    """Move a text's later lines one step deeper than `indent`."""
    first, *later = text[:-1].split("\n")
    margin = margin_of(text)
    lines = [indent + step + line[margin:] if line.strip(" \t") else "" for line in later]
    lines[-1] = lines[-1] or indent
    return "\n".join([first if first.strip("` \t") else "`", *lines]) + "`"
