"""The tables of a journal, and the SQL that both databases share.

A process has one connection to a store. A key has two protections: a lock, which its holder's death frees, and the
holder's token in the run's row, which every write checks in case the lock was lost.
"""

from __future__ import annotations

import json
import os
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from nola_core.concurrency.io import pauses
from nola_core.durable.log import damaged
from nola_core.errors import JournalError, NotPending, RunBusy
from nola_core.redaction import mask_model_keys

T = TypeVar("T")
VERSION = 1
ENDED = ("finished", "abandoned")
_RECONNECT_SECONDS = 10.0
_TABLES = (
    "CREATE TABLE IF NOT EXISTS nola_format (version INTEGER NOT NULL)",
    "CREATE TABLE IF NOT EXISTS nola_runs (key TEXT PRIMARY KEY, status TEXT NOT NULL, holder TEXT NOT NULL, "
    "tags TEXT NOT NULL, records INTEGER NOT NULL, "
    "started DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL)",
    "CREATE INDEX IF NOT EXISTS nola_runs_by_status ON nola_runs (status)",
    "CREATE TABLE IF NOT EXISTS nola_records (key TEXT NOT NULL, number INTEGER NOT NULL, record TEXT NOT NULL, "
    "checksum BIGINT NOT NULL, PRIMARY KEY (key, number)) {clustered}",
    f"INSERT INTO nola_format SELECT {VERSION} WHERE NOT EXISTS (SELECT 1 FROM nola_format)",
)
_inherited: list[Any] = []
"""A parent process's connections. Closing one in a forked child would disturb the parent."""


class RunRow(NamedTuple):
    key: str
    status: str
    """running, paused, failed, finished or abandoned; or interrupted, if it was running and its holder is gone."""
    tags: dict[str, Any]
    started: float
    updated: float


