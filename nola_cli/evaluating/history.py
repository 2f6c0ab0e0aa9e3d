"""The score of each case in the last run. It is kept in `.nola/`, by a digest of the case and with none of its text."""

import contextlib
import hashlib
import json
import math
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from nola_cli.files import write_atomically
from nola_cli.output import note
from nola_cli.state import make_folder
from nola_core.errors import NolaError
from nola_core.evaluation.intent import Trials
from nola_core.evaluation.report import Report
from nola_core.evaluation.statistics import sign_test

Scores = dict[str, float]


class Change(NamedTuple):
    """How one run differs from another, on the cases that both have."""

    fixed: list[int]
    """The lines of the cases whose score rose."""
    broken: list[int]

    @property
    def p_value(self) -> float:
        return sign_test(len(self.fixed), len(self.broken))


def case_keys(trials: Trials) -> list[str]:
    """A case is known by its input and its expected answer, wherever its row has moved."""
    seen, keys = Counter[str](), []
    columns = [*trials.task.expect, *trials.task.parameters]
    for each in trials.cases:
        cells = [str(each.case.get(column, "")).casefold() for column in columns]
        key = _digest(cells)
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}.{seen[key]}")
    return keys


def scores_of(report: Report, keys: list[str]) -> Scores:
    rows, repeat = report.rows, report.repeat
    return {
        key: math.fsum(row.score for row in rows[at * repeat : (at + 1) * repeat]) / repeat
        for at, key in enumerate(keys)
    }


def compare(before: Scores, after: Scores, report: Report) -> Change | None:
    """`after` are the scores of `report`. None if the two share no case."""
    pairs = [
        (row.line, score - before[key])
        for row, (key, score) in zip(report.rows[:: report.repeat], after.items(), strict=True)
        if key in before
    ]
    fixed, broken = ([line for line, rise in pairs if rise * sign > 1e-9] for sign in (1, -1))
    return Change(fixed, broken) if pairs else None


class LastRun:
    def __init__(self, folder: Path, *what: object) -> None:
        """`what` says which runs can be compared."""
        self._path = folder / f"eval-{_digest(what)}.json"
        self.scores: Scores = {}
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):  # Then there is no last run.
            self.scores = {key: float(score) for key, score in json.loads(self._path.read_bytes()).items()}

    def save(self, scores: Scores) -> None:
        try:
            make_folder(self._path.parent)
            write_atomically(self._path, json.dumps(scores).encode(), sync=False)
        except (OSError, NolaError):
            note(f"{self._path.parent} cannot be written, so the next run will not be compared with this one.")


def _digest(data: object) -> str:
    return hashlib.blake2b(ascii(data).encode(), digest_size=10).hexdigest()
