"""Budgets. They add up: every one that encloses an ask must allow its request."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from nola_core import jsontext
from nola_core.concurrency.io import IO, pauses
from nola_core.engine.run_context import RunContext
from nola_core.errors import BudgetExceeded, Misuse
from nola_core.models.prices import Pricing, Usage
from nola_core.models.protocol import Model, Reply, Request, pricings
from nola_core.values.messages import AssistantMessage, estimate_tokens

_STALL_SECONDS = 0.25
_ESTIMATE_ERROR = 2
"""An estimate may be this many times too high, so a prompt is refused only if it is that far past a cap."""


class Spending(NamedTuple):
    """An amount spent, or the caps on it. The names are those of `with_budget`."""

    tokens: Any = 0
    requests: Any = 0
    cost: Any = 0


class Admission:
    """One request in flight."""

    def __init__(self, budgets: Sequence[Budget]) -> None:
        self._budgets = budgets
        self.held: tuple[int, float] | None = None
        """If a stream's reader holds an event of it: on which thread, and since when."""

    def is_stalled(self) -> bool:
        held = self.held
        return held is not None and (held[0] == threading.get_ident() or time.monotonic() - held[1] > _STALL_SECONDS)

    def release(self) -> None:
        for budget in self._budgets:
            budget.release(self)


class Budget:
    """What one run of an intent may spend.

    A request's tokens and cost are known only afterwards. So each request in flight is counted as the largest so far,
    and a new one waits while those could use up the rest. No more are in flight than have ended, in case the first were
    small. Many asks at once then overshoot by about one request, just as a single ask can.

    Two exceptions prevent a deadlock. A request that blocks an event loop never waits, as those in flight may need
    that loop. And no one waits long for a stream whose reader holds an event, as that reader may be waiting too.
    """

    def __init__(self, caps: Spending) -> None:
        self.caps, self.spent = caps, Spending()
        self._in_flight: set[Admission] = set()
        self._charges = 0
        self._largest: Spending | None = None
        self._held_by_worker = False
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_in_flight": set(), "_held_by_worker": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def reserve(self, admission: Admission, prompt: Spending, may_wait: bool) -> bool:
        """Count a request as in flight, or return False if it must wait."""
        with self._lock:
            in_flight = self._waited_for() if may_wait else 0
            for unit, cap, spent, needed in zip(Spending._fields, self.caps, self.spent, prompt, strict=True):
                hint = f"raise it with .with_budget({unit}=...), or ask for less"
                if cap is not None and spent >= cap:
                    if in_flight:  # Those replies are paid for, and the error would cancel them.
                        return False
                    raise BudgetExceeded(f"the budget is spent: {_amount(spent)} of {_amount(cap, unit)}", hint=hint)
                if cap is not None and needed > cap * _ESTIMATE_ERROR:
                    size = f"about {_amount(needed, unit)}, and the whole budget is {_amount(cap)}"
                    raise BudgetExceeded(f"the prompt alone needs {size}", hint=hint)
            if self._held_by_worker or (in_flight and self._could_be_used_up(in_flight)):
                return False
            if self._largest is not None:
                self._largest = Spending(*map(max, self._largest, prompt))
            self._add(Spending(requests=1))
            self._in_flight.add(admission)
            return True

    def _waited_for(self) -> int:
        return sum(not each.is_stalled() for each in self._in_flight)

    def _could_be_used_up(self, in_flight: int) -> bool:
        return any(
            cap is not None and (in_flight >= self._charges or spent + in_flight * largest >= cap)
            for unit, cap, spent, largest in zip(
                Spending._fields, self.caps, self.spent, self._largest or Spending(), strict=True
            )
            if unit != "requests"
        )

    def release(self, admission: Admission, sent: bool = True) -> None:
        with self._lock:
            self._in_flight.discard(admission)
            self._add(Spending(requests=0 if sent else -1))

    def charge(self, amount: Spending) -> None:
        with self._lock:
            self._add(amount)
            self._charges += 1
            self._largest = Spending(*map(max, self._largest or amount, amount))

    def lend(self, may_wait: bool) -> bool:
        """Leave all that remains to a copy in a worker, until `take_back`. False if the worker must wait."""
        with self._lock:
            if self._held_by_worker or (may_wait and self._waited_for()):
                return False
            self._held_by_worker = True
            return True

    def take_back(self, spent: Spending | None = None) -> None:
        with self._lock:
            self._add(spent or Spending())
            self._held_by_worker = False

    def _add(self, amount: Spending) -> None:
        self.spent = Spending(*(before + more for before, more in zip(self.spent, amount, strict=True)))


