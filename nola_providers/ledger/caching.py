"""`cached`: replay a hit, and record a miss.

It serves only recordings that the same model brought to a valid answer. A job may have millions, so they stay on
disk, and memory holds 16 bytes for each.
"""

from __future__ import annotations

import os
import struct
from typing import BinaryIO

from nola_core.concurrency.io import IO
from nola_core.models.protocol import Attempt, Model, Provider, Reply, Request
from nola_providers.ledger.entries import reply_of
from nola_providers.ledger.indexing import Index, shared
from nola_providers.ledger.picking import Pool, Position, Trail, cache_routes, in_turn
from nola_providers.ledger.reading import Entry, Recording, scan, unreadable
from nola_providers.ledger.recording import Recorder

_BUCKETS = 1024
_SLOT = struct.Struct("qq")  # The hash of a model and a route; the offset of a recording.
_HASH = struct.Struct("q")


def cached(model: Model, path: str | os.PathLike[str]) -> Provider:
    """Answer from the ledger at `path` where `model` has answered the same ask before. Else ask it, and record that."""
    return Cached("cached", model, path)


class Cached(Recorder):
    async def respond(self, request: Request, io: IO) -> Reply:
        take = self._take(request)
        entry = take.trail.entry() or self._find(take.trail, request.attempt)
        if entry is None:
            return await self._ask_live(take, request, io)
        reply = reply_of(entry)
        take.keep(self, reply, live=False)
        return reply

    def _find(self, trail: Trail, attempt: Attempt) -> Entry | None:
        table, route = shared(_Table, self.path), trail.routes[-1]
        try:
            with table.lock, open(self.path, "rb") as file:
                table.catch_up(file)
                offsets = table.find(file, self.asked, route)
                if not offsets:
                    return None
                pick = offsets[in_turn(attempt, (self.path, self.asked, route), len(offsets))]
                recording, entries = table.load(file, pick if isinstance(pick, int) else pick.offset)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise unreadable(self.path, error) from None
        if recording.end != "answered" or recording.asked != self.asked:
            return None
        trail.follow(recording, entries)
        return trail.entry()


class _Table(Index):
    """Where in the file the recordings of each model and route are."""

    def clear(self) -> None:
        self._buckets = [bytearray() for _ in range(_BUCKETS)]
        # Only for a request that was recorded more than once: its pool, and how much of its bucket that covers.
        self._pools: dict[int, tuple[Pool, int]] = {}

    def add(self, recording: Recording, entries: list[Entry]) -> None:
        for route in cache_routes(recording, entries):
            key = hash((recording.asked, route))
            self._buckets[key % _BUCKETS] += _SLOT.pack(key, recording.offset)

    def find(self, file: BinaryIO, asked: str, route: Position) -> list[int] | list[Recording]:
        """The offset of the only recording that there is, or else the answered ones that count."""
        key = hash((asked, route))
        bucket, wanted = self._buckets[key % _BUCKETS], _HASH.pack(key)
        pool, at = self._pools.get(key, (None, 0))
        offsets: list[int] = []
        while (at := bucket.find(wanted, at)) >= 0:
            if at % _SLOT.size == 0:
                offsets.append(_SLOT.unpack_from(bucket, at)[1])
            at += 1
        if pool is None:
            if len(offsets) < 2:
                return offsets
            pool = Pool(only_answers=True)
        for offset in offsets:
            pool.admit(self.load(file, offset)[0]._replace(text=b""))
        self._pools[key] = pool, len(bucket)
        return pool.recordings

    def load(self, file: BinaryIO, offset: int) -> tuple[Recording, list[Entry]]:
        file.seek(offset)
        return next(scan(file, self.path, offset))
