"""`record`: pass each request on, and keep the conversation.

An attempt is written in one piece when it ends, so its lines stand together however many asks run at once, and its
last line can say how it ended. Only the ask as data and the reply are written: no key or header is ever seen here.
"""

from __future__ import annotations

import os
import time
from pathlib import Path

from nola_core import jsontext
from nola_core.concurrency.io import IO
from nola_core.config.discovery import relative_to_config
from nola_core.models.fingerprint import Data
from nola_core.models.protocol import Model, Outcome, Provider, Reply, Request, respond
from nola_core.runs import run_id, share_run
from nola_core.values.messages import AssistantMessage, Message
from nola_providers.ledger.entries import request_after, response_of
from nola_providers.ledger.picking import Trail
from nola_providers.ledger.reading import VERSION
from nola_providers.ledger.writing import append, prepare
from nola_providers.wrapping import Wrapper, identity, misuse

LEDGERS: set[Path] = set()
"""Every path that this process has given to `record` or `cached`."""

_processes: dict[int, str] = {}


def record(model: Model, path: str | os.PathLike[str]) -> Provider:
    """Ask `model`, and append each ask and its replies to the ledger at `path`."""
    return Recorder("record", model, path)


def ledger_path(maker: str, path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise misuse(f"{maker} was given a {type(path).__name__} as its path", 'pass one such as "nola.replay.jsonl"')
    return relative_to_config(path)


class Recorder(Wrapper):
    def __init__(self, maker: str, model: Model, path: str | os.PathLike[str]) -> None:
        super().__init__(maker, model)
        self.maker = maker
        self.path = ledger_path(maker, path)
        self.asked = identity(model)
        self._prepared = False
        LEDGERS.add(self.path)
        share_run()

    async def respond(self, request: Request, io: IO) -> Reply:
        return await self._ask_live(self._take(request), request, io)

    def _take(self, request: Request) -> Take:
        # Keyed by the ledger, so that members of a fallback that share one also share the recording.
        key = Take, self.path
        take: Take | None = request.attempt.state.get(key)
        if take is None:
            take = request.attempt.state[key] = Take(self, request)
            request.attempt.on_end.append(take.end)
        take.transcript = request.transcript
        take.trail.advance(request)
        return take

    async def _ask_live(self, take: Take, request: Request, io: IO) -> Reply:
        if not self._prepared:
            prepare(self.path)
            self._prepared = True
        reply = await respond(self.model, request, io)
        take.keep(self, reply, live=True)
        return reply

    def __repr__(self) -> str:
        return f"{self.maker}({self.model!r}, {str(self.path)!r})"


class Take:
    """A recording in the making. It holds no reference to its attempt, so that both go as soon as the ask does."""

    def __init__(self, recorder: Recorder, request: Request) -> None:
        attempt = request.attempt
        self.path = recorder.path
        self.trail = Trail(request)
        self.transcript: tuple[Message, ...] = ()
        self._replies: dict[int, tuple[Data, str]] = {}
        self._live = False
        self._ties: Data = {"run": run_id(), "ask": f"{_process()}-{attempt.ask_id}", "attempt": attempt.number}
        self._source: Data = {"alias": attempt.model_name}

    def keep(self, recorder: Recorder, reply: Reply, live: bool) -> None:
        caching = recorder.maker == "cached"
        self._replies[len(self.trail.routes)] = response_of(reply, resumable=caching), reply.model
        self._source.update({"asked": recorder.asked, **({"cached": True} if caching else {})})
        self._live = self._live or live

    def end(self, outcome: Outcome) -> None:
        # A cached answer that no longer validates is written again, as invalid, so that it is not served for ever.
        if not self._replies or not (self._live or outcome == "invalid"):
            return
        trail, last = self.trail, max(self._replies)
        lines = []
        for turn, route in enumerate(trail.routes[:last], 1):
            response, model = self._replies.get(turn) or (self._overheard(turn), "unknown")
            entry = {
                "v": VERSION,
                "fingerprint": route.fingerprint,
                "request": trail.ask if turn == 1 else request_after(trail.steps[turn - 2][1]),
                "response": response,
                "model": model,
                **(self._source if turn == 1 else {}),
                **self._ties,
                "turn": turn,
            }
            if turn == last:
                entry["end"] = outcome if last == len(trail.routes) else "failed"
            lines.append(jsontext.dumps(entry) + "\n")
        append(self.path, "".join(lines).encode("utf-8"))

    def _overheard(self, turn: int) -> Data:
        """A reply that another member of a fallback gave before this one took over."""
        message = self.transcript[self.trail.steps[turn - 1][0]]
        assert isinstance(message, AssistantMessage)
        return response_of(message)


def _process() -> str:
    """Tells apart the processes of one run, on any number of machines, and sorts by when each first recorded."""
    pid = os.getpid()
    if pid not in _processes:
        _processes.setdefault(pid, f"{time.time_ns() // 10**6:011x}{os.urandom(3).hex()}")
    return _processes[pid]
