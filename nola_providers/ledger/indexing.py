"""Keeping an index up to date with a ledger that may be appended to, pruned or replaced at any time."""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from nola_core.concurrency import threads
from nola_core.errors import NolaError
from nola_core.schema.memo import Cache
from nola_providers.ledger.reading import Entry, Recording, SharedLine, scan
from nola_providers.ledger.writing import wait_for_writer

_OVERLAP = 256
_INDEXES_KEPT = 16_384
_BUCKETS = 256
_PAIR = struct.Struct("qq")


class LedgerIndex:
    """Reads only what was appended since it last looked. Hold `lock` while using one."""

    _offset: int
    """Where to read on from: the end of the last recording that has ended."""
    _line: int
    _last: bytes
    """The bytes just before `_offset`. If they have changed, the file was rewritten."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = threading.Lock()
        self._seen_status = (0, -1, 0)
        self._forget()

    def clear(self) -> None:
        raise NotImplementedError

    def add(self, recording: Recording, entries: list[Entry]) -> None:
        pass

    def add_shared(self, line: SharedLine) -> None:
        pass

    def on_bad_line(self, error: NolaError) -> None:
        raise error

    def is_current(self, status: os.stat_result) -> bool:
        return self._seen_status == (status.st_ino, status.st_size, status.st_mtime_ns)

    def catch_up(self, file: BinaryIO, holding_file_lock: bool = False) -> None:
        status = os.fstat(file.fileno())
        if self.is_current(status):
            return
        if (status.st_ino, status.st_size) == self._seen_status[:2] and not holding_file_lock:
            # An append changes the file's time before its size. Mistaking that for an edit would reread the whole file.
            wait_for_writer(file)
            status = os.fstat(file.fileno())
        file.seek(self._offset - len(self._last))
        grew = status.st_ino == self._seen_status[0] and status.st_size > self._seen_status[1]
        if not grew or file.read(len(self._last)) != self._last:
            self._forget()
        self._seen_status = (0, -1, 0)  # If the scan fails, the next one starts afresh.
        file.seek(self._offset)
        ended = None
        for recording, entries in scan(file, self.path, self._offset, self._line, self.on_bad_line, self.add_shared):
            self.add(recording, entries)
            if recording.end:  # One with no end may still be being written, so it is read again next time.
                ended = recording
        if ended is not None:
            self._offset, self._last = ended.offset + len(ended.text), ended.text[-_OVERLAP:]
            self._line = ended.line + ended.text.count(b"\n")
        self._seen_status = status.st_ino, status.st_size, status.st_mtime_ns

    def _forget(self) -> None:
        self._offset, self._line, self._last = 0, 1, b""
        self.clear()


class CompactTable:
    """Whole numbers by the hash of a key, in 16 bytes each. A job may have millions, too many for a dict."""

    def __init__(self) -> None:
        self._buckets: dict[int, bytearray] = {}

    def add(self, key: int, number: int = 0) -> None:
        self._buckets.setdefault(key % _BUCKETS, bytearray()).extend(_PAIR.pack(key, number))

    def find(self, key: int, start: int = 0) -> tuple[list[int], int]:
        """The key's numbers, and a `start` with which a later call gets only those that were added since."""
        bucket, wanted = self._buckets.get(key % _BUCKETS, b""), _PAIR.pack(key, 0)[:8]
        numbers = []
        while (start := bucket.find(wanted, start)) >= 0:
            if start % _PAIR.size == 0:
                numbers.append(_PAIR.unpack_from(bucket, start)[1])
            start += 1
        return numbers, len(bucket)

    def __contains__(self, key: int) -> bool:
        return bool(self.find(key)[0])


T = TypeVar("T", bound=LedgerIndex)
_indexes: Cache[Any] = Cache(_INDEXES_KEPT)


def index_of(kind: Callable[..., T], *arguments: Hashable) -> T:
    """One index for each ledger in a process. Models hold none, so they pickle small and are cheap to make."""
    index: T = _indexes.get((kind, *arguments), lambda: kind(*arguments))
    return index


def forget_indexes() -> None:
    global _indexes
    _indexes = Cache(_INDEXES_KEPT)


threads.after_fork(forget_indexes)  # Another thread may have been halfway through updating one.
