"""Needle in a child process, since its engine is native code with no lock and no timeout.

- One query is with the child at a time.
- A child that fails to load, dies or hangs is ended. Queries then fail at once, with the same reason, for a pause that
  doubles with each such failure in a row.
- An exception from a Needle that has loaded costs that query only.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, TYPE_CHECKING, Any

from nola_core import NolaError, jsontext
from nola_core.config.settings import is_offline
from nola_core.errors import missing_extra

if TYPE_CHECKING:
    from nola_core import Tool

_LONGEST_REST = 3600.0


class Needle:
    """The router's default `filler`.

    Args:
        timeout: Seconds that a query may take.
        load_timeout: The same for a child's first query, which may have to download the model.
        rest: Seconds before a child that failed is started again.
    """

    def __init__(self, *, timeout: float = 10, load_timeout: float = 30, rest: float = 60) -> None:
        self._timeout, self._load_timeout, self._first_rest = timeout, load_timeout, rest
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._setup: tuple[str | None, ...] = ()
        self._failure, self._rest, self._rest_until = "", 0.0, 0.0

    def absence(self) -> NolaError | None:
        """Why there is no Needle to ask, known without starting it."""
        if os.environ.get("NOLA_NEEDLE") == "0":
            return _fault("Needle is turned off by NOLA_NEEDLE=0", "unset it to fill calls locally")
        if getattr(sys, "frozen", False):
            return _fault("Needle cannot run from a frozen executable", "run the program with Python")
        return None if find_spec("needle") else missing_extra("needle", "Needle")

    def __call__(self, query: str, tools: Sequence[Tool], system: str) -> dict[str, Any]:
        """Needle's own reply, or a NolaError that says why there is none."""
        if absence := self.absence():
            raise absence
        if self._owner != os.getpid():  # After a fork, the lock and the child are the parent's.
            self._start_afresh()
        weights = os.environ.get("NEEDLE3_CACT")
        request = {
            "query": query,
            "system": system,
            "tools": [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools],
            "weights": os.path.abspath(os.path.expanduser(weights)) if weights else None,
        }
        setup = (getattr(find_spec("needle"), "origin", None), weights, os.environ.get("NEEDLE3_CACHE"))
        with self._lock:
            if setup != self._setup:
                self.close()
                self._setup, self._rest, self._rest_until = setup, 0.0, 0.0
            if time.monotonic() < self._rest_until:
                raise _fault(self._failure)
            answer = self._exchange(request)
        if not isinstance(reply := answer.get("reply"), dict):
            raise _fault(f"Needle failed on this query: {answer.get('error', 'its reply is not an object')}")
        return reply

    def _exchange(self, request: dict[str, Any]) -> dict[str, Any]:
        is_new = self._child is None
        timeout = self._load_timeout if is_new else self._timeout
        try:
            self._child = self._child or _Child()
            answer = self._child.ask(request, timeout)
            if answer["loaded"] or not is_new:
                self._rest = 0.0
                return answer
            self._failure = f"Needle could not load: {answer['error']}"
        except Empty:
            self._failure = f"Needle did not answer within {timeout:g} s"
        except (OSError, EOFError) as error:
            self._failure = f"Needle crashed: {error}"
        except BaseException:  # Interrupted: the reply that is still due must not answer the next query.
            self.close()
            raise
        self.close()
        self._rest = min(self._rest * 2 or self._first_rest, _LONGEST_REST)
        self._rest_until = time.monotonic() + self._rest
        raise _fault(self._failure)

    def close(self) -> None:
        """End the child. The next query starts another."""
        child, self._child = self._child, None
        if child:
            child.end()


class _Child:
    def __init__(self) -> None:
        quiet = {"NEEDLE_TELEMETRY": "0", "DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        offline = {"HF_HUB_OFFLINE": "1"} if is_offline() else {}
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("child.py")), json.dumps(sys.path, default=str)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **quiet, **offline},
            start_new_session=True,
        )
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        reader = threading.Thread(target=_read, args=(self._process.stdout, self._lines), name="nola", daemon=True)
        reader.start()
        self.end = weakref.finalize(self, _end, self._process, os.getpid())

    def ask(self, request: dict[str, Any], timeout: float) -> dict[str, Any]:
        assert self._process.stdin
        self._process.stdin.write(jsontext.dumps(request).encode("utf-8") + b"\n")
        self._process.stdin.flush()
        if not (line := self._lines.get(timeout=timeout)).endswith(b"\n"):
            self.end()
            raise EOFError(f"its process ended with status {self._process.returncode}")
        answer: dict[str, Any] = json.loads(line)
        return answer


def _read(pipe: IO[bytes], lines: SimpleQueue[bytes]) -> None:
    with pipe:
        for line in pipe:
            lines.put(line)
    lines.put(b"")


def _end(process: subprocess.Popen[bytes], owner: int) -> None:
    if owner != os.getpid():
        return
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)  # Given `weights`, Needle starts a child of its own.
    process.wait()
    with contextlib.suppress(OSError):
        assert process.stdin
        process.stdin.close()


def _fault(message: str, hint: str = "check NEEDLE3_CACT and NEEDLE3_CACHE, or set NOLA_NEEDLE=0") -> NolaError:
    return NolaError("NOLA3038", message, hint=hint)


SHARED = Needle()
