"""The worker's side of a gather on an executor. A chunk carries all that its worker cannot know."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import functools
import operator
import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nola_core import runs
from nola_core.batches.pickling import Parcel, pack
from nola_core.batches.running import run_all, stops_all
from nola_core.concurrency.io import BLOCKING, drive
from nola_core.concurrency.jobs import Done
from nola_core.concurrency.threads import after_fork
from nola_core.config import discovery, settings
from nola_core.engine import run_context
from nola_core.engine.budgets import Spending
from nola_core.engine.run_context import RunContext

_JOBS_KEPT = 8


@dataclass
class Job:
    """What all the chunks of one gather share."""

    id: str
    run: str
    layers: list[dict[str, Any]]
    config_file: Path | None
    context: RunContext
    limit: int
    return_exceptions: bool
    wants_receipts: bool
    was_pickled: bool = False
    """Whether it came by pickle, so that its results must go back that way."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "was_pickled": True}


class Chunk:
    def __init__(self, job: Job, items: list[tuple[int, Any]]) -> None:
        self.job, self.items = job, items

    def __dask_tokenize__(self) -> tuple[str, int]:
        """Spares Dask from pickling a chunk several times over, just to name it."""
        return self.job.id, self.items[0][0]


@dataclass
class Returned:
    parcel: Parcel
    spent: list[Spending]
    """For each budget."""


def run_chunk(chunk: Chunk) -> Returned:
    job = chunk.job
    if job.was_pickled:
        os.environ[runs.VARIABLE] = job.run
    lasting = _layer_of(job)
    layer = settings.ConfigLayer({}, lasting)
    layer.session = lasting.session
    budgets = tuple(map(copy.copy, job.context.budgets))
    outcomes: list[Done] = []

    async def run() -> None:
        context = job.context._replace(budgets=budgets, blocks_loop=False)
        variables = contextvars.copy_context()
        variables.run(run_context.current.set, context)  # A run is in force, so no intent adds guards of its own.
        ends = run_all(chunk.items, job.limit, context, variables, BLOCKING)
        async with contextlib.aclosing(ends):
            async for done in ends:
                outcomes.append(done)
                if stops_all(done.error, job.return_exceptions):
                    return

    before = [budget.spent for budget in budgets]
    with settings.inside(layer) as collected:
        drive(run())
    spent = [Spending(*map(operator.sub, budget.spent, was)) for budget, was in zip(budgets, before, strict=True)]
    receipts = collected[:] if job.wants_receipts else []
    return Returned(pack(outcomes, receipts) if job.was_pickled else (outcomes, receipts), spent)


_layers: dict[str, settings.ConfigLayer] = {}
_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


after_fork(_renew_lock)


def _layer_of(job: Job) -> settings.ConfigLayer:
    """A job's models last from chunk to chunk, and so does their place in a ledger or a script."""
    with _lock:
        if job.id not in _layers:
            path = job.config_file
            # A cluster may serve several projects. On a machine without the caller's file, the worker's own stands in.
            layer = _layer_from(path) if path and path.exists() and path != discovery.find_config() else None
            for keys in job.layers:
                layer = settings.ConfigLayer(keys, layer)
                layer.collectors = ()
            assert layer is not None
            _layers[job.id] = layer
            if len(_layers) > _JOBS_KEPT:
                del _layers[next(iter(_layers))]
        return _layers[job.id]


@functools.cache
def _layer_from(path: Path) -> settings.ConfigLayer:
    return _FileLayer(settings.load_config(path))


class _FileLayer(settings.ConfigLayer):
    def __init__(self, loaded: settings.Config) -> None:
        super().__init__({})
        self._loaded = loaded.replace(observers=())  # They stay with the caller.

    def config(self) -> settings.Config:
        return self._loaded
