"""Which recording answers a request. `replay`, `cached` and `prune` all go by these rules.

An attempt follows one recording for as long as both are at the same `Position` on each turn. If a tool's result takes
it elsewhere, it may switch to another recording that has had the very same turns so far.
"""

from __future__ import annotations

import itertools
from bisect import insort
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from nola_core.models.fingerprint import (
    Data,
    digest,
    first_fingerprint,
    first_order,
    next_fingerprint,
    next_order,
    opening,
    steps,
)
from nola_core.models.protocol import Attempt, Request
from nola_providers.ledger.entries import steps_of
from nola_providers.ledger.masks import Mask, unnumbered
from nola_providers.ledger.reading import Entry, Recording, order_of


class Position(NamedTuple):
    """Digests of all that an attempt has sent up to one turn."""

    fingerprint: str
    turn: int = 1
    rejected: str = ""
    """A digest of the answers that were rejected so far, which the fingerprint leaves out."""
    order: str | None = None
    """A digest of the order of fields and keys, which it leaves out too. None matches any order."""

    def after(self, step: Data, fingerprint: str, order: str | None) -> Position:
        rejected = self.rejected if "calls" in step else digest([self.rejected, self.turn, unnumbered(step["answer"])])
        return Position(fingerprint, self.turn + 1, rejected, order)

    def in_any_order(self) -> Position:
        return Position(self.fingerprint, self.turn, self.rejected)

    def is_among(self, recorded: Sequence[Position]) -> bool:
        """Whether a recording with these positions passed through this one."""
        return self.turn <= len(recorded) and recorded[self.turn - 1] in (self, self.in_any_order())


def positions_of(entries: Sequence[Entry], mask: Mask | None = None, first: str = "") -> list[Position]:
    """The position at each turn of a recording.

    `volatile` changes the fingerprints, so under it they are worked out anew, starting from `first`.
    """
    positions = [Position(first or entries[0]["fingerprint"], order=order_of(entries[0]))]
    for entry, step in zip(entries[1:], steps_of(entries), strict=True):
        last, fingerprint = positions[-1], entry["fingerprint"]
        if mask is not None and mask.volatile:
            fingerprint = next_fingerprint(last.fingerprint, mask.apply(step))
        positions.append(last.after(step, fingerprint, order_of(entry)))
    return positions


class Progress:
    """How far an attempt has come, and the recording that it follows. Each turn costs only what that turn added."""

    def __init__(self, request: Request, mask: Mask) -> None:
        ask, self._messages_seen = opening(request)
        self.mask = mask
        self.ask = mask.apply(ask)
        self.positions = [Position(first_fingerprint(self.ask), order=first_order(ask, request.schema))]
        self.steps: list[tuple[int, Data]] = []
        """Each step so far, masked, with the index of its reply in the transcript."""
        self.recording: Recording | None = None
        self._entries: Sequence[Entry] = ()
        self._recorded: Sequence[Position] = ()

    def advance(self, request: Request) -> None:
        for at, step in steps(request.transcript, self._messages_seen):
            last, masked = self.positions[-1], self.mask.apply(step)
            self.steps.append((at, masked))
            order = next_order(last.order or "", step.get("results", []))
            self.positions.append(last.after(masked, next_fingerprint(last.fingerprint, masked), order))
        self._messages_seen = len(request.transcript)

    def follow(self, recording: Recording, entries: Sequence[Entry]) -> None:
        self.recording, self._entries = recording, entries
        self._recorded = positions_of(entries, self.mask, self.positions[0].fingerprint)

    def entry(self) -> Entry | None:
        """What the followed recording has for this turn, if it came the same way."""
        return self._entries[len(self.steps)] if self.positions[-1].is_among(self._recorded) else None

    def next_entry(self) -> Entry | None:
        turn = len(self.positions)
        return self._entries[turn] if turn < len(self._entries) else None


class NewestRun:
    """Of the recordings of one request, those of the newest run in which it finished, in the order they began.

    If it has never finished, the newest run counts, so that a refusal or a tool's failure can be replayed too.
    """

    def __init__(self, only_answers: bool) -> None:
        self.rank = False, ""
        self.recordings: list[Recording] = []
        self._only_answers = only_answers

    def add(self, recording: Recording) -> None:
        rank = recording.finished, recording.run
        if rank > self.rank:
            self.rank, self.recordings = rank, []
        if rank == self.rank and (recording.end == "answered" or not self._only_answers):
            insort(self.recordings, recording, key=_start_order)


class Candidates:
    """The recordings of one request, by their order of fields and keys.

    Those of version 1 have no order. They answer for any, until the request is recorded again.
    """

    def __init__(self, only_answers: bool = False) -> None:
        self._by_order: dict[str | None, NewestRun] = {}
        self._only_answers = only_answers

    def add(self, recording: Recording, order: str | None) -> None:
        self._by_order.setdefault(order, NewestRun(self._only_answers)).add(recording)

    def matching(self, order: str | None) -> list[Recording]:
        run = self._by_order.get(None if self._version_1_is_newest() else order)
        return run.recordings if run else []

    def all_in_use(self) -> list[Recording]:
        orders = [order for order in self._by_order if order is not None or self._version_1_is_newest()]
        return [recording for order in orders for recording in self._by_order[order].recordings]

    def _version_1_is_newest(self) -> bool:
        old = self._by_order.get(None)
        return old is not None and all(old.rank > run.rank for run in self._by_order.values() if run is not old)


def replayable(recordings: Iterable[Recording], order: str | None) -> list[Recording]:
    """What `replay` gives in turn, of the recordings that have one fingerprint.

    `cached` adds further samples run after run, so those count from any run, until `record` replaces the first.
    """
    samples: defaultdict[int, Candidates] = defaultdict(Candidates)
    for recording in recordings:
        samples[recording.sample].add(recording, recording.order)
    first = samples.pop(0, Candidates()).matching(order)
    if any(not recording.by_cached for recording in first):
        return first
    return [*first, *(recording for number in sorted(samples) for recording in samples[number].matching(order))]


def by_ask(recordings: Iterable[Recording]) -> list[list[Recording]]:
    """The attempts of each ask."""
    grouped = itertools.groupby(recordings, lambda recording: (recording.run, recording.ask or recording.offset))
    return [list(attempts) for _, attempts in grouped]


def may_take_more_attempts(recording: Recording, attempt: Attempt) -> bool:
    """Whether an attempt that fails on this recording should go on with it.

    A retry's recording begins with the turns of the attempts before it. Together they may have more corrections or
    turns than one attempt is allowed.
    """
    if recording.attempt <= attempt.number or recording.end != "answered":
        return False
    return any("results" in entry["request"] for entry in recording.entries())


def in_turn(attempt: Attempt, key: Hashable, choices: int) -> int:
    """Equal asks take their recordings one after another, and start over."""
    if choices == 1:
        return 0
    turn: int = next(attempt.session.setdefault(key, itertools.count()))
    return turn % choices


def cache_positions(recording: Recording, entries: Sequence[Entry], with_failures: bool) -> list[Position]:
    """Where `cached` can begin to follow a recording: at any turn of its own, and at the first of others."""
    if not (recording.finished or with_failures) or entries[0].get("redacted"):
        return []
    return positions_of(entries if recording.by_cached else entries[:1])


def _start_order(recording: Recording) -> tuple[str, int, str, int]:
    process, _, number = recording.ask.rpartition("-")
    return process, len(number), number, recording.attempt
