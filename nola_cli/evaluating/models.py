"""Which model answers under `nola eval`. Each stands behind the cases' ledger, and the budget behind that."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from nola_cli.parameters import check_model
from nola_cli.vendors import make_model
from nola_core.concurrency.io import IO
from nola_core.config import settings
from nola_core.engine.budgets import Budget, Spending, admit, charge, usage_of
from nola_core.engine.run_context import RunContext
from nola_core.errors import BudgetExceeded
from nola_core.evaluation.intent import judging
from nola_core.models.prices import dollars
from nola_core.models.protocol import Fault, Model, Reply, Request, respond
from nola_core.observe.receipts import Receipt
from nola_providers.ledger.caching import Cached
from nola_providers.ledger.recording import Recorder, innermost
from nola_providers.ledger.replaying import Replay
from nola_providers.wrapping import Wrapper

_RECORD_IT = "score it live, without --replay, and commit the ledger; with --model, give the same one here"


def named_model(spec: str) -> Model:
    """One of the config's models, or VENDOR:NAME."""
    if model := settings.current_layer().config().models.get(spec):
        return model
    check_model(spec)
    return make_model(spec)


def load_live_models() -> None:
    """Make a config that replays show its live models, as it does for `nola record`.

    The cases' ledger is by model, so `--replay` must know which that is, although it sends nothing to it.
    """
    if any(map(_only_replays, settings.current_layer().config().models.values())):
        before, os.environ["NOLA_RECORD"] = os.environ.get("NOLA_RECORD", ""), "1"
        try:
            settings.forget_file()
            settings.current_layer().config()
        finally:
            os.environ["NOLA_RECORD"] = before


def _only_replays(model: Model) -> bool:
    return all(isinstance(member, Replay) for member in innermost(model))


class Answers:
    """Where the answers of one command come from."""

    def __init__(self, ledger: Path, replay_only: bool, budget: float | None) -> None:
        self._ledger, self._hint = ledger, _RECORD_IT if replay_only else None
        self._refusals: list[BudgetExceeded] = []
        self._budget = None if budget is None else Budget(Spending(None, None, dollars("--budget", budget)))

    @contextlib.contextmanager
    def given_by(self, forced: Model | None) -> Iterator[list[Receipt]]:
        """In the block, `forced` answers every ask but a judge's. With None, each ask keeps its own model.

        The value collects the receipts that no case can: those of asks on threads that the function itself starts.
        """
        kept: dict[int, tuple[Model, Model]] = {}

        def intercept(model: Model, name: str) -> Model:
            model = model if forced is None or judging.get() else forced
            # A function may make its model anew in each call, so only so many are remembered.
            if (found := kept.get(id(model))) is None:
                found = model, self._behind_ledger(model)
                if len(kept) < 100:
                    kept[id(model)] = found
            return found[1]

        for_cases = settings.ConfigLayer({}, settings.current_layer())
        for_cases.collectors = (cast(list[Receipt], deque(maxlen=0)),)  # Each case takes its own, so keep none.
        settings.interceptors.append(intercept)
        threads, is_still_needed = set(threading.enumerate()), False
        try:
            with settings.using(all_threads=True) as strays, settings.inside(for_cases):
                yield strays
        except BaseException:
            # Python waits for the function's own threads as it exits, and they must not get past --replay or --budget.
            is_still_needed = any(not thread.daemon for thread in set(threading.enumerate()) - threads)
            raise
        finally:
            if not is_still_needed:
                settings.interceptors.remove(intercept)
        if self._refusals:  # The function caught it.
            raise self._refusals[0]

    def _behind_ledger(self, model: Model) -> Model:
        if _only_replays(model):
            return model
        while isinstance(model, Recorder) and model.maker == "record":  # The answers belong in the cases' ledger alone.
            model = model.model
        paid = model if self._budget is None else _Budgeted(model, self._budget, self._refusals)
        return Cached(paid, self._ledger, miss_hint=self._hint, keep_failures=True)


class _Budgeted(Wrapper):
    """`with_budget` also counts replayed answers. This counts only what is paid now, so a stopped run can go on."""

    def __init__(self, model: Model, budget: Budget, refusals: list[BudgetExceeded]) -> None:
        super().__init__("--budget", model)
        self._context, self._refusals = RunContext(budgets=(budget,)), refusals

    async def respond(self, request: Request, io: IO) -> Reply:
        budgets, report_fault = self._context.budgets, request.attempt.report_fault

        def charge_fault(fault: Fault) -> None:
            report_fault(fault)
            if any(fault.usage):
                charge(budgets, fault.usage, fault.pricing, fault.model)

        try:
            admission = await admit(self._context, io, self.model, request)
        except BudgetExceeded as error:
            hint = "the answers so far are kept: run it again to spend that much more, or raise --budget"
            refusal = BudgetExceeded(error.message, hint=hint)
            self._refusals[:] = [refusal]
            raise refusal from None
        request.deadline = time.monotonic() + request.timeout  # The wait for the budget is not the model's.
        request.attempt.report_fault = charge_fault
        try:
            reply = await respond(self.model, request, io)
            charge(budgets, usage_of(request, reply), reply.pricing, reply.model)
            return reply
        finally:
            request.attempt.report_fault = report_fault
            admission.release()
