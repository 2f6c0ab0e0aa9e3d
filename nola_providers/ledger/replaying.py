"""`replay`: answer from a ledger and from nothing else. It wraps no model, so it has no way to reach the network."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from nola_core.concurrency.io import IO
from nola_core.errors import NolaError
from nola_core.models.fingerprint import first_mark
from nola_core.models.protocol import Attempt, Provider, Reply, Request
from nola_providers.ledger.entries import reply_of
from nola_providers.ledger.indexing import Index, shared
from nola_providers.ledger.picking import Mask, Pool, Position, Trail, in_turn, routes_of
from nola_providers.ledger.reading import Entry, Recording, unreadable
from nola_providers.ledger.recording import ledger_path
from nola_providers.ledger.volatile import Patterns, compiled, masked

GO_LIVE = """record it with `nola record`, if the config names a live model. Or go live:
    nola run --model openai:NAME    with OPENAI_API_KEY in .env; NAME such as gpt-6.2-sol
    nola run --model ollama:NAME    with a local model and no key; NAME such as llama3.2
`nola record --model ...` does the same, and keeps the answers for replay."""


def replay(path: str | os.PathLike[str], volatile: Iterable[str | re.Pattern[str]] = ()) -> Provider:
    """Answer each ask from the ledger at `path`. `volatile` patterns mask what changes in values and tool results."""
    return Replay(path, volatile)


class Replay(Provider):
    name = "replay"
    supports = frozenset({"tools", "media", "decisions"})

    def __init__(
        self, path: str | os.PathLike[str], volatile: Iterable[str | re.Pattern[str]] = (), hint: str = GO_LIVE
    ) -> None:
        self.path = ledger_path("replay", path)
        self.volatile = compiled(volatile)
        self._hint = hint

    async def respond(self, request: Request, io: IO) -> Reply:
        attempt = request.attempt
        trail: Trail | None = attempt.state.get(self)
        if trail is None:
            trail = attempt.state[self] = Trail(request, _mask(self.volatile))
        trail.advance(request)
        return reply_of(trail.entry() or self._find(trail, request))

    def _find(self, trail: Trail, request: Request) -> Entry:
        shelf = shared(_Shelf, self.path, self.volatile)
        with shelf.lock:
            self._open(shelf)
            asks = shelf.asks(trail.routes[0], trail.routes[-1], request.attempt.model_name)
            if asks:
                recording = self._next(asks, trail.routes[-1], request.attempt)
                trail.follow(recording, recording.entries())
            if entry := trail.entry():
                return entry
            same = trail.recording or next(
                iter(shelf.pool(trail.routes[0], request.attempt.model_name).recordings), None
            )
            others = [] if same else [recording for group in shelf.recordings.values() for recording in group]
        from nola_providers.ledger.misses import miss

        raise miss(self.path, trail, request.correction, same, others, shelf.mask, self._hint)

    def _open(self, shelf: _Shelf) -> None:
        try:
            if not shelf.is_current(os.stat(self.path)):
                with open(self.path, "rb") as file:
                    shelf.catch_up(file)
        except FileNotFoundError:
            raise NolaError("NOLA3007", f"the ledger {self.path} does not exist", hint=self._hint) from None
        except OSError as error:
            raise unreadable(self.path, error) from None

    def _next(self, asks: list[list[Recording]], route: Position, attempt: Attempt) -> Recording:
        """The next ask's first attempt. Its later ones are held for this ask's retries, whatever runs in between."""
        retries = self.path, route, "retry of", attempt.ask_id
        attempts: list[Recording] = (
            attempt.session.pop(retries, None)
            or asks[in_turn(attempt, (self.path, route, asks[0][0].offset), len(asks))]
        )
        if len(attempts) > 1:
            attempt.session[retries] = attempts[1:]
        return attempts[0]

    def __repr__(self) -> str:
        return f"replay({str(self.path)!r})"


def _mask(volatile: Patterns) -> Mask | None:
    return partial(masked, volatile) if volatile else None


class _Shelf(Index):
    """A whole ledger in memory, by the fingerprint of each first turn."""

    def __init__(self, path: Path, volatile: Patterns) -> None:
        self.mask = _mask(volatile)
        super().__init__(path)

    def clear(self) -> None:
        self.recordings: dict[str, list[Recording]] = {}
        self._routes: dict[tuple[Position, str, bool], dict[Position, list[list[Recording]]]] = {}

    def add(self, recording: Recording, entries: list[Entry]) -> None:
        try:
            key = first_mark(self.mask(entries[0]["request"])) if self.mask else recording.fingerprint
        except (KeyError, TypeError):
            return  # Edited into something that no ask could equal.
        self.recordings.setdefault(key, []).append(recording)
        self._routes.clear()

    def pool(self, first: Position, alias: str) -> Pool:
        recordings = self.recordings.get(first.fingerprint, [])
        return Pool([recording for recording in recordings if recording.alias == alias] or recordings)

    def asks(self, first: Position, route: Position, alias: str) -> list[list[Recording]]:
        """The recorded asks that began at `first` and came to `route`, each as its attempts."""
        recordings = self.recordings.get(first.fingerprint, [])
        if len(recordings) < 2:
            return [recordings[:]] if recordings else []
        later = route.turn > 1
        routes = self._routes.get((first, alias, later))
        if routes is None:
            pool = self.pool(first, alias)
            routes = {first: pool.asks()}
            for recording in pool.recordings if later else ():
                for passed in routes_of(recording.entries(), self.mask)[1:]:
                    routes.setdefault(passed, []).append([recording])
            self._routes[first, alias, later] = routes
        return routes.get(route, [])
