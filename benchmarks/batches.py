"""A large `gather` from a .pyn file, with `cached`, against a fake server on loopback: memory, a kill, and workers.

    python benchmarks/batches.py [ROWS]

The job checks every row's answer itself. The server answers at once and shares the machine, so rates show Nola's own
cost, not a vendor's. "Paid twice" counts rows; at most 64 are in flight. Needs the `test` extra.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.support.batch_server import PriceServer

ROWS = int(sys.argv[1]) if sys.argv[1:] else 100_000
LIMIT = 64


def run(
    label: str, server: PriceServer, ledger: Path, rows: int, *options: object, kill_at: int | None = None
) -> float:
    """Print one line, and return the peak memory of the job's own process in MiB."""
    command, requests, before, peak = server.command(ledger, rows, *options), server.requests, os.times(), 0.0
    log = ledger.with_suffix(".log")
    with log.open("wb") as errors, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as job:
        while job.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, psutil.Process(job.pid).memory_info().rss / 2**20)
            if kill_at is not None and server.requests >= kill_at:
                job.kill()
            time.sleep(0.02)
        out = job.communicate()[0]
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    if kill_at is not None:
        print(f"{label:<34}{'killed':>8}{server.requests - requests:>10}", flush=True)
        return peak
    if job.returncode:
        sys.exit(f"{label} failed with {job.returncode} after {server.requests} requests:\n{log.read_text('utf-8')}")
    figures = json.loads(out)
    print(
        f"{label:<34}{figures['right']:>8}{server.requests - requests:>10}{server.rows_paid_twice:>12}"
        f"{rows / figures['seconds']:>8.0f}{cpu / rows * 1e6:>12.0f}{peak:>10.1f}",
        flush=True,
    )
    if figures["right"] != rows or server.rows_paid_twice > LIMIT:
        sys.exit("a row is missing, or more was paid twice than was in flight")
    return peak


def afresh(label: str, rows: int, *options: object) -> float:
    with PriceServer() as server, tempfile.TemporaryDirectory() as folder:
        return run(label, server, Path(folder, "answers.jsonl"), rows, *options)


def main() -> None:
    print(f"{os.cpu_count()} cores")
    print(f"{'':<34}{'right':>8}{'requests':>10}{'paid twice':>12}{'rows/s':>8}{'CPU µs/row':>12}{'peak MiB':>10}")
    small = afresh("streamed, a tenth", ROWS // 10)
    large = afresh("streamed", ROWS)
    with PriceServer() as server, tempfile.TemporaryDirectory() as folder:
        ledger = Path(folder, "answers.jsonl")
        run("killed midway", server, ledger, ROWS, kill_at=ROWS // 2)
        run("  run again", server, ledger, ROWS)
        run("  and again, all from the ledger", server, ledger, ROWS)
    afresh("Dask, 2 workers, one killed", ROWS, "--on", "dask", "--lose", ROWS // 2)
    afresh("process pool, 2 workers", ROWS, "--on", "spawn")
    afresh("awaited, a tenth", ROWS // 10, "--on", "awaited")
    for name, kind in ("process pool", "spawn"), ("Dask", "dask"):
        for workers in 1, 2, 4:
            afresh(f"{name} of {workers}, a tenth", ROWS // 10, "--on", kind, "--workers", workers)
    print(f"\nTen times the rows took {large / small:.2f} times the memory; the limit is 1.2.")
    if large > 1.2 * small:
        sys.exit(1)


if __name__ == "__main__":
    main()
