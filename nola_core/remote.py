"""Running a gather on a `concurrent.futures.Executor`, in chunks. The executor does all the scheduling.

A chunk carries what its worker cannot know: the `using` and `configure` keys, the frame and the run. Results and
receipts come back. Observers stay here, and see each ask start and end when its receipt arrives.
"""

from __future__ import annotations

import contextlib
import contextvars
import copy
import itertools
import math
import os
import sys
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nola_core import config, discovery, runs
from nola_core.batch import run_all, stops_all
from nola_core.drivers import BLOCKING, IO, Done, drive
from nola_core.errors import NolaError
from nola_core.frames import Frame
from nola_core.intent import require
from nola_core.receipts import Event, Receipt, next_id, notify
from nola_core.scopes import module_scope


@dataclass
class _Job:
    """What all the chunks of one gather share."""

    id: str
    run: str
    layers: list[dict[str, Any]]
    config_file: Path | None
    frame: Frame
    limit: int
    return_exceptions: bool
    wants_receipts: bool


@dataclass
class _Chunk:
    job: _Job
    items: list[tuple[int, Any]]


@dataclass
class _Returned:
    outcomes: list[tuple[int, Any, BaseException | None]]
    receipts: list[Receipt]
    spent: list[tuple[int, int]]


async def run_on(
    executor: Executor,
    items: Iterator[tuple[int, Any]],
    limit: int,
    return_exceptions: bool,
    frame: Frame,
    context: contextvars.Context,
    io: IO,
) -> AsyncGenerator[Done, None]:
    require(frame.history is None, "executor", "no conversation, as workers cannot add to one")
    layer = context.run(config.current_layer)
    observers = layer.config().observers
    # `limit` is shared out over the chunks in flight. A budget can be kept exactly only by one worker at a time.
    lanes = 1 if frame.budgets else min(limit, getattr(executor, "_max_workers", None) or math.isqrt(limit))
    main_scope = module_scope(vars(sys.modules["__main__"]), frame)
    job = _Job(
        id=os.urandom(8).hex(),
        run=runs.run_id(),
        layers=[{**keys, "observers": ()} for keys in layer.all_keys()],
        config_file=discovery.find_config(),
        frame=frame._replace(main_scope=main_scope, parent=None),
        limit=limit // lanes,
        return_exceptions=return_exceptions,
        wants_receipts=bool(layer.collectors or observers),
    )
    # Chunks start small, so that a short job reaches every worker, and grow to spread the cost of sending them.
    sizes = (job.limit * min(1 + sent // lanes, 16) for sent in itertools.count())
    futures: set[Future[_Returned]] = set()
    with io.group() as group:
        try:
            while True:
                while len(futures) < lanes and (chunk := list(itertools.islice(items, next(sizes)))):
                    with _blaming_the_executor():
                        futures.add(future := executor.submit(_run_chunk, _Chunk(job, chunk)))
                    future.add_done_callback(lambda future: group.post(Done(future)))
                if not futures:
                    return
                futures.remove(future := (await group.next()).key)
                with _blaming_the_executor():
                    returned = future.result()
                for budget, spent in zip(frame.budgets, returned.spent, strict=False):
                    budget.charge(*spent)
                for receipt in returned.receipts:
                    for receipts in layer.collectors:
                        receipts.append(receipt)
                    started = Event("ask_start", next_id(), frame.parent, receipt=receipt)
                    notify(observers, started)
                    notify(observers, started._replace(kind="ask_end", value=receipt.value, error=receipt.error))
                for outcome in returned.outcomes:
                    yield Done(*outcome)
        finally:
            for future in futures:
                future.cancel()


@contextlib.contextmanager
def _blaming_the_executor() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise NolaError(
            "NOLA3035",
            f"the executor could not run a chunk of this gather: {type(error).__name__}: {error}",
            hint="workers must stay alive, and intents, models and results must pickle: define them at module level",
        ) from error


_layers: dict[str, config.Layer] = {}


def _run_chunk(chunk: _Chunk) -> _Returned:
    """In the worker. Its models last from chunk to chunk, so that a ledger is opened once."""
    job = chunk.job
    os.environ[runs.VARIABLE] = job.run
    if job.config_file is not None and job.config_file.exists():
        discovery.search_from(job.config_file.parent)
    parent = _layers.get(job.id)
    if parent is None:
        for keys in job.layers:
            parent = config.Layer(keys, parent)
            parent.collectors = ()
        assert parent is not None
        _layers.clear()
        _layers[job.id] = parent
    layer = config.Layer({}, parent)
    layer.session = parent.session
    budgets = tuple(map(copy.copy, job.frame.budgets))
    outcomes = []

    async def run() -> None:
        frame = job.frame._replace(budgets=budgets)
        ends = run_all(chunk.items, job.limit, frame, contextvars.copy_context(), BLOCKING)
        async with contextlib.aclosing(ends):
            async for done in ends:
                outcomes.append((done.key, done.value, done.error))
                if stops_all(done.error, job.return_exceptions):
                    return

    before = [(budget.tokens, budget.requests) for budget in budgets]
    with config.inside(layer) as receipts:
        drive(run())
    spent = [(b.tokens - tokens, b.requests - requests) for b, (tokens, requests) in zip(budgets, before, strict=True)]
    return _Returned(outcomes, receipts[:] if job.wants_receipts else [], spent)
