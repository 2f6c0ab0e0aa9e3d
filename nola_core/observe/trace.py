"""The observer inside a program that `nola console` watches. It writes each event as a record: one line of JSON.

- Each process has a file of its own, and a line is one write, so neither threads nor processes need a lock.
- The console also relays the program's standard output. After each line, a marker in that output names the file and
  its length, which tells the console where the event belongs among the program's own lines. Markers go only to the
  pipe or terminal that the console named, never to one that the program set up for a child.
- What the model was sent is written as it was sent, with its secrets already masked. All other text is redacted here.
- A record holds a reply's pricing, not its cost. Looking up a price is slow at first, so the console does it.
- A fault here ends the trace, never the program.

A record has `kind` (an event's, or `gather_start`, `gather_end`), `time`, `id` and `parent`; `details` has the rest.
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
from nola_core.errors import NolaError, Suspended
from nola_core.models.protocol import Fault, Reply, Request
from nola_core.observe.events import Event
from nola_core.preview import preview, preview_fields
from nola_core.redaction import cut, redact, safe_length

FOLDER_VARIABLE = "NOLA_TRACE"
OUTPUT_VARIABLE = "NOLA_TRACE_OUTPUT"
MARK = b"\x1b]nola;"
"""Starts a marker. The file's name, `;`, its length and BEL follow."""
UNMARKED = "-unmarked"
"""The suffix of a trace file whose process writes no markers, because its output goes elsewhere."""
WHOLE = 1_000_000
_LONG = 4000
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
        self.send_secrets: Callable[[], frozenset[str]] = frozenset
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
        self._held_back: dict[int, str] = {}
        """For each stream, the end of its text, which may be the start of a key."""

    def __call__(self, event: Event) -> None:
        if self._ended or event.kind == "partial":
            return
        with contextlib.suppress(Exception):
            if event.kind == "text":
                text = self._held_back.pop(event.id, "") + event.value
                end = safe_length(text)
                self._held_back[event.id] = text[end:]
                self.write("text", event.id, event.parent, {"text": redact(text[:end], WHOLE)})
                return
            if (rest := self._held_back.pop(event.id, "")) and event.kind == "reply":
                self.write("text", event.id, event.parent, {"text": redact(rest, WHOLE)})
            self.write(event.kind, event.id, event.parent, details(event, self.send_secrets()))

    def write(self, kind: str, id: int | None, parent: int | None, fields: dict[str, Any]) -> None:
        line = _encode({"kind": kind, "time": time.time(), "id": id, "parent": parent, **fields})
        try:
            if self._file is None:  # Threads that race here open the same file, which does no harm.
                self._file = create(self._folder, self._name)
            os.write(self._file, line.encode("ascii") + b"\n")
            if self._output is not None and kind != "ask_start":  # None of the user's code runs before the next event.
                os.write(self._output, b"%s%s;%d\a" % (MARK, self._name.encode(), os.lseek(self._file, 0, os.SEEK_CUR)))
        except BlockingIOError:  # The console finds the line without a marker too, a moment later.
            pass
        except OSError:
            self._ended = True


_tracer = functools.cache(Tracer)


def observer(folder: str, send_secrets: Callable[[], frozenset[str]] = frozenset) -> Tracer:
    """`send_secrets` gives that setting of the config that is in force."""
    tracer = _tracer(folder)
    tracer.send_secrets = send_secrets
    return tracer


@contextlib.contextmanager
def gathering(parent: int | None, total: int | None) -> Iterator[Callable[[bool], None]]:
    """Tell the console where a gather starts and ends. It draws the bar, so the yielded callback does nothing."""
    tracer = _tracer(os.environ[FOLDER_VARIABLE])
    tracer.write("gather_start", None, parent, {"total": total})
    try:
        yield lambda failed: None
    finally:
        tracer.write("gather_end", None, parent, {})


