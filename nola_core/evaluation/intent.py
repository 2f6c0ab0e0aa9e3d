"""`evaluate`: one intent that runs a function on every case, in a `gather`, and scores the results."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import os
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from nola_core.batches.gather import gather
from nola_core.batches.running import stops_all
from nola_core.concurrency.io import IO
from nola_core.config import settings
from nola_core.engine.run_context import RunContext
from nola_core.engine.workers import guard_workers
from nola_core.errors import BudgetExceeded, FixedCodeError, NolaError, ReplayMiss, hide_our_frames, nola_errors
from nola_core.evaluation.cases import read_cases
from nola_core.evaluation.report import Check, Exchange, Report, Row, total
from nola_core.evaluation.task import Prepared, Task, unusable
from nola_core.intents.base import Intent
from nola_core.models.prices import Usage
from nola_core.observe.picklable import picklable_error, picklable_value
from nola_core.observe.receipts import Receipt
from nola_core.options import is_count, require
from nola_core.preview import preview, preview_fields
from nola_core.redaction import redact
from nola_core.schema.annotations import signature_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

Scorer = Callable[[Any, Any], Any]

judging = contextvars.ContextVar("nola_judging", default=False)
"""Set while a scoring function runs, so that `nola eval --model` can leave its asks alone."""
_LONGEST_KEPT = 20_000


def evaluate(
    function: Callable[..., Any],
    cases: Iterable[Mapping[str, Any]] | str | os.PathLike[str],
    *,
    expect: str | Sequence[str] = (),
    score: Scorer | None = None,
    repeat: int = 1,
    concurrency: int = 16,
    progress: bool = False,
    executor: Executor | None = None,
) -> Intent[Report]:
    """An intent to call `function` on each case, and score it. `cases` are mappings, or the path of a file of them.

    The result is compared with the column or columns `expect`, or `score(case, result)` gives a number from 0 to 1.
    """
    require(callable(function), "evaluate", "the function itself, not a call of it")
    expect = [expect] if isinstance(expect, str) else list(expect)
    require(bool(expect) or score is not None, "evaluate", 'expect="COLUMN", or score=a function of (case, result)')
    require(score is None or callable(score), "score", "a function of (case, result)")
    require(is_count(repeat, 1), "repeat", "a whole number, 1 or more")
    require(is_count(concurrency, 1), "concurrency", "a whole number, 1 or more")
    task, path = Task(function, expect), ""
    if isinstance(cases, str | os.PathLike):
        path = os.fspath(cases)
        cases = read_cases(path, task.columns())
    listed = list(cases) if isinstance(cases, Iterable) else []
    require(bool(listed) and all(isinstance(case, Mapping) for case in listed), "cases", "one or more mappings")
    return Evaluation(Trials(task, task.prepare(listed, path), score, repeat), concurrency, progress, executor)


class Trials:
    """A trial for each sample of each case, made only when `gather` has room for it."""

    def __init__(
        self, task: Task, cases: list[Prepared], scorer: Scorer | None, repeat: int, keep_right: bool = True
    ) -> None:
        """Without `keep_right`, a row that scores 1 drops its result, which is most of a large run's memory."""
        if scorer is not None:
            try:
                signature_of(scorer).bind("case", "result")
            except TypeError:
                raise unusable(
                    "the scoring function cannot be called", "give it two parameters: case, result"
                ) from None
        self.task, self.cases, self.scorer, self.repeat = task, cases, scorer, repeat
        self._keep_right = keep_right

    def __len__(self) -> int:
        return len(self.cases) * self.repeat

    def __iter__(self) -> Iterator[_Trial]:
        seen: Counter[int] = Counter()
        for case in self.cases:
            # A ledger keeps the answers of each sample apart, and those of cases that have the same input.
            key = hash(repr(case.arguments))
            twins, seen[key] = seen[key], seen[key] + 1
            for number in range(self.repeat):
                sample = f"{number}.{twins}" if twins else number
                yield _Trial(self.task, case, self.scorer, self._keep_right)._with(intent_state={"repeat": sample})


class Evaluation(Intent[Report]):
    _runs_user_code = True

    def __init__(self, trials: Trials, concurrency: int, progress: bool, executor: Executor | None = None) -> None:
        super().__init__()
        self._trials, self._concurrency, self._progress, self._executor = trials, concurrency, progress, executor

    async def _perform(self, context: RunContext, io: IO) -> Report:
        trials = gather(self._trials, self._concurrency, progress=self._progress, executor=self._executor)

        async def attempt(context: RunContext) -> Report:
            return Report(await trials._within(context, io), self._trials.repeat)

        # Cases must not see each other, so they are no part of a conversation.
        guard_workers()
        return await self._attempts(attempt, context._replace(evaluating=True, history=None))


