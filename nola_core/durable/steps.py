"""What the engine reads and writes of one ask or one call in a journal."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import Done
from nola_core.durable.changes import run_changed
from nola_core.durable.log import Record, Step
from nola_core.durable.stored import Unstorable, decode, decode_error, encode, encode_error, result_of
from nola_core.engine.ask_run import AskRun
from nola_core.engine.execution import NOT_APPROVED
from nola_core.engine.matching import unwrapped
from nola_core.engine.state import UNFINISHED, AskState
from nola_core.errors import (
    CutOff,
    InvalidAnswer,
    JournalError,
    NolaError,
    OutOfTurns,
    Refused,
    Retry,
    Suspended,
    ToolFailed,
)
from nola_core.jsontext import encodable
from nola_core.models.fingerprint import digest
from nola_core.models.prices import Usage, dated, pricing_from
from nola_core.models.protocol import Fault, Reply
from nola_core.observe.receipts import Call, Turn
from nola_core.redaction import mask_keys
from nola_core.schema.serialize import show
from nola_core.values.messages import Attachment, ToolCall, ToolMessage

if TYPE_CHECKING:
    from nola_core.durable.places import Place

_REPLY_FIELDS = ("text", "stop", "model", "draft", "bad_call", "response_id")


class AskStep:
    """As a context manager, it records how an attempt failed."""

    def __init__(self, place: Place, step: Step) -> None:
        self._place, self._step, self._sitting = place, step, place.sitting

    def resume(self, state: AskState, run: AskRun) -> Reply | None:
        """Bring a new state up to the last journalled reply, and return that reply if it is still to be acted on."""
        self._sitting.count_earlier_spending(run.context.budgets, self._step)
        replies, in_receipt = self._step.replies, bool(run.receipt.turns)
        for number, record in enumerate(replies):
            reply, correction = _reply_from(record), record.get("correction")
            del state.transcript[state.start + record["position"] - (correction is not None) :]
            state.turn, state.corrections, state.correction = record["turn"], record["corrections"], None
            if correction is not None:
                state.add_correction(correction)
            turn = Turn.of(reply)
            if not in_receipt:
                run.receipt.turns.append(turn)
            if record is replies[-1] and not record.get("spent"):
                return reply
            state.add_reply(reply)
            for position, asked in enumerate(state.calls):
                if message := self.call(position, number).tool_message(asked, run):
                    state.results[position] = message
                    turn.calls.append(call := Call(asked.name, asked.args))
                    call.describe_by(message)
            state.close_calls()
        state.rewind()
        return None

    def check_can_go_on(self) -> None:
        """Before a request. A failure that the program caught and went on from is raised again, to keep to its path."""
        self._sitting.check_can_go_on()
        if (failure := self._step.failure) is not None:
            if self._sitting.is_replay or self._step.caught:
                raise _raised_again(self._place, self._step, failure)
            self._sitting.write({"op": "again", "id": self._step.id})

    async def save(self, reply: Reply, counted: Usage, faults: tuple[Fault, ...], state: AskState, io: IO) -> None:
        charges = [(counted, reply.pricing), *((fault.usage, fault.pricing) for fault in faults if any(fault.usage))]
        record = {
            "op": "reply",
            "id": self._step.id,
            **{name: getattr(reply, name) for name in _REPLY_FIELDS},
            "calls": [[call.name, call.arguments, call.id] for call in reply.tool_calls],
            "native": encode(reply.native),
            "usage": reply.usage,
            "charges": [[usage, pricing and dated(pricing).as_data()] for usage, pricing in charges],
            "position": len(state.transcript) - state.start,
            "turn": state.turn,
            "corrections": state.corrections,
            "correction": state.correction,
        }
        self._sitting.write(record)
        await self._sitting.save(io, sync=not reply.tool_calls)  # The first call's "begin" follows, and syncs both.

    def call(self, position: int, reply: int | None = None) -> CallStep:
        """A call of the last reply, or of the one with this number."""
        number = len(self._step.replies) - 1 if reply is None else reply
        return CallStep(self._place, digest([self._step.id, number, position])[:16], self._step, (number, position))

    def validators(self) -> Place:
        return self._place.inside(self._step, "validators", len(self._step.replies))

    def __enter__(self) -> None:
        self._sitting.open_asks.add(self._step)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        step, sitting = self._step, self._sitting
        sitting.open_asks.discard(step)
        if error is None and step.failure is not None:
            sitting.write({"op": "again", "id": step.id})
        # A call that raised has a record of its own.
        elif isinstance(error, Exception) and not isinstance(error, ToolFailed) and step.failure is None:
            # Acting on the last reply again would only fail again, unless some of its calls have been dealt with.
            spent = isinstance(error, InvalidAnswer | CutOff | Refused | OutOfTurns) and self.call(0).step is None
            sitting.write({"op": "fail", "id": step.id, "error": masked(encode_error(error)), "spent": spent})
            self._place.failed(step, error)


class CallStep:
    def __init__(self, place: Place, id: str, parent: Step, path: tuple[int, ...] = ()) -> None:
        self._place, self.sitting, self._id, self._parent, self._path = place, place.sitting, id, parent, path

    @property
    def step(self) -> Step | None:
        return self.sitting.log.steps.get(self._id)

    @property
    def _opened(self) -> Step:
        return self.sitting.log.steps[self._id]

    @property
    def call_key(self) -> str:
        return digest([self.sitting.log.nonce, self._id])

    def open_tool_call(self, asked: ToolCall) -> None:
        if self.step is None:
            place = {"parent": self._parent.id, "path": self._path}
            call = {"name": asked.name, "args": encode_args(asked.args)}
            self.sitting.write({"op": "step", "id": self._id, "kind": "tool", **place, **call})

    def place(self, label: str) -> Place:
        """For the steps that its approvers, its validators or its body take."""
        return self._place.inside(self._opened, label)

    def tool_message(self, asked: ToolCall, run: AskRun) -> ToolMessage | None:
        """What the model is told of this call, if that is settled."""
        if self.step is None or self.step.state not in ("ended", "denied") or self.step.caught:
            return None
        last = self.step.last
        if "message" in last:
            stored = last["message"]
            files = tuple(Attachment(**each) for each in stored["attachments"])
            return ToolMessage(asked.id, asked.name, stored["text"], decode(stored["data"]), stored["outcome"], files)
        if (reason := self.denial) is not None:
            text = UNFINISHED if self.step.has_begun else NOT_APPROVED
            return ToolMessage(asked.id, asked.name, f"{text} The reason: {reason}" if reason else text, None, "denied")
        shown = show(decode(last["value"]), f"the result given for `{asked.name}`", False, run.config.send_secrets)
        return ToolMessage(asked.id, asked.name, shown.text, shown.data)

    def result(self, function: Callable[..., Any], run: AskRun) -> Done | None:
        """How a call intent's function ended, if that is settled."""
        step = self._opened
        self.sitting.count_earlier_spending(run.context.budgets, step)
        if step.state != "ended":
            return Done(None, error=raised) if (raised := self.handled_error()) else None
        if "retry" in step.last:
            return Done(None, error=Retry(step.last["retry"]))
        subject = f"the journal's result of `{step.opening['name']}`, call {step.decision_id},"
        if step.last.get("masked"):
            hint = "read a model's key in plain code, not through a call. To end this run: runs.abandon(key)"
            self.sitting.stop(JournalError(f"{subject} held a model's key, which is never stored", hint=hint))
        by_hand = step.last.get("by_hand", False)
        try:
            return Done(None, result_of(function, step.last["value"], by_hand))
        except ValueError as error:
            hint = "give one that does with runs.finish(key, id, result)" if by_hand else "go back to the earlier type"
            detail = mask_keys(str(error))
            self.sitting.stop(JournalError(f"{subject} does not fit its return type", detail=detail, hint=hint))

    def handled_error(self) -> Exception | None:
        """What the call raised, if the program went on all the same and the call is not to run again."""
        step = self._opened
        is_settled = step.caught if step.state == "denied" else self.sitting.is_replay
        return _raised_again(self._place, step, step.failure) if step.failure and is_settled else None

    @property
    def denial(self) -> str | None:
        """The reason, which may be empty, if the call was denied."""
        return encodable(self._opened.last.get("reason", "")) if self._opened.state == "denied" else None

    @property
    def has_begun(self) -> bool:
        return self._opened.has_begun

    @property
    def is_approved(self) -> bool:
        return self._opened.state == "approved"

    def may_run_again(self, function: Callable[..., Any]) -> bool:
        """Whether someone has said so: by an approval, by `with_retry` or by `@idempotent`."""
        return self.is_approved or self._opened in self.sitting.raised_here or _is_idempotent(function)

    def wait(self) -> None:
        if self._opened.state == "new":
            self._write("wait")
        self.sitting.waiting.append(self._opened)

    def deny(self) -> None:
        self._write("deny")

    async def begin(self, function: Callable[..., Any], io: IO) -> None:
        sitting = self.sitting
        sitting.check_can_go_on()
        if sitting.is_replay and not self.has_begun:
            sitting.stop(run_changed(sitting.key, None, {"call": self._opened.opening["name"]}))
        sitting.raised_here.discard(self._opened)
        self._write("begin", idempotent=_is_idempotent(function))
        try:
            await sitting.save(io)
        except BaseException:
            self.never_started()
            raise

    def never_started(self) -> None:
        self._write("cancel")

    def raised(self, error: BaseException) -> None:
        if isinstance(error, Exception) and self._opened.failure is None:
            self.sitting.raised_here.add(self._opened)
            self._write("fail", error=masked(encode_error(error)))
            self._place.failed(self._opened, error)

    def _check_was_not_paused(self) -> None:
        """A function that swallowed a pause, as `asyncio.gather(return_exceptions=True)` does, has no true result."""
        if self._opened in self.sitting.suspended:
            raise Suspended("a call waits for a decision")

    async def end_with_message(self, message: ToolMessage, io: IO) -> None:
        self._check_was_not_paused()
        if self._opened.state not in ("ended", "denied"):
            files = list(map(dataclasses.asdict, message.attachments))
            stored = {"text": message.text, "data": encode(message.data), "outcome": message.outcome}
            self._write("end", message={**stored, "attachments": files})
            if self.has_begun:
                await self.sitting.save(io)

    async def end_with_result(self, ended: Done, io: IO) -> None:
        self._check_was_not_paused()
        if isinstance(ended.error, Retry):
            self._write("end", retry=str(ended.error))
        elif ended.error is None:
            try:
                self._write("end", value=encode(ended.value))
            except Unstorable as unstorable:
                name, id = self._opened.opening["name"], self._opened.decision_id
                self.sitting.stop(
                    NolaError(
                        "NOLA3009",
                        f"`{name}` ran, but its result holds a {unstorable}, which a journal cannot store",
                        hint=f"return plain data or a model. To go on: runs.finish(key, {id!r}, result)",
                    )
                )
        await self.sitting.save(io)

    def _write(self, op: str, **more: Any) -> None:
        self.sitting.write({"op": op, "id": self._id, **more})


def _raised_again(place: Place, step: Step, failure: Record) -> Exception:
    error = place.sitting.errors[step] = decode_error(failure["error"])
    error.add_note(f"This is from the journal of {place.sitting.key!r}: the program went on after it the first time.")
    return error


def encode_args(args: dict[str, Any]) -> Any:
    """For whoever decides on the call. The function itself always gets the program's own arguments."""
    return masked(encode(args, True))


def masked(data: Any) -> Any:
    """JSON without the keys that this process knows of."""
    text = json.dumps(data)
    return data if (safe := mask_keys(text)) is text else json.loads(safe)


def _is_idempotent(function: Callable[..., Any]) -> bool:
    return any(getattr(layer, "__nola_idempotent__", None) is True for layer in unwrapped(function))


def _reply_from(record: Record) -> Reply:
    pricing = record["charges"][0][1]
    return Reply(
        **{name: record[name] for name in _REPLY_FIELDS},
        tool_calls=[ToolCall(*call) for call in record["calls"]],
        native=decode(record["native"]),
        usage=Usage(*record["usage"]),
        pricing=pricing and pricing_from(pricing),
        replayed=True,
    )