class Store:
    """A subclass supplies the connection and the locks."""

    name: str
    """For messages. It holds no password."""
    errors: tuple[type[Exception], ...]
    placeholder = "?"
    begin = "BEGIN"
    clustered = ""
    """What ends the definition of a table that is stored in the order of its key."""
    may_create = True
    """Whether to create the store if it is not there."""

    def __init__(self) -> None:
        self._connection: Any = None
        self._start_process()

    def _start_process(self) -> None:
        self._pid, self._mutex = os.getpid(), threading.RLock()
        self._held: set[str] = set()

    def connect(self) -> Any:
        """A connection in autocommit mode, on which a commit reaches the disk."""
        raise NotImplementedError

    def has_tables(self) -> bool:
        raise NotImplementedError

    def before_creating_tables(self) -> None:
        """Called inside the transaction that creates them."""
        raise NotImplementedError

    def try_lock(self, key: str) -> bool:
        """False if another holder has the key."""
        raise NotImplementedError

    def unlock(self, key: str) -> None:
        raise NotImplementedError

    def is_disconnected(self) -> bool:
        """After an error: whether a new connection may help."""
        return False

    def set_sync(self, sync: bool) -> None:
        """Say whether the next commit must reach the disk. If not, it must still outlive this process.

        A database server always syncs: it can crash while a holder lives, and that would leave a gap in the records.
        """

    def check_is_there(self) -> None:
        """Raise if writes would succeed and yet be lost."""

    def execute(self, sql: str, *values: Any) -> Any:
        return self._connection.execute(sql.replace("?", self.placeholder), values)

    def use(self, work: Callable[[], T], patience: float = 0) -> T:
        """Do some work on the connection. If that is lost, connect again: once, or for `patience` seconds."""
        if self._pid != os.getpid():
            _inherited.append(self._connection)
            self._connection = None
            self._start_process()
        waits = pauses(patience) if patience else iter([0.0])
        while True:
            with self._mutex:
                was_connected = self._connection is not None
                try:
                    if not was_connected:
                        self._open()
                    self.check_is_there()
                    return work()
                except self.errors as error:
                    pause = next(waits, None) if self.is_disconnected() and (was_connected or patience) else None
                    if self.is_disconnected():
                        self._connection = None
                    if pause is None:
                        raise self.failed(error) from None
            time.sleep(pause)

    def close(self) -> None:
        with self._mutex:
            if self._connection is not None and self._pid == os.getpid():
                self._connection.close()
                self._connection = None

    def _open(self) -> None:
        self._connection = self.connect()
        try:
            if not self.has_tables():
                if not self.may_create:
                    raise self.not_a_journal()
                self._transaction(self._create_tables)
            if (versions := [row[0] for row in self.execute("SELECT version FROM nola_format")]) != [VERSION]:
                message = f"the journal {self.name} is in format {versions}, and this Nola reads format {VERSION}"
                raise JournalError(message, hint="upgrade Nola")
            for key in self._held:  # A server's locks went with the old connection. Writes check who has the key.
                self.try_lock(key)
        except BaseException:
            self._connection.close()
            self._connection = None
            raise

    def _create_tables(self) -> None:
        self.before_creating_tables()
        for statement in _TABLES:
            self.execute(statement.format(clustered=self.clustered))

    def _transaction(self, work: Callable[[], T], sync: bool = True) -> T:
        self.set_sync(sync)
        self.execute(self.begin)
        try:
            result = work()
            self.execute("COMMIT")
        except BaseException:
            self._connection.rollback()
            raise
        return result

    def not_a_journal(self) -> JournalError:
        return JournalError(f"there is no journal at {self.name}", hint="name the store that you gave to journal(...)")

    def failed(self, error: object) -> JournalError:
        return JournalError(
            f"the journal {self.name} cannot be used: {' '.join(str(error).split())}",
            hint="repair the store, or make room on its disk, and run the intent again. No call ran that is not in it",
        )

    def hold(self, key: str, tags: dict[str, Any] | None, patience: float) -> Hold:
        """Lock a key, and read its run. With `tags` this starts a sitting, and creates the run if there is none."""

        def lock() -> bool:
            if key in self._held or not self.try_lock(key):
                return False
            self._held.add(key)
            return True

        for pause in pauses(patience):  # `is_held` takes a free lock for a moment, so one failure proves nothing.
            if self.use(lock):
                break
            time.sleep(pause)
        else:
            raise RunBusy(f"the run {key!r} is being run by another thread or process", hint="try again when that ends")
        hold = Hold(self, key)
        try:
            self.use(lambda: self._transaction(lambda: self._take_over(hold, tags), sync=False))
        except BaseException:
            hold.release()
            raise
        return hold

    def _take_over(self, hold: Hold, tags: dict[str, Any] | None) -> None:
        key, now = hold.key, time.time()
        tags_text = mask_model_keys(json.dumps(tags))
        create = "INSERT INTO nola_runs VALUES (?, 'running', ?, ?, 0, ?, ?) ON CONFLICT DO NOTHING"
        if tags is not None and self.execute(create, key, hold.token, tags_text, now, now).rowcount:
            hold.status, hold.rows = "running", self._rows(key)  # Any rows show that the store is damaged.
            return
        self.execute("UPDATE nola_runs SET holder = ? WHERE key = ?", hold.token, key)
        row = self.execute("SELECT status, records FROM nola_runs WHERE key = ?", key).fetchone()
        if row is None:
            raise self._no_run(key)
        hold.status, hold.length = row
        hold.rows = self._rows(key)
        if tags is not None and hold.status not in ENDED:
            self.execute("UPDATE nola_runs SET status = 'running' WHERE key = ?", key)

    def append(self, hold: Hold, records: Sequence[str], status: str | None, sync: bool) -> None:
        def write() -> None:
            sql = "UPDATE nola_runs SET records = ?, updated = ? WHERE key = ? AND holder = ?"
            changed = self.execute(sql, hold.length + len(records), time.time(), hold.key, hold.token)
            if changed.rowcount != 1:
                message = f"the run {hold.key!r} was taken over by another holder while this one was running it"
                raise RunBusy(message, hint="run the intent again when the other has ended")
            if status is not None:
                self.execute("UPDATE nola_runs SET status = ? WHERE key = ?", status, hold.key)
            for number, record in enumerate(records, hold.length):
                # The connection may have been lost after a commit, and then the rows are there already.
                row = hold.key, number, record, checksum(number, record)
                self.execute("INSERT INTO nola_records VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", *row)

        self.use(lambda: self._transaction(write, sync), _RECONNECT_SECONDS)

    def release(self, key: str) -> None:
        if self._pid == os.getpid():
            with self._mutex:
                self._held.remove(key)
                self.unlock(key)

    def is_held(self, key: str) -> bool:
        def probe() -> bool:
            if key in self._held or not self.try_lock(key):
                return True
            self.unlock(key)
            return False

        return self.use(probe)

    def runs(self, where: str = "TRUE", *values: Any) -> list[RunRow]:
        sql = f"SELECT key, status, tags, started, updated FROM nola_runs WHERE {where} ORDER BY started, key"
        found = []
        for key, status, tags, started, updated in self.use(lambda: self.execute(sql, *values).fetchall()):
            holder_is_gone = status == "running" and not self.is_held(key)
            try:
                row = RunRow(key, status, dict(json.loads(tags)), float(started), float(updated))
            except (TypeError, ValueError):
                raise damaged(key, "its row cannot be read") from None
            found.append(row._replace(status="interrupted") if holder_is_gone else row)
        return found

    def run(self, key: str) -> RunRow:
        for row in self.runs("key = ?", key):
            return row
        raise self._no_run(key)

    def records(self, key: str) -> list[str]:
        """Read a run without taking its key. A holder may add records meanwhile, so the count is read first."""
        row = self.use(lambda: self.execute("SELECT records FROM nola_runs WHERE key = ?", key).fetchone())
        rows = self.use(lambda: self._rows(key))
        return _verified(key, rows[: row[0]], row[0]) if row else []

    def _rows(self, key: str) -> list[tuple[str, int]]:
        return list(self.execute("SELECT record, checksum FROM nola_records WHERE key = ? ORDER BY number", key))

    def delete_ended(self, before: float) -> int:
        ended = "status IN ('finished', 'abandoned') AND updated < ?"

        def delete() -> int:
            keys = self.execute(f"DELETE FROM nola_runs WHERE {ended} RETURNING key", before).fetchall()
            for (key,) in keys:
                self.execute("DELETE FROM nola_records WHERE key = ?", key)
            return len(keys)

        return self.use(lambda: self._transaction(delete))

    def _no_run(self, key: str) -> JournalError:
        return NotPending(f"the journal {self.name} has no run {key!r}", hint="`nola runs STORE list` shows its keys")

    def __del__(self) -> None:
        if getattr(self, "_connection", None) is None:
            return
        if self._pid == os.getpid():
            self._connection.close()
        else:
            _inherited.append(self._connection)


class Hold:
    """One holder's lock on a key."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self.key, self.token = store, key, os.urandom(8).hex()
        self.status, self.length = "", 0
        self.rows: list[tuple[str, int]] = []

    @property
    def records(self) -> list[str]:
        """Those that the run had when the key was taken. They are checked only now, so any run can be abandoned."""
        return _verified(self.key, self.rows, self.length)

    def append(self, records: Sequence[str], status: str | None = None, sync: bool = True) -> None:
        self._store.append(self, records, status, sync)
        self.status, self.length = status or self.status, self.length + len(records)

    def release(self) -> None:
        self._store.release(self.key)


def checksum(number: int, record: str) -> int:
    return zlib.crc32(f"{number} {record}".encode())


def _verified(key: str, rows: list[tuple[str, int]], count: int) -> list[str]:
    if len(rows) != count:
        raise damaged(key, f"it has {len(rows)} records, and should have {count}")
    for number, (record, expected) in enumerate(rows):
        if checksum(number, record) != expected:
            raise damaged(key, f"its record {number} is missing or has been changed")
    return [record for record, _ in rows]
