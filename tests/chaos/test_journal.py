"""Journalled runs under `kill -9`: no payment is made twice, and no journalled reply is asked for again."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.chaos.size import FULL, SEED
from tests.support.cli import process
from tests.support.needs import needs
from tests.support.postgres import find_programs

RUNS, KILLS = (1000, 500) if FULL else (30, 15)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the workers are forked")
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_runs_that_pay_survive_kills(tmp_path, database):
    needs(database == "sqlite" or find_programs(), "PostgreSQL is not installed")
    command = sys.executable, "-m", "tests.chaos.journal_kills", database, RUNS, KILLS, SEED, tmp_path
    code, out, err = process(*command, cwd=Path(__file__).parents[2], timeout=900)
    assert code == 0, err
    print(f"\n{database}: {out}")
    counts = json.loads(out)
    assert counts["payments"] == 2 * RUNS and counts["kills"] >= KILLS / 3
