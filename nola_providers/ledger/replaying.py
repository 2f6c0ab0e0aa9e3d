"""`replay`: answer from a ledger and from nothing else. It wraps no model, so it has no way to reach the network."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from nola_core.concurrency.io import IO
from nola_core.errors import NolaError
from nola_core.models.fingerprint import first_fingerprint
from nola_core.models.prices import Pricing
from nola_core.models.protocol import Attempt, Provider, Reply, Request
from nola_core.schema.tool_lists import offer
from nola_providers.ledger.entries import recorded_result, reply_of
from nola_providers.ledger.indexing import LedgerIndex, index_of
from nola_providers.ledger.masks import Mask, restore_response
from nola_providers.ledger.picking import (
    Position,
    Progress,
    by_ask,
    in_turn,
    may_take_more_attempts,
    positions_of,
    replayable,
)
from nola_providers.ledger.reading import Entry, Recording, SharedLine, order_of, unreadable
from nola_providers.ledger.recording import ledger_path
from nola_providers.ledger.sharing import SharedData
from nola_providers.ledger.volatile import GivenPatterns, compiled
from nola_providers.wrapping import misuse

GO_LIVE = """record it with `nola record`, if the config names a live model. Or go live:
    nola run --model openai:NAME    with OPENAI_API_KEY in .env; NAME such as gpt-6.2-sol
    nola run --model ollama:NAME    with a local model and no key; NAME such as llama3.2
`nola record --model ...` does the same, and keeps the answers for replay."""


def replay(
    path: str | os.PathLike[str], volatile: GivenPatterns = (), *, tools: Iterable[Any] = (), redact: GivenPatterns = ()
) -> Provider:
    """Answer each ask from the ledger at `path`.

    `volatile` patterns mask what changes in values and tool results. The listed `tools` do not run: they give their
    recorded results. `redact` takes the patterns that the ledger was recorded with.
    """
    return Replay(path, volatile, tools=tools, redact=redact)


class Replay(Provider):
    name = "replay"
    supports = frozenset({"tools", "media", "decisions"})

    def __init__(
        self,
        path: str | os.PathLike[str],
        volatile: GivenPatterns = (),
        hint: str = GO_LIVE,
        *,
        tools: Iterable[Any] = (),
        redact: GivenPatterns = (),
    ) -> None:
        self.path = ledger_path("replay", path)
        self.volatile, self.redact = compiled(volatile), compiled(redact, "redact")
        self.tools = _tool_names(tools)
        self._hint = hint

    def pricings(self) -> Sequence[Pricing | None]:
        return []  # Each reply brings the price that it was recorded with.

    async def respond(self, request: Request, io: IO) -> Reply:
        state = request.attempt.state
        progress: Progress | None = state.get(self)
        if progress is None:
            progress = state[self] = Progress(request, Mask(self.volatile, self.redact))
        progress.advance(request)
        if (order := state.pop((self, "order"), None)) is not None:
            # The last results came from the ledger, where an OrderedDict is a plain object.
            progress.positions[-1] = progress.positions[-1]._replace(order=order)
        entry = progress.entry() or self._find(progress, request)
        response = restore_response(self.redact, entry["response"], request) if self.redact else entry["response"]
        reply = reply_of(response, entry["model"])
        if self.tools and reply.tool_calls:
            following = progress.next_entry()
            reply.tool_results = {
                at: recorded_result(following, at, call.name)
                for at, call in enumerate(reply.tool_calls)
                if self._is_listed(call.name, request)
            }
            if reply.tool_results and following:
                state[self, "order"] = order_of(following)
        return reply

    def followed(self, attempt: Attempt) -> Recording | None:
        """The recording that last answered this attempt."""
        progress: Progress | None = attempt.state.get(self)
        return progress.recording if progress else None

    def _is_listed(self, offered_name: str, request: Request) -> bool:
        """A tool is known by the name that it is offered under, any part of that, or its function's own name."""
        names = {offered_name, *offered_name.split(".")}
        names.update(getattr(tool.execute, "__name__", "") for tool in request.tools if tool.name == offered_name)
        return not names.isdisjoint(self.tools)

    def _find(self, progress: Progress, request: Request) -> Entry:
        ledger, first = index_of(_LoadedLedger, self.path, progress.mask), progress.positions[0]
        with ledger.lock:
            self._refresh(ledger)
            if recording := self._pick(ledger, progress, request.attempt):
                progress.follow(recording, recording.entries())
            if entry := progress.entry():
                return entry
            alike = ledger.replayable(first, request.attempt.model_name) or ledger.recordings.get(first.fingerprint)
            same = progress.recording or (alike[0] if alike else None)
            others = [] if same else [recording for group in ledger.recordings.values() for recording in group]
            from nola_providers.ledger.misses import miss  # It loads difflib.

            raise miss(self.path, progress, request.correction, same, others, ledger.shared, self._hint)

    def _refresh(self, ledger: _LoadedLedger) -> None:
        try:
            if not ledger.is_current(os.stat(self.path)):
                with open(self.path, "rb") as file:
                    ledger.catch_up(file)
        except FileNotFoundError:
            raise NolaError("NOLA3007", f"the ledger {self.path} does not exist", hint=self._hint) from None
        except OSError as error:
            raise unreadable(self.path, error) from None

    def _pick(self, ledger: _LoadedLedger, progress: Progress, attempt: Attempt) -> Recording | None:
        """A new ask takes the next recorded ask's first attempt, and its retries take that ask's later ones."""
        first, now = progress.positions[0], progress.positions[-1]
        remaining: list[Recording] = attempt.ask_state.setdefault((Replay, self.path), [])
        if now.turn > 1 and remaining and remaining[-1].end == "answered":
            # The answered attempt holds all the turns that led to it, so a retry in mid-loop needs no invalid one.
            remaining[:] = [recording for recording in remaining if recording.end == "answered"]
        while remaining and not now.is_among(positions_of(remaining[0].entries(), progress.mask, first.fingerprint)):
            del remaining[0]
        if not remaining:
            asks = ledger.asks(first, now, attempt.model_name)
            if not asks:
                return None
            remaining += asks[in_turn(attempt, (self.path, now, asks[0][0].offset), len(asks))]
        return remaining[0] if may_take_more_attempts(remaining[0], attempt) else remaining.pop(0)

    def __repr__(self) -> str:
        return f"replay({str(self.path)!r})"


