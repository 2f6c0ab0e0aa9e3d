"""The record that an ask leaves when it ends."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from nola_core.diagnostic import printable
from nola_core.models.fingerprint import fingerprint
from nola_core.models.prices import Pricing, Usage, total_cost
from nola_core.models.protocol import Fault, Request
from nola_core.observe.picklable import picklable_error, picklable_value, pickle_fault, testing_receipt


@dataclass(slots=True)
class Call:
    """One call of a tool or of a call intent's function. Unless `outcome` is "ok", `error` says what went wrong."""

    name: str
    args: dict[str, Any]
    result: Any = None
    duration: float = 0.0
    outcome: Literal["ok", "retry", "invalid", "denied", "raised"] = "ok"
    error: str | None = None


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


@dataclass(eq=False)
class Receipt:
    """The record of one ask, over all its attempts. `site` is `path:line`, and durations are in seconds."""

    site: str
    prompt: str = ""
    turns: list[Turn] = field(default_factory=list)
    duration: float = 0.0
    value: Any = None
    error: BaseException | None = None
    faults: list[Fault] = field(default_factory=list)
    """The faults since the last reply. Those before a reply are on its turn."""
    _first: Request | str = field(default="", repr=False)

    @property
    def fingerprint(self) -> str:
        """That of the first request, as a ledger has it. Empty if the ask needed no request."""
        if isinstance(self._first, Request):
            self._first = fingerprint(self._first)
        return self._first

    @property
    def model(self) -> str | None:
        """Who gave the last reply."""
        return self.turns[-1].model if self.turns else None

    @property
    def replayed(self) -> bool:
        return bool(self.turns) and all(turn.replayed for turn in self.turns)

    @property
    def usage(self) -> Usage:
        """That of every reply, those that were discarded and asked for again included."""
        return Usage(*map(sum, zip(*(usage for usage, _ in self._charges()), strict=True)))

    @property
    def cost(self) -> Decimal | None:
        """In US dollars, or None if a price is unknown. A replayed ask has what its recording cost."""
        return total_cost(self._charges())

    def _charges(self) -> list[tuple[Usage, Pricing | None]]:
        faults = [*(fault for turn in self.turns for fault in turn.faults), *self.faults]
        discarded = [(fault.usage, fault.pricing) for fault in faults if any(fault.usage)]
        return [*((turn.usage, turn.pricing) for turn in self.turns), *discarded]

    def picklable(self) -> Receipt | None:
        """This receipt, or a copy in which whatever cannot be pickled, such as a connection, is replaced."""
        if testing_receipt.get():
            return None
        token = testing_receipt.set(True)
        try:
            if not pickle_fault(self):
                return self
            twin = replace(self, turns=[turn._replace(calls=list(map(copy.copy, turn.calls))) for turn in self.turns])
            twin.replace_unpicklable()
            return twin
        finally:
            testing_receipt.reset(token)

    def replace_unpicklable(self) -> None:
        self.value = picklable_value(self.value)
        for call in (call for turn in self.turns for call in turn.calls):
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
        for call in (call for turn in self.turns for call in turn.calls):
            args = ", ".join(f"{name}={value!r}" for name, value in call.args.items())
            lines.append(f"  {call.name}({args}) -> {call.error or repr(call.result)}")
        lines.append(f"  = {self.value!r}" if self.error is None else f"  failed: {self.error!r}")
        lines.append(f"  {usage.input_tokens} tokens in, {usage.output_tokens} out, {self.duration:.2f} s")
        return printable("\n".join(lines))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
