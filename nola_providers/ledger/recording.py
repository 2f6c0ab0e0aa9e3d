"""`record`: pass each request on, and keep the conversation.

An attempt is written in one piece when it ends, so its lines stand together however many asks run at once, and its
last line can say how it ended. Only the ask as data and the reply are written: no header is ever seen here.
"""

from __future__ import annotations

import os
import time
from pathlib import Path

from nola_core.concurrency.io import IO
from nola_core.config.discovery import relative_to_config
from nola_core.models.fingerprint import Data
from nola_core.models.protocol import Model, Outcome, Provider, Reply, Request, respond
from nola_core.runs import run_id, share_run
from nola_core.values.messages import AssistantMessage
from nola_providers.ledger.entries import request_after, response_of
from nola_providers.ledger.masks import Mask, redact_response, without_secrets
from nola_providers.ledger.picking import Progress
from nola_providers.ledger.reading import VERSION
from nola_providers.ledger.sharing import append_recording
from nola_providers.ledger.volatile import GivenPatterns, compiled
from nola_providers.ledger.writing import prepare
from nola_providers.wrapping import Wrapper, identity, layers, members_of, misuse

LEDGERS: set[Path] = set()
"""Every path that this process has given to `record` or `cached`."""

_process_ids: dict[int, str] = {}


def record(model: Model, path: str | os.PathLike[str], redact: GivenPatterns = ()) -> Provider:
    """Ask `model`, and append each ask and its replies to the ledger at `path`, less what `redact` patterns match."""
    return Recorder("record", model, path, redact)


def ledger_path(maker: str, path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise misuse(f"{maker} was given a {type(path).__name__} as its path", 'pass one such as "nola.replay.jsonl"')
    return relative_to_config(path)


def innermost(model: Model) -> list[Model]:
    """The models that really answer, behind any wrappers and fallbacks."""
    model = layers(model)[-1]
    return [inner for member in members_of(model) for inner in innermost(member)] or [model]


class Recorder(Wrapper):
    def __init__(self, maker: str, model: Model, path: str | os.PathLike[str], redact: GivenPatterns = ()) -> None:
        super().__init__(maker, model)
        self.maker = maker
        self.path = ledger_path(maker, path)
        self.redact = compiled(redact, "redact")
        self.asked = identity(model)
        self._prepared = False
        LEDGERS.add(self.path)
        share_run()

    async def respond(self, request: Request, io: IO) -> Reply:
        pending = self._pending(request)
        return pending.add(request, await self._ask_live(request, io), {"asked": self.asked})

    def _pending(self, request: Request) -> PendingRecording:
        # Keyed by the ledger, so that members of a fallback that share one also share the recording.
        attempt, key = request.attempt, (PendingRecording, self.path, self.redact)
        pending: PendingRecording | None = attempt.state.get(key)
        if pending is None:
            pending = attempt.state[key] = PendingRecording(self, request, attempt.ask_state.setdefault(key, {}))
            attempt.on_end.append(pending.write)
        pending.advance(request)
        return pending

    async def _ask_live(self, request: Request, io: IO) -> Reply:
        if not self._prepared:
            prepare(self.path, private=self.maker == "cached")
            self._prepared = True
        return await respond(self.model, request, io)

    def __repr__(self) -> str:
        return f"{self.maker}({self.model!r}, {str(self.path)!r})"


class PendingRecording:
    """A recording whose attempt has not ended. It holds no reference to the attempt, which would make a cycle."""

    def __init__(self, recorder: Recorder, request: Request, responses: dict[int, tuple[Data, str]]) -> None:
        attempt = request.attempt
        self.progress = Progress(request, Mask(redact=recorder.redact))
        self.must_write = False
        """Whether it has anything that the ledger lacks."""
        self.is_known_failure = False
        """Whether its replies come from a recording that had failed too, so that there is nothing new to write."""
        self._path, self._caching = recorder.path, recorder.maker == "cached"
        self._responses = responses
        """Each turn's response and model. The attempts of an ask share it, as a retry goes on from earlier turns."""
        self._last_turn = 0
        self._source: Data = {}
        self._on_every_line = {"run": run_id(), "ask": f"{_process_id()}-{attempt.ask_id}", "attempt": attempt.number}
        self._on_first_line: Data = {"alias": attempt.model_name, **({"redacted": True} if recorder.redact else {})}

    @property
    def has_every_reply(self) -> bool:
        return self._last_turn == len(self.progress.positions)

    def advance(self, request: Request) -> None:
        known = len(self.progress.steps)
        self.progress.advance(request)
        for turn, (at, _) in enumerate(self.progress.steps[known:], known + 1):
            if turn not in self._responses:  # Another member of a fallback gave this reply, or a journal.
                reply = request.attempt.replies.get(at) or request.transcript[at]
                assert isinstance(reply, Reply | AssistantMessage)
                self._responses[turn] = self._response(reply, request), getattr(reply, "model", "unknown")
        for turn in range(len(self.progress.positions), len(self._responses) + 1):
            del self._responses[turn]  # An earlier attempt got further, and this one went back.
        self._last_turn = min(self._last_turn, len(self._responses))

    def add(self, request: Request, reply: Reply, source: Data, live: bool = True) -> Reply:
        """Keep this turn's reply, and return it. `source` goes on the first line."""
        self._last_turn = len(self.progress.positions)
        self._responses[self._last_turn] = self._response(reply, request), reply.model
        self._source = source
        self.must_write = self.must_write or live
        return reply

    def write(self, outcome: Outcome) -> None:
        # A cached answer that no longer validates is written again, as invalid, so that it is not served for ever.
        if not self._last_turn or not (self.must_write or (outcome == "invalid" and not self.is_known_failure)):
            return
        progress, ask = self.progress, self.progress.ask
        if "params" in ask:
            ask = {**ask, "params": without_secrets(ask["params"])}
        entries: list[Data] = [
            {
                "v": VERSION,
                "fingerprint": position.fingerprint,
                **({"order": position.order} if position.order else {}),
                "request": ask if turn == 1 else request_after(progress.steps[turn - 2][1]),
                "response": self._responses[turn][0],
                "model": self._responses[turn][1],
                **(self._on_first_line | self._source if turn == 1 else {}),
                **self._on_every_line,
                "turn": turn,
            }
            for turn, position in enumerate(progress.positions[: self._last_turn], 1)
        ]
        entries[-1]["end"] = outcome if self.has_every_reply else "failed"
        append_recording(self._path, entries, private=self._caching)

    def _response(self, reply: Reply | AssistantMessage, request: Request) -> Data:
        response, patterns = response_of(reply, resumable=self._caching), self.progress.mask.redact
        return redact_response(patterns, response, request) if patterns else response


def _process_id() -> str:
    """Tells apart the processes of one run, on any number of machines, and sorts by when each first recorded."""
    pid = os.getpid()
    if pid not in _process_ids:
        _process_ids.setdefault(pid, f"{time.time_ns() // 10**6:011x}{os.urandom(3).hex()}")
    return _process_ids[pid]
