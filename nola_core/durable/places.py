"""Where code stands in a journalled run, and which of the journal's steps it is about to take.

A step is known by its parent, its path, its content and its occurrence. So a changed step looks like a new one, and
what gives it away is that the journal has steps in the same place which the program has not come to. If other threads
or tasks made those, they may just be late, so the new step waits a little for them.
"""

from __future__ import annotations

import sys
import threading
from dataclasses import dataclass, replace
from typing import Any

from nola_core.concurrency.io import IO, pauses
from nola_core.concurrency.threads import loop_is_running
from nola_core.durable.changes import run_changed
from nola_core.durable.log import Path, Record, Step
from nola_core.durable.sitting import Sitting
from nola_core.durable.steps import AskStep, CallStep, encode_args, masked
from nola_core.durable.stored import encode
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

    def enter(self) -> None:
        """The user's function starts here, on whichever thread or task it was given."""
        self.runner = _runner()

    def here(self) -> Place:
        """The place of an intent that starts now."""
        runner = _runner()
        return replace(self, runner=runner, lane=self.lane if runner is self.runner else self.sitting.lane_of(runner))

    def item(self, index: int) -> Place:
        return replace(self, path=(*self.path, index), runner=_runner())

    def inside(self, step: Step, *path: str | int) -> Place:
        return Place(self.sitting, step, path, runner=_runner())

    def tracked(self) -> Place:
        return replace(self, attempts=(*self.attempts, []))

    def prepare_retry(self) -> None:
        """A retry goes on from the last call that began: earlier steps are kept, and later ones are done anew."""
        keep_in: set[Path] = set()
        for step in dict.fromkeys(reversed(self.attempts[-1])):
            if self.sitting.log.steps.get(step.id) is not step:  # An inner retry has dropped it.
                continue
            keep = any(path[: len(step.path)] == step.path[: len(path)] for path in keep_in)
            if any(each.state != "new" for each in step.tree()):
                keep_in.add(step.path)
                keep = True
            self.sitting.release(step, forget=not keep and step.opening["kind"] != "history")

    async def ask(self, request: Request, io: IO) -> AskStep:
        return AskStep(self, await self.take("ask", encode(fingerprint.as_data(request), True), {}, io))

    async def call(self, name: str, args: dict[str, Any], io: IO) -> CallStep:
        content = {"call": name, "args": [{"name": key, "value": encode(arg, True)} for key, arg in args.items()]}
        step = await self.take("call", content, {"name": name, "args": encode_args(args)}, io)
        return CallStep(self, step.id, self.parent)

    async def take(self, kind: str, content: Any, more: Record, io: IO) -> Step:
        """The journal's step with this content, or else a new one. Stops the sitting if the run has changed."""
        sitting = self.sitting
        sitting.check_can_go_on()
        content = sitting.opener.without_volatile(content)
        id, step = sitting.claim(fingerprint.digest([self.parent.id, self.path, kind, content])[:16])
        if step is None:
            await self._check_is_new(content, io)
            place = {"parent": self.parent.id, "path": self.path, **({"lane": self.lane} if self.lane else {})}
            sitting.write({"op": "step", "id": id, "kind": kind, **place, "content": masked(content), **more})
            step = sitting.log.steps[id]
        for taken in self.attempts:
            taken.append(step)
        return step

    async def _check_is_new(self, content: Any, io: IO) -> None:
        sitting = self.sitting
        for pause in pauses(PATIENCE_SECONDS):
            expected = sitting.not_reached(self.parent, self.path)
            if not expected or (not self.lane and any(not each.lane and each.path == self.path for each in expected)):
                break
            await io.sleep(pause)
            sitting.check_can_go_on()
        if expected or sitting.is_replay:
            first = next((each for each in expected if each.path == self.path), expected[0] if expected else None)
            sitting.stop(run_changed(sitting.key, first and first.opening["content"], masked(content)))


def _runner() -> object:
    task = sys.modules["asyncio"].current_task() if loop_is_running() else None
    return task or threading.current_thread()
