"""A ledger file as recordings. A recording is one attempt at one ask: consecutive lines, one for each turn.

A last line that a crash left unfinished is skipped, as is a later turn whose earlier turns were deleted. Any other
line that is no entry is NOLA3007. This module loads no pydantic, so `nola check` can use it.
"""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

from nola_core import jsontext
from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaError

VERSION = 2
MAX_DEPTH = 300  # Above any value with the levels around it, and below what Python can recurse through.
Entry = dict[str, Any]

_REQUIRED = {"v": int, "fingerprint": str, "request": dict, "response": dict, "model": str}
_OPTIONAL = {"run": str, "ask": str, "attempt": int, "turn": int, "alias": str, "asked": str, "end": str}
_FIELDS = {**_REQUIRED, **_OPTIONAL, "order": str, "sample": int}
_SHARED: dict[str, type] = {"shared": str, "after": str}
_RESPONSE = {"text": str, "tool_calls": list, "stop": str, "draft": bool, "usage": dict, "native": dict}
_RESPONSE |= {"bad_call": str, "pricing": dict}
_CALL: dict[str, type] = {"name": str, "arguments": str, "id": str}
_KINDS = {int: "a whole number", str: "a string", dict: "an object", list: "a list", bool: "true or false"}
_REPAIR_HINT = "restore the file from version control, or delete that line and record again"
_MOST_FINDINGS = 20


class Recording(NamedTuple):
    fingerprint: str
    """Of its first turn."""
    run: str
    ask: str
    attempt: int
    alias: str
    """The model's name in the config."""
    asked: str
    """The identity of the model that was wrapped."""
    order: str | None
    """The digest of its first turn's order of fields and keys. None in version 1, which does not record it."""
    sample: int
    """How many equal asks came before it, if `cached` counted them."""
    by_cached: bool
    end: str
    """How it ended: "answered", "invalid" or "failed". Empty if its last lines are missing."""
    line: int
    offset: int
    text: bytes
    """Its lines, as they stand in the file."""

    @property
    def finished(self) -> bool:
        return self.end in ("answered", "invalid")

    def entries(self) -> list[Entry]:
        return [jsontext.loads(line.decode("utf-8")) for line in self.text.split(b"\n") if line.strip()]


class SharedLine(NamedTuple):
    """A turn of a history or a piece of context, which recordings refer to by `id`."""

    id: str
    after: str
    """The id of the turn before it, if it is a turn and there is one."""
    data: Any
    offset: int
    text: bytes


def order_of(entry: Entry) -> str | None:
    return None if entry["v"] == 1 else str(entry.get("order", ""))


def _refuse(error: NolaError) -> NoReturn:
    raise error


def scan(
    lines: Iterable[bytes],
    path: str | os.PathLike[str],
    offset: int = 0,
    first_line: int = 1,
    on_error: Callable[[NolaError], None] = _refuse,
    on_shared: Callable[[SharedLine], None] = lambda line: None,
) -> Iterator[tuple[Recording, list[Entry]]]:
    """The recordings in a binary file, read from `offset` on, each with its entries."""
    entries: list[Entry] = []
    texts: list[bytes] = []
    start = 0, 0
    for number, line in enumerate(lines, first_line):
        if line.startswith(codecs.BOM_UTF8):
            line, offset = line[3:], offset + 3
        here, offset = offset, offset + len(line)
        if not line.strip():
            continue
        try:
            entry = _parse(line, path, number)
        except NolaError as error:
            if is_torn(line):
                break  # If it is still being written, reading on would take its second half for a line.
            on_error(error)
            continue
        if _is_shared(entry):
            on_shared(SharedLine(entry["shared"], entry.get("after", ""), entry["data"], here, line))
            continue
        if entry.get("turn", 1) == 1:
            if entries:
                yield _recording(entries, texts, *start)
            entries, texts, start = [], [], (number, here)
        elif not entries or _attempt_of(entry) != _attempt_of(entries[0]) or entry["turn"] != len(entries) + 1:
            continue
        entries.append(entry)
        texts.append(line)
        if "end" in entry:
            yield _recording(entries, texts, *start)
            entries = []
    if entries:
        yield _recording(entries, texts, *start)


def read(
    path: str | os.PathLike[str],
    on_error: Callable[[NolaError], None] = _refuse,
    on_shared: Callable[[SharedLine], None] = lambda line: None,
) -> Iterator[tuple[Recording, list[Entry]]]:
    try:
        with open(path, "rb") as file:
            yield from scan(file, path, on_error=on_error, on_shared=on_shared)
    except OSError as error:
        raise unreadable(path, error) from None


def diagnose(path: str | os.PathLike[str]) -> list[Diagnostic]:
    """What is wrong with a ledger: the first few lines that `replay` would refuse."""
    found: list[Diagnostic] = []

    def note(error: NolaError) -> None:
        if len(found) == _MOST_FINDINGS - 1 or "UTF-16" in error.message or "several lines" in error.message:
            raise error
        found.append(error.diagnostic)

    try:
        for _ in read(path, note):
            pass
    except NolaError as error:
        found.append(error.diagnostic)
    return found


