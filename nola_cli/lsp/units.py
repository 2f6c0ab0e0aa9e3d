"""Converts between offsets into a text and the editor's positions, which count UTF-16 units by default.

pygls has a converter, but it ends lines at a form feed or U+2028 too, which no editor does.
"""

from lsprotocol import types

from nola_core.compiler.positions import Lines

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Units:
    def __init__(self, encoding: str | None) -> None:
        self._codec, self._size = _CODECS[encoding or "utf-16"]

    def offset(self, lines: Lines, position: types.Position) -> int:
        if position.line + 1 >= len(lines.starts):
            return len(lines.text)
        before = lines.line(position.line + 1).encode(self._codec, "replace")[: position.character * self._size]
        return lines.starts[position.line] + len(before.decode(self._codec, "ignore"))

    def range(self, lines: Lines, start: int, end: int) -> types.Range:
        return types.Range(self.position(lines, start), self.position(lines, end))

    def position(self, lines: Lines, offset: int) -> types.Position:
        line = lines.position(offset).line
        return types.Position(line - 1, self.length(lines.text[lines.starts[line - 1] : offset]))

    def length(self, text: str) -> int:
        return len(text.encode(self._codec, "replace")) // self._size
