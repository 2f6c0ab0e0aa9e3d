"""Which recording answers a request. `replay`, `cached` and `prune` all go by these rules.

A route says where a conversation stands. An ask keeps to its recording for as long as their routes agree. If a tool's
result takes it elsewhere, it may cross to another recording that has had the very same conversation so far.
"""

from __future__ import annotations

import itertools
from bisect import insort
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from nola_core.models.fingerprint import Data, digest, first_mark, next_mark, opening, steps
from nola_core.models.protocol import Attempt, Request
from nola_providers.ledger.entries import steps_of
from nola_providers.ledger.reading import Entry, Recording

Mask = Callable[[Any], Any]


class Position(NamedTuple):
    fingerprint: str
    turn: int = 1
    rejected: str = ""
    """A digest of the answers that were rejected on the way, which the fingerprint leaves out."""

    def after(self, step: Data, fingerprint: str = "") -> Position:
        rejected = self.rejected if "calls" in step else digest([self.rejected, self.turn, step])
        return Position(fingerprint or next_mark(self.fingerprint, step), self.turn + 1, rejected)


def routes_of(entries: Sequence[Entry], mask: Mask | None = None) -> list[Position]:
    """The route to each turn of a recording."""
    routes = [Position(first_mark(mask(entries[0]["request"])) if mask else entries[0]["fingerprint"])]
    for entry, step in zip(entries[1:], steps_of(entries), strict=True):
        routes.append(routes[-1].after(mask(step)) if mask else routes[-1].after(step, entry["fingerprint"]))
    return routes


class Trail:
    """One attempt as it goes, and the recording that it follows. Each turn costs only what that turn added."""

    def __init__(self, request: Request, mask: Mask | None = None) -> None:
        self.ask, self._seen = opening(request)
        self._mask = mask
        self.routes = [Position(first_mark(mask(self.ask) if mask else self.ask))]
        self.steps: list[tuple[int, Data]] = []
        self.recording: Recording | None = None
        self._entries: Sequence[Entry] = ()
        self._recorded: Sequence[Position] = ()

    def advance(self, request: Request) -> Position:
        if len(request.transcript) > self._seen:
            for at, step in steps(request.transcript, self._seen):
                self.steps.append((at, step))
                self.routes.append(self.routes[-1].after(self._mask(step) if self._mask else step))
            self._seen = len(request.transcript)
        return self.routes[-1]

    def follow(self, recording: Recording, entries: Sequence[Entry]) -> None:
        self.recording, self._entries, self._recorded = recording, entries, routes_of(entries, self._mask)

    def entry(self) -> Entry | None:
        """What the followed recording has for this turn, if it came the same way."""
        turn = len(self.routes) - 1
        return self._entries[turn] if turn < len(self._recorded) and self._recorded[turn] == self.routes[-1] else None


class Pool:
    """The recordings of one request that count: those of the newest run in which it finished.

    While it has never finished, the newest run's count, so that a refusal or a tool's failure can be replayed too.
    """

    def __init__(self, recordings: Iterable[Recording] = (), only_answers: bool = False) -> None:
        self.rank = False, ""
        self.recordings: list[Recording] = []
        self._only_answers = only_answers
        for recording in recordings:
            self.admit(recording)

    def admit(self, recording: Recording) -> None:
        rank = recording.finished, recording.run
        if rank > self.rank:
            self.rank, self.recordings = rank, []
        if rank == self.rank and (recording.end == "answered" or not self._only_answers):
            insort(self.recordings, recording, key=_start_order)

    def asks(self) -> list[list[Recording]]:
        """The attempts of each ask."""
        grouped = itertools.groupby(self.recordings, lambda recording: recording.ask or recording.offset)
        return [list(attempts) for _, attempts in grouped]


def in_turn(attempt: Attempt, key: Hashable, choices: int) -> int:
    """Equal asks take their recordings one after another, and start over."""
    if choices == 1:
        return 0
    turn: int = next(attempt.session.setdefault(key, itertools.count()))
    return turn % choices


def cache_routes(recording: Recording, entries: Sequence[Entry]) -> list[Position]:
    """Where `cached` can take up a recording. Its own it can join at any turn, whichever run made them."""
    if not recording.finished:
        return []
    return routes_of(entries) if entries[0].get("cached") else [Position(recording.fingerprint)]


def _start_order(recording: Recording) -> tuple[str, int, str, int]:
    process, _, number = recording.ask.rpartition("-")
    return process, len(number), number, recording.attempt
