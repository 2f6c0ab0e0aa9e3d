"""A journal in PostgreSQL, for several machines. Each key's lock is an advisory lock of the connection."""

from __future__ import annotations

import contextlib
from typing import Any
from urllib.parse import unquote

from nola_core.errors import JournalError, missing_extra
from nola_core.redaction import scrub
from nola_providers.journals.store import Store

try:
    import psycopg
except ImportError:
    raise missing_extra("postgres", "a journal in PostgreSQL") from None

_LOCK = "hashtextextended('nola ' || current_schema() || ' ' || ?, 0)"
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
# The server must notice a lost machine soon, to free its keys. And a commit must reach the disk before a call runs.
_SESSION = """
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class PostgresStore(Store):
    errors = (psycopg.Error,)
    placeholder = "%s"

    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            self._settings: dict[str, Any] = {**_DEFAULTS, **psycopg.conninfo.conninfo_to_dict(url)}
            if url.partition("?")[0].count("@") > 1 or "@" in self._settings.get("dbname", ""):
                raise psycopg.Error  # A part of the password would pass for the host or the database.
        except psycopg.Error:  # Its message may quote the password.
            hint = "write postgresql://USER:PASSWORD@HOST/DATABASE, with %40 for an @ and %2F for a / in the password"
            raise JournalError("the journal's PostgreSQL URL is not valid", hint=hint) from None
        self.name = f"postgresql://{self._settings.get('host', '')}/{self._settings.get('dbname', '')}"

    def connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(**self._settings, autocommit=True)
        connection.execute(_SESSION)
        return connection

    def has_tables(self) -> bool:
        return self.execute("SELECT to_regclass('nola_format')").fetchone()[0] is not None

    def before_creating_tables(self) -> None:
        self.execute(f"SELECT pg_advisory_xact_lock({_LOCK})", "")  # No run has the empty key.

    def is_disconnected(self) -> bool:
        return self._connection is None or bool(self._connection.closed)

    def try_lock(self, key: str) -> bool:
        return bool(self.execute(f"SELECT pg_try_advisory_lock({_LOCK})", key).fetchone()[0])

    def unlock(self, key: str) -> None:
        if not self.is_disconnected():
            with contextlib.suppress(psycopg.OperationalError):  # The lock has gone with the connection.
                self.execute(f"SELECT pg_advisory_unlock({_LOCK})", key)

    def failed(self, error: object) -> JournalError:
        password = self._settings.get("password")
        return super().failed(scrub(str(error), [password, unquote(password)] if password else []))
