"""The observer inside a program that `nola console` watches. It writes each event as a line of JSON.

- Each process has a file of its own, and a line is one write, so neither threads nor processes need a lock.
- The console also relays the program's standard output. After each line, a mark in that output names the file and
  its length, which tells the console just where the event belongs among the program's own lines. Marks go only to
  the very pipe or terminal that the console named, never to one that the program set up for a child.
- All text passes through `redaction.redact`. A fault here ends the trace, never the program.

A record has `kind` (an event's, or `gather_start`, `gather_end`), `time`, `id` and `parent`; `_details` has the rest.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from nola_core.concurrency import threads
from nola_core.errors import NolaError
from nola_core.models.protocol import Reply, Request
from nola_core.observe.events import Event
from nola_core.preview import preview, preview_fields
from nola_core.redaction import redact, safe_length

FOLDER_VARIABLE = "NOLA_TRACE"
OUTPUT_VARIABLE = "NOLA_TRACE_OUTPUT"
MARK = b"\x1b]nola;"
"""Then the file's name, `;`, its length and BEL."""
UNMARKED = "-unmarked"
"""Ends the name of the file of a process whose output goes elsewhere."""
WHOLE = 1_000_000
_BRIEF = 400
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def identity(descriptor: int) -> str:
    """The same for every descriptor of one pipe or terminal, in any process."""
    status = os.fstat(descriptor)
    return f"{status.st_dev}:{status.st_ino}"


def create(folder: str | os.PathLike[str], name: str) -> int:
    """Open a new trace file that only its owner can read."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
    return os.open(os.path.join(folder, f"{name}.jsonl"), flags, 0o600)


class Tracer:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._output: int | None = None
        with contextlib.suppress(OSError):
            if identity(1) == os.environ.get(OUTPUT_VARIABLE):
                self._output = os.dup(1)
        self._begin()
        threads.after_fork(self._begin)

    def _begin(self) -> None:
        self._name = f"{os.getpid()}-{os.urandom(2).hex()}{UNMARKED if self._output is None else ''}"
        self._file: int | None = None
        self._ended = False
        self._unsettled: dict[int, str] = {}

    def __call__(self, event: Event) -> None:
        if self._ended or event.kind == "partial":
            return
        with contextlib.suppress(Exception):
            if event.kind == "text":
                text = self._unsettled.pop(event.id, "") + event.value
                end = safe_length(text)
                self._unsettled[event.id] = text[end:]
                self.write("text", event.id, event.parent, {"text": redact(text[:end], WHOLE)})
                return
            if (rest := self._unsettled.pop(event.id, "")) and event.kind == "reply":
                self.write("text", event.id, event.parent, {"text": redact(rest, WHOLE)})
            self.write(event.kind, event.id, event.parent, _details(event))

    def write(self, kind: str, id: int | None, parent: int | None, details: dict[str, Any]) -> None:
        line = _encode({"kind": kind, "time": time.time(), "id": id, "parent": parent, **details})
        try:
            if self._file is None:  # Threads that race here open the same file, which does no harm.
                self._file = create(self._folder, self._name)
            os.write(self._file, line.encode("ascii") + b"\n")
            if self._output is not None and kind != "ask_start":  # None of the user's code runs before the next event.
                os.write(self._output, b"%s%s;%d\a" % (MARK, self._name.encode(), os.lseek(self._file, 0, os.SEEK_CUR)))
        except BlockingIOError:  # The console finds the line without a mark too, a moment later.
            pass
        except OSError:
            self._ended = True


@functools.cache
def observer(folder: str) -> Tracer:
    return Tracer(folder)


@contextlib.contextmanager
def gathering(parent: int | None, total: int | None) -> Iterator[Callable[[bool], None]]:
    """Tell the console where a gather starts and ends. It draws the bar, so the value has nothing to do."""
    tracer = observer(os.environ[FOLDER_VARIABLE])
    tracer.write("gather_start", None, parent, {"total": total})
    try:
        yield lambda failed: None
    finally:
        tracer.write("gather_end", None, parent, {})


def _details(event: Event) -> dict[str, Any]:
    value, receipt = event.value, event.receipt
    match event.kind:
        case "invocation_start":
            return {"name": event.name}
        case "ask_start" if receipt is not None:
            return {"name": redact(event.name, _BRIEF), "site": receipt.site}
        case "request" if receipt is not None:
            details = {"model": redact(event.name, _BRIEF)}
            if not receipt.turns:
                details |= _question(value)
            elif value.correction:
                details["correction"] = redact(value.correction, WHOLE)
            return details
        case "reply":
            return _reply(value)
        case "invalid":
            return {"problems": [redact(problem, _BRIEF) for problem in value[:20]]}
        case "tool_start":
            return {"name": redact(event.name, _BRIEF), "args": preview_fields(value.args.items(), WHOLE)}
        case "tool_end" if value.outcome != "ok":
            return {"outcome": value.outcome, "error": redact(value.error or "", WHOLE), **_stopped(event.error)}
        case "tool_end" | "ask_end" | "invocation_end" if event.error is None:
            result = value.result if event.kind == "tool_end" else value
            if type(result) is str:
                return {"text": redact(result, WHOLE)}
            return {"value": preview(result, _BRIEF * 10 if event.kind == "invocation_end" else WHOLE)}
        case "ask_end" | "invocation_end":
            error = event.error
            kind, message = (
                (error.code, error.message) if isinstance(error, NolaError) else (type(error).__name__, error)
            )
            return {"error": redact(f"{kind}: {message}".removesuffix(": "), _BRIEF * 10), **_stopped(error)}
    return {}


def _stopped(error: BaseException | None) -> dict[str, Any]:
    """A cancellation, Ctrl-C or an exit is not a failure of the ask."""
    return {} if error is None or isinstance(error, Exception) else {"stopped": True}


def _question(request: Request) -> dict[str, Any]:
    data = getattr(request.transcript[-1], "data", None) or {}
    parts, values = [], []
    for part in data.get("task", ()):
        if isinstance(part, str):
            parts.append(("words", redact(part, _BRIEF)))
        elif "tools" in part:
            parts.append(("tools", redact(", ".join(part["tools"]), _BRIEF)))
        else:
            parts.append(("value", redact(part["name"], _BRIEF)))
            values.append(preview_fields([(part["name"], part["value"])], _BRIEF, " = "))
    if "call" in data:
        parts.append(("call", data["call"]))
    return {
        "parts": parts,
        "values": values,
        "system": redact(request.config_system or "", WHOLE),
        "prompt": redact(request.prompt, WHOLE),
    }


def _reply(reply: Reply) -> dict[str, Any]:
    return {
        "model": redact(reply.model, _BRIEF),
        "text": redact(reply.text, WHOLE),
        "calls": len(reply.tool_calls),
        "usage": reply.usage,
        "replayed": reply.replayed,
    }
