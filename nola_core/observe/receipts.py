"""The record that an ask leaves when it ends."""

from __future__ import annotations

import copy
import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from nola_core import jsontext
from nola_core.diagnostic import printable
from nola_core.errors import NolaError
from nola_core.models.fingerprint import fingerprint
from nola_core.models.prices import Pricing, Usage, total_cost, total_usage
from nola_core.models.protocol import Fault, Reply, Request
from nola_core.observe.picklable import picklable_error, picklable_value, pickle_fault, testing_receipt
from nola_core.redaction import MASK, is_secret_field, mask_keys
from nola_core.schema.serialize import show
from nola_core.values.messages import ToolMessage


@dataclass(slots=True)
class Call:
    """One call of a tool or of a call intent's function. Unless `outcome` is "ok", `error` says what went wrong.

    The outcome is "pending" until the call begins, and "unknown" until it ends. So a finished receipt has the first for
    a call that never ran, and the second for one that was still running when a cancellation gave up on it.
    """

    name: str
    args: dict[str, Any]
    result: Any = None
    duration: float = 0.0
    outcome: Literal["ok", "retry", "invalid", "denied", "raised", "pending", "unknown"] = "ok"
    error: str | None = None

    def describe_by(self, message: ToolMessage) -> None:
        """Take the outcome from a result that was stored, in place of running the call."""
        self.outcome = "raised" if message.outcome == "failed" else message.outcome
        self.result, self.error = (message.data, None) if message.outcome == "ok" else (None, message.text)


class Turn(NamedTuple):
    """One reply, and the calls that ran because of it."""

    model: str
    usage: Usage
    calls: list[Call]
    replayed: bool = False
    response_id: str = ""
    """The vendor's own id of the reply."""
    faults: tuple[Fault, ...] = ()
    """What was retried, or fallen back from, on the way to this reply."""
    dropped_params: tuple[str, ...] = ()
    """The params that were left out of the request, because the model does not take them."""
    pricing: Pricing | None = None

    @classmethod
    def of(cls, reply: Reply, faults: tuple[Fault, ...] = ()) -> Turn:
        pricing = reply.pricing if any(reply.usage) else None  # With no usage, a price would give a false 0.
        return cls(
            reply.model, reply.usage, [], reply.replayed, reply.response_id, faults, reply.dropped_params, pricing
        )