def details(event: Event, send_secrets: frozenset[str] = frozenset()) -> dict[str, Any]:
    """What an event's record holds, besides its kind, time, id and parent."""

    def text(words: str, limit: int = WHOLE) -> str:
        return redact(words, limit, send_secrets)

    value, receipt = event.value, event.receipt
    match event.kind:
        case "invocation_start":
            return {"name": event.name}
        case "ask_start" if receipt is not None:
            tags = preview_fields(receipt.tags.items(), _BRIEF)
            return {"name": text(event.name, _BRIEF), "site": receipt.site, "tags": tags}
        case "request" if receipt is not None:
            model = {"model": text(event.name, _BRIEF)}
            if not receipt.turns:
                return {**model, **_question(value), "system": text(value.config_system or "")}
            if value.correction:
                return {**model, "correction": text(value.correction)}
            return {**model, "results": _results(value)}
        case "reply":
            return {
                "model": text(value.model, _BRIEF),
                "text": text(value.text),
                "calls": len(value.tool_calls),
                "replayed": value.replayed,
                "response_id": text(value.response_id, _BRIEF),
                "dropped_params": value.dropped_params,
                **_charge(value),
            }
        case "fault":
            return {"model": text(value.model, _BRIEF), "error": text(_summary(value.error), _LONG), **_charge(value)}
        case "invalid":
            return {"problems": [text(problem, _BRIEF) for problem in value[:20]]}
        case "tool_start":
            args = preview_fields(value.args.items(), WHOLE, exempt=send_secrets)
            return {"name": text(event.name, _BRIEF), "args": args}
        case "tool_end" if value.outcome != "ok":
            return {"outcome": value.outcome, "error": text(value.error or ""), **_stopped(event.error)}
        case "tool_end" if type(value.result) is str:
            return {"text": text(value.result)}
        case "tool_end":
            return {"value": preview(value.result, WHOLE, send_secrets)}
        case "ask_end" | "invocation_end" if event.error is not None:
            return {"error": text(_summary(event.error), _LONG), **_stopped(event.error)}
        case "ask_end" | "invocation_end" if type(value) is str:
            return {"text": text(value)}
        case "ask_end" | "invocation_end":
            return {"value": preview(value, WHOLE if event.kind == "ask_end" else _LONG, send_secrets)}
    return {}


def _summary(error: BaseException) -> str:
    kind, message = (error.code, error.message) if isinstance(error, NolaError) else (type(error).__name__, error)
    return f"{kind}: {message}".removesuffix(": ")


def _stopped(error: BaseException | None) -> dict[str, Any]:
    """A cancellation, Ctrl-C or an exit is not a failure of the ask. Nor is the pause of a journalled run."""
    if isinstance(error, Suspended):
        return {"stopped": True, "paused": True}
    return {} if error is None or isinstance(error, Exception) else {"stopped": True}


def _charge(source: Reply | Fault) -> dict[str, Any]:
    return {"usage": source.usage, "pricing": None if source.pricing is None else source.pricing.as_data()}


def _question(request: Request) -> dict[str, Any]:
    prompts = (message.data for message in reversed(request.transcript) if message.role == "user" and message.data)
    data = next(prompts, {})
    parts, values = [], []
    for part in data.get("task", ()):
        if isinstance(part, str):
            parts.append(("words", cut(part, _BRIEF)))
        elif "tools" in part:
            parts.append(("tools", cut(", ".join(part["tools"]), _BRIEF)))
        else:
            parts.append(("value", cut(part["name"], _BRIEF)))
            values.append(preview_fields([(part["name"], part["value"])], _BRIEF, " = ", exempt=None))
    if "call" in data:
        parts.append(("call", data["call"]))
    return {"parts": parts, "values": values, "prompt": cut(request.prompt, WHOLE)}


def _results(request: Request) -> list[str]:
    """The last tool results as the model reads them. A str is left out, since `tool_end` shows it just so."""
    results = []
    for message in reversed(request.transcript):
        if message.role != "tool":
            break
        if message.outcome == "ok" and message.text != message.data:
            results.append(f"{message.name}: {cut(message.text, WHOLE)}")
    return results[::-1]
