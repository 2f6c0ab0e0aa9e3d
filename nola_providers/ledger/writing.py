"""Appending to a ledger, from any number of threads and processes.

Whoever changes a ledger holds `locked`. Readers hold no lock: they see whole lines, and at most an unfinished last one.
"""

from __future__ import annotations

import codecs
import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from nola_core.errors import NolaError
from nola_providers.ledger.reading import is_torn, scan

_BLOCK = 1 << 16

if sys.platform == "win32":

    @contextlib.contextmanager
    def locked(path: Path, private: bool = False) -> Iterator[None]:
        # A lock on the ledger itself would shut readers out here, and an open file cannot be replaced.
        from filelock import FileLock

        with FileLock(f"{os.path.realpath(path)}.lock").acquire(poll_interval=0.002):
            yield

else:

    @contextlib.contextmanager
    def locked(path: Path, private: bool = False) -> Iterator[None]:
        """Lock the ledger itself, which leaves no lock file in the user's project."""
        import fcntl

        while True:
            with open(path, "ab", buffering=0, opener=_opener(private)) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                try:
                    if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):  # Or prune has replaced it.
                        yield
                        return
                finally:
                    fcntl.flock(file, fcntl.LOCK_UN)  # Closing would not do, if a fork has copied the descriptor.


def wait_for_writer(file: BinaryIO) -> None:
    """Let an append that has begun come to its end."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_SH)
        fcntl.flock(file, fcntl.LOCK_UN)


def prepare(path: Path, private: bool) -> None:
    """Before a request is paid for, make sure that the file can be written and is a ledger.

    A private file is for its owner alone. One that its owner has opened to a group, and no further, is left so.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "a+b", opener=_opener(private)) as file:
            file.seek(0)
            next(scan(file, path), None)
        if private and path.is_file() and path.stat().st_mode & stat.S_IROTH:
            with contextlib.suppress(OSError):  # It may be someone else's, or on a disk that has no modes.
                path.chmod(0o600)
    except OSError as error:
        raise unwritable(path, error) from None


def append(path: Path, make_lines: Callable[[], bytes], private: bool) -> None:
    """Add all of the lines, or none. They are made under the lock, as they may depend on what the file holds."""
    try:
        with locked(path, private), open(path, "a+b", buffering=0) as file:
            rest = memoryview(_end_last_line(file) + make_lines())
            size = file.seek(0, os.SEEK_END)
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                file.truncate(size)
                raise
    except OSError as error:
        raise unwritable(path, error) from None


def unwritable(path: Path, error: OSError) -> NolaError:
    return NolaError(
        "NOLA3007",
        f"cannot write the ledger {path}: {error.strerror or error}",
        hint="check the path and its permissions, and that the disk has room; what was recorded before is intact",
    )


def _opener(private: bool) -> Callable[[str, int], int]:
    return lambda path, flags: os.open(path, flags, 0o600 if private else 0o666)


def _end_last_line(file: FileIO) -> bytes:
    """Cut off an unfinished last line. If the last line is whole but has no LF, return one."""
    start = size = file.seek(0, os.SEEK_END)
    blocks: list[bytes] = []
    step = 1
    while start:
        before = file.seek(max(start - step, 0))
        _, found, block = file.read(start - before).rpartition(b"\n")
        blocks.append(block)
        if found:
            break
        start, step = before, _BLOCK
    last = b"".join(reversed(blocks)).removeprefix(codecs.BOM_UTF8)
    if not last:
        return b""
    if is_torn(last):
        file.truncate(size - len(last))
        return b""
    return b"\n"
