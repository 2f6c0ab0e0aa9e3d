"""The one writer to standard output. It interleaves the program's bytes, our lines and a live area below both.

- The program's bytes are never changed. While it is partway through a line, such as a prompt, there is no live area.
- The cursor rests at the top left of the live area, so that erasing it is right even after the window is resized.
- A line is a list of spans, whose text is only ever text: no markup is read, and control characters are spelled out.
"""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterable

from rich.cells import cell_len, chop_cells
from rich.style import Style

from nola_cli.output import wants_colour
from nola_core.diagnostic import printable

Span = tuple[str, str]
"""A text, and its style in rich's words."""
Line = list[Span]

_PIPED_WIDTH = 240
_WIDEST = 120
_ERASE = b"\x1b[J\x1b[?25h"
_ESCAPE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")
_WORD = re.compile(r" *[^ ]+| +")
_ASCII = str.maketrans(dict(zip("╭╰├│→✓✗↻·━╌■…", [*"++||>*x~-#-#", "..."], strict=True)))


class Screen:
    def __init__(self) -> None:
        self._stream = sys.stdout
        self._stream.flush()
        self.terminal = self._stream.isatty()
        self.animated = self.terminal and os.name != "nt" and os.environ.get("TERM") != "dumb"
        self._colour = wants_colour(self._stream)
        self._unicode = self._stream.encoding.lower().startswith("utf")
        self._newline = "\r\n" if self.terminal else os.linesep
        self._pending: list[bytes] = []
        self._live = b""
        self._open_line = b""
        self._broke_line = False
        self.measure()

    def measure(self) -> None:
        columns, self.height = shutil.get_terminal_size()
        self.width = max(min(columns, _WIDEST), 20) if self.terminal else _PIPED_WIDTH

    def relay(self, data: bytes) -> None:
        """Pass on what the program wrote."""
        if self._broke_line:  # We have already ended that line for it.
            data = data[2:] if data.startswith(b"\r\n") else data.removeprefix(b"\n")
            self._broke_line = False
        self._erase()
        self._pending.append(data)
        _, newline, rest = data.rpartition(b"\n")
        self._open_line = (rest if newline else self._open_line + rest)[-4096:]

    def print(self, lines: Iterable[Line]) -> None:
        self._erase()
        if self._mid_line():
            self._pending.append(self._newline.encode())
            self._open_line, self._broke_line = b"", True
        self._pending.append(self._encode("".join([self._render(line) + self._newline for line in lines])))

    def show_live(self, lines: list[Line]) -> None:
        live = b""
        if lines and self.animated and not self._mid_line():
            rows = [self._render(clip(line, self.width - 1)) for line in lines[: max(self.height - 2, 1)]]
            up = f"\x1b[{len(rows) - 1}A" if len(rows) > 1 else ""
            live = self._encode("\x1b[?25l" + "\r\n".join(rows) + f"\r{up}")
        if live != self._live:
            self._erase()
            self._live = live
            self._pending.append(live)

    def flush(self) -> None:
        if self._pending:
            data, self._pending = b"".join(self._pending), []
            self._stream.buffer.write(data)
            self._stream.buffer.flush()

    def abandon(self) -> None:
        """Give the cursor back, if the terminal is still there."""
        if self.animated:
            with contextlib.suppress(OSError):
                os.write(self._stream.fileno(), _ERASE)

    def _erase(self) -> None:
        if self._live:
            self._pending.append(_ERASE)
            self._live = b""

    def _mid_line(self) -> bool:
        return bool(self._open_line and _ESCAPE.sub(b"", self._open_line))

    def _render(self, line: Line) -> str:
        if self._colour:
            return "".join([Style.parse(style).render(text) if style else text for text, style in line])
        return "".join([text for text, _ in line]).rstrip()

    def _encode(self, text: str) -> bytes:
        return (text if self._unicode else text.translate(_ASCII)).encode(self._stream.encoding, "replace")


def safe(text: str) -> str:
    """Untrusted text as it can stand on one line."""
    return text if text.isprintable() else printable(text).replace("\t", "    ").replace("\n", "\\n")


def width_of(line: Line) -> int:
    return sum([cell_len(text) for text, _ in line])


def clip(line: Line, width: int) -> Line:
    if width_of(line) <= width:
        return line
    kept: Line = []
    room = width - 1
    for text, style in line:
        if cell_len(text) > room:
            return [*kept, (_head(text, room).rstrip() + "…", style)]
        kept.append((text, style))
        room -= cell_len(text)
    return kept


def wrap(line: Line, width: int, rows: int | None = None) -> list[Line]:
    """Break between words, and within one only if it is longer than a row. Past `rows`, the last row ends in `…`."""
    if width_of(line) <= width:
        return [line]
    wrapped: list[Line] = [[]]
    room = width
    for text, style in line:
        short = len(text) <= width // 2 and cell_len(text) <= width // 2  # Such as a tool list, which stays whole.
        for word in [text] if short else (found[0] for found in _WORD.finditer(text)):
            while cell_len(word[: room * 4 + 1]) > room:
                if cell_len(word[: width * 4].lstrip(" ")) > width or room == width:
                    wrapped[-1].append((head := _head(word, room), style))
                    word = word[len(head) :]
                if len(wrapped) == rows:
                    return [*wrapped[:-1], clip([*wrapped[-1], (f"{word[:width]}{' ' * width}", style)], width)]
                wrapped.append([])
                word, room = word.lstrip(" "), width
            row = wrapped[-1]
            row.append((row.pop()[0] + word if row and row[-1][1] == style else word, style))
            room -= cell_len(word)
    return wrapped


def _head(text: str, width: int) -> str:
    head = chop_cells(text[: width * 4], width)[0] if width > 0 and text else ""
    return head if cell_len(head) <= width else ""
