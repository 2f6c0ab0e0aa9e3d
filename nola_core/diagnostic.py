"""A finding as data, and the one way to write it out. The terminal, JSON and the editor all show this record."""

import re
import unicodedata
from typing import Literal, NamedTuple

_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_EXCERPT = 160


class Diagnostic(NamedTuple):
    """Lines and columns count characters from 1, and 0 means unknown. The end column is exclusive."""

    code: str
    message: str
    path: str = ""
    line: int = 0
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    source_line: str = ""
    label: str = ""
    detail: str = ""
    hint: str = ""
    severity: Literal["error", "warning"] = "error"

    def headline(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line, self.column) if part)
        return f"{place}{': ' if place else ''}{self.severity} {self.code}: {self.message}"

    def render(self) -> str:
        lines = [self.headline(), *self._excerpt()]
        if self.detail:
            lines.append(self.detail)
        if self.hint:
            lines.append(f"help: {self.hint}")
        return printable("\n".join(lines))

    def _excerpt(self) -> list[str]:
        text = self.source_line.rstrip("\r\n").replace("\t", " ")
        if not text:
            return []
        start = max(self.column - 1, 0)
        end = self.end_column - 1 if self.end_line in (0, self.line) else len(text)
        skipped = start - _EXCERPT // 2 if start >= _EXCERPT else 0
        text, start, end = text[skipped : skipped + _EXCERPT], start - skipped, max(end - skipped, 0)
        gutter = " " * len(str(self.line)) + " |"
        carets = " " * _width(text[:start]) + "^" * max(_width(text[start:end]), 1)
        pointer = [f"{gutter} {carets} {self.label}".rstrip()] if self.column else []
        return [gutter, f"{self.line} | {text}", *pointer, gutter]


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey or could not encode. Tabs and line feeds stay."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)


def _width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char) for char in printable(text)
    )
