"""A journal in a SQLite file, for the processes of one machine. Each key's lock is a file in a folder beside it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sqlite3
import time
from pathlib import Path

from filelock import FileLock, Timeout

from nola_core.concurrency.io import pauses
from nola_providers.journals.store import Store

_BUSY_SECONDS = 30


class SqliteStore(Store):
    errors = (sqlite3.Error, OSError)
    begin = "BEGIN IMMEDIATE"

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = Path(os.path.realpath(path))  # So that every way to name the file leads to the same locks.
        self._locks = self._path.with_name(self._path.name + "-locks")
        self._file: os.stat_result | None = None
        self.name = str(path)

    def connect(self) -> sqlite3.Connection:
        if self._file is None:
            with contextlib.suppress(FileExistsError):  # Closing a file that SQLite has open would drop its locks.
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
            self._file = os.stat(self._path)
        self.check_is_there()
        self._locks.mkdir(0o700, exist_ok=True)
        connection = sqlite3.connect(self._path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        for pause in pauses(
            _BUSY_SECONDS
        ):  # Two processes that both switch a new file to WAL do not wait by themselves.
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                time.sleep(pause)
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        return connection

    def has_tables(self) -> bool:
        return self.execute("SELECT 1 FROM sqlite_master WHERE name = 'nola_format'").fetchone() is not None

    def before_creating_tables(self) -> None:
        for suffix in ("", "-wal", "-shm"):  # The file may have been there before.
            with contextlib.suppress(FileNotFoundError):
                os.chmod(f"{self._path}{suffix}", 0o600)

    def check_is_there(self) -> None:
        if self._file is not None and not (self._path.exists() and os.path.samestat(os.stat(self._path), self._file)):
            raise self.failed("its file was deleted or replaced")

    def try_lock(self, key: str) -> FileLock | None:
        lock = FileLock(self._locks / hashlib.sha256(key.encode()).hexdigest()[:32], mode=0o600, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def unlock(self, key: str, lock: FileLock, run_has_ended: bool) -> None:
        if run_has_ended:  # Deleting a lock file can let two hold the key, which does no harm once no call can run.
            with contextlib.suppress(OSError):
                os.unlink(lock.lock_file)
        lock.release()
