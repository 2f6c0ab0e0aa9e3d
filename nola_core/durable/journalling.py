"""What surrounds each intent of a journalled run.

The intent that has the journal opens and ends the sitting. Any intent may have a conversation, and passes a pause on.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Protocol

from nola_core.concurrency.io import GRACE_SECONDS, IO, closing_at_once, pauses
from nola_core.durable.histories import first_history
from nola_core.durable.log import Step
from nola_core.durable.places import Place
from nola_core.durable.sitting import Opener, Sitting
from nola_core.engine.run_context import RunContext
from nola_core.errors import NolaError, Paused, RunChanged, Suspended, at_caller
from nola_core.models.fingerprint import digest
from nola_core.values.messages import Message


class Journal(Protocol):
    """What `nola_providers.journal` returns."""

    def opener(self, key: str, volatile: Iterable[str | re.Pattern[str]]) -> Opener: ...


class Journalling:
    """An async context manager whose value is the context in which to perform the intent."""

    def __init__(
        self, context: RunContext, io: IO, opener: Opener | None, has_chat: bool, describe: Callable[[], Any]
    ) -> None:
        self._context, self._io, self._describe = context, io, describe
        self._own_sitting = None if opener is None else Sitting(opener)
        self._chat = context.history if has_chat or opener else None
        self._history: list[Message] | None = None

    async def __aenter__(self) -> RunContext:
        context, sitting = self._context, self._own_sitting
        if sitting is not None:
            try:
                await sitting.off_the_loop(functools.partial(sitting.open, context.tags), self._io)
                sitting.count_earlier_spending(context.budgets, sitting.log.root)
            except BaseException:
                sitting.close(None)
                raise
            context = context._replace(place=Place(sitting, sitting.log.root))
        assert context.place is not None
        place = self._place = context.place
        if sitting is not None:
            place.enter()
        if place.is_suspended:
            raise Suspended("a call waits for a decision")
        if self._chat is None:
            return context
        try:
            self._step, self._history = await first_history(place, self._chat, self._describe(), self._io)
        except BaseException as error:
            await self.__aexit__(type(error), error, None)
            raise
        self._known = len(self._history)
        return context._replace(history=self._history)

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        place = self._place
        paused_here = isinstance(error, Suspended) or (
            isinstance(error, BaseExceptionGroup) and error.split(Suspended)[1] is None
        )
        if paused_here:
            try:
                if place.lane and not self._io.blocking:
                    await self._io.sleep(0)  # Tasks that were started with this one get to their first intent.
            finally:
                place.suspend()
        # User code can swallow a pause. What it then returns or raises is not its true outcome.
        suspended = paused_here or (place.is_suspended and (error is None or isinstance(error, Exception)))
        if self._own_sitting is not None:
            await self._end_sitting(self._own_sitting, None if suspended else error, suspended)
        if suspended and not paused_here:
            raise Suspended("a call waits for a decision")
        if error is None:
            self._add_to_chat()

    async def _end_sitting(self, sitting: Sitting, error: BaseException | None, suspended: bool) -> None:
        """Write the run's status and give up its key. Raises `Paused`, or the reason why the sitting was stopped."""
        cancelled, finished = error is not None and not isinstance(error, Exception), False
        try:
            if not cancelled:
                await self._wait_for_other_tasks(sitting, suspended)
            if error is not None:
                sitting.note_uncaught(error)
            elif not suspended and sitting.failure is None and (sitting.is_replay or not sitting.waiting):
                sitting.check_all_reached()
                finished = True
        except RunChanged as changed:
            sitting.failure = changed
        finally:
            waiting = [] if finished else sitting.waiting[:]  # What other tasks add later may not reach the store.
            for undo in () if finished else sitting.undo:
                undo()
            close = functools.partial(sitting.close, _status(sitting, finished, bool(waiting)))
            # An earlier failure says more than that the last records could not be written either.
            with contextlib.suppress(*[NolaError] if sitting.failure or error else []):
                if isinstance(error, GeneratorExit) or closing_at_once.get():
                    close()
                else:
                    await sitting.off_the_loop(close, self._io)
        if sitting.failure is not None and not cancelled:
            raise at_caller(sitting.failure) from None
        if waiting and error is None:
            raise at_caller(_paused(sitting, waiting)) from None

    async def _wait_for_other_tasks(self, sitting: Sitting, for_asks: bool) -> None:
        """Tasks that the user's code started may be in a call or a request. Let them write down how it ends."""
        for pause in pauses(GRACE_SECONDS):
            if not sitting.effects and not (for_asks and sitting.open_asks):
                return
            await self._io.sleep(pause)

    def _add_to_chat(self) -> None:
        """Add the intent's turns, with a mark by which a later sitting sees that the chat has them already."""
        chat, sitting = self._chat, self._place.sitting
        if chat is None or self._history is None or not (turns := self._history[self._known :]):
            return
        run = digest([sitting.log.nonce, self._step.id])[:16]
        if turns[0].role != "user" or any(each.role == "user" and run in each.journalled for each in chat):
            return
        turns[0] = replace(turns[0], journalled=(*turns[0].journalled, run))
        chat += turns

        def take_back() -> None:
            added = set(map(id, turns))
            chat[:] = [message for message in chat if id(message) not in added]

        sitting.undo.append(take_back)


def _status(sitting: Sitting, finished: bool, waits: bool) -> str:
    was_refused = isinstance(sitting.failure, RunChanged) and sitting.status_before != "running"
    if sitting.is_replay or was_refused:
        return sitting.status_before
    return "finished" if finished else "paused" if waits else "failed"


def why_it_waits(step: Step) -> str:
    if not step.has_begun:
        return "waits for approval"
    if step.failure is None:
        return "was interrupted, and may have had its effect"
    raised = f"raised {step.failure['error']['class'].rpartition(':')[2]}, and may have had its effect"
    return f"{raised}. The program went on after that: deny it to keep to that path" if step.caught else raised


def _paused(sitting: Sitting, waiting: list[Step]) -> Paused:
    steps = list(dict.fromkeys(waiting))
    lines = [f"- {step.opening['name']} ({step.decision_id}) {why_it_waits(step)}" for step in steps[:20]]
    paused = Paused(
        f"the run {sitting.key!r} is paused",
        detail="\n".join(lines),
        hint="decide with runs.approve(key, id), runs.deny(key, id) or runs.finish(key, id, result); then run it again",
    )
    paused.key, paused.calls = sitting.key, [step.as_waiting(sitting.tags) for step in steps]
    return paused
