"""Between offsets into a text and the editor's positions, which count UTF-16 units unless it asked for others.

pygls has its own, but ends lines at a form feed or U+2028 too, which no editor does.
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
        return types.Range(self._position(lines, start), self._position(lines, end))

    def _position(self, lines: Lines, offset: int) -> types.Position:
        line = lines.position(offset).line
        before = lines.text[lines.starts[line - 1] : offset]
        return types.Position(line - 1, len(before.encode(self._codec, "replace")) // self._size)
