"""A journal in a SQLite file, for the processes of one machine. The keys are locked in a second file beside it."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import time
import weakref
from pathlib import Path

from nola_core.concurrency.io import pauses
from nola_providers.journals import key_locks
from nola_providers.journals.store import Store

_BUSY_SECONDS = 30


class SqliteStore(Store):
    errors = (sqlite3.Error, OSError)
    begin = "BEGIN IMMEDIATE"
    clustered = "WITHOUT ROWID"

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = Path(os.path.realpath(path))  # So that every way to name the file leads to the same locks.
        self._locks = f"{self._path}-locks"
        self._file: os.stat_result | None = None
        self.name = str(path)
        _stores.add(self)

    def connect(self) -> sqlite3.Connection:
        if self._file is None:
            if self.may_create:
                with contextlib.suppress(FileExistsError):  # Closing a file that SQLite has open would drop its locks.
                    os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
            elif not self._path.is_file():
                raise self.not_a_journal()
            self._file = os.stat(self._path)
        self.check_is_there()
        connection = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        if self.may_create:
            _switch_to_wal(connection)
        connection.executescript("PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        return connection

    def before_fork(self) -> None:
        """SQLite can lose a child's writes if a connection was open at the fork. Each side will connect anew."""
        self._mutex.acquire()
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def after_fork_in_parent(self) -> None:
        self._mutex.release()

    def set_sync(self, sync: bool) -> None:
        """The next commit that syncs takes all earlier ones to the disk with it."""
        self.execute("PRAGMA synchronous = FULL" if sync else "PRAGMA synchronous = NORMAL")

    def has_tables(self) -> bool:
        return self.execute("SELECT 1 FROM sqlite_master WHERE name = 'nola_format'").fetchone() is not None

    def before_creating_tables(self) -> None:
        if os.name == "nt":  # Files have no modes there, and SQLite's -shm file cannot be changed while it is open.
            return
        for suffix in ("", "-wal", "-shm"):  # The file may have been there before.
            with contextlib.suppress(FileNotFoundError):
                os.chmod(f"{self._path}{suffix}", 0o600)

    def check_is_there(self) -> None:
        if self._file is not None and not self._is_same_file(self._file):
            raise self.failed("its file was deleted or replaced")

    def _is_same_file(self, first_seen: os.stat_result) -> bool:
        try:
            return os.path.samestat(os.stat(self._path), first_seen)
        except FileNotFoundError:
            return False

    def try_lock(self, key: str) -> bool:
        return key_locks.try_lock(self._locks, key)

    def unlock(self, key: str) -> None:
        key_locks.unlock(self._locks, key)


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """When two processes do this to a new file at once, SQLite fails at once and ignores its busy timeout."""
    for pause in pauses(_BUSY_SECONDS):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(pause)


_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.stores = sorted(_stores, key=id)  # One order, so that two threads that fork cannot deadlock.
    for store in _forking.stores:
        store.before_fork()


def _after_fork_in_parent() -> None:
    for store in vars(_forking).pop("stores"):
        store.after_fork_in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent)
