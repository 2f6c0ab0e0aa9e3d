"""What surrounds each intent of a journalled run: the sitting, if it has the journal, and its conversation."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Protocol

from nola_core.concurrency.io import GRACE_SECONDS, IO, closing_at_once, pauses
from nola_core.durable.log import Step
from nola_core.durable.places import Place
from nola_core.durable.sitting import Opener, Sitting
from nola_core.durable.stored import encode
from nola_core.engine.run_context import RunContext
from nola_core.engine.saved_history import SavedHistory
from nola_core.errors import NolaError, Paused, RunChanged, Suspended, at_caller
from nola_core.models.fingerprint import digest
from nola_core.schema.serialize import show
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
        self._where = place.parent, place.path, place.runner
        if self._where in place.sitting.suspended:
            raise Suspended("a call waits for a decision")
        if self._chat is None:
            return context
        try:
            self._history = await self._first_sittings_history(self._chat)
        except BaseException as error:
            await self.__aexit__(type(error), error, None)
            raise
        self._known = len(self._history)
        return context._replace(history=self._history)

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        suspended = isinstance(error, Suspended) or (
            isinstance(error, BaseExceptionGroup) and error.split(Suspended)[1] is None
        )
        if suspended:
            self._place.sitting.suspended.add(self._where)
        if self._own_sitting is not None:
            await self._end_sitting(self._own_sitting, error, suspended)
        if error is None:
            self._add_to_chat()

    async def _end_sitting(self, sitting: Sitting, error: BaseException | None, suspended: bool) -> None:
        status = "failed"
        try:
            if error is None or suspended or isinstance(error, Exception):
                await self._wait_for_other_tasks(sitting, suspended)
            if error is None and not sitting.waiting and sitting.failure is None:
                try:
                    sitting.check_all_reached()
                    status = "finished"
                except RunChanged as changed:
                    sitting.failure = changed
        finally:
            waiting = sitting.waiting[:]  # What other tasks add from here on may not reach the store.
            if sitting.is_replay or (isinstance(sitting.failure, RunChanged) and sitting.status_before != "running"):
                status = sitting.status_before
            elif waiting:
                status = "paused"
            if error is not None or waiting or sitting.failure:
                for undo in sitting.undo:
                    undo()
            # An earlier failure says more than that the last records could not be written either.
            with contextlib.suppress(*[NolaError] if sitting.failure or (error and not suspended) else []):
                if isinstance(error, GeneratorExit) or closing_at_once.get():
                    sitting.close(status)
                else:
                    await sitting.off_the_loop(functools.partial(sitting.close, status), self._io)
        if error is None or suspended or isinstance(error, Exception):
            if sitting.failure is not None:
                raise at_caller(sitting.failure) from None
            if waiting and (error is None or suspended):
                raise at_caller(_paused(sitting, waiting)) from None

    async def _wait_for_other_tasks(self, sitting: Sitting, for_asks: bool) -> None:
        """Tasks that the user's code started may be in a call or a request. Let them write down how it ends."""
        for pause in pauses(GRACE_SECONDS):
            if not sitting.effects and not (for_asks and sitting.open_asks):
                return
            await self._io.sleep(pause)

    async def _first_sittings_history(self, chat: list[Message]) -> list[Message]:
        sitting, messages = self._place.sitting, chat[:]
        base, earlier = sitting.last_history or (None, [])
        if messages[: len(earlier)] != earlier:
            base, earlier = None, []
        # Asks in a loop would otherwise each store the whole chat.
        stored = {
            "base": base and base.id,
            "chat": SavedHistory(messages=messages[len(earlier) :]).model_dump(mode="json"),
        }
        step = self._step = await self._place.take("history", {"of": _described(self._describe())}, stored, self._io)
        if step.opening["chat"] is not stored["chat"]:
            messages = self._stored_history(step)
        sitting.last_history = step, messages[:]
        return messages

    def _stored_history(self, step: Step) -> list[Message]:
        sitting = self._place.sitting
        known, messages = sitting.last_history or (None, [])
        chain = [step]
        while (base := chain[-1].opening["base"]) and (known is None or base != known.id):
            chain.append(sitting.log.steps[base])
        parts = (SavedHistory.model_validate(each.opening["chat"]).messages for each in reversed(chain))
        return [*(messages if base else ()), *(message for part in parts for message in part)]

    def _add_to_chat(self) -> None:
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


def _described(description: Any) -> Any:
    """Values as the model would be shown them, which is what a step's content is made of."""
    if isinstance(description, list):
        return list(map(_described, description))
    if isinstance(description, dict):
        return [{"name": name, "value": encode(show(value, name).data)} for name, value in description.items()]
    return description


def _paused(sitting: Sitting, waiting: list[Step]) -> Paused:
    calls = [step.as_waiting(sitting.key) for step in dict.fromkeys(waiting)]
    why = {"approval": "waits for approval", "interrupted": "was interrupted, and may have had its effect"}
    paused = Paused(
        f"the run {sitting.key!r} is paused",
        detail="\n".join(f"- {call.name} ({call.id}) {why[call.reason]}" for call in calls[:20]),
        hint="decide with runs.approve(key, id), runs.deny(key, id) or runs.finish(key, id, result); then run it again",
    )
    paused.key, paused.calls = sitting.key, calls
    return paused
