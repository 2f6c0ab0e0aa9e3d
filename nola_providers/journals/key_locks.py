"""A lock for each key of a SQLite journal: one byte of an empty file, at a position that is a hash of the key.

The system frees a process's locks when it dies, and a forked child does not inherit them. POSIX also frees them
all when the process closes any descriptor of the file, and never refuses a process its own lock. So a process has
one descriptor for each file, and keeps its own list of what it holds.
"""

from __future__ import annotations

import errno
import hashlib
import os
import sys
import threading

from nola_core.concurrency.threads import after_fork

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, position: int, locked: bool) -> None:
        os.lseek(descriptor, position, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _set_lock(descriptor: int, position: int, locked: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, position)


_mutex = threading.Lock()
_open: dict[str, tuple[int, set[int]]] = {}
"""For each file in which this process holds a lock: its descriptor, and the positions."""


def try_lock(path: str, key: str) -> bool:
    position = _position(key)
    with _mutex:
        if path not in _open:
            _open[path] = os.open(path, os.O_CREAT | os.O_RDWR, 0o600), set()
        descriptor, held = _open[path]
        if position in held:
            return False
        try:
            _set_lock(descriptor, position, True)
        except OSError as error:
            _close_if_unused(path)
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return False
            raise
        held.add(position)
        return True


def unlock(path: str, key: str) -> None:
    position = _position(key)
    with _mutex:
        descriptor, held = _open[path]
        held.remove(position)
        _set_lock(descriptor, position, False)
        _close_if_unused(path)


def _position(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:5])


def _close_if_unused(path: str) -> None:
    if not _open[path][1]:
        os.close(_open.pop(path)[0])


def _forget_the_parents() -> None:
    global _mutex
    _mutex = threading.Lock()
    while _open:
        os.close(_open.popitem()[1][0])


after_fork(_forget_the_parents)