async def admit(context: RunContext, io: IO, model: Model, request: Request) -> Admission:
    """Wait until every budget allows this request. Release what this returns once the request has ended."""
    budgets, prompt = context.budgets, Spending()
    if any(budget.caps.tokens is not None or budget.caps.cost is not None for budget in budgets):
        usage = Usage(_input_tokens(request))
        prices = pricings(model) if _caps_cost(budgets) else ()
        prompt = Spending(usage.input_tokens, 0, min((_cost(usage, each, model.name) for each in prices), default=0))
    admission, may_wait = Admission(budgets), not context.blocks_loop
    await _hold_all(
        budgets, lambda each: each.reserve(admission, prompt, may_wait), lambda each: each.release(admission, False), io
    )
    return admission


def charge(budgets: Sequence[Budget], usage: Usage, pricing: Pricing | None, model: str, requests: int = 0) -> None:
    cost = _cost(usage, pricing, model) if _caps_cost(budgets) else 0
    for budget in budgets:
        budget.charge(Spending(usage.input_tokens + usage.output_tokens, requests, cost))


def usage_of(request: Request, reply: Reply) -> Usage:
    """What the host reported, with an estimate for what it did not."""
    usage = reply.usage
    if usage.input_tokens and usage.output_tokens:
        return usage
    return usage._replace(
        input_tokens=usage.input_tokens or _input_tokens(request),
        output_tokens=usage.output_tokens or estimate_tokens([AssistantMessage(reply.text, tuple(reply.tool_calls))]),
    )


async def lend(context: RunContext, io: IO) -> None:
    await _hold_all(context.budgets, lambda each: each.lend(not context.blocks_loop), Budget.take_back, io)


def _input_tokens(request: Request) -> int:
    described = [request.schema, *([tool.name, tool.description, tool.parameters] for tool in request.tools)]
    return estimate_tokens([*request.transcript, AssistantMessage(request.system + jsontext.dumps(described))])


def _caps_cost(budgets: Sequence[Budget]) -> bool:
    return any(budget.caps.cost is not None for budget in budgets)


def _cost(usage: Usage, pricing: Pricing | None, model: str) -> Decimal:
    if pricing is None or (cost := pricing.cost(usage)) is None:
        raise Misuse(
            "NOLA3035",
            f"a budget in money cannot be kept, as the price of the model `{model}` is unknown",
            hint="give the model price=Price(input=..., output=...), or cap tokens= and not cost=",
        )
    return cost


def _amount(number: int | Decimal, unit: str = "") -> str:
    text = f"{number.normalize():f}" if isinstance(number, Decimal) else str(number)
    return f"{text} {'dollars' if unit == 'cost' else unit}".rstrip()


async def _hold_all(
    budgets: Sequence[Budget], hold: Callable[[Budget], bool], undo: Callable[[Budget], None], io: IO
) -> None:
    """Wait until all the budgets can be held at once. None is held while waiting, which could deadlock."""
    for pause in pauses(float("inf")):
        held = []
        try:
            for budget in budgets:
                if not hold(budget):
                    break
                held.append(budget)
            else:
                held = []
                return
        finally:
            for budget in held:
                undo(budget)
        await io.sleep(pause)
