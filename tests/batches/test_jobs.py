"""Whole jobs, from a `.pyn` entry script against a loopback server. `benchmarks/batches.py` runs them at full size."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.batch_server import PriceServer
from tests.support.cli import environment, process
from tests.support.server import eventually

ROWS, LIMIT = 300, 8
posix = pytest.mark.skipif(os.name == "nt", reason="needs process groups and SIGINT")


@pytest.fixture
def server():
    with PriceServer(delay=0.005) as server:
        yield server


@pytest.fixture
def job(server, tmp_path):
    return lambda *options, rows=ROWS: server.command(tmp_path / "answers.jsonl", rows, "--limit", LIMIT, *options)


def finish(command):
    code, out, err = process(*command)
    assert code == 0, err
    return json.loads(out)


def test_a_killed_job_goes_on_and_pays_twice_only_for_what_was_in_flight(server, job):
    with subprocess.Popen(job(), env=environment()) as first:
        assert eventually(lambda: server.requests > ROWS / 3, 60)
        first.kill()
    assert server.requests < ROWS
    assert finish(job("--on", "awaited"))["right"] == ROWS
    assert server.rows_paid_twice <= LIMIT


def test_a_pool_that_loses_a_worker_says_so_and_a_new_one_goes_on(server, job):
    command = job("--on", "spawn", "--lose", 100)
    code, _, err = process(*command)
    assert code == 1 and "NOLA3035" in err and "a new pool" in err
    assert server.most_open <= LIMIT
    assert finish(command).items() >= {"right": ROWS}.items()
    assert server.rows_paid_twice <= LIMIT


def test_dask_survives_the_loss_of_a_worker(server, job, tmp_path):
    pytest.importorskip("distributed")
    figures = finish(job("--on", "dask", "--lose", 100))
    assert (tmp_path / "answers.lost").exists()
    assert figures["right"] == ROWS and figures["workers"] >= 1
    assert server.rows_paid_twice <= LIMIT


@posix
@pytest.mark.parametrize("on", ["threads", "fork" if sys.platform == "linux" else "spawn"])
def test_ctrl_c_stops_a_job_and_its_workers(server, job, on):
    command = job("--on", on, rows=10**6)
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, start_new_session=True) as running:
        try:
            assert eventually(lambda: server.requests > 100, 60)
            os.killpg(running.pid, signal.SIGINT)
            err = running.communicate(timeout=30)[1]  # Workers hold the pipe too, so this waits for them.
        except BaseException:
            os.killpg(running.pid, signal.SIGKILL)
            raise
    assert running.returncode in (130, -signal.SIGINT) and b"NOLA" not in err
    assert server.most_open <= LIMIT
