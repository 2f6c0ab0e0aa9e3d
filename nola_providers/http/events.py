"""Reading a streamed reply, as server-sent events or as lines of JSON, from bytes that may be cut anywhere. No I/O.

Only whole lines are decoded, so a character is never split. Noise is skipped, but an event that looks like a JSON
object and is none is a fault: skipping it would drop a piece of the answer unnoticed.
"""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any

from nola_core import jsontext
from nola_providers.http import faults
from nola_providers.http.faults import Header, HttpFault

_NOISE = (b":", b"id:", b"retry:")


class EventReader:
    def __init__(self, status: int, header: Header, json_lines: bool) -> None:
        self._status, self._header, self._json_lines = status, header, json_lines
        self._line = bytearray()
        self._data = bytearray()
        self._stray = bytearray()  # Lines that are no SSE field: a reply that was not streamed, or Gemini's error.
        self._is_error = False
        self._after_cr = False
        self._started = False
        self._any_event = False
        self._size = 0
        self._lines_since_event = 0

    def feed(self, chunk: bytes) -> Iterator[dict[str, Any]]:
        """The events that this chunk completes."""
        self._size += len(chunk)
        if self._size > faults.MAX_STREAM:
            raise faults.too_large(faults.MAX_STREAM)
        lines = self._whole_lines(chunk)
        if self._json_lines:
            lines = [part for line in lines for part in _as_event(line)]
        self._lines_since_event += len(lines)
        for line in lines:
            if not line:
                if (self._data or self._is_error) and (event := self._dispatch()) is not None:
                    yield event
            elif line[:5] == b"data:":
                self._data += line[5:] + b"\n"
            elif line.startswith(b"event:"):
                self._is_error = line[6:].strip() == b"error"
            elif line.startswith(b"error:"):  # llama.cpp's own field.
                self._is_error, self._data = True, bytearray(line[6:])
            elif not line.startswith(_NOISE):
                self._stray += line + b"\n"
        if len(self._line) + len(self._data) + len(self._stray) > faults.MAX_REPLY:
            raise faults.too_large(faults.MAX_REPLY)
        if self._lines_since_event > faults.MAX_LINES_WITHOUT_EVENT:
            raise faults.no_events()

    def _whole_lines(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk ends. What follows the last of them is kept for the next chunk."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        last = chunk[-1:]
        self._after_cr = last == b"\r"
        lines = chunk.splitlines()
        rest = b"" if last in (b"\n", b"\r", b"") else lines.pop()
        if lines and (self._line or not self._started):
            lines[0] = b"".join((self._line, lines[0])).removeprefix(b"" if self._started else BOM_UTF8)
            self._line.clear()
            self._started = True
        self._line += rest
        return lines

    def flush(self) -> Iterator[dict[str, Any]]:
        """The last event, if the body ended without the blank line after it."""
        return self.feed(b"\n\n\n")

    def plain_reply(self) -> dict[str, Any] | None:
        """After `flush`: the reply, if the server sent one JSON object and no events."""
        stray = bytes(self._stray).strip()
        if stray and self._json_lines:
            raise HttpFault(
                "sent a line that is not a JSON object", stray.decode("utf-8", "replace"), status=self._status
            )
        if stray.startswith(b"{") or (stray and not self._any_event):
            reply = faults.read_object(self._status, self._header, stray)
            return None if self._any_event else reply
        return None

    def _dispatch(self) -> dict[str, Any] | None:
        text, is_error = self._data.decode("utf-8", "replace").strip(), self._is_error
        self._data.clear()
        self._is_error = False
        event: dict[str, Any] | None = None
        if text[:1] == "{":
            try:
                event = jsontext.loads(text)
            except ValueError:
                raise HttpFault("sent a broken event", text, status=self._status) from None
            self._any_event, self._lines_since_event = True, 0
        elif text == "[DONE]":
            event = {"type": text}  # Chat Completions' end marker.
        if is_error or '"error"' in text:
            self._check_for_error(event or {}, text, is_error)
        return event

    def _check_for_error(self, event: dict[str, Any], text: str, is_error: bool) -> None:
        if isinstance(inner := event.get("response"), dict) and faults.is_error(inner):
            event = inner  # The Responses format's `response.failed`.
        if is_error or faults.is_error(event):
            raise faults.reported(self._status, self._header, event, text)


def _as_event(line: bytes) -> tuple[bytes, ...]:
    """A line of JSON, as the lines of a server-sent event."""
    return (b"data:" + line, b"") if line.lstrip().startswith(b"{") else (line,)
