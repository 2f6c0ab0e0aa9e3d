"""Where code stands in a journalled run, and which of the journal's steps it is about to take.

A step is known by its parent, its path, its content and its occurrence. So a changed step looks like a new one, and
what gives it away is that the journal has steps in the same place which the program has not come to. If other threads
or tasks made those, they may just be late, so the new step waits a little for them.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nola_core.concurrency.io import IO, pauses
from nola_core.concurrency.threads import loop_is_running
from nola_core.durable.bindings import bindings
from nola_core.durable.changes import run_changed, summary
from nola_core.durable.log import Path, Record, Step
from nola_core.durable.lookalikes import are_the_same, cannot_tell_apart, objects_behind
from nola_core.durable.sitting import Sitting
from nola_core.durable.steps import AskStep, CallStep, encode_args, masked
from nola_core.durable.stored import encode
from nola_core.errors import Suspended
from nola_core.models import fingerprint
from nola_core.models.protocol import Request

PATIENCE_SECONDS = 5.0
"""How long a new step waits for other threads and tasks to come to their journalled steps."""


@dataclass(slots=True)
class Place:
    sitting: Sitting
    parent: Step
    path: Path = ()
    lane: int = 0
    """0 in the parent's own function, and otherwise a number for the thread or task that this function started."""
    runner: object = None
    """The thread or task on which that lane runs."""
    attempts: tuple[list[Step], ...] = ()
    """For each enclosing `with_retry`, the steps that its current attempt has taken."""
    failures: tuple[list[tuple[Step, int]], ...] = field(default_factory=lambda: ([],))
    """For the parent's function and each enclosing `gather` item: the steps that have just failed, with their lanes."""

    @property
    def is_suspended(self) -> bool:
        return self.path in self.sitting.suspended.get(self.parent, ())

    def suspend(self) -> None:
        self.sitting.suspended.setdefault(self.parent, set()).add(self.path)

    def enter(self) -> None:
        """The user's function starts here, on whichever thread or task it was given."""
        self.runner = _runner()

    def here(self) -> Place:
        """The place of an intent that starts now."""
        runner = _runner()
        lane = self.lane if runner is self.runner else self.sitting.lane_of(runner)
        if self.failures[-1] and not self.is_suspended:
            self._note_caught(lane)
        return Place(self.sitting, self.parent, self.path, lane, runner, self.attempts, self.failures)

    def failed(self, step: Step, error: Exception) -> None:
        self.sitting.errors[step] = error
        for failures in self.failures:
            failures.append((step, self.lane))

    def _note_caught(self, lane: int) -> None:
        """The program goes on after these failures, so a later sitting must meet them too, to take the same path.

        That is `sure` only for an ask in this very function. Another task's error may not have been seen yet.
        """
        sitting, failures = self.sitting, self.failures[-1]
        with sitting.lock:
            while failures:
                step, its_lane = failures.pop()
                if step in sitting.errors and step.failure and not step.caught and step.id in sitting.log.steps:
                    sure = step.opening["kind"] == "ask" and (its_lane, step.path) == (lane, self.path)
                    sitting.write({"op": "caught", "id": step.id, "sure": sure})

    def item(self, index: int) -> Place:
        """The place of one item of the `gather` that stands here."""
        return replace(self, path=(*self.path, index), runner=_runner(), failures=(*self.failures, []))

    def inside(self, step: Step, *path: str | int) -> Place:
        return Place(self.sitting, step, path, runner=_runner())

    def tracked(self) -> Place:
        """The place for one attempt of a `with_retry`."""
        return replace(self, attempts=(*self.attempts, []))

    def prepare_retry(self) -> None:
        """A retry goes on from the last call that began: earlier steps are kept, and later ones are done anew."""
        keep_in: set[Path] = {()} if self._must_fail_again() else set()  # The empty path covers every step.
        for step in dict.fromkeys(reversed(self.attempts[-1])):
            if self.sitting.log.steps.get(step.id) is not step:  # An inner retry has dropped it.
                continue
            keep = any(path[: len(step.path)] == step.path[: len(path)] for path in keep_in)
            if any(each.state != "new" for each in step.tree()):
                keep_in.add(step.path)
                keep = True
            self.sitting.release(step, forget=not keep and step.opening["kind"] != "history")

    def _must_fail_again(self) -> bool:
        """Whether an earlier sitting used up these retries and went on. Then each attempt just repeats the last."""
        if self.sitting.is_replay or self.is_suspended or not self.attempts[-1]:
            return True
        last = max(self.attempts[-1], key=lambda step: step.number)
        later = self.sitting.not_reached(self.parent, self.path)
        return last.caught is not None or any(
            step.number > last.number and step.lane in (0, last.lane) for step in later
        )

    async def ask(self, request: Request, io: IO) -> AskStep:
        tools = [getattr(tool, "execute", None) for tool in request.tools]
        content = encode(fingerprint.as_data(request), True) | self._bound(tools)
        return AskStep(self, await self.take("ask", content, {}, io, tools))

    def _bound(self, functions: Sequence[Any]) -> Record:
        salt = self.sitting.log.nonce
        found = [
            {"name": name, "value": encode(value, True, salt)} for each in functions for name, value in bindings(each)
        ]
        return {"bound": sorted(found, key=lambda each: each["name"])} if found else {}

    async def call(self, name: str, args: dict[str, Any], io: IO, function: Callable[..., Any]) -> CallStep:
        values = list(args.items())
        if isinstance(function, functools.partial):
            values += [*((f"partial[{at}]", arg) for at, arg in enumerate(function.args)), *function.keywords.items()]
        listed = [{"name": key, "value": encode(arg, True, self.sitting.log.nonce)} for key, arg in values]
        opaque = [arg for (_, arg), each in zip(values, listed, strict=True) if self.lane and "'opaque'" in repr(each)]
        more = {"name": name, "args": encode_args(args)}
        step = await self.take(
            "call", {"call": name, "args": listed} | self._bound([function]), more, io, [function, *opaque]
        )
        return CallStep(self, step.id, self.parent)

    async def take(self, kind: str, content: Any, more: Record, io: IO, unstored: Sequence[Any] = ()) -> Step:
        """The journal's step with this content, or else a new one. Stops the sitting if the run has changed.

        `more` goes in a new step's record. `unstored` has the functions and objects that the content only names.
        """
        sitting = self.sitting
        sitting.check_can_go_on()
        content = sitting.opener.without_volatile(content)
        base = fingerprint.digest([self.parent.id, self.path, kind, content])[:16]
        if self.lane:
            objects = list(objects_behind(unstored))
            first_lane, first_objects = sitting.lookalikes.setdefault(base, (self.lane, objects))
            if first_lane != self.lane and not are_the_same(first_objects, objects):
                sitting.stop(cannot_tell_apart(summary(masked(content))))
        id, step = sitting.claim(base)
        if step is None:
            await self._check_is_new(content, io)
            place = {"parent": self.parent.id, "path": self.path, **({"lane": self.lane} if self.lane else {})}
            sitting.write({"op": "step", "id": id, "kind": kind, **place, "content": masked(content), **more})
            step = sitting.log.steps[id]
        for taken in self.attempts:
            taken.append(step)
        return step

    async def _check_is_new(self, content: Any, io: IO) -> None:
        sitting, note = self.sitting, ""
        for pause in pauses(PATIENCE_SECONDS):
            expected = sitting.not_reached(self.parent, self.path)
            if not expected:
                break
            if self.is_suspended or any(each.path in sitting.suspended.get(self.parent, ()) for each in expected):
                raise Suspended("a call waits for a decision")  # So those steps will not be reached in this sitting.
            if not self.lane and any(not each.lane and each.path == self.path for each in expected):
                break  # This very function took that step, so waiting cannot help.
            await io.sleep(pause)
            sitting.check_can_go_on()
        else:
            note = f"No other thread or task came to the journal's step in {PATIENCE_SECONDS:g} seconds."
        if expected or sitting.is_replay:
            first = next((each for each in expected if each.path == self.path), expected[0] if expected else None)
            sitting.stop(run_changed(sitting.key, first and first.opening["content"], masked(content), note))


def _runner() -> object:
    task = sys.modules["asyncio"].current_task() if loop_is_running() else None
    return task or threading.current_thread()
