"""Passing a streamed reply on to the stream's reader."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from nola_core.models.protocol import Reply
from nola_core.observe.events import Kind
from nola_core.schema.answers import Answer


class Relay:
    """Turns one reply's pieces of text into `text` and `partial` events.

    A partial value costs a parse of all the text so far. Past a short length it is made only each time the text has
    grown by a twentieth, so the total work stays in proportion to the answer.
    """

    def __init__(self, answer: Answer, emit: Callable[[Kind, Any], Awaitable[None]]) -> None:
        self._answer, self._emit = answer, emit
        self._clear()

    def _clear(self) -> None:
        self._pieces: list[str] = []
        self._length = self._parsed = 0
        self._partial: Any = None

    async def __call__(self, piece: str | None) -> None:
        if piece is None and self._length:
            self._clear()
            await self._emit("reset", None)
        elif piece:
            self._length += len(piece)
            await self._emit("text", piece)
            if self._answer.schema is not None:
                self._pieces.append(piece)
                if self._length < 2000 or self._length > self._parsed * 1.05:
                    await self._send_partial()

    async def finish(self, reply: Reply) -> None:
        if not self._length and reply.stop != "refusal":
            await self(reply.text)
        if self._pieces and self._parsed < self._length:
            await self._send_partial()

    async def _send_partial(self) -> None:
        self._pieces, self._parsed = ["".join(self._pieces)], self._length
        partial = self._answer.partial(self._pieces[0])
        if partial is not None and partial != self._partial:
            self._partial = partial
            await self._emit("partial", partial)