class _Trial(Intent[Row]):
    _in_worker = False

    def __init__(self, task: Task, case: Prepared, scorer: Scorer | None, keep_right: bool) -> None:
        super().__init__()
        self._task, self._case, self._scorer, self._keep_right = task, case, scorer, keep_right

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_in_worker": True}

    async def _perform(self, context: RunContext, io: IO) -> Row:
        case = self._case
        row, asked, judged = Row(case.case, case.line), list[Receipt](), list[Receipt]()
        started, seconds = time.perf_counter(), None
        try:
            with _collecting(asked, by_judge=False):
                row.got = await context.call(io, self._task.bound(case.arguments))
            seconds = time.perf_counter() - started
            row.checks = self._task.check(case.expected, row.got)
            if self._scorer is None:
                row.score = float(all(check.right for check in row.checks))
            else:
                with _collecting(judged, by_judge=True):
                    row.score = _as_score(await context.call(io, self._scorer, case.case, row.got))
        except Exception as error:
            hide_our_frames(error)
            row.error = error
        if row.error is not None and _ends_the_run(row.error):
            raise row.error
        # The function may have caught such an error and returned a default, which would pass for the model's answer.
        for caught in (receipt.error for receipt in (*asked, *judged)):
            is_own_budget = isinstance(caught, BudgetExceeded) and not context.budgets
            if isinstance(caught, Exception) and _ends_the_run(caught) and not is_own_budget:
                raise caught
        if not row.checks:
            expected = zip(self._task.expect, case.expected, strict=True)
            row.checks = tuple(Check(name, value, None, False) for name, value in expected)
        if not any(turn.replayed for receipt in asked for turn in receipt.turns):
            row.seconds = time.perf_counter() - started if seconds is None else seconds
        _account(row, asked, judged)
        _lighten(row.error)
        if row.score == 1 and not self._keep_right:
            row.got = None
        if self._in_worker:
            row.got, row.error = picklable_value(row.got), row.error and picklable_error(row.error)
        return row


class _CaseLayer(settings.ConfigLayer):
    """Collects the receipts of one case, and changes no setting."""

    def config(self) -> settings.Config:
        assert self.parent is not None
        return self.parent.config()


@contextlib.contextmanager
def _collecting(receipts: list[Receipt], by_judge: bool) -> Iterator[None]:
    outer = settings.current_layer()
    layer = _CaseLayer({}, outer)
    layer.session, layer.collectors = outer.session, (receipts, *outer.collectors)
    token = judging.set(by_judge)
    try:
        with settings.inside(layer):
            yield
    finally:
        judging.reset(token)


def _ends_the_run(error: BaseException) -> bool:
    """A refused key, a spent budget, a missing recording or a mistake in the set-up says nothing of the answers."""
    return stops_all(error, return_exceptions=True) or any(
        isinstance(each, ReplayMiss) or not isinstance(each, FixedCodeError) for each in nola_errors(error)
    )


def _lighten(error: BaseException | None) -> None:
    """Every case may fail, so an error keeps its message and the user's lines, and not the whole ask behind them."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        traceback.clear_frames(error.__traceback__)
        if isinstance(error, NolaError):
            error.receipt = error.__context__ = None
        error = error.__cause__ or error.__context__


def _as_score(value: Any) -> float:
    if hasattr(value, "__float__") and 0 <= float(value) <= 1:
        return float(value)
    raise unusable(f"the scoring function returned {preview(value, 60)}", "return a bool, or a number from 0 to 1")


def _account(row: Row, asked: list[Receipt], judged: list[Receipt]) -> None:
    if asked:
        row.usage = Usage(*map(sum, zip(*(receipt.usage for receipt in asked), strict=True)))
        row.cost, row.model = total(receipt.cost for receipt in asked), sys.intern(asked[-1].model or "")
    if judged:
        row.judge_cost = total(receipt.cost for receipt in judged)
    if row.score < 1:
        every = itertools.chain(zip(asked, itertools.repeat(False)), zip(judged, itertools.repeat(True)))
        row.asks = tuple(_exchange(receipt, by_judge) for receipt, by_judge in every)


def _exchange(receipt: Receipt, by_judge: bool) -> Exchange:
    lines = [
        f"{call.name}({preview_fields(call.args.items(), 500)}) → {preview(call.error or call.result, 500)}"
        for turn in receipt.turns
        for call in turn.calls
    ]
    if receipt.error is None:
        lines.append(preview(receipt.value, _LONGEST_KEPT))
    return Exchange(redact(receipt.prompt, _LONGEST_KEPT), "\n".join(lines), by_judge)
