"""Keeping an index true to a ledger that may be appended to, pruned or replaced at any time."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from nola_core.concurrency import threads
from nola_providers.ledger.reading import Entry, Recording, scan

_OVERLAP = 256
_INDEXES_KEPT = 32


class Index:
    """Reads only what was appended since it last looked. Hold `lock` while using one."""

    _offset: int
    """Where to read on from: the end of the last recording that has ended."""
    _line: int
    _last: bytes
    """What stood just before `_offset`. If that has changed, the file was rewritten."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = threading.Lock()
        self._stamp = (0, -1, 0)
        self._forget()

    def clear(self) -> None:
        raise NotImplementedError

    def add(self, recording: Recording, entries: list[Entry]) -> None:
        raise NotImplementedError

    def is_current(self, status: os.stat_result) -> bool:
        return self._stamp == (status.st_ino, status.st_size, status.st_mtime_ns)

    def catch_up(self, file: BinaryIO) -> None:
        status = os.fstat(file.fileno())
        if self.is_current(status):
            return
        if (status.st_ino, status.st_size) == self._stamp[:2]:
            # An append sets the time before the size. Taken for an edit, it would cost a read of the whole file.
            from nola_providers.ledger.writing import wait_for_writer

            wait_for_writer(file)
            status = os.fstat(file.fileno())
        file.seek(self._offset - len(self._last))
        grew = status.st_ino == self._stamp[0] and status.st_size > self._stamp[1]
        if not grew or file.read(len(self._last)) != self._last:
            self._forget()
        self._stamp = (0, -1, 0)  # If the scan fails, the next one starts afresh.
        file.seek(self._offset)
        ended = None
        for recording, entries in scan(file, self.path, self._offset, self._line):
            self.add(recording, entries)
            if recording.end:  # One with no end may still be being written, so it is read again next time.
                ended = recording
        if ended is not None:
            self._offset, self._last = ended.offset + len(ended.text), ended.text[-_OVERLAP:]
            self._line = ended.line + ended.text.count(b"\n")
        self._stamp = status.st_ino, status.st_size, status.st_mtime_ns

    def _forget(self) -> None:
        self._offset, self._line, self._last = 0, 1, b""
        self.clear()


T = TypeVar("T", bound=Index)
_indexes: dict[Hashable, Any] = {}


def shared(kind: Callable[..., T], *arguments: Hashable) -> T:
    """One index for each ledger in a process. Models hold none, so they pickle small and are cheap to make."""
    key = kind, *arguments
    index: T | None = _indexes.get(key)
    if index is None:
        for oldest in list(_indexes)[:-_INDEXES_KEPT]:
            _indexes.pop(oldest, None)
        index = _indexes.setdefault(key, kind(*arguments))
    return index


threads.after_fork(_indexes.clear)  # Another thread may have been halfway through one.
