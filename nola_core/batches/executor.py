"""Running a gather on a `concurrent.futures.Executor`, in chunks. The executor does all the scheduling.

This is the caller's side, and `worker.py` the other. Observers stay here, and see each ask start and end when its
receipt arrives. `limit` is shared out over the chunks in flight; `lanes` is how many there may be.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import hashlib
import math
import os
import pickle
import sys
import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

from nola_core import runs
from nola_core.batches.pickling import unpack
from nola_core.batches.worker import Chunk, Job, Returned, run_chunk
from nola_core.concurrency.io import GRACE_SECONDS, IO, Group, closing_at_once, pauses
from nola_core.concurrency.jobs import Done
from nola_core.config import discovery, settings
from nola_core.engine.budgets import Budget, lend
from nola_core.engine.run_context import RunContext
from nola_core.engine.scopes import module_scope
from nola_core.errors import NolaError
from nola_core.intents.base import Intent
from nola_core.observe.events import Event, next_id, notify
from nola_core.observe.receipts import Receipt
from nola_core.options import require

# A round is as many items as one worker runs at once, and a chunk is several rounds. Long chunks cost less to send,
# but a chunk cannot be called back, so its length also bounds what goes on after a failure or Ctrl-C.
_MOST_ROUNDS = 16
_CHUNK_SECONDS = 10


async def run_on(
    executor: Executor,
    items: Iterator[tuple[int, Any]],
    limit: int,
    return_exceptions: bool,
    context: RunContext,
    variables: contextvars.Context,
    io: IO,
) -> AsyncGenerator[Done, None]:
    require(
        isinstance(executor, Executor), "executor", "a concurrent.futures.Executor; for Dask, client.get_executor()"
    )
    require(context.history is None, "executor", "no conversation, as workers cannot add to one")
    require(context.place is None, "executor", "no journal, as workers cannot write to one; journal each item")
    layer = variables.run(settings.current_layer)
    observers = layer.config().observers
    # A budget can be kept exactly only by one worker at a time.
    lanes = 1 if context.budgets else min(limit, _slots(executor) or math.isqrt(limit))
    job = Job(
        id=os.urandom(8).hex(),
        run=runs.run_id(),
        layers=[{**keys, "observers": ()} for keys in layer.all_keys()],
        config_file=discovery.find_config(),
        context=context._replace(
            main_scope=module_scope(vars(sys.modules["__main__"]), context), parent=None, intent_state=None
        ),
        limit=limit // lanes,
        return_exceptions=return_exceptions,
        wants_receipts=bool(layer.collectors or observers),
    )

    def deliver(arrived: list[Receipt]) -> None:
        for receipt in arrived:
            for receipts in layer.collectors:
                receipts.append(receipt)
            start = Event("ask_start", next_id(), context.parent, receipt=receipt)
            notify(observers, start)
            notify(observers, start._replace(kind="ask_end", value=receipt.value, error=receipt.error))

    rounds = 1  # At first, so that a short job reaches every worker.
    sent: dict[Future[Returned], tuple[int, float]] = {}
    with io.group() as group:
        try:
            while True:
                while len(sent) < lanes:
                    chunk = []
                    for index, item in items:
                        if not isinstance(item, Intent):
                            yield Done(index, item)
                            continue
                        chunk.append((index, _numbered(item, index, context, layer.session)))
                        if len(chunk) == job.limit * rounds:
                            break
                    if not chunk:
                        break
                    sent[await _submit(executor, Chunk(job, chunk), group, io)] = len(chunk), time.monotonic()
                if not sent:
                    return
                future, ended = (done := await group.next()).key, done.value
                size, started = sent.pop(future)
                each_round = max(ended - started, 0.001) / math.ceil(size / job.limit)
                rounds = max(1, min(rounds + 1, _MOST_ROUNDS, int(_CHUNK_SECONDS / each_round)))
                with _as_executor_errors():
                    outcomes, arrived = unpack(future.result().parcel)
                deliver(arrived)
                for outcome in outcomes:
                    yield outcome
                if len(outcomes) < size:  # The worker stopped at this error, even if only a stand-in for it came.
                    outcomes[-1].result()
        finally:
            begun = [future for future in sent if not future.cancel()]
            if isinstance(sys.exception(), Exception | GeneratorExit) and not closing_at_once.get():
                await _wait_for(begun, io)
                for future in begun:
                    if future.done() and future.exception() is None:
                        deliver(unpack(future.result().parcel)[1])


async def _wait_for(futures: list[Future[Returned]], io: IO) -> None:
    """A chunk that has begun cannot be called back, and its calls may have effects."""
    for pause in pauses(GRACE_SECONDS):
        if all(future.done() for future in futures):
            return
        await io.sleep(pause)


def _numbered(item: Intent[Any], index: int, context: RunContext, session: dict[Any, Any]) -> Intent[Any]:
    """Tell an item how many equal ones came before. Workers share no count, and `cached` must keep equal asks apart."""
    if "intent_state" in item._options:
        return item
    is_sampled = {**context.params, **item._options.get("params", {})}.get("temperature")
    notes = session if is_sampled or context.intent_state is None else context.intent_state
    seen: Counter[object] = notes.setdefault(_numbered, Counter())
    try:
        key, first = hashlib.sha256(pickle.dumps(item)).digest()[:12], 0
    except Exception:  # Dask and threads take more than pickle does. Then the item's position tells it apart.
        key, first = str(index).encode(), index << 32
    seen[key] += 1
    return item._with(intent_state={"repeat": first + seen[key] - 1})


def _slots(executor: Any) -> int | None:
    """How many chunks it can run at once. `Executor` has no public way to tell."""
    if hasattr(client := getattr(executor, "_client", None), "scheduler_info"):  # Dask
        return client.scheduler_info().get("total_threads")  # type: ignore[union-attr, no-any-return]
    return getattr(executor, "_max_workers", None)


async def _submit(executor: Executor, chunk: Chunk, group: Group, io: IO) -> Future[Returned]:
    budgets = chunk.job.context.budgets
    await lend(chunk.job.context, io)
    try:
        with _as_executor_errors():
            future = executor.submit(run_chunk, chunk)
    except BaseException:
        for budget in budgets:
            budget.take_back()
        raise
    future.add_done_callback(functools.partial(_settle, budgets, group))
    return future


def _settle(budgets: tuple[Budget, ...], group: Group, future: Future[Returned]) -> None:
    """This runs also when the gather has stopped waiting, since other asks may be waiting for its budgets."""
    lost = future.cancelled() or future.exception() is not None
    for number, budget in enumerate(budgets):
        budget.take_back(None if lost else future.result().spent[number])
    group.post(Done(future, time.monotonic()))


@contextlib.contextmanager
def _as_executor_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise NolaError(
            "NOLA3035",
            f"the executor could not run a chunk of this gather: {type(error).__name__}: {error}",
            hint='start workers under `if __name__ == "__main__":`. If one died, run the job again on a new pool: '
            "with cached(...) it goes on where it stopped"
            if isinstance(error, BrokenExecutor)
            else "intents, tools, approvers and models must pickle: define functions and types at module level",
        ) from error