def is_torn(line: bytes) -> bool:
    """Whether this is the start of an entry that was never finished, or the zeros that a power cut leaves."""
    if line.endswith(b"\n") or not (line.startswith(b"{") or not line.strip(b"\0")):
        return False
    try:
        jsontext.decoder.raw_decode(line.decode("utf-8", "replace"))
    except (ValueError, RecursionError, ArithmeticError):
        return True
    return False


def unreadable(path: str | os.PathLike[str], error: OSError) -> NolaError:
    return NolaError(
        "NOLA3007",
        f"cannot read the ledger {os.fspath(path)}: {error.strerror or error}",
        hint="check the path and its permissions",
    )


def _is_shared(entry: Entry) -> bool:
    return "shared" in entry and "fingerprint" not in entry


def _attempt_of(entry: Entry) -> tuple[str, str, int]:
    return entry.get("run", ""), entry.get("ask", ""), entry.get("attempt", 1)


def _recording(entries: list[Entry], texts: list[bytes], line: int, offset: int) -> tuple[Recording, list[Entry]]:
    first = entries[0]
    alias, asked, end = first.get("alias", "default"), first.get("asked", ""), entries[-1].get("end", "")
    source = alias, asked, order_of(first), first.get("sample", 0), bool(first.get("cached"))
    run, ask, attempt = _attempt_of(first)
    return Recording(first["fingerprint"], run, ask, attempt, *source, end, line, offset, b"".join(texts)), entries


def _parse(line: bytes, path: str | os.PathLike[str], number: int) -> Entry:
    hint = _REPAIR_HINT
    try:
        entry: Entry = jsontext.loads(text := line.decode("utf-8"))
        too_deep = jsontext.nests_deeper(entry, text, MAX_DEPTH)
        problem = f"nests more than {MAX_DEPTH} levels deep" if too_deep else _problem(entry)
        if not problem:
            return entry
        if "format" in problem:
            hint = "upgrade Nola, or record the ledger again with this version"
    except ValueError as error:
        problem, hint = _why_not_json(line, error)
    raise NolaError("NOLA3007", f"line {number} of the ledger {problem}", hint=hint, path=os.fspath(path), line=number)


def _why_not_json(line: bytes, error: ValueError) -> tuple[str, str]:
    """The problem and its hint. Where the whole file was saved wrongly, deleting the line would only lose entries."""
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b'{\0"\0', b'\0{\0"')):
        return "is UTF-16, not UTF-8", "save the ledger as UTF-8"
    if isinstance(error, UnicodeDecodeError):
        return "is not UTF-8", "save the ledger as UTF-8"
    if line.startswith((b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")):
        hint = "delete the markers and keep the lines of both sides: the newest recording of each ask is used"
        return "is a git conflict marker", hint
    if line.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer", "fetch the ledger itself with `git lfs pull`"
    if b"\r" in line.strip():
        return "holds lines that end in CR alone", "save the ledger with LF or CRLF line ends"
    if line.strip() in (b"{", b"["):
        return (
            "starts an entry that is spread over several lines",
            "undo the formatting, so that each entry is one line",
        )
    if b'}{"v":' in line.replace(codecs.BOM_UTF8, b""):
        return "holds several entries", 'put a line break before each {"v":'
    return "is not JSON", _REPAIR_HINT


def _problem(entry: Any) -> str:
    if type(entry) is not dict:
        return "is not a JSON object"
    if type(entry.get("v")) is int and not 1 <= entry["v"] <= VERSION:
        return f"is in format {entry['v']}, and this Nola reads formats 1 to {VERSION}"
    if _is_shared(entry):
        return _mistyped(entry, _SHARED) if "data" in entry else "lacks `data`"
    if not entry.keys() >= _REQUIRED.keys():
        return "lacks " + ", ".join(f"`{name}`" for name in _REQUIRED if name not in entry)
    if problem := _mistyped(entry, _FIELDS) or _mistyped(response := entry["response"], _RESPONSE):
        return problem
    if "text" not in response and "tool_calls" not in response:
        return "has a `response` with neither `text` nor `tool_calls`"
    if response.get("stop", "end") not in ("end", "length", "refusal"):
        return "has a `stop` that is not end, length or refusal"
    if "usage" in response and not all(type(count) is int for count in response["usage"].values()):
        return "has a `usage` that is not whole numbers"
    for call in response.get("tool_calls", ()):
        if type(call) is not dict or not call.keys() >= {"name", "arguments"} or _mistyped(call, _CALL):
            return "has a tool call whose `name` and `arguments` are not both strings"
    return ""


def _mistyped(fields: Entry, kinds: dict[str, type]) -> str:
    for name, value in fields.items():
        if name in kinds and type(value) is not kinds[name]:
            return f"has a `{name}` that is not {_KINDS[kinds[name]]}"
    return ""
