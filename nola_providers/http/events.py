"""Reading a streamed reply, as server-sent events or as lines of JSON, from bytes that may be cut anywhere. No I/O.

Only whole lines are decoded, so a character is never split. Noise is skipped, but an event that looks like a JSON
object and is none is a fault: skipping it would drop a piece of the answer unnoticed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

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
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
            if not self._started:
                lines[0], self._started = lines[0].removeprefix(b"\xef\xbb\xbf"), True
        self._line += rest
        for line in lines:
            self._lines_since_event += 1
            if self._lines_since_event > faults.MAX_LINES_WITHOUT_EVENT:
                raise faults.no_events()
            if self._json_lines and line.lstrip().startswith(b"{"):
                self._data += line
                line = b""  # Each such line is a whole event.
            if line.startswith(b"data:"):
                self._data += line[5:] + b"\n"
            elif not line:
                if (self._data or self._is_error) and (event := self._dispatch()) is not None:
                    yield event
            elif line.startswith(b"event:"):
                self._is_error = line[6:].strip() == b"error"
            elif line.startswith(b"error:"):  # llama.cpp's own field.
                self._is_error, self._data = True, bytearray(line[6:])
            elif not line.startswith(_NOISE):
                self._stray += line + b"\n"
        if len(self._line) + len(self._data) + len(self._stray) > faults.MAX_REPLY:
            raise faults.too_large(faults.MAX_REPLY)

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
        if text.startswith("{"):
            try:
                event = cast("dict[str, Any]", jsontext.loads(text))
            except ValueError:
                raise HttpFault("sent a broken event", text, status=self._status) from None
            self._any_event, self._lines_since_event = True, 0
            if isinstance(inner := event.get("response"), dict) and faults.is_error(inner):
                event = inner  # The Responses format's `response.failed`.
        elif text == "[DONE]":
            event = {"type": text}  # Chat Completions' end marker.
        if is_error or (event and faults.is_error(event)):
            raise faults.reported(self._status, self._header, event or {}, text)
        return event
