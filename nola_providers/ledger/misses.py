"""NOLA3008: how a request differs from the nearest recording."""

from __future__ import annotations

import difflib
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nola_core import jsontext
from nola_core.errors import NolaError, ReplayMiss
from nola_core.models.fingerprint import Data, with_turns_listed
from nola_providers.ledger.entries import steps_of
from nola_providers.ledger.masks import Mask
from nola_providers.ledger.picking import Progress
from nola_providers.ledger.reading import Recording, order_of
from nola_providers.ledger.sharing import SharedData

_FINALISTS = 8
_SEARCH_TERMS = 200
_BYTES_SEARCHED = 400_000_000
_LINES_COMPARED = 400
_LINES_SHOWN = 24
_WIDTH = 110


def miss(
    path: Path,
    progress: Progress,
    correction: str | None,
    same: Recording | None,
    others: Sequence[Recording],
    shared: SharedData,
    hint: str,
) -> NolaError:
    """`same` is a recording of this very ask, which went another way. Without one, the nearest of `others` is shown."""
    mask, turn = progress.mask, len(progress.positions)
    if same is not None:
        detail = _where_they_differ(progress, correction, same, mask)
    elif others:
        ask = with_turns_listed(progress.ask)
        now = list(_outline(ask))
        candidates = [
            (recording, list(_outline(with_turns_listed(mask.apply(shared.ask_of(recording.entries()[0]))))))
            for recording in _shortlist(ask, others)
        ]
        nearest, then = max(candidates, key=lambda pair: (_likeness(pair[1], now), pair[0].run))
        if set(_task(then)).isdisjoint(_task(now)):  # Another ask altogether: its type and tools would only be noise.
            then, now = _task(then) or then, _task(now) or now
        detail = _difference(nearest, then, now)
    else:
        detail = "The ledger is empty."
    what = "this ask" if same is None or turn == 1 else f"turn {turn} of this ask"
    return ReplayMiss(f"the ledger {path} has no recording of {what}", detail=detail, hint=hint)


def _where_they_differ(progress: Progress, correction: str | None, recording: Recording, mask: Mask) -> str:
    entries = recording.entries()
    for (_, now), then in zip(progress.steps, steps_of(entries), strict=False):
        lines = list(_outline(mask.apply(then))), list(_outline(now))
        if lines[0] != lines[1]:
            advice = "If a result changes on every run, mask that part with replay(..., volatile=[pattern])."
            return f"{_difference(recording, *lines)}\n{advice}"
    if any(order_of(entry) not in (None, now.order) for entry, now in zip(entries, progress.positions, strict=False)):
        return (
            f"The recording at line {recording.line} has the fields of the type, or the keys of an OrderedDict, "
            "in another order."
        )
    if correction and recording.finished:
        return f"The answer recorded at line {recording.line} is no longer accepted. Nola would now say:\n{correction}"
    return f"The recording at line {recording.line} stops before this turn" + (
        "." if recording.finished else ": that ask was cut short."
    )


def _shortlist(ask: Data, recordings: Sequence[Recording]) -> Sequence[Recording]:
    """Narrow a large ledger down without parsing it, by searching for the ask's whole strings and then its words."""
    texts = list(itertools.islice(_strings([ask.get("call"), ask.get("task"), ask]), _SEARCH_TERMS))
    wholes = [jsontext.dumps(text) for text in texts]
    words = [jsontext.dumps(word)[1:-1] for text in texts for word in text[:2000].split()]
    budget, size = _BYTES_SEARCHED, sum(len(recording.text) for recording in recordings)
    for term in list(dict.fromkeys(wholes[: _SEARCH_TERMS // 2] + words))[:_SEARCH_TERMS]:
        if len(recordings) <= _FINALISTS or budget < 0:
            break
        wanted, budget = term.encode("utf-8"), budget - size
        holders = [recording for recording in recordings if wanted in recording.text]
        if 0 < len(holders) < len(recordings):
            recordings, size = holders, sum(len(recording.text) for recording in holders)
    return recordings[-_FINALISTS:]


def _strings(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _strings(item)


def _outline(data: Any, label: str = "") -> Iterator[str]:
    """Data as lines that each begin with their path, such as `task.bike.size: 54`."""
    if isinstance(data, dict) and data:
        if isinstance(name := data.get("name"), str) and len(data) > 1:
            label, data = f"{label}.{name}", {key: item for key, item in data.items() if key != "name"}
        if data.keys() == {"value"}:
            yield from _outline(data["value"], label)
            return
        for key in sorted(data, key=str) if label else data:
            yield from _outline(data[key], f"{label}.{key}" if label else key)
    elif isinstance(data, list) and (label in ("task", "context") or any(isinstance(i, dict | list) for i in data)):
        for item in data:
            yield from _outline(item, label)
    else:
        for piece in re.split("(?<=\n)(?=.)", data, flags=re.S) if isinstance(data, str) else [data]:
            yield f"{label}: {jsontext.dumps(piece)}"


def _task(outline: list[str]) -> list[str]:
    return [line for line in outline if line.startswith(("task", "call"))]


def _likeness(then: list[str], now: list[str]) -> float:
    lines, words = (set(then), set(now)), (set(" ".join(then).split()), set(" ".join(now).split()))
    return sum(len(a & b) / (len(a | b) or 1) for a, b in (lines, words))


def _difference(recording: Recording, then: list[str], now: list[str]) -> str:
    if then == now:
        return f"The recording at line {recording.line} reads the same, but its fingerprint differs. Was it edited?"
    skip = max(_in_common(then, now) - 1, 0)
    then, now = then[skip : skip + _LINES_COMPARED], now[skip : skip + _LINES_COMPARED]
    lines: list[str] = []
    for group in difflib.SequenceMatcher(None, then, now, autojunk=False).get_grouped_opcodes(1):
        for tag, a, b, c, d in group:
            if tag == "equal":
                lines += [f"    {_clip(line, 0)}" for line in then[a:b]]
                continue
            at = _in_common(then[a], now[c]) if tag == "replace" else 0
            for sign, changed in ("-", then[a:b]), ("+", now[c:d]):
                shown = changed[: _LINES_SHOWN // 3]
                lines += [f"  {sign} {_clip(line, 0 if row else at)}" for row, line in enumerate(shown)]
                if len(changed) > len(shown):
                    lines.append(f"  {sign} ...")
    if len(lines) > _LINES_SHOWN:
        lines[_LINES_SHOWN:] = ["    ..."]
    if len({unicodedata.normalize("NFKC", "\n".join(side)) for side in (then, now)}) == 1:
        lines.append("They differ only in characters that look alike, such as a no-break space or a combining accent.")
    return "\n".join([f"The nearest recording is at line {recording.line} (- recorded, + now):", *lines])


def _in_common(one: Sequence[str], other: Sequence[str]) -> int:
    """How many items the two begin with alike."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _clip(line: str, focus: int) -> str:
    """Shorten a line, keeping its label and the place where it begins to differ."""
    if focus > _WIDTH - 30:
        line = f"{line.partition(': ')[0][:40]}: ...{line[focus - 25 :]}"
    return line if len(line) <= _WIDTH else line[:_WIDTH] + "..."
