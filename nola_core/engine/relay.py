"""Passing a streamed reply on to the stream's reader."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from nola_core.models.protocol import Reply
from nola_core.observe.events import Kind
from nola_core.schema.answers import Answer
from nola_core.schema.reasoning import CLOSE, OPEN, without_reasoning


class Relay:
    """Turns one reply's pieces of text into `text` and `partial` events, with no reasoning in them.

    Reasoning that opens with its tag is held back. Reasoning that has only a closing tag is known for what it is only
    afterwards, and a `reset` takes it back.

    A partial value costs a parse of all the text so far. Past a short length it is made only each time the text has
    grown by a twentieth, so the total work stays in proportion to the answer.
    """

    def __init__(self, answer: Answer, emit: Callable[[Kind, Any], Awaitable[None]]) -> None:
        self._answer, self._emit = answer, emit
        self._start_reply()
        self._start_text()

    def _start_reply(self) -> None:
        self._received: list[str] = []
        self._tail = ""
        self._thinking = False
        self._settled = False
        """Whether the first closing tag has been judged. No later one counts."""

    def _start_text(self) -> None:
        self._sent: list[str] = []
        self._length = self._parsed = 0
        self._partial: Any = None

    async def __call__(self, piece: str | None) -> None:
        if piece is None:
            self._start_reply()
            await self._take_back()
        elif piece:
            await self._receive(piece)

    async def finish(self, reply: Reply) -> None:
        if not self._received and reply.stop != "refusal":
            await self(reply.text)
        await self._catch_up()
        if self._answer.schema is not None and self._parsed < self._length:
            await self._send_partial()

    async def _receive(self, piece: str) -> None:
        self._received.append(piece)
        if self._settled:
            await self._send(piece if self._length else piece.lstrip())
            return
        recent = self._tail + piece
        self._tail = recent[-len(CLOSE) - 2 :]
        if CLOSE in recent[:-2]:  # What follows the tag helps to tell whether it ends reasoning.
            self._settled = True
            await self._catch_up()
        elif self._length:
            await self._send(piece)
        elif not self._thinking and not piece.isspace():
            start = "".join(self._received).lstrip()
            self._thinking = start.startswith(OPEN)
            if not self._thinking and not OPEN.startswith(start):
                await self._send("".join(self._received))

    async def _catch_up(self) -> None:
        """Make what the reader has equal to the reply so far, less its reasoning."""
        text = without_reasoning("".join(self._received))
        if not text.startswith("".join(self._sent)):
            await self._take_back()
        await self._send(text[self._length :])

    async def _take_back(self) -> None:
        if self._length:
            self._start_text()
            await self._emit("reset", None)

    async def _send(self, piece: str) -> None:
        if piece:
            self._sent.append(piece)
            self._length += len(piece)
            await self._emit("text", piece)
            if self._answer.schema is not None and (self._length < 2000 or self._length > self._parsed * 1.05):
                await self._send_partial()

    async def _send_partial(self) -> None:
        self._sent, self._parsed = ["".join(self._sent)], self._length
        partial = self._answer.partial(self._sent[0])
        if partial is not None and partial != self._partial:
            self._partial = partial
            await self._emit("partial", partial)
