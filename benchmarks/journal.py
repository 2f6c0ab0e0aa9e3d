"""What a journal costs: a durable 3-turn loop beside two peers, going on from a long run, and one key among 100,000.

    python -m venv PEERS && PEERS/bin/pip install langgraph langgraph-checkpoint-sqlite "pydantic-ai-slim[dbos,openai]"
    python benchmarks/journal.py [PEERS/bin/python] [--postgres URL]

The stores are made in the temporary folder, so point TMPDIR at a real disk. URL names an empty database or schema.
"""

import argparse
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from report import machine, table

from nola_core import LATER, Paused, ask, call, configure, infer
from nola_providers import journal, mock_provider, tool_calls

CLIENTS = {"nola": "Nola", "langgraph": "LangGraph, SQLite checkpointer", "dbos": "pydantic-ai on DBOS, SQLite"}
NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "OTEL_SDK_DISABLED": "true"}
ROUNDS, RUNS, KEYS = 3, 150, 100_000


def beside_peers(peers: str | None) -> None:
    pythons = {"nola": sys.executable} | ({"langgraph": peers, "dbos": peers} if peers else {})
    samples: dict[str, list[list[float]]] = {name: [] for name in pythons}
    for _ in range(ROUNDS):
        for name, python in pythons.items():
            with tempfile.TemporaryDirectory() as folder:
                command = [python, Path(__file__).with_name("journal_clients.py"), name, folder, str(RUNS)]
                out = subprocess.check_output(command, env=os.environ | NO_TELEMETRY)
            samples[name].append(json.loads(out.splitlines()[-1]))
    medians = {name: list(map(statistics.median, zip(*each, strict=True))) for name, each in samples.items()}
    rows = [(CLIENTS[name], cpu, cpu / medians["nola"][0], wall) for name, (cpu, wall) in medians.items()]
    table(["A durable 3-turn loop", "CPU ms", "times Nola's", "wall ms"], rows)


def step(number: int) -> int:
    return number


@infer
def calls_in_a_loop(steps: int) -> None:
    for number in range(steps):
        call(step, number).run()


def going_on(runs) -> None:
    """Each run pauses at its last call. What is timed is a sitting that goes through the journal to that pause."""
    configure(model=mock_provider(lambda request: tool_calls(("step", {"number": len(request.transcript) // 2}))))
    rows = []
    for steps in (250, 500, 1000, 2000):
        row: list[float] = [steps]
        for name, intent in (("calls", calls_in_a_loop(steps)), ("turns", ask("count", [step]).with_max_turns(10_000))):

            async def approver(_: str, args: dict, last: int = steps - 1):
                return args["number"] < last or LATER

            intent, spent = intent.with_approval(approver).with_journal(runs, f"{name} {steps}"), []
            for _ in range(6):
                start = time.process_time()
                with contextlib.suppress(Paused):
                    intent.run()
                    raise AssertionError("it did not pause")
                spent.append(time.process_time() - start)
            row.append(statistics.median(spent[1:]) * 1000)
        rows.append(row)
    table(["Going on from step", "call intents, CPU ms", "turns of one ask, CPU ms"], rows)


def one_key_among_many(runs) -> list[float]:
    """One real run is copied under 100,000 keys. What is timed is running the intent again under one of them."""
    script = [tool_calls(("step", {"number": 1})), tool_calls(("step", {"number": 2})), "done"]
    intent = ask("count", [step]).with_model(mock_provider(script))
    intent.with_journal(runs, "first").run()
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {KEYS})"
    for name, columns in (
        ("runs", "status, holder, tags, records, started, updated"),
        ("records", "number, record, checksum"),
    ):
        copies = f"SELECT 'key ' || n, {columns} FROM numbers, nola_{name} WHERE key = 'first'"
        runs.store.execute(f"{numbers} INSERT INTO nola_{name} {copies}")
    cpu, wall = [], []
    for number in random.Random(0).sample(range(1, KEYS), 200):
        start = time.process_time(), time.perf_counter()
        assert intent.with_journal(runs, f"key {number}").run() == "done"
        cpu.append((time.process_time() - start[0]) * 1000)
        wall.append((time.perf_counter() - start[1]) * 1000)
    return [statistics.median(cpu), statistics.median(wall), statistics.quantiles(wall, n=20)[-1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peers", nargs="?", help="the Python that has the peers")
    parser.add_argument("--postgres", metavar="URL")
    options = parser.parse_args()
    print(machine())
    beside_peers(options.peers)
    with tempfile.TemporaryDirectory() as folder:
        going_on(journal(f"{folder}/long.db"))
        stores = {"SQLite": f"{folder}/many.db"} | ({"PostgreSQL": options.postgres} if options.postgres else {})
        rows = [(name, *one_key_among_many(journal(store))) for name, store in stores.items()]
        table([f"Replaying one run among {KEYS:,}", "CPU ms", "wall ms, median", "wall ms, 95th percentile"], rows)


if __name__ == "__main__":
    main()