def _tool_names(tools: Iterable[Any]) -> frozenset[str]:
    if not isinstance(tools, list | tuple | set | frozenset):
        raise misuse(f"`tools` must be a list, not a {type(tools).__name__}", "write it as in tools=[search]")
    names: set[str] = set()
    for entry in tools:
        if isinstance(entry, str):
            names.add(entry)
        elif isinstance(entry, type):
            names.update(name for name in dir(entry) if not name.startswith("_"))
        elif callable(entry) and getattr(entry, "__name__", "<").isidentifier():
            names.add(entry.__name__)
        else:
            names.update(tool.name for tool in offer([entry]))
    return frozenset(names)


class _LoadedLedger(LedgerIndex):
    """A whole ledger in memory, by the fingerprint of each recording's first turn."""

    def __init__(self, path: Path, mask: Mask) -> None:
        self._mask = mask
        super().__init__(path)

    def clear(self) -> None:
        self.shared = SharedData()
        self._by_fingerprint: dict[str, list[Recording]] = {}
        self._to_mask: list[tuple[Recording, Entry]] = []
        self._asks: dict[tuple[Position, str, bool], dict[Position, list[list[Recording]]]] = {}

    def add(self, recording: Recording, entries: list[Entry]) -> None:
        if self._mask.volatile:  # After a merge its shared lines may come later, so it waits until all is read.
            self._to_mask.append((recording, entries[0]))
        else:
            self._by_fingerprint.setdefault(recording.fingerprint, []).append(recording)
        self._asks.clear()

    def add_shared(self, line: SharedLine) -> None:
        self.shared.add(line)

    @property
    def recordings(self) -> dict[str, list[Recording]]:
        waiting, self._to_mask = self._to_mask, []
        for recording, first_entry in waiting:
            try:
                fingerprint = first_fingerprint(self._mask.apply(self.shared.ask_of(first_entry)))
            except (KeyError, TypeError):
                continue  # It was edited into something that no ask could equal.
            self._by_fingerprint.setdefault(fingerprint, []).append(recording)
        return self._by_fingerprint

    def replayable(self, first: Position, alias: str) -> list[Recording]:
        recordings = self.recordings.get(first.fingerprint, [])
        return replayable([r for r in recordings if r.alias == alias], first.order) or replayable(
            recordings, first.order
        )

    def asks(self, first: Position, now: Position, alias: str) -> list[list[Recording]]:
        """The recorded asks that began at `first` and came to `now`, each as its attempts from there on."""
        recordings = self.recordings.get(first.fingerprint, [])
        if len(recordings) < 2:
            return [recordings[:]] if recordings else []
        past_first_turn = now.turn > 1
        by_position = self._asks.get((first, alias, past_first_turn))
        if by_position is None:
            asks = by_ask(self.replayable(first, alias))
            by_position = self._asks[first, alias, past_first_turn] = {first: asks}
            for attempts in asks if past_first_turn else ():
                reached = set()
                for at, recording in enumerate(attempts):
                    for position in positions_of(recording.entries(), self._mask, first.fingerprint)[1:]:
                        if position not in reached:
                            reached.add(position)
                            by_position.setdefault(position, []).append(attempts[at:])
        return by_position.get(now) or by_position.get(now.in_any_order(), [])
