"""A PostgreSQL server of the tests' own, on a Unix socket. Tests that need it skip where it is not installed."""

import contextlib
import glob
import os
import shutil
import subprocess
import tempfile
import uuid

import psycopg


def find_programs():
    found = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")), *filter(None, [shutil.which("initdb")])]
    return os.path.dirname(os.path.realpath(found[-1])) if found and os.name == "posix" else None


class Postgres(contextlib.AbstractContextManager):
    def __init__(self):
        self.folder = tempfile.mkdtemp(prefix="nola-pg-", dir="/tmp")  # A socket's path must be short.
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--auth=trust", "--username=nola", "--no-sync", "--encoding=UTF8", "--locale=C")
        self.start()

    def _run(self, program, *arguments):
        command = [os.path.join(find_programs(), program), "-D", f"{self.folder}/data", *arguments]
        subprocess.run(command, check=True, capture_output=True, user=self._user, cwd=self.folder, timeout=120)

    def start(self):
        self._run("pg_ctl", "start", "-l", f"{self.folder}/log", "-o", f"-k {self.folder} -c listen_addresses=")

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def url(self, database="postgres"):
        return f"postgresql://nola@/{database}?host={self.folder}"

    def new_store(self):
        """The URL of an empty schema."""
        schema = f"s{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return f"{self.url()}&options=-csearch_path%3D{schema}"

    def __exit__(self, *_):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self.folder)