@dataclass(eq=False)
class Receipt:
    """The record of one ask, over all its attempts. `site` is `path:line`, and durations are in seconds."""

    site: str
    prompt: str = ""
    turns: list[Turn] = field(default_factory=list)
    duration: float = 0.0
    value: Any = None
    error: BaseException | None = None
    tags: dict[str, Any] = field(default_factory=dict)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    faults: list[Fault] = field(default_factory=list)
    """The faults since the last reply. Those before a reply are on its turn."""
    has_unanswered: bool = False
    """Whether a request timed out or was cancelled, so that its usage is unknown."""
    _calls_with_no_turn: list[Call] = field(default_factory=list, repr=False)
    _first: Request | str = field(default="", repr=False)

    @property
    def fingerprint(self) -> str:
        """The fingerprint of the first request, as a ledger has it. Empty if the ask needed no request."""
        if isinstance(self._first, Request):
            self._first = fingerprint(self._first)
        return self._first

    @property
    def calls(self) -> list[Call]:
        """Every call, in order: those of the turns, or that of a call intent which needed no request."""
        return [*self._calls_with_no_turn, *(call for turn in self.turns for call in turn.calls)]

    def add_call(self, call: Call) -> None:
        (self.turns[-1].calls if self.turns else self._calls_with_no_turn).append(call)

    @property
    def model(self) -> str | None:
        """Who gave the last reply."""
        return self.turns[-1].model if self.turns else None

    @property
    def replayed(self) -> bool:
        return bool(self.turns) and all(turn.replayed for turn in self.turns)

    @property
    def usage(self) -> Usage:
        """The tokens of every reply, those that were discarded and asked for again included."""
        return total_usage(usage for usage, _ in self._charges(self.turns))

    @property
    def cost(self) -> Decimal | None:
        """In US dollars, or None if a price or a usage is unknown. A replayed ask has what its recording cost."""
        return None if self.has_unanswered else total_cost(self._charges(self.turns))

    @property
    def spent(self) -> Decimal | None:
        """The part of `cost` that was paid now: without the turns that came from a ledger or a journal."""
        live = [turn for turn in self.turns if not turn.replayed]
        return None if self.has_unanswered else total_cost(self._charges(live))

    def _charges(self, turns: list[Turn]) -> list[tuple[Usage, Pricing | None]]:
        faults = [*(fault for turn in turns for fault in turn.faults), *self.faults]
        discarded = [(fault.usage, fault.pricing) for fault in faults if any(fault.usage)]
        return [*((turn.usage, turn.pricing) for turn in turns), *discarded]

    def as_data(self) -> dict[str, Any]:
        """The receipt as plain JSON, for a log. Secrets are masked, and what has no JSON form is named by its type."""
        cost, spent = self.cost, self.spent
        return {
            "site": self.site,
            "tags": dict(self.tags),
            "started": self.started.isoformat(),
            "duration": self.duration,
            "model": self.model,
            "replayed": self.replayed,
            "fingerprint": self.fingerprint,
            "prompt": self.prompt,
            "value": _plain(self.value),
            "error": _error_data(self.error),
            "usage": self.usage._asdict(),
            "cost": None if cost is None else f"{cost:f}",
            "spent": None if spent is None else f"{spent:f}",
            "turns": [_turn_data(turn) for turn in self.turns],
            "calls": list(map(_call_data, self.calls)),
            "faults": [_fault_data(fault) for fault in self.faults],
        }

    def picklable(self) -> Receipt | None:
        """This receipt, or a copy in which whatever cannot be pickled, such as a connection, is replaced."""
        if testing_receipt.get():
            return None
        token = testing_receipt.set(True)
        try:
            if not pickle_fault(self):
                return self
            twin = replace(self, turns=[turn._replace(calls=list(map(copy.copy, turn.calls))) for turn in self.turns])
            twin._calls_with_no_turn = list(map(copy.copy, self._calls_with_no_turn))
            twin.replace_unpicklable()
            return twin
        finally:
            testing_receipt.reset(token)

    def replace_unpicklable(self) -> None:
        self.value = picklable_value(self.value)
        for call in self.calls:
            call.args = {name: picklable_value(arg) for name, arg in call.args.items()}
            call.result = picklable_value(call.result)
        error, self.error = self.error, None  # It may hold this receipt.
        self.error = None if error is None else picklable_error(error)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_first": self.fingerprint}

    def __str__(self) -> str:
        usage = self.usage
        source = f"{self.model or 'no model'}{', replayed' if self.replayed else ''}"
        lines = [f"ask at {self.site} ({source})", *(f"  | {line}" for line in self.prompt.splitlines())]
        for call in self.calls:
            args = ", ".join(f"{name}={value!r}" for name, value in _plain_args(call).items())
            lines.append(f"  {call.name}({args}) -> {call.error or repr(_plain(call.result))}")
        value = plain if MASK in repr(plain := _plain(self.value)) else self.value
        lines.append(f"  = {value!r}" if self.error is None else f"  failed: {self.error!r}")
        lines.append(f"  {usage.input_tokens} tokens in, {usage.output_tokens} out, {self.duration:.2f} s")
        return printable(mask_keys("\n".join(lines)))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def _turn_data(turn: Turn) -> dict[str, Any]:
    return {
        "model": turn.model,
        "response_id": turn.response_id,
        "usage": turn.usage._asdict(),
        "replayed": turn.replayed,
        "dropped_params": list(turn.dropped_params),
        "faults": [_fault_data(fault) for fault in turn.faults],
        "calls": list(map(_call_data, turn.calls)),
    }


def _call_data(call: Call) -> dict[str, Any]:
    return {
        "name": call.name,
        "args": _plain_args(call),
        "result": _plain(call.result),
        "outcome": call.outcome,
        "error": call.error and mask_keys(call.error),
        "duration": call.duration,
    }


def _fault_data(fault: Fault) -> dict[str, Any]:
    return {"model": fault.model, "error": _error_data(fault.error), "usage": fault.usage._asdict()}


def _error_data(error: BaseException | None) -> dict[str, Any] | None:
    if error is None:
        return None
    code, message = (error.code, error.message) if isinstance(error, NolaError) else (None, str(error))
    return {"type": type(error).__name__, "code": code, "message": mask_keys(message)}


def _plain_args(call: Call) -> dict[str, Any]:
    return {name: MASK if is_secret_field(name, value) else _plain(value) for name, value in call.args.items()}


def _plain(value: Any) -> Any:
    try:
        return json.loads(jsontext.dumps(show(value, "value").data))  # The round trip leaves no Decimal.
    except NolaError:
        return f"<{type(value).__name__}>"
