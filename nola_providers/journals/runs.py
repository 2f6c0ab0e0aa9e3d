"""`journal`: a store of runs, and the decisions on the calls that wait in it."""

from __future__ import annotations

import contextlib
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from nola_core.config.discovery import relative_to_config
from nola_core.durable.log import Log, Step, WaitingCall
from nola_core.durable.sitting import as_text
from nola_core.durable.stored import Unstorable, encode
from nola_core.errors import NotPending
from nola_core.options import is_number, require
from nola_providers.journals.store import ENDED, Hold, RunRow, Store
from nola_providers.ledger.volatile import Patterns, compiled, masked

MAX_KEY = 500
_WHERE_IDS_ARE = "runs.pending() and `nola runs STORE show KEY` list the calls that wait, with their ids"
_SITTING_PATIENCE = 0.1
_DECISION_PATIENCE = 5.0
"""A decision may come while the sitting that asked for it is still closing."""


def journal(store: str | os.PathLike[str]) -> Journal:
    """The runs in a SQLite file or, with the `postgres` extra, at a `postgresql://` URL."""
    wanted = 'a file such as "runs.db", or a postgresql:// URL'
    require(isinstance(store, str | os.PathLike) and store not in ("", ":memory:"), "journal", wanted)
    if isinstance(store, str) and "://" in store:
        require(store.startswith(("postgresql://", "postgres://")), "journal", wanted)
        from nola_providers.journals.postgres import PostgresStore

        return Journal(PostgresStore(store), store)
    from nola_providers.journals.sqlite import SqliteStore

    path = relative_to_config(store)
    return Journal(SqliteStore(path), path)


class Journal:
    def __init__(self, store: Store, location: str | os.PathLike[str]) -> None:
        self.store, self._location = store, location

    def __reduce__(self) -> tuple[Any, ...]:
        return journal, (self._location,)

    def __repr__(self) -> str:
        return f"journal({self.store.name!r})"

    def opener(self, key: str, volatile: Iterable[str | re.Pattern[str]]) -> _Opener:
        return _Opener(self, _checked(key), compiled(volatile))

    def pending(self) -> list[WaitingCall]:
        """The calls that wait for a decision, oldest run first."""
        runs = self.store.runs("status IN ('running', 'paused', 'failed')")
        return [step.as_waiting(run.tags) for run in runs for step in self.waiting_steps(run)]

    def unfinished(self) -> list[RunRow]:
        """The runs that have not ended and that no one is running, oldest first."""
        return [run for run in self.store.runs("status IN ('running', 'paused', 'failed')") if run.status != "running"]

    def waiting_steps(self, run: RunRow) -> list[Step]:
        """One run's calls that wait. While it is running, a call that has begun is not one of them."""
        steps = [] if run.status in ENDED else self.log(run.key).waiting()
        return [step for step in steps if run.status != "running" or not step.has_begun]

    def log(self, key: str) -> Log:
        return Log(key, self.store.records(key))

    def approve(self, key: str, id: str) -> None:
        """Let a call run at the next sitting. One that was interrupted runs again."""
        self._decide(key, id, {"op": "approve"})

    def deny(self, key: str, id: str, reason: str = "") -> None:
        """Refuse a call. The model is told the reason."""
        require(isinstance(reason, str), "reason", "a str")
        self._decide(key, id, {"op": "deny", "reason": reason})

    def finish(self, key: str, id: str, result: Any) -> None:
        """Say what a call's result was, so that it does not run."""
        try:
            value = encode(result)
        except Unstorable as unstorable:
            require(False, "finish", f"plain data, a dataclass or a model, and this result holds a {unstorable}")
        self._decide(key, id, {"op": "end", "value": value, "by_hand": True})

    def abandon(self, key: str) -> None:
        """End a run that cannot go on. Its key stays used until it is pruned."""
        with self._holding(key) as hold:
            if hold.status == "finished":
                raise NotPending(f"the run {hold.key!r} has finished", hint="there is nothing to abandon")
            hold.append([], "abandoned")

    def prune(self, older_than_days: float) -> int:
        """Delete the finished and abandoned runs that were last touched this long ago, and return how many."""
        require(is_number(older_than_days), "older_than_days", "a number of days, 0 or more")
        return self.store.delete_ended(time.time() - older_than_days * 86_400)

    def close(self) -> None:
        """Close the connection, as Windows needs before the file can be moved or deleted. Using it again reconnects."""
        self.store.close()

    def _decide(self, key: str, id: str, decision: dict[str, Any]) -> None:
        with self._holding(key) as hold:
            calls = (step for step in Log(hold.key, hold.records).steps.values() if "name" in step.opening)
            wanted = str(id).partition(".")[0]
            step = next((step for step in calls if step.decision_id.partition(".")[0] == wanted), None)
            if step is None:
                raise NotPending(f"the run {hold.key!r} has no call {id!r}", hint=_WHERE_IDS_ARE)
            if id == step.decision_id and decision.items() <= step.last.items():  # A double click
                return
            if why := _why_closed(step, id, decision, hold.status):
                message = f"the call {id} of `{step.opening['name']}` does not wait for a decision: {why}"
                raise NotPending(message, hint=_WHERE_IDS_ARE)
            hold.append([as_text({**decision, "id": step.id})])

    @contextlib.contextmanager
    def _holding(self, key: str) -> Iterator[Hold]:
        hold = self.store.hold(_checked(key), None, _DECISION_PATIENCE)
        try:
            yield hold
        finally:
            hold.release()


def _why_closed(step: Step, id: str, decision: dict[str, Any], status: str) -> str:
    """Why a call cannot take this decision, or "". Until it has run, a yes can be taken back."""
    if status == "abandoned":
        return "its run was abandoned"
    if step.state == "denied":
        return "it was denied"
    corrects_a_result = "by_hand" in step.last and "by_hand" in decision
    if step.state in ("ended", "new") and not (corrects_a_result and status != "finished"):
        return "it has run" if step.has_begun else "it has its result" if step.last else "it has not asked for one"
    if status == "finished" and step.failure is not None:
        return "its run has finished"
    if id != step.decision_id:
        return f"it has begun since, and may have had its effect. Its id is now {step.decision_id}"
    return ""


class _Opener(NamedTuple):
    journal: Journal
    key: str
    volatile: Patterns

    def hold(self, tags: dict[str, Any]) -> Hold:
        return self.journal.store.hold(self.key, tags, _SITTING_PATIENCE)

    def without_volatile(self, content: Any) -> Any:
        return masked(self.volatile, content) if self.volatile else content


def _checked(key: object) -> str:
    text = str(key) if isinstance(key, str | int | uuid.UUID) and not isinstance(key, bool) else ""
    require(0 < len(text) <= MAX_KEY and text.isprintable(), "key", f"a str of 1 to {MAX_KEY} printable characters")
    return text
