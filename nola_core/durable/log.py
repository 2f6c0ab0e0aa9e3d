"""A run's records, folded into a tree of steps. No I/O, and nothing here depends on the program that runs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from nola_core.durable.stored import decode
from nola_core.errors import JournalError
from nola_core.models.fingerprint import digest

Record = dict[str, Any]
Path = tuple[str | int, ...]
"""Where a step stands within its parent: a label such as "body", then the index of each `gather` item around it."""
_CALL_STATES = {"wait": "waiting", "approve": "approved", "deny": "denied", "begin": "begun", "end": "ended"}


@dataclass(frozen=True)
class WaitingCall:
    """A call that does not run until someone decides."""

    key: str
    id: str
    name: str
    args: dict[str, Any]
    reason: Literal["approval", "interrupted"]
    tags: dict[str, Any] = field(default_factory=dict)
    """Those of its run."""


@dataclass(eq=False)
class Step:
    """An ask, a call, or the history that a conversation had. The root stands for the run."""

    id: str
    opening: Record
    parent: Step | None = None
    number: int = 0
    """The number of its opening record."""
    key: str = ""
    """The key of its run."""
    children: dict[str, Step] = field(default_factory=dict)
    replies: list[Record] = field(default_factory=list)
    failure: Record | None = None
    """The "fail" record: why an ask failed, or what a call raised."""
    caught: Record | None = None
    """The "caught" record, if the program went on to other intents after that failure."""
    state: str = "new"
    """Of a call: new, waiting, approved, denied, begun or ended."""
    last: Record = field(default_factory=dict)
    """The record that set the state."""
    times_begun: int = 0
    before_begin: tuple[str, Record] = ("new", {})
    """The state and its record before the last "begin", for a "cancel" to restore."""

    @property
    def has_begun(self) -> bool:
        return self.times_begun > 0

    @property
    def decision_id(self) -> str:
        """The id by which a person decides on this call.

        It differs from run to run, and changes each time the call begins. So an approval that is sent twice, with a
        crash between, counts once.
        """
        id = digest([self.key, self.id])[:16]
        return f"{id}.{self.times_begun}" if self.times_begun else id

    @property
    def path(self) -> Path:
        return tuple(self.opening["path"])

    @property
    def lane(self) -> int:
        """0 if its function made it directly, and otherwise a number for the thread or task that did."""
        return int(self.opening.get("lane", 0))

    @property
    def waits(self) -> bool:
        """Whether this call needs a decision, provided that no one is running it."""
        return self.state == "waiting" or (self.state == "begun" and not self.last["idempotent"])

    def tree(self) -> Iterator[Step]:
        yield self
        for child in list(self.children.values()):
            yield from child.tree()

    def as_waiting(self, tags: dict[str, Any]) -> WaitingCall:
        reason: Literal["approval", "interrupted"] = "interrupted" if self.has_begun else "approval"
        return WaitingCall(self.key, self.decision_id, self.opening["name"], decode(self.opening["args"]), reason, tags)


class Log:
    def __init__(self, key: str, texts: Iterable[str]) -> None:
        self.root = Step("", {"path": []}, key=key)
        self.steps = {"": self.root}
        self.nonce = ""
        """Random for each run, so that its calls' keys differ from those of any other."""
        self.length = 0
        for text in texts:
            try:
                self.apply(json.loads(text))
            except (LookupError, TypeError, ValueError):
                raise damaged(key, f"its record {self.length} cannot be read") from None

    def apply(self, record: Record) -> None:
        op = record["op"]
        if op == "run":
            self.nonce = record["nonce"]
        elif op == "step":
            parent = self.steps[record["parent"]]
            step = Step(record["id"], record, parent, self.length, parent.key)
            parent.children[step.id] = self.steps[step.id] = step
        else:
            self._change(self.steps[record["id"]], op, record)
        self.length += 1

    def _change(self, step: Step, op: str, record: Record) -> None:
        if op == "reply":
            step.replies.append(record)
            step.failure = step.caught = None
        elif op == "fail":
            step.failure, step.caught = record, None
            if record.get("spent") and step.replies:
                step.replies[-1]["spent"] = True
        elif op == "caught":
            step.caught = record
        elif op == "uncaught":
            step.caught = None
        elif op == "again":
            step.failure = step.caught = None
        elif op == "forget":
            for each in step.tree():
                self.root.replies += each.replies  # They were paid for, so budgets still count them.
                del self.steps[each.id]
            assert step.parent is not None
            del step.parent.children[step.id]
        elif op == "cancel":  # It was stopped after "begin" was written, and before its function started.
            step.state, step.last = step.before_begin
            step.times_begun -= 1
        else:
            step.before_begin = step.state, step.last
            step.state, step.last = _CALL_STATES[op], record
            step.times_begun += op == "begin"
            if op in ("begin", "end"):
                step.failure = step.caught = None

    def waiting(self) -> list[Step]:
        """The calls that need a decision. Those that wait for an approval come first."""
        return sorted((step for step in self.root.tree() if step.waits), key=lambda step: step.has_begun)


def damaged(key: str, problem: str) -> JournalError:
    hint = "restore the store from a backup; or find out what the run did, and abandon it"
    return JournalError(f"the journal of the run {key!r} is damaged: {problem}", hint=hint)
