"""Storing a conversation's history and context once.

Each earlier turn, and each long piece of context, is a line of its own, with a digest of its content as its id. A turn
names the turn before it, so an ask refers to its whole history by one id. As ids depend on content alone, ledgers can
be merged line by line. Replay goes by fingerprints, and reads these lines only for `volatile` and to explain a miss.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from nola_core import jsontext
from nola_core.errors import NolaError
from nola_core.models.fingerprint import Data, History, digest
from nola_providers.ledger.indexing import CompactTable, LedgerIndex, index_of
from nola_providers.ledger.reading import VERSION, Entry, SharedLine
from nola_providers.ledger.writing import append

_SHORTEST_SHARED = 160  # Characters. Shorter context is not worth a line and a reference.
_MISSING = "(its line is missing from the ledger)"


def append_recording(path: Path, entries: list[Entry], private: bool) -> None:
    """Append a recording, after those of its shared lines that the file does not have yet."""
    ask = entries[0]["request"]
    if "conversation" not in ask:
        append(path, lambda: _encoded(entries), private)
        return
    last: _StoredTurn | None = ask["conversation"].fold("stored", _store_turn, None)
    context_lines: list[Entry] = []
    request = {**_with_context_shared(ask, context_lines), "conversation": {"shared": last.id} if last else []}
    stored = index_of(_StoredIds, path)

    def make_lines() -> bytes:
        with open(path, "rb") as file:
            stored.catch_up(file, holding_file_lock=True)
        groups, turn = [context_lines], last
        while turn is not None and hash(turn.id) not in stored.ids:
            groups.append(turn.lines)
            turn = turn.before
        new = {line["shared"]: line for lines in reversed(groups) for line in lines}
        missing = [line for name, line in new.items() if hash(name) not in stored.ids]
        return _encoded([*missing, {**entries[0], "request": request}, *entries[1:]])

    with stored.lock:
        append(path, make_lines, private)


class _StoredTurn(NamedTuple):
    id: str
    lines: list[Entry]
    """Those of its context, and then its own."""
    before: _StoredTurn | None


def _store_turn(before: _StoredTurn | None, node: History) -> _StoredTurn:
    lines: list[Entry] = []
    return _StoredTurn(
        _share(_with_context_shared(node.turn, lines), lines, before.id if before else ""), lines, before
    )


def _share(data: Any, lines: list[Entry], after: str = "") -> str:
    name = digest([after, data])
    lines.append({"v": VERSION, "shared": name, **({"after": after} if after else {}), "data": data})
    return name


def _with_context_shared(turn: Data, lines: list[Entry]) -> Data:
    """Share each long part, so that it is stored once while its neighbours change, and then each long scope."""

    def shared(data: Any) -> Any:
        return {"shared": _share(data, lines)} if len(jsontext.dumps(data)) >= _SHORTEST_SHARED else data

    if "context" not in turn:
        return turn
    return {**turn, "context": [shared(list(map(shared, scope))) for scope in turn["context"]]}


def _encoded(entries: list[Entry]) -> bytes:
    return "".join([jsontext.dumps(entry) + "\n" for entry in entries]).encode("utf-8")


class _StoredIds(LedgerIndex):
    """Which shared lines a file has."""

    def clear(self) -> None:
        self.ids = CompactTable()

    def add_shared(self, line: SharedLine) -> None:
        self.ids.add(hash(line.id))

    def on_bad_line(self, error: NolaError) -> None:
        """The answer has been paid for, so damage elsewhere in the file must not keep it from being written."""


class SharedData:
    """The shared lines of a ledger. They may have been edited or deleted, so they may have any shape."""

    def __init__(self) -> None:
        self._lines: dict[str, SharedLine] = {}
        self._histories: dict[str, History] = {}

    def add(self, line: SharedLine) -> None:
        self._lines.setdefault(line.id, line)

    def ask_of(self, first_entry: Entry) -> Data:
        """A recording's ask, with all that it refers to put back."""
        ask: Data = self._with_context(first_entry["request"])
        if name := _reference(ask.get("conversation")):
            return {**ask, "conversation": self._history(name)}
        return ask

    def used_by(self, asks: Iterable[Data]) -> list[SharedLine]:
        """The lines that these asks refer to, directly or through others."""
        used: dict[str, SharedLine] = {}
        pending: list[Any] = list(asks)
        while pending:
            item = pending.pop()
            if isinstance(item, list):
                pending += item
            elif (name := _reference(item)) in self._lines and name not in used:
                line = used[name] = self._lines[name]
                pending += line.data, {"shared": line.after}
            elif isinstance(item, dict):
                pending += item.get("context"), item.get("conversation")
        return list(used.values())

    def _history(self, name: str) -> History:
        unread: dict[str, SharedLine] = {}
        while name in self._lines and name not in self._histories and name not in unread:
            unread[name] = self._lines[name]
            name = unread[name].after
        history = self._histories.get(name) or (History(History(), _MISSING) if name else History())
        for line in reversed(unread.values()):
            history = self._histories[line.id] = History(history, self._with_context(line.data))
        return history

    def _with_context(self, turn: Any) -> Any:
        if not isinstance(turn, dict) or not isinstance(turn.get("context"), list):
            return turn
        scopes = map(self._resolved, turn["context"])
        return {**turn, "context": [list(map(self._resolved, s)) if isinstance(s, list) else s for s in scopes]}

    def _resolved(self, item: Any) -> Any:
        name = _reference(item)
        return item if not name else self._lines[name].data if name in self._lines else _MISSING


def _reference(item: Any) -> str:
    name = item.get("shared") if isinstance(item, dict) else None
    return name if isinstance(name, str) else ""
