"""Budgets. They add up: every one that encloses an ask must allow its request."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from nola_core.concurrency.io import IO
from nola_core.engine import run_context
from nola_core.engine.run_context import RunContext
from nola_core.errors import BudgetExceeded
from nola_core.models.prices import Usage


class Budget:
    """What one run of an intent may spend.

    A request's cost is known only afterwards. So each one in flight is counted as the dearest so far, and a request
    waits while those could use up the tokens. Many asks at once then overshoot by about one request, as one ask can.

    No request may wait for one that it holds up itself. So one that blocks an event loop never `waits`, and one that
    stands still for a stream's reader is not `awaited`.
    """

    def __init__(self, tokens: int | None, requests: int | None) -> None:
        self.max_tokens, self.max_requests = tokens, requests
        self.tokens = self.requests = 0
        self._in_flight = 0
        self._dearest: int | None = None
        self._lent = False
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_in_flight": 0, "_lent": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def reserve(self, waits: bool, awaited: bool) -> bool:
        """Count a request as in flight, or say that it must wait."""
        with self._lock:
            for unit, spent, cap in (
                ("tokens", self.tokens, self.max_tokens),
                ("requests", self.requests, self.max_requests),
            ):
                if cap is not None and spent >= cap:
                    raise BudgetExceeded(
                        f"the budget is spent: {spent} of {cap} {unit}",
                        hint=f"raise it with .with_budget({unit}=...), or ask for less",
                    )
            if self._lent:
                return False
            if waits and self.max_tokens is not None and self._in_flight:
                expected = self.max_tokens if self._dearest is None else self._in_flight * self._dearest
                if self.tokens + expected >= self.max_tokens:
                    return False
            self.requests += 1
            self._in_flight += awaited
            return True

    def release(self, usage: Usage | None, awaited: bool, sent: bool = True) -> None:
        with self._lock:
            self._in_flight -= awaited
            self.requests -= not sent
            if usage is not None:
                cost = usage.input_tokens + usage.output_tokens
                self.tokens += cost
                self._dearest = max(cost, self._dearest or 0)

    def lend(self, waits: bool) -> bool:
        """Leave all that remains to a copy in a worker, until `take_back`, or say that the worker must wait."""
        with self._lock:
            if self._lent or (waits and self._in_flight):
                return False
            self._lent = True
            return True

    def take_back(self, tokens: int = 0, requests: int = 0) -> None:
        with self._lock:
            self.tokens += tokens
            self.requests += requests
            self._lent = False


async def admit(context: RunContext, io: IO) -> Callable[[Usage | None], None]:
    """Wait until every budget allows one more request. Call what this returns with its cost, once it has ended."""
    waits, awaited = not context.blocks_loop, context.listener is None or not io.blocking
    await _hold_all(
        context.budgets, lambda each: each.reserve(waits, awaited), lambda each: each.release(None, awaited, False), io
    )
    # An ask that a custom model or an observer makes meanwhile would wait for this very request.
    token = run_context.current.set(run_context.current.get()._replace(budgets=()))

    def settle(usage: Usage | None) -> None:
        for budget in context.budgets:
            budget.release(usage, awaited)
        run_context.current.reset(token)

    return settle


async def lend(context: RunContext, io: IO) -> None:
    await _hold_all(context.budgets, lambda each: each.lend(not context.blocks_loop), Budget.take_back, io)


async def _hold_all(
    budgets: Sequence[Budget], hold: Callable[[Budget], bool], undo: Callable[[Budget], None], io: IO
) -> None:
    """Wait until all the budgets can be held, holding none meanwhile."""
    pause = 0.001
    while True:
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
        pause = min(pause * 2, 0.1)
