"""One sitting: it holds the run's key, matches the program's steps to the journal's, and writes the records.

Records are buffered, and `save` writes all so far in one transaction. Whatever must survive a crash calls it before
going on: a reply, a call's beginning and a call's end.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import Effect
from nola_core.durable.changes import run_changed
from nola_core.durable.log import Log, Path, Record, Step
from nola_core.engine.budgets import Budget, charge
from nola_core.errors import JournalError, Misuse, NolaError, Suspended
from nola_core.models.prices import Usage, pricing_from
from nola_core.redaction import mask_model_keys

_to_json = json.JSONEncoder(separators=(",", ":")).encode


class Hold(Protocol):
    """The lock on one key, with what the store had under it."""

    status: str

    @property
    def records(self) -> list[str]:
        """Raises JournalError if they are damaged."""

    def append(self, records: Sequence[str], status: str | None = None, sync: bool = True) -> None:
        """Commit, or raise JournalError, or RunBusy if another holder has taken the key.

        Without `sync` the records outlive this process, but not a power cut, until a later write syncs.
        """

    def release(self) -> None: ...


class Opener(Protocol):
    """A key in a store."""

    @property
    def key(self) -> str: ...

    def hold(self, tags: dict[str, Any]) -> Hold: ...

    def without_volatile(self, content: Any) -> Any: ...


def as_text(record: Record) -> str:
    """A record as it is stored: with its time, and without any model's key."""
    record["at"] = round(time.time(), 3)
    text = _to_json(record)
    return text if (safe := mask_model_keys(text)) == text else _to_json({**json.loads(safe), "masked": True})


