"""One `nola eval`: read everything first, then run the cases on each model."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from nola_cli.evaluating.history import LastRun, Scores, case_keys, compare, scores_of
from nola_cli.evaluating.models import Answers, load_live_models, named_model
from nola_cli.evaluating.summary import Run
from nola_cli.evaluating.targets import load_function, split_target
from nola_cli.running import project_folder, search_folders
from nola_cli.state import FOLDER
from nola_core.config import discovery, settings
from nola_core.errors import ReplayMiss
from nola_core.evaluation.cases import fold, read_cases
from nola_core.evaluation.intent import Evaluation, Trials
from nola_core.evaluation.report import Report, total
from nola_core.evaluation.task import Task
from nola_core.models.prices import total_usage
from nola_core.observe.receipts import Receipt
from nola_providers.ledger.replaying import GO_LIVE

_GO_LIVE = "the config only replays; name a live model there, or add --model ollama:NAME or --model openai:NAME"


class Plan(NamedTuple):
    """The command line."""

    target: str
    cases: Path
    expect: list[str]
    score: str | None
    models: list[str]
    repeat: int
    limit: int | None
    concurrency: int
    budget: float | None
    replay: bool


def run_all(plan: Plan) -> list[Run]:
    source, name = split_target(plan.target)
    discovery.search_from(*search_folders(source))
    project = project_folder(source)
    discovery.load_env(project)
    sys.path.append(os.getcwd())
    ledger = plan.cases.absolute().with_name(f"{plan.cases.stem}.replay.jsonl")
    if plan.replay and ledger.exists():
        load_live_models()
    answers = Answers(ledger, plan.replay, plan.budget)
    with answers.given_by(None):  # A module may ask as it is imported.
        task = Task(load_function(plan.target), plan.expect)
        scorer = load_function(plan.score) if plan.score else None
    cases = read_cases(plan.cases, task.columns())[: plan.limit]
    trials = Trials(task, task.prepare(cases, str(plan.cases)), scorer, plan.repeat, keep_right=False)
    models = {spec: named_model(spec) for spec in plan.models}
    if models and settings.active_or_none() is None:
        settings.configure(model=next(iter(models.values())))

    keys, runs, first = case_keys(trials), list[Run](), Scores()
    scoring = sorted(map(fold, plan.expect)), plan.score and split_target(plan.score)[1]
    to_save = []
    for spec, model in models.items() or [("", None)]:
        try:
            with answers.given_by(model) as strays:
                report = Evaluation(trials, plan.concurrency, progress=sys.stderr.isatty()).run()
        except ReplayMiss as miss:
            if miss.hint == GO_LIVE:  # That is for `nola run`.
                kept = f". --replay scores the answers in {ledger.name}" * (ledger.exists() and not plan.replay)
                miss.diagnostic = miss.diagnostic._replace(hint=_GO_LIVE + kept)
            raise
        report.usage = total_usage([report.usage, *(receipt.usage for receipt in strays)])
        report.cost = total([report.cost, *(receipt.cost for receipt in strays)])
        label, scores = spec or _who_answered(report, strays), scores_of(report, keys)
        last = LastRun(project / FOLDER, str(source.resolve()), name, str(plan.cases.resolve()), scoring, label)
        changes = compare(last.scores, scores, report), compare(first, scores, report)
        runs.append(Run(label, report, list(task.parameters), *changes))
        first = first or scores
        if report.errors < len(report.rows):  # An outage is nothing to compare the next run with.
            to_save.append((last, last.scores | scores if plan.limit else scores))
    for last, scores in to_save:  # Only now, as a run that is stopped shows no comparison, and must not use one up.
        last.save(scores)
    return runs


def _who_answered(report: Report, strays: list[Receipt]) -> str:
    names = Counter(name for name in (*(row.model for row in report.rows), *(each.model for each in strays)) if name)
    if names:
        return names.most_common(1)[0][0]
    config = settings.active_or_none()
    return (config.force_model or config.models["default"]).name if config and report.errors else "no model"
