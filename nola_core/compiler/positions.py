"""The map between a source and a text made from it. Lines and columns count characters from 1, as diagnostics do."""

import ast
import re
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

# A stretch of the made text: its characters, the source span that it stands for, and whether it is a copy of that span.
Segment = tuple[str, int, int, bool]


def unchanged(source: str) -> list[Segment]:
    return [(source, 0, len(source), True)]


class Position(NamedTuple):
    line: int
    column: int


class Lines:
    """Offsets, lines and columns of one text. Lines end where Python says they do."""

    def __init__(self, text: str) -> None:
        self.text = text
        lines = (re.sub(r"\r(?!\n)", "\n", text) if "\r" in text else text).split("\n")
        self.starts = [0, *accumulate([len(line) + 1 for line in lines])]
        self._bytes: dict[int, list[int]] = {}

    def line(self, number: int) -> str:
        return self.text[self.starts[number - 1] : self.starts[number]].rstrip("\r\n")

    def offset(self, line: int, column: int) -> int:
        if line >= len(self.starts):
            return len(self.text)
        line = max(line, 1)
        return min(self.starts[line - 1] + max(column, 1), self.starts[line]) - 1

    def position(self, offset: int) -> Position:
        line = bisect_right(self.starts, min(offset, len(self.text)))
        return Position(line, offset - self.starts[line - 1] + 1)

    def span(self, node: ast.expr | ast.stmt | ast.arg) -> tuple[int, int]:
        """The offsets of a node that was parsed from this text."""
        end_line, end_column = node.end_lineno or node.lineno, node.end_col_offset or 0
        start = self.starts[node.lineno - 1] + self.to_characters(node.lineno, node.col_offset)
        return start, self.starts[end_line - 1] + self.to_characters(end_line, end_column)

    def to_bytes(self, line: int, characters: int) -> int:
        """The AST counts columns in UTF-8 bytes."""
        sizes = self._sizes(line)
        return sizes[min(characters, len(sizes) - 1)] if sizes else characters

    def to_characters(self, line: int, size: int) -> int:
        sizes = self._sizes(line)
        return bisect_left(sizes, size) if sizes else size

    def _sizes(self, line: int) -> list[int]:
        if line not in self._bytes:
            text = self.line(line) if 0 < line < len(self.starts) else ""
            self._bytes[line] = [] if text.isascii() else [0, *accumulate(len(char.encode()) for char in text)]
        return self._bytes[line]


class PositionMap:
    """Pass `end=True` for the exclusive end of a range, which belongs with the character before it."""

    def __init__(self, source: str, segments: list[Segment]) -> None:
        self.source, self.segments = source, segments
        self.text = "".join([segment[0] for segment in segments])

    @cached_property
    def source_lines(self) -> Lines:
        return Lines(self.source)

    @cached_property
    def text_lines(self) -> Lines:
        return Lines(self.text)

    @cached_property
    def starts(self) -> list[int]:
        return [0, *accumulate([len(segment[0]) for segment in self.segments[:-1]])]

    @cached_property
    def _copies(self) -> list[tuple[int, int, int]]:
        pairs = zip(self.segments, self.starts, strict=True)
        return sorted((start, end, at) for (_, start, end, is_copy), at in pairs if is_copy)

    def to_source(self, line: int, column: int, *, end: bool = False) -> Position:
        """Generated code maps to the start, or the end, of the Nola form that it stands for."""
        return self.source_lines.position(self.source_offset(self.text_lines.offset(line, column), end=end))

    def is_generated(self, line: int, column: int) -> bool:
        """Is the character at this place of the made text ours, and not the user's?"""
        return not self.segments[bisect_right(self.starts, self.text_lines.offset(line, column)) - 1][3]

    def source_offset(self, offset: int, *, end: bool = False) -> int:
        index = max(bisect_right(self.starts, offset - end) - 1, 0)
        _, start, stop, is_copy = self.segments[index]
        return min(start + offset - self.starts[index], stop) if is_copy else stop if end else start

    def source_span(self, start: int, end: int) -> tuple[int, int]:
        return self.source_offset(start), self.source_offset(end, end=True)

    def lowered_offset(self, offset: int, *, end: bool = False) -> int | None:
        """None where the source is not copied: in the words of a text, or on Nola's own keywords."""
        index = max(bisect_left(self._copies, (offset + 1 - end,)) - 1, 0)
        for start, stop, at in self._copies[index : index + 1]:
            if start <= offset <= stop:  # a cursor may stand just after the last character
                return at + offset - start
        return None