class Sitting:
    def __init__(self, opener: Opener) -> None:
        self.opener, self.key = opener, opener.key
        self.lock = threading.RLock()
        self.waiting: list[Step] = []
        self.failure: NolaError | None = None
        """Why no further step may be taken: the run has changed, or the store has failed."""
        self.effects: set[Effect] = set()
        self.open_asks: set[Step] = set()
        self.raised_here: set[Step] = set()
        """The calls that ran and raised in this sitting. If one is reached again, a `with_retry` has asked for that."""
        self.errors: dict[Step, Exception] = {}
        """What each failed step raised in this sitting, whether anew or from the journal."""
        self.suspended: dict[Step, set[Path]] = {}
        """The places, by parent, from which a pause has unwound. What follows there is for a later sitting."""
        self.lookalikes: dict[str, tuple[int, list[Any]]] = {}
        """For each content that a thread or task took: its lane, and the objects behind the step."""
        self.undo: list[Callable[[], None]] = []
        """What to take back unless the run finishes."""
        self.last_history: tuple[Step, list[Any]] | None = None
        self._hold: Hold | None = None
        self._closed = False
        self._synced = True
        self._pid = os.getpid()
        self._writing = threading.Lock()
        self._buffer: list[str] = []
        self._lanes: dict[object, int] = {}
        self._claimed: set[str] = set()
        self._occurrences: dict[str, int] = {}
        self._unclaimed: dict[Step | None, dict[Path, dict[Step, None]]] = {}
        self._charged: dict[Budget, set[Step]] = {}

    def open(self, tags: dict[str, Any]) -> None:
        with self._writing:
            if self._closed:  # The task was cancelled before this thread started.
                return
            hold = self._hold = self.opener.hold(tags)
        self.status_before, self.tags = hold.status, tags
        if hold.status == "abandoned":
            raise JournalError(f"the run {self.key!r} was abandoned", hint="start a new run, under another key")
        self.log = Log(self.key, hold.records)
        self._earlier_replies = {step: step.replies[:] for step in self.log.steps.values() if step.replies}
        self._lane_numbers = itertools.count(max(step.lane for step in self.log.steps.values()) + 1)
        for step in self.log.steps.values():
            self._expect(step)
        if not self.log.nonce:
            self.write({"op": "run", "nonce": os.urandom(12).hex()})

    @property
    def is_replay(self) -> bool:
        """Whether the run had finished before, so that this sitting only gives its result again."""
        return self.status_before == "finished"

    def write(self, record: Record) -> None:
        text = as_text(record)
        with self.lock:
            self.log.apply(record)
            self._buffer.append(text)

    async def save(self, io: IO, sync: bool = True) -> None:
        try:
            await self.off_the_loop(functools.partial(self._flush, sync), io)
        except NolaError as error:
            self.stop(error)

    async def off_the_loop(self, work: Callable[[], None], io: IO) -> None:
        def protected() -> None:
            with Effect():
                work()

        if io.blocking:
            work()
        else:
            await io.call(protected)

    def _flush(self, sync: bool) -> None:
        with self._writing:
            if self._closed:
                raise self._ended()
            self._append(None, sync)

    def _append(self, status: str | None, sync: bool) -> None:
        assert self._hold is not None
        records = self._buffer[:]
        # Another thread may have written these records already, but without syncing them.
        if records or status or (sync and not self._synced):
            self._hold.append(records, status, sync)
            self._synced = sync
            with self.lock:
                del self._buffer[: len(records)]

    def close(self, status: str | None) -> None:
        """Write what is left and the run's status, if there is one, and give up the key."""
        with self._writing:
            was_open, self._closed = not self._closed, True
            if was_open and self._hold is not None and os.getpid() == self._pid:
                try:
                    if status is not None and (self._buffer or not self.is_replay):
                        # A power cut that loses only "finished" does no harm: the next sitting finishes again.
                        self._append(status, sync=status != "finished" or bool(self._buffer) or not self._synced)
                finally:
                    self._hold.release()

    def stop(self, error: NolaError) -> NoReturn:
        """Unwind the whole sitting, past the user's `except`. The journalled intent then raises `error`."""
        if self._closed:
            raise error
        self.failure = self.failure or error
        raise Suspended(error.message)

    def check_can_go_on(self) -> None:
        if os.getpid() != self._pid:
            raise Misuse(
                "NOLA3035",
                f"this step is in a process that was forked from the run {self.key!r}, so it cannot be journalled",
                hint="start the other process inside one call(...), and make no ask or call intent in it",
            )
        if self._closed:
            raise self._ended()
        if self.failure is not None:
            raise Suspended(self.failure.message)

    def _ended(self) -> JournalError:
        return JournalError(
            f"this step belongs to the run {self.key!r}, whose intent has already returned, so it cannot be journalled",
            hint="wait for each task, stream and generator before the journalled function returns",
        )

    def lane_of(self, thread_or_task: object) -> int:
        with self.lock:
            return self._lanes.get(thread_or_task) or self._lanes.setdefault(thread_or_task, next(self._lane_numbers))

    def claim(self, base: str) -> tuple[str, Step | None]:
        """The id of the next occurrence of a step, and that step if the journal has it."""
        with self.lock:
            occurrence = self._occurrences.get(base, 0)
            while (id := f"{base}-{occurrence}" if occurrence else base) in self._claimed:
                occurrence += 1
            self._occurrences[base] = occurrence + 1
            self._claimed.add(id)
            if (step := self.log.steps.get(id)) is not None:
                self._stop_expecting(step)
            return id, step

    def release(self, step: Step, forget: bool) -> None:
        """Before a retry: let the step and those under it be claimed again, or drop them so that they are done anew."""
        with self.lock:
            self._occurrences.clear()
            for each in step.tree():
                self._claimed.discard(each.id)
                self._expect(each)
                if each.caught is None:  # A retry is not the program going on from the failure.
                    self.errors.pop(each, None)
            if forget:
                self._stop_expecting(step)
                self.write({"op": "forget", "id": step.id})

    def _stop_expecting(self, step: Step) -> None:
        places = self._unclaimed[step.parent]
        del places[step.path][step]
        if not places[step.path]:
            del places[step.path]

    def _expect(self, step: Step) -> None:
        if step.parent is not None and step.opening["kind"] != "tool":  # A tool call is found through its reply.
            self._unclaimed.setdefault(step.parent, {}).setdefault(step.path, {})[step] = None

    def not_reached(self, parent: Step, path: Path) -> list[Step]:
        """The journal's steps that the program has not come to, other than those of other `gather` items."""
        with self.lock:
            places = self._unclaimed.get(parent, {}).items()
            steps = [step for at, group in places if at[: len(path)] == path[: len(at)] for step in group]
        return sorted(steps, key=lambda step: step.number)

    def note_uncaught(self, error: BaseException) -> None:
        """The sitting ends in this error. If a step raised it, the program did not deal with that failure after all."""
        todo, seen = [error], set()
        while todo:
            seen.add(id(each := todo.pop()))
            steps = [step for step, raised in list(self.errors.items()) if raised is each]
            for step in steps:
                if step.caught is not None and not step.caught["sure"]:
                    self.write({"op": "uncaught", "id": step.id})
            if not steps:
                inner = (
                    each.exceptions if isinstance(each, BaseExceptionGroup) else [each.__cause__ or each.__context__]
                )
                todo += [cause for cause in inner if cause is not None and id(cause) not in seen]

    def check_all_reached(self) -> None:
        """Steps of `gather` items and of tasks may rightly be missed, as those can be cancelled before they start."""
        for step in self.not_reached(self.log.root, ()):
            if not (step.path or step.lane) or (not self.is_replay and any(each.waits for each in step.tree())):
                raise run_changed(self.key, step.opening["content"], None)

    def count_earlier_spending(self, budgets: Sequence[Budget], step: Step) -> None:
        """Charge each budget, once, with what earlier sittings spent on this step and those under it."""
        for budget in budgets if self._earlier_replies else ():
            with self.lock:
                charged = self._charged.setdefault(budget, set())
                new = [each for each in step.tree() if each not in charged]
                charged.update(new)
            for reply in (reply for each in new for reply in self._earlier_replies.get(each, ())):
                for number, (usage, pricing) in enumerate(reply["charges"]):
                    charge([budget], Usage(*usage), pricing and pricing_from(pricing), reply["model"], number == 0)
