"""What changed between two ledgers, in the recordings that replay would give."""

import difflib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nola_cli.ledger.showing import describe_parts, labelled, spent
from nola_cli.output import Style, count, paint, short_path
from nola_core import jsontext
from nola_core.diagnostic import printable
from nola_core.models.fingerprint import Data, digest
from nola_core.values.messages import ToolCall
from nola_providers.ledger.picking import by_ask, replayable
from nola_providers.ledger.reading import Entry, Recording, read
from nola_providers.ledger.sharing import SharedData

_LABELS = ["ask", "system", "context", "type", "tools", "params", "model", "call", "answer", "end", "spent"]


class _Ask(NamedTuple):
    recording: Recording
    entries: list[Entry]
    request: Data

    @property
    def task(self) -> list[Any]:
        task = self.request.get("task")
        return task if isinstance(task, list) else []


def compare_ledgers(old_path: Path, new_path: Path, verbose: bool) -> None:
    old, new = _asks(old_path), _asks(new_path)
    tally: Counter[str] = Counter()
    for before, after in _paired(old, new):
        ask = after or before
        assert ask is not None
        rows = list(_changes(before, after))
        verdict = "removed" if after is None else "added" if before is None else "changed" if rows else "the same"
        tally[verdict] += 1
        if verdict == "the same":
            continue
        place = printable(f"{short_path(new_path if after else old_path)}:{ask.recording.line}")
        print(f"{paint(place, 'bold')}  {verdict}")
        if not (before and after and describe_parts(before.task) != describe_parts(after.task)):
            print(labelled("ask", "cyan", describe_parts(ask.task), verbose))
        for sign, label, text in rows:
            style: Style = "red" if sign == "-" else "green"
            print(paint(sign, style) + labelled(label, style, text, verbose)[1:])
        print()
    counts = [f"{tally[word]:,} {word}" for word in ("changed", "added", "removed", "the same") if tally[word]]
    print(": ".join(filter(None, [count(tally.total(), "ask"), ", ".join(counts)])))
    for label, asks in ("old", old), ("new", new):
        if total := spent(entry for ask in asks for entry in ask.entries):
            print(f"{label}: {total}")


def _asks(path: Path) -> list[_Ask]:
    """The last attempt of each ask that has not been replaced, in file order."""
    shared = SharedData()
    groups: defaultdict[tuple[str, str], list[Recording]] = defaultdict(list)
    for recording, _ in read(path, on_shared=shared.add):
        groups[recording.alias, recording.fingerprint].append(recording)
    asks = {}
    for recordings in groups.values():
        for order in {recording.order or "" for recording in recordings}:
            for attempts in by_ask(replayable(recordings, order)):
                entries = attempts[-1].entries()
                asks[attempts[-1].offset] = _Ask(attempts[-1], entries, shared.ask_of(entries[0]))
    return [asks[offset] for offset in sorted(asks)]


def _paired(old: list[_Ask], new: list[_Ask]) -> list[tuple[_Ask | None, _Ask | None]]:
    """Pair equal asks, then those with the same task, then reworded ones by their values, and last by their words."""
    keys: list[Callable[[_Ask], Hashable]] = [
        lambda ask: (ask.recording.alias, ask.recording.fingerprint),
        lambda ask: digest(ask.task),
        lambda ask: _digest_of_any([part for part in ask.task if isinstance(part, dict) and "value" in part]),
        lambda ask: _digest_of_any([part for part in ask.task if isinstance(part, str)]),
    ]
    partners: dict[int, _Ask] = {}
    unpaired = {ask.recording.offset: ask for ask in old}
    for key in keys:
        waiting: defaultdict[Hashable, deque[_Ask]] = defaultdict(deque)
        for ask in unpaired.values():
            waiting[key(ask)].append(ask)
        for ask in reversed(new):  # Where a reworded ask stands beside its older form, the later one is meant.
            if ask.recording.offset not in partners and (found := key(ask)) and waiting[found]:
                partners[ask.recording.offset] = unpaired.pop(waiting[found].pop().recording.offset)
    return [*((partners.get(ask.recording.offset), ask) for ask in new), *((ask, None) for ask in unpaired.values())]


def _digest_of_any(parts: list[Any]) -> str:
    return digest(parts) if parts else ""


def _changes(before: _Ask | None, after: _Ask | None) -> Iterator[tuple[str, str, str]]:
    """The rows that only one side has, each with "-" or "+"."""
    old, new = (list(_rows(ask)) if ask else [] for ask in (before, after))
    if before is None or after is None:
        old, new = ([row for row in rows if row[0] in ("call", "answer", "end")] for rows in (old, new))
    for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            changed = [*(("-", *row) for row in old[a:b]), *(("+", *row) for row in new[c:d])]
            yield from sorted(changed, key=lambda row: _LABELS.index(row[1]))


def _rows(ask: _Ask) -> Iterator[tuple[str, str]]:
    yield "ask", describe_parts(ask.task)
    for key in "system", "context", "type", "tools", "params":
        if key in ask.request:
            yield key, jsontext.dumps(ask.request[key])
    yield "model", ", ".join(dict.fromkeys(entry["model"] for entry in ask.entries))
    for entry in ask.entries:
        for call in entry["response"].get("tool_calls", ()):
            args = ToolCall(call["name"], call["arguments"]).args
            yield "call", f"{call['name']}({jsontext.dumps(args) if args else call['arguments']})"
    last = ask.entries[-1]["response"]
    if "tool_calls" not in last:
        try:
            yield "answer", jsontext.dumps(jsontext.loads(last["text"]))  # Other spacing is no change.
        except ValueError:
            yield "answer", last["text"]
    if ask.recording.end != "answered":
        yield "end", ask.recording.end or "failed"
    if total := spent(ask.entries):
        yield "spent", total
