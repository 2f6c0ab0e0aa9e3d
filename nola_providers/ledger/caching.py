"""`cached`: replay a hit, and record a miss.

It serves only recordings that the same model brought to a valid answer. A job may have millions, so they stay on
disk, and memory holds 16 bytes for each.
"""

from __future__ import annotations

import os
from typing import BinaryIO, NamedTuple

from nola_core.concurrency.io import IO
from nola_core.errors import ReplayMiss
from nola_core.models.protocol import Attempt, Model, Outcome, Provider, Reply, Request
from nola_providers.ledger.entries import reply_of
from nola_providers.ledger.indexing import CompactTable, LedgerIndex, index_of
from nola_providers.ledger.picking import (
    Candidates,
    Position,
    Progress,
    cache_positions,
    in_turn,
    may_take_more_attempts,
)
from nola_providers.ledger.reading import Entry, Recording, order_of, scan, unreadable
from nola_providers.ledger.recording import PendingRecording, Recorder
from nola_providers.ledger.samples import REPEAT, SampleNumbers, counted_within


def cached(model: Model, path: str | os.PathLike[str]) -> Provider:
    """Answer from the ledger at `path` where `model` has answered the same ask before. Else ask it, and record that."""
    return Cached(model, path)


class _Sample(NamedTuple):
    asked: str
    """The model's identity, and which repeat this is."""
    number: int
    is_counted: bool
    """False for the first attempt of an ask on its own, for which any recording will do."""


class Cached(Recorder):
    def __init__(
        self, model: Model, path: str | os.PathLike[str], *, miss_hint: str | None = None, keep_failures: bool = False
    ) -> None:
        """With a `miss_hint`, nothing is sent or written, and a miss raises ReplayMiss with that hint.

        `keep_failures` also serves replies that were invalid, refused or cut off, as an evaluation scores those too.
        """
        super().__init__("cached", model, path)
        self._miss_hint, self._keep_failures = miss_hint, keep_failures

    async def respond(self, request: Request, io: IO) -> Reply:
        pending = self._pending(request)
        sample = self._sample(request, pending)
        source = {"asked": sample.asked, "cached": True, **({"sample": sample.number} if sample.number else {})}
        entry = pending.progress.entry() or self._find(pending.progress, sample, request.attempt)
        if entry is not None:
            reply = reply_of(entry["response"], entry["model"])
            followed = pending.progress.recording
            pending.is_known_failure = followed is not None and followed.end != "answered"
            return reply if self._miss_hint is not None else pending.add(request, reply, source, live=False)
        if self._miss_hint is not None:
            raise ReplayMiss(
                f"the ledger {self.path} has no answer of {sample.asked} to this ask", hint=self._miss_hint
            )
        return pending.add(request, await self._ask_live(request, io), source)

    def _sample(self, request: Request, pending: PendingRecording) -> _Sample:
        attempt = request.attempt
        sample: _Sample | None = attempt.state.get(self)
        if sample is not None:
            return sample
        if unfinished := attempt.ask_state.pop(self, None):
            # The attempt before this one may have written the recording as invalid, so this one writes it again.
            sample, recording = unfinished
            pending.progress.follow(recording, recording.entries())
            pending.must_write = True
        else:
            sample = self._next_sample(request, pending)
        attempt.state[self] = sample

        def end(outcome: Outcome) -> None:
            followed = pending.progress.recording
            if outcome != "answered" and followed and may_take_more_attempts(followed, attempt):
                attempt.ask_state[self] = sample, followed

        attempt.on_end.append(end)
        return sample

    def _next_sample(self, request: Request, pending: PendingRecording) -> _Sample:
        attempt = request.attempt
        repeat = (attempt.intent_state or {}).get(REPEAT)
        asked = f"{self.asked} (repeat {repeat})" if repeat else self.asked
        notes = counted_within(request, self.model)
        numbers: SampleNumbers = notes.get(SampleNumbers) or notes.setdefault(SampleNumbers, SampleNumbers())
        key = hash((self.path, asked, pending.progress.positions[0]))
        number = numbers.take(key)

        def end(outcome: Outcome) -> None:
            # A live attempt that failed leaves no answer, so the next one takes its number, and a rerun finds that.
            is_kept = outcome == "answered" or (self._keep_failures and pending.has_every_reply)
            if not is_kept and pending.progress.recording is None:
                numbers.give_back(key, number)

        attempt.on_end.append(end)
        return _Sample(asked, number, number > 0 or notes is not attempt.ask_state)

    def _find(self, progress: Progress, sample: _Sample, attempt: Attempt) -> Entry | None:
        index, position = (
            index_of(_OffsetsWithFailures if self._keep_failures else _Offsets, self.path),
            progress.positions[-1],
        )
        try:
            with index.lock, open(self.path, "rb") as file:
                index.catch_up(file)
                answers, choice = index.answers(file, sample.asked, position, sample.number), 0
                if answers and not sample.is_counted:
                    choice = in_turn(attempt, (self.path, sample.asked, position), len(answers))
                elif not answers and sample.number:  # `record` writes equal asks one after another, with no numbers.
                    answers, choice = index.answers(file, sample.asked, position, 0), sample.number
                if choice >= len(answers):
                    return None
                recording = answers[choice]
                progress.follow(*index.load(file, recording.offset))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise unreadable(self.path, error) from None
        return progress.entry()


class _Offsets(LedgerIndex):
    """Where in the file the recordings are, by model, position and sample."""

    keeps_failures = False

    def clear(self) -> None:
        self._offsets = CompactTable()
        self._repeated: dict[int, tuple[Candidates, int]] = {}
        """For a request with several recordings: those read so far, and where to go on in `_offsets`."""
        self._last_loaded: tuple[Recording, list[Entry]] | None = None

    def add(self, recording: Recording, entries: list[Entry]) -> None:
        for position in cache_positions(recording, entries, self.keeps_failures):
            self._offsets.add(hash((recording.asked, position.in_any_order(), recording.sample)), recording.offset)

    def answers(self, file: BinaryIO, asked: str, position: Position, sample: int) -> list[Recording]:
        """The recordings that can be served, without their text."""
        key = hash((asked, position.in_any_order(), sample))
        candidates, start = self._repeated.get(key) or (Candidates(only_answers=not self.keeps_failures), 0)
        offsets, end = self._offsets.find(key, start)
        for offset in offsets:
            recording, entries = self.load(file, offset)
            if recording.asked == asked and position.turn <= len(entries):
                candidates.add(recording._replace(text=b""), order_of(entries[position.turn - 1]))
        if start or len(offsets) > 1:
            self._repeated[key] = candidates, end
        found = candidates.matching(position.order)
        return [recording for recording in found if recording.end == "answered"] or found

    def load(self, file: BinaryIO, offset: int) -> tuple[Recording, list[Entry]]:
        if self._last_loaded is None or self._last_loaded[0].offset != offset:
            file.seek(offset)
            self._last_loaded = next(scan(file, self.path, offset))
        return self._last_loaded


class _OffsetsWithFailures(_Offsets):
    keeps_failures = True
